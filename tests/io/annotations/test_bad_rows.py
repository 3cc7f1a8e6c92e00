"""A bad row costs only itself, and no annotation is passed over in silence."""

import re
from pathlib import Path

import numpy as np
import pytest

import rayscreen
from box_files import BOX, HEIGHT, WIDTH, coco, cvat, image, labelme, text, voc
from rayscreen.errors import InputError
from rayscreen.io.annotations.reading import read_boxes

WHOLE = [0, 0, WIDTH, HEIGHT]
GOOD = [("Gun", 20 * n, 0, 20 * n + 15, 15) for n in range(3)]
ROWS = "".join(f"0 0.{n} 0.05 0.05 0.05\n" for n in (1, 2, 3))
ENTRIES = [{"bbox": [20 * n, 0, 15, 15]} for n in range(3)]


@pytest.mark.parametrize(
    ("name", "content", "cause", "region"),
    [
        ("a.txt", f"{ROWS}\n0 100 80 40 40", "line 5 has values far outside 0 to 1", WHOLE),
        ("a.txt", f"{ROWS}0 0.5 0.5 0.1", "line 4 is a row of 4 values", WHOLE),
        ("a.txt", f"{ROWS}gun 0.5 0.5 0.1 0.1", "line 4 has 'gun' where a number belongs", WHOLE),
        ("a.txt", f"{ROWS}0 0.5 0.5 0.2 0.2\n1 0.5 0.5 0.2 0.2", "line 5.*also labelled Gun", [80, 64, 120, 96]),
        ("a.xml", voc(*GOOD, ("Gun", 90, 90, 60, 60)), "line 5.*inverted corners", [60, 60, 90, 90]),
        ("a.xml", voc(*GOOD, ("Gun", 50, 50, 50, 80)), "line 5.*no area", WHOLE),
        ("a.xml", voc(*GOOD, ("Gun", 300, 10, 340, 50)), "line 5.*wholly outside", WHOLE),
        ("a.xml", voc(*GOOD, ("Gun", "x", 1, 2, 3)), "line 5 has 'x' where", WHOLE),
        ("a.xml", voc(*GOOD, ("", 50, 50, 80, 80)), "line 5 has no name", [50, 50, 80, 80]),
        ("s.json", coco(*ENTRIES, {"bbox": [0.2, 0.2, 0.5, 0.5]}), "annotation 4.*under a pixel", WHOLE),
        ("s.json", coco(*ENTRIES, {"bbox": [150, 120, 190, 150]}), "annotation 4.*93% outside", [150, 120, 200, 160]),
        ("s.json", coco(*ENTRIES, {"bbox": [1, 2, 3]}), "annotation 4 has the bbox", WHOLE),
        ("s.json", coco(*ENTRIES, {}), "annotation 4 lacks 'bbox'", WHOLE),
    ],
    ids=lambda value: value if isinstance(value, str) and len(value) < 50 else "",
)
def test_a_bad_row_is_named_and_its_region_is_neither_object_nor_background(name, content, cause, region, tmp_path):
    image(tmp_path / "a.jpg")
    text(tmp_path / "classes.txt", "Gun\nKnife")
    text(tmp_path / name, content)
    found = read_boxes(str(tmp_path)).sound()
    (kept,) = found.images
    assert kept.labels == ("Gun",) * 3 and np.allclose(kept.ignored, [region])
    assert any(re.search(f"{name}: {cause}", str(problem)) for problem in found.problems), found.problems
    x1, y1, x2, y2 = region
    there = [(x1 + x2) / 2, (y1 + y2) / 2, 12, 12]
    hits = [[*box[:2], *(box[2:] - box[:2])] for box in kept.xyxy]
    entries = [{"bbox": box, "score": 0.99 if box is there else 0.9} for box in (there, *hits)]
    text(tmp_path / "p.json", [entry | {"image_id": "a", "category_name": "Gun"} for entry in entries])
    metrics = rayscreen.score(tmp_path, tmp_path / "p.json").metrics
    assert (metrics["ap50"], metrics["false_alarms_per_image"]) == (1, 0)


def test_an_image_whose_only_threat_has_a_bad_row_is_not_threat_free(tmp_path):
    for stem, boxes in {"a": [("person", *BOX[1:]), ("Gun", 9, 9, 9, 9)], "b": [BOX]}.items():
        image(tmp_path / f"{stem}.jpg")
        text(tmp_path / f"{stem}.xml", voc(*boxes))
    text(tmp_path / "p.json", [])
    assert rayscreen.score(tmp_path, tmp_path / "p.json").metrics["clear_images"] == 0


def test_a_person_and_a_gun_may_share_a_box(tmp_path):
    image(tmp_path / "a.jpg")
    text(tmp_path / "a.xml", voc(BOX, ("Person", *BOX[1:])))
    found = read_boxes(str(tmp_path))
    assert found.images[0].labels == ("Gun", "Person") and not found.problems + found.faults


@pytest.mark.parametrize(
    ("size", "box", "outcome"),
    [((400, 320), (40, 60, 240, 180), "scaled"), ((160, 200), BOX[1:], "as they are"), ((50, 40), BOX[1:], "as they")],
)
def test_a_size_that_contradicts_the_image_is_reported(size, box, outcome, tmp_path):
    image(tmp_path / "a.jpg")
    text(
        tmp_path / "a.xml", voc(("Gun", *box), extra="<size><width>{}</width><height>{}</height></size>".format(*size))
    )
    found = read_boxes(str(tmp_path))
    assert found.images[0].xyxy.tolist() == [list(BOX[1:])] and outcome in found.problems[0].message


def test_files_for_one_image_are_joined_and_a_box_that_they_dispute_is_ignored(tmp_path):
    image(tmp_path / "a.jpg")
    knife = {"bbox": [100, 100, 30, 30], "category_id": 2}
    text(tmp_path / "instances.json", coco(*ENTRIES, knife, names=["person", "knife"]))
    text(tmp_path / "a_keypoints.json", coco(*ENTRIES, names=["person"]))
    found = read_boxes(str(tmp_path))
    assert found.images[0].labels == (*["person"] * 3, "knife") and not found.problems + found.faults
    text(tmp_path / "older.json", coco(*ENTRIES, names=["person", "knife"]))
    found = read_boxes(str(tmp_path))
    assert found.images[0].ignored.tolist() == [[100, 100, 130, 130]] and "contradicts" in found.problems[0].message


def test_every_format_in_a_folder_is_read_and_the_commonest_is_followed(tmp_path):
    text(tmp_path / "classes.txt", "Gun")
    for stem in "abcde":
        image(tmp_path / f"{stem}.jpg")
    for stem in "abc":
        text(tmp_path / f"{stem}.txt", "0 0.35 0.375 0.5 0.375")
    text(tmp_path / "a.xml", voc(("Gun", 21, 31, 121, 91), ("Gun", 150, 100, 190, 150)))
    text(tmp_path / "d.xml", voc(BOX))
    text(tmp_path / "e.json", labelme({"points": [BOX[1:3], BOX[3:]]}))
    found = read_boxes(str(tmp_path)).sound()
    assert found.format == "yolo" and np.allclose([it.xyxy[0] for it in found.images], [BOX[1:]] * 5)
    assert found.images[0].ignored.tolist() == [[150, 100, 190, 150]] and len(found.problems) == 1


def test_an_image_with_only_a_point_or_a_tag_is_not_background(tmp_path):
    image(tmp_path / "a.jpg")
    text(tmp_path / "annotations.xml", cvat('<tag label="Gun"/>'))
    found = read_boxes(str(tmp_path))
    assert found.images[0].spoilt and "only points or tags" in found.problems[0].message


FOREIGN = [
    ("Label Studio", "e.json", [{"annotations": [{"result": [{"value": {"rectanglelabels": ["gun"]}}]}]}]),
    ("VIA", "via.json", {"b.jpg9": {"regions": [{"shape_attributes": {"name": "rect"}}]}}),
    ("Supervisely", "b.jpg.json", {"size": {}, "objects": [{"classTitle": "gun"}]}),
    ("Create ML", "c.json", [{"image": "b.jpg", "annotations": [{"coordinates": {"x": 1}}]}]),
    ("Datumaro", "default.json", {"categories": {}, "items": [{"annotations": [{"label_id": 0}]}]}),
    ("Open Images", "train.csv", "ImageID,Source,LabelName,Confidence,XMin,XMax,YMin,YMax\n"),
    ("table of boxes", "labels.csv", "filename,width,height,class,xmin,ymin,xmax,ymax\n"),
    ("DOTA", "b.txt", "10 10 50 10 50 30 10 30 gun 0"),
    ("KITTI", "b.txt", "Gun 0.0 0 -1.5 10 10 50 30 1.6 1.6 3.6 -0.6 1.7 46.7 -1.5"),
    ("MOT", "gt.txt", "1,1,10,10,40,20,1,1,1.0\n"),
    ("list of images", "_annotations.txt", "b.jpg 10,10,50,30,0"),
    ("TensorFlow", "train.tfrecord", "\0"),
]


@pytest.mark.parametrize(("name", "file", "content"), FOREIGN, ids=[name for name, *_ in FOREIGN])
def test_another_format_is_named_with_its_remedy_alone_or_beside_one_that_is_read(name, file, content, tmp_path):
    for stem in "ab":
        image(tmp_path / f"{stem}.jpg")
    text(tmp_path / file, content)
    with pytest.raises(InputError, match=f"{name}.*; .*(COCO|YOLO)"):
        rayscreen.check(tmp_path)
    text(tmp_path / "classes.txt", "Gun")
    text(tmp_path / "a.txt", "0 0.5 0.5 0.2 0.2")
    found = read_boxes(str(tmp_path))
    assert name in found.problems[0].message and [Path(it.url).stem for it in found.images] == ["a"]


def test_neither_our_own_results_nor_an_images_name_look_like_another_format(tmp_path):
    image(tmp_path / "bag-x1.jpg")
    text(tmp_path / "found.csv", "input,decision,reason,label,score,x1,y1,x2,y2\n")
    text(tmp_path / "found.json", [{"image_id": "a", "bbox": [1, 1, 9, 9], "score": 0.5}])
    assert rayscreen.check(tmp_path).format == "images"
    text(tmp_path / "bag-x1.txt", "bag-x1.jpg Knife 5 6 30 31")
    assert rayscreen.check(tmp_path).boxes == 1


def test_a_file_that_only_may_be_annotations_is_listed(tmp_path):
    image(tmp_path / "a.jpg")
    text(tmp_path / "a.json", {"things": [[1, 2, 3, 4]]})
    assert [Path(problem.file).name for problem in rayscreen.check(tmp_path).problems] == ["a.json"]
