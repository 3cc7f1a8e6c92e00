"""The whole service but for Ray: the real routes and stages, in this process, where faults can be staged."""

import asyncio
import hashlib
import io
import json
import os
import resource
import shutil
import signal
import socket
import tempfile
from concurrent.futures import ThreadPoolExecutor
from itertools import product
from types import SimpleNamespace

import numpy as np
import pytest
from fastapi.testclient import TestClient
from PIL import Image
from prometheus_client.parser import text_string_to_metric_families
from pydantic import TypeAdapter

import rayscreen
from in_process import Here, workers_of
from rayscreen.errors import InputError
from rayscreen.service import schema
from rayscreen.service.config import ServiceConfig
from rayscreen.service.context import ServiceContext
from rayscreen.service.handler import RequestHandler
from rayscreen.service.routes import create_app
from rayscreen.service.stage import Failed
from support import dicos_bytes, json_lines, until

LANES = ("body", "baggage", "carrier")
STAGES = ("body-segment", "body-classify", "baggage-detect", "carrier-firearms", "carrier-pairs")


@pytest.fixture(scope="module")
def workers(models, tmp_path_factory):
    context = ServiceContext.open(ServiceConfig(models, audit=str(tmp_path_factory.mktemp("audit") / "log")), "secret")
    return workers_of(context)


@pytest.fixture
def stages(workers):
    return Here(workers)


@pytest.fixture
def audit(tmp_path):
    return tmp_path / "audit.jsonl"


@pytest.fixture
def serve(models, stages, audit):
    def client(**changes):
        context = ServiceContext.open(ServiceConfig(models, audit=str(audit)).changed(changes), "secret")
        return TestClient(create_app(RequestHandler(context, stages)), headers={"Authorization": "Bearer secret"})

    return client


@pytest.fixture
def parts(samples):
    """A form from a decision for each lane; any other word is sent as the file's contents."""

    def form(**kinds):
        return [
            (lane, (f"{kind}.file", samples[lane][kind].read_bytes() if kind in samples[lane] else kind.encode()))
            for lane, listed in kinds.items()
            for kind in ([listed] if isinstance(listed, str) else listed or [])
        ]

    return form


def test_any_alarm_is_an_alarm_and_only_a_whole_clear_passenger_is_clear(serve, parts, audit):
    client, answers = serve(), []
    for kinds in product(("clear", "alarm", "garbage", None), repeat=3):
        if any(kinds):
            answers.append(answer := client.post("/v1/screen", files=parts(**dict(zip(LANES, kinds)))).json())
            wanted = "alarm" if "alarm" in kinds else "clear" if set(kinds) == {"clear"} else "inconclusive"
            assert answer["decision"] == wanted and TypeAdapter(schema.Passenger).validate_python(answer)
            blamed = {reason.split(":")[0] for reason in answer["reasons"]}
            assert blamed == {lane for lane, kind in zip(LANES, kinds) if kind != "clear"}
    logged = json_lines(audit.read_text())
    assert [(it["request_id"], it["decision"]) for it in logged] == [
        (it["request_id"], it["decision"]) for it in answers
    ]


def test_optional_lanes_unserved_lanes_and_several_bags(serve, parts):
    client = serve(carrier=None, optional=["baggage"])

    def screen(**kinds):
        return client.post("/v1/screen", files=parts(**kinds)).json()

    assert screen(body="clear")["decision"] == "clear"
    assert screen(baggage="clear")["reasons"] == ["body: no part was sent"]
    assert screen(body="clear", baggage="")["decision"] == "inconclusive"
    unserved = screen(body="clear", carrier="alarm")
    assert (unserved["decision"], unserved["results"][1]["model"]) == ("inconclusive", None)
    bags = screen(body="clear", baggage=["clear", "alarm", "garbage"])
    assert [it["decision"] for it in bags["results"]] == ["clear", "clear", "alarm", "inconclusive"]
    assert bags["reasons"][0].startswith("baggage 2:") and bags["reasons"][-1].startswith("baggage 3:")
    assert client.post("/v1/screen/carrier", content=b"photo").status_code == 404


async def crash():
    raise ConnectionError


async def hang():
    await asyncio.Event().wait()


@pytest.mark.parametrize("stage", STAGES)
@pytest.mark.parametrize(("fault", "cause"), [(crash, "crashed"), (hang, "timed out")])
def test_a_failed_stage_is_never_clear_and_never_loses_an_alarm(serve, stages, samples, stage, fault, cause):
    lane, stages.before[stage] = stage.split("-")[0], fault
    found = stage == "carrier-pairs"  # by then the firearm has been found
    data = samples[lane]["alarm" if found else "clear"].read_bytes()
    result = serve(limits={"screening_s": 1}).post(f"/v1/screen/{lane}", content=data).json()
    assert result["decision"] == ("alarm" if found else "inconclusive") and cause in result["reason"]


def test_an_item_that_raises_spares_its_batch_and_each_item_gets_its_own_model(workers, models, samples, audit):
    usual, lenient = (
        ServiceContext.open(ServiceConfig({"body": models["body"]}, audit=str(audit), allow_simulated=it), "t").pickled[
            "body"
        ]
        for it in (False, True)
    )
    unmarked = rayscreen.read_scan(samples["body"]["clear"]).frames
    (item,) = workers["body-segment"].run([(usual, unmarked)])
    done = workers["body-classify"].run([(usual, item), (usual, "no crops"), (lenient, item), (usual, item)])
    assert isinstance(done.pop(1), Failed) and [it.decision for it in done] == ["inconclusive", "clear", "inconclusive"]


FORM = {"content-type": "multipart/form-data; boundary=b"}


@pytest.mark.parametrize(
    ("route", "request_", "cause"),
    [
        ("", {}, "multipart/form-data"),
        ("", {"content": b"", "headers": FORM}, "empty"),
        ("", {"content": b"--b--\r\n", "headers": FORM}, "no file"),
        ("", {"files": {"reference": (None, "only")}}, "no file"),
        ("", {"files": {"bag": b"x"}}, "unknown part 'bag'"),
        ("", {"files": [("body", b"x")] * 2}, "2 body parts"),
        ("", {"files": [("baggage", b"x")] * 33}, "33 baggage parts"),
        ("", {"files": [("baggage", b"x")] * 5000}, "over 36 parts"),
        (
            "",
            {"content": b'--b\r\nContent-Disposition: form-data; name="body"\r\n\r\ncut', "headers": FORM},
            "not whole",
        ),
        ("", {"content": b"x", "headers": {"content-type": "multipart/form-data"}}, "multipart/form-data"),
        ("?reference=a", {"files": {"body": b"x", "reference": (None, "b")}}, "several references"),
        ("/body?reference=" + "a" * 201, {"content": b"x"}, "200 characters"),
        ("/body", {}, "no file"),
        ("/body?threshold=0.9", {"content": b"x"}, "unknown query parameter 'threshold'"),
        ("?reference=a&refrence=b", {"files": {"body": b"x"}}, "unknown query parameter 'refrence'"),
        ("/body", {"files": {"baggage": b"x"}}, "not a baggage part"),
        ("/baggage", {"files": [("file", b"x")] * 2}, "one file"),
    ],
)
def test_a_bad_request_gets_422_with_its_cause_and_no_record(serve, audit, route, request_, cause):
    answer = serve().post(f"/v1/screen{route}", **request_)
    assert answer.status_code == 422 and cause in answer.json()["detail"] and audit.read_text() == ""


@pytest.mark.parametrize(
    ("lane", "data", "cause"),
    [
        ("body", b"x" * 1000, "not a TSA scan"),
        ("baggage", b"", "is empty"),
        ("carrier", b"version https://git-lfs", "Git LFS"),
    ],
)
def test_an_unreadable_file_gets_422_and_a_record(serve, audit, lane, data, cause):
    answer = serve().post(f"/v1/screen/{lane}?reference=7", files={"file": ("a.png", data)})
    (record,) = json_lines(audit.read_text())
    assert answer.status_code == 422 and answer.json()["detail"].startswith("a.png: ") and cause in answer.text
    assert (record["request_id"], record["reference"]) == (answer.headers["X-Request-Id"], "7")
    assert record["decision"] == "inconclusive" and cause in record["reasons"][0] and "a.png" not in str(record)


@pytest.mark.parametrize(
    "header", [None, "", "Bearer", "Bearer wrong", "Bearer secret2", "Basic secret", b"Bearer \xe9"]
)
def test_all_but_the_public_pages_need_the_token(serve, header):
    client = serve()
    del client.headers["Authorization"]
    headers = {} if header is None else {"Authorization": header}
    guarded = [(verb, path) for path, verbs in client.get("/openapi.json").json()["paths"].items() for verb in verbs]
    guarded.remove(("get", "/healthz"))
    assert len(guarded) == 14
    for verb, path in guarded:
        assert client.request(verb, path, headers=headers).status_code == 401
    assert {client.get(path).status_code for path in ("/", "/docs", "/healthz", "/layout.json")} == {200}


def test_limits_on_bytes_and_pixels(serve):
    client = serve(limits={"request_bytes": 50_000, "pixels": 10_000})
    assert client.post("/v1/screen/body", content=b"x" * 50_001).status_code == 413
    assert client.post("/v1/screen/body", content=iter([b"x" * 30_000] * 2)).status_code == 413  # no length declared
    assert client.post("/v1/screen", files={"body": b"x" * 50_000}).status_code == 413
    Image.new("L", (101, 100)).save(png := io.BytesIO(), "PNG")
    for data in (png.getvalue(), dicos_bytes(np.zeros((100, 101), "u2"))):
        answer = client.post("/v1/screen/baggage", content=data)
        assert answer.status_code == 422 and "limit of 10,000" in answer.json()["detail"]
    assert measured(client)["rayscreen_queued_bytes"] == 0


def test_an_upload_that_stalls_gives_its_place_back(serve):
    async def stalled(app):
        answers, headers = [], [(b"authorization", b"Bearer secret")]

        async def send(message):
            answers.append(message)

        await app(
            {"type": "http", "method": "POST", "path": "/v1/screen/body", "query_string": b"", "headers": headers},
            hang,
            send,
        )
        return answers[0]["status"]

    client = serve(limits={"upload_s": 0.05})
    assert asyncio.run(stalled(client.app)) == 408 and measured(client)["rayscreen_queued_requests"] == 0


def test_uploads_that_stall_keep_nobody_out_and_are_soon_cut_off(serve, samples, monkeypatch):
    async def post(app, length, receive):
        answers, headers = [], [(b"authorization", b"Bearer secret"), (b"content-length", b"%d" % length)]

        async def send(message):
            answers.append(message)

        await app(
            {"type": "http", "method": "POST", "path": "/v1/screen/baggage", "query_string": b"", "headers": headers},
            receive,
            send,
        )
        return answers[0]["status"]

    async def whole():
        return {"type": "http.request", "body": data}

    async def run(app):
        stalled = [asyncio.create_task(post(app, 2**27, hang)) for _ in range(40)]
        await asyncio.sleep(0.1)
        return await post(app, len(data), whole), set(await asyncio.gather(*stalled))

    data = samples["baggage"]["clear"].read_bytes()
    monkeypatch.setattr("rayscreen.service.uploads.MOST_SILENT_S", 1)
    assert asyncio.run(run(serve(limits={"upload_s": 9999}).app)) == (200, {408})


@pytest.mark.parametrize("fault", ["full", "gone"])
def test_a_log_that_cannot_be_written_makes_the_service_unready_until_it_can(serve, audit, monkeypatch, fault):
    client = serve()
    with monkeypatch.context() as patch:
        if fault == "full":
            patch.setattr(os, "fstatvfs", lambda _: SimpleNamespace(f_blocks=100, f_bavail=0, f_frsize=4096))
        else:
            audit.unlink()
            audit.mkdir()
        answer = client.get("/healthz")
    assert answer.status_code == 503 and "audit log" in answer.text
    shutil.rmtree(audit, ignore_errors=True)
    until(lambda: client.get("/healthz").status_code == 200, 10)


def measured(client):
    families = text_string_to_metric_families(client.get("/metrics").text)
    return {" ".join([it.name, *it.labels.values()]): it.value for family in families for it in family.samples}


@pytest.mark.parametrize("bound", ["requests", "bytes"])
def test_a_full_queue_answers_503_and_the_metrics_show_it(serve, stages, samples, bound):
    data, gate = samples["baggage"]["clear"].read_bytes(), asyncio.Event()
    stages.before["baggage-detect"] = gate.wait
    limits = (
        {"queued_requests": 2}
        if bound == "requests"
        else dict.fromkeys(["request_bytes", "queued_bytes"], 2 * len(data))
    )
    with serve(limits=limits) as client, ThreadPoolExecutor() as pool:
        waiting = [pool.submit(client.post, "/v1/screen/baggage", content=data) for _ in range(2)]
        until(lambda: measured(client).get("rayscreen_stage_queue baggage-detect") == 2)
        refused = client.post("/v1/screen/baggage", content=data)
        client.portal.call(gate.set)
        assert (refused.status_code, refused.headers["Retry-After"]) == (503, "1")
        assert [it.result().json()["decision"] for it in waiting] == ["clear"] * 2
        after = measured(client)
    assert (
        after["rayscreen_decisions_total clear baggage"]
        == after["rayscreen_request_seconds_count /v1/screen/baggage 200"]
        == 2
    )
    assert after["rayscreen_queued_requests"] == after["rayscreen_stage_queue baggage-detect"] == 0


def test_readiness_and_model_cards(serve, stages, models, scans):
    client = serve()
    cards = client.get("/v1/models")
    assert {lane: it["id"] for lane, it in cards.json().items()} == {
        lane: rayscreen.load(url).model.card.id for lane, url in models.items()
    }
    assert not any(scan.stem in cards.text for scan in scans.glob("*.aps"))
    stages.down.add("body-classify")
    assert client.get("/healthz").status_code == 503 and "body-classify" in client.get("/healthz").text


def test_a_record_has_what_an_auditor_needs_and_no_upload_is_spooled_to_disk(serve, parts, audit, monkeypatch):
    client, form, reference = serve(), parts(body="alarm", baggage="alarm", carrier="alarm"), 'lane "3"\n=1+1 é'
    monkeypatch.setattr(tempfile, "tempdir", "/nowhere")
    answer = client.post("/v1/screen", files=[*form, ("reference", (None, reference))]).json()
    (record,) = json_lines(text := audit.read_text())
    assert (record["request_id"], record["reference"], record["format_version"]) == (answer["request_id"], reference, 2)
    for logged, result, (_, (name, data)) in zip(record["results"], answer["results"], form, strict=True):
        assert logged.pop("sha256") == hashlib.sha256(data).hexdigest() and logged.pop("bytes") == len(data)
        assert logged.pop("statistics")["score"] == pytest.approx(
            max(it["score"] for it in result["findings"]), abs=1e-4
        )
        assert logged | {"input": name} == result and result["findings"] and name not in text
    assert len(text) < 8000 and audit.stat().st_mode & 0o777 == 0o600


def test_a_decision_that_cannot_be_logged_is_withheld_and_leaves_the_log_whole(serve, samples, audit):
    client, data = serve(), samples["baggage"]["clear"].read_bytes()

    def screen():
        return client.post("/v1/screen/baggage", content=data)

    first, limits = screen().json(), resource.getrlimit(resource.RLIMIT_FSIZE)
    handler = signal.signal(signal.SIGXFSZ, signal.SIG_IGN)
    resource.setrlimit(resource.RLIMIT_FSIZE, (audit.stat().st_size + 50, limits[1]))  # the disk fills in mid-record
    try:
        refused = screen()
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
        signal.signal(signal.SIGXFSZ, handler)
    assert refused.status_code == 503 and refused.headers["Retry-After"] and "clear" not in refused.text
    assert "audit log" in client.get("/healthz").text
    second = screen().json()
    assert client.get("/healthz").status_code == 200
    assert [it["request_id"] for it in json_lines(audit.read_text())] == [first["request_id"], second["request_id"]]

    os.truncate(audit, audit.stat().st_size - 9)  # as a power cut would leave it
    third = serve().post("/v1/screen/baggage", content=data).json()
    assert json.loads(audit.read_text().splitlines()[2])["request_id"] == third["request_id"]
    audit.rename(audit.with_suffix(".1"))
    assert [screen().json()["request_id"]] == [it["request_id"] for it in json_lines(audit.read_text())]


def test_what_could_not_work_is_refused_before_anything_starts(cli, models, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    damaged = shutil.copytree(models["baggage"], tmp_path / "damaged", ignore=shutil.ignore_patterns("checkpoints"))
    (damaged / "detector.onnx").write_bytes(b"")
    (tmp_path / "typo.yaml").write_text("limits: {queued_request: 3}")
    body = ("--body", models["body"])
    with socket.create_server(("127.0.0.1", 0)) as taken:
        for arguments, cause in {
            (): "name a model",
            ("--body", models["baggage"]): "--body needs one of the body lane",
            ("--baggage", damaged): "is damaged",
            (*body, "--audit", "typo.yaml"): "something other than an audit log",
            (*body, "--audit", "damaged"): "directory",
            (*body, "--config", "typo.yaml"): "did you mean limits.queued_requests",
            (*body, "--watch", "damaged"): "LANE=FOLDER",
            (*body, "--watch", "baggage=damaged"): "the served ones are body",
            (*body, "--watch", "body=nowhere"): "not a local folder",
            (*body, "--watch", "body=."): "holds the audit log",
            (*body, "--watch", "body=damaged", "--watch", "body=./damaged/"): "screened twice",
            (*body, "--retention-days", "-1"): "retention_days must be",
            (*body, "--port", taken.getsockname()[1]): "cannot listen",
            (*body, "--tls-cert", "typo.yaml"): "both",
            (*body, "--tls-cert", "typo.yaml", "--tls-key", "typo.yaml"): "not a PEM certificate",
        }.items():
            assert cause in cli("serve", *arguments, status=2).err
    with pytest.raises(InputError, match="optional takes"):
        ServiceConfig().changed({"optional": "bags"})
