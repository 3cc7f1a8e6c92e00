import json
import socket
import socketserver
import threading
from contextlib import closing, suppress

import pytest
import s3fs

from rayscreen import load
from rayscreen.errors import InputError, Outage
from rayscreen.io import outputs, storage
from rayscreen.lanes.body.labels import read_probabilities
from rayscreen.lanes.body.scans import tsa
from rayscreen.lanes.body.zones.store import CropStore
from rayscreen.service.audit import AuditLog, Origin, decision_record
from rayscreen.service.config import ServiceConfig
from rayscreen.service.review.store import Query, ReviewStore
from s3 import S3Server
from support import json_lines


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    with closing(S3Server(tmp_path_factory.mktemp("s3"))) as server:
        yield server


@pytest.fixture
def sign_in(server, monkeypatch):
    def call(secret, **changes):
        for name, value in (server.settings(secret) | changes).items():
            monkeypatch.setenv(name, value)
        s3fs.S3FileSystem.clear_instance_cache()

    return call


class Cable(socketserver.ThreadingTCPServer):
    """The way to the server. It breaks once `bytes_left` have come through it."""

    daemon_threads = True

    def __init__(self, port):
        super().__init__(("127.0.0.1", 0), None)
        self.port, self.bytes_left = port, float("inf")
        threading.Thread(target=self.serve_forever, daemon=True).start()

    def finish_request(self, near, _):
        with socket.create_connection(("127.0.0.1", self.port)) as far:
            threading.Thread(target=self.carry, args=(near, far), daemon=True).start()
            self.carry(far, near)

    def carry(self, source, sink):
        with suppress(OSError):
            while (data := source.recv(2**16)) and self.bytes_left > 0:
                self.bytes_left -= len(data)
                sink.sendall(data)
            for end in (source, sink):
                end.shutdown(socket.SHUT_RDWR)


@pytest.fixture
def cable(server, sign_in, monkeypatch):
    with Cable(server.port) as cable:
        monkeypatch.setattr(s3fs.S3FileSystem, "retries", 1)
        sign_in("secret", AWS_ENDPOINT_URL=f"http://127.0.0.1:{cable.server_address[1]}", AWS_MAX_ATTEMPTS="1")
        yield cable
        cable.shutdown()


@pytest.mark.usefixtures("stem")
def test_every_verb_reads_and_writes_s3(cli, sign_in):
    sign_in("secret")
    s3fs.S3FileSystem().mkdir("lab")
    cli("simulate", "body", "s3://lab/scans", "--count", 6)
    runs = [json.loads(cli("preprocess", "s3://lab/scans", "s3://lab/crops", "--json").out) for _ in range(2)]
    assert [(run["usable"], run["processed"]) for run in runs] == [(6, 6), (6, 0)]
    cli("train", "raadnet", "s3://lab/crops", "s3://lab/model", "--epochs", 1, "--set", "folds=2")
    cli("evaluate", "s3://lab/model", "s3://lab/crops", "--out", "s3://lab/report")
    screen = ("screen", "s3://lab/model", "s3://lab/scans", "s3://lab/missing.aps", "--out", "s3://lab/out.csv")
    assert [it["rejected"] for it in json_lines(cli(*screen, "--json", status=3).out)] == [False] * 6 + [True]

    screened, evaluated = (
        read_probabilities(f"s3://lab/{name}").values for name in ("out.csv", "report/predictions.csv")
    )
    assert all(screened[scan] == pytest.approx(scores) for scan, scores in evaluated.items())
    assert not [key for key in s3fs.S3FileSystem().find("lab") if "/." in key]  # no work and no lease is left


@pytest.mark.parametrize(("secret", "message"), [("wrong", "Forbidden"), ("", "credentials")])
def test_bad_credentials_are_a_clear_error(cli, sign_in, tmp_path, secret, message):
    sign_in(secret)
    error = cli("preprocess", "s3://lab/scans", tmp_path / "crops", status=2).err
    assert "s3://lab/scans" in error and message in error


def test_the_audit_log_goes_to_s3_a_record_at_a_time_and_rebuilds_the_review_store(sign_in, tmp_path):
    sign_in("secret")
    s3fs.S3FileSystem().mkdir("site")
    log, records = (
        AuditLog("s3://site/audit"),
        [decision_record(Origin(str(n)), "inconclusive", ["none"], []) for n in range(3)],
    )
    log.check()
    for entry in records:
        log.append(entry)
    stored = [json.loads(storage.read_bytes(url)) for url in storage.files_below(log.url)]
    assert sorted(stored, key=lambda it: it["reference"]) == records
    config = ServiceConfig(audit=log.url, store=str(tmp_path / "store"))
    assert {case.request_id for case in ReviewStore.of(config).find(Query())} == {it["request_id"] for it in records}
    log.append(late := decision_record(Origin(), "alarm", [], []))  # as a crash leaves it, in the log alone
    assert ReviewStore.of(config).case(late["request_id"]).state == "open"
    sign_in("wrong")
    with pytest.raises(Outage):
        log.append(records[0])


def test_a_listing_goes_past_a_page_of_a_thousand_keys(sign_in):
    sign_in("secret")
    s3fs.S3FileSystem().mkdir("many")
    urls = [f"s3://many/scans/{index}.aps" for index in range(1050)]
    storage.each(lambda url: storage.write(url, b"x"), urls, urls[0])
    assert storage.files_below("s3://many") == urls and storage.is_folder("s3://many/scans/")
    assert not any(map(storage.is_folder, (urls[0], "s3://many/scan", "s3://no-such-bucket")))
    storage.remove("s3://many/scans")
    assert not storage.files_below("s3://many")


def test_an_outage_in_mid_run_rejects_nothing_and_a_rerun_completes_the_work(cli, cable, few, store, model, tmp_path):
    s3fs.S3FileSystem().mkdir("outage")
    for path in few.iterdir():
        storage.write(f"s3://outage/{path.name}", path.read_bytes())
    for command in (
        ("preprocess", "s3://outage", tmp_path / "crops"),
        ("screen", model, "s3://outage", "--out", tmp_path / "out.csv"),
        ("evaluate", model, "s3://outage", "--out", tmp_path / "report"),
    ):
        cable.bytes_left = 15e6  # in the second scan
        assert "does not answer" in cli(*command, status=2).err
    assert not (tmp_path / "out.csv").exists() and not (tmp_path / "report").exists()
    assert load(model).screen(f"s3://outage/{path.name}").decision == "inconclusive"
    for call in (storage.exists, storage.is_folder, storage.listing, storage.read_bytes, storage.write):
        with pytest.raises(Outage):
            call("s3://outage/labels.csv")

    cable.bytes_left = float("inf")
    again = json.loads(cli("preprocess", "s3://outage", tmp_path / "crops", "--json").out)
    assert (again["usable"], again["unchanged"]) == (3, 1)
    resumed, straight = (CropStore.open(str(it)).entries() for it in (tmp_path / "crops", store))
    assert all(entry.digest == straight[scan].digest for scan, entry in resumed.items())


def test_keys_that_expire_in_mid_run_are_an_outage_and_reject_nothing(cli, sign_in, few, model, tmp_path, monkeypatch):
    sign_in("secret")
    s3fs.S3FileSystem().mkdir("expiry")
    for path in few.iterdir():
        storage.write(f"s3://expiry/{path.name}", path.read_bytes())

    def read_then_expire(*arguments, read=tsa.read, **options):
        scan = read(*arguments, **options)
        sign_in("expired")
        return scan

    monkeypatch.setattr(tsa, "read", read_then_expire)
    for command in (("preprocess", "s3://expiry", tmp_path / "crops"), ("screen", model, "s3://expiry")):
        sign_in("secret")
        printed = cli(*command, status=2)
        assert "have not expired" in printed.err and "inconclusive" not in printed.out
    assert [entry.status for entry in CropStore.open(str(tmp_path / "crops")).entries().values()] == ["usable"]


def test_one_forbidden_file_is_no_outage(sign_in, monkeypatch):
    sign_in("secret")
    s3fs.S3FileSystem().mkdir("partly")
    storage.write("s3://partly/scans/a.aps", b"x")

    def forbidden(*_, **__):
        raise PermissionError("Access Denied")

    monkeypatch.setattr(s3fs.S3FileSystem, "_open", forbidden)
    with pytest.raises(InputError, match="Access Denied"):
        storage.read_bytes("s3://partly/scans/a.aps")


def test_an_output_has_one_writer_and_a_killed_writers_lease_lapses(sign_in, monkeypatch):
    sign_in("secret")
    s3fs.S3FileSystem().mkdir("leases")
    monkeypatch.setattr(outputs, "LEASE_RENEWAL_S", 0.2)
    with outputs.claim_folder("s3://leases/model"):
        (lease,) = s3fs.S3FileSystem().find("leases")
        with pytest.raises(InputError, match="being written by another"), outputs.claim_folder("s3://leases/model"):
            pass
    storage.write(f"s3://{lease}", b"of a process that was killed")
    monkeypatch.setattr(outputs, "LEASE_LAPSE_S", 0.5)
    with outputs.claim_folder("s3://leases/model"):
        pass
    assert not s3fs.S3FileSystem(use_listings_cache=False).find("leases")


def test_a_lease_that_is_renewed_as_it_is_read_still_shows_its_writer(sign_in, monkeypatch):
    sign_in("secret")
    s3fs.S3FileSystem().mkdir("renewed")
    monkeypatch.setattr(outputs, "LEASE_RENEWAL_S", 0.001)
    with outputs.claim_folder("s3://renewed/model"):
        for _ in range(30):
            with pytest.raises(InputError, match="being written by"), outputs.claim_folder("s3://renewed/model"):
                pass
    assert not s3fs.S3FileSystem().find("renewed")
