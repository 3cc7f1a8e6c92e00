"""From frames to events and gaps, with a detector that is exact, so that every time and box is known."""

import csv
import gc
import json
import shutil
import stat
import threading
from dataclasses import replace

import numpy as np
import pytest
from scipy import stats

import rayscreen
from cameras import FIREARM, armed_between, blobs, scene, use_exact_detector, write
from in_process import MODELS, PHOTO
from rayscreen.errors import InputError
from rayscreen.evaluation.metrics import logit, sigmoid
from rayscreen.io.images import read_picture
from rayscreen.io.video import read_frames
from rayscreen.lanes.carrier.screener import CarrierScreener
from rayscreen.lanes.carrier.video.detector import FrameDetector
from rayscreen.lanes.carrier.video.labels import Label, read_labels
from rayscreen.lanes.carrier.video.masks import Masks
from rayscreen.lanes.carrier.video.tracking import assign
from support import json_lines, until

MODEL = MODELS["carrier"]


@pytest.fixture(autouse=True)
def runs(monkeypatch):
    return use_exact_detector(monkeypatch)


@pytest.fixture
def screened(tmp_path):
    def screen(draw, times, mask=(), **options):
        path = write(tmp_path / "clip.mp4", draw, times, **options)
        return rayscreen.load(MODEL, allow_unproven=True).screen_video(path, mask=mask)

    return screen


@pytest.mark.parametrize("rate", [1, 5, 25])
def test_one_armed_person_raises_one_timed_event_with_their_box(screened, rate):
    result = screened(armed_between(2, 7), 9, rate=rate)
    (event,) = result.events
    assert (result.decision, result.reason, result.duration_s) == ("alarm", None, 9)
    assert 2 <= event.start_s <= 2.4 and 0.6 <= round(event.alert_s - event.start_s, 3) <= 1 and 6 <= event.end_s < 7
    x = 60 + 20 * (event.best_s - 2)
    np.testing.assert_allclose([event.box, event.person_box], [[x + 30, 70, x + 54, 86], [x, 20, x + 40, 140]], atol=2)
    assert result.to_json()["events"][0].keys() >= {"start_s", "end_s", "label", "score", "box", "person_box"}
    assert result.model.pd is None and result.plot().size == (320, 192)


def test_glimpses_and_flicker_raise_nothing(screened):
    def draw(time):
        return scene(time, *[(50, 50)] * (1 <= time < 1.4), *[(250, 100)] * (1 < time < 5 and time % 1 < 0.35))

    assert screened(draw, 6).decision == "clear"


def test_a_firearm_that_is_hidden_for_a_while_keeps_its_event_and_one_that_returns_later_gets_another(screened):
    result = screened(
        lambda time: scene(time, *[(50 + 5 * time, 50)] * (0.9 < time < 2 or 5 < time < 7 or time > 14)), 16
    )
    assert [(round(event.start_s), round(event.end_s)) for event in result.events] == [(1, 7), (14, 16)]


def test_two_armed_people_raise_two_events_and_two_firearms_of_one_person_one(screened):
    two = screened(lambda time: scene(time, *[(70, 70), (130, 70)] * (time > 0), people=[(40, 20), (100, 20)]), 3)
    assert sorted(round(event.person_box[0], -1) for event in two.events) == [40, 100]
    assert (
        len(screened(lambda time: scene(time, *[(70, 30), (70, 110)] * (time > 0), people=[(40, 20)]), 3).events) == 1
    )


def test_a_flickering_poster_does_not_absorb_a_firearm_that_is_carried_past(screened):
    result = screened(
        lambda time: scene(time, *[(100, 50)] * (0 < time < 7), *[(150 + 5 * time - 40, 70)] * (time > 8)), 10
    )
    assert [round(event.start_s) for event in result.events] == [0, 8]


def test_what_has_always_been_there_raises_no_alert_until_it_moves_and_is_not_cleared(screened):
    def dimming(time):
        return (scene(time, (100, 50)) * (1 - 0.03 * time)).astype(np.uint8)

    resting = screened(dimming, 6)
    assert resting.decision == "inconclusive" and "does not move, at 100,50,124,66" in resting.reason
    assert screened(dimming, 3, mask="100,50,124,66").decision == "clear"
    (picked_up,) = screened(lambda time: scene(time, (100 + 40 * max(time - 3, 0), 50)), 6).events
    assert 3 < picked_up.start_s < 3.8


def test_a_doubtful_piece_of_furniture_leaves_a_clip_clear(screened, monkeypatch):
    exact, screener = CarrierScreener.examine, rayscreen.load(MODEL)
    raw = sigmoid(
        (logit(np.array(screener.threshold)) + 1 - screener.calibration.intercept) / screener.calibration.slope
    )

    def doubtful(*own):
        found, *rest = exact(*own)
        return replace(found, scores=np.full(len(found), raw)), *rest

    monkeypatch.setattr(CarrierScreener, "examine", doubtful)
    assert screened(lambda time: scene(time, (100, 50)), 3).decision == "clear"
    assert screened(armed_between(1, 3), 3).decision == "alarm"


@pytest.mark.parametrize("noise", [0, 5])
def test_a_video_of_one_photo_alarms_as_the_photo_would(screened, noise):
    rng = np.random.default_rng(0)
    result = screened(
        lambda _: (scene(0, (100, 50)) + rng.normal(0, noise, (192, 320, 1))).clip(0, 255).astype("u1"), 3
    )
    assert [(event.start_s, round(event.end_s)) for event in result.events] == [(0, 3)]


def test_the_carrier_is_the_one_with_most_votes_over_the_track(screened, monkeypatch):
    exact, calls = CarrierScreener.associate, []

    def wrong_at_first(self, pixels, firearms):
        people, scores = exact(self, pixels, firearms)
        calls.append(1)
        return people, 0.9 - scores if len(calls) == 1 else scores

    monkeypatch.setattr(CarrierScreener, "associate", wrong_at_first)
    (event,) = screened(armed_between(0, 7), 7).events
    assert event.person_box[0] == pytest.approx(event.box[0] - 30, abs=2) and 0.5 < event.carrier_score < 0.9


def test_an_alert_stands_if_the_pair_network_fails(screened, monkeypatch):
    monkeypatch.setattr(CarrierScreener, "associate", lambda *_: 1 / 0)
    assert [event.person_box for event in screened(armed_between(0, 2), 2).events] == [None]


@pytest.mark.parametrize("codec", ["libx264", "mjpeg"])
@pytest.mark.parametrize(
    ("spoil", "reason"), [(lambda time: scene(time) // 16, "too dark"), (lambda time: scene(3), "frozen")]
)
@pytest.mark.parametrize(("start", "end"), [(0, 3), (3, 6), (5, 8)])
def test_a_dark_or_frozen_stretch_is_a_gap_wherever_it_lies(screened, codec, spoil, reason, start, end):
    result = screened(lambda time: spoil(time) if start <= time < end else scene(time), 8, codec=codec)
    (gap,) = result.gaps
    assert result.decision == "inconclusive" and reason in gap.reason and gap.reason in result.reason
    assert (gap.start_s, gap.end_s) == pytest.approx((start, end), abs=0.81)


def test_a_hole_in_the_recording_is_a_gap_and_later_times_are_right(screened):
    result = screened(armed_between(7, 9), [time / 10 for time in range(90) if not 20 <= time < 60])
    assert [(round(gap.start_s), round(gap.end_s), gap.reason) for gap in result.gaps] == [(2, 6, "has no frames")]
    assert result.decision == "alarm" and 7 <= result.events[0].start_s <= 7.4 and "not screened" in result.reason


@pytest.mark.parametrize(
    ("draw", "seconds", "reason"),
    [
        (scene, 0.1, "too short"),
        (armed_between(0, 1), 0.5, "too short"),
        (lambda time: scene(0), 1.5, "frozen"),
        (lambda time: scene(time) // 16, 0.9, "too dark"),
        (armed_between(2.4, 9), 3, "possible firearm"),
    ],
)
def test_a_clip_that_could_not_have_shown_an_alert_is_not_clear(screened, draw, seconds, reason):
    result = screened(draw, seconds)
    assert result.decision == "inconclusive" and reason in result.reason


def test_a_quiet_scene_is_clear_at_little_cost_and_a_small_change_is_noticed_at_once(screened, runs):
    rng = np.random.default_rng(0)

    def quiet(time):
        pixels = scene(0, *[(200, 60)] * (time >= 12))
        return (pixels + rng.normal(0, 5, (*pixels.shape[:2], 1))).clip(0, 255).astype(np.uint8)

    assert screened(quiet, 12).decision == "clear" and len(runs) <= 8
    assert 12 <= screened(quiet, 14).events[0].start_s <= 12.4


def test_a_masked_region_raises_nothing_and_is_shown_nowhere(screened, tmp_path):
    def draw(time):
        return scene(time, *[(20, 20), (200, 100)] * (time > 0))

    for mask in ("0,0,80,60", (0, 0, 80, 60), [" 0, 0, 0.25, 0.3125 "]):
        result = screened(draw, 2, mask)
        assert [round(event.box[0]) for event in result.events] == [200]
    rayscreen.screen(MODEL, tmp_path / "clip.mp4", mask="0,0,80,60", pictures=tmp_path / "seen")
    shown = [np.asarray(result.plot()), read_picture(tmp_path / "seen/clip.event1.screened.jpg").pixels]
    shown += [frame.pixels for frame in read_frames(tmp_path / "seen/clip.event1.screened.mp4")]
    assert max(pixels[:56, :76].max() for pixels in shown) < 30
    for mask, reason in (("400,0,500,50", "wholly outside"), ("0,0,1,1", "wholly masked")):
        assert reason in screened(draw, 2, mask).reason
    for mask in ("1,2,3", "50,0,10,10", "a,b,c,d", "0,0,inf,9"):
        with pytest.raises(InputError, match="top left"):
            screened(draw, 1, mask)


def test_a_truncated_clip_keeps_its_alarm_and_is_otherwise_inconclusive(tmp_path):
    for draw, decision in ((armed_between(0, 2), "alarm"), (scene, "inconclusive")):
        whole = write(tmp_path / "a.mkv", draw, 8).read_bytes()
        result = rayscreen.load(MODEL, allow_unproven=True).screen(whole[: len(whole) * 2 // 3])
        assert (result.decision, result.rejected) == (decision, False) and "cut off" in result.reason
        assert result.gaps[-1].end_s == result.duration_s == pytest.approx(8, abs=0.3)


def test_brief_faults_of_the_picture_are_no_evidence_against_a_firearm(screened):
    result = screened(lambda time: armed_between(0, 9)(time) // (16 if time % 0.8 > 0.35 else 1), 6)
    assert result.decision == "alarm"


def test_an_unexpected_error_costs_only_its_own_video_and_keeps_its_alerts(tmp_path, monkeypatch, runs):
    paths, exact = [write(tmp_path / f"{name}.mp4", armed_between(0, 9), 4) for name in "ab"], CarrierScreener.examine
    monkeypatch.setattr(CarrierScreener, "examine", lambda *own: 1 / 0 if len(runs) > 7 else exact(*own))
    first, second = rayscreen.screen(MODEL, paths).results
    assert (first.decision, second.decision) == ("alarm", "inconclusive") and "ZeroDivisionError" in first.reason


def test_leaving_a_batch_does_not_wait_for_the_videos_under_way(tmp_path, monkeypatch, runs):
    paths = [write(tmp_path / f"{index}.mp4", scene, seconds) for index, seconds in enumerate((1, 1, 40))]
    seen, before = [], set(threading.enumerate())

    def interrupt_at_second(result):
        if seen.append(result) or len(seen) == 2:
            until(lambda: len(runs) > 8)
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        rayscreen.screen(MODEL, paths, on_result=interrupt_at_second)
    gc.collect()
    assert len(runs) < 60 and not any("ThreadPool" in thread.name for thread in set(threading.enumerate()) - before)


def test_an_unproven_model_does_not_clear_a_real_clip(tmp_path):
    assert "--allow-simulated" in rayscreen.load(MODEL).screen(write(tmp_path / "a.mp4", scene, 2)).reason


def test_a_stream_that_is_short_of_cores_sweeps_for_small_firearms_and_then_follows_them(monkeypatch):
    exact, finer = CarrierScreener.examine, []

    def only_when_finer(self, pixels):
        found, *rest = exact(self, pixels)
        finer.append(bool(self.preprocessor.finer_zooms(pixels)))
        return found if finer[-1] else found[:0], *rest

    monkeypatch.setattr(CarrierScreener, "examine", only_when_finer)
    screener, tracked, counts = rayscreen.load(MODEL), np.zeros((0, 4)), []
    screener.preprocessor = replace(screener.preprocessor, size=100, largest=100)
    detect = FrameDetector(screener, Masks())
    for step in range(16):
        detect.late_s = step / 2
        found, _ = detect(armed_between(3, 6)(step / 2), step / 2, tracked)
        tracked = found.xyxy
        counts.append(len(found))
    assert counts == [0] * 8 + [1] * 4 + [0] * 4 and sum(finer) == 6


def test_assignment_follows_boxes_that_move_less_than_half_the_way_to_their_neighbours():
    rng = np.random.default_rng(4)
    for _ in range(50):
        corners = rng.permutation(100)[:8, None] // [1, 10] % 10 * 100.0
        known, order = np.hstack([corners, corners + 20]), rng.permutation(8)[:6]
        found = known[order] + np.tile(rng.uniform(-30, 30, (6, 2)), 2)
        assert assign(list(known), [25] * 8, found) == {row: column for column, row in enumerate(order)}


@pytest.mark.usefixtures("sent_away")
def test_the_command_takes_photos_and_videos_together_and_writes_each_events_files(cli, tmp_path):
    (folder := tmp_path / "day [1]").mkdir()
    write(folder / "door.mp4", armed_between(3, 11), 12), write(folder / "door.mkv", scene, 2)
    shutil.copy(PHOTO, folder / "door.jpg"), (folder / "broken.mp4").write_bytes(b"\0\0\0\x18ftypisom" + bytes(99))
    command = ("screen", MODEL, folder, "--allow-simulated", "--pictures", folder / "seen", "--out", tmp_path / "a.csv")
    for _ in range(2):  # The second run replaces the first one's files, and does not screen them.
        results = json_lines(cli(*command, "--json", status=3).out)
        assert [result["decision"] for result in results] == ["inconclusive", "clear", "clear", "alarm"]
    assert "cut off" in results[0]["reason"] and "events" not in results[1] and results[2]["events"] == []
    (event,), (*_, row) = results[3]["events"], csv.DictReader((tmp_path / "a.csv").read_text().splitlines())
    assert [float(row[name]) for name in ("start_s", "x1", "person_x1")] == [
        event["start_s"], event["box"][0], event["person_box"][0]
    ]  # fmt: skip
    picture, clip, photo = sorted((folder / "seen").iterdir())
    assert [path.name for path in (picture, clip, photo)] == [
        "door-2.event1.screened.jpg", "door-2.event1.screened.mp4", "door.screened.jpg"
    ]  # fmt: skip
    frames = list(read_frames(clip))
    assert frames[-1].time == pytest.approx(6, abs=0.2) and stat.S_IMODE(clip.stat().st_mode) == 0o600
    assert not len(blobs(frames[0].pixels, FIREARM)) and (frames[-1].pixels > [220, 170, -1]).all(axis=2).sum() > 200

    picture.write_bytes(PHOTO.read_bytes())
    assert "--overwrite" in cli(*command, status=2).err and picture.read_bytes() == PHOTO.read_bytes() and clip.exists()
    assert "COCO" in cli("screen", MODEL, folder, "--out", tmp_path / "a.json", status=2).err
    assert "--mask cannot apply" in cli("screen", MODEL, PHOTO, "--mask", "0,0,9,9", status=2).err
    assert "--duration cannot apply" in cli("screen", MODEL, folder, "--duration", 5, status=2).err


def test_evaluation_counts_events_delays_and_false_alerts(cli, tmp_path):
    (tmp_path / "clear").mkdir()
    write(tmp_path / "found.mp4", armed_between(2, 5), 10), write(tmp_path / "missed.mp4", scene, 10)
    write(tmp_path / "clear/false.mp4", armed_between(1, 3), 10), write(tmp_path / "unlisted.mp4", scene, 1)
    (tmp_path / "events.csv").write_text(
        "\ufeffVideo;Start_s;End_s\r\nfound;0:02;5,0\r\nmissed.mp4;4;6\r\ngone.mp4;;\r\n"
    )
    for _ in range(2):
        command = ("evaluate", MODEL, tmp_path, "--clear", tmp_path / "clear", "--out", tmp_path / "report", "--json")
        metrics = json.loads(cli(*command).out)
    hours = (10 - 6 + 10 - 5 + 10) / 3600
    assert [metrics[key] for key in ("events", "events_found", "false_alerts", "unarmed_clips_alarmed")] == [2, 1, 1, 1]
    assert 0.6 <= metrics["median_time_to_alert_s"] <= 1.1 and metrics["unarmed_hours"] == pytest.approx(hours)
    assert stats.poisson.cdf(1, metrics["false_alerts_per_hour_bound"] * hours) == pytest.approx(0.05)
    assert (metrics["unlabelled"], metrics["without_scan"]) == ([str(tmp_path / "unlisted.mp4")], ["gone.mp4"])
    rows = csv.DictReader((tmp_path / "report/cases.csv").read_text().splitlines())
    assert [row["outcome"] for row in rows] == ["found", "missed", "false alarm"]
    assert "missed.mp4" in (tmp_path / "report/report.html").read_text()


def test_timed_labels_take_the_usual_ways_to_write_a_time_and_name_a_bad_line(tmp_path):
    (table := tmp_path / "events.csv").write_text("video,start_s,end_s\na,1:05.5,01:00:02\na,3s,4\nb,,\n")
    assert read_labels(str(table)) == {"a": [Label(65.5, 3602), Label(3, 4)], "b": []}
    for row in ("a,5,2", "a,,2", "a,soon,9", "a,-1,2", "a,1,inf", ",1,2"):
        table.write_text(f"video,start_s,end_s\n{row}\n")
        with pytest.raises(InputError, match="line 2"):
            read_labels(str(table))
