"""`compare`, `accept`, `label` and thresholds by class, in every lane."""

import csv
import json
import shutil

import numpy as np
import pytest
from PIL import ExifTags, Image
from pycocotools.coco import COCO
from scipy import stats

import rayscreen
from rayscreen.io.annotations.reading import read_boxes
from rayscreen.io.images import read_picture
from rayscreen.lanes import LANES
from rayscreen.lanes.body.labels import read_labels
from support import dicos_bytes


@pytest.fixture
def data(unseen, bags, other_photos):
    """For each lane, labelled data that its model has not seen."""
    return {"body": unseen, "baggage": bags, "carrier": other_photos}


@pytest.mark.parametrize("lane", LANES)
def test_compare_agrees_with_evaluate_and_finds_no_gain_in_a_lower_threshold(lane, cli, models, data, tmp_path):
    keen = rayscreen.calibrate(models[lane], data[lane], tmp_path / "keen", pfa=0.6).model
    arguments = ("compare", models[lane], keen.url, data[lane], "--out", tmp_path / "out", "--json")
    compared, metrics = json.loads(cli(*arguments).out), rayscreen.evaluate(models[lane], data[lane]).metrics
    (first, second), metrics = compared["models"], metrics.get("firearms", metrics)
    assert (first["pd"], first["pfa"], second["id"]) == (metrics["pd"], metrics["pfa"], keen.card.id)
    assert first["intervals"]["pd"] == metrics["intervals"]["pd"] and second["pfa"] > first["pfa"]
    assert 0 < compared["p_value"] <= 1 and compared["equal_pfa"]["p_value"] == 1
    rows = list(csv.DictReader((tmp_path / "out/differences.csv").read_text().splitlines()))
    assert len(rows) == len(compared["differences"]) > 0 and {row["decision_2"] for row in rows} == {"alarm"}
    assert rows[0]["input"] in (tmp_path / "out/comparison.html").read_text()


def test_compare_refuses_what_it_cannot_compare_and_replaces_only_its_own_files(cli, models, six, tmp_path):
    assert "two or more models" in cli("compare", models["body"], six, status=2).err
    assert "different lanes" in cli("compare", models["body"], models["baggage"], six, status=2).err
    for _ in range(2):
        printed = cli("compare", models["body"], models["body"], six, "--out", tmp_path / "out")
    assert "was trained on 6 of these inputs" in printed.err and "differ on 0 of 6" in printed.err
    table = tmp_path / "out/differences.csv"
    table.write_text(table.read_text().replace("\n", ",my notes\n", 1))
    assert "would be lost" in cli("compare", *[models["body"]] * 2, six, "--out", tmp_path / "out", status=2).err


def test_accept_passes_or_fails_on_exact_bounds_and_copies_prove_nothing(cli, bag_model, bags, tmp_path):
    easy = json.loads(
        cli(
            "accept",
            bag_model,
            bags,
            "--pd",
            1e-9,
            "--pfa",
            0.9,
            "--class-pd",
            "knife=0",
            "--class-pd",
            "Wrench=0",
            "--json",
        ).out
    )
    hits, trials = (easy["proofs"]["pfa"][key] for key in ("hits", "trials"))
    assert easy["passed"] and trials == 40
    assert easy["pfa"] == pytest.approx(list(stats.binomtest(hits, trials).proportion_ci(0.9)))
    copies = shutil.copytree(bags / "clear_test", tmp_path / "copies")
    arguments = (bags / "test", "--clear", bags / "clear_test", "--clear", copies, "--pd", 0.999)
    hard = cli("accept", bag_model, *arguments, "--pfa", (hits / trials + easy["pfa"][1]) / 2, status=4)
    assert all(words in hard.out for words in (f"{hits} of 40", "not shown", "not met", "Not accepted"))
    assert "more threat-free inputs." in hard.err and "falls short" in hard.err
    assert "40 inputs are copies" in hard.err and "simulated" in hard.err


@pytest.mark.parametrize("lane", LANES)
def test_accept_refuses_training_data_under_any_name(lane, cli, models, six, bags, photos, tmp_path):
    known = {"body": six, "baggage": bags / "train", "carrier": photos}[lane]
    copy = shutil.copytree(known, tmp_path / "new")
    assert "or a parent was trained on" in cli("accept", models[lane], copy, "--pd", 0.1, "--pfa", 0.9, status=2).err


def test_thresholds_by_class_hold_in_screening_and_evaluation(cli, bag_model, bags, tmp_path):
    assert "give --pfa" in cli("calibrate", bag_model, bags, tmp_path / "m", "--pd", 0.5, "--by-class", status=2).err
    trained = rayscreen.calibrate(bag_model, bags, tmp_path / "m", pfa=0.3, by_class=True)
    thresholds, screener = trained.model.card.operating_point.class_thresholds, rayscreen.load(tmp_path / "m")
    assert len(set(thresholds.values())) == 3 and screener.threshold == max(thresholds.values())
    everything, alarms = rayscreen.load(bag_model, threshold=min(thresholds.values())), []
    for path in sorted(bags.glob("clear_test/*.jpg")):
        found = screener.screen(path).findings
        assert all(finding.score >= thresholds[finding.label] for finding in found)
        assert {it for it in everything.screen(path).findings if it.score >= thresholds[it.label]} <= set(found)
        alarms.append(bool(found))
    metrics = rayscreen.evaluate(tmp_path / "m", bags).metrics
    assert 0 < sum(alarms) == round(metrics["pfa"] * metrics["counts"]["pfa"]) <= 10
    assert metrics["pd"] == trained.metrics["pd"]


def test_thresholds_by_zone_hold_in_screening_and_evaluation(model, unseen, tmp_path):
    from dataclasses import replace

    from rayscreen.artifacts.folder import ModelFolder
    from rayscreen.lanes.body.geometry import ZONE_NAMES

    with pytest.raises(rayscreen.InputError, match="threat-free inputs for 17 classes"):
        rayscreen.calibrate(model, unseen, tmp_path / "m", pfa=0.6, by_class=True)
    folder, thresholds = ModelFolder.open(model), dict.fromkeys(ZONE_NAMES, 0.999999) | {ZONE_NAMES[4]: 2e-7}
    point = replace(folder.card.operating_point, threshold=0.999999, class_thresholds=thresholds)
    ModelFolder.write(str(tmp_path / "m"), replace(folder.card, operating_point=point), folder.parts())
    result = rayscreen.load(tmp_path / "m").screen(next(unseen.glob("*.aps")))
    assert [finding.zone for finding in result.findings] == [5]
    assert [zone["pfa"] for zone in rayscreen.evaluate(tmp_path / "m", unseen).metrics["zones"]][3:6] == [0, 1, 0]


@pytest.mark.parametrize("format", ["coco", "yolo", "voc"])
def test_label_writes_the_alarms_on_upright_copies_marked_and_ranked_and_they_read_back(
    format, cli, bag_model, bags, samples, tmp_path
):
    folder, alarm = tmp_path / "new", read_picture(samples["baggage"]["alarm"]).pixels
    (folder / "monday").mkdir(parents=True)
    for path in sorted(bags.glob("train/*.jpg"))[:5]:
        shutil.copy(path, folder)
    shutil.copy(samples["baggage"]["alarm"], folder / "monday/=bag 1.jpg")
    (exif := Image.Exif())[ExifTags.Base.Orientation] = 6
    Image.fromarray(np.rot90(alarm)).save(folder / "=bag 1.png", exif=exif)
    (folder / "deep.dcs").write_bytes(dicos_bytes(alarm[..., 1].astype(np.uint16) * 16))
    (folder / "cut.jpg").write_bytes(b"\xff\xd8\xff")
    (folder / "groups.csv").write_text("image,shift\nmonday,late\n")
    printed = cli("label", bag_model, folder, tmp_path / "out", "--format", format, "--json", status=3)
    order, found = json.loads(printed.out)["inputs"], read_boxes(str(tmp_path / "out"))
    assert (found.format, len(order), len(found.images), found.problems) == (format, 8, 8, []) and "cut" in printed.err

    screener = rayscreen.load(bag_model)
    for image in found.images:
        original = order[int(image.traits["rank"]) - 1]
        findings = screener.screen(original).findings
        assert np.array_equal(read_picture(image.url).pixels, read_picture(original).pixels)
        assert image.labels == tuple(finding.label for finding in findings)
        assert np.allclose(image.xyxy, np.reshape([finding.box for finding in findings], (-1, 4)), atol=0.01)
        assert image.traits["model_labelled_by"] == screener.model.card.id
        assert image.traits.get("shift") == ("late" if "monday" in original else None)
    if format == "coco":
        assert len(COCO(tmp_path / "out/annotations/instances_default.json").anns) == json.loads(printed.out)["labels"]
        assert "marked as model-labelled" in cli("evaluate", bag_model, tmp_path / "out").err
        assert "may have been corrected" in cli("label", bag_model, folder, tmp_path / "out", status=2).err


def test_label_puts_the_uncertain_first_and_their_copies_later():
    from rayscreen.engine.labelling import teaching_order, uncertainty

    scores = {"sure": [0.999], "torn": [0.5], "its copy": [0.5], "doubtful": [0.25], "empty": []}
    bits = np.array([uncertainty(np.array(own), False) for own in scores.values()])
    assert bits[1] == pytest.approx(1) and uncertainty(np.zeros(0), True) == 1
    order = teaching_order(bits, np.array([0, 1, 1, 2, 3]))
    assert [list(scores)[at] for at in order] == ["torn", "doubtful", "its copy", "sure", "empty"]


def test_label_gives_scans_a_label_file_and_copies_no_body(cli, model, six, tmp_path):
    done = rayscreen.label(model, six, tmp_path / "out")
    assert [path.name for path in (tmp_path / "out").iterdir()] == ["labels.csv"]
    table, results = read_labels(str(tmp_path / "out/labels.csv")), rayscreen.screen(model, done.inputs).results
    for rank, result in enumerate(results, start=1):
        scan = result.input.split("/")[-1].removesuffix(".aps")
        assert (np.flatnonzero(table.values[scan]) + 1).tolist() == [finding.zone for finding in result.findings]
        assert table.traits[scan]["rank"] == str(rank)
    assert "marked as model-labelled" in cli("evaluate", model, six, "--labels", tmp_path / "out/labels.csv").err
    assert done.labels > 0 and "cannot apply" in cli("label", model, six, "x", "--format", "voc", status=2).err
