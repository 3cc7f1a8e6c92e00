"""What users stored with a release opens whole, and gives the scores that it gave then."""

import hashlib
import json
import shutil
from pathlib import Path

import numpy as np
import pytest

import rayscreen
from rayscreen.artifacts.folder import ModelFolder
from rayscreen.artifacts.runtime import Network
from rayscreen.lanes.body.labels import read_probabilities
from rayscreen.lanes.body.raadnet.inputs import slots, zone_inputs
from rayscreen.lanes.body.zones.store import CropStore
from rayscreen.lanes.carrier.pairs import read_pairs
from rayscreen.service.audit import AuditLog, Origin, decision_record
from rayscreen.training.checkpoints import Checkpoint
from support import json_lines

STORED = Path(__file__).with_name("0.5.0")
RECORDS = json_lines((STORED / "audit.jsonl").read_text())
LOGGED = [result for entry in RECORDS for result in entry["results"]]
INPUTS = {hashlib.sha256(path.read_bytes()).hexdigest(): path for path in (STORED / "inputs").iterdir()}
# Processors differ in the last bit of a float, which an 8-bit layer can turn into one step.
SCORE, PIXELS = 0.005, 1


@pytest.fixture
def copy(tmp_path, monkeypatch):
    """Work in a copy, from where the runs' relative paths lead to their files."""
    monkeypatch.chdir(shutil.copytree(STORED, tmp_path / "copy"))


def assert_same(result, then):
    now = result.to_json()
    assert (now["decision"], now["threshold"]) == (then["decision"], then["threshold"])
    assert then["model"].items() <= now["model"].items()
    assert now["zones"] == pytest.approx(then["zones"], abs=SCORE)
    for found, wanted in zip(now["findings"], then["findings"], strict=True):
        for key, value in wanted.items():
            assert found[key] == pytest.approx(value, abs=PIXELS if key.endswith("box") else SCORE)


@pytest.mark.parametrize("then", LOGGED, ids=lambda then: f"{then['lane']}-{then['decision']}")
def test_a_model_gives_the_result_that_its_release_logged(then):
    assert_same(rayscreen.load(STORED / f"{then['lane']}-model").screen(INPUTS[then["sha256"]]), then)


@pytest.mark.parametrize("then", json_lines((STORED / "pytorch-results.jsonl").read_text()), ids=lambda it: it["lane"])
def test_a_models_weights_give_the_same_result_in_pytorch(then):
    screener = rayscreen.load(STORED / f"{then['lane']}-model")
    for part in (part for stage in screener.stages.values() if stage.gpu for part in stage.parts):
        screener.networks.move(part, screener.rebuild, "cpu")
    assert screener.networks.moved
    assert_same(screener.screen(STORED / then["input"]), then)


def test_a_crop_store_gives_the_scores_of_its_scans_and_takes_more_of_them(cli, copy):
    cli("evaluate", "body-model", "crops", "--out", "report")
    assert read_probabilities("report/predictions.csv").values["a"] == pytest.approx(LOGGED[0]["zones"], abs=SCORE)
    shutil.copy("inputs/a.npy", "c.npy")
    assert json.loads(cli("preprocess", "c.npy", "crops", "--json").out)["kept"] == 2
    store = CropStore.open("crops")
    assert [entry.id for entry in store.whole_entries()] == ["a", "b", "c"]
    assert np.abs(store.read("a").corners - store.read("c").corners).max() <= PIXELS


def test_a_body_run_exports_the_networks_that_it_validated_and_trains_on(cli, copy):
    before = [Checkpoint.read(f"body-run/checkpoints/fold{fold}") for fold in (0, 1)]
    cli("train", "raadnet", "crops", "body-run", "--resume")
    model = ModelFolder.open("body-run")
    network = Network(model.graph("ensemble"))
    for scan, fold in model.card.data["folds"].items():
        crops = CropStore.open("crops").read(scan)
        logits = [network(*zone_inputs(crops, which))[0][fold, 0] for which in slots("fast")]
        assert logits == pytest.approx(before[fold].predictions, abs=2e-3)
    cli("train", "raadnet", "crops", "body-run", "--resume", "--epochs", 3)
    assert [epochs[:-1] for epochs in ModelFolder.open("body-run").card.history] == [it.history for it in before]


def test_a_carrier_run_gives_the_scores_that_it_gave_and_trains_on(cli, copy):
    train = ("train", "carrier", "inputs/pairs.csv", "pairs-run", "--resume")
    cli(*train)
    cli("evaluate", "pairs-run", "inputs/pairs.csv", "--out", "report")
    now, then = (read_pairs(url, "score") for url in ("report/predictions.csv", "pairs-run-scores.csv"))
    assert [pair.value for pair in now] == pytest.approx([pair.value for pair in then], abs=1e-4)
    cli(*train, "--epochs", 3)
    assert len(ModelFolder.open("pairs-run").card.history[0]) == 3


def test_an_audit_log_keeps_its_records_and_takes_new_ones_with_the_same_keys(copy):
    log, entry = AuditLog(str(Path("audit.jsonl").absolute())), decision_record(Origin(), "inconclusive", ["none"], [])
    log.check()
    log.append(entry)
    assert json_lines(Path("audit.jsonl").read_text()) == [*RECORDS, entry] and RECORDS[0].keys() <= entry.keys()
