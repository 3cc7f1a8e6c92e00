"""Streams from a real RTSP server, through `screen` and through the service."""

import json
import os
import signal
import threading
import time

import pytest
from playwright.sync_api import expect

import rayscreen
from browser import browser_page
from cameras import FIREARM, PASSWORD, RtspServer, armed_between, blobs, scene, use_exact_detector, write
from in_process import MODELS, TOKEN, serving
from rayscreen.io.images import read_picture
from rayscreen.lanes.carrier.screener import CarrierScreener
from rayscreen.lanes.carrier.video import clip, monitor
from rayscreen.service import cameras
from rayscreen.service.config import ServiceConfig
from rayscreen.service.review.store import ReviewStore
from support import free_port, json_lines, until

MODEL = MODELS["carrier"]
SECRET = PASSWORD[:4]  # It is the same when the password is escaped.


@pytest.fixture(autouse=True)
def runs(monkeypatch):
    return use_exact_detector(monkeypatch)


@pytest.fixture(scope="module")
def clips(tmp_path_factory):
    folder, options = tmp_path_factory.mktemp("clips"), {"options": {"bf": 0}}
    drawn = {"quiet": (scene, 4), "armed": (armed_between(0, 3), 3)}
    return {name: write(folder / f"{name}.mp4", *own, **options) for name, own in drawn.items()}


@pytest.fixture
def server(tmp_path):
    with RtspServer(tmp_path) as server:
        yield server


def test_a_stream_is_reconnected_and_the_gap_is_reported(server, clips, tmp_path, cli, runs):
    playing = ["quiet"]
    url = server.publish("door", lambda: clips[playing[0]])
    clear = rayscreen.load(MODEL, allow_unproven=True).screen_video(url, duration=2)
    assert clear.decision == "clear" and clear.plot().size == (320, 192) and SECRET not in repr(clear)

    def restart():
        until(lambda: len(runs) > 3)
        server.stop()
        playing[0] = "armed"
        time.sleep(3.5)
        server.start()

    runs.clear()
    (timer := threading.Thread(target=restart)).start()
    printed = cli("screen", MODEL, url, "--duration", 11, "--json", "--pictures", tmp_path / "seen")
    timer.join()
    ((result,), name) = json_lines(printed.out), f"rtsp://127.0.0.1:{server.port}/door"
    (gap,) = result["gaps"]
    assert (result["input"], result["decision"]) == (name, "alarm") and "is not connected" in gap["reason"]
    assert 3.5 <= gap["end_s"] - gap["start_s"] < 8.5 and result["events"][0]["alert_s"] > gap["end_s"]
    assert f"alert         {name}" in printed.err and len(list((tmp_path / "seen").iterdir())) >= 2
    assert SECRET not in printed.out + printed.err + "".join(os.listdir(tmp_path / "seen"))


def test_a_stream_that_cannot_be_opened_says_why_without_its_password(server, clips, cli):
    server.publish("door", lambda: clips["quiet"])
    closed = f"rtsp://guard:{PASSWORD}@127.0.0.1:{free_port()}/door"
    causes = {server.url("door", PASSWORD + "x"): "password", server.url("hall"): "no stream", closed: "refused"}
    printed = cli("screen", MODEL, *causes, "--json", status=3)
    assert all(
        cause in result["reason"] for result, cause in zip(json_lines(printed.out), causes.values(), strict=True)
    )
    texts = [printed.out, printed.err, *cli("screen", MODELS["baggage"], closed, status=2)]
    texts += [repr(rayscreen.load(MODELS[lane]).screen(closed)) for lane in MODELS]
    assert SECRET not in "".join(texts)


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
def test_a_signal_ends_every_watch_with_its_result(server, clips, cli, monkeypatch, number):
    urls = [server.publish(name, lambda name=name: clips[name]) for name in ("armed", "quiet")]
    monkeypatch.setattr("rayscreen.cli.screening.warn", lambda line: "alert" in line and os.kill(os.getpid(), number))
    armed, quiet = json_lines(cli("screen", MODEL, *urls, "--json", "--allow-unproven").out)
    assert armed["decision"] == "alarm" and quiet["events"] == []


def test_a_watch_ends_when_its_stream_has_long_been_gone(server, clips, monkeypatch):
    url = server.publish("door", lambda: clips["armed"])
    monkeypatch.setattr(clip, "PATIENCE_S", 3)
    result = rayscreen.load(MODEL).screen_video(url, on_alert=lambda *_: server.stop())
    assert result.decision == "alarm" and result.gaps[-1].end_s == result.duration_s


def test_a_slow_detector_samples_less_often_and_says_so_but_stays_in_the_present(server, clips, monkeypatch, capsys):
    exact, sent, seen = CarrierScreener.examine, [], []

    def slow(self, pixels):
        seen.extend([time.monotonic()] if len(blobs(pixels, FIREARM)) else [])
        time.sleep(0.8)
        return exact(self, pixels)

    monkeypatch.setattr(CarrierScreener, "examine", slow)
    order = iter(["quiet", "quiet", *["armed"] * 99])
    url = server.publish("door", lambda: clips[next(order)], lambda _: sent.append(time.monotonic()))
    result = rayscreen.load(MODEL).screen_video(url, duration=10)
    assert "sampling has slowed" in capsys.readouterr().err and result.frames_screened <= 14
    assert result.decision == "alarm" and seen[0] - sent[2] < 2, "a backlog would have been over 10 s by then"


def test_a_cameras_alerts_and_gaps_reach_the_log_the_queue_and_the_console(
    server, clips, tmp_path, monkeypatch, caplog
):
    monkeypatch.setattr(cameras, "CASE_AFTER_S", 2)
    monkeypatch.setattr(monitor, "HOLD_S", 1)
    order, port = iter(["quiet", "armed", *["quiet"] * 999]), free_port()
    url = server.publish("door", lambda: clips[next(order)])
    settings = {
        "carrier": MODEL,
        "allow_unproven": True,
        "camera": [f"<b>door={url}"],
        "mask": ["<b>door=300,0,320,20"],
    }
    with serving(tmp_path, port, **settings) as client:

        def cases():
            return client.get("/v1/decisions?state=open&order=oldest").json()["decisions"]

        def camera():
            return client.get("/v1/cameras").json()["cameras"][0]

        (alarm,) = until(cases, 30)
        assert (alarm["decision"], alarm["source"]) == ("alarm", "<b>door")
        (finding,), image = alarm["results"][0]["findings"], client.get(f"/v1/decisions/{alarm['request_id']}/images/0")
        pixels = read_picture(image.content).pixels
        assert blobs(pixels, FIREARM)[0] == pytest.approx(finding["box"], abs=2) and pixels[:16, 304:].max() < 20
        until(lambda: '"kind": "event"' in (tmp_path / "audit.jsonl").read_text(), 30)
        assert camera()["state"] == "screening" and camera()["alerts"] == 1

        with browser_page(origin := f"http://127.0.0.1:{port}") as page:
            page.goto(f"{origin}/#token={TOKEN}")
            expect(page.locator("#queue .case")).to_contain_text("Alert a guard.")
            for _ in range(2):  # The second gap opens no case, since the first one's is still open.
                server.stop()
                expect(page.locator("#cameras")).to_contain_text("The camera <b>door is not being screened")
                until(lambda: len(cases()) == 2, 30)
                server.start()
                until(lambda: camera()["state"] == "screening", 30)
                expect(page.locator("#cameras")).to_be_hidden()
        assert [case["decision"] for case in cases()] == ["alarm", "inconclusive"] and camera()["unscreened_s"] > 3
        assert "watched another way" in (gap_case := cases()[1])["results"][0]["advice"]
        assert client.get("/v1/drift").json() == {"drift": []}
        answers = [client.get(path).text for path in ("/v1/decisions", "/v1/cameras", "/metrics", "/healthz")]
        assert 'rayscreen_camera{camera="<b>door",measure="screening"} 1.0' in answers[2]
    log = (tmp_path / "audit.jsonl").read_text()
    event, gap, *_, watch = (entry for entry in map(json.loads, log.splitlines()) if entry["event"] == "span")
    assert (event["request_id"], gap["request_id"], watch["kind"]) == (
        alarm["request_id"],
        gap_case["request_id"],
        "watch",
    )
    assert watch["start"] < event["start"] < event["end"] < gap["end"] < watch["end"] and event["finding"]["person_box"]
    assert SECRET not in log + caplog.text + "".join(answers)
    rebuilt = ReviewStore.of(ServiceConfig(audit=str(tmp_path / "audit.jsonl"), store=str(tmp_path / "again")))
    assert rebuilt.count_open() == 2


def test_a_possible_firearm_that_lies_in_a_cameras_view_opens_one_case_with_its_picture(server, tmp_path):
    lying = write(tmp_path / "lying.mp4", lambda time: scene(time, (100, 50)), 4, options={"bf": 0})
    camera = {"door": server.publish("door", lambda: lying)}
    with serving(tmp_path, carrier=MODEL, allow_unproven=True, camera=camera) as client:
        until(lambda: client.get("/v1/decisions").json()["open"], 30)
        time.sleep(1.5)
        (case,) = client.get("/v1/decisions").json()["decisions"]
        assert (
            case["decision"] == "inconclusive" and "does not move" in case["reasons"][0] and case["results"][0]["image"]
        )


def test_an_unproven_model_or_a_failing_one_opens_a_case(server, clips, tmp_path, monkeypatch):
    monkeypatch.setattr(cameras, "_RESTART_S", 0.1)
    monkeypatch.setattr(CarrierScreener, "examine", lambda *_: 1 / 0)
    with serving(tmp_path, carrier=MODEL, camera={"door": server.publish("door", lambda: clips["quiet"])}) as client:
        until(lambda: client.get("/v1/decisions").json()["open"] == 2, 30)
        failed, unproven = (case["reasons"][0] for case in client.get("/v1/decisions").json()["decisions"])
        assert "--allow-simulated" in unproven and "ZeroDivisionError" in failed


def test_no_mistake_in_naming_a_camera_shows_its_password(cli, tmp_path):
    url, serve = f"rtsp://guard:{PASSWORD}@127.0.0.1:1/a?x=1", ("serve", "--audit", tmp_path / "audit.jsonl")
    mistakes = [[url], [f"={url}"], [f"a=http{url[4:]}"], [f"a={url}", "--camera", f"a={url}"], [f"a={url}/@"]]
    errors = [cli(*serve, "--carrier", MODEL, "--camera", *words, status=2).err for words in mistakes]
    errors.append(cli(*serve, "--baggage", MODELS["baggage"], "--camera", f"a={url}", status=2).err)
    errors.append(cli(*serve, "--carrier", MODEL, "--camera", f"a={url}", "--mask", "b=0,0,9,9", status=2).err)
    for text in (f"camera: [{{a: '{url}'}}]", f"camera: ['a={url}", f"camera:\n - a: b: {url}"):
        (tmp_path / "config.yaml").write_text(text)
        errors.append(cli(*serve, "--carrier", MODEL, "--config", tmp_path / "config.yaml", status=2).err)
    assert all(error.startswith("error:") and SECRET not in error for error in errors), errors
