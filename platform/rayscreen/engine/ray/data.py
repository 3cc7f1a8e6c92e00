"""Run a function over many items with Ray Data, on a pool of CPU actors.

Items are small, such as paths. Each actor reads and writes its own files, so the plan has no read or write
tasks that could wait for ever behind actors that hold every CPU.
"""

import logging
import math
import pickle
from collections.abc import Callable, Iterable, Iterator, Sequence

import numpy as np
import pyarrow as pa

from rayscreen.engine.ray import capacity, cluster, preflight
from rayscreen.engine.ray.columns import from_columns, to_columns
from rayscreen.errors import Failure

_MOST_PER_BLOCK = 64  # a block costs Ray about 9 ms, and the last one to finish keeps all others waiting
_INDEX, _FAILURE = "_index", "_failure"


class _Actor:
    """Turns a block of items into a block of outputs. Each row keeps its item's index."""

    def __init__(
        self, start: Callable[[], Callable], kinds: tuple[type, type], requirements: preflight.StorageRequirements
    ) -> None:
        import cv2

        cv2.setNumThreads(1)
        self._start, (self._item_type, self._output_type), self._requirements = start, kinds, requirements
        self._work: Callable | None = None

    def __call__(self, block: pa.Table) -> pa.Table:
        try:
            if self._work is None:
                self._requirements.verify()
                self._work = self._start()
            outputs = list(map(self._work, from_columns(block.drop_columns(_INDEX), self._item_type)))
        except Failure as error:  # It is returned, since Ray would bury its message in a traceback.
            return pa.table({_FAILURE: [pickle.dumps(error)]})
        return pa.table({_INDEX: block[_INDEX]} | to_columns(outputs, self._output_type))


def map_on_actors[Item, Output](
    start: Callable[[], Callable[[Item], Output]],
    items: Sequence[Item],
    reads: Iterable[str] = (),
    writes: Iterable[str] = (),
    gpu: bool = False,
    output_type: type = object,
) -> Iterator[tuple[int, Output]]:
    """Yield each item's index and output as it finishes. Every actor calls `start` once to get its function."""
    share, room = capacity.actor_share(gpu, capacity.nodes())
    capacity.wait_for_room(share, 1)
    import ray.data

    logging.getLogger("ray.data").setLevel(logging.INFO if cluster.is_verbose() else logging.ERROR)
    context = ray.data.DataContext.get_current()
    context.enable_progress_bars = context.print_on_execution_start = False

    most = min(room, len(items))
    first = min(most, max(int(capacity.total("CPU")), 1))  # the rest if the cluster grows
    with preflight.requirements(reads, writes) as requirements:
        item_type = type(items[0]) if len(set(map(type, items))) == 1 else object
        table = pa.table({_INDEX: np.arange(len(items))} | to_columns(items, item_type))
        blocks = [table.take(np.array(block)) for block in _blocks(len(items), most)]
        outputs = ray.data.from_arrow(blocks).map_batches(
            _Actor,
            fn_constructor_args=(start, (item_type, output_type), requirements),
            batch_size=None,
            batch_format="pyarrow",
            compute=ray.data.ActorPoolStrategy(min_size=1, initial_size=first, max_size=most),
            num_cpus=share.cpus,
            num_gpus=share.gpus,
        )
        for block in outputs.iter_batches(batch_size=None, batch_format="pyarrow", prefetch_batches=0):
            if _FAILURE in (table := pa.table(block)).column_names:
                raise pickle.loads(table[_FAILURE][0].as_py())
            yield from zip(table[_INDEX].to_pylist(), from_columns(table.drop_columns(_INDEX), output_type))


def _blocks(count: int, actors: int) -> Iterator[range]:
    """Yield the index range of each block. Blocks shrink toward the end, so that the actors finish together."""
    at, least = 0, math.ceil(min(count / (8 * actors), 8))
    while at < count:
        size = min(max((count - at) // (4 * actors), least), _MOST_PER_BLOCK, count - at)
        yield range(at, at + size)
        at += size
