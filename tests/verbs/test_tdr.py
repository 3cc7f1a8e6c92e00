"""DICOS Threat Detection Reports, as DCMTK reads them."""

import json
import shutil
import subprocess

import numpy as np
import pydicom
import pytest
from lxml import etree

from in_process import BAG, CLEAR_BAG, MODELS, PHOTO
from rayscreen.io.images import read_picture
from support import dicos_bytes, json_lines, unavailable

DECISION, ABORT_FLAG, BAG_ID, REFERENCED_UID = "4010,1031", "4010,1024", "0010,0020", "0008,1155"
ALARM_OBJECTS, BASE, EXTENTS, DESCRIPTION, PROBABILITY = "4010,1034", "4010,1004", "4010,1005", "4010,1013", "4010,1016"


def read(path):
    """A function that gives every value of a tag, at any depth."""
    if not shutil.which("dcm2xml"):
        unavailable("DCMTK (dcm2xml on PATH)")
    done = subprocess.run(["dcm2xml", path], capture_output=True, check=True)
    assert not done.stderr
    return lambda tag: etree.fromstring(done.stdout).xpath("//element[@tag=$tag]/text()", tag=tag)


def test_each_bag_has_one_report_with_its_decision_and_its_boxes(cli, tmp_path):
    (bags := tmp_path / "bags/day").mkdir(parents=True)
    for name, source in {"é=1\\2.jpg": BAG, "clear.jpg": CLEAR_BAG, "top.jpg": CLEAR_BAG}.items():
        shutil.copy(source, bags / name)
    (bags / "damaged.jpg").write_bytes(b"?")
    side = dicos_bytes(read_picture(BAG).pixels, "RGB", 8, PatientID="TAG 7", PatientName="OWNER")
    (bags / "side.dcs").write_bytes(side)
    (bags / "groups.csv").write_text("image,bag\ntop.jpg,case.1\nside.dcs,case.1\n")
    command = ("screen", MODELS["baggage"], bags.parent, "--tdr", reports := bags / "reports", "--json")
    results = json_lines(cli(*command, status=3).out)
    assert json_lines(cli(*command, status=3).out) == results and len(results) == 4

    files = {path.name.removesuffix(".tdr.dcs"): read(path) for path in reports.iterdir()}
    assert {name: (*tags(DECISION), *tags(ABORT_FLAG), *tags(BAG_ID)) for name, tags in files.items()} == {
        "é=1\\2": ("ALARM", "SUCCESS", "é=1/2"),
        "clear": ("CLEAR", "SUCCESS", "clear"),
        "damaged": ("UNKNOWN", "ABORT", "damaged"),
        "case.1": ("ALARM", "SUCCESS", "TAG 7"),
    }
    tags, findings = files["case.1"], next(it["findings"] for it in results if it["input"].endswith("case.1"))
    bases, extents = (np.array([text.split("\\") for text in tags(tag)], float)[:, :2] for tag in (BASE, EXTENTS))
    assert np.hstack([bases, bases + extents]) == pytest.approx(np.array([it["box"] for it in findings]), abs=1e-3)
    assert tags(DESCRIPTION) == [it["label"] for it in findings] and tags(ALARM_OBJECTS) == [str(len(findings))]
    assert list(map(json.loads, tags(PROBABILITY))) == pytest.approx([it["score"] for it in findings])
    assert tags(REFERENCED_UID)[-1] == pydicom.dcmread(bags / "side.dcs").SOPInstanceUID
    assert b"OWNER" not in (reports / "case.1.tdr.dcs").read_bytes()


def test_another_system_s_report_is_spared_and_only_bags_have_one(cli, tmp_path):
    (theirs := tmp_path / "bag.tdr.dcs").write_bytes(data := dicos_bytes(np.zeros((4, 4), "u2")))
    assert "--overwrite" in cli("screen", MODELS["baggage"], BAG, "--tdr", tmp_path, status=2).err
    assert theirs.read_bytes() == data
    assert "--tdr cannot apply" in cli("screen", MODELS["carrier"], PHOTO, "--tdr", tmp_path, status=2).err
