"""`rayscreen serve` on a real Ray, in the order of a day's work."""

import json
import shutil
import signal
import ssl
import subprocess
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import replace

import psutil
import pytest
from playwright.sync_api import expect

import rayscreen
from browser import browser_page
from rayscreen.artifacts.card import Calibration
from rayscreen.artifacts.folder import ModelFolder
from server import Server
from support import json_lines, until


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return tmp_path_factory.mktemp("served")


@pytest.fixture(scope="module")
def server(models, samples, folder):
    """Over TLS, with the body model behind a link."""
    (folder / "current").symlink_to(models["body"])
    settings = {
        "limits": {"queued_requests": 8},
        "scaling": {"max_replicas": 2, "upscale_delay_s": 1, "downscale_delay_s": 3},
    }
    (folder / "serve.yaml").write_text(json.dumps(settings | models | {"body": str(folder / "current")}))
    make = "openssl req -x509 -newkey rsa:2048 -nodes -subj /CN=test -addext subjectAltName=IP:127.0.0.1"
    subprocess.run([*make.split(), "-keyout", "key", "-out", "cert"], cwd=folder, check=True, capture_output=True)
    options = ("--config", folder / "serve.yaml", "--audit", folder / "audit")
    (folder / "incoming").mkdir()
    options += ("--watch", f"baggage={folder / 'incoming'}")
    tls, trust = (
        ("--tls-cert", folder / "cert", "--tls-key", folder / "key"),
        ssl.create_default_context(cafile=folder / "cert"),
    )
    with Server("serve", *options, *tls, verify=trust) as running:
        yield running


@contextmanager
def load(server, path, clients):
    """Body requests without a pause, whose answers gather in a list."""
    answers, done, data = [], threading.Event(), path.read_bytes()

    def send():
        while not done.is_set():
            answers.append(server.client.post("/v1/screen/body", content=data))

    with ThreadPoolExecutor(clients) as pool:
        sending = [pool.submit(send) for _ in range(clients)]
        try:
            yield answers
        finally:
            done.set()
    for it in sending:
        it.result()


def test_http_gives_what_the_command_line_gives(server, cli, models, samples):
    for lane, files in samples.items():
        for path in files.values():
            wanted, data = json.loads(cli("screen", models[lane], path, "--json").out), path.read_bytes()
            answers = [
                server.client.post(f"/v1/screen/{lane}", content=data).json(),
                server.client.post(f"/v1/screen/{lane}", files={"file": data}).json(),
                server.client.post("/v1/screen", files={lane: data}).json()["results"][0],
            ]
            for answer in answers:
                assert {key: answer[key] for key in wanted} | {"input": str(path)} == wanted


def test_a_client_that_is_still_sending_gets_its_refusal(server):
    assert server.client.post("/v1/screen", content=bytes(2**24), headers={"Authorization": ""}).status_code == 401
    assert server.client.post("/v1/screen/body", content=(bytes(2**20) for _ in range(140))).status_code == 413


def test_a_watched_file_and_a_request_become_cases_that_the_console_draws(server, samples, folder, models):
    shutil.copy(samples["baggage"]["alarm"], folder / "incoming/bag.jpg")
    until(lambda: server.client.get("/v1/decisions?reference=bag.jpg&state=open").json()["decisions"])
    files = {lane: own["alarm"].read_bytes() for lane, own in samples.items()}
    answer = server.client.post("/v1/screen", files=files).json()
    wanted = {lane: rayscreen.load(url).screen(samples[lane]["alarm"]).findings for lane, url in models.items()}
    with browser_page(server.url) as page:
        page.goto(f"{server.url}/#token={server.token}")
        page.locator(f"#queue a[href$='{answer['request_id']}']").click()
        expect(page.locator("#queue [data-lane=carrier] .link")).to_have_count(len(wanted["carrier"]))
        expect(page.locator("#queue [data-lane=baggage] .threat")).to_have_count(len(wanted["baggage"]))
        zones = {int(it.get_attribute("data-zone")) for it in page.locator(".zone.alarm").all()}
        assert zones == {finding.zone for finding in wanted["body"]}
        corners = {float(it.get_attribute("x")) for it in page.locator("[data-lane=baggage] .threat").all()}
        assert corners == {finding.box[0] for finding in wanted["baggage"]}
        assert server.token not in page.url and not page.locator("img, canvas, [data-lane=body] image").count()


def test_replicas_scale_up_under_load_and_down_after_it(server, samples):
    until(lambda: server.running("body-classify") == 1)
    with load(server, samples["body"]["clear"], clients=6) as answers:
        until(lambda: server.running("body-classify") == 2)
    assert server.running("baggage-detect") == 1 and {it.json()["decision"] for it in answers} == {"clear"}
    until(lambda: len(server.replicas("body")) == 1)


def test_a_burst_is_refused_in_part_and_a_killed_replica_clears_nobody(server, samples, folder):
    def killed_at_work() -> bool:
        """A replica that was between requests loses none, and its successor is then killed."""
        earlier = len(answers)
        until(lambda: any(it.status_code == 200 for it in answers[earlier:]))
        for replica in server.replicas("body"):
            replica.kill()
        time.sleep(3)
        return any(it.json().get("decision") == "inconclusive" for it in answers)

    with load(server, samples["body"]["alarm"], clients=12) as answers:
        until(lambda: {it.status_code for it in answers} == {200, 503})
        until(killed_at_work)
    assert server.client.post("/v1/screen/body", content=samples["body"]["alarm"].read_bytes()).json()["findings"]
    answered = {it.json()["request_id"]: it.json()["decision"] for it in answers if it.status_code == 200}
    assert set(answered.values()) == {"alarm", "inconclusive"}
    assert all(it.status_code == 200 or it.headers["Retry-After"] for it in answers)
    logged = {it["request_id"]: it["decision"] for it in json_lines((folder / "audit").read_text())}
    assert dict(list(logged.items())[-1 - len(answered) : -1]) == answered


def test_a_model_is_replaced_and_rolled_back_under_load_with_no_failed_request(server, models, samples, folder):
    old, scan = ModelFolder.open(models["body"]), samples["body"]["alarm"]
    new = ModelFolder.write(str(folder / "new"), replace(old.card, calibration=Calibration(0.7, 0.5)), old.parts())
    wanted = {it.card.id: list(rayscreen.load(it.url).screen(scan).zones) for it in (old, new)}

    def point_at(target):
        (folder / "current").unlink()
        (folder / "current").symlink_to(target)

    with load(server, scan, clients=1) as answers:
        for model in (new, old):
            point_at(model.url)
            assert server.reload()["models"]["body"] == model.card.id
            until(lambda model=model: answers[-1].json()["model"]["id"] == model.card.id)
        point_at(folder)
        server.process.send_signal(signal.SIGHUP)
        until(lambda: "earlier models are still served" in server.stderr())
    assert {it.status_code for it in answers} == {200}
    assert all(it.json()["zones"] == wanted[it.json()["model"]["id"]] for it in answers)


def test_it_stops_cleanly_and_leaves_no_process(server):
    processes = server.processes()
    server.signal_another_thread(signal.SIGINT)
    assert server.process.wait(25) == 0
    expected = ("The stage body-segment gave no", "error:")
    assert [line for line in server.stderr().splitlines() if not line.startswith(expected)] == []
    living = (psutil.STATUS_RUNNING, psutil.STATUS_SLEEPING)
    until(
        lambda: not any(it in processes and it.info["status"] in living for it in psutil.process_iter(["status"])), 20
    )
