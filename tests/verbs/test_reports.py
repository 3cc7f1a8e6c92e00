"""Reports, in a real browser."""

import csv
import json
import re
import shutil

import numpy as np
import pytest
from playwright.sync_api import expect

import rayscreen
from browser import browser_page
from rayscreen.boxes import Detections
from rayscreen.detection.cases import cases
from rayscreen.detection.scoring import ScoredDetections
from rayscreen.io.annotations.sets import Annotated

MARKUP = "</script><img src=x onerror=alert(1)>"


def rate_text(metrics: dict, key: str) -> str:
    count = metrics["counts"][key]
    return f"{round(metrics[key] * count)} of {count}"


def test_a_bag_reports_threshold_moves_and_every_error_can_be_browsed(bag_model, bags, tmp_path):
    data = shutil.copytree(bags / "test", tmp_path / "test")
    names = sorted(path.name for path in data.glob("*.jpg"))
    rows = [f"{name},{MARKUP if at < 10 else '=late'}" for at, name in enumerate(names)]
    (data / "groups.csv").write_text("\n".join(["image,shift", *rows]))
    evaluation = rayscreen.evaluate(bag_model, data, clear=bags / "clear_test", out=tmp_path / "out")
    metrics, table = evaluation.metrics, list(csv.DictReader((tmp_path / "out/cases.csv").read_text().splitlines()))
    count = {kind: sum(row["outcome"] == kind for row in table) for kind in ("found", "missed", "false alarm")}
    assert count["found"] + count["missed"] == metrics["threats"] == len(evaluation.to_table())
    assert count["false alarm"] == round(80 * metrics["false_alarms_per_image"]) and "'=late" in str(table)
    assert {name: group["items"] for name, group in metrics["groups"]["shift"].items()} == {
        MARKUP: 10,
        "=late": 30,
        "not given": 40,
    }
    assert len(evaluation.cases_table()) == len(table)

    with browser_page(url := (tmp_path / "out/report.html").as_uri()) as page:
        page.goto(url)
        expect(page.locator("#rates dd").first).to_contain_text(rate_text(metrics, "pd"))
        for kind, number in count.items():
            page.get_by_label("Show", exact=False).first.select_option(kind)
            expect(page.locator("#count")).to_have_text(f"Cases: {number}.")
        cells = [int(text) for text in page.locator("#confusion td").all_inner_texts() if text]
        assert sum(cells) == len(table)
        page.locator("#outcome").select_option("missed")
        expect(page.locator("#gallery rect.truth")).to_have_count(min(count["missed"], 24))
        page.locator("#sort").select_option("high")
        scores = [float(score) for score in re.findall(r"score (\S+)", page.locator("#gallery").inner_text())]
        assert scores == sorted(scores, reverse=True)
        page.locator("#search").fill("onerror")
        marked = sum(row["outcome"] == "missed" and row["shift"] == MARKUP for row in table)
        expect(page.locator("#count")).to_have_text(f"Cases: {marked}.")

        lower = rayscreen.evaluate(bag_model, data, clear=bags / "clear_test", threshold=0.02).metrics
        page.locator("#threshold").fill("0.02")
        assert lower["pfa"] > metrics["pfa"]
        for at, key in enumerate(("pd", "pfa")):
            expect(page.locator("#rates dd").nth(at)).to_contain_text(rate_text(lower, key))
        page.locator("#slider").press("End")
        expect(page.locator("#threshold")).to_have_value("0.9991")


def test_a_body_report_names_missed_scans_on_the_neutral_figure_alone(model, unseen, tmp_path):
    evaluation = rayscreen.evaluate(model, unseen, threshold=0.99999, out=tmp_path)
    missed = evaluation.cases_table().to_pylist()[0]
    with browser_page(url := (tmp_path / "report.html").as_uri()) as page:
        page.goto(url)
        expect(page.locator("#gallery figure").first).to_contain_text(f"{missed['place']}")
        expect(page.locator("#gallery figure").first).to_contain_text(missed["input"])
        assert len(json.loads(page.locator("#data").text_content())["pictures"]) == 1


def test_a_carrier_report_has_the_firearm_rates_on_all_photos_and_the_wrong_pairs(
    carrier_model, other_photos, tmp_path
):
    metrics = rayscreen.evaluate(carrier_model, other_photos, out=tmp_path).metrics
    assert metrics["firearms"]["images"] == 24 > metrics["photos"] and metrics["firearms"]["clear_images"]
    with browser_page(url := (tmp_path / "report.html").as_uri()) as page:
        page.goto(url)
        expect(page.locator("#rates dd").nth(1)).to_contain_text(rate_text(metrics["firearms"], "pfa"))
        if metrics["errors"]:
            page.locator("#outcome").select_option("wrong pair")
            expect(page.locator("#count")).to_have_text(f"Cases: {metrics['errors']}.")


@pytest.mark.parametrize("seed", range(3))
def test_wrong_classes_missing_boxes_and_stray_boxes_are_doubted_most_and_named(seed):
    rng, box, elsewhere = np.random.default_rng(seed), [10.0, 10, 50, 50], [60.0, 60, 90, 90]
    labels = [([box], ("Knife",)), ([], ()), ([box, elsewhere], ("Gun", "Gun")), *[([box], ("Gun",))] * 20]
    images = [
        Annotated(str(at), at, 99, 99, np.reshape(xyxy, (-1, 4)), names, np.zeros(len(names), bool))
        for at, (xyxy, names) in enumerate(labels)
    ]
    found = [Detections(np.array([box]), rng.uniform(0.6, 1, 1), np.zeros(1, int)) for _ in images]
    scored = ScoredDetections(("Gun", "Knife"), ("Gun", "Knife"), images, found, np.ones(23, bool), 0.3)
    first = sorted(cases(scored), key=lambda case: -case.doubt)[:3]
    suspicions = {case.input: case.suspicion for case in first}
    assert "may be Gun" in suspicions["0"] and "missing" in suspicions["1"] and "no such object" in suspicions["2"]
