import json
import os
import shutil
from pathlib import Path

import pytest

from rayscreen.cli.main import run
from rayscreen.io.errors import InputError
from rayscreen.models.pretrained import pretrained_folder, pretrained_weights
from rayscreen.workflows.baggage.simulate import simulate_baggage
from rayscreen.workflows.carrier.simulate import simulate_carrier
from support import json_lines, rayscreen, unavailable


@pytest.fixture(scope="session")
def scans(tmp_path_factory) -> Path:
    """48 labelled scans of 12 people."""
    folder = tmp_path_factory.mktemp("scans")
    rayscreen("simulate", "body", folder, "--count", 48, "--seed", 21)
    return folder


@pytest.fixture(scope="session")
def unseen(tmp_path_factory) -> Path:
    folder = tmp_path_factory.mktemp("unseen")
    rayscreen("simulate", "body", folder, "--count", 20, "--seed", 22, "--people", 10)
    return folder


@pytest.fixture
def few(scans, tmp_path) -> Path:
    """Copies of three scans, which a test may spoil, with all the labels."""
    folder = tmp_path / "few"
    folder.mkdir()
    for path in [*sorted(scans.glob("*.aps"))[:3], scans / "labels.csv"]:
        shutil.copy(path, folder)
    return folder


@pytest.fixture(scope="session")
def store(scans, tmp_path_factory) -> Path:
    folder = tmp_path_factory.mktemp("store")
    rayscreen("preprocess", scans, folder)
    return folder


@pytest.fixture(scope="session")
def stem():
    from rayscreen.body.raadnet.config import PRESETS
    from rayscreen.body.raadnet.stem import Stem

    try:
        return Stem.pretrained(PRESETS["fast"].backbone)
    except InputError as error:
        unavailable(f"the pretrained backbone: {error}")


@pytest.fixture(scope="session")
def model(store, stem, tmp_path_factory) -> Path:
    """A default ensemble, trained through the command line on Ray."""
    folder = tmp_path_factory.mktemp("model")
    done = rayscreen("train", "raadnet", store, folder, "--epochs", 6, "--json")
    assert len(json_lines(done.stdout)) == 1, "with --json, Ray must stay off standard output"
    return folder


@pytest.fixture
def cli(capsys):
    """Run a command in this process, check its exit status, and give what it printed."""

    def call(*arguments, status=0):
        got = run([os.fspath(it) if isinstance(it, Path) else str(it) for it in arguments])
        printed = capsys.readouterr()
        assert got == status, printed.err
        return printed

    return call


def _fit_all_here(fits, hardware, tick):
    for fit in fits:
        fit("cpu")


@pytest.fixture
def fit_here(monkeypatch):
    """Run fits in this process, for tests about everything but Ray."""
    monkeypatch.setattr("rayscreen.workflows.runs.fit_all", _fit_all_here)


def _small(folder: Path, **changes: object) -> Path:
    """A detector's settings at a quarter of the pixels, so that it learns in seconds."""
    try:
        pretrained_weights("timm/resnet18.a1_in1k", {})
    except InputError as error:
        unavailable(f"the pretrained backbone: {error}")
    settings = {"size": 176, "augmentation": {"crop": 96, "crops_per_image": 20, "turned": 0}, "validation_share": 0.2}
    (folder / "small.yaml").write_text(json.dumps(settings | changes))
    return folder / "small.yaml"


@pytest.fixture(scope="session")
def bags(tmp_path_factory) -> Path:
    """train and clear_train hold 80 bags each, and test and clear_test 40."""
    folder = tmp_path_factory.mktemp("bags")
    simulate_baggage(str(folder), 80, seed=5)
    return folder


@pytest.fixture(scope="session")
def bag_model(bags, tmp_path_factory) -> Path:
    """The paper's whole method with projection, trained through the command line on two DDP workers."""
    folder = tmp_path_factory.mktemp("bag_model")
    config = _small(folder, method="instance_image", projection=True)
    rayscreen("train", "baggage", bags, folder / "model", "--config", config, "--epochs", 3, "--workers", 2)
    return folder / "model"


@pytest.fixture(scope="session")
def photos(tmp_path_factory) -> Path:
    folder = tmp_path_factory.mktemp("photos")
    simulate_carrier(str(folder), 60, seed=5)
    return folder


@pytest.fixture(scope="session")
def other_photos(tmp_path_factory) -> Path:
    folder = tmp_path_factory.mktemp("other_photos")
    simulate_carrier(str(folder), 24, seed=6)
    return folder


@pytest.fixture(scope="session")
def firearm_model(photos, tmp_path_factory) -> Path:
    """With a person class and the orientation head."""
    folder = tmp_path_factory.mktemp("firearm_model")
    config = _small(folder, size=224, augmentation={"crop": 128, "crops_per_image": 18, "turned": 0, "zoom": 1.2})
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("rayscreen.workflows.runs.fit_all", _fit_all_here)
        assert (
            run(["train", "firearm", str(photos), str(folder / "model"), "--config", str(config), "--epochs", "2"]) == 0
        )
    return folder / "model"


@pytest.fixture(scope="session")
def carrier_model(photos, firearm_model, tmp_path_factory) -> Path:
    """The whole chain, trained through the command line on two DDP workers."""
    try:
        with pretrained_folder("facebook/dinov2-small", "backbone"):
            folder = tmp_path_factory.mktemp("carrier_model")
    except InputError as error:
        unavailable(f"the pretrained encoder: {error}")
    rayscreen("train", "carrier", photos, folder, "--firearm", firearm_model, "--workers", 2)
    return folder
