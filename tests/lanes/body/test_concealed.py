"""Single body images: training, zones, the envelope, and that no output shows a body."""

import csv
import json
import shutil
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

import rayscreen
from in_process import MODELS, serving
from rayscreen.boxes import Detections
from rayscreen.io.images import read_picture
from rayscreen.lanes.body import avatar
from rayscreen.lanes.body.concealed import screener as concealed
from rayscreen.lanes.body.concealed.preprocessor import SPOILINGS
from support import json_lines

BODY, BELLY = [100, 30, 400, 630], [270, 220, 300, 260]
TINY = {"backbone": "resnet10t", "weights": None, "size": 96, "augmentation": {"crop": 64, "crops_per_image": 2}}


@pytest.fixture(scope="module")
def images(small_data) -> list[Path]:
    return sorted(Path(small_data["concealed"]).glob("*.png"))


@pytest.fixture(scope="module")
def trained(small_data, tmp_path_factory) -> Path:
    """A model that has learnt its images' limits, and next to nothing else."""
    rayscreen.train(
        "concealed", small_data["concealed"], out := tmp_path_factory.mktemp("model"), config=TINY, epochs=1
    )
    return out


@pytest.fixture
def finds(trained, monkeypatch):
    """A function that makes the detector find these boxes, by their classes."""
    classes = rayscreen.load(trained).classes

    def use(**boxes):
        kinds = np.array([classes.index(name) for name in boxes], int)
        found = Detections(np.array(list(boxes.values()), float).reshape(-1, 4), np.full(len(boxes), 1 - 1e-7), kinds)
        monkeypatch.setattr(concealed, "detect", lambda *_: found)

    return use


def test_the_middle_of_each_zone_of_the_figure_is_mapped_to_that_zone_at_any_size_and_place():
    rng, height = np.random.default_rng(0), avatar.HEAD[0][1] + avatar.HEAD[1]
    for zone in set(avatar.OUTLINES) - {17}:
        scale, (middle, floor) = rng.uniform(1, 5), rng.uniform(300, 900, 2)
        body = np.array([middle - 50 * scale, floor - height * scale, middle + 50 * scale, floor])
        x, y = avatar.OUTLINES[zone].mean(axis=0) * (scale, -scale) + (middle, floor)
        assert concealed.zone_at(np.array([x - 5, y - 5, x + 5, y + 5]), body) == zone


def test_a_person_who_is_found_in_two_halves_gives_the_same_zone(trained, images, monkeypatch):
    screener = rayscreen.load(trained)
    kinds = np.array([screener.classes.index(name) for name in ("person", "person", "threat")])
    halves = Detections(
        np.array([[100, 220, 400, 630], [100, 30, 400, 260], BELLY], float), np.full(3, 1 - 1e-7), kinds
    )
    monkeypatch.setattr(concealed, "detect", lambda *_: halves)
    assert [finding.zone for finding in screener.screen(images[0]).findings] == [7]


def test_only_a_sound_image_of_a_person_is_clear(trained, images, finds):
    screener, pixels = rayscreen.load(trained, allow_unproven=True), read_picture(images[0]).pixels
    finds(person=BODY)
    assert [screener.screen(path).decision for path in images] == ["clear"] * len(images)
    rng, box = np.random.default_rng(0), np.array([180, 200, 330, 330])
    spoilt = {name: own.apply(pixels / np.float32(255), box, 1, rng) for name, own in SPOILINGS.items()}
    spoilt |= {"blank": pixels // 50, "sideways": pixels[200:400], "thumbnail": pixels[::6, ::6]}
    assert {name: screener.screen(image).decision for name, image in spoilt.items()} == dict.fromkeys(
        spoilt, "inconclusive"
    )
    finds()
    assert "no person" in screener.screen(pixels).reason


def test_no_output_shows_the_body(trained, images, finds, cli, tmp_path):
    finds(person=BODY, threat=BELLY)
    for _ in range(2):
        arguments = ("--pictures", tmp_path / "seen", "--out", tmp_path / "a.csv", "--json")
        results = json_lines(cli("screen", trained, *images[:2], *arguments).out)
    assert [(own["lane"], own["findings"][0]["zone"], own["findings"][0]["box"]) for own in results] == [
        ("body", 7, BELLY)
    ] * 2
    assert [row["zone"] for row in csv.DictReader((tmp_path / "a.csv").read_text().splitlines())] == ["7", "7"]
    first, second = (path.read_bytes() for path in (tmp_path / "seen").iterdir())
    figure = rayscreen.load(trained).screen(Image.open(images[0]).convert("L")).plot()
    assert first == second and figure == avatar.figure("alarm", [7])

    metrics = json.loads(cli("evaluate", trained, images[0].parent, "--out", tmp_path / "report", "--json").out)
    assert metrics["threats"] and "data:image/jpeg" not in (tmp_path / "report/report.html").read_text()

    with serving(tmp_path, body=str(trained)) as client:
        answer = client.post("/v1/screen/body", content=images[0].read_bytes()).json()
        assert answer["findings"] == results[0]["findings"]
        assert client.get(f"/v1/decisions/{answer['request_id']}/images/0").status_code == 404
    assert not list((tmp_path / "audit-review").rglob("*.png"))


def test_it_is_not_mixed_up_with_a_model_of_whole_scans(trained, images, cli, tmp_path):
    assert "different inputs" in cli("compare", trained, MODELS["body"], images[0].parent, status=2).err
    assert "--explain cannot apply" in cli("screen", trained, images[0], "--explain", status=2).err
    shutil.copy(Path(MODELS["body"]).parent / "inputs/a.npy", tmp_path)
    assert "not an image" in rayscreen.load(trained).screen(tmp_path / "a.npy").reason
    assert cli("train", "raadnet", tmp_path, tmp_path / "out", "--from", trained, status=2).err.count("concealed")
