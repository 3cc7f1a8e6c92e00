"""Several views of one bag are one item."""

import json
import shutil
from collections import Counter
from dataclasses import replace

import numpy as np
import pytest

import rayscreen
from rayscreen.boxes import Detections
from rayscreen.detection.cases import cases
from rayscreen.detection.data.duplicates import Fingerprint
from rayscreen.detection.data.splitting import Grouping
from rayscreen.detection.scoring import ScoredDetections
from rayscreen.io.annotations.sets import Annotated
from support import json_lines

BOXES = np.array([[0.0, 0, 10, 10], [20, 20, 30, 30]])


def view(bag, knives=0):
    return Annotated("", 0, 50, 50, BOXES[:knives], ("Knife",) * knives, np.zeros(knives, bool), bag=bag)


def test_rates_and_calibration_count_each_bag_and_each_of_its_threats_once():
    views = [
        (view("seen from the top", 1), [0.9], True),
        (view("false alarm"), [0.7], True),
        (view("seen from the top", 1), [], True),
        (view("false alarm"), [], True),
        (view("one of two", 2), [0.8, 0.2], True),
        (view("one of two", 1), [0.6], True),
        (view("hidden from the side", 1), [], True),
        (view("hidden from the side"), [], True),
        (view("one view is spoilt"), [], True),
        (view("one view is spoilt"), [], False),
        (view(None), [], True),
    ]
    images, scores, reliable = zip(*views)
    found = [Detections(BOXES[: len(own)], np.array(own), np.zeros(len(own), int)) for own in scores]
    scored = ScoredDetections(("Knife",), ("Knife",), images, found, np.array(reliable), 0.5)
    metrics = scored.metrics()
    assert [metrics[key] for key in ("images", "items", "threats", "inconclusive")] == [11, 6, 4, 1]
    assert [metrics[key] for key in ("pd", "pfa", "image_pd", "clear_stopped")] == [1 / 2, 1 / 2, 2 / 3, 2 / 3]
    assert Counter(case.outcome for case in cases(scored)) == {"found": 2, "missed": 2, "false alarm": 1}
    calibration = scored.scores(np.ones(11, bool))
    assert sorted(calibration.real) == [0, 0.2, 0.8, 0.9] and sorted(calibration.clear) == [0, 0.7]


@pytest.mark.parametrize("seed", range(3))
def test_no_split_parts_a_bags_views(seed):
    rng = np.random.default_rng(seed)
    bags = rng.permutation(np.repeat(np.arange(30), 2))
    images = [replace(view(f"bag{bag}", 1), group=f"day{at}") for at, bag in enumerate(bags)]
    fingerprints = [Fingerprint.of(rng.integers(256, size=(40, 40, 3), dtype=np.uint8)) for _ in images]
    trained, held, _ = Grouping(images, fingerprints).split(0.3, 0.25)
    assert held.any() and set(bags[trained]).isdisjoint(bags[held])


def test_a_bag_alarms_if_any_view_does_and_is_clear_only_if_all_are_there_and_clear(
    cli, bag_model, samples, tmp_path, monkeypatch
):
    bags = {"a": "clear alarm", "b": "clear clear", "c": "clear damaged", "d": "clear missing", "e": "alarm damaged"}
    rows, folder = ["image,bag"], tmp_path / "bags"
    folder.mkdir()
    for bag, kinds in bags.items():
        for side, kind in zip(("top", "side"), kinds.split()):
            rows.append(f"{side}-{bag}.jpg,{bag}")
            if kind in samples["baggage"]:
                shutil.copy(samples["baggage"][kind], folder / f"{side}-{bag}.jpg")
            elif kind == "damaged":
                (folder / f"{side}-{bag}.jpg").write_bytes(b"\xff\xd8\xff")
    (folder / "groups.csv").write_text("\n".join(rows))
    results = json_lines(cli("screen", bag_model, folder, "--json", "--out", tmp_path / "a.json", status=3).out)
    assert [(result["input"], result["decision"]) for result in results] == [
        (str(folder / bag), decision)
        for bag, decision in zip(bags, ("alarm", "clear", "inconclusive", "inconclusive", "alarm"))
    ]
    assert results[0]["findings"][0]["view"] == str(folder / "side-a.jpg") and "side-d.jpg" in results[3]["reason"]
    unread = [entry for entry in json.loads((tmp_path / "a.json").read_text()) if entry["score"] == 1]
    assert [entry["image_id"] for entry in unread] == ["side-c", "side-e"]
    monkeypatch.chdir(folder)
    for spelling in (".", "./", "../bags/"):
        assert [result.decision for result in rayscreen.screen(bag_model, spelling).results] == [
            result["decision"] for result in results
        ]
    screener, views = rayscreen.load(bag_model), [folder / "top-a.jpg", folder / "side-a.jpg"]
    result = screener.screen_views(views)
    assert result.decision == "alarm" and result.plot().width == sum(screener.screen(v).plot().width for v in views)
