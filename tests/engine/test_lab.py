"""`ray up cluster.yaml` from a laptop, on two offline hosts that share nothing but an S3 server."""

import json
import re
import shutil
import subprocess
import sys
from contextlib import ExitStack, closing

import pytest

from hosts import Host
from rayscreen import weights
from s3 import S3Server
from support import ROOT, until

pytestmark = pytest.mark.slow

SHIPPED = (
    "pyproject.toml",
    "constraints.txt",
    ".python-version",
    "README.md",
    "cluster.yaml",
    "cluster",
    "jobs",
    "platform",
    "serve",
)
SUBMIT = {"RAY_API_SERVER_ADDRESS": "http://127.0.0.1:8265"}
NODES = 'rayscreen/.venv/bin/python -c \'import ray; ray.init("auto"); print(len(ray.nodes()), "nodes")\''


@pytest.fixture(scope="module")
def lab(tmp_path_factory):
    folder = tmp_path_factory.mktemp("lab")
    subprocess.run(["ssh-keygen", "-q", "-t", "ed25519", "-N", "", "-f", folder / "key"], check=True)
    with ExitStack() as stack:
        laptop, *nodes = (
            stack.enter_context(closing(Host(folder / str(n), f"192.0.2.{n}", folder / "key"))) for n in (1, 10, 11)
        )
        laptop.connect(nodes)
        s3 = stack.enter_context(closing(S3Server(tmp_path_factory.mktemp("s3"), laptop.address, laptop.network)))
        laptop.run("python -c 'import s3fs; s3fs.S3FileSystem().mkdir(\"lab\")'", s3.settings())

        for name in SHIPPED:
            (shutil.copytree if (ROOT / name).is_dir() else shutil.copy)(ROOT / name, laptop.home / name)
        (laptop.home / "cluster.yaml").write_text((ROOT / "cluster.yaml").read_text().replace(", 192.0.2.12", ""))
        offline = laptop.home / "cluster/offline"
        subprocess.run(
            [
                sys.executable,
                "-m",
                "pip",
                "wheel",
                "-qc",
                ROOT / "constraints.txt",
                "-w",
                offline / "wheels",
                "hatchling",
                "editables",
            ],
            check=True,
        )
        backbones = ("mobilenetv2_100.ra_in1k", "mobilenetv3_large_100.ra_in1k", "resnet18.a1_in1k")
        weights(offline / "weights", *(f"timm/{name}" for name in backbones), "facebook/dinov2-small")
        settings = s3.settings() | {"RAY_OVERRIDE_RESOURCES": json.dumps({"CPU": 1})}
        (laptop.home / "cluster/site.env").write_text("".join(f"{key}='{it}'\n" for key, it in settings.items()))
        for node in nodes:
            node.lend_libraries("rayscreen/.venv")

        laptop.run("ray up --yes --disable-usage-stats cluster.yaml")
        until(lambda: "2 nodes" in nodes[0].run(NODES), 300)
        laptop.run(f"ssh -fN -o StrictHostKeyChecking=no -L 8265:127.0.0.1:8265 {nodes[0].address} >/dev/null 2>&1")
        yield laptop, nodes, s3


@pytest.fixture
def job(lab):
    def submit(line, status=0):
        return lab[0].run(f"ray job submit --runtime-env jobs/runtime-env.yaml -- python jobs/{line}", SUBMIT, status)

    return submit


def test_a_job_needs_the_token(lab):
    assert "uthentication" in lab[0].run("ray job list", SUBMIT | {"RAY_AUTH_TOKEN": "0" * 64}, status=1)


def test_the_selftest_passes_on_s3_and_names_a_folder_that_is_not_shared(job):
    passed = job("selftest.py s3://lab/scratch")
    assert len(re.findall("^ok ", passed, re.MULTILINE)) == 14 and "GLOO joins 2 workers" in passed
    assert re.search("FAILED +storage from node 192.0.2.11: it cannot see", job("selftest.py", status=1))


def test_the_whole_body_lane_runs_on_both_hosts_against_s3(lab, job):
    laptop, nodes, s3 = lab
    laptop.run("rayscreen simulate body s3://lab/scans --count 24", s3.settings())
    assert "24 of 24 scans are usable" in job("preprocess.py s3://lab/scans s3://lab/crops")
    nodes[0].run("echo 'folds: 2' >rayscreen/two.yaml")
    # Three workers of half a CPU cannot be on one of these hosts.
    job("train.py raadnet s3://lab/crops s3://lab/model --workers 3 --epochs 1 --config two.yaml")
    job("evaluate.py s3://lab/model s3://lab/crops --out s3://lab/report")
    assert len(re.findall("^(clear|alarm) ", job("screen.py s3://lab/model s3://lab/scans"), re.MULTILINE)) == 24
    assert all((node.home / "rayscreen/.node").stat().st_mode & 0o077 == 0 for node in nodes)


def test_what_can_never_work_is_refused(lab, job):
    lab[1][0].run("cd rayscreen; .venv/bin/rayscreen simulate body own --count 3")
    assert "192.0.2.11 cannot see" in job("preprocess.py own s3://lab/own", status=1)
    assert "192.0.2.11 cannot see" in job("train.py raadnet s3://lab/crops model", status=1)
    assert "needs a GPU for each" in job("train.py raadnet s3://lab/crops s3://lab/other --gpu", status=1)


def test_the_nodes_stop_on_request(lab):
    for node in lab[1][::-1]:
        node.run("bash rayscreen/cluster/node.sh stop")
        until(lambda node=node: "raylet" not in node.run("ps -e -o state,comm | grep -v ^Z"), 30)
