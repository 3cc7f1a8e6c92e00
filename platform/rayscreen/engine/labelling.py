"""`label`: what pre-labelling has in common in every lane."""

from contextlib import AbstractContextManager
from dataclasses import dataclass

import numpy as np
from scipy.special import entr

from rayscreen.engine.outcomes import Omissions
from rayscreen.io.outputs import claim_new_folder

_LEADING = 5  # scores of an input that count


@dataclass(frozen=True)
class PreLabelled:
    """The data set that `label` wrote."""

    inputs: list[str]  # those that would teach the most come first
    labels: int
    omissions: Omissions


def claim_data_set(out: str) -> AbstractContextManager[None]:
    """Be the only writer of a data set's folder, which must be empty."""
    return claim_new_folder(out, "labels there may have been corrected")


def uncertainty(scores: np.ndarray, is_inconclusive: bool) -> float:
    """Return the entropy of an input's leading scores in bits, and one more if the model cannot screen it."""
    leading = np.sort(scores)[-_LEADING:]
    return float((entr(leading) + entr(1 - leading)).sum() / np.log(2)) + (1 if is_inconclusive else 0)


def teaching_order(uncertainties: np.ndarray, groups: np.ndarray) -> list[int]:
    """Return the inputs' indices, the most uncertain first. Each further one of a group counts half as much."""
    worth, taken = uncertainties.copy(), np.zeros(len(groups), int)
    for at in np.argsort(-uncertainties, kind="stable").tolist():
        worth[at] *= 0.5 ** taken[groups[at]]
        taken[groups[at]] += 1
    return np.argsort(-worth, kind="stable").tolist()
