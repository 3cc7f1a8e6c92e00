"""Drift warnings: soon after a change, and not otherwise."""

import re
import shutil
from dataclasses import replace

import numpy as np
import pytest
from prometheus_client.parser import text_string_to_metric_families

import rayscreen
from in_process import serving
from rayscreen.artifacts.card import Baseline, Spread
from rayscreen.artifacts.folder import ModelFolder
from rayscreen.io.images import SIMULATED, read_picture, write_image
from rayscreen.service.review.drift import LEAST_INPUTS, WINDOW, drift_of


def test_a_scanner_s_new_colours_are_flagged_for_that_source_alone(bag_model, bags, tmp_path):
    def drift():
        return {it["source"]: it for it in client.get("/v1/drift").json()["drift"]}

    with serving(tmp_path, baggage=str(bag_model)) as client:
        for path in sorted(bags.glob("clear_test/*.jpg")):
            assert not any(it["warning"] for it in drift().values())
            light = (read_picture(path).pixels / 255) ** (1.35, 1, 0.9)
            write_image(str(changed := tmp_path / "changed.png"), (255 * light).round().astype("u1"), SIMULATED)
            for source, file in (("steady", path), ('new "scanner"', changed)):
                client.post("/v1/screen/baggage", content=file.read_bytes(), params={"source": source})
        (changed, steady), text = drift().values(), client.get("/metrics").text
    assert steady["enough"] and not steady["warnings"] and "organic_red" in changed["warnings"][-1]
    samples = [sample for family in text_string_to_metric_families(text) for sample in family.samples]
    flags = {it.labels["source"]: it.value for it in samples if it.name == "rayscreen_drift_warning"}
    red = {it.labels["of"]: it.value for it in samples if {"organic_red", "steady"} <= set(it.labels.values())}
    usual = ModelFolder.open(bag_model).card.baseline.statistics["organic_red"]
    assert flags == {"steady": 0, 'new "scanner"': 1}
    assert red == {"recent": steady["statistics"]["organic_red"]["recent"], "model": usual.median}


def test_the_very_inputs_of_a_baseline_lie_in_it_even_if_no_alarm_is_on_a_threat(bag_model, bags, tmp_path):
    data = shutil.copytree(bags / "test", tmp_path / "bags")
    for labels in sorted(data.glob("*.xml"))[4:]:
        labels.write_text(re.sub(r"<xmax>[\d.]+", "<xmax>9", re.sub(r"<xmin>[\d.]+", "<xmin>1", labels.read_text())))
    model = rayscreen.calibrate(bag_model, data, tmp_path / "model", pd=0.02).model
    results = [
        {"decision": "clear", "statistics": result.statistics} for result in rayscreen.screen(model.url, data).results
    ]
    drift = drift_of(results, model.card, None)
    for name, statistic in drift.statistics.items():
        usual = np.quantile([result["statistics"][name] for result in results], [0.05, 0.95])
        assert [statistic.model.low, statistic.model.high] == pytest.approx(usual.tolist(), abs=2e-4), name
    assert drift.enough and not drift.warning


@pytest.mark.parametrize("lane", ["body", "baggage", "carrier"])
def test_a_card_has_a_baseline_for_every_statistic_of_a_result(lane, models, samples):
    screener = rayscreen.load(models[lane])
    for path in samples[lane].values():
        result = screener.screen(path)
        assert result.statistics.keys() == screener.model.card.baseline.statistics.keys() > screener.measures.keys()
        assert (result.statistics["score"] >= round(result.threshold, 4)) == (result.decision == "alarm")


@pytest.mark.parametrize(
    ("alarms", "doubts", "shift", "flagged"),
    [(0.08, 0.03, 0, None), (0.5, 0.03, 0, "alarm"), (0.05, 0.3, 0, "inconclusive"), (0.05, 0, -3, "noise")],
)
def test_a_stream_is_flagged_within_one_window_of_its_change_and_never_before(
    bag_model, alarms, doubts, shift, flagged
):
    card, rng = ModelFolder.open(bag_model).card, np.random.default_rng(0)
    point = replace(card.operating_point, validation=replace(card.operating_point.validation, pfa_bound=0.08))
    card = replace(card, operating_point=point, baseline=Baseline(0.01, {"noise": Spread(-1.64, 0, 1.64)}))

    def stream(count, alarms, doubts, shift):
        decisions = rng.choice(["alarm", "inconclusive", "clear"], count, p=[alarms, doubts, 1 - alarms - doubts])
        return [{"decision": decision, "statistics": {"noise": rng.normal(shift)}} for decision in decisions]

    results = stream(1000, 0.08, 0.03, 0) + stream(WINDOW, alarms, doubts, shift)
    drifts = [drift_of(results[max(end - WINDOW, 0) : end], card, None) for end in range(1, len(results) + 1)]
    assert not any(drift.warning for drift in drifts[:-WINDOW]) and drifts[LEAST_INPUTS - 1].enough
    assert [flagged in warning for warning in drifts[-1].warnings] == ([True] if flagged else [])
