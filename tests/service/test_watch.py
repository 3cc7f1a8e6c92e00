"""Watched folders, and what outlives a service that is killed."""

import json
import os
import shutil
import signal
import subprocess
import sys
import threading
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress

import httpx
import numpy as np
import psutil
import pytest

from in_process import BAG, CLEAR_BAG, MODELS, TOKEN, client_of, serving
from rayscreen.service import watch
from rayscreen.service.config import ServiceConfig
from rayscreen.service.review.store import Query, ReviewStore
from support import BIN, ROOT, environment, free_port, json_lines, until


@pytest.fixture
def incoming(tmp_path, monkeypatch):
    monkeypatch.setattr(watch, "SETTLE_S", 0.1)
    (folder := tmp_path / "lane-3").mkdir()
    return folder


def decided(client) -> list[tuple[str, str]]:
    return sorted((it["reference"], it["decision"]) for it in client.get("/v1/decisions").json()["decisions"])


def after_a_round(client, incoming, name) -> list[tuple[str, str]]:
    """The other decisions, once a later file has had its own."""
    shutil.copy(CLEAR_BAG, incoming / f"~{name}.jpg")
    until(lambda: (f"~{name}.jpg", "clear") in decided(client), 30)
    return [decision for decision in decided(client) if not decision[0].startswith("~")]


def test_a_file_is_screened_once_it_is_whole_however_it_is_written(incoming, tmp_path, monkeypatch):
    monkeypatch.setattr(watch, "PATIENCE_S", 9999)
    data, setting = BAG.read_bytes(), {"watch": [f"baggage={incoming}"]}
    (incoming / "day").mkdir()
    with serving(tmp_path, **setting) as client, (incoming / "open.jpg").open("wb", buffering=0) as held:
        held.write(CLEAR_BAG.read_bytes() if sys.platform == "linux" else b"")  # It could be read, but is not final.
        for name in ("appended.jpg", "renamed.jpg.part", ".hidden.jpg"):
            (incoming / name).write_bytes(data[:5000])
        for name in ("empty.jpg", "Thumbs.db", "day/bag.xml", "labels.csv"):
            (incoming / name).touch()
        assert after_a_round(client, incoming, 1) == after_a_round(client, incoming, 2) == []
        for name in ("appended.jpg", "renamed.jpg.part"):
            with (incoming / name).open("ab") as file:
                file.write(data[5000:])
        (incoming / "renamed.jpg.part").rename(incoming / "day/renamed.jpg")
        (incoming / "empty.jpg").write_bytes(data)
        held.truncate(held.seek(0))
        held.write(data)
        held.close()
        wanted = [(name, "alarm") for name in ("appended.jpg", "day/renamed.jpg", "empty.jpg", "open.jpg")]
        until(lambda: len(decided(client)) >= 6, 30)
        assert after_a_round(client, incoming, 3) == wanted
        assert {it["source"] for it in client.get("/v1/decisions").json()["decisions"]} == {"lane-3"}

    for file in tmp_path.glob("audit-review/store.sqlite*"):
        file.unlink()
    (tmp_path / "audit.jsonl").rename(tmp_path / "audit.jsonl.1")
    (incoming / "open.jpg").touch()
    shutil.copy(CLEAR_BAG, incoming / "empty.jpg")  # A scanner may use a name again.
    with serving(tmp_path, **setting) as client:
        until(lambda: ("empty.jpg", "clear") in decided(client), 30)
        assert after_a_round(client, incoming, 4) == sorted([*wanted, ("empty.jpg", "clear")])


def test_a_file_that_stays_unreadable_is_a_case_and_a_lost_folder_makes_the_service_unready(
    incoming, tmp_path, monkeypatch
):
    monkeypatch.setattr(watch, "PATIENCE_S", 0.3)
    (incoming / "cut.jpg").write_bytes(BAG.read_bytes()[:5000])
    (incoming / "huge.jpg").write_bytes(bytes(10**5 + 1))
    shutil.copy(BAG, incoming / os.fsdecode(b"\xff.jpg"))
    with serving(tmp_path, watch=[f"baggage={incoming}"], limits={"request_bytes": 10**5}) as client:
        until(lambda: len(decided(client)) == 3, 30)
        wanted = [("\\udcff.jpg", "alarm"), ("cut.jpg", "inconclusive"), ("huge.jpg", "inconclusive")]
        assert "over the limit of 100,000" in client.get("/v1/decisions?reference=huge.jpg").text
        incoming.rename(away := tmp_path / "away")
        until(lambda: "cannot be watched" in client.get("/healthz").text, 30)
        away.rename(incoming)
        (incoming / "loop.jpg").symlink_to("loop.jpg")  # What cannot be listed is told, and holds up nothing else.
        assert after_a_round(client, incoming, 1) == wanted and client.get("/healthz").status_code == 503
        (incoming / "loop.jpg").unlink()
        until(lambda: client.get("/healthz").status_code == 200, 30)


@pytest.mark.parametrize(
    ("count", "kills", "on_ray"), [(80, 3, False), pytest.param(2000, 10, True, marks=pytest.mark.slow)]
)
def test_kills_at_random_moments_lose_and_repeat_nothing(incoming, tmp_path, count, kills, on_ray):
    """Half of the inputs are files, and half are requests that are sent again until they are answered."""
    rng, port, log, done = np.random.default_rng(0), free_port(), tmp_path / "audit.jsonl", threading.Event()
    settings = {"baggage": MODELS["baggage"], "audit": str(log), "watch": [f"baggage={incoming}"]}
    (config := tmp_path / "serve.yaml").write_text(json.dumps(settings))
    command = [sys.executable, ROOT / "tests/in_process.py", port, json.dumps(settings)]
    command = [BIN / "rayscreen", "serve", "--config", config, "--port", port] if on_ray else command
    answers, verdicts = {}, {}

    def answered(path, **request):
        while not done.is_set():
            with suppress(httpx.TransportError):
                if (answer := client.post(path, **request)).status_code != 503:
                    return answer
            time.sleep(0.1)
        raise TimeoutError

    def send(number):
        data, name = (BAG if number % 3 else CLEAR_BAG).read_bytes(), f"{number}.jpg"
        (incoming / name).write_bytes(data)
        headers = {"Idempotency-Key": str(number), "X-Reference": str(number)}
        answers[str(number)] = request_id = answered("/v1/screen/baggage", content=data, headers=headers).json()[
            "request_id"
        ]
        if number % 3 == 1:  # A 409 says that an earlier try was logged, and only its answer was lost.
            given = answered(f"/v1/decisions/{request_id}/verdict", json={"verdict": "threat", "note": name})
            verdicts[request_id] = name if given.status_code in (200, 409) else None

    def decisions_logged():
        return log.read_text().count('"event": "decision"') if log.exists() else 0

    with client_of(port) as client, ThreadPoolExecutor(3) as pool:
        sending = [pool.submit(send, number) for number in range(count // 2)]
        try:
            for moment in [*sorted(rng.choice(np.arange(1, count * 4 // 5), kills, replace=False)), count]:
                variables, least = environment(RAYSCREEN_TOKEN=TOKEN), min(max(moment, decisions_logged() + 1), count)
                with subprocess.Popen(list(map(str, command)), env=variables, start_new_session=True) as process:
                    try:
                        until(lambda least=least: decisions_logged() >= least, 600)
                        time.sleep(rng.uniform(0, 0.1))
                        if moment == count:
                            assert [future.result(60) for future in sending]
                            time.sleep(2)  # in which no file may be screened again
                    finally:
                        family = psutil.Process(process.pid).children(recursive=True)
                        process.kill()
                        for child in family:
                            with suppress(psutil.Error):
                                child.send_signal(signal.SIGKILL)
        finally:
            done.set()

    entries, store = json_lines(log.read_text()), ReviewStore.of(ServiceConfig(audit=str(log)))
    decisions = [entry for entry in entries if entry["event"] == "decision"]
    names = [f"{number}{ending}" for number in range(count // 2) for ending in ("", ".jpg")]
    assert Counter(entry["reference"] for entry in decisions) == Counter(names)
    assert all(
        entry["decision"] == ("alarm" if int(entry["reference"].partition(".")[0]) % 3 else "clear")
        for entry in decisions
    )
    assert answers.items() <= {entry["reference"]: entry["request_id"] for entry in decisions}.items()
    assert sorted(verdicts.items()) == sorted(
        (it["request_id"], it["note"]) for it in entries if it["event"] == "verdict"
    )
    cases = store.find(Query(limit=2 * count))
    stored = [entry for case in cases for entry in (case.record, case.verdict) if entry]
    assert sorted(map(json.dumps, stored)) == sorted(map(json.dumps, entries))
    awaiting = {entry["request_id"] for entry in decisions if entry["decision"] == "alarm"} - verdicts.keys()
    assert awaiting == {case.request_id for case in cases if case.state == "open"} == set(store.images.request_ids())
