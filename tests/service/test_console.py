"""The operator console in a real browser."""

import asyncio
import itertools
import os
import shutil
import time
from contextlib import ExitStack

import numpy as np
import pytest
from PIL import Image
from playwright.sync_api import expect

import rayscreen
from browser import chromium, page_of
from in_process import BAG, CLEAR_BAG, MODELS, PHOTO, SCAN, TOKEN, serving
from support import free_port, json_lines, until

MARKUP = "<img src=x onerror=alert(1)>"


@pytest.fixture(scope="module")
def browser():
    with chromium() as browser:
        yield browser


@pytest.fixture
def port():
    return free_port()


@pytest.fixture
def console(browser, port):
    """A function that opens the console with a token."""
    with ExitStack() as stack:

        def opened(token=TOKEN, **options):
            page = stack.enter_context(page_of(browser, url := f"http://127.0.0.1:{port}", **options))
            page.goto(f"{url}/#token={token}")
            expect(page.locator("nav")).to_be_visible()
            return page

        yield opened


@pytest.fixture
def named(tmp_path):
    return lambda name, role: rayscreen.add_token(name, role=role, audit=tmp_path / "audit.jsonl")


def submit(client, reference, file=BAG) -> str:
    answer = client.post("/v1/screen/baggage", content=file.read_bytes(), params={"reference": reference})
    return answer.json()["request_id"]


def press(page, key):
    """A case takes no verdict in the instant after it appears."""
    page.wait_for_timeout(450)
    page.keyboard.press(key)


def logged(tmp_path, event, *keys) -> list[tuple]:
    entries = json_lines((tmp_path / "audit.jsonl").read_text())
    return [tuple(entry[key] for key in keys) for entry in entries if entry["event"] == event]


def test_a_case_s_whole_life_by_keyboard(console, named, port, tmp_path):
    with serving(tmp_path, port) as client:
        page = console(named("desk 1", "operator"))
        case = page.locator("#queue .case")
        expect(case).to_contain_text("No case is open")
        first, _, third = submit(client, MARKUP), submit(client, "none", CLEAR_BAG), submit(client, "later")
        expect(page.locator("#queue aside b")).to_have_text([MARKUP, "later"])
        expect(case.locator("header")).to_contain_text(MARKUP)
        expect(case).to_contain_text("Open the bag")

        picture = case.locator(".viewer svg")
        whole = picture.get_attribute("viewBox")
        picture.press("+")
        zoomed = picture.get_attribute("viewBox")
        picture.press("ArrowRight")
        (x0, _, width0, _), (x1, _, width1, _), (x2, *_) = (
            map(float, box.split()) for box in (whole, zoomed, picture.get_attribute("viewBox"))
        )
        assert width1 < width0 and x0 < x1 < x2

        page.keyboard.press("j")
        page.reload()
        expect(case.locator("header")).to_contain_text("later")
        expect(page.locator("#queue aside li")).to_have_count(2)
        page.keyboard.press("k")
        case.get_by_label("Note").press_sequentially("torch, for a rifle")  # whose letters are no verdicts
        case.get_by_label("Note").press("Escape")
        press(page, "f")
        expect(case.locator("header")).to_contain_text("later")
        press(page, "t")
        expect(case).to_contain_text("No case is open")
        assert logged(tmp_path, "verdict", "request_id", "verdict", "note", "by") == [
            (first, "false_alarm", "torch, for a rifle", "desk 1"),
            (third, "threat", "", "desk 1"),
        ]

        page.get_by_role("link", name="History").click()
        expect(page.locator("#history tbody tr")).to_have_count(3)
        page.get_by_label("Reference holds").fill("ONERROR")
        page.keyboard.press("Enter")
        expect(page.locator("#history tbody tr")).to_have_count(1)
        page.locator("#history tbody a").click()
        expect(case).to_contain_text("No threat. Resolved by desk 1")
        assert not page.locator("img, image").count()


def test_two_operators_on_one_case_give_one_verdict_and_no_key_strays_to_the_next(console, named, port, tmp_path):
    with serving(tmp_path, port) as client:
        first, second, _ = (submit(client, name) for name in ("first", "second", "third"))
        one, other = (console(named(name, "operator")) for name in ("desk 1", "desk 2"))
        for page in (one, other):
            expect(page.locator("#queue .case header")).to_contain_text("first")
        press(one, "t")
        expect(other.locator("#queue .case")).to_contain_text("Threat found. Resolved by desk 1")
        press(other, "f")
        other.keyboard.press("j")
        expect(other.locator("#queue .case header")).to_contain_text("second")

        held = []
        other.route("**/verdict", lambda route: held.append(route))  # Both press at the same moment.
        press(other, "f")
        press(one, "r")
        until(lambda: other.wait_for_timeout(10) or (held and len(logged(tmp_path, "verdict")) == 2))
        held[0].continue_()
        expect(other.locator("#queue .case")).to_contain_text("Screened again. Resolved by desk 1")
    assert logged(tmp_path, "verdict", "request_id", "by") == [(first, "desk 1"), (second, "desk 1")]


def test_a_restart_under_an_open_console_is_told_and_loses_nothing(console, port, tmp_path):
    with serving(tmp_path, port) as client:
        request_id, page = submit(client, "before"), console()
        (case := page.locator("#queue .case")).get_by_label("Note").fill("half typed")
    expect(page.locator("#connection")).to_contain_text("cannot be reached")
    page.wait_for_timeout(450)
    case.get_by_role("button", name="No threat").click()
    expect(case).to_contain_text("may not have been recorded")
    with serving(tmp_path, port) as client:
        submit(client, "after")
        expect(page.locator("#queue aside b")).to_have_text(["before", "after"])
        expect(page.locator("#connection")).to_be_hidden()
        case.get_by_role("button", name="No threat").click()
        expect(page.locator("#queue aside b")).to_have_text(["after"])
    assert logged(tmp_path, "verdict", "request_id", "note") == [(request_id, "half typed")]
    with serving(tmp_path, port, token="a+new/one"):
        expect(page.locator("#sign-in")).to_contain_text("The token is wrong")
        assert "after" not in page.content().partition("<main>")[2]
        page.goto(f"http://127.0.0.1:{port}/#token=a+new/one")
        expect(page.locator("#queue aside b")).to_have_text(["after"])


def test_each_role_sees_what_it_may_do(console, named, port, tmp_path):
    with serving(tmp_path, port, retention_days=1) as client:
        submit(client, "alarmed")
        clear = submit(client, "cleared", CLEAR_BAG)
        scanner, operator, supervisor = (console(named(role, role)) for role in ("scanner", "operator", "supervisor"))
        expect(scanner.locator("nav a:visible")).to_have_text(["Screen by hand"])
        scanner.get_by_label("Bag").set_input_files(BAG)
        scanner.get_by_role("button", name="Screen", exact=True).click()
        expect(scanner.locator("#screen .case")).to_contain_text("An operator will review this")

        expect(operator.locator("#queue .case header")).to_contain_text("alarmed")
        press(operator, "f")
        for page, count in ((operator, 0), (supervisor, 1)):
            page.get_by_role("link", name="History").click()
            expect(page.locator("#history tbody tr")).to_have_count(3)
            expect(page.get_by_role("button", name="Export")).to_have_count(count)
            page.locator(f"#history a[href$='{clear}']").click()
            expect(page.locator("#queue .case")).to_contain_text("Nothing was found")
            press(page, "t")
            expect(page.get_by_role("button", name="Report a missed threat")).to_have_count(count)
        supervisor.get_by_role("button", name="Report a missed threat").click()
        expect(supervisor.locator("#queue .case")).to_contain_text("Missed threat. Reported by supervisor")
        supervisor.get_by_role("link", name="History").click()
        with supervisor.expect_download() as download:
            supervisor.get_by_role("button", name="Export").click()
        assert download.value.path().read_bytes().startswith(b"PK")
        supervisor.get_by_role("link", name="Drift").click()
        expect(supervisor.locator("#drift h2")).to_have_text(["Bag, from no named source", "Bag, from scanner"])

        rayscreen.remove_token("operator", audit=tmp_path / "audit.jsonl")
        expect(operator.locator("#sign-in")).to_contain_text("revoked")
    assert logged(tmp_path, "verdict", "by") == [("operator",), ("supervisor",)]


def test_screening_by_hand_keeps_passengers_apart_and_says_what_was_not_screened(console, port, tmp_path):
    def drop(lane, script):
        page.dispatch_event(f".lanes [data-lane={lane}]", "drop", {"dataTransfer": page.evaluate_handle(script)})

    (damaged := tmp_path / f"{MARKUP}.aps").write_bytes(b"?" * 1000)
    with serving(tmp_path, port, **MODELS):
        (page := console()).get_by_role("link", name="Screen by hand").click()
        case, files, notice = (page.locator(f"#screen {it}") for it in (".case", ".lanes li", "form .notice"))
        screen, bags = (
            page.get_by_role("button", name="Screen", exact=True),
            page.locator(".lanes").get_by_label("Bag", exact=True),
        )
        page.get_by_label("Body scan").set_input_files(damaged)
        bags.set_input_files([CLEAR_BAG, damaged, BAG, shutil.copy(BAG, tmp_path / "copy.jpg")])
        expect(notice).to_contain_text("copy.jpg has been added already")
        page.locator(".lanes [data-lane=baggage]").get_by_role("button", name=f"Remove {MARKUP}").click()
        drop("body", "() => { const it = new DataTransfer(); it.setData('text/plain', 'a'); return it }")
        expect(files).to_have_count(3)
        page.locator("#screen").get_by_label("Reference").fill("A")
        screen.dblclick()

        expect(case.locator(".steps li")).to_have_text(
            [
                "▲ Bag 2: alarm. Open the bag.",
                "◆ Body scan: not screened. The file cannot be read. Scan again, or search by hand.",
                "◆ Camera photo: not screened. Nothing was sent. Scan it, or search by hand.",
            ]
        )
        expect(files).to_have_count(0)
        page.locator("#screen").get_by_label("Reference").press_sequentially("B")
        page.reload()
        expect(case.locator("h3").first).to_have_text("Bag 2 ▲ Alarm")
        press(page, "f")
        expect(case).to_contain_text("Do not release the passenger until this is screened or searched: Body scan")

        bags.set_input_files(changing := shutil.copy(CLEAR_BAG, tmp_path / "changing.jpg"))
        expect(files).to_have_count(1)
        shutil.copy(BAG, changing)
        os.utime(changing, (time.time() + 99,) * 2)
        screen.click()
        expect(notice).to_contain_text("changing.jpg has changed")
        page.get_by_role("button", name="Remove all").click()
        page.evaluate("() => { File.prototype.bytes = () => Promise.reject() }")  # as a dropped folder does
        drop("baggage", "() => { const it = new DataTransfer(); it.items.add(new File([], 'folder')); return it }")
        expect(notice).to_contain_text("is a folder")
        page.reload()
        page.get_by_label("Body scan").set_input_files(SCAN)
        screen.click()
        expect(case.locator(".steps li").first).to_contain_text("The model is a practice one")
        assert "--allow" not in case.inner_text()
        expect(case.locator(".figures text")).to_have_text(["Right", "Left", "Front", "Right", "Left", "Back"])
    assert [
        (reference, len(results)) for reference, results in logged(tmp_path, "decision", "reference", "results")
    ] == [("A", 3), (None, 1)]


def test_a_frozen_service_is_told_and_a_second_try_is_logged_once(console, port, tmp_path):
    with serving(tmp_path, port) as client:
        client.stages.before["baggage-detect"] = lambda: asyncio.sleep(1.5)
        (page := console()).get_by_role("link", name="Screen by hand").click()
        patience = "seconds => import('./console/api.js').then(({ session }) => { session.layout.answer_s = seconds })"
        page.evaluate(patience, 0.5)
        page.get_by_label("Bag").set_input_files(BAG)
        page.get_by_role("button", name="Screen", exact=True).click()
        expect(page.locator("#screen form .notice")).to_contain_text("Not screened. The service does not answer.")
        page.evaluate(patience, 60)
        page.get_by_role("button", name="Screen", exact=True).click()
        expect(page.locator("#screen .case h2")).to_have_text("▲ Alarm")
    assert len(logged(tmp_path, "decision")) == 1


def test_on_a_tablet_an_alarm_comes_first_and_large_and_its_marks_stay_apart(console, port, tmp_path):
    with Image.open(BAG) as bag:
        Image.fromarray(np.tile(bag, (2, 3, 1))).save(tmp_path / "wide.png")
    with serving(tmp_path, port, carrier=MODELS["carrier"]) as client:
        bags = [("baggage", path.read_bytes()) for path in (CLEAR_BAG, CLEAR_BAG, tmp_path / "wide.png")]
        client.post("/v1/screen", files=[*bags, ("carrier", PHOTO.read_bytes())])
        page = console(viewport={"width": 768, "height": 1024}, has_touch=True)
        picture = page.locator("#queue .viewer svg").first
        expect(picture.locator(".threat").nth(3)).to_be_attached()
        area, marks = picture.bounding_box(), [mark.bounding_box() for mark in picture.locator(".number").all()]
        assert area["width"] > 650 and area["y"] + area["height"] < 1024
        assert page.evaluate("document.documentElement.scrollWidth") == 768
        for one, other in itertools.combinations(marks, 2):
            assert np.hypot(one["x"] - other["x"], one["y"] - other["y"]) >= one["width"] - 3
        page.locator("#queue").get_by_role("button", name="Zoom in").first.tap()
        before = picture.get_attribute("viewBox")
        picture.drag_to(picture, source_position={"x": 300, "y": 100}, target_position={"x": 200, "y": 100})
        assert float(picture.get_attribute("viewBox").split()[0]) > float(before.split()[0])

        page.get_by_role("checkbox").nth(1).check()
        press(page, "t")
        expect(page.locator("#queue .case")).to_contain_text("No case is open")
    assert logged(tmp_path, "verdict", "confirmed") == [([[2, 1]],)]


def test_the_api_page_sends_only_the_parts_that_were_chosen(console, port, tmp_path):
    with serving(tmp_path, port, carrier=MODELS["carrier"], optional=["baggage"]):
        (page := console()).goto(f"http://127.0.0.1:{port}/docs")
        page.get_by_role("button", name="Authorize").first.click()
        page.locator(".auth-container input").fill(TOKEN)
        page.locator(".auth-container button.authorize").click()
        page.get_by_role("button", name="Close").last.click()
        page.locator("[data-path='/v1/screen']").click()
        page.get_by_role("button", name="Try it out").click()
        page.locator("[data-property-name=carrier] [type=file]").set_input_files(PHOTO)
        page.get_by_role("button", name="Execute").click()
        expect(page.locator(".live-responses-table")).to_contain_text("alarm")
    assert [[result["lane"] for result in results] for (results,) in logged(tmp_path, "decision", "results")] == [
        ["carrier"]
    ]
