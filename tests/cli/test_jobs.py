import os
import secrets
import shutil
import signal
import subprocess
import time

import httpx
import pyarrow.parquet as pq
import pytest

from rayscreen.distributed import cluster
from server import Server
from support import ROOT, environment, free_port, until


@pytest.fixture(scope="module")
def head(tmp_path_factory):
    """A head that was started, as the docs say, in a folder that has jobs/."""
    checkout, port, dashboard = tmp_path_factory.mktemp("checkout"), free_port(), free_port()
    shutil.copytree(ROOT / "jobs", checkout / "jobs")
    home = cluster.offline_home(tmp_path_factory.mktemp("home"))
    env = environment(**cluster.offline_switches(), HOME=str(home), RAY_AUTH_TOKEN=secrets.token_hex(32))
    ports = f"--port {port} --dashboard-port {dashboard} --dashboard-agent-listen-port {free_port()}"
    start = f"ray start --head --block {ports}"
    head = subprocess.Popen(start.split(), cwd=checkout, env=env, start_new_session=True, stdout=subprocess.DEVNULL)
    client = env | {"RAY_API_SERVER_ADDRESS": f"http://127.0.0.1:{dashboard}"}

    def run(*words):
        command = ["ray", "job", *map(str, words)]
        return subprocess.run(command, cwd=checkout, env=client, capture_output=True, text=True, timeout=400)

    try:
        deadline = time.monotonic() + 120
        while run("list").returncode:
            assert head.poll() is None and time.monotonic() < deadline, "the Ray head did not start"
        yield checkout, env | {"RAY_ADDRESS": f"127.0.0.1:{port}"}, run
    finally:
        head.terminate()
        try:
            head.wait(5)
        except subprocess.TimeoutExpired:
            os.killpg(head.pid, signal.SIGKILL)


@pytest.fixture
def submit(head):
    return head[0], lambda *words: head[2]("submit", *words)


def test_the_bare_preprocess_job_works_as_written(submit):
    checkout, job = submit
    done = job("jobs/preprocess.py")
    assert done.returncode == 0, done.stdout + done.stderr
    assert len(set(pq.read_table(checkout / "runs/jobs/crops", columns=["scan"])["scan"].to_pylist())) == 24


def test_a_job_takes_its_verbs_arguments(submit, model, unseen, tmp_path):
    done = submit[1]("--", "jobs/screen.py", model, unseen, "--out", tmp_path / "submission.csv")
    assert done.returncode == 0, done.stdout + done.stderr
    assert len((tmp_path / "submission.csv").read_text().splitlines()) == 1 + 20 * 17


def test_a_job_with_bad_input_fails_and_says_why(submit):
    done = submit[1]("jobs/evaluate.py", "no-model", "no-scans")
    assert done.returncode != 0 and "no-model: is not a model folder" in done.stdout


def test_the_command_serves_on_that_head_and_clears_up(head, models, samples, tmp_path):
    joined = {key: value for key, value in head[1].items() if key.startswith("RAY_")} | {"RAYSCREEN_TOKEN": "mine"}
    with Server("serve", "--baggage", models["baggage"], "--audit", tmp_path / "audit", **joined) as server:
        assert server.client.post("/v1/screen/baggage", content=samples["baggage"]["alarm"].read_bytes()).json()[
            "findings"
        ]
        assert server.ready["token"] is None and len(server.processes()) == 1
    assert server.process.returncode == 0, server.stderr()


def test_the_shipped_serve_config_runs_on_that_head(head, models, samples):
    checkout, env, _ = head
    config, port = (ROOT / "serve/config.yaml").read_text(), free_port()
    (checkout / "serve.yaml").write_text(config.replace("port: 8000", f"port: {port}"))
    (checkout / "runs/demo").mkdir(parents=True)
    for name, lane in {"model": "body", "baggage-model": "baggage", "carrier-model": "carrier"}.items():
        (checkout / "runs/demo" / name).symlink_to(models[lane])
    subprocess.run(["serve", "run", "serve.yaml", "--non-blocking"], cwd=checkout, env=env, check=True, timeout=120)
    with httpx.Client(base_url=f"http://127.0.0.1:{port}", trust_env=False, timeout=60) as client:
        until(lambda: client.get("/healthz").status_code == 200)
        headers = {"Authorization": f"Bearer {(checkout / 'runs/serve/token').read_text().strip()}"}
        files = {lane: it["clear"].read_bytes() for lane, it in samples.items()}
        assert client.post("/v1/screen", files=files, headers=headers).json()["decision"] == "clear"
