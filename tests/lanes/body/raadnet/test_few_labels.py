"""Learning from threat-free scans: projected threats, and the anomaly score."""

import shutil

import numpy as np
import pytest
import torch
from scipy.spatial.distance import cdist

import rayscreen
from rayscreen.engine.run import Run
from rayscreen.lanes.body.pose.sources import PoseSource
from rayscreen.lanes.body.raadnet import projection
from rayscreen.lanes.body.raadnet.config import Projection
from rayscreen.lanes.body.raadnet.novelty import Novelty
from rayscreen.lanes.body.raadnet.recipe import RaadNetRecipe
from rayscreen.lanes.body.simulator.scans import Simulation
from rayscreen.lanes.body.simulator.threats import Threat

PANEL = {"views": 2, "posture": "down"}


@pytest.fixture(scope="session")
def lab(once):
    """Eight labelled scans, and forty threat-free ones with no labels."""

    def make(folder):
        rayscreen.simulate("body", folder / "labelled", count=8, people=8, seed=41, **PANEL)
        rayscreen.simulate("body", folder / "clear", count=40, seed=42, threat_free=True, **PANEL)
        rayscreen.simulate("body", folder / "test", count=40, seed=43, **PANEL)
        (folder / "clear/labels.csv").unlink()

    return once("lab", make)


@pytest.mark.parametrize("index", range(3))
def test_a_projected_threat_shows_in_its_own_zone_and_only_in_the_views_that_face_it(index, monkeypatch):
    monkeypatch.setattr(projection, "clutter", lambda *_: None)
    monkeypatch.setattr(projection, "draw_threat", lambda zone, *_: Threat(zone, "slab", "absorbing"))
    crops = rayscreen.segment(Simulation(44, 3, threat_free=True).scan(index).frames).crops()
    zone_of, view_of = np.array(crops.views.pairs).T
    masks, seen = crops.masks(np.arange(len(zone_of))) > 0, 0
    for copy, labels in projection.projected(crops, PoseSource.open().estimator(), Projection(3, 0.12, subtle=0)):
        gains = [np.median(new[old > 60] / old[old > 60]) for new, old in zip(copy.frames(), crops.frames())]
        changed = (
            np.abs(copy.pixels / np.take(gains, view_of)[:, None, None] - crops.pixels) > 30
        )  # A glint dims a frame.
        inside = (changed & masks).sum(axis=(1, 2))
        for zone in np.flatnonzero(labels) + 1:
            views = view_of[(zone_of == zone) & (inside > 25)]
            assert len(views) >= 2 and not (zone == 5 and 8 in views) and not (zone == 17 and 0 in views)
            seen += 1
        apart = (crops.rcv @ labels == 0) & ~np.isin(zone_of, [5, 6, 7, 17])  # The trunk's zones touch unseen ones.
        assert np.mean(inside[apart] > 25) < 0.03
    assert seen


def test_the_anomaly_score_is_a_mahalanobis_distance_that_stops_its_share_of_new_scans():
    rng = np.random.default_rng(0)
    mixing, means = np.eye(32) + 0.1 * rng.normal(size=(32, 32)), 5 * rng.normal(size=(17, 32))
    learnt, new = torch.tensor(rng.normal(size=(2, 600, 17, 32)) @ mixing + means).float()
    logits = Novelty.fit(learnt, 0.1)(new, torch.arange(17))
    assert (logits.amax(1) > 0).float().mean() == pytest.approx(0.1, abs=0.045)
    distances = cdist(new[:, 3], means[3:4], "mahalanobis", VI=np.linalg.inv(mixing.T @ mixing))[:, 0]
    assert np.corrcoef(np.log(distances), logits[:, 3])[0, 1] > 0.97


def test_no_fold_trains_on_a_copy_of_a_scan_that_it_is_validated_on(lab, tmp_path):
    run = Run(str(tmp_path), changes={"projection": {"copies": 1}})
    (recipe := RaadNetRecipe(str(lab / "labelled"), run, clear=[str(lab / "clear")])).prepare()
    for task in (fit.task for fit in recipe.fits()):
        originals = len(task.labels) - task.projected
        trained, validated = (
            set(data.keys // 17) for data in (task.training_data(np.random.default_rng(0)), task.validation_data())
        )
        copies = {scan - task.projected for scan in trained if scan >= originals}
        assert copies and max(validated) < originals and validated.isdisjoint(trained | copies)


def test_threat_free_scans_make_up_for_few_labels(lab, cli, tmp_path):
    settings, losses = ("--epochs", 5, "--set", "folds=2"), []
    for name, clear in (("alone", ()), ("with", ("--clear", lab / "clear"))):
        cli("train", "raadnet", lab / "labelled", tmp_path / name, *clear, *settings)
        losses.append(rayscreen.evaluate(tmp_path / name, lab / "test").metrics["log_loss"])
    assert losses[1] < 0.85 * losses[0]

    screener, path = rayscreen.load(tmp_path / "with"), min(lab.glob("test/*.aps"))
    assert screener.model.card.data["scans"] > 40
    before = screener.screen(path).zones
    screener.networks.move("ensemble", screener.rebuild, "cpu")  # The anomaly score is among the weights too.
    assert screener.screen(path).zones == pytest.approx(before, abs=0.15)


def test_scans_whose_labels_have_threats_are_refused_as_threat_free(lab, tmp_path):
    shutil.copytree(lab / "labelled", tmp_path / "wrong")
    with pytest.raises(rayscreen.InputError, match="is given as threat-free, but its labels have threats"):
        rayscreen.train("raadnet", lab / "labelled", tmp_path / "model", clear=tmp_path / "wrong")


def test_threat_free_scans_count_as_passengers_even_where_their_ids_repeat(model, few, tmp_path):
    path = min(few.glob("*.aps"))
    Simulation(45, threat_free=True).write(str(tmp_path / "clear"), 0)
    next(tmp_path.glob("clear/*.aps")).rename(tmp_path / "clear" / path.name)
    rayscreen.preprocess(tmp_path / "clear", tmp_path / "crops")
    alone, joined = (
        rayscreen.evaluate(model, few, clear=it).to_table() for it in ((), [tmp_path / "clear", tmp_path / "crops"])
    )
    assert joined.slice(0, len(alone)) == alone and len(joined) == len(alone) + 2 * 17
    first, second = (joined.slice(len(alone) + at, 17).drop_columns(joined.column_names[0]) for at in (0, 17))
    assert first == second
