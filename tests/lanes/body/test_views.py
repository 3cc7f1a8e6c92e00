"""Scans with any set of views, and with the arms up or down."""

import json
import shutil

import numpy as np
import pyarrow.parquet as pq
import pytest
from PIL import Image

import rayscreen
from rayscreen import InputError
from rayscreen.lanes.body.geometry import JOINTS, PIXEL_MM, project
from rayscreen.lanes.body.pose.ransac import adjust
from rayscreen.lanes.body.scans.scan import Scanner
from rayscreen.lanes.body.simulator.people import draw_person, stand
from rayscreen.lanes.body.simulator.scans import Simulation
from support import simulated

PANEL = Scanner(angles=(0, 180), posture="down")


@pytest.fixture(scope="session")
def panels(once):
    """Front and back views with the arms down."""
    return once("panels", lambda to: rayscreen.simulate("body", to, count=48, seed=31, views=2, posture="down"))


@pytest.fixture(scope="session")
def panel_model(panels, once):
    return once("panel_model", lambda to: rayscreen.train("raadnet", panels, to, epochs=5, config={"folds": 2}))


def error_mm(found, truth):
    return np.linalg.norm((found.joints - truth[:, : len(JOINTS)]) * PIXEL_MM, axis=-1).mean()


@pytest.mark.parametrize(("views", "posture"), [(2, "down"), (2, "up"), (5, "down"), (16, "down"), (20, "up")])
def test_a_simulated_file_states_its_views_and_posture_and_its_joints_are_found(views, posture, tmp_path):
    simulation = Simulation(32, views=views, posture=posture)
    simulation.write(str(tmp_path), 0)
    (path,) = tmp_path.glob("*.aps")
    scan, found = rayscreen.read_scan(path), rayscreen.segment(path)
    assert scan.angles == pytest.approx(np.arange(views) * 360 / views) and scan.scanner.posture == posture
    truth = np.array(json.loads(next(tmp_path.glob("truth/*")).read_text())["joints"])
    assert found.usable and error_mm(found, truth) < 15 and all(found.polygons.values())
    assert len(found.crops().views) == min(views, 16)


@pytest.mark.parametrize("seed", range(6))
def test_any_views_in_any_order_give_the_zones_that_the_whole_turn_gives_them(seed):
    rng, scan = np.random.default_rng(seed), simulated(seed)
    chosen = rng.permutation([0, 8, *rng.choice([*range(1, 8), *range(9, 16)], seed, replace=False)])
    turn = ("clockwise", "counterclockwise")[seed % 2]
    angles = tuple(chosen * (22.5 if turn == "clockwise" else -22.5))
    found = rayscreen.segment(scan.frames[chosen], scanner=Scanner(turn=turn, angles=angles))
    assert found.usable and error_mm(found, scan.landmarks[chosen]) < 15
    whole = rayscreen.segment(scan.frames).polygons
    for zone, polygons in found.polygons.items():
        assert {chosen[view] for view in polygons} == whole[zone].keys() & set(chosen)
        for view, polygon in polygons.items():
            middles = [(own.min(axis=0) + own.max(axis=0)) / 2 for own in (polygon, whole[zone][chosen[view]])]
            assert np.linalg.norm(np.subtract(*middles) * PIXEL_MM) < 60


@pytest.mark.parametrize("seed", range(20))
def test_a_skeleton_fitted_to_exact_detections_projects_onto_them(seed):
    rng = np.random.default_rng(seed)
    angles = tuple(sorted({0.0, 180.0, *(rng.uniform(20, 160, seed % 7) + rng.choice([0, 180], seed % 7)).tolist()}))
    detected = project(stand(draw_person(rng), rng), angles)
    fitted = adjust(detected, np.ones(detected.shape[:2]), angles)
    np.testing.assert_allclose(project(fitted, angles), detected, atol=0.1)


@pytest.mark.parametrize("back", [180, 179, 177, 170])
def test_nearly_opposite_views_invent_no_depth(back):
    rng, angles = np.random.default_rng(back), (0.0, float(back))
    pose = stand(draw_person(rng), rng, "down")
    detected = project(pose, angles) + rng.normal(0, 7, (2, len(pose), 2))
    assert np.abs(adjust(detected, np.ones(detected.shape[:2]), angles))[:, 2].max() < 100


@pytest.mark.parametrize(("views", "unseen"), [([0], "back"), ([0, 4, 12], "back"), ([4, 8], "chest")])
def test_a_zone_that_no_view_faces_makes_a_scan_unusable(views, unseen):
    found = rayscreen.segment(simulated(0).frames[views], scanner=Scanner(angles=tuple(22.5 * it for it in views)))
    assert not found.usable and f"zones go unseen: {unseen}" in found.reason


def test_faults_are_found_in_two_views_too():
    front, back = Simulation(33, views=2, posture="down").scan(0).frames
    other = Simulation(33, 2, views=2, posture="down").scan(1).frames[1]
    assert rayscreen.segment(np.stack([front, back]), scanner=PANEL).usable
    for frames in ([back, front], [front, front], [front, back[::-1]], [front, np.roll(other, 90, axis=1)]):
        assert not rayscreen.segment(np.stack(frames), scanner=PANEL).usable
    up, down = simulated(0).frames[::8], np.stack([front, back])
    assert "arm is up; scan the person with both arms down" in rayscreen.segment(up, scanner=PANEL).reason
    assert not rayscreen.segment(down, scanner=Scanner(angles=(0, 180))).usable


@pytest.mark.parametrize(
    ("profile", "cause"),
    [
        ("angles: []", "1 to 64"),
        ("angles: [0, 360]", "the same view"),
        ("angles: [0, .nan]", "-360 to 360"),
        ("angles: [0, 90, 180]", "holds 2 views, but the scanner profile"),
        ("posture: down", "holds 2 views; a scan has 16 or 64, unless"),
        ("posture: sitting", "one of up, down"),
    ],
)
def test_a_wrong_profile_is_refused_with_its_cause(profile, cause, tmp_path):
    (tmp_path / "scanner.yaml").write_text(profile)
    with pytest.raises(InputError, match=cause):
        rayscreen.read_scan(simulated(0).frames[::8], tmp_path / "scanner.yaml")


def test_a_model_of_two_views_finds_threats_in_every_form_of_its_scans(panel_model, tmp_path):
    rayscreen.simulate("body", tmp_path / "test", count=20, seed=34, views=2, posture="down")
    metrics = rayscreen.evaluate(panel_model, tmp_path / "test").metrics
    assert metrics["log_loss"] < 0.2  # A constant scores 0.31.
    path, screener = min(tmp_path.glob("test/*.aps")), rayscreen.load(panel_model)
    frames, zones = rayscreen.read_scan(path).frames, screener.screen(path).zones
    for names in (("front", "back"), ("p7_Front", "p7_Back"), ("view0", "view1")):
        (folder := tmp_path / "images" / names[0]).mkdir(parents=True)
        for name, frame in zip(names, frames):
            Image.fromarray(frame).save(folder / f"{name}.png")
    results = [screener.screen(frames), *rayscreen.screen(panel_model, tmp_path / "images").results]
    assert [result.zones for result in results] == [zones] * 4


def test_a_model_never_clears_views_or_a_posture_that_it_was_not_trained_on(
    panel_model, panels, model, scans, tmp_path
):
    Simulation(35, views=2).write(str(tmp_path), 0)
    for folder, other in ((panel_model, scans), (panel_model, tmp_path), (model, panels)):
        result = rayscreen.load(folder).screen(min(other.glob("*.aps")))
        assert result.decision == "inconclusive" and "but the model was trained on" in result.reason


def test_a_store_holds_any_views_but_one_model_takes_one_kind(few, panels, tmp_path):
    shutil.copy(panel := min(panels.glob("*.aps")), few)
    rows = (panels / "labels.csv").read_text().splitlines(keepends=True)
    with (few / "labels.csv").open("a") as labels:
        labels.writelines(row for row in rows if row.startswith(panel.stem))
    rayscreen.preprocess(few, tmp_path / "crops")
    assert pq.read_table(tmp_path / "crops").num_rows == 3 * 242 + 32  # The chest and the back have one view each.
    with pytest.raises(InputError, match=r"2 views round a turn, with the arms down.*train on each apart"):
        rayscreen.train("raadnet", tmp_path / "crops", tmp_path / "model")


def test_the_pose_network_trains_on_two_views_and_vpose_says_that_it_cannot(panels, tmp_path):
    for path in sorted(panels.glob("*.aps"))[:6]:
        (tmp_path / "scans").mkdir(exist_ok=True)
        shutil.copy(path, tmp_path / "scans")
    card = rayscreen.train("pose", tmp_path / "scans", tmp_path / "pose", epochs=1).model.card
    assert card.metrics["disagreement_mm"] < 15
    with pytest.raises(InputError, match="VPose needs"):
        rayscreen.train("vpose", tmp_path / "scans", tmp_path / "vpose")
    joints = [rayscreen.segment(min(panels.glob("*.aps")), refine=refine).joints for refine in ("vpose", "ransac")]
    np.testing.assert_array_equal(*joints)
