from pathlib import Path

import numpy as np
import pytest
from PIL import Image, ImageOps
from pycocotools import mask
from pycocotools.coco import COCO

from box_files import BOX, HEIGHT, WIDTH, WRITERS, as_coco, as_cvat, as_labelme, as_voc, as_yolo, coco, image, text, voc
from rayscreen.errors import InputError
from rayscreen.io.annotations.reading import read_boxes
from support import random_boxes


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize("write", WRITERS)
def test_each_format_as_users_have_it_gives_the_same_boxes(write, seed, tmp_path):
    rng = np.random.default_rng(seed)
    truth = {
        stem: [(rng.choice(["Knife", "Gun", "枪"]).item(), *box) for box in random_boxes(rng, count).round(2).tolist()]
        for stem, count in (("bag [1]", 3), ("café.v2", 1), ("empty", 0), ("0007", 2))
    }
    inner = write(tmp_path, truth)
    for junk in ("README.txt", "Thumbs.db", ".DS_Store", "notes.json"):
        text(tmp_path / junk, '"3 bags, scanned in May"')
    for data in (tmp_path, inner):
        found = read_boxes(str(data))
        assert found.format == write.__name__[3:] and not found.problems + found.rejected + found.faults
        got = {Path(it.url).stem: it for it in found.images}
        assert got.keys() == truth.keys()
        for stem, boxes in truth.items():
            assert list(got[stem].labels) == [box[0] for box in boxes]
            assert np.allclose(got[stem].xyxy, np.reshape([box[1:] for box in boxes], (-1, 4)))


@pytest.mark.parametrize("write", [as_voc, as_yolo, as_coco, as_cvat, as_labelme])
def test_a_class_name_has_plain_spaces_and_cannot_be_blank(write, tmp_path):
    write(tmp_path, {"a": [BOX]})
    (path,) = [path for path in tmp_path.rglob("*.*") if b"Gun" in path.read_bytes()]
    clean = path.read_text()
    path.write_text(clean.replace("Gun", "Air\xa0 gun"))
    assert read_boxes(str(tmp_path)).images[0].labels == ("Air gun",)
    path.write_text(clean.replace("Gun", ""))
    with pytest.raises(InputError, match=r"no <?name"):
        read_boxes(str(tmp_path)).sound()


def test_bad_boxes_are_listed_and_left_out_and_their_image_is_not_taken_for_clear(tmp_path):
    bad = [("Gun", 300, 10, 340, 50), ("Gun", 50, 50, 50, 80), ("Gun", 90, 90, 60, 60)]
    for stem, boxes in {"a": [BOX, BOX, ("gun", -3, 100, 50, 163), *bad], "b": bad[:1], "orphan": [BOX]}.items():
        text(tmp_path / f"{stem}.xml", voc(*boxes))
    for stem in ("a", "b", "bare"):
        image(tmp_path / f"{stem}.jpg")
    found = read_boxes(str(tmp_path))
    (kept,) = found.sound().images
    assert kept.labels == ("Gun", "Gun") and kept.xyxy[1].tolist() == [0, 100, 50, HEIGHT]
    for cause in ("no image named orphan", "bare.jpg: has no annotations; left out", "outside", "no area", "inverted"):
        assert any(cause in str(problem) for problem in found.problems), cause


@pytest.mark.parametrize(
    ("name", "content", "cause"),
    [
        ("b.txt", "5 0.5 0.5 0.1 0.1", "b.txt: has the class id 5, which has no name"),
        ("b.txt", "0 100 80 40 40\n1 90 70 20 20", "most of its rows.*b.txt: line 1 has values far outside 0 to 1"),
        ("b.txt", "0 0.5 0.5 0.1 0.1\n1 0.5 0.5 0.1 0.1", "most of its rows.*b.txt.*also labelled"),
        ("c.json", coco({"category_id": 4, "bbox": [1, 1, 9, 9]}), "c.json: has the category id 4, which has no name"),
        ("c.json", coco(*({"bbox": [10 * n, 9, 120 + 10 * n, 60]} for n in range(1, 8))), r"c.json.*\[x1, y1, x2, y2"),
    ],
)
def test_labels_that_cannot_be_right_are_refused(name, content, cause, tmp_path):
    for stem in "ab":
        image(tmp_path / f"{stem}.jpg")
    text(tmp_path / "classes.txt", "Gun\nKnife\n")
    text(tmp_path / "a.txt", "0 0.5 0.5 0.2 0.2")
    text(tmp_path / name, content)
    with pytest.raises(InputError, match=cause):
        read_boxes(str(tmp_path)).sound()


@pytest.mark.parametrize(
    "content",
    ["", voc(BOX)[:-9], '<!DOCTYPE a [<!ENTITY e "Gun">]>' + voc(("&e;", 1, 1, 9, 9))],
)
def test_an_unreadable_annotation_is_rejected_and_the_rest_go_on(content, tmp_path):
    for stem, document in (("a", voc(BOX)), ("b", content)):
        image(tmp_path / f"{stem}.jpg")
        text(tmp_path / f"{stem}.xml", document)
    found = read_boxes(str(tmp_path))
    assert [it.id for it in found.images] == ["a"] and [it.file for it in found.rejected] == [str(tmp_path / "b.xml")]


@pytest.mark.parametrize("write", WRITERS)
def test_damage_anywhere_gives_boxes_inside_their_images_or_an_input_error(write, tmp_path):
    write(tmp_path, {"a": [BOX], "b": [BOX, ("Knife", 5, 5, 50, 50)]})
    files = {path: path.read_bytes() for path in tmp_path.rglob("*.*") if path.suffix.lower() != ".jpg"}
    rng, noticed = np.random.default_rng(0), 0
    for _ in range(120):
        path = list(files)[rng.integers(len(files))]
        at = rng.integers(len(files[path]))
        insert = [b"", b"-", b"e999", b"\xff", b"[", b'"', b"\n", b"null", b" "][rng.integers(9)]
        path.write_bytes(files[path][:at] + insert + files[path][at + rng.integers(4) :])
        try:
            found = read_boxes(str(tmp_path))
            noticed += bool(found.problems + found.rejected + found.faults)
            assert all(((it.xyxy >= 0) & (it.xyxy <= [WIDTH, HEIGHT] * 2)).all() for it in found.images)
        except InputError:
            noticed += 1
        path.write_bytes(files[path])
    assert noticed


def test_namesakes_in_other_splits_keep_their_own_boxes(tmp_path):
    for number, split in enumerate(("train", "valid", "test")):
        image(tmp_path / split / "images" / "1.jpg")
        text(tmp_path / split / "annotations" / "1.xml", voc(("Gun", number, 0, 50, 50)))
    image(tmp_path / "clear_test" / "2.jpg")
    found = read_boxes(str(tmp_path))
    assert {it.split: it.xyxy[0, 0] for it in found.images} == {"train": 0, "val": 1, "test": 2}
    measured = found.for_measuring()
    assert [it.split for it in measured.images + measured.clear] == ["test", "test"]


@pytest.mark.parametrize("orientation", [5, 6, 7, 8])
def test_boxes_drawn_on_a_sideways_photo_are_turned_with_it(orientation, tmp_path):
    stored, exif = Image.new("L", (WIDTH, HEIGHT)), Image.Exif()
    stored.paste(255, BOX[1:])
    exif[0x0112] = orientation
    stored.save(tmp_path / "a.png", exif=exif)
    text(tmp_path / "a.xml", voc(BOX, extra=f"<size><width>{WIDTH}</width><height>{HEIGHT}</height></size>"))
    with Image.open(tmp_path / "a.png") as file:
        assert tuple(read_boxes(str(tmp_path)).images[0].xyxy[0]) == ImageOps.exif_transpose(file).getbbox()
    document = (tmp_path / "a.xml").read_text()
    text(tmp_path / "a.xml", document.replace("</object>", "<orientation>20</orientation></object>"))
    # Orientations 5 and 7 mirror the photo about a diagonal, and 6 and 8 give it a quarter turn.
    assert read_boxes(str(tmp_path)).images[0].angles[0] == pytest.approx(70 if orientation in (5, 7) else 110)


@pytest.mark.parametrize("seed", range(5))
def test_coco_is_read_as_pycocotools_reads_it(seed, tmp_path):
    rng, files = np.random.default_rng(seed), [f"{number}.jpg" for number in range(8)]
    document = coco(names=[f"class {number}" for number in range(5)], files=files)
    for entries in (document["images"], document["categories"]):
        for entry, number in zip(entries, rng.choice(1000, len(entries), replace=False).tolist()):
            entry["id"] = number
    for number, (x1, y1, x2, y2) in enumerate(random_boxes(rng, 30).round().tolist()):
        entry = {"id": number, "iscrowd": int(rng.random() < 0.2)}
        entry |= {f"{key}_id": rng.choice(document[kind])["id"] for key, kind in _COCO_LISTS}
        shapes = [
            {"bbox": [x1, y1, x2 - x1, y2 - y1]},
            {"bbox": [], "segmentation": [[x1, y1, x2, y1, x2, y2, x1, y2]]},
            {"segmentation": {"size": [HEIGHT, WIDTH], "counts": _run_lengths(x1, y1, x2, y2)}},
        ]
        document["annotations"].append(entry | shapes[number % 3])
    for file in files:
        image(tmp_path / file)
    text(tmp_path / "set.json", document)
    reference, found = COCO(tmp_path / "set.json"), read_boxes(str(tmp_path / "set.json"))
    assert [it.id for it in found.images] == reference.getImgIds() and not found.problems
    for got in found.images:
        wanted = reference.imgToAnns[got.id]
        xywh = np.reshape([entry.get("bbox") or mask.toBbox(reference.annToRLE(entry)) for entry in wanted], (-1, 4))
        assert Path(got.url).name == reference.imgs[got.id]["file_name"]
        assert np.allclose(got.xyxy, np.hstack([xywh[:, :2], xywh[:, :2] + xywh[:, 2:]]))
        assert list(got.labels) == [reference.cats[entry["category_id"]]["name"] for entry in wanted]
        assert got.crowd.tolist() == [bool(entry["iscrowd"]) for entry in wanted]


_COCO_LISTS = (("image", "images"), ("category", "categories"))


def _run_lengths(*corners: float) -> list[int]:
    x1, y1, x2, y2 = map(int, corners)
    inside = np.zeros((WIDTH, HEIGHT), int)  # COCO counts down the columns.
    inside[x1:x2, y1:y2] = 1
    return np.diff([0, *np.flatnonzero(np.diff(inside.ravel(), prepend=0)), inside.size]).tolist()


def test_xml_is_read_in_the_encoding_that_it_declares(tmp_path):
    for stem, encoding in (("a", "GB2312"), ("b", "Shift_JIS"), ("c", "UTF-16"), ("d", None)):
        image(tmp_path / f"{stem}.jpg")
        declaration = f'<?xml version="1.0" encoding="{encoding}"?>' if encoding else ""
        (tmp_path / f"{stem}.xml").write_bytes((declaration + voc(("刀", *BOX[1:]))).encode(encoding or "gbk"))
    found = read_boxes(str(tmp_path))
    assert [it.labels for it in found.images] == [("刀",)] * 3
    assert [(Path(it.file).name, "UTF-8" in it.message) for it in found.rejected] == [("d.xml", True)]
