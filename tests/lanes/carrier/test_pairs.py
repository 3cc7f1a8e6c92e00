import json

import numpy as np
import pytest
from scipy.io import savemat

from rayscreen.errors import InputError
from rayscreen.lanes.carrier.sets import read_pair_set

HEADER = "image,person_x1,person_y1,person_x2,person_y2,object_x1,object_y1,object_x2,object_y2,object,carried"
ROWS = [
    "a/1.jpg,0,0,50.5,100,10,40,30,50,gun,1",
    "a/1.jpg,60,0,90,100,10,40,30,50,gun,0",
    "2.jpg,0,0,9,9,1,1,2,2,cup,0",
]


def read(tmp_path, text):
    (tmp_path / "pairs.csv").write_bytes(text.encode())
    return read_pair_set(str(tmp_path), "train")


def content(found):
    return [(it.url, it.people.tolist(), it.objects.tolist(), it.names, it.carried.tolist()) for it in found.photos]


@pytest.mark.parametrize(
    "text",
    [
        "\ufeffMy pairs\r\n\r\n" + "\r\n".join([HEADER.upper(), *ROWS[::-1], ",,,"]),
        "\n".join([HEADER.replace("_", " ").title(), *ROWS]),
        "\n".join([HEADER, *ROWS]).replace(",", ";").replace("50.5", "50,5"),
        "\n".join([f"{HEADER},kind", *(f"{row},hold" for row in ROWS)]).replace(",", "\t "),
        "\n".join([HEADER, *ROWS, ROWS[0]]).replace("a/", ".\\a\\").replace("gun,1", "gun,TRUE").replace("n,0", "n,no"),
    ],
)
def test_a_table_as_people_save_it_gives_the_same_photos(text, tmp_path):
    clean = content(read(tmp_path, "\n".join([HEADER, *ROWS])))
    assert clean[1] == (
        str(tmp_path / "a/1.jpg"),
        [[0, 0, 50.5, 100], [60, 0, 90, 100]],
        [[10, 40, 30, 50]],
        ("gun",),
        [[1, 0]],
    )
    assert content(read(tmp_path, text).sound()) == clean


@pytest.mark.parametrize(
    ("row", "cause"),
    [
        (ROWS[0][:-1] + "0", "line 5 contradicts"),
        (ROWS[0][:-1] + "0.5", "line 5 has 0.5 for carried"),
        (ROWS[0].replace("40", "nan"), "line 5 has 'nan' for object_y1"),
        (ROWS[0][:-2], "line 5 has '' for carried"),
        (ROWS[0][7:], "line 5 names no image"),
        ("Total" + ROWS[0][7:], "line 5 names no image"),
    ],
)
def test_a_bad_row_is_refused_by_its_line(row, cause, tmp_path):
    with pytest.raises(InputError, match=cause):
        read(tmp_path, "\n".join([HEADER, *ROWS, row])).sound()


def test_a_box_with_no_area_is_listed_and_left_out(tmp_path):
    found = read(tmp_path, "\n".join([HEADER, *ROWS, "3.jpg,9,0,0,9,1,1,2,2,cup,1"]))
    assert len(found.photos) == 2 and "line 5" in found.problems[0].message


@pytest.mark.parametrize(
    ("cells", "corners"),
    [
        ("1,010;20;1,200;700", [1010, 20, 1200, 700]),
        ("900;20;1.200;700", [900, 20, 1200, 700]),
        ("1,010.5;20.25;1,200;700", [1010.5, 20.25, 1200, 700]),
        ("1.010,5;20,25;1.200;700", [1010.5, 20.25, 1200, 700]),
        ("1,010;20,5;9,200;700", [1.01, 20.5, 9.2, 700]),
        ("1.010;20;120;700", [1.01, 20, 120, 700]),
        ("41,500;20;150,250;700", [41.5, 20, 150.25, 700]),
    ],
)
def test_a_mark_for_thousands_is_told_from_a_decimal_one(cells, corners, tmp_path):
    (photo,) = read(tmp_path, f"{HEADER.replace(',', ';')}\n1.jpg;{cells};10;40;30;50;gun;1").photos
    assert photo.people.tolist() == [corners]


@pytest.mark.parametrize(("shift", "pairs"), [(6, 1), (12, 2)])
def test_a_held_pair_that_hico_det_boxed_again_for_another_verb_is_no_negative(shift, pairs, tmp_path):
    boxes = [[10, 10, 110, 210], [100, 100, 130, 120], [100 + shift, 100, 130 + shift, 120]]
    listed = {
        "file_name": "1.jpg",
        "annotations": [{"bbox": box, "category_id": 1} for box in boxes],
        "hoi_annotation": [{"subject_id": 0, "object_id": at, "category_id": verb} for at, verb in ((1, 37), (2, 115))],
    }
    (tmp_path / "test_hico.json").write_text(json.dumps([listed]))
    assert read_pair_set(str(tmp_path / "test_hico.json"), "test").photos[0].listed.sum() == pairs


def test_both_forms_of_hico_det_give_the_same_holds(tmp_path):
    rider, again, walker, horse = [10, 10, 60, 110], [11, 10, 61, 111], [200, 10, 250, 110], [20, 60, 150, 200]
    name = "HICO_train2015_00000001.jpg"
    (tmp_path / "images" / "train2015").mkdir(parents=True)

    def structs(fields, *rows):
        return np.array([list(rows)], dtype=[(field, object) for field in fields.split()])

    def corners(*listed):
        return structs("x1 x2 y1 y2", *(tuple(np.uint8([x1 + 1, x2, y1 + 1, y2])) for x1, y1, x2, y2 in listed))

    interactions = structs(
        "id bboxhuman bboxobject connection invis",
        (1, corners(rider), corners(horse), np.array([[1, 1]]), 0),
        (2, corners(again, walker), corners(horse), np.array([[1, 1], [2, 1]]), 0),
        (2, np.zeros(0), np.zeros(0), np.zeros(0), 1),
    )
    actions = structs("nname vname", ("horse", "hold"), ("horse", "ride"))
    savemat(
        tmp_path / "anno_bbox.mat",
        {"bbox_train": structs("filename hoi", (name, interactions)), "list_action": actions},
    )
    listed = {
        "file_name": name,
        "annotations": [{"bbox": box, "category_id": 1} for box in (rider, again, walker, horse)],
        "hoi_annotation": [
            {"subject_id": by, "object_id": 3, "category_id": verb} for by, verb in enumerate((37, 77, 77))
        ],
    }
    (tmp_path / "trainval_hico.json").write_text(json.dumps([listed]))
    for data in (tmp_path, tmp_path / "trainval_hico.json"):
        (photo,) = read_pair_set(str(data), "train").sound().photos
        assert (photo.people.tolist(), photo.objects.tolist(), photo.carried.tolist()) == (
            [rider, walker],
            [horse],
            [[1, 0]],
        )
        assert photo.url == str(tmp_path / "images" / "train2015" / name)
    with pytest.raises(InputError, match="HICO-DET's layout"):
        read_pair_set(str(tmp_path / "anno_bbox.mat"), "test")
