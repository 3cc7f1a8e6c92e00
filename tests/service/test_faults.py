"""A real `rayscreen serve` when its clients, its models or its Ray fail it."""

import asyncio
import json
import signal
import socket
import threading
import time
from contextlib import closing, suppress
from dataclasses import replace

import pytest
import uvicorn

import rayscreen
from rayscreen.artifacts.folder import ModelFolder, Part
from rayscreen.service.ray_serve import server as http_server
from server import Server
from support import ROOT, python, until

STORED = ROOT / "tests/released/0.5.0"
BAG = (STORED / "inputs/bag.jpg").read_bytes()


def test_connections_with_no_request_are_closed_and_a_slow_answer_is_not(monkeypatch):
    async def app(scope, receive, send):
        await asyncio.sleep(0.6 if scope["path"] == "/slow" else 0)
        await send({"type": "http.response.start", "status": 401, "headers": [(b"content-length", b"0")]})
        await send({"type": "http.response.body"})

    def answer_until_closed(start, trickle):
        received, deadline = b"", time.monotonic() + 20
        with socket.create_connection(listener.getsockname(), timeout=0.05) as client, suppress(ConnectionError):
            client.sendall(start)
            while True:
                assert time.monotonic() < deadline, f"{start} is still open"
                client.sendall(trickle)
                with suppress(TimeoutError):
                    if not (data := client.recv(999)):
                        break
                    received += data
        return received[9:12]

    for limit in ("FIRST_REQUEST_S", "KEEP_ALIVE_S"):
        monkeypatch.setattr(http_server, limit, 0.3)
    config = uvicorn.Config(app, http=http_server.TimedProtocol, ws="none", lifespan="off", timeout_keep_alive=999)
    server, listener = uvicorn.Server(config), socket.create_server(("127.0.0.1", 0))
    (thread := threading.Thread(target=server.run, args=([listener],))).start()
    try:
        for start, trickle, status in (
            (b"", b"", b""),
            (b"GET / HTTP/1.1\r\nHost: a\r\nX: ", b"x", b""),
            (b"GET / HTTP/1.1\r\nHost: a\r\n\r\nGET / HTTP/1.1\r\nHost: a\r\nX: ", b"x", b"401"),
            (b"POST / HTTP/1.1\r\nHost: a\r\nContent-Length: 99999\r\n\r\n", b"x", b"401"),
            (b"GET /slow HTTP/1.1\r\nHost: a\r\n\r\n", b"", b"401"),
        ):
            assert answer_until_closed(start, trickle) == status
    finally:
        server.should_exit = True
        thread.join()


@pytest.mark.parametrize("lane", ["body", "baggage", "carrier"])
def test_a_card_that_lacks_a_key_that_loading_needs_is_refused_by_name(lane, tmp_path):
    stored, folder, refused = ModelFolder.open(STORED / f"{lane}-model"), str(tmp_path / "model"), 0
    card = vars(stored.card)
    for section in ("config", "preprocessing"):
        for key in card[section]:
            rest = {name: value for name, value in card[section].items() if name != key}
            ModelFolder.write(folder, replace(stored.card, **{section: rest}), stored.parts())
            try:
                rayscreen.load(folder)
            except rayscreen.InputError as error:
                assert key in str(error) and "card.json" in str(error)
                refused += 1
    assert refused >= 2


def test_no_bad_update_ends_the_service_and_one_that_waits_does_not_hold_up_its_end(tmp_path):
    def update(cause, **changes):
        config.write_text(json.dumps(settings | changes))
        server.process.send_signal(signal.SIGHUP)
        until(lambda: cause in server.stderr())
        assert server.client.post("/v1/screen/baggage", content=BAG).json()["model"]["id"] == good.card.id

    good, config = ModelFolder.open(STORED / "baggage-model"), tmp_path / "serve.yaml"
    settings = {"baggage": good.url, "audit": str(tmp_path / "audit"), "scaling": {"cpus": 0.6, "max_replicas": 1}}
    config.write_text(json.dumps(settings))
    lacking = ModelFolder.write(str(tmp_path / "lacking"), replace(good.card, preprocessing={}), good.parts())
    broken = ModelFolder.write(str(tmp_path / "broken"), good.card, {"detector": Part(b"", b"no graph")})
    with Server("serve", "--config", config, RAY_OVERRIDE_RESOURCES='{"CPU": 2}') as server:
        idle = socket.create_connection(("127.0.0.1", server.client.base_url.port), timeout=30)
        update("lacks the key 'classes'", baggage=lacking.url)
        update("a stage could not start", baggage=broken.url)
        with closing(idle), suppress(ConnectionResetError):
            assert idle.recv(1) == b""
        config.write_text(
            json.dumps(settings | {"scaling": {"cpus": 2}})
        )  # which the running replica leaves no room for
        server.process.send_signal(signal.SIGHUP)
        time.sleep(2)
        server.process.terminate()
        assert server.process.wait(25) == 0 and not server.process.stdout.read()


@pytest.mark.parametrize("name", ["raylet", "gcs_server"])
def test_the_death_of_ray_is_named(name, tmp_path):
    program = f"""
        import time
        from support import descendants_named
        from rayscreen.engine.ray import cluster
        with cluster.connection():
            descendants_named("{name}")[0].kill()
            time.sleep(30)
    """
    assert python(program, tmp_path, status=2).stderr.startswith(f"error: Ray's {name} has died")
