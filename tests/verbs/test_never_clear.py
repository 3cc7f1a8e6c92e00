"""A model says clear only with grounds: inside its envelope, with evidence, and as the model that its id names."""

import json
import shutil
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

import rayscreen
from rayscreen.artifacts.folder import ModelFolder
from rayscreen.artifacts.runtime import Network
from rayscreen.io.images import read_picture
from rayscreen.lanes import LANES
from rayscreen.lanes.baggage.preprocessor import XrayPreprocessor
from rayscreen.lanes.body.labels import read_probabilities
from rayscreen.lanes.body.simulator.scans import read_truth
from support import ROOT

STORED = ROOT / "tests/released/0.5.0"
QUIET = {"threshold": 0.999999, "allow_unproven": True}  # Nothing alarms, so that only the envelope can stop an input.


@pytest.mark.parametrize("lane", LANES)
def test_no_spoilt_input_is_clear_and_it_keeps_its_scores(lane, models, samples, unseen):
    screener, path = rayscreen.load(models[lane], **QUIET), samples[lane]["clear"]
    if lane == "body":
        path = next(scan for scan in sorted(unseen.glob("*.aps")) if len(read_truth(str(scan))["threats"]) == 1)
        shown = read_truth(str(path))["threats"][0]["boxes"]
        pixels, box = rayscreen.read_scan(path).frames, np.array([shown.get(str(at), [np.nan] * 4) for at in range(16)])
    else:
        pixels = read_picture(path).pixels
        box = np.tile(pixels.shape[1::-1], 2) * (0.33, 0.33, 0.67, 0.67)  # about as large as a simulated pistol
    pixels, rng = pixels / np.float32(pixels.max()), np.random.default_rng(0)
    assert screener.screen(pixels).decision == "clear"
    spoilt = screener.screen_many(spoiling.apply(pixels, box, 1, rng) for spoiling in screener.spoilings.values())
    results = dict(zip(screener.spoilings, spoilt))
    assert not [kind for kind, result in results.items() if result.decision != "inconclusive"]
    assert lane != "body" or (len(results["foil"].zones) == 17 and "foil may shield the" in results["foil"].reason)


@pytest.mark.parametrize("side", range(4))
@pytest.mark.parametrize("width", [1, 2, 3, 4])
def test_a_screenshots_frame_is_not_taken_for_blur_or_for_a_cut_bag(side, width):
    bag, preprocessor = read_picture(STORED / "inputs/clear-bag.jpg").pixels, XrayPreprocessor(0.8)
    plain = np.pad(bag, ((150, 150), (150, 150), (0, 0)), constant_values=bag.max())
    framed = plain.copy()
    np.rot90(framed, side)[:width] = 0
    without, within = (preprocessor.measure(preprocessor.view(pixels), pixels) for pixels in (plain, framed))
    assert within["blur"].value < without["blur"].value + 0.15 and within["cut"].value <= without["cut"].value + 0.1


@pytest.mark.parametrize(("lane", "kind"), [("body", "second-person"), ("baggage", "lead"), ("carrier", "finger")])
def test_a_simulator_makes_spoilt_inputs_that_a_model_of_0_5_0_does_not_clear(cli, lane, kind, tmp_path):
    cli("simulate", lane, tmp_path, "--count", 2, "--spoil", kind)
    screened = rayscreen.screen(STORED / f"{lane}-model", tmp_path, **QUIET)
    assert screened.decisions.keys() == {"inconclusive"} and not any(result.rejected for result in screened.results)
    assert kind in cli("simulate", lane, tmp_path, "--count", 1, "--spoil", "rust", status=2).err


def test_an_alarm_outside_the_envelope_stays_an_alarm_and_the_pose_is_still_usable(model, samples):
    screener, scan = rayscreen.load(model), rayscreen.read_scan(samples["body"]["alarm"])
    result, volume = screener.screen(scan), screener.screen(replace(scan, from_volume=True))
    assert (volume.decision, volume.zones) == ("alarm", result.zones) and "volume" in volume.reason
    assert rayscreen.segment(np.sqrt(scan.frames)).usable and "contrast" in screener.screen(np.sqrt(scan.frames)).reason


def test_calibrate_takes_a_sites_envelope_and_its_real_threats_prove_the_model(cli, model, unseen, tmp_path):
    """The site's scanner has a gamma, and its files do not say that they are simulated."""
    (site := tmp_path / "site").mkdir()
    shutil.copy(unseen / "labels.csv", site)
    for scan in unseen.glob("*.aps"):
        np.save(site / f"{scan.stem}.npy", (rayscreen.read_scan(scan).frames[:, ::2, ::2] ** 0.75).astype(np.uint16))
    scans = sorted(site.glob("*.npy"))[:6]
    assert all("contrast" in result.reason for result in rayscreen.load(model, **QUIET).screen_many(scans))
    assert "needs 299 passengers" in cli("calibrate", model, site, tmp_path / "no", "--pd", 0.99, status=2).err

    trained = rayscreen.calibrate(model, site, tmp_path / "site-model", pd=0.8)
    results = list(rayscreen.load(trained.model.url).screen_many(sorted(site.glob("*.npy"))))
    assert {result.decision for result in results} == {"alarm", "clear"}
    assert (results[0].model.pd, results[0].model.pfa) == (trained.metrics["pd"], trained.metrics["pfa"])
    cleared = next(result.input for result in results if result.decision == "clear")
    for options in ({"min_pd": 0.9}, {"threshold": 0.999999}):
        result = rayscreen.load(trained.model.url, **options).screen(cleared)
        assert result.decision == "inconclusive" and "real threats show only" in result.reason
    assert result.model.pd is None


@pytest.mark.parametrize("released", [False, True])
def test_an_edited_card_is_refused(released, bag_model, tmp_path):
    folder = shutil.copytree(STORED / "baggage-model" if released else bag_model, tmp_path / "model")
    card = json.loads((folder / "card.json").read_text())
    point = card["operating_point"]
    edits = [{"operating_point": point | {"threshold": value}} for value in (1.345, np.nan, 0.9)]
    edits += [{"operating_point": point | {"alarm_classes": ["gun"]}}, {"calibration": {"slope": 1, "intercept": -9}}]
    if not released:
        edits += [
            {"simulated": False},
            {"envelope": {}},
            {"references": {}},
            {"format_version": 1},
            {"lane": "carrier"},
        ]
    for edit in edits:
        (folder / "card.json").write_text(json.dumps(card | edit))
        with pytest.raises(rayscreen.InputError, match="was edited or damaged"):
            rayscreen.load(folder)
    (folder / "card.json").write_text(json.dumps(card, sort_keys=True, indent=4))
    assert rayscreen.load(folder).model.card.id == card["id"]


@pytest.mark.parametrize("lane", LANES)
def test_a_runtime_that_computes_wrongly_is_refused(lane, models, samples, monkeypatch):
    run = Network.__call__
    monkeypatch.setattr(Network, "__call__", lambda self, *inputs: [-3 - output for output in run(self, *inputs)])
    with pytest.raises(rayscreen.InputError, match="gives other values on this machine"):
        rayscreen.load(models[lane]).screen(samples[lane]["alarm"])


def test_each_runtime_has_its_own_threshold_and_is_named(model, unseen, samples, tmp_path, monkeypatch, capsys):
    monkeypatch.setattr("rayscreen.artifacts.device.best_device", lambda: "cpu")
    card, scan = ModelFolder.open(model).card, samples["body"]["alarm"]
    on_cpu, on_gpu = (rayscreen.load(model, gpu=gpu).screen(scan) for gpu in (False, True))
    assert (on_cpu.model.runtime, on_gpu.model.runtime) == ("int8", "gpu") and card.gpu.calibration != card.calibration
    assert on_gpu.threshold == card.gpu.operating_point.threshold

    (few := tmp_path / "few").mkdir()
    for path in [*sorted(unseen.glob("*.aps"))[:3], unseen / "labels.csv"]:
        shutil.copy(path, few)
    for gpu, runtime in ((False, "int8"), (True, "gpu")):
        new = rayscreen.calibrate(model, few, tmp_path / runtime, pd=0.05, gpu=gpu).model
        result = rayscreen.load(new.url, gpu=True).screen(scan)
        assert (result.model.runtime, "runs on the CPU" in capsys.readouterr().err) == (runtime, not gpu)
    assert result.threshold == new.card.gpu.operating_point.threshold != new.card.operating_point.threshold


def test_no_output_makes_an_inconclusive_input_look_clear(cli, models, samples, tmp_path, monkeypatch):
    """Both inputs have low scores, and are inconclusive only because they do not say that they are simulated."""
    monkeypatch.chdir(tmp_path)
    np.save("scan.npy", rayscreen.read_scan(samples["body"]["clear"]).frames)
    cli("screen", models["body"], "scan.npy", "--out", "submission.csv")
    assert read_probabilities("submission.csv").values["scan"].min() >= rayscreen.load(models["body"]).threshold
    Image.fromarray(read_picture(samples["baggage"]["clear"]).pixels).save("bag.png")
    cli("screen", models["baggage"], "bag.png", "--out", "found.json", "--pictures", "seen")
    assert json.loads(Path("found.json").read_text())[0]["category_name"] == "inconclusive"
    red, _, blue = read_picture("seen/bag.screened.jpg").pixels[-2].mean(axis=0)
    assert red > 220 and blue < 80  # the amber frame
