"""`tune`, the trackers, and the way from one model to the next."""

import csv
import json
import shutil

import pytest
import yaml
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

import rayscreen
from rayscreen.engine.search_space import SearchSpace
from support import free_port, python
from support import rayscreen as command

RUNS = """
    import json, os
    os.environ["MLFLOW_DISABLE_TELEMETRY"] = "true"
    from mlflow import MlflowClient
    client = MlflowClient({address!r})
    runs = client.search_runs([client.get_experiment_by_name("rayscreen").experiment_id])
    curves = [client.get_metric_history(run.info.run_id, "detector/validation/ap50") for run in runs]
    print(json.dumps([[run.data.tags, run.data.params, [p.value for p in curve]] for run, curve in zip(runs, curves)]))
"""


def test_a_space_of_lists_is_a_grid_and_ranges_are_sampled_within_their_ends():
    grid = SearchSpace({"size": [96, 128], "schedule": {"batch_size": [4, 8, 16]}})
    assert len({tuple(trial.items()) for trial in grid.trials(None)}) == 6 and len(grid.trials(4)) == 4
    space = SearchSpace(yaml.safe_load("a.rate: {loguniform: [1e-4, 1e-2]}\nb: {randint: [1, 3]}\nc: [x]"))
    rates, counts, _ = zip(*(trial.values() for trial in space.trials(400)))
    assert set(counts) == {1, 2, 3} and 1e-4 <= min(rates) < max(rates) <= 1e-2
    assert sum(rate < 1e-3 for rate in rates) == pytest.approx(200, abs=30)


@pytest.mark.parametrize(
    ("space", "cause"),
    [
        ("", "holds `key"),
        ("sise: [96]", "did you mean size"),
        ("size: [96, 5]", "size must be"),
        ("size: []", "no value to try"),
        ("clear_share: {uniform: [0.5]}", "takes two numbers"),
        ("clear_share: {loguniform: [0, 0.5]}", "cannot be"),
        ("validation_share: [0.1, 0.2]", "different validation data"),
    ],
)
def test_a_bad_space_is_refused_by_name_before_any_work(space, cause, cli, tmp_path):
    (tmp_path / "space.yaml").write_text(space)
    printed = cli("tune", "baggage", "nowhere", tmp_path / "out", "--space", tmp_path / "space.yaml", status=2)
    assert cause in printed.err and "space.yaml" in printed.err and not (tmp_path / "out").exists()


def test_an_mlflow_server_that_is_down_is_named_before_training(cli, tmp_path, monkeypatch):
    monkeypatch.setenv("MLFLOW_HTTP_REQUEST_MAX_RETRIES", "0")
    printed = cli("train", "baggage", "nowhere", tmp_path, "--mlflow", f"http://127.0.0.1:{free_port()}", status=2)
    assert "--mlflow cannot be reached" in printed.err


def test_a_search_stops_poor_trials_early_and_keeps_the_best_model(tmp_path):
    program = """
        import json, rayscreen, thermal
        from rayscreen.lanes import LANES
        LANES["thermal"] = thermal.LANE
        rayscreen.simulate("thermal", "rows", count=40)
        space = {"schedule.learning_rate": [0.1, 0.2, 1e-9, 2e-9]}
        tuned = rayscreen.tune("warmth", "rows", "search", space=space, epochs=12, overrides={"schedule.seed": 1})
        print(json.dumps([tuned.model.card.id, tuned.best, tuned.to_table().num_rows]))
    """
    model, best, trials = json.loads(python(program, tmp_path).stdout)
    rows = list(csv.DictReader((tmp_path / "search/trials.csv").read_text().splitlines()))
    assert (rows[0]["model"], rows[0]["accuracy"], trials) == (model, "1.0", 4) and best[
        "schedule.learning_rate"
    ] > 0.01
    assert rows[-1]["state"] == "stopped early" and int(rows[-1]["epochs_done"]) < 12
    assert yaml.safe_load((tmp_path / "search/best.yaml").read_text())["schedule"]["learning_rate"] > 0.01
    assert not list(tmp_path.glob("search/trials/*/.rayscreen-work"))


def test_a_lab_goes_round_twice_and_every_run_is_tracked(cli, bag_model, bags, tmp_path):
    """The first model is the fixture's. The second learns a class that the lab adds to pre-labelled bags."""
    new = shutil.copytree(
        bags / "train", tmp_path / "new", ignore=lambda _, names: [n for n in names if n[-9:-5] > "0002"]
    )
    cli("label", bag_model, new, tmp_path / "labelled", "--format", "voc")
    for truth in new.glob("*.xml"):  # as a person would correct them
        (tmp_path / "labelled/Annotations" / truth.name).write_text(truth.read_text().replace("Wrench", "Tool"))
    address, small = f"sqlite:///{tmp_path}/mlflow.db", ("int8=false", "augmentation.crop=96")
    options = ("--from", bag_model, "--epochs", 2, "--mlflow", address, "--json")
    done = command(
        "train",
        "baggage",
        tmp_path / "labelled",
        tmp_path / "second",
        *options,
        "--set",
        *small,
        "augmentation.crops_per_image=4",
    )
    card = rayscreen.load(tmp_path / "second").model.card
    assert card.id == json.loads(done.stdout)["model"]["id"] and "Tool" in card.operating_point.alarm_classes

    ((tags, settings, curve),) = json.loads(python(RUNS.format(address=address), tmp_path).stdout)
    assert (tags["model_id"], settings["augmentation.crop"]) == (card.id, "96")
    assert curve == [epoch["val_ap50"] for epoch in card.history[0]]
    events = EventAccumulator(str(tmp_path / "second/checkpoints")).Reload()
    assert events.Scalars("model/ap50")[0].value == pytest.approx(card.metrics["ap50"])
    assert all(
        text.encode() in b"".join(events.PluginTagToContent("hparams").values()) for text in (card.id, "backbone")
    )

    renamed = ("--classes", "Wrench=Tool")
    compared = json.loads(cli("compare", bag_model, tmp_path / "second", bags, *renamed, "--json").out)
    assert [model["counts"]["pd"] for model in compared["models"]] == [compared["models"][0]["counts"]["pd"]] * 2
    required = ("--pd", 0.99, "--pfa", 0.01)
    assert "Tool found" in cli("accept", tmp_path / "second", bags, *renamed, *required, status=4).out
    parents = shutil.copytree(bags / "train", tmp_path / "parents", ignore=lambda _, names: sorted(names)[:-4])
    assert (
        "or a parent was trained on 2" in cli("accept", tmp_path / "second", parents, *renamed, *required, status=2).err
    )
