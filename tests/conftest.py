import fcntl
import json
import os
import pickle
import shutil
from collections.abc import Callable
from pathlib import Path

import pytest

from rayscreen import load
from rayscreen.artifacts.pretrained import pretrained_folder, pretrained_weights
from rayscreen.cli.main import run
from rayscreen.engine.local import LocalExecutor
from rayscreen.errors import InputError
from rayscreen.lanes.baggage.simulator.data_set import simulate_baggage
from rayscreen.lanes.body.labels import read_labels
from rayscreen.lanes.carrier.simulator.data_set import simulate_carrier
from support import json_lines, rayscreen, unavailable

_LIGHT_WEIGHTS = "timm/mobilenetv3_large_100.ra_in1k"


@pytest.fixture(scope="session")
def once(tmp_path_factory):
    """A folder that `make` fills for the first of pytest's workers to ask for it, and that they all then share."""
    root = tmp_path_factory.getbasetemp()
    root = root.parent if "PYTEST_XDIST_WORKER" in os.environ else root

    def folder(name: str, make: Callable[[Path], object]) -> Path:
        with (root / f"{name}.made").open("a") as made:
            fcntl.flock(made, fcntl.LOCK_EX)
            if not os.fstat(made.fileno()).st_size:
                (root / name).mkdir(exist_ok=True)
                make(root / name)
                made.write("yes")
        return root / name

    return folder


@pytest.fixture(autouse=True)
def short_reports(monkeypatch):
    """A report spoils one threat in each way, and not twenty."""
    monkeypatch.setattr("rayscreen.engine.trials.NUM_REPORTED", 1)


@pytest.fixture(scope="session")
def scans(once) -> Path:
    """48 labelled scans of 12 people."""
    return once("scans", lambda folder: rayscreen("simulate", "body", folder, "--count", 48, "--seed", 21))


@pytest.fixture(scope="session")
def unseen(once) -> Path:
    return once("unseen", lambda to: rayscreen("simulate", "body", to, "--count", 20, "--seed", 22, "--people", 10))


@pytest.fixture
def few(scans, tmp_path) -> Path:
    """Copies of three scans, which a test may spoil, with all the labels."""
    folder = tmp_path / "few"
    folder.mkdir()
    for path in [*sorted(scans.glob("*.aps"))[:3], scans / "labels.csv"]:
        shutil.copy(path, folder)
    return folder


@pytest.fixture
def six(scans, tmp_path):
    """Scans of six people, with their truth."""
    labels = read_labels(str(scans / "labels.csv"))
    chosen = list({person: scan for scan, person in labels.people.items()}.values())[:6]
    (folder := tmp_path / "six").mkdir()
    for scan in chosen:
        (folder / f"{scan}.aps").symlink_to(scans / f"{scan}.aps")
    (folder / "truth").symlink_to(scans / "truth")
    labels.without(labels.values.keys() - set(chosen)).write(str(folder / "labels.csv"))
    return folder


@pytest.fixture(scope="session")
def store(scans, once) -> Path:
    return once("store", lambda folder: rayscreen("preprocess", scans, folder))


@pytest.fixture(scope="session")
def stem():
    from rayscreen.lanes.body.raadnet.config import MOBILENET
    from rayscreen.lanes.body.raadnet.stem import Stem

    try:
        return Stem.pretrained(MOBILENET)
    except InputError as error:
        unavailable(f"the pretrained backbone: {error}")


@pytest.fixture(scope="session")
def model(store, once) -> Path:
    """A default ensemble, trained through the command line."""

    def make(folder):
        done = rayscreen("train", "raadnet", store, folder, "--epochs", 6, "--json")
        assert len(json_lines(done.stdout)) == 1, "with --json, Ray must stay off standard output"
        assert done.stderr.count(", validation log_loss ") == 3 * 6, "each fold's epochs are printed once"

    return once("model", make)


@pytest.fixture
def cli(capsys):
    """Run a command in this process, check its exit status, and give what it printed."""

    def call(*arguments, status=0):
        got = run([os.fspath(it) if isinstance(it, Path) else str(it) for it in arguments])
        printed = capsys.readouterr()
        assert got == status, printed.err
        return printed

    return call


@pytest.fixture
def sent_away(monkeypatch):
    """All work on files stays in this process, but goes there by the way that it would take to Ray's actors."""
    from ray import cloudpickle

    def on_actors(self, title, start, items, **_):
        work = cloudpickle.loads(cloudpickle.dumps(start))()
        return (pickle.loads(pickle.dumps(work(pickle.loads(pickle.dumps(item))))) for item in items)

    monkeypatch.setattr(LocalExecutor, "map", on_actors)


def _small(folder: Path, **changes: object) -> Path:
    """A detector's settings with a light backbone and a quarter of the pixels, so that it learns in seconds."""
    try:
        pretrained_weights(_LIGHT_WEIGHTS, {})
    except InputError as error:
        unavailable(f"the pretrained backbone: {error}")
    settings = {"backbone": "mobilenetv3_large_100", "weights": _LIGHT_WEIGHTS, "local_context": True, "int8": False}
    settings |= {"size": 176, "validation_share": 0.2, "schedule": {"optimizer": "muon"}}
    (folder / "small.yaml").write_text(json.dumps(settings | changes))
    return folder / "small.yaml"


@pytest.fixture(scope="session")
def bags(once) -> Path:
    """train and clear_train hold 80 bags each, and test and clear_test 40."""
    return once("bags", lambda folder: simulate_baggage(str(folder), 80, seed=5))


@pytest.fixture(scope="session")
def bag_model(bags, once) -> Path:
    """The paper's whole method with projection, trained through the command line."""

    def make(folder):
        augmentation = {"crop": 96, "crops_per_image": 14, "turned": 0}
        config = _small(folder, method="instance_image", projection=True, augmentation=augmentation)
        done = rayscreen("train", "baggage", bags, folder / "model", "--config", config, "--epochs", 3)
        assert done.stderr.count(", ap50 ") == 3, "each epoch is printed once"

    return once("bag_model", make) / "model"


@pytest.fixture(scope="session")
def photos(once) -> Path:
    return once("photos", lambda folder: simulate_carrier(str(folder), 60, seed=5))


@pytest.fixture(scope="session")
def other_photos(once) -> Path:
    return once("other_photos", lambda folder: simulate_carrier(str(folder), 24, seed=6))


@pytest.fixture(scope="session")
def firearm_model(photos, once) -> Path:
    """With a person class and the orientation head. Its backbone is frozen, which halves the time."""

    def make(folder):
        augmentation = {"crop": 128, "crops_per_image": 18, "turned": 0, "zoom": 1.2}
        config = _small(folder, size=224, augmentation=augmentation, schedule={"learning_rate_scales": {"backbone": 0}})
        command = ["train", "firearm", photos, folder / "model", "--config", config, "--epochs", 2]
        assert run(list(map(str, command))) == 0

    return once("firearm_model", make) / "model"


@pytest.fixture(scope="session")
def encoder() -> None:
    try:
        with pretrained_folder("facebook/dinov2-small"):
            pretrained_weights("timm/resnet18.a1_in1k", {})
    except InputError as error:
        unavailable(f"the pretrained encoder: {error}")


@pytest.fixture(scope="session")
def carrier_model(photos, firearm_model, encoder, once) -> Path:
    """The whole chain, trained through the command line."""

    def make(folder):
        done = rayscreen("train", "carrier", photos, folder, "--firearm", firearm_model, "--json")
        assert len(json_lines(done.stdout)) == 1 and done.stderr.count(", validation log_loss ") == 20

    return once("carrier_model", make)


@pytest.fixture(scope="session")
def small_data(tmp_path_factory) -> dict[str, str]:
    """For each method of training."""
    from rayscreen.lanes.samples import simulate

    return simulate(str(tmp_path_factory.mktemp("small")))


@pytest.fixture(scope="session")
def models(request) -> dict[str, str]:
    """Two of pytest's workers begin at opposite ends, so that neither waits while the other trains."""
    fixtures = {"body": "model", "baggage": "bag_model", "carrier": "carrier_model"}
    request.getfixturevalue("carrier_model" if os.environ.get("PYTEST_XDIST_WORKER") == "gw1" else "bag_model")
    return {lane: str(request.getfixturevalue(name)) for lane, name in fixtures.items()}


@pytest.fixture(scope="session")
def samples(models, unseen, bags, photos, once) -> dict[str, dict[str, Path]]:
    """For each lane, a file that its model clears and one that it alarms on. The photo's firearm has a carrier."""
    files = {
        "body": sorted(unseen.glob("*.aps")),
        "baggage": sorted([*bags.glob("train/*.jpg"), *bags.glob("clear_test/*.jpg")]),
        "carrier": sorted(photos.glob("images/*.jpg")),
    }

    def make(folder):
        for lane, paths in files.items():
            screener, wanted = load(models[lane]), {"clear", "alarm"}
            for path in paths:
                result = screener.screen(path) if wanted else None
                if (
                    result
                    and result.decision in wanted
                    and all(vars(it).get("person_box", 1) for it in result.findings)
                ):
                    wanted.remove(result.decision)
                    shutil.copy(path, folder / f"{lane}-{result.decision}{path.suffix}")

    folder = once("samples", make)
    return {lane: {it: next(folder.glob(f"{lane}-{it}.*")) for it in ("clear", "alarm")} for lane in files}
