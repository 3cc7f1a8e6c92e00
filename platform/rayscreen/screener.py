"""What the Screeners of all lanes share: a model, its operating point, and the way from findings to a Result."""

import os
from abc import ABC, abstractmethod
from typing import Any

from rayscreen.config import require
from rayscreen.io.errors import InputError
from rayscreen.models.folder import ModelFolder
from rayscreen.results import Finding, ModelRef, Result


class Screener(ABC):
    """A model folder's stages. Each maps a list to an equally long list, loads only its own parts when first
    called, and passes on what an earlier stage could not do."""

    def __init__(self, model: ModelFolder, *, threshold: float | None = None, allow_simulated: bool = False) -> None:
        card = model.card
        if card.calibration is None or card.operating_point is None:
            raise InputError(f"is a {card.method} model with no detector of threats, so it cannot screen", model.url)
        require(threshold is None or 0 < threshold < 1, "--threshold must lie between 0 and 1")
        self.model, self.calibration, self.point = model, card.calibration, card.operating_point
        self.threshold = card.operating_point.threshold if threshold is None else threshold
        self._allow_simulated = allow_simulated

    @abstractmethod
    def screen(self, source: Any) -> Result:
        """A path, a URL, a file's bytes or an array. What cannot be read is inconclusive, not an error."""

    def result(self, name: str, findings: tuple[Finding, ...] = (), doubt: str | None = None, **fields: Any) -> Result:
        """An alarm if anything was found; else inconclusive if there is any doubt; else clear."""
        card = self.model.card
        result = Result(
            name,
            card.lane,
            "alarm" if findings else "inconclusive" if doubt else "clear",
            doubt,
            self.threshold,
            ModelRef(card.id, card.simulated),
            findings=findings,
            **fields,
        )
        return result if self._allow_simulated else result.unless_unproven()


def name_of(source: object) -> str:
    return os.fspath(source) if isinstance(source, str | os.PathLike) else f"<{type(source).__name__}>"
