import numpy as np
import pytest
from scipy.stats import binomtest

from rayscreen.artifacts.card import OperatingPoint
from rayscreen.engine.calibration import Target
from rayscreen.errors import InputError
from rayscreen.evaluation import evidence
from rayscreen.evaluation.evidence import Scores

POINT, NONE = OperatingPoint(0.5, "a rule", ("gun",), 0.1), np.empty(0)


@pytest.mark.parametrize(("hits", "trials"), [(0, 16), (1, 1), (5, 5), (13, 40), (990, 1000)])
def test_the_bounds_are_those_of_the_exact_binomial_test(hits, trials):
    for bound, side, end in ((evidence.lower_bound, "greater", 0), (evidence.upper_bound, "less", 1)):
        assert bound(hits, trials) == pytest.approx(binomtest(hits, trials, alternative=side).proportion_ci()[end])


@pytest.mark.parametrize(
    ("found", "missed", "proven"), [(0, 0, False), (4, 0, False), (5, 0, True), (58, 42, False), (59, 41, True)]
)
def test_a_model_is_proven_once_the_lower_bound_reaches_a_half(found, missed, proven):
    simulated, real = np.full(1000, 0.9), np.repeat([0.7, 0.2], [found, missed])
    point = Scores(np.concatenate([simulated, real]), NONE, real).validated(POINT)
    assert (evidence.why_unproven(point, 0.5) is None) == proven == (evidence.why_unproven(point, 0.7) is None)
    assert evidence.why_unproven(point, 0.71) and evidence.why_unproven(point, 0.5, min_pd=0.9)


def test_a_card_keeps_a_sample_of_many_scores_that_never_flatters():
    real = np.random.default_rng(0).random(25_000)
    kept = Scores(real, NONE, real).validated(POINT).validation.evidence
    assert len(kept.scores) <= 1000
    for threshold in np.linspace(0.05, 0.95, 10):
        exact = evidence.lower_bound(int((real >= threshold).sum()), len(real))
        assert exact - 0.002 < evidence.real_pd_bound(kept, threshold) <= exact


def test_simulated_repeated_unreadable_and_trained_on_inputs_are_no_evidence():
    counted = evidence.counts_as_evidence([False, False, True, False, False, False], [*"aabcd", ""], {"c"})
    assert counted.tolist() == [True, False, False, False, True, False]


def test_a_false_alarm_rate_is_stated_with_its_bound_and_a_wide_one_is_told():
    point = Scores(NONE, np.zeros(16), NONE).validated(POINT)
    assert point.rule.endswith("under 17.1%") and "under 17%" in evidence.notices(point, simulated=True)[0]
    assert not evidence.notices(Scores(NONE, np.zeros(100), NONE).validated(POINT), simulated=True)


@pytest.mark.parametrize(
    ("target", "needed"), [(Target(pfa=0.001), 2995), (Target(pfa=0.05), 59), (Target(pd=0.9), 29)]
)
def test_a_rate_is_refused_with_the_number_of_inputs_that_it_needs(target, needed):
    enough = np.linspace(0.1, 0.9, needed)
    assert 0 < target.choose(Scores(enough, enough, NONE), list, "threats", "bags")[0] < 1
    with pytest.raises(InputError, match=f"needs {needed:,} .* has {needed - 1}$"):
        target.choose(Scores(enough[1:], enough[1:], NONE), list, "threats", "bags")
