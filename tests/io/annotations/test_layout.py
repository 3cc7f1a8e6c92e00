"""The file that the user names says what a data set is."""

from pathlib import Path

import pytest

from box_files import coco, image, text
from rayscreen.errors import InputError
from rayscreen.io.annotations.reading import read_boxes
from rayscreen.io.groups import Groups

ROW = "0 0.5 0.5 0.2 0.2"


def labelled(root, *paths):
    for path in paths:
        image(root / f"{path}.jpg")
        text(root / f"{path.replace('images/', 'labels/')}.txt", ROW)


def splits(data):
    return {Path(it.url).stem: it.split for it in read_boxes(str(data)).sound().images}


def messages(data):
    return " ".join(map(str, read_boxes(str(data)).problems))


def test_the_yaml_file_that_is_named_gives_the_classes_and_a_folder_with_two_is_refused(tmp_path):
    labelled(tmp_path, "images/a")
    for name, first in (("coco128.yaml", "person"), ("weapons.yaml", "gun")):
        text(tmp_path / name, f"train: images\nval: images\nnames: [{first}]")
    text(tmp_path / "labels" / "classes.txt", "dog")
    assert read_boxes(str(tmp_path / "weapons.yaml")).images[0].labels == ("gun",)
    with pytest.raises(InputError, match=r"coco128.yaml, weapons.yaml; name the one"):
        read_boxes(str(tmp_path)).sound()
    (tmp_path / "coco128.yaml").unlink()
    assert read_boxes(str(tmp_path)).images[0].labels == ("gun",)


@pytest.mark.parametrize(
    "yaml",
    [
        "train: one/images\nval: two/images\ntest: three/images",
        "train: [one/images]\nvalidation: two\ntest: three/images/c.jpg",
        "train: ../one/images\nval: ../two/images\ntest: ../three/images",
        "path: /content/set-3\ntrain: one/images\nval: two/images\ntest: three/images",
        "train: C:\\set\\one\\images\nval: /home/someone/two/images\ntest: s3://elsewhere/set/three/images",
        "train: 1.txt\nval: 2.txt\ntest: 3.txt",
    ],
)
@pytest.mark.parametrize("named", ["data.yaml", ""])
def test_the_splits_of_a_yaml_file_are_followed_even_where_its_paths_are_another_machines(yaml, named, tmp_path):
    labelled(root := tmp_path / "set", "one/images/a", "two/images/b", "three/images/c")
    for number, line in enumerate(["./one/images/a.jpg", "data/two/images/b.jpg", f"{root}/three/images/c.jpg"], 1):
        text(root / f"{number}.txt", f"{line}\r\n")
    text(root / "data.yaml", f"{yaml}\nnames: [gun]")
    assert splits(root / named) == {"a": "train", "b": "val", "c": "test"} and not messages(root / named)


def test_a_yaml_file_outranks_folder_names_and_its_path_leads_out_of_its_own_folder(tmp_path):
    labelled(tmp_path / "datasets" / "bags", "images/train/a", "images/test/b", "images/spare/c")
    text(tmp_path / "config" / "bags.yaml", "path: ../datasets/bags\ntrain: images/train\nval: images/test\nnc: 1")
    for data in (tmp_path / "config" / "bags.yaml", tmp_path / "config"):
        assert splits(data) == {"a": "train", "b": "val"}
    assert read_boxes(str(tmp_path / "config")).images[0].labels == ("class_0",)


def test_paths_that_lead_nowhere_fall_back_to_the_folders_and_never_mix_their_splits(tmp_path):
    labelled(tmp_path, "images/train/a", "images/val/b", "images/test/c")
    for paths in ("train: /x/train/images\nval: /x/valid/images", "train: /x/images\nval: gone", "train: gone"):
        text(tmp_path / "data.yaml", f"{paths}\nnames: [gun]")
        assert splits(tmp_path / "data.yaml") == {"a": "train", "b": "val", "c": "test"}


def test_a_split_that_is_missing_brings_in_no_image_that_the_others_leave_out(tmp_path):
    labelled(tmp_path, "one/images/a", "spare/images/b")
    text(tmp_path / "data.yaml", "train: one/images\ntest: ../test/images\nnames: [gun]")
    assert splits(tmp_path / "data.yaml") == {"a": "train"}


def test_lists_of_images_are_followed_and_what_they_lack_or_repeat_is_reported(tmp_path):
    labelled(tmp_path, *(f"images/{stem}" for stem in "abcd"))
    text(tmp_path / "train.txt", "./images/a.jpg\n./images/b.jpg\n./images/gone.jpg")
    text(tmp_path / "test.txt", "./images/b.jpg\n./images/c.jpg")
    text(tmp_path / "obj.names", "gun")
    assert splits(tmp_path) == {"a": "train", "b": "test", "c": "test", "d": None}
    text(named := tmp_path / "set.yaml", "train: train.txt\ntest: test.txt\nnames: [gun]")
    assert splits(named) == {"a": "train", "b": "test", "c": "test"}
    for cause in ("1 images in two splits", "do not exist: ./images/gone.jpg", "none of the YAML file's splits"):
        assert cause in messages(named)


@pytest.mark.parametrize("yaml", ["train: images/train\ntest: images/test", ""])
def test_an_image_with_no_label_file_is_background_but_a_split_with_none_is_unlabelled(yaml, tmp_path):
    labelled(tmp_path, "images/train/a")
    for path in ("train/b", "test/c"):
        image(tmp_path / "images" / f"{path}.jpg")
    text(tmp_path / "data.yaml", f"{yaml}\nnames: [gun]")
    assert splits(tmp_path) == {"a": "train", "b": "train"} and "no label for any of its 1" in messages(tmp_path)


def test_a_coco_file_with_no_annotations_is_unlabelled_beside_one_that_has_some(tmp_path):
    for name, file, *boxes in (("train", "a", {"bbox": [1, 1, 9, 9]}), ("test", "b"), ("negatives", "c")):
        image(tmp_path / f"{file}.jpg")
        text(tmp_path / f"{name}.json", coco(*boxes, files=[f"{file}.jpg"]))
    assert splits(tmp_path) == {"a": "train", "c": None}


def test_a_label_file_that_has_lost_its_image_is_not_given_to_a_namesake(tmp_path):
    labelled(tmp_path, "images/train/1")
    text(tmp_path / "labels" / "val" / "1.txt", "0 0.2 0.2 0.1 0.1")
    text(tmp_path / "classes.txt", "gun")
    (found,) = read_boxes(str(tmp_path)).sound().images
    assert found.xyxy.round().tolist() == [[80, 64, 120, 96]] and "val/1.txt: has no image" in messages(tmp_path)


def test_groups_are_stated_by_path_name_or_folder(tmp_path):
    labelled(tmp_path, "monday/a", "monday/b", "c", "d")
    text(tmp_path / "classes.txt", "gun")
    text(tmp_path / "groups.csv", "Image;Group\nmonday;1\nmonday\\b.jpg;2\nc;3\nnowhere;4\n")
    groups = {Path(it.url).stem: it.group for it in read_boxes(str(tmp_path)).images}
    assert groups == {"a": "1", "b": "2", "c": "3", "d": None} and "with nowhere" in messages(tmp_path)


@pytest.mark.parametrize("column", ["groups", "Grup", "group id", "bags", "bag_id"])
def test_a_column_that_is_nearly_group_or_bag_is_refused(column, tmp_path):
    text(tmp_path / "groups.csv", f"image,age_group,tag,{column}\na,1,2,3\n")
    with pytest.raises(InputError, match=f"has the column {column.lower()}; name it"):
        Groups.read(str(tmp_path), [str(tmp_path / "a.jpg")])
