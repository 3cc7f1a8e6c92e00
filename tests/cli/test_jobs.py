import re
import subprocess
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from pathlib import Path

import httpx
import pyarrow.parquet as pq
import pytest
import s3fs

from head import Head
from s3 import S3Server
from server import Server
from support import ROOT, free_port, until


@pytest.fixture(scope="module")
def head(tmp_path_factory):
    with Head(tmp_path_factory.mktemp("head")) as head:
        yield head


def test_the_bare_preprocess_job_works_as_written(head):
    done = head.submit("jobs/preprocess.py")
    assert done.returncode == 0, done.stdout + done.stderr
    assert len(set(pq.read_table(head.checkout / "runs/jobs/crops", columns=["scan"])["scan"].to_pylist())) == 24


def test_a_job_takes_its_verbs_arguments(head, model, few, tmp_path):
    done = head.submit("--", "jobs/screen.py", model, few, "--out", tmp_path / "submission.csv")
    assert done.returncode == 0, done.stdout + done.stderr
    assert len((tmp_path / "submission.csv").read_text().splitlines()) == 1 + 3 * 17


def test_a_job_that_ships_its_code_takes_paths_from_the_heads_folder_and_says_why_it_fails(head):
    (head.checkout / "empty-model").mkdir()
    (head.checkout / "empty-model/card.json").write_text("{}")
    job = ("--runtime-env", "jobs/runtime-env.yaml", "--", "python", "jobs/evaluate.py", "empty-model", "no-scans")
    done = head.submit(*job, cwd=ROOT)
    assert done.returncode != 0 and "empty-model/card.json: is not a model card" in done.stdout


@pytest.mark.slow
def test_a_training_job_shows_on_the_dashboard_and_in_the_clusters_metrics(head, tmp_path):
    pairs = ROOT / "tests/released/0.5.0/inputs/pairs.csv"
    headers = {"Authorization": f"Bearer {head.env['RAY_AUTH_TOKEN']}"}
    with ThreadPoolExecutor() as pool:
        job = pool.submit(head.submit, "--", "jobs/train.py", "carrier", pairs, tmp_path, "--epochs", 40)
        gauge = re.compile(r'^ray_rayscreen_training\{.*metric="val_log_loss"', re.MULTILINE)
        with httpx.Client(headers=headers, transport=httpx.HTTPTransport(retries=7)) as client:  # The port opens late.
            until(lambda: gauge.search(client.get(head.metrics_url).text), 180)
    assert job.result().returncode == 0, job.result().stdout
    (run,) = httpx.get(f"{head.dashboard_url}/api/train/v2/runs/v1", headers=headers).json()["train_runs"]
    assert run["name"].startswith("rayscreen-") and run["status"] == "FINISHED"


@pytest.fixture
def s3_settings(tmp_path):
    with closing(S3Server(tmp_path)) as server:
        yield server.settings()


def test_the_command_serves_from_s3_on_that_head_and_clears_up(head, models, samples, s3_settings, tmp_path):
    """Only the command's shell has the store's address and keys. Were they not passed on, no replica could start."""
    keys = {"key": s3_settings["AWS_ACCESS_KEY_ID"], "secret": s3_settings["AWS_SECRET_ACCESS_KEY"]}
    store = s3fs.S3FileSystem(endpoint_url=s3_settings["AWS_ENDPOINT_URL"], **keys)
    store.mkdir("models")
    for path in filter(Path.is_file, Path(models["baggage"]).iterdir()):
        store.put_file(str(path), f"models/bags/{path.name}")
    joined = {key: value for key, value in head.env.items() if key.startswith("RAY_")} | {"RAYSCREEN_TOKEN": "mine"}
    with Server(
        "serve", "--baggage", "s3://models/bags", "--audit", tmp_path / "audit", **joined, **s3_settings
    ) as server:
        assert server.client.post("/v1/screen/baggage", content=samples["baggage"]["alarm"].read_bytes()).json()[
            "findings"
        ]
        assert server.ready["token"] is None and len(server.processes()) == 1
    assert server.process.returncode == 0, server.stderr()


@pytest.mark.slow
def test_the_shipped_serve_config_runs_on_that_head(head, models, samples):
    checkout, env = head.checkout, head.env
    config, port = (ROOT / "serve/config.yaml").read_text(), free_port()
    config += "      watch: [baggage=incoming]\n"
    (checkout / "serve.yaml").write_text(config.replace("port: 8000", f"port: {port}"))
    (checkout / "incoming").mkdir()
    (checkout / "incoming/bag.jpg").write_bytes(samples["baggage"]["alarm"].read_bytes())
    (checkout / "runs/demo").mkdir(parents=True)
    for name, lane in {"model": "body", "baggage-model": "baggage", "carrier-model": "carrier"}.items():
        (checkout / "runs/demo" / name).symlink_to(models[lane])
    subprocess.run(["serve", "run", "serve.yaml", "--non-blocking"], cwd=checkout, env=env, check=True, timeout=120)
    with httpx.Client(base_url=f"http://127.0.0.1:{port}", trust_env=False, timeout=60) as client:
        until(lambda: client.get("/healthz").status_code == 200)
        headers = {"Authorization": f"Bearer {(checkout / 'runs/serve/token').read_text().strip()}"}
        files = {lane: it["clear"].read_bytes() for lane, it in samples.items()}
        assert client.post("/v1/screen", files=files, headers=headers).json()["decision"] == "clear"
        (case,) = until(lambda: client.get("/v1/decisions?state=open", headers=headers).json()["decisions"])
        assert case["reference"] == "bag.jpg" and case["results"][0]["image"]
