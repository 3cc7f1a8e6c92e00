"""A task's batches: read ahead of the steps that take them, and from files of fixed-size records."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass

import cv2
import numpy as np
import torch
from torch.utils.data import DataLoader

from rayscreen.errors import Failure
from rayscreen.io import storage
from rayscreen.training.task import Batch, Dataset

_AHEAD = 2


class Loader:
    """Reads batches ahead and puts them on a device. One thread keeps up with a CPU, and a GPU needs `processes`.

    Those are started once for each way of loading, and kept until `forget` is called or the loader is dropped.
    """

    def __init__(self, device: torch.device, processes: int = 0) -> None:
        self.device, self.processes = device, processes
        self._started: dict[Callable[[np.ndarray], Batch], tuple[DataLoader, list[np.ndarray]]] = {}

    def __call__(self, data: Dataset, batches: Sequence[np.ndarray]) -> Iterator[Batch]:
        """Yield the batches with these keys."""
        for batch in self._by_processes(data, batches) if self.processes else _by_thread(data, batches):
            if isinstance(batch, Failure):
                raise batch
            yield {name: tensor.to(self.device, non_blocking=True) for name, tensor in batch.items()}

    def forget(self) -> None:
        """End the processes, whose copy of the task is out of date or no longer needed."""
        self._started.clear()

    def _by_processes(self, data: Dataset, batches: Sequence[np.ndarray]) -> Iterable[Batch | Failure]:
        if data.load not in self._started:
            keys: list[np.ndarray] = []
            loader = DataLoader(
                _ByKeys(data.load),
                batch_size=None,
                sampler=keys,
                num_workers=self.processes,
                pin_memory=self.device.type == "cuda",
                worker_init_fn=lambda _: cv2.setNumThreads(0),  # or each would start a thread for every core
                multiprocessing_context="fork",
                generator=torch.Generator(),  # or it would draw its seed from the augmentation's numbers
                persistent_workers=True,
            )
            self._started[data.load] = loader, keys
        loader, keys = self._started[data.load]
        keys[:] = batches
        return loader


@dataclass
class _ByKeys(torch.utils.data.Dataset):
    load: Callable[[np.ndarray], Batch]

    def __getitem__(self, keys: np.ndarray) -> Batch | Failure:
        try:
            return self.load(keys)
        except Failure as error:  # returned, since the loader would bury its message in a traceback
            return error


def _by_thread(data: Dataset, batches: Sequence[np.ndarray]) -> Iterator[Batch]:
    with ThreadPoolExecutor(1) as reader:
        coming = [reader.submit(data.load, keys) for keys in batches[:_AHEAD]]
        for index in range(len(batches)):
            coming += [reader.submit(data.load, keys) for keys in batches[index + _AHEAD : index + _AHEAD + 1]]
            yield coming.pop(0).result()


@dataclass(frozen=True)
class Records:
    """Files of fixed-size records that can be read in any order."""

    urls: Sequence[str]
    dtype: np.dtype  # structured: each field becomes one tensor of a batch

    def read(self, places: Iterable[tuple[int, int]]) -> Batch:
        """Return the records at these (file index, record index) pairs as one batch."""
        size = self.dtype.itemsize
        chunks = storage.each(
            lambda place: storage.read_range(self.urls[place[0]], int(place[1]) * size, size), places, self.urls[0]
        )
        records = np.frombuffer(b"".join(chunks), self.dtype)
        return {name: torch.from_numpy(records[name].copy()) for name in self.dtype.names or ()}
