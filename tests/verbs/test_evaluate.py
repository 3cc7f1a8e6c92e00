import json
import math
import re
from dataclasses import replace

import numpy as np
import pytest

from rayscreen.lanes.body.labels import ZoneTable, read_labels
from rayscreen.lanes.body.zones.store import CropStore


def test_a_small_model_beats_a_constant_on_unseen_people_and_score_agrees(cli, model, unseen, tmp_path):
    metrics = json.loads(cli("evaluate", model, unseen, "--out", tmp_path, "--json").out)
    assert metrics["log_loss"] < 0.7 * metrics["constant_log_loss"] and metrics["seen_in_training"] == 0
    assert metrics == json.loads((tmp_path / "metrics.json").read_text())
    assert metrics["inconclusive"] == 0  # or its row in the predictions would not hold its scores
    files = (unseen / "labels.csv", tmp_path / "predictions.csv")
    scored = json.loads(cli("score", *files, "--threshold", metrics["threshold"], "--json").out)
    assert all(scored[key] == pytest.approx(metrics[key], abs=1e-6) for key in ("log_loss", "f1", "pd", "pfa"))

    sizes = metrics["sizes"].values()
    assert sum(it["threats"] * it["pd"] for it in sizes) / sum(it["threats"] for it in sizes) == pytest.approx(
        metrics["zone_pd"]
    )

    report = (tmp_path / "report.html").read_text()
    assert "By size" in report and "Wrongly cleared" in report and metrics["spoiling"]["blur"]["cleared"] == 0
    assert re.findall(r'<img alt="([^"]+)" src="data:image/png', report) == [
        "Detection and false alarms by zone", "ROC", "Calibration", "Training and validation curves",
    ]  # fmt: skip
    assert f"{metrics['log_loss']:.4f}" in report and "20 of these 20 scans are simulated" in report
    assert "http" not in re.sub(r"base64,[^\"]+", "", report).replace("http-equiv", "")


def test_scans_and_their_store_give_the_same_figures_with_inconclusives_counted(cli, model, few, tmp_path):
    hostile = "<script>alert(1)<"
    (few / f"{hostile}.aps").write_bytes(b"")
    np.save(few / "blank.npy", np.zeros((16, 330, 256)))
    labels = read_labels(str(few / "labels.csv"))
    ZoneTable(labels.values | {hostile: np.ones(17), "blank": np.zeros(17)}).write(str(few / "labels.csv"))
    cli("preprocess", few, tmp_path / "store", status=3)

    printed = [
        cli("evaluate", model, data, "--out", tmp_path, "--json", status=3) for data in (few, tmp_path / "store")
    ]
    from_scans, from_store = (json.loads(it.out) for it in printed)
    assert from_scans == from_store and "were in the training data" in printed[0].err
    assert (from_scans["scans"], from_scans["inconclusive"], len(from_scans["without_scan"])) == (5, 2, 45)
    report = (tmp_path / "report.html").read_text()
    assert re.findall("<script.*?>", report) == ['<script id="data" type="application/json">', '<script type="module">']
    assert "&lt;script&gt;alert(1)" in report


@pytest.mark.parametrize("place", ["s3://gone", "gs://gone", "https://gone.invalid"])
def test_a_store_is_evaluated_without_asking_the_hosts_of_its_scans(cli, model, few, tmp_path, monkeypatch, place):
    cli("preprocess", few, tmp_path / "store")
    moved = [
        replace(it, source=f"{place}/{it.id}.aps") for it in CropStore.open(str(tmp_path / "store")).whole_entries()
    ]
    monkeypatch.setattr(CropStore, "whole_entries", lambda _: moved)
    monkeypatch.setattr("rayscreen.lanes.body.subgroups.read_truth", pytest.fail)
    metrics = json.loads(cli("evaluate", model, tmp_path / "store", "--json").out)
    assert (metrics["simulated_scans"], metrics["sizes"]) == (3, {})


def test_a_report_needs_no_usable_scan(cli, model, few, tmp_path):
    for path in few.glob("*.aps"):
        path.write_bytes(b"")
    assert json.loads(cli("evaluate", model, few, "--out", tmp_path, "--json", status=3).out)["pd"] is None
    assert "3 of 3" in (tmp_path / "report.html").read_text()


def test_a_store_cut_differently_from_the_training_data_is_refused(cli, model, few, tmp_path):
    cli("preprocess", few, tmp_path / "store", "--refine", "none")
    assert "another pose model or refinement" in cli("evaluate", model, tmp_path / "store", status=2).err


def test_score_refuses_missing_predictions(cli, unseen, tmp_path):
    labels = read_labels(str(unseen / "labels.csv"))
    missing = next(iter(labels.values))
    labels.without([missing]).write(str(tmp_path / "short.csv"))
    assert missing in cli("score", unseen / "labels.csv", tmp_path / "short.csv", status=2).err


@pytest.mark.parametrize(("option", "carrying", "rounded"), [("pd", True, math.ceil), ("pfa", False, math.floor)])
def test_calibrate_stops_just_the_share_of_passengers_asked_for(
    cli, model, unseen, tmp_path, option, carrying, rounded
):
    done = json.loads(cli("calibrate", model, unseen, tmp_path, f"--{option}", 0.6, "--json").out)
    measured = json.loads(cli("evaluate", tmp_path, unseen, "--json").out)
    stored = json.loads((model / "card.json").read_text())["operating_point"]["threshold"]
    passengers = sum(any(zones) == carrying for zones in read_labels(str(unseen / "labels.csv")).values.values())
    assert 0 < measured[option] == rounded(0.6 * passengers) / passengers < 1
    assert measured["threshold"] == done["threshold"] != stored


def test_check_counts_scans_and_names_their_faults(cli, few):
    first, second, _ = sorted(few.glob("*.aps"))
    (few / "copy.aps").write_bytes(first.read_bytes())
    second.write_bytes(b"")
    checked = json.loads(cli("check", few, "--json", status=3).out)
    assert (checked["format"], checked["items"], len(checked["classes"])) == ("scans", 3, 17)
    assert (
        checked["problems"][0] == {"file": str(second), "message": "is empty"} and len(checked["near_duplicates"]) == 1
    )


def test_other_columns_break_the_results_down_and_overlap_is_told_under_any_name(cli, model, few, tmp_path):
    labels, rows = read_labels(str(few / "labels.csv")), ["Id,Probability,Person,Head cover"]
    for at, scan in enumerate(sorted(few.glob("*.aps"))):
        scan.rename(few / f"new{at}.aps")
        for zone, value in enumerate(labels.values[scan.stem], start=1):
            rows.append(f"new{at}_Zone{zone},{value:g},{labels.people[scan.stem].upper()},{'<b>yes' if at else 'no'}")
    (few / "labels.csv").write_text("\n".join(rows))
    cli("preprocess", few, tmp_path / "crops")
    for data in (few, tmp_path / "crops"):
        metrics = json.loads(cli("evaluate", model, data, "--out", tmp_path / "report", "--json").out)
        assert metrics["seen_in_training"] == 3 and metrics["people_seen_in_training"] >= 1
        assert {name: it["scans"] for name, it in metrics["groups"]["head cover"].items()} == {"<b>yes": 2, "no": 1}
    page = (tmp_path / "report" / "report.html").read_text()
    assert "By head cover" in page and "&lt;b&gt;yes" in page and "name of someone in the training data" in page
