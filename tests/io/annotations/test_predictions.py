import pytest

import rayscreen
from box_files import coco, image, text
from rayscreen.errors import InputError

LEFT, RIGHT = [10, 16, 40, 64], [150, 16, 40, 64]


def score(folder, *entries):
    text(
        folder / "p.json",
        [{"image_id": name, "category_id": kind, "bbox": box, "score": 0.9} for name, kind, box in entries],
    )
    return rayscreen.score(folder / "set", folder / "p.json")


def test_a_class_id_means_what_the_file_of_its_image_says(tmp_path):
    for file, names in (("a", ["gun", "knife"]), ("b", ["knife", "gun"])):
        image(tmp_path / "set" / f"{file}.jpg")
        text(tmp_path / "set" / f"{file}-boxes.json", coco({"bbox": LEFT}, names=names, files=[f"{file}.jpg"]))
    classes = score(tmp_path, ("a", 1, LEFT), ("b", 1, LEFT)).metrics["classes"]
    assert classes["gun"]["ap50"] == classes["knife"]["ap50"] == 1


@pytest.fixture
def yolo(tmp_path):
    image(tmp_path / "set" / "a.jpg")
    text(tmp_path / "set" / "a.txt", "0 0.15 0.3 0.2 0.4\n1 0.85 0.3 0.2 0.4")
    text(tmp_path / "set" / "classes.txt", "gun\nknife\nwrench")
    return tmp_path


@pytest.mark.parametrize("first", [0, 1])
def test_ids_that_count_from_one_are_shifted_with_a_note(first, yolo):
    scored = score(yolo, ("a", first, LEFT), ("a", first + 1, RIGHT), ("a", first + 2, [80, 100, 9, 9]))
    assert (
        scored.metrics["ap50"] == 1 and ["shifted" in it.message for it in scored.omissions.problems] == [True] * first
    )


def test_a_model_that_confuses_classes_gains_nothing_and_an_unknown_id_says_how_to_state_its_class(yolo):
    assert score(yolo, ("a", 1, LEFT), ("a", 1, RIGHT)).metrics["classes"]["gun"]["ap50"] == 0
    with pytest.raises(InputError, match=r"category_id 7.*`category_name`"):
        score(yolo, ("a", 7, LEFT))
