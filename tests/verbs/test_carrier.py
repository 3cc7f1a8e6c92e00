import csv
import json
import math
import shutil
import subprocess
import sys

import cv2
import numpy as np
import pytest
import skimage.data

import rayscreen
from rayscreen import boxes
from rayscreen.artifacts.folder import ModelFolder
from rayscreen.artifacts.pretrained import pretrained_folder
from rayscreen.artifacts.runtime import Network, Networks
from rayscreen.boxes import Detections
from rayscreen.errors import InputError
from rayscreen.io.images import SIMULATED, read_picture, write_image
from rayscreen.lanes.baggage.simulator.scans import CHECKPOINT, scan
from rayscreen.lanes.carrier.association.scorer import Scorer
from rayscreen.lanes.carrier.bundle import Bundle
from rayscreen.lanes.carrier.firearms.preprocessor import PhotoPreprocessor
from rayscreen.lanes.carrier.pairs import Photo, read_pairs
from rayscreen.lanes.carrier.sets import read_pair_set
from support import json_lines, unavailable


def rows_of(table):
    return list(csv.DictReader(table.read_text().splitlines()))


def write_rows(table, rows):
    with table.open("w", newline="") as file:
        writer = csv.DictWriter(file, list(rows[0]))
        writer.writeheader()
        writer.writerows(rows)


def test_evaluate_reports_every_baseline_and_score_agrees(cli, carrier_model, other_photos, tmp_path):
    metrics = json.loads(cli("evaluate", carrier_model, other_photos, "--out", tmp_path, "--json").out)
    assert list(metrics["baselines"]) == ["containment", "OHFD", "HiFD", "HCFD"] and set(metrics["classes"]) == {
        "gun",
        "rifle",
    }
    assert metrics["accuracy"] > metrics["baselines"]["OHFD"]["accuracy"] and metrics["recall"] > 0.4
    assert (
        0 < metrics["ap_hold"] < metrics["ap_hold_true_boxes"]
        and "HCFD: this" in (tmp_path / "report.html").read_text()
    )
    on_truth = json.loads(cli("score", other_photos / "pairs.csv", tmp_path / "predictions.csv", "--json").out)
    assert (on_truth["accuracy"], on_truth["ap_hold"]) == (metrics["accuracy"], metrics["ap_hold_true_boxes"])
    detected = json.loads(cli("score", other_photos, tmp_path / "detected.csv", "--json").out)
    assert (detected["accuracy"], detected["ap_hold"]) == (None, metrics["ap_hold"])
    write_rows(tmp_path / "short.csv", rows_of(tmp_path / "predictions.csv")[1:])
    assert "no predictions" in cli("score", other_photos, tmp_path / "short.csv", status=2).err


def test_one_folder_screens_and_links_firearms_to_their_carriers(cli, carrier_model, photos, tmp_path):
    shutil.copytree(carrier_model, tmp_path / "moved", ignore=shutil.ignore_patterns("checkpoints"))
    printed = cli(
        "screen", tmp_path / "moved", photos, "--json", "--pictures", tmp_path / "seen", "--out", tmp_path / "a.csv"
    )
    findings = {it["input"]: it["findings"] for it in json_lines(printed.out)}
    links = [
        boxes.iou(np.array(found["person_box"]), np.array(pair.person)) > 0.5
        for pair in read_pairs(str(photos / "pairs.csv"))
        for found in findings[str(photos / pair.image)]
        if pair.value and found["person_box"] and boxes.iou(np.array(found["box"]), np.array(pair.object)) > 0.4
    ]
    assert len(links) >= 3 and np.mean(links) > 0.5
    assert {found["label"] for listed in findings.values() for found in listed} <= {"gun", "rifle"}
    assert len(list((tmp_path / "seen").iterdir())) == 60 and "person_x1" in rows_of(tmp_path / "a.csv")[0]


def test_a_firearm_with_no_carrier_is_still_an_alarm_and_needs_no_torch(carrier_model, photos, tmp_path):
    screener = rayscreen.load(carrier_model)
    photo = next(path for path in sorted(photos.glob("images/*.jpg")) if screener.screen(path).findings)
    stored = ModelFolder.open(carrier_model)
    stored.card.preprocessing["people"]["least_score"] = 2  # so that nobody is found
    ModelFolder.write(str(tmp_path / "model"), stored.card, stored.parts())
    result = rayscreen.load(tmp_path / "model").screen(photo)
    assert result.decision == "alarm" and result.to_json()["findings"][0]["person_box"] is None
    code = "import sys, rayscreen; rayscreen.load(sys.argv[1]).screen(sys.argv[2])\n"
    code += "assert not {'torch', 'ray'} & {*sys.modules}"
    subprocess.run([sys.executable, "-c", code, carrier_model, photo], check=True)


def test_scores_do_not_depend_on_kind_names_or_which_pairs_are_listed(carrier_model, other_photos, tmp_path):
    rows = [row | {"image": str(other_photos / row["image"])} for row in rows_of(other_photos / "pairs.csv")]
    write_rows(tmp_path / "all.csv", rows)
    photo = next(it for it in read_pair_set(str(tmp_path / "all.csv"), "test").photos if min(it.carried.shape) > 1)
    own = [row for row in rows if row["image"] == photo.name][1:]  # its boxes all remain, in other pairs
    renamed = [row | {"kind": "hold", "object": row["object"].replace("gun", "Revolver")} for row in own[::-1]]
    write_rows(tmp_path / "some.csv", renamed)
    (changed,), scorer = (
        read_pair_set(str(tmp_path / "some.csv"), "test").photos,
        Scorer(Networks(ModelFolder.open(carrier_model))),
    )
    assert changed.listed.sum() == photo.listed.sum() - 1
    before, after = (scorer(read_picture(it.url).pixels, it.people, it.objects, it.names) for it in (photo, changed))
    assert np.array_equal(before, after) and ((before > 0).sum(axis=1) == 1).all()


def test_boxes_alone_train_a_model_that_cannot_screen(cli, photos, other_photos, carrier_model, tmp_path):
    for name, folder in (("train.csv", photos), ("test.csv", other_photos)):
        shutil.copy(folder / "pairs.csv", tmp_path / name)
    (tmp_path / "groups.yaml").write_text("groups: {long: rifle}")
    train = ("train", "carrier", tmp_path, tmp_path / "model", "--config", tmp_path / "groups.yaml")
    assert "boxes alone" in cli(*train, "--epochs", 2).err
    cli(*train, "--resume")
    groups = ModelFolder.open(tmp_path / "model").card.preprocessing["association"]["groups"]
    assert groups == {"long": ["long", "rifle"], "object": []}
    metrics = json.loads(cli("evaluate", tmp_path / "model", tmp_path, "--json").out)
    assert metrics["accuracy"] > metrics["baselines"]["OHFD"]["accuracy"] and metrics["ap_hold_on"] == "true boxes"
    assert json.loads(cli("check", tmp_path / "test.csv", "--json").out)["pairs"] == metrics["pairs"]
    assert "cannot screen" in cli("screen", tmp_path / "model", photos, status=2).err
    assert "needs the photos" in cli("evaluate", carrier_model, tmp_path, status=2).err
    assert "needs the photos" in cli("train", "carrier", tmp_path, tmp_path / "m", "--preset", "paper", status=2).err


@pytest.mark.parametrize("preset", ["paper", "hfpl"])
def test_the_papers_networks_train_and_export_without_the_decoder(cli, preset, other_photos, tmp_path):
    (tmp_path / "tiny.yaml").write_text("backbone: resnet10t\nweights: null\nsize: 64\n")
    options = ("--preset", preset, "--config", tmp_path / "tiny.yaml", "--epochs", 1)
    cli("train", "carrier", other_photos, tmp_path / "model", *options)
    model = ModelFolder.open(tmp_path / "model")
    assert ("train_saliency" in model.card.history[0][0]) == (preset == "paper") and b"decoder" not in model.part(
        "pairs"
    ).weights
    metrics = json.loads(cli("evaluate", tmp_path / "model", other_photos, "--json").out)
    assert (
        metrics["pairs"] == len(rows_of(other_photos / "pairs.csv"))
        and metrics["seen_in_training"] == metrics["photos"]
    )


def _astronaut_photo(url: str, left: int, top: int, side: int, mirrored: bool) -> Photo:
    """Write scikit-image's astronaut onto a grey canvas, and return that photo with her box."""
    portrait, box = skimage.data.astronaut(), np.array([[20.0, 15, 365, 512]])
    if mirrored:
        portrait, box[:, [0, 2]] = portrait[:, ::-1], 512 - box[:, [2, 0]]
    canvas = np.full((700, 1300, 3), 128, np.uint8)
    canvas[top : top + side, left : left + side] = cv2.resize(portrait, (side, side), interpolation=cv2.INTER_AREA)
    write_image(url, canvas, SIMULATED)
    box = box * side / 512 + [left, top, left, top]
    return Photo(url, url, box, box, ("gun",), np.zeros((1, 1)))


def test_boxes_of_two_classes_on_one_firearm_give_one_finding(firearm_model):
    screener = rayscreen.load(firearm_model)
    first, second, *_ = (screener.classes.index(name) for name in screener.point.alarm_classes)
    xyxy = np.array([[0.0, 0, 100, 40], [20, 0, 130, 40], [200, 0, 300, 40]])
    found = Detections(xyxy, np.array([0.9, 0.8, 0.7]), np.array([first, second, second]))
    assert screener.alarms(found, 0.5).scores.tolist() == [0.9, 0.7]


def test_a_detr_from_a_folder_is_exported_as_the_person_detector(firearm_model, tmp_path):
    """The bound is on a mean, since from photo to photo even the float graph's IoU ranges from 0.7 to 0.9."""
    try:
        with pretrained_folder("facebook/detr-resnet-50") as folder:
            bundle = Bundle.open(str(firearm_model), folder)
    except InputError as error:
        unavailable(f"the pretrained person detector: {error}")
    places = [(700, 100, 512), (50, 150, 512), (400, 30, 640), (850, 280, 400)]
    places += [(100, 20, 448), (600, 60, 576), (300, 300, 384), (760, 180, 512)]
    photos = [_astronaut_photo(str(tmp_path / f"{at}.png"), *place, at % 2 == 1) for at, place in enumerate(places)]
    cheaper = bundle.quantize_with_fallback(photos[:3])
    assert len(cheaper.parts["people"].graph) < 0.7 * len(bundle.parts["people"].graph)
    for detector in (bundle, cheaper):
        network = Network(detector.parts["people"].graph)
        found = [detector.people.find(network, read_picture(photo.url).pixels) for photo in photos]
        surest = np.array([people.xyxy[people.scores.argmax()] for people in found])
        assert boxes.iou(surest, np.concatenate([photo.people for photo in photos])).mean() > 0.8
        assert sum(len(people) == 1 for people in found) >= 6  # DETR itself boxes her twice in one photo
    with pytest.raises(InputError, match=r"config\.json"):
        Bundle.open(str(firearm_model), str(tmp_path))


@pytest.mark.parametrize(
    ("change", "reason"),
    [
        (lambda photo: photo // 20, "too dark"),
        (lambda photo: np.full_like(photo, 255), "blank"),
        (lambda photo: np.random.default_rng(0).normal((90, 30, 20), 6, photo.shape).astype(np.uint8), "covered"),
        (lambda photo: np.random.default_rng(0).integers(256, size=photo.shape, dtype=np.uint8), "noisy"),
        (lambda photo: cv2.GaussianBlur(photo, (0, 0), 20), "covered"),
        (lambda photo: photo * (np.arange(photo.shape[1]) > 400)[:, None].astype(np.uint8), "covered"),
        (lambda photo: scan(CHECKPOINT, 0, np.random.default_rng(1))[0], "X-ray"),
        (lambda photo: scan(CHECKPOINT, 0, np.random.default_rng(1))[0] // 4 * 3, "X-ray"),  # on a grey belt
        (lambda photo: cv2.resize(photo, (24, 16), interpolation=cv2.INTER_AREA), "too small"),
    ],
)
def test_what_shows_no_scene_is_never_clear(firearm_model, photos, change, reason):
    screener = rayscreen.load(firearm_model, allow_simulated=True, threshold=1 - 1e-8)  # which no score reaches
    pixels = read_picture(min(photos.glob("images/*.jpg"))).pixels
    assert screener.screen(pixels).decision == "clear"
    result = screener.screen(change(pixels))
    assert result.decision == "inconclusive" and reason in result.reason


@pytest.mark.parametrize("side", [300, 900, 1500, 4000, 8000])
def test_a_far_larger_photo_is_also_seen_near_the_training_scale(side):
    views = PhotoPreprocessor(352, largest=500).views(np.zeros((side, side, 3), np.uint8))
    assert views[0].pixels.shape[0] == 352 and views[-1].scale[0] > 352 / 500 / 2.2


def test_the_orientation_head_learns(firearm_model):
    first, last = ModelFolder.open(firearm_model).card.history[0]
    assert last["train_orientation"] < first["train_orientation"]


def test_calibrate_sets_the_lowest_threshold_that_stops_half_the_unarmed_photos(
    cli, carrier_model, other_photos, tmp_path
):
    done = json.loads(cli("calibrate", carrier_model, other_photos, tmp_path, "--pfa", 0.5, "--json").out)
    assert ModelFolder.open(tmp_path).card.files == ModelFolder.open(carrier_model).card.files
    unarmed = [path for path in other_photos.glob("images/*.jpg") if not _has_firearm(path)]
    for threshold, stopped in ((None, len(unarmed) // 2), (done["threshold"] - 2e-6, len(unarmed) // 2 + 1)):
        screener = rayscreen.load(tmp_path, threshold=threshold)
        assert sum(bool(screener.screen(path).findings) for path in unarmed) == stopped


def _has_firearm(photo) -> bool:
    return any(f"<name>{name}</name>" in photo.with_suffix(".xml").read_text() for name in ("gun", "rifle"))


def test_calibrate_finds_just_the_share_asked_for_and_never_alarms_on_people(
    cli, carrier_model, other_photos, tmp_path
):
    command = ("calibrate", carrier_model, other_photos / "pairs.csv", tmp_path, "--pd", 0.1)
    assert "cannot be person" in cli(*command, "--alarm-on", "person", status=2).err
    cli(*command, "--alarm-on", "rifle")
    card = ModelFolder.open(tmp_path).card
    measured = card.metrics["calibration"]
    assert measured["pd"] == math.ceil(0.1 * measured["threats"]) / measured["threats"]
    assert card.operating_point.alarm_classes == ("rifle",)
