"""Every shape that a format carries gives its box and its angle."""

import math

import cv2
import numpy as np
import pytest

from box_files import BOX, HEIGHT, WIDTH, coco, cvat, image, labelme, text, voc
from rayscreen.io.annotations.reading import read_boxes


def read(folder, name, content, yaml="names: [Gun]"):
    image(folder / "a.jpg")
    text(folder / "data.yaml", yaml)
    text(folder / name, content)
    found = read_boxes(str(folder)).sound()
    assert not found.rejected
    return found.images[0]


def oriented_files(x, y, width, height, degrees, corners):
    left, top, right, bottom = x - width / 2, y - height / 2, x + width / 2, y + height / 2
    turned = f"<cx>{x}</cx><cy>{y}</cy><w>{width}</w><h>{height}</h><angle>{math.radians(degrees)}</angle>"
    edges = f'xtl="{left}" ytl="{top}" xbr="{right}" ybr="{bottom}"'
    attribute = f"<attributes><attribute><name>rotation</name><value>{degrees}</value></attribute></attributes>"
    return [
        ("set.json", coco({"bbox": [left, top, width, height], "attributes": {"rotation": degrees}})),
        ("set.xml", cvat(f'<box label="Gun" {edges} rotation="{degrees}"/>')),
        ("a.xml", voc(("Gun", left, top, right, bottom)).replace("</object>", f"{attribute}</object>")),
        ("a.xml", f"<annotation><object><name>Gun</name><robndbox>{turned}</robndbox></object></annotation>"),
        ("a.json", labelme({"shape_type": "rotation", "points": corners.tolist()})),
        ("a.txt", " ".join(map(str, [0, *(corners / (WIDTH, HEIGHT)).round(6).ravel()]))),
    ]  # fmt: skip


@pytest.mark.parametrize("seed", range(6))
def test_an_oriented_box_gives_the_bounds_and_the_long_axis_that_opencv_gives(seed, tmp_path):
    rng = np.random.default_rng(seed)
    (x, y), degrees = rng.uniform(60, 100, 2).tolist(), rng.uniform(0, 360)
    width, height = rng.permutation([rng.uniform(50, 90), rng.uniform(8, 30)]).tolist()
    corners = cv2.boxPoints(((x, y), (width, height), degrees)).astype(float)
    for number, file in enumerate(oriented_files(x, y, width, height, degrees, corners)):
        found = read(tmp_path / str(number), *file)
        assert np.allclose(found.xyxy, [[*corners.min(axis=0), *corners.max(axis=0)]], atol=0.01), file
        assert found.angles[0] == pytest.approx((degrees + (0 if width > height else 90)) % 180, abs=0.01), file


def test_an_upright_box_has_an_angle_only_in_a_set_whose_boxes_were_turned_to_fit(tmp_path):
    upright, square = ({"bbox": [10, 10, 20, height], "attributes": {"rotation": 0.0}} for height in (90, 21))
    assert np.isnan(read(tmp_path, "set.json", coco(upright)).angles).all()
    turned = {"bbox": [80, 60, 60, 10], "attributes": {"rotation": 30.0}}
    angles = read(tmp_path, "set.json", coco(upright, turned, square)).angles
    assert np.allclose(angles, [90, 30, np.nan], equal_nan=True)


_XYWH = "0 0.35 0.375 0.5 0.375"


@pytest.mark.parametrize(
    ("name", "content", "yaml"),
    [
        ("a.txt", f"{_XYWH} 0.87", ""),
        ("a.txt", f"{_XYWH} 12", ""),
        ("a.txt", f"{_XYWH} 0.87 12", ""),
        ("a.txt", f"{_XYWH} 0.2 0.3 0.9 0.9", "kpt_shape: [2, 2]"),
        ("a.txt", f"{_XYWH} 0.2 0.3 0.9 0.9", "task: pose"),
        ("a.txt", f"{_XYWH} 0.2 0.3 2 0 0 0", "kpt_shape: [2, 3]"),
        ("a.txt", f"{_XYWH} 0.2 0.3 2 0 0 0", ""),
        ("a.txt", "0 0.1 0.1875 0.6 0.3 0.3 0.5625 0.91", ""),
        ("a.json", labelme({"points": [[20, 30], [120, 40], [60, 90]]}), ""),
        ("a.json", labelme({"shape_type": "mask", "points": [[20, 30], [120, 90]]}, {"shape_type": "point"}), ""),
        ("set.xml", cvat('<polygon label="Gun" points="20,30;120,40;60,90"/><points label="Gun" points="5,5"/>'), ""),
        ("set.xml", cvat('<mask label="Gun" left="20" top="30" width="100" height="60" rle="0, 6000"/>'), ""),
        ("set.xml", cvat('<ellipse label="Gun" cx="70" cy="60" rx="30" ry="50" rotation="90"/>'), ""),
        ("a.xml", "<annotation><object><name>Gun</name><polygon><pt><x>20</x><y>30</y></pt>"
                  "<pt><x>120</x><y>90</y></pt></polygon></object></annotation>", ""),
    ],
)  # fmt: skip
def test_other_shapes_and_further_columns_give_the_box(name, content, yaml, tmp_path):
    found = read(tmp_path, name, content, f"names: [Gun]\n{yaml}")
    assert found.labels == ("Gun",) and np.allclose(found.xyxy, [BOX[1:]]) and not len(found.ignored)


def test_a_circle_and_a_corner_outside_the_image_give_their_bounds_within_it(tmp_path):
    circle = labelme({"shape_type": "circle", "points": [[50, 60], [56, 68]]})
    assert read(tmp_path / "1", "a.json", circle).xyxy.tolist() == [[40, 50, 60, 70]]
    assert np.allclose(read(tmp_path / "2", "a.txt", "0 .6 .5 .95 .2 1.05 .35 .7 .65").xyxy, [[120, 32, WIDTH, 104]])


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("a.xml", voc(BOX).replace("</object>", "<difficult>1</difficult></object>")),
        ("set.json", coco({"bbox": [20, 30, 100, 60], "ignore": 1})),
        ("a.json", labelme({"points": [[20, 30], [120, 90]], "shape_type": "rectangle", "difficult": True})),
        ("set.xml", cvat('<box label="Gun" xtl="20" ytl="30" xbr="120" ybr="90">'
                         '<attribute name="difficult">true</attribute></box>')),
    ],
)  # fmt: skip
def test_a_difficult_object_is_a_crowd(name, content, tmp_path):
    assert read(tmp_path, name, content).crowd.tolist() == [True]


def test_cvats_tracks_give_each_frame_the_boxes_that_are_not_outside_it(tmp_path):
    box = '<box frame="{}" outside="{}" xtl="20" ytl="30" xbr="120" ybr="90"/>'
    track = f'<track id="0" label="Gun">{box.format(1, 0)}{box.format(2, 1)}</track>'
    text(tmp_path / "annotations.xml", f"<annotations><meta/>{track}</annotations>")
    for frame in range(3):
        image(tmp_path / "images" / f"frame_00000{frame}.PNG")
    assert [it.labels for it in read_boxes(str(tmp_path)).images] == [(), ("Gun",), ()]
