"""What every lane and every recipe must do, and a fourth lane that is added by one line."""

import ast
import json
import pickle
import re
import sys
from dataclasses import fields
from pathlib import Path

import onnx
import pytest
import yaml
from PIL import Image

import rayscreen
import thermal
from rayscreen.lanes import LANES, methods
from server import Server
from support import ROOT, json_lines

PACKAGE = ROOT / "platform/rayscreen"
DETECTOR = {
    "backbone": "resnet10t",
    "weights": None,
    "size": 96,
    "int8": False,
    "augmentation": {"crop": 64, "crops_per_image": 2},
}
SMALL = {"raadnet": {"folds": 2, "int8": False}, "baggage": DETECTOR, "firearm": DETECTOR, "carrier": {"folds": 2}}
SMALL["concealed"] = DETECTOR


@pytest.mark.parametrize("name", methods())
def test_every_recipe_is_as_its_lane_describes_it_and_trains_exports_and_resumes(
    name, cli, small_data, stem, encoder, tmp_path
):
    lane, method = methods()[name]
    recipe = method.recipe.load()
    assert (recipe.lane, recipe.method, set(recipe.presets)) == (lane.name, name, set(method.presets))
    assert {field.name for field in fields(recipe) if field.kw_only} == set(method.options)
    for preset in method.presets:
        (printed := tmp_path / "printed.yaml").write_text(cli("train", name, "--preset", preset, "--print-config").out)
        assert rayscreen.training_config(name, config=printed) == rayscreen.training_config(name, preset=preset)

    arguments = {"config": SMALL.get(name, {}), "overrides": {"schedule.keep": "best"}, "epochs": 1}
    model = rayscreen.train(name, Path(small_data[name]), tmp_path / "model", **arguments).model
    assert (model.card.lane, model.card.method, model.card.simulated) == (lane.name, name, True)
    assert yaml.safe_dump(model.card.config) == yaml.safe_dump(rayscreen.training_config(name, **arguments))
    assert set(model.parts()) <= set(recipe.parts) and not list(tmp_path.glob("model/.rayscreen*"))
    for part in model.parts().keys() - ({"pose"} if name == "raadnet" else set()):  # That one is the shipped file.
        graph = onnx.load_from_string(model.graph(part)).graph
        assert all(re.fullmatch("[a-z_]+", value.name) for value in (*graph.input, *graph.output))
    with pytest.raises(rayscreen.InputError, match="`resume` carries on from it and `overwrite` starts afresh"):
        rayscreen.train(name, small_data[name], tmp_path / "model")
    if name != "carrier":  # Its export is slow, and its own test resumes it.
        assert rayscreen.train(name, small_data[name], tmp_path / "model", resume=True).model.card.id == model.card.id


@pytest.mark.parametrize("name", LANES)
def test_every_lane_screens_draws_tabulates_and_evaluates(name, models, samples, small_data):
    screener, paths = rayscreen.load(models[name]), [samples[name]["alarm"], samples[name]["clear"]]
    alarm, clear, from_bytes, bad = screener.screen_many([*paths, paths[0].read_bytes(), b"nothing"])
    assert [result.decision for result in (alarm, clear, bad)] == ["alarm", "clear", "inconclusive"] and bad.rejected
    assert from_bytes.findings == alarm.findings == pickle.loads(pickle.dumps(screener)).screen(paths[0]).findings
    assert isinstance(alarm.plot(), Image.Image) and alarm.plot() != clear.plot()
    screened = rayscreen.screen(models[name], paths)
    assert screened.results == [alarm, clear] and screened.results[0].plot() == alarm.plot()
    assert screened.to_table()["score"].to_pylist() == [*(finding.score for finding in alarm.findings), None]

    data = small_data[next(iter(LANES[name].methods))]
    evaluation = rayscreen.evaluate(models[name], data)
    rows = evaluation.to_table().to_pylist()
    assert len(rows) == evaluation.metrics.get(
        "pairs", evaluation.metrics.get("threats") or 17 * evaluation.metrics.get("scans", 0)
    )
    assert rayscreen.check(data).items > 0


@pytest.mark.parametrize("name", LANES)
def test_a_stage_that_fails_keeps_an_earlier_alarm_and_clears_nothing(name, models, samples, monkeypatch, cli):
    screener = rayscreen.load(models[name])
    last, networks = list(screener.stages)[-1], type(screener.networks)
    broken, original = screener.stages[last].parts[-1], networks.__call__
    monkeypatch.setattr(networks, "__call__", lambda self, part: 1 / 0 if part == broken else original(self, part))
    in_python = screener.screen(samples[name]["alarm"])
    (in_a_batch,) = json_lines(
        cli("screen", models[name], samples[name]["alarm"], "--json", status=0 if in_python.findings else 3).out
    )
    assert in_python.to_json() == in_a_batch and in_python.reason == f"the {last} stage failed: ZeroDivisionError"
    assert in_python.decision == ("alarm" if name == "carrier" else "inconclusive")


def test_a_fourth_lane_trains_evaluates_screens_and_serves(cli, tmp_path, monkeypatch):
    monkeypatch.setitem(LANES, "thermal", thermal.LANE)
    monkeypatch.chdir(tmp_path)
    for seed, folder in enumerate(("train", "test")):
        cli("simulate", "thermal", folder, "--count", 120, "--seed", seed)
    assert "Learn what is warm." in cli("train", "warmth", "--help").out
    cli("train", "warmth", "train", "first", "--set", "schedule.epochs=2")
    assert "line, epoch 6/6" in cli("train", "warmth", "train", "first", "--resume", "--epochs", 6).err
    cli("calibrate", "first", "train", "model", "--pfa", 0.05)
    metrics = json.loads(cli("evaluate", "model", "test", "--json").out)
    assert metrics["pd"] > 0.9 and metrics["pfa"] < 0.2
    results = json_lines(cli("screen", "model", "test", "--json", "--out", "results.jsonl").out)
    assert len(results) == 120 and results == json_lines(Path("results.jsonl").read_text())

    (tmp_path / "rayscreen").write_text(
        f"#!{sys.executable}\nimport thermal, rayscreen.lanes, rayscreen.cli.main\n"
        "rayscreen.lanes.LANES['thermal'] = thermal.LANE\nrayscreen.cli.main.main()\n"
    )
    (tmp_path / "rayscreen").chmod(0o755)
    monkeypatch.setattr("server.BIN", tmp_path)
    monkeypatch.setenv("PYTHONPATH", str(ROOT / "tests"))
    alarm = next(result for result in results if result["decision"] == "alarm")
    with Server("serve", "--thermal", "model") as server:
        answer = server.client.post("/v1/screen", files={"thermal": Path(alarm["input"]).read_bytes()}).json()
        assert answer["decision"] == "alarm" and answer["results"][0]["findings"] == alarm["findings"]
        assert server.client.post("/v1/screen/thermal", content=b"1234").json()["decision"] == "inconclusive"


def test_only_lanes_test_a_lanes_name_and_only_compat_touches_rays_private_parts():
    for path in PACKAGE.rglob("*.py"):
        tree = ast.parse(source := path.read_text())
        tests = (node for node in ast.walk(tree) if isinstance(node, ast.Compare | ast.MatchValue))
        compared = {value.value for node in tests for value in ast.walk(node) if isinstance(value, ast.Constant)}
        assert path.is_relative_to(PACKAGE / "lanes") or compared.isdisjoint(LANES), path
        is_private = re.search(
            r"\bray(\.\w+)*\.(_|experimental)|from ray\b\S* import .*\b_", source.replace("rayscreen.engine.ray", "")
        )
        assert bool(is_private) == (path.name == "_compat.py"), path
