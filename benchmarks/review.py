"""The review store at a million decisions, drift warnings, and retraining on exported false alarms.

    python benchmarks/review.py WORK store
    python benchmarks/review.py WORK drift [--styles STYLE STYLE ...]
    python benchmarks/review.py WORK retrain

Each runs the real service, but in one process. `drift` takes folders of real bags, one for each style of scanner.
"""

import argparse
import itertools
import sys
import time
from datetime import UTC, datetime, timedelta
from pathlib import Path

import numpy as np

import rayscreen
from common import LIGHT, TESTS, best_of, print_table, train_here, verdict
from rayscreen.service import audit

sys.path.insert(0, str(TESTS))
from browser import browser_page
from in_process import BAG, TOKEN, serving

DECISIONS, MOST_S, UNCHANGED = 1_000_000, 0.2, 2000
QUERIES = {
    "the queue": "state=open&order=oldest",
    "a whole reference": "reference=lane-3/0000003",
    "a part of a reference": "search=0000003",
    "a part that nothing has": "search=none",
    "a lane, a decision and a source that nothing has": "lane=baggage&decision=clear&source=none",
    "one day's alarms": "since=2026-01-02&until=2026-01-03&decision=alarm",
}


def post(client, file: Path, source: str = "") -> dict:
    return client.post("/v1/screen/baggage", content=file.read_bytes(), params={"source": source}).json()


def store(work: Path) -> dict[str, bool]:
    """One in twenty is an alarm, and all of those are left open."""
    if not (log := work / "audit.jsonl").exists():
        screener = rayscreen.load(TESTS / "released/0.5.0/baggage-model")
        part, start = audit.Screened(screener.screen(BAG), "0" * 64, 1), datetime(2026, 1, 1, tzinfo=UTC)
        template = audit.decision_record(audit.Origin(), "alarm", [], [part])
        with log.open("w") as file:
            for number in range(DECISIONS):
                origin = audit.Origin(f"lane-{number % 8}/{number:07}", f"lane-{number % 8}")
                entry = audit.decision_record(origin, "clear" if number % 20 else "alarm", [], [])
                own = {"time": (start + timedelta(seconds=10 * number)).isoformat(), "results": template["results"]}
                print(audit.encoded(entry | own), file=file)
    started = time.perf_counter()
    with serving(work) as client, browser_page(url := str(client.base_url)) as page:
        print(f"The service started in {time.perf_counter() - started:.0f} s.")
        times = {
            name: best_of(3, lambda query=query: client.get(f"/v1/decisions?{query}").raise_for_status())
            for name, query in QUERIES.items()
        }
        page.goto(f"{url}/#token={TOKEN}")
        page.wait_for_selector("#queue aside li")
        count, delays = client.get("/v1/decisions").json()["open"], []
        for number in range(1, 21):
            post(client, BAG)
            answered = time.perf_counter()
            page.evaluate(_SHOWN, str(count + number))
            delays.append(time.perf_counter() - answered)
    print_table(["Query", "ms"], [[name, round(1000 * seconds)] for name, seconds in times.items()])
    return {
        f"every query takes under {1000 * MOST_S:.0f} ms": max(times.values()) < MOST_S,
        f"a decision reaches the console within a second ({max(delays):.2f} s at worst)": max(delays) < 1,
    }


_SHOWN = """async count => {
    while (document.getElementById("count").textContent !== count) await new Promise(done => setTimeout(done, 5));
}"""


def simulated_model(work: Path) -> str:
    """A model of staged bags alone: its clear bags only set its threshold and its envelope."""
    if not (work / "model/card.json").exists():
        rayscreen.simulate("baggage", work / "bags", count=200, seed=1)
        settings = LIGHT | {"method": "baseline", "schedule.epochs": 2, "augmentation.most_crops": 2500}
        train_here("baggage", work / "bags", work / "model", "fast", settings | {"false_alarm_rate": 0.3})
    return str(work / "model")


def site_bags(work: Path) -> list[Path]:
    """Bags from the simulated checkpoint, of which one in twenty has a threat."""
    if not (site := work / "site").exists():
        rayscreen.simulate("baggage", site, count=1300, seed=2)
    bags = (
        sorted(site.glob("clear_*/*.jpg"))[: UNCHANGED * 19 // 20] + sorted(site.glob("test/*.jpg"))[: UNCHANGED // 20]
    )
    return np.random.default_rng(0).permutation(bags).tolist()


def first_warning(client, files: list[Path], source: str) -> int | None:
    for count, file in enumerate(files, start=1):
        post(client, file, source)
        if any(own["warning"] and own["source"] == source for own in client.get("/v1/drift").json()["drift"]):
            return count
    return None


def drift(work: Path, styles: list[Path]) -> dict[str, bool]:
    """For real bags, the simulated model is calibrated on every other bag of one style, and then sees the rest."""
    model, targets = simulated_model(work), {}
    with serving(work / "unchanged", baggage=model) as client:
        warned = first_warning(client, site_bags(work), "unchanged")
    targets[f"{UNCHANGED} unchanged simulated bags raise no warning (the first is at {warned})"] = warned is None
    for own, other in itertools.permutations(styles, 2):
        bags, known, calibrated = sorted(own.glob("*.jpg")), work / own.name / "bags", work / own.name / "model"
        if not calibrated.exists():
            known.mkdir(parents=True)
            for file in (file for bag in bags[::2] for file in (bag, bag.with_suffix(".xml"))):
                (known / file.name).symlink_to(file.absolute())
            rayscreen.calibrate(model, known, calibrated, pd=0.01)
        with serving(work / own.name / other.name, baggage=str(calibrated), allow_unproven=True) as client:
            early = first_warning(client, np.random.default_rng(0).permutation(bags[1::2]).tolist(), "scanner")
            warned = first_warning(client, sorted(other.glob("*.jpg"))[:100], "scanner")
        targets[f"{own.name} is quiet ({early}), and {other.name} is then flagged ({warned})"] = bool(
            warned and not early
        )
    return targets


def retrain(work: Path) -> dict[str, bool]:
    """Both models are fine-tuned for as long, and only one has the false alarms that operators resolved."""
    model = simulated_model(work)
    if not (exported := work / "exported").exists():
        with serving(work / "checkpoint", baggage=model, retention_days=1) as client:
            for file in site_bags(work)[:400]:
                if (answer := post(client, file))["decision"] == "alarm":
                    given = {"verdict": "threat" if file.parent.name == "test" else "false_alarm"}
                    client.post(f"/v1/decisions/{answer['request_id']}/verdict", json=given).raise_for_status()
        print(*rayscreen.export_cases(exported, audit=work / "checkpoint/audit.jsonl").lines())
    rayscreen.simulate("baggage", work / "unseen", count=400, seed=3)
    models, settings = {"before": model}, LIGHT | {"schedule.epochs": 1, "augmentation.most_crops": 2500}
    for name, clear in {"trained longer": [], "with the false alarms": [str(exported / "baggage/clear")]}.items():
        models[name] = train_here(
            "baggage", work / "bags/train", work / name, "fast", settings, from_=model, clear=clear
        ).url
    rates = {}
    for name, url in models.items():
        screener = rayscreen.load(url)
        threats, clear = (
            np.array([result.statistics["score"] for result in screener.screen_many(work.glob(f"unseen/{part}/*.jpg"))])
            for part in ("test", "clear_test")
        )
        rates[name] = [float(np.mean(clear >= np.quantile(threats, 1 - pd))) for pd in (0.6, 0.8)]
    headings = ["Model", "False alarms when 60% of threat bags alarm", "When 80% do"]
    print_table(headings, [[name, *(f"{rate:.1%}" for rate in own)] for name, own in rates.items()])
    *others, ours = np.array(list(rates.values()))
    return {"the exported false alarms lower them": bool((ours < others).all())}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("work", type=Path)
    parser.add_argument("what", choices=("store", "drift", "retrain"))
    parser.add_argument("--styles", type=Path, nargs="+", default=[])
    given = parser.parse_args()
    (work := given.work.absolute()).mkdir(parents=True, exist_ok=True)
    verdict(
        drift(work, given.styles) if given.what == "drift" else {"store": store, "retrain": retrain}[given.what](work)
    )


if __name__ == "__main__":
    main()
