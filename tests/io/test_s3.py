import json
import shutil
import socket
import subprocess
import time

import pytest
import s3fs

from rayscreen.body.labels import read_probabilities
from rayscreen.io import storage
from rayscreen.io.errors import InputError
from rayscreen.service.audit import AuditLog, record
from support import free_port, json_lines, unavailable

IDENTITY = {
    "name": "lab",
    "credentials": [{"accessKey": "key", "secretKey": "secret"}],
    "actions": ["Admin", "Read", "Write", "List"],
}


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    """The address of a SeaweedFS server on loopback."""
    if not shutil.which("weed"):
        unavailable("an S3 server (SeaweedFS's `weed` on PATH)")
    folder = tmp_path_factory.mktemp("s3")
    (folder / "s3.json").write_text(json.dumps({"identities": [IDENTITY]}))
    ports = {
        f"{part}.port{kind}": free_port() for part in ("master", "volume", "filer", "s3") for kind in ("", ".grpc")
    }
    options = ports | {
        "dir": ".",
        "ip": "127.0.0.1",
        "ip.bind": "127.0.0.1",
        "master.telemetry": "false",
        "master.volumeSizeLimitMB": 256,
        "volume.max": 64,
        "filer.localSocket": "filer.sock",
        "s3.localSocket": "s3.sock",
        "s3.port.iceberg": 0,
        "s3.config": "s3.json",
    }
    command = ["weed", "server", "-s3", *(f"-{name}={value}" for name, value in options.items())]
    with subprocess.Popen(command, cwd=folder, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL) as process:
        try:
            deadline = time.monotonic() + 90
            while True:
                with socket.socket() as probe:
                    if probe.connect_ex(("127.0.0.1", ports["s3.port"])) == 0:
                        break
                assert process.poll() is None and time.monotonic() < deadline, "the S3 server did not start"
                time.sleep(0.2)
            yield f"http://127.0.0.1:{ports['s3.port']}"
        finally:
            process.kill()


@pytest.fixture
def sign_in(server, monkeypatch):
    def call(secret):
        settings = {"ENDPOINT_URL": server, "DEFAULT_REGION": "us-east-1", "EC2_METADATA_DISABLED": "true"}
        keys = {"ACCESS_KEY_ID": secret and "key", "SECRET_ACCESS_KEY": secret, "SHARED_CREDENTIALS_FILE": "none"}
        for name, value in (settings | keys).items():
            monkeypatch.setenv(f"AWS_{name}", value)
        s3fs.S3FileSystem.clear_instance_cache()

    return call


@pytest.mark.usefixtures("fit_here", "stem")
def test_every_verb_reads_and_writes_s3(cli, sign_in):
    sign_in("secret")
    s3fs.S3FileSystem().mkdir("lab")
    cli("simulate", "body", "s3://lab/scans", "--count", 6)
    runs = [json.loads(cli("preprocess", "s3://lab/scans", "s3://lab/crops", "--json").out) for _ in range(2)]
    assert [(run["usable"], run["processed"]) for run in runs] == [(6, 6), (6, 0)]
    cli("train", "raadnet", "s3://lab/crops", "s3://lab/model", "--epochs", 1)
    cli("evaluate", "s3://lab/model", "s3://lab/crops", "--out", "s3://lab/report")
    screen = ("screen", "s3://lab/model", "s3://lab/scans", "s3://lab/missing.aps", "--out", "s3://lab/out.csv")
    assert [it["rejected"] for it in json_lines(cli(*screen, "--json", status=3).out)] == [False] * 6 + [True]

    screened, evaluated = (
        read_probabilities(f"s3://lab/{name}").values for name in ("out.csv", "report/predictions.csv")
    )
    assert all(screened[scan] == pytest.approx(scores) for scan, scores in evaluated.items())
    assert s3fs.S3FileSystem().du("lab/model/.work") == 0


@pytest.mark.parametrize(("secret", "message"), [("wrong", "Forbidden"), ("", "credentials")])
def test_bad_credentials_are_a_clear_error(cli, sign_in, tmp_path, secret, message):
    sign_in(secret)
    error = cli("preprocess", "s3://lab/scans", tmp_path / "crops", status=2).err
    assert "s3://lab/scans" in error and message in error


def test_the_audit_log_goes_to_s3_a_record_at_a_time(sign_in):
    sign_in("secret")
    s3fs.S3FileSystem().mkdir("site")
    log, records = AuditLog("s3://site/audit"), [record(str(n), None, "inconclusive", ["none"], []) for n in range(3)]
    log.check()
    for entry in records:
        log.append(entry)
    stored = [json.loads(storage.read_bytes(url)) for url in storage.files_below(log.url)]
    assert sorted(stored, key=lambda it: it["request_id"]) == records
    sign_in("wrong")
    with pytest.raises(InputError):
        log.append(records[0])
