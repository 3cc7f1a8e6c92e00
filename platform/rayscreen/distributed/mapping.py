"""Run a function over many items with Ray Data, on a pool of CPU actors.

Items are small, such as paths. Each actor reads and writes its own files, so the plan has no read or write
tasks that could wait for ever behind actors that hold every CPU.
"""

import logging
import math
import pickle
from collections.abc import Callable, Iterator, Sequence
from typing import Any, TypeVar

from rayscreen.distributed import cluster
from rayscreen.io.errors import InputError

Item = TypeVar("Item")
Output = TypeVar("Output")

_MOST_PER_BLOCK = 48  # a block costs Ray about 9 ms, and the last one to finish keeps all others waiting


class _Actor:
    def __init__(self, start: Callable[[], Callable]) -> None:
        import cv2

        cv2.setNumThreads(1)
        self._start = start
        self._work: Callable | None = None

    def __call__(self, block: dict[str, Any]) -> dict[str, list[bytes]]:
        return {"outputs": [pickle.dumps(self._run(pickle.loads(items))) for items in block["items"]]}

    def _run(self, items: list[tuple[int, Any]]) -> list[tuple[int, Any]] | InputError:
        try:
            self._work = self._work or self._start()
            return [(index, self._work(item)) for index, item in items]
        except InputError as error:  # returned, since Ray would bury its message in a traceback
            return error


def map_on_actors(start: Callable[[], Callable[[Item], Output]], items: Sequence[Item]) -> Iterator[tuple[int, Output]]:
    """Each item's index and output, as they finish. Every actor calls `start` once for its function."""
    cluster.connect()
    import ray.data

    logging.getLogger("ray.data").setLevel(logging.ERROR)
    context = ray.data.DataContext.get_current()
    context.enable_progress_bars = context.print_on_execution_start = False

    actors = min(max(int(sum(cluster.capacity("CPU"))), 1), len(items))
    size = min(math.ceil(len(items) / (8 * actors)), _MOST_PER_BLOCK)
    numbered = list(enumerate(items))
    blocks = [{"items": pickle.dumps(numbered[at : at + size])} for at in range(0, len(items), size)]
    outputs = ray.data.from_items(blocks, override_num_blocks=len(blocks)).map_batches(
        _Actor,
        fn_constructor_args=(start,),
        batch_size=None,
        compute=ray.data.ActorPoolStrategy(min_size=1, initial_size=actors, max_size=actors),
        num_cpus=1,
    )
    for block in outputs.iter_batches(batch_size=None, prefetch_batches=0):
        for done in map(pickle.loads, block["outputs"]):
            if isinstance(done, InputError):
                raise done
            yield from done
