"""Confidence intervals and tests where cases come in groups, such as the scans of one person or the copies of a bag."""

import numpy as np

_DRAWS, _Z = 1000, 1.959963984540054


def mean_interval(values: np.ndarray, groups: np.ndarray) -> list[float] | None:
    """Return the 95% cluster-bootstrap percentile interval of the mean, or None with under two groups."""
    totals, counts, rng = *_by_group(values, np.ones(len(values)), groups), np.random.default_rng(0)
    if len(counts) < 2:
        return None
    drawn = (rng.integers(len(counts), size=len(counts)) for _ in range(_DRAWS))
    return np.quantile([totals[sample].sum() / counts[sample].sum() for sample in drawn], [0.025, 0.975]).tolist()


def _by_group(totals: np.ndarray, counts: np.ndarray, groups: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    totals, counts = (np.bincount(groups, weights) for weights in (totals, counts))
    return totals[counts > 0], counts[counts > 0]


def effective_size(hits: np.ndarray, counts: np.ndarray, groups: np.ndarray) -> float:
    """Return the number of independent trials that these are worth, by the rate's variance when groups are resampled.

    That variance has a closed form. Where it is 0, as for a rate of 0 in a few people, each group counts as one trial.
    """
    hits, counts = _by_group(hits, counts, groups)
    rate = hits.sum() / max(counts.sum(), 1)
    variance = np.square(hits - rate * counts).sum() / max(counts.sum(), 1) ** 2
    return float(min(rate * (1 - rate) / variance, counts.sum()) if variance > 1e-15 else len(counts))


def rate_interval(hits: np.ndarray, counts: np.ndarray, groups: np.ndarray) -> list[float] | None:
    """Return a rate's 95% Wilson interval at its effective sample size, or None with under two groups."""
    if len(np.unique(groups[counts > 0])) < 2:
        return None
    rate, worth = hits.sum() / counts.sum(), effective_size(hits, counts, groups)
    centre, half = rate + _Z**2 / (2 * worth), _Z * np.sqrt(rate * (1 - rate) / worth + (_Z / (2 * worth)) ** 2)
    return (np.array([centre - half, centre + half]) / (1 + _Z**2 / worth)).clip(0, 1).tolist()


def paired_p_value(first: np.ndarray, second: np.ndarray, groups: np.ndarray) -> float:
    """Return the two-sided p-value that two models are right equally often on the same cases.

    It is the exact test that swaps the two models within whole groups. With one case in each, it is McNemar's.
    """
    from scipy import stats  # It takes a second to import.

    differences = np.bincount(groups, first.astype(int) - second).astype(int)
    chances = np.ones(1)  # of each total of the differences' sizes that count for the first model
    for size, count in enumerate(np.bincount(np.abs(differences))[1:].tolist(), start=1):
        spread = np.zeros(size * count + 1)
        spread[::size] = stats.binom.pmf(np.arange(count + 1), count, 0.5)
        chances = np.convolve(chances, spread)
    fewer = min(differences.clip(min=0).sum(), -differences.clip(max=0).sum())
    return min(2 * float(chances[: fewer + 1].sum()), 1.0)
