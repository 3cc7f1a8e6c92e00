"""Do the same work on many items: here if they are few, else on Ray."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import TypeVar

from rayscreen.distributed import cluster
from rayscreen.distributed.mapping import map_on_actors
from rayscreen.io import progress

Item = TypeVar("Item")
Output = TypeVar("Output")

FEW = 64  # items that are done before a private Ray would have started
FEW_IMAGES = 400  # the same for images to screen
FEW_READS = 2000  # and for images that are only decoded


def run_each(
    title: str,
    start: Callable[[], Callable[[Item], Output]],
    items: Sequence[Item],
    few: int = FEW,
    *,
    reads: Iterable[str] = (),
    writes: Iterable[str] = (),
    gpu: bool = False,
) -> Iterator[Output]:
    """The outputs in the items' order. `start` makes the function to apply, once in each process.

    `reads` are the files and `writes` the folders that a cluster's nodes must see. With `gpu`, they must have one.
    """
    if not items:
        return
    on_ray = len(items) > few or cluster.is_joined() or (gpu and cluster.is_named())
    finished = map_on_actors(start, items, reads, writes, gpu) if on_ray else enumerate(map(start(), items))
    early: dict[int, Output] = {}
    passed_on = 0
    with progress.track(title, len(items)) as report:
        for count, (index, output) in enumerate(finished, start=1):
            early[index] = output
            report(count)
            while passed_on in early:
                yield early.pop(passed_on)
                passed_on += 1
