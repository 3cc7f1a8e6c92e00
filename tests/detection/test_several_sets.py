import json

import numpy as np
import pytest
from PIL import Image

import rayscreen
from box_files import text, voc
from rayscreen.detection.data.preparation import Listed
from rayscreen.errors import InputError
from rayscreen.lanes.samples import first_fit

LEFT, RIGHT = (5, 5, 40, 40), (50, 50, 90, 90)
TINY = {"backbone": "test_resnet", "weights": None, "size": 96, "int8": False}
TINY |= {"augmentation": {"crop": 64, "crops_per_image": 2, "pasted": 0}}


@pytest.fixture
def sets(tmp_path, monkeypatch):
    """One set labels only pistols, and has its own validation split. Another labels weapons and people."""
    rng = np.random.default_rng(0)
    boxes = {
        "one/train": [("Pistol", *LEFT)],
        "one/val": [("Pistol", *LEFT)],
        "two": [("weapon", *LEFT), ("person", *RIGHT)],
    }
    for folder in (*boxes, "day", "night"):
        (tmp_path / folder).mkdir(parents=True)
        for number in range(10):
            Image.fromarray(rng.integers(256, size=(96, 96, 3), dtype=np.uint8)).save(
                tmp_path / folder / f"{number}.png"
            )
            if folder in boxes:
                text(tmp_path / folder / f"{number}.xml", voc(*boxes[folder]))
    monkeypatch.chdir(tmp_path)


def test_classes_are_merged_and_one_that_a_set_never_labels_is_unknown_there(sets):
    listed = Listed.of(["one", "two"], None, ["day"], ["WEAPON=pistol"])
    assert listed.classes == ("person", "Pistol")
    unboxed = {(image.source, image.clear): image.unboxed for image in listed.images}
    assert unboxed == {(0, False): ("person",), (1, False): (), (0, True): ("person",)}


def test_each_crop_says_which_classes_may_be_unboxed_in_it(sets):
    task = first_fit("firearm", "one", "model", changes=TINY, data_=["two"], clear=["day"]).task
    batch = task.load_crops(keys := task.training_data(np.random.default_rng(0)).keys)
    assert task.classes == ("person", "Pistol", "weapon")
    labelled = [tuple(task.cropper.examples[index].classes.tolist()) for index in keys[:, 0]]
    wanted = {(1,): [True, False, True], (2, 0): [False, True, False], (): [True, False, False]}
    assert dict(zip(labelled, batch["unboxed"].tolist())) == wanted


def test_the_command_takes_several_sets_and_validates_on_each(sets, cli, tmp_path):
    text(tmp_path / "tiny.yaml", TINY)
    options = ["--classes", "weapon=pistol", "--clear", "day", "--clear", "night"]
    cli("train", "firearm", "one", "model", "--data", "two", *options, "--config", "tiny.yaml", "--epochs", 1)
    counts = json.loads((tmp_path / "model" / "card.json").read_text())["data"]
    assert (counts["training_images"], counts["validation_images"]) == (10 + 9, 10 + 1)
    assert counts["training_clear_images"] + counts["validation_clear_images"] == 20
    metrics = json.loads(cli("evaluate", "model", "two", *options, "--json").out)
    assert (list(metrics["classes"]), metrics["clear_images"]) == (["person", "Pistol"], 20)


def test_a_person_found_in_a_clear_image_is_no_false_detection(sets, tmp_path):
    people = [(f"two/{number}.png", 0.5) for number in range(10)] + [("day/0.png", 0.9)]
    entry = {"image_id": 0, "category_name": "person", "bbox": [50, 50, 40, 40]}
    text(tmp_path / "p.json", [entry | {"file_name": file, "score": score} for file, score in people])
    scored = rayscreen.score("two", "p.json", clear=["day"], classes={"weapon": "gun"})
    assert {name: it["ap50"] for name, it in scored.metrics["classes"].items()} == {"person": 1, "gun": 0}


@pytest.mark.parametrize(
    ("classes", "cause"),
    [
        (["weapon"], "takes OLD=NEW"),
        (["wepon=gun"], "classes are weapon, person"),
        (["weapon=a", "Weapon=b"], "two new"),
    ],
)
def test_a_renaming_that_cannot_be_meant_is_refused(classes, cause, sets):
    with pytest.raises(InputError, match=cause):
        rayscreen.train("firearm", "two", "model", classes=classes)
