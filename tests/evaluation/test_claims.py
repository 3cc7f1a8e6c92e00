"""The statistics behind `compare`, `accept` and thresholds by class, against SciPy and in simulation."""

import itertools

import numpy as np
import pytest
from scipy import stats

from rayscreen import InputError
from rayscreen.evaluation.acceptance import proofs, prove
from rayscreen.evaluation.class_thresholds import ClassScores, levels, share_budget
from rayscreen.evaluation.comparison import at_false_alarm_rate, differences, side_by_side
from rayscreen.evaluation.intervals import paired_p_value
from rayscreen.evaluation.judged import Judged, Rate, Threats


def independent(hits: int, trials: int) -> Rate:
    return Rate(np.arange(trials) < hits, np.arange(trials))


def judged(threats, clear, labels=None, reliable=None) -> Judged:
    """One item for each threat, and then the threat-free ones, at a threshold of one half."""
    count, scores = len(threats), np.concatenate([threats, clear])
    found = Threats(np.arange(count), np.array(labels or ["Gun"] * count, str), np.array(threats, float))
    items = np.arange(len(scores))
    reliable = np.ones(len(scores), bool) if reliable is None else np.array(reliable)
    return Judged([f"item{at}" for at in items], items, scores, reliable, items >= count, found, 0.5)


@pytest.mark.parametrize(("hits", "trials"), [(0, 30), (3, 30), (30, 30), (180, 200), (1, 2)])
def test_independent_trials_have_scipys_wilson_and_exact_intervals(hits, trials):
    rate, reference = independent(hits, trials), stats.binomtest(hits, trials)
    assert rate.interval == pytest.approx(list(reference.proportion_ci(0.95, "wilson")))
    assert prove(rate, 0.5, False, grouped=True).bounds == pytest.approx(list(reference.proportion_ci(0.9, "exact")))


@pytest.mark.parametrize("seed", range(8))
def test_the_paired_test_is_mcnemars_alone_and_a_permutation_test_in_groups(seed):
    rng = np.random.default_rng(seed)
    first, second = rng.random((2, 60)) < [[0.8], [0.6]]
    wins, losses = int((first & ~second).sum()), int((second & ~first).sum())
    assert paired_p_value(first, second, np.arange(60)) == pytest.approx(stats.binomtest(wins, wins + losses).pvalue)
    groups = rng.integers(10, size=60)
    totals = [np.bincount(groups, found) for found in (first, second)]
    reference = stats.permutation_test(totals, lambda a, b: (a - b).sum(), permutation_type="samples")
    assert paired_p_value(first, second, groups) == pytest.approx(reference.pvalue)
    assert paired_p_value(first, first, groups) == 1


def test_with_people_who_differ_the_test_and_the_bounds_keep_their_rates_and_would_not_by_scan():
    rng, people, wrong = np.random.default_rng(0), np.repeat(np.arange(40), 16), []
    for _ in range(400):
        first, second = rng.random((2, 640)) < rng.beta(1.6, 0.4, (2, 40))[:, people]  # 80% on average
        tests = [paired_p_value(first, second, groups) < 0.05 for groups in (people, np.arange(640))]
        wrong.append(tests + [prove(Rate(first, people), 0.8, False, grouped).passed for grouped in (True, False)])
    test, naive_test, bound, naive_bound = np.mean(wrong, axis=0)
    assert max(test, bound) <= 0.05 + 2 * (0.05 * 0.95 / 400) ** 0.5 and min(naive_test, naive_bound) > 0.15


@pytest.mark.parametrize(("hits", "trials", "required"), [(20, 20, 0.9), (19, 20, 0.9), (45, 50, 0.85), (0, 0, 0.9)])
def test_a_failed_proof_names_the_trials_with_which_it_would_pass(hits, trials, required):
    proof, rate = prove(independent(hits, trials), required, False, False), hits / trials if trials else 1
    bounds = [stats.beta.ppf(0.05, rate * n, (1 - rate) * n + 1) for n in trials + proof.more_needed - np.arange(2)]
    assert not proof.passed and bounds[0] >= required > bounds[1]
    ceiling = prove(independent(trials - hits, trials), 1 - required, True, False)
    assert ceiling.more_needed == proof.more_needed
    assert prove(independent(17, 20), 0.9, False, False).more_needed is None


def test_every_class_must_pass_and_what_is_inconclusive_counts_against_the_model():
    labels, reliable = ["Gun"] * 200 + ["knife"] * 10, [True] * 300 + [False] * 10
    scores = judged([0.9] * 200 + [0.0] * 10, [0.1] * 100, labels, reliable)
    pd, pfa, classes = proofs(scores, np.ones(310, bool), 0.9, 0.05, {})
    assert pd.passed and classes["Gun"].passed and not classes["knife"].passed
    assert scores.pfa().value == 0 and (pfa.hits, pfa.passed) == (10, False)
    assert proofs(scores, np.ones(310, bool), 0.9, 0.05, {"KNIFE": 0})[2]["knife"].passed
    with pytest.raises(InputError, match="names Axe"):
        proofs(scores, np.ones(310, bool), 0.9, 0.05, {"Axe": 0.5})


def test_a_model_that_only_has_a_lower_threshold_is_no_better_at_an_equal_false_alarm_rate():
    rng = np.random.default_rng(0)
    threats, clear = rng.beta(4, 2, 200), rng.beta(2, 5, 100)
    models = [judged(threats, clear), judged(threats**0.5, clear**0.5)]
    own = side_by_side("ab", models)
    assert own["p_value"] < 1e-6 and own["models"][1]["pfa_p_value"] < 1e-6
    equal = side_by_side("ab", [at_false_alarm_rate(model, 0.05) for model in models])
    assert equal["p_value"] == 1 and [model["pfa"] for model in equal["models"]] == [0.05, 0.05]
    between = np.flatnonzero((models[0].scores >= 0.25) & (models[0].scores < 0.5))
    assert [row["input"] for row in differences(models)] == [f"item{at}" for at in between]


def class_scores(rng: np.random.Generator, count: int) -> ClassScores:
    """Guns stand clear of their false alarms, and knives and wrenches do not."""
    kinds = np.arange(90) % 3
    threats = np.eye(3)[kinds] * rng.beta([9, 2, 3], [1, 6, 3], (90, 3))
    return ClassScores(("Gun", "Knife", "Wrench"), rng.beta([2, 1, 1], [3, 12, 4], (count, 3)), threats, np.ones(90))


@pytest.mark.parametrize("seed", range(4))
def test_the_budget_is_divided_as_well_as_trying_every_division_would(seed):
    scores = class_scores(np.random.default_rng(seed), 100)
    chosen, ranked = np.array(list(share_budget(scores, 0.1).values())), -np.sort(-scores.clear, axis=0)
    divisions = [shares for shares in itertools.product(range(9), repeat=3) if sum(shares) <= 8]
    best = max((scores.threats > ranked[shares, range(3)]).sum() for shares in divisions)
    assert (scores.threats >= chosen).sum() == best > (scores.threats > np.quantile(scores.clear.max(1), 0.9)).sum()
    with pytest.raises(InputError, match="needs 200 threat-free"):
        share_budget(scores, 0.01)


def test_thresholds_by_class_keep_to_the_budget_on_new_inputs_and_levels_alarm_as_they_do():
    rng, rates = np.random.default_rng(0), []
    for _ in range(150):
        scores, new = class_scores(rng, 100), class_scores(rng, 1000).clear
        chosen = share_budget(scores, 0.1)
        alarms = new >= list(chosen.values())
        assert np.array_equal(levels(new, np.arange(3), scores.names, chosen) >= max(chosen.values()), alarms)
        rates.append(alarms.any(axis=1).mean())
    assert np.mean(rates) < 11 / 101 + 0.01  # One threshold that lets 10 of 100 pass gives 11/101.
