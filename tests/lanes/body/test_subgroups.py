from functools import partial

import numpy as np
import pytest
from scipy.stats import binomtest

from rayscreen.evaluation.folds import assign_folds, link
from rayscreen.evaluation.intervals import mean_interval, rate_interval
from rayscreen.evaluation.subgroups import by_columns
from rayscreen.lanes.body import builds
from rayscreen.lanes.body.metrics import ScoredZones
from rayscreen.lanes.body.simulator.people import draw_person, stand
from rayscreen.lanes.body.subgroups import of_subgroup


def test_for_independent_cases_a_rates_interval_is_wilsons():
    for hits in (0, 12, 200):
        wanted = binomtest(hits, 200).proportion_ci(method="wilson")
        assert rate_interval(np.arange(200) < hits, np.ones(200), np.arange(200)) == pytest.approx(wanted, abs=0.004)
    assert rate_interval(np.ones(9), np.ones(9), np.zeros(9, int)) is None


def test_intervals_cover_the_truth_when_people_differ_and_would_not_by_scan():
    rng, people, covered = np.random.default_rng(0), np.repeat(np.arange(30), 20), []
    for _ in range(40):
        hits = rng.random(600) < rng.beta(0.5, 2, 30)[people]
        found = [rate_interval(hits, np.ones(600), it) for it in (people, np.arange(600))] + [
            mean_interval(hits, people)
        ]
        covered.append([low < 0.2 < high for low, high in found])
    by_person, by_scan, mean = np.mean(covered, axis=0)
    assert min(by_person, mean) >= 0.85 and by_scan < 0.7


def test_a_breakdown_shows_who_gets_the_false_alarms():
    stopped = np.arange(40) < 10
    scored = ScoredZones(
        np.zeros((40, 17), bool), np.where(stopped[:, None], 0.9, 0.1) * np.ones(17), np.ones(40, bool), 0.5
    )

    def breakdown(cells):
        return by_columns([{"hat": cell} for cell in cells], partial(of_subgroup, scored, np.arange(40)))[0].get("hat")

    named = breakdown(["Turban"] * 5 + ["turban"] * 5 + ["none"] * 20 + [""] * 10)
    assert {name: it["pfa"] for name, it in named.items()} == {"Turban": 1, "none": 0, "not given": 0}
    numbers = breakdown([f"{n},5" for n in range(40)])
    assert {name: it["pfa"] for name, it in numbers.items() if it["pfa"]} == {"0.5 to 9.5": 1} and len(numbers) == 4
    assert breakdown([f"note {n}" for n in range(40)]) is None


@pytest.mark.parametrize("seed", range(3))
def test_grouping_by_build_keeps_two_dozen_people_within_their_folds(seed):
    rng, people = np.random.default_rng(seed), np.repeat(np.arange(24), 20)
    bodies = [draw_person(rng) for _ in range(24)]
    measured = np.array([builds.measure(stand(bodies[it], rng) + rng.normal(0, 2.5, (20, 3))) for it in people])
    groups = link(builds.group(measured, 1 / 6).tolist())
    folds = assign_folds(np.ones((480, 1)), groups, 3, 0)
    together = (folds[:, None] == folds)[people[:, None] == people]
    assert together.mean() > 0.93 and np.bincount(folds).min() > 100
