"""Files of fixed-size records, where a task keeps what it need compute only once and reads it by row."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass

import numpy as np
import torch

from rayscreen.io import storage
from rayscreen.training.task import Batch


@dataclass(frozen=True)
class Records:
    urls: Sequence[str]
    dtype: np.dtype  # structured: each field becomes one tensor of a batch

    def read(self, places: Iterable[tuple[int, int]]) -> Batch:
        """The records at each (file, position)."""
        size = self.dtype.itemsize
        chunks = storage.each(
            lambda it: storage.read_range(self.urls[it[0]], int(it[1]) * size, size), places, self.urls[0]
        )
        records = np.frombuffer(b"".join(chunks), self.dtype)
        return {name: torch.from_numpy(records[name].copy()) for name in self.dtype.names or ()}
