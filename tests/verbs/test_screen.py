import gzip
import json
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

import rayscreen
from rayscreen.boxes import area, intersection
from rayscreen.io import storage
from rayscreen.io.storage import natural_key
from rayscreen.lanes.body import avatar
from rayscreen.lanes.body.explanation import Layout, on_figure
from rayscreen.lanes.body.geometry import AT
from rayscreen.lanes.body.labels import read_labels, read_probabilities
from rayscreen.lanes.body.scans.scan import Scanner
from rayscreen.lanes.body.simulator.scans import Simulation, read_truth
from support import json_lines


@pytest.fixture(scope="module")
def clear_scan(model, unseen):
    screener = rayscreen.load(model)
    return next(path for path in sorted(unseen.glob("*.aps")) if screener.screen(path).decision == "clear")


def test_every_input_gets_one_result_in_order(cli, model, few, tmp_path):
    good = sorted(few.glob("*.aps"), key=lambda path: natural_key(path.name))
    (cut := tmp_path / "cut\x1b[2J.aps").write_bytes(good[0].read_bytes()[:-2])
    np.save(blank := tmp_path / "blank.npy", np.zeros((16, 330, 256)))
    (empty := tmp_path / "empty").mkdir()
    inputs = [cut, few, tmp_path / "missing.aps", blank, empty, good[0]]
    printed = cli("screen", model, *inputs, "--json", status=3)
    results = json_lines(printed.out)
    assert [it["input"] for it in results] == list(map(str, [cut, *good, *inputs[2:]]))
    assert [it["decision"] == "inconclusive" and bool(it["reason"]) for it in results] == [1, 0, 0, 0, 1, 1, 1, 0]
    assert "missing.aps: no such file" in printed.err and "\x1b" not in printed.err + printed.out
    for it in results[1:4]:
        alarmed = [zone for zone, score in enumerate(it["zones"], start=1) if score >= it["threshold"]]
        assert [finding["zone"] for finding in it["findings"]] == alarmed
        assert it["decision"] == ("alarm" if alarmed else "clear")


def test_python_and_the_command_line_agree_on_every_form_of_input(cli, model, unseen):
    path, screener = next(unseen.glob("*.aps")), rayscreen.load(model)
    assert screener.screen(path).to_json() == json.loads(cli("screen", model, path, "--json").out)
    scan = rayscreen.read_scan(path)
    for source in (str(path), path.read_bytes(), scan, scan.frames):
        assert screener.screen(source).zones == screener.screen(path).zones
    assert screener.screen(b"nonsense").decision == "inconclusive"


def test_a_simulated_model_alarms_on_other_input_but_never_clears_it(model, clear_scan):
    unmarked = rayscreen.read_scan(clear_scan).frames
    result = rayscreen.load(model).screen(unmarked)
    assert (result.decision, len(result.zones)) == ("inconclusive", 17) and "simulated" in result.reason
    assert rayscreen.load(model, allow_simulated=True).screen(unmarked).decision == "clear"
    assert rayscreen.load(model, threshold=max(result.zones)).screen(unmarked).decision == "alarm"


def test_a_submission_has_every_scan_and_no_inconclusive_one_looks_clear(cli, model, few, tmp_path):
    first = sorted(few.glob("*.aps"))[0]
    np.save(first.with_suffix(".npy"), np.zeros((16, 330, 256)))  # which makes that id inconclusive
    (few / "=broken.aps").write_bytes(b"")
    printed = cli("screen", model, few, "--out", out := tmp_path / "submission.csv", status=3)
    values, screener = read_probabilities(str(out)).values, rayscreen.load(model)
    assert out.read_text().startswith("Id,Probability\n") and len(values) == 4 and "2 inconclusive scans" in printed.err
    assert (values["=broken"] >= max(screener.threshold, 0.5)).all()
    np.testing.assert_allclose(
        values[first.stem], np.maximum(screener.screen(first).zones, values["=broken"]), rtol=1e-6
    )

    cli("screen", model, first, "--out", tmp_path / "results.jsonl")
    assert json_lines((tmp_path / "results.jsonl").read_text()) == [screener.screen(first).to_json()]


def test_a_submission_loses_no_alarm_of_a_scan_in_two_formats(cli, model, clear_scan, unseen, tmp_path):
    screener = rayscreen.load(model)
    alarm = next(result for result in map(screener.screen, sorted(unseen.glob("*.aps"))) if result.findings)
    (tmp_path / "mon").mkdir()
    shutil.copy(clear_scan, tmp_path / "mon/1.aps")
    np.save(tmp_path / "mon/1.npy", rayscreen.read_scan(alarm.input).frames)
    cli("screen", model, tmp_path, "--out", out := tmp_path / "out.csv")
    wanted = np.maximum(alarm.zones, screener.screen(clear_scan).zones)
    np.testing.assert_allclose(read_probabilities(str(out)).values["1"], wanted, rtol=1e-6)
    (tmp_path / "mon/1.npy").rename(tmp_path / "1.npy")
    assert "same name" in cli("screen", model, tmp_path, "--out", out, status=2).err


def test_every_file_in_a_folder_gets_a_result_or_is_named(cli, model, clear_scan, tmp_path):
    data = clear_scan.read_bytes()
    files = {"a.aps": data, "b": data, ".c/c.aps": data, "d.aps.gz": gzip.compress(data, 1), "e.aps.part": data[:9999]}
    for name, contents in (files | {"f.ahi": data, "notes.pdf": b"%PDF", "README.md": b"Scans"}).items():
        storage.write(tmp_path / name, contents)
    printed = cli("screen", model, tmp_path, "--json", status=3)
    results = {Path(it["input"]).name: it["reason"] or it["decision"] for it in json_lines(printed.out)}
    wanted = {"a.aps": "clear", "b": "clear", "c.aps": "clear", "d.aps.gz": "unpack", "e.aps.part": "truncated"}
    assert len(results) == 6 and all(word in results[name] for name, word in (wanted | {"f.ahi": "raw"}).items())
    assert "notes.pdf: skipped" in printed.err and "skipped: 1." in printed.err and "README" not in printed.err
    for command in (("preprocess", tmp_path, tmp_path / "store"), ("segment", tmp_path, "--out", tmp_path / "j.csv")):
        named = cli(*command).err
        assert all(f"{name}: skipped" in named for name in [*files, "f.ahi", "notes.pdf"][1:])


def test_a_request_that_would_lose_something_is_refused_first(cli, model, few, tmp_path):
    assert "would be lost" in cli("screen", model, few, "--out", few / "labels.csv", status=2).err
    assert len(read_labels(str(few / "labels.csv")).values) == 48
    shutil.copytree(few, tmp_path / "twin")
    assert "same name" in cli("screen", model, few, tmp_path / "twin", "--out", tmp_path / "s.csv", status=2).err
    assert "--out is a .jsonl or .csv" in cli("screen", model, few, "--out", next(few.glob("*.aps")), status=2).err
    assert "--threshold" in cli("screen", model, few, "--threshold", 50, status=2).err
    assert "not a model folder" in cli("screen", few, few, status=2).err


def test_screening_imports_neither_torch_nor_ray(model, unseen):
    code = (
        "import sys; from rayscreen.cli.main import run; assert run(sys.argv[1:]) == 0;"
        "print(sorted({'torch', 'ray', 'sklearn', 'matplotlib', 'onnxruntime'} & sys.modules.keys()))"
    )
    done = subprocess.run(
        [sys.executable, "-c", code, "screen", model, next(unseen.glob("*.aps"))], capture_output=True, text=True
    )
    assert done.stdout.splitlines()[-1] == "['onnxruntime']", done.stderr


def test_an_explanation_points_at_the_threat_in_the_files_own_views_and_pixels(cli, model, unseen, tmp_path):
    screener, hits = rayscreen.load(model, explain=True), []
    for scan in sorted(unseen.glob("*.aps"))[:8]:
        boxes = {it["zone"]: it["boxes"] for it in read_truth(str(scan))["threats"]}
        for finding in (it for it in screener.screen(scan).findings if it.zone in boxes and it.score > 0.8):
            best, explained = finding.evidence[0], (scan, finding)
            true = np.array(boxes[finding.zone].get(str(best.view), [0, 0, 0, 0]))
            hits.append(intersection(np.array(best.box), true) > 0.3 * min(area(true), 64 * 64) > 0)
    assert len(hits) >= 4 and np.mean(hits) >= 0.75

    scan, finding = explained
    np.save(tmp_path / "back.npy", rayscreen.read_scan(scan).frames[-np.arange(16)].repeat(2, axis=1).repeat(2, axis=2))
    (tmp_path / "scanner.yaml").write_text("turn: counterclockwise")
    printed = cli("screen", model, tmp_path / "back.npy", "--explain", "--scanner", tmp_path / "scanner.yaml", "--json")
    (same,) = (it["evidence"] for it in json.loads(printed.out)["findings"] if it["zone"] == finding.zone)
    (box,) = (it["box"] for it in same if it["view"] == -finding.evidence[0].view % 16)
    np.testing.assert_allclose(box, 2 * np.array(finding.evidence[0].box), atol=8)


def test_evidence_is_drawn_on_the_figure_and_on_the_scan_only_when_asked(cli, model, unseen, tmp_path):
    paths, screener = sorted(unseen.glob("*.aps"))[:8], rayscreen.load(model, explain=True)
    result = next(result for result in map(screener.screen, paths) if result.findings)
    figure, plain = np.asarray(result.plot()), np.asarray(rayscreen.load(model).screen(result.input).plot())
    for finding in result.findings:
        left, top, right, bottom = avatar.zone_box(finding.zone)
        assert left <= finding.place[0] <= right and top <= finding.place[1] <= bottom
    spots = np.argwhere((figure != plain).any(axis=2))[:, None, ::-1]
    assert 0 < np.linalg.norm(spots - [finding.place for finding in result.findings], axis=2).min(axis=1).max() < 35

    for options, wanted in (((), result.plot()), (("--show-scan",), result.plot(show_scan=True))):
        cli("screen", model, result.input, "--explain", "--pictures", tmp_path, *options)
        (written,) = tmp_path.iterdir()
        with Image.open(written) as picture:
            assert picture.size == wanted.size and (wanted.width > figure.shape[1]) == bool(options)
    assert "--show-scan needs --pictures" in cli("screen", model, result.input, "--show-scan", status=2).err


@pytest.mark.parametrize("posture", ["up", "down"])
def test_a_place_on_the_figure_is_where_the_point_is_on_the_person(posture):
    scan = Simulation(36, views=4, posture=posture).scan(0)
    found = rayscreen.segment(scan.frames, scanner=Scanner(angles=(0, 90, 180, 270), posture=posture))
    crops, joints = found.crops(), Layout.of(found).joints

    def place(zone, view, landmark):
        return on_figure(crops, crops.views.crop_of(zone, view), scan.landmarks[view, AT[landmark]] / 2, joints)

    for zone, view, side in ((5, 0, "front"), (17, 2, "back")):  # The figure's left is to the right of the picture.
        (seen, right), (_, left) = (place(zone, view, f"{name}_shoulder") for name in ("right", "left"))
        assert seen == side and right[0] + 50 < left[0]
    assert place(13, 0, "right_knee")[1][1] + 30 < place(13, 0, "right_ankle")[1][1]
    assert place(3, 0, "left_shoulder")[1][0] + 30 < place(3, 0, "left_elbow")[1][0]
    side, (x, _) = place(14, 1, "left_knee")
    assert side == "left" and x > place(14, 0, "left_knee")[1][0]
