"""The project as a lab installs it, away from this checkout."""

import json
import site
import subprocess
import sys
import zipfile
from importlib.metadata import packages_distributions

import pytest
from packaging.utils import canonicalize_name

from in_process import BAG, MODELS, PHOTO, SCAN
from rayscreen import weights
from rayscreen.lanes.body.raadnet.config import PRETRAINED
from server import Server
from support import ROOT, environment


@pytest.fixture(scope="module")
def wheel(tmp_path_factory):
    from hatchling.builders.wheel import WheelBuilder

    return next(WheelBuilder(str(ROOT)).build(directory=str(tmp_path_factory.mktemp("wheel")), versions=["standard"]))


def test_the_wheel_has_every_file_of_the_package(wheel):
    files = [path for path in (ROOT / "platform/rayscreen").rglob("*") if path.is_file() and path.suffix != ".pyc"]
    assert {str(path.relative_to(ROOT / "platform")) for path in files} <= set(zipfile.ZipFile(wheel).namelist())


@pytest.mark.slow
@pytest.mark.parametrize("source", ["wheel", "git"])
def test_an_installed_copy_runs_the_demo_offline_and_serves(source, wheel, tmp_path, monkeypatch):
    """Its environment borrows the libraries of this one, and has no rayscreen but the one that pip installs."""
    subprocess.run([sys.executable, "-m", "venv", "--without-pip", tmp_path / "env"], check=True)
    (next(tmp_path.glob("env/lib/*/site-packages")) / "lent.pth").write_text(site.getsitepackages()[0])
    install = ["-m", "pip", "install", "--no-deps", "--ignore-installed", "--no-build-isolation"]
    subprocess.run(
        [tmp_path / "env/bin/python", *install, {"wheel": wheel, "git": f"git+file://{ROOT}"}[source]], check=True
    )
    weights(tmp_path / "weights", *PRETRAINED)
    monkeypatch.chdir(tmp_path)
    env = environment(RAYSCREEN_WEIGHTS="weights", HF_HOME="nowhere", HF_HUB_OFFLINE="1")
    demo = [tmp_path / "env/bin/rayscreen", "demo", "--scans", "24", "--epochs", "1", "--json"]
    done = json.loads(subprocess.check_output(demo, env=env))
    monkeypatch.setattr("server.BIN", tmp_path / "env/bin")
    with Server("serve", "--body", done["model_folder"]) as server:
        first = done["results"][0]
        answer = server.client.post("/v1/screen/body", content=(tmp_path / first["input"]).read_bytes()).json()
        assert answer["zones"] == pytest.approx(first["zones"], abs=1e-5)
        assert all(server.client.get(page).status_code == 200 for page in ("/", "/docs"))


@pytest.mark.slow
def test_the_screening_only_install_is_small_gives_the_same_results_and_names_what_it_lacks(tmp_path, cli):
    """It installs from the package index, by the manual's command, and borrows nothing."""
    subprocess.run([sys.executable, "-m", "venv", env := tmp_path / "env"], check=True)
    subprocess.run([env / "bin/pip", "install", "--no-deps", "-r", "screening-only.txt"], cwd=ROOT, check=True)
    assert sum(path.lstat().st_size for path in env.rglob("*")) < 450e6

    def there(*words, status=0):
        done = subprocess.run([env / "bin/rayscreen", *words], capture_output=True, text=True, cwd=tmp_path)
        assert done.returncode == status and "Traceback" not in done.stderr, done.stderr
        return done

    for lane, path in (("body", SCAN), ("baggage", BAG), ("carrier", PHOTO)):
        there("export", MODELS[lane], lane)
        assert there("screen", lane, path, "--json").stdout == cli("screen", MODELS[lane], path, "--json").out
    there("screen", "baggage", BAG, "--pictures", "seen", "--tdr", "reports", "--out", "findings.csv")
    assert "Decide on" in there("screen", "--help").stdout
    for words in (("train", "baggage", "bags", "model"), ("serve", "--body", "body")):
        assert "pip install -c constraints.txt .`" in there(*words, status=2).stderr
    assert "av scipy" in there("screen", "carrier", "door.mp4", status=2).stderr


def test_screening_imports_only_what_the_screening_only_install_has(tmp_path):
    listed = [line for line in (ROOT / "screening-only.txt").read_text().splitlines() if line[0].isalpha()]
    owned = {canonicalize_name(name) for name in listed} | {"rayscreen"}
    absent = [
        name for name, owners in packages_distributions().items() if owned.isdisjoint(map(canonicalize_name, owners))
    ]
    inputs = [[MODELS[lane], str(path)] for lane, path in (("body", SCAN), ("baggage", BAG), ("carrier", PHOTO))]
    program = f"""
import sys
from importlib.machinery import PathFinder
find = PathFinder.find_spec
PathFinder.find_spec = lambda name, *rest: None if name in {absent} else find(name, *rest)
from rayscreen.cli.main import run
print([run(["screen", *words]) for words in {inputs}], run(["train", "baggage", "bags", "model"]))
"""
    done = subprocess.run([sys.executable, "-c", program], capture_output=True, text=True, cwd=tmp_path)
    assert done.stdout.endswith("[0, 0, 0] 2\n") and "which is not installed; run `pip install" in done.stderr, (
        done.stderr
    )
