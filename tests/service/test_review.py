"""Cases, verdicts, roles, kept images and export, over HTTP."""

import io
import json
import shutil
import sqlite3
import zipfile
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from datetime import UTC, datetime, timedelta
from itertools import product

import matplotlib
import numpy as np
import pytest
from PIL import Image, PngImagePlugin
from pydantic import TypeAdapter

import rayscreen
from in_process import BAG, CLEAR_BAG, MODELS, PHOTO, RELEASED, SCAN, serving
from rayscreen.detection.data.sets import labelled_images
from rayscreen.io.images import read_picture
from rayscreen.service import audit, schema
from rayscreen.service.config import ServiceConfig
from rayscreen.service.review.store import Query, ReviewStore
from support import dicos_bytes, json_lines, simulated, until
from support import rayscreen as command


def screen(client, file=BAG, lane="baggage", headers=None, **params) -> str:
    data = file if isinstance(file, bytes) else file.read_bytes()
    answer = client.post(f"/v1/screen/{lane}", content=data, params=params, headers=headers)
    return answer.headers.get("X-Request-Id") or answer.json()["request_id"]


def judge(client, request_id, verdict, headers=None, **more):
    return client.post(f"/v1/decisions/{request_id}/verdict", json={"verdict": verdict, **more}, headers=headers)


def listed(client, **params) -> list[dict]:
    return client.get("/v1/decisions", params=params).json()["decisions"]


def ids(client, **params) -> list[str]:
    return [decision["request_id"] for decision in listed(client, **params)]


def kept(folder) -> list:
    return [path for path in (folder / "audit-review/images").rglob("*") if path.is_file()]


def saved(pixels, kind="PNG", **options) -> bytes:
    Image.fromarray(pixels).save(buffer := io.BytesIO(), kind, **options)
    return buffer.getvalue()


@pytest.fixture
def client(tmp_path):
    with serving(tmp_path) as client:
        yield client


def test_a_case_stays_open_with_its_image_until_its_one_verdict(client, tmp_path):
    alarm, clear, damaged = screen(client), screen(client, CLEAR_BAG), screen(client, b"?")
    assert ids(client) == [damaged, clear, alarm] and ids(client, state="open", order="oldest") == [alarm, damaged]
    assert TypeAdapter(schema.Decisions).validate_python(client.get("/v1/decisions").json()).open == 2
    assert client.get(f"/v1/decisions/{alarm}").json()["verdict"] is None
    assert client.get(f"/v1/decisions/{alarm}/images/0").content == BAG.read_bytes() and len(kept(tmp_path)) == 1
    assert all(path.stat().st_mode & 0o077 == 0 for path in [*kept(tmp_path), *tmp_path.glob("audit-review/*.sqlite*")])
    assert (tmp_path / "audit-review").stat().st_mode & 0o077 == 0

    with ThreadPoolExecutor(8) as pool:
        answers = list(pool.map(lambda note: judge(client, alarm, "threat", note=f"é {note}"), range(8)))
    assert sorted(answer.status_code for answer in answers) == [200] + [409] * 7
    winner = next(answer.json() for answer in answers if answer.status_code == 200)
    (logged,) = [entry for entry in json_lines((tmp_path / "audit.jsonl").read_text()) if entry["event"] == "verdict"]
    assert client.get(f"/v1/decisions/{alarm}").json() == winner and winner["state"] == "resolved"
    assert (logged["request_id"], logged["verdict"], logged["note"]) == (alarm, "threat", winner["note"])
    assert ids(client, state="open") == [damaged] and not kept(tmp_path)
    assert client.get(f"/v1/decisions/{alarm}/images/0").status_code == 404


def test_a_bad_verdict_or_query_is_refused_with_its_cause_and_changes_nothing(client, tmp_path):
    alarm, clear = screen(client), screen(client, CLEAR_BAG)
    before = (tmp_path / "audit.jsonl").read_text()
    for request_id, body, status, cause in (
        (alarm, '{"verdict": "fine"}', 422, "verdict: Input should be"),
        (alarm, '{"verdict": "threat", "notes": ""}', 422, "notes"),
        (alarm, '{"verdict": "threat", "note": "\\ud800"}', 422, "JSON"),
        (alarm, '{"verdict": "threat", "confirmed": [[0, 9]]}', 422, "names findings"),
        (alarm, '{"verdict": "false_alarm", "confirmed": [[0, 0]]}', 422, "goes with"),
        (alarm, "", 422, "JSON"),
        (alarm, " " * 10**5, 413, "limit"),
        (clear, '{"verdict": "false_alarm"}', 422, "reports a miss"),
        ("..", '{"verdict": "threat"}', 404, ""),
        ("none", '{"verdict": "threat"}', 404, "no decision"),
    ):
        answer = client.post(f"/v1/decisions/{request_id}/verdict", content=body)
        assert answer.status_code == status and cause in answer.json()["detail"]
    bad = {"stat": "open", "state": "shut", "lane": "bags", "since": "noon", "limit": 0, "cursor": 2**64}
    for name, value in bad.items():
        answer = client.get("/v1/decisions", params={name: value})
        assert answer.status_code == 422 and answer.json()["detail"].startswith(name)
    assert (tmp_path / "audit.jsonl").read_text() == before


def test_filters_and_pages_give_what_a_plain_scan_of_the_log_gives(tmp_path):
    rng, start, entries = np.random.default_rng(0), datetime(2026, 1, 1, tzinfo=UTC), []
    (template,) = json_lines((RELEASED / "audit.jsonl").read_text())[1]["results"]
    references = ["A_1", "Ab1", "50%", "a\\b", "' OR 1", "é", None]
    for _ in range(300):  # Many share a millisecond, and the clock goes back and forth.
        origin = audit.Origin(rng.choice(references), rng.choice(["one", "two", None]))
        entry = audit.decision_record(origin, str(rng.choice(["clear", "alarm", "inconclusive"])), [], [])
        results = [template | {"lane": str(lane), "statistics": {}} for lane in rng.choice(list(MODELS), 2)]
        entries.append(entry | {"results": results, "time": (start + timedelta(int(rng.integers(40)))).isoformat()})
    (tmp_path / "audit.jsonl").write_text("".join(audit.encoded(entry) + "\n" for entry in entries))
    day = (start + timedelta(20)).isoformat()
    filters = {
        ("state", "open"): lambda entry: entry["decision"] != "clear",
        ("decision", "alarm"): lambda entry: entry["decision"] == "alarm",
        ("lane", "body"): lambda entry: any(result["lane"] == "body" for result in entry["results"]),
        ("source", "one"): lambda entry: entry["source"] == "one",
        ("since", day[:10]): lambda entry: entry["time"] >= day,
        ("until", "2026-01-21T02:00:00+02:00"): lambda entry: entry["time"] <= day,
        ("reference", "' OR 1"): lambda entry: entry["reference"] == "' OR 1",
        **{("search", it): lambda entry, it=it: it in (entry["reference"] or "").lower() for it in ("a_", "%", "\\")},
    }
    in_order = sorted(entries, key=lambda entry: entry["time"])
    with serving(tmp_path) as client:
        for first, second in product(filters, list(filters)[:3]):
            found, params = [], dict([first, second]) | {"limit": 40, "order": rng.choice(["newest", "oldest"])}
            while params.get("cursor", True):
                page = client.get("/v1/decisions", params=params).json()
                found += [decision["request_id"] for decision in page["decisions"]]
                params["cursor"] = page["next"]
            wanted = [entry["request_id"] for entry in in_order if filters[first](entry) and filters[second](entry)]
            assert wanted and found == (wanted if params["order"] == "oldest" else wanted[::-1])


def test_each_role_has_its_limits_and_each_verdict_its_name(client, cli, tmp_path):
    def status(token):
        headers = {"Authorization": f"Bearer {token}"}
        alarm, clear = screen(client), screen(client, CLEAR_BAG)
        answers = (
            client.post("/v1/screen/baggage", content=BAG.read_bytes(), headers=headers),
            *(client.get(path, headers=headers) for path in ("/v1/decisions", f"/v1/decisions/{alarm}/images/0")),
            client.get("/v1/drift", headers=headers),
            judge(client, alarm, "rescreened", headers),
            judge(client, clear, "threat", headers),
            client.get("/v1/export", headers=headers),
        )
        return [answer.status_code for answer in answers]

    where = ("--audit", tmp_path / "audit.jsonl")
    assert status("secret") == [200] * 6 + [409]
    roles = ("scanner", "operator", "supervisor")
    tokens = {role: cli("add-token", f"{role} 1", "--role", role, *where).out.strip() for role in roles}
    assert status("secret") == status(tokens["scanner"]) == [200] + [403] * 6
    assert status(tokens["operator"]) == [200] * 5 + [403] * 2 and status(tokens["supervisor"]) == [200] * 6 + [409]
    log = json_lines((tmp_path / "audit.jsonl").read_text())
    assert [it["by"] for it in log if it["event"] == "verdict"] == [None, None, "operator 1", *["supervisor 1"] * 2]
    assert {it["source"] for it in log if it["event"] == "decision"} == {None, *(f"{role} 1" for role in roles)}
    stored = tmp_path / "audit-tokens.json"
    assert not any(token in stored.read_text() for token in tokens.values()) and stored.stat().st_mode & 0o077 == 0

    assert "has a token already" in cli("add-token", "Operator 1", "--role", "scanner", *where, status=2).err
    for role in roles:
        cli("remove-token", f"{role} 1", *where)
    assert json.loads(cli("list-tokens", "--json", *where).out) == {"tokens": []}
    assert status(tokens["supervisor"]) == [401] * 7 and status("secret") == [200] + [403] * 6
    stored.write_text("{")
    assert client.get("/v1/decisions").status_code == 503


def test_a_repeated_request_is_logged_once_and_a_reused_key_clears_nobody(tmp_path):
    def send(client, file=CLEAR_BAG, **params):
        files = {"baggage": file.read_bytes()}
        return client.post("/v1/screen", files=files, params=params, headers={"Idempotency-Key": "7"})

    with serving(tmp_path) as client, ThreadPoolExecutor(6) as pool:
        first, *others = (answer.json() for answer in pool.map(send, [client] * 6))
        assert others == [first] * 5
    with serving(tmp_path) as client:
        assert send(client).json() == first
        for reused in (send(client, BAG), send(client, reference="another")):
            assert reused.status_code == 422 and "new key" in reused.text
        assert send(client, BAG, source="another scanner").json()["decision"] == "alarm"
        assert len(listed(client)) == len(json_lines((tmp_path / "audit.jsonl").read_text())) == 2


def test_the_store_is_rebuilt_from_rotated_logs_in_any_order_and_0_5_0_is_history(cli, tmp_path):
    log = shutil.copy(RELEASED / "audit.jsonl", tmp_path)
    with serving(tmp_path) as client:
        assert [(it["decision"], it["state"]) for it in listed(client)] == [("clear", "closed"), ("alarm", "closed")]
        first, second = screen(client), screen(client)
        shutil.move(log, tmp_path / "audit.1")
        judge(client, first, "false_alarm", note="a belt")
        shutil.move(log, tmp_path / "audit.2")
        screen(client, CLEAR_BAG)
        before = listed(client)
    for file in tmp_path.glob("audit-review/store.sqlite*"):
        file.unlink()
    with (tmp_path / "audit.1").open("a") as file:
        file.write('{"time": "2027-01-01", "format_version": 2, "event": "verdict"}\n[]\n \n')
        file.write(audit.encoded(audit.verdict_record(second, "threat", "", None, None)).replace("null", "NaN"))
        file.write('\n{"time": "2027')
    command = ("import-cases", tmp_path / "audit.2", tmp_path / "audit.1", "--audit", log, "--json")
    assert json.loads(cli(*command, status=3).out) == {"decision": 4, "verdict": 1, "known": 0, "damaged": 4}
    assert json.loads(cli(*command, status=3).out)["known"] == 5
    assert "no record of an audit log" in cli("import-cases", BAG, "--audit", log, status=2).err
    with serving(tmp_path) as client:
        assert listed(client) == before and ids(client, state="open") == [second]


@pytest.mark.parametrize("rotated", [False, True])
def test_what_a_crash_left_in_the_log_alone_is_taken_in_and_an_image_with_no_decision_is_removed(tmp_path, rotated):
    with serving(tmp_path) as client:
        first, second = screen(client), screen(client)
    log = audit.AuditLog(str(tmp_path / "audit.jsonl"))
    log.append(audit.verdict_record(first, "threat", "", None, None))
    log.append(late := audit.decision_record(audit.Origin(), "inconclusive", [], []))
    ReviewStore(str(tmp_path / "audit-review"), log).images.write(first[:-12] + "0" * 12, {0: b"never logged"})
    if rotated:
        shutil.move(log.url, tmp_path / "audit.jsonl.1")
    with serving(tmp_path) as client:
        assert ids(client, state="open") == [late["request_id"], second]
        until(lambda: [path.parent.name for path in kept(tmp_path)] == [second], 20)


def test_commands_beside_a_running_service_share_its_store(client, tmp_path):
    log = tmp_path / "audit.jsonl"
    for count in (3, 4):
        screen(client)
        ReviewStore.of(ServiceConfig(audit=str(log)))  # as a reload does
        command("import-cases", RELEASED / "audit.jsonl", "--audit", log)
        assert len(listed(client)) == count


def test_a_store_that_is_damaged_or_newer_is_named(tmp_path):
    config, file = ServiceConfig(audit=str(tmp_path / "audit.jsonl")), tmp_path / "audit-review/store.sqlite"
    file.parent.mkdir()
    with closing(sqlite3.connect(file)) as database:
        database.execute("PRAGMA user_version = 2")
    with pytest.raises(rayscreen.InputError, match="upgrade rayscreen"):
        ReviewStore.of(config)
    file.write_bytes(b"?" * 5000)
    with pytest.raises(rayscreen.InputError, match="the log will rebuild it"):
        ReviewStore.of(config)
    file.unlink()
    assert ReviewStore.of(config).find(Query()) == []


def test_no_body_image_is_kept_in_whatever_lane_and_colours_it_comes(tmp_path):
    frames = simulated(0).frames[::5]
    frames = frames / frames.max()
    looks = [
        matplotlib.colormaps[colours](frame**gamma, bytes=True)[..., :3]
        for frame, (colours, gamma) in zip(frames, [("gray", 1), ("gray_r", 1), ("jet", 0.3), ("copper", 0.7)])
    ]
    with serving(tmp_path, **MODELS, retention_days=1) as client:
        for lane, pixels in product(("baggage", "carrier"), looks):
            screen(client, saved(pixels), lane)
        files = {"body": SCAN.read_bytes(), "carrier": PHOTO.read_bytes()}
        client.post("/v1/screen", files=files)
        cases = listed(client, state="open")
    assert len(cases) == 9 and [result["image"] for result in cases[0]["results"]] == [False, True]
    assert [path.read_bytes() for path in kept(tmp_path)] == [PHOTO.read_bytes()]


def test_a_kept_image_has_the_pixels_that_were_screened_and_no_name(client, tmp_path):
    pixels, exif, text = read_picture(BAG).pixels, Image.Exif(), PngImagePlugin.PngInfo()
    exif[0x013B], exif[0x0112] = "OWNER", 6
    text.add_text("Author", "OWNER")
    for data in (
        saved(np.rot90(pixels), "JPEG", exif=exif, quality=95),
        saved(pixels, "JPEG", comment="OWNER", quality=95),
        saved(pixels, pnginfo=text),
        dicos_bytes(pixels.astype("u2") * 16, "RGB", 12, PatientName="OWNER"),
    ):
        shown = client.get(f"/v1/decisions/{(request_id := screen(client, data))}/images/0").content
        (file,) = (tmp_path / "audit-review/images" / request_id).iterdir()
        assert b"OWNER" not in file.read_bytes() and np.array_equal(
            read_picture(file).pixels, read_picture(data).pixels
        )
        assert np.abs(read_picture(shown).pixels - pixels.astype(float)).mean() < 3


def test_images_outlive_their_case_only_for_the_retention_period(cli, tmp_path):
    export = ("export-cases", tmp_path / "out", "--audit", tmp_path / "audit.jsonl")
    assert "no review store" in cli(*export, status=2).err
    with serving(tmp_path, retention_days=3 / 86400) as client:
        resolved, waiting = screen(client), screen(client)
        assert judge(client, resolved, "false_alarm").json()["results"][0]["image"]
        until(lambda: [path.parent.name for path in kept(tmp_path)] == [waiting], 20)
    with serving(tmp_path) as client:
        assert "no retention period" in cli(*export, status=2).err and not (tmp_path / "out").exists()
        assert "no retention period" in client.get("/v1/export").text


def test_export_writes_only_what_a_verdict_is_sure_of_as_a_set_that_training_reads(cli, tmp_path):
    def copy(number):
        return BAG.read_bytes() + bytes(number)

    def passenger(*bags):
        return client.post("/v1/screen", files=[("baggage", bag) for bag in bags]).json()["request_id"]

    with serving(tmp_path, retention_days=30) as client:
        false = passenger(copy(1), CLEAR_BAG.read_bytes())
        single, ticked = screen(client, copy(2), source="=1+1"), passenger(copy(3), copy(4))
        judge(client, ticked, "threat", confirmed=[[1, 0]])
        for request_id, verdict in (
            (false, "false_alarm"),
            (single, "threat"),
            (passenger(copy(5), copy(6)), "threat"),
            (screen(client, copy(7)), "rescreened"),
            (screen(client, copy(8)), "threat"),
            (screen(client, copy(8)), "false_alarm"),
        ):
            judge(client, request_id, verdict)
        screen(client, copy(9))
        (finding,) = client.get(f"/v1/decisions/{single}").json()["results"][0]["findings"]
        with zipfile.ZipFile(io.BytesIO(client.get("/v1/export").content)) as archive:
            archive.extractall(tmp_path / "sent")
    export = ("export-cases", tmp_path / "out", "--audit", tmp_path / "audit.jsonl")
    printed = json.loads(cli(*export, "--json").out)
    assert printed["lanes"] == {"baggage": {"clear": 1, "labelled": 2}}
    assert sorted(printed["left_out"].values()) == [1, 2, 3] and "not empty" in cli(*export, status=2).err
    for folder in ("out", "sent"):
        images = {
            image.url.rpartition("/")[2]: image for image in labelled_images(f"{tmp_path}/{folder}/baggage").images
        }
        assert images.keys() == {f"{false}-0.jpg", f"{single}-0.jpg", f"{ticked}-1.jpg"}
        labelled = images[f"{single}-0.jpg"]
        assert images[f"{false}-0.jpg"].clear and labelled.labels == (finding["label"],)
        assert labelled.xyxy[0] == pytest.approx(finding["box"], abs=0.01) and read_picture(labelled.url).simulated
        assert labelled.traits["source"] == "=1+1" and labelled.traits["model_labelled_by"]
    assert ",=1+1" not in (tmp_path / "out/baggage/groups.csv").read_text()
    assert not list(tmp_path.glob("audit-review/export-*"))
