"""How this process's cores are divided: among items at once, or within one network."""

import math
import os
import threading
from collections.abc import Callable, Generator, Iterable, Iterator, Sequence
from concurrent.futures import CancelledError, ThreadPoolExecutor
from contextlib import contextmanager, suppress
from itertools import islice
from pathlib import Path
from typing import Any

import cv2

MOST_THREADS = 4  # more Python threads would only wait for the GIL
MOST_PER_GPU = 8  # the most cores that load data for one GPU
_AHEAD = 4  # items begun for each thread
_CPU_QUOTA = Path("/sys/fs/cgroup/cpu.max")

_shares: list[int] = []  # the items at once of each map that is under way
_earlier_opencv_threads = 0
_of_thread = threading.local()  # In the threads of a map, `abandoned` is an event that is set when the map is left.


def usable() -> int:
    """Return how many cores this process may use, under `taskset` and under a container's quota."""
    cores = os.process_cpu_count() or 1
    with suppress(OSError, ValueError):  # there is no cgroup v2, or its quota is "max"
        quota, period = map(int, _CPU_QUOTA.read_text().split())
        cores = min(cores, math.ceil(quota / period))
    return cores


def allowed() -> int:
    """Return how many cores the work on one item may use. Ray sets OMP_NUM_THREADS to an actor's CPUs."""
    threads = os.environ.get("OMP_NUM_THREADS", "")
    return max((int(threads) if threads.isdecimal() else usable()) // math.prod(_shares), 1)


def spread(function: Callable[[Any], Any], pieces: Iterable[Any], cores: int | None = None) -> list[Any]:
    """Map a function over the pieces of one item's work, on `cores` threads or else on those `allowed`.

    It never uses more than `MOST_THREADS`.
    """
    threads = min(cores or allowed(), MOST_THREADS)
    with ThreadPoolExecutor(threads) as pool:
        return list((pool.map if threads > 1 else map)(function, pieces))


@contextmanager
def shared(items: int) -> Iterator[int]:
    """Divide the cores among that many items, and yield the number to work on at once.

    A network that is loaded meanwhile takes only its share of the cores: ours are small, and gain far less from a
    second core than a second item does.
    """
    global _earlier_opencv_threads
    if not _shares:
        _earlier_opencv_threads = cv2.getNumThreads()
    _shares.append(threads := max(min(allowed(), MOST_THREADS, items), 1))
    cv2.setNumThreads(allowed())
    try:
        yield threads
    finally:
        _shares.remove(threads)  # Maps need not end in the reverse order of their starts.
        cv2.setNumThreads(allowed() if _shares else _earlier_opencv_threads)


def map_on_threads[Item, Output](
    start: Callable[[], Callable[[Item], Output]], items: Sequence[Item], most_threads: int = MOST_THREADS
) -> Generator[Output]:
    """Yield each item's output in order. `start` is called once, and gives the function that the threads share."""
    if not items:
        return
    abandoned = threading.Event()
    with (
        shared(min(len(items) - 1, most_threads)) as threads,
        ThreadPoolExecutor(threads, initializer=setattr, initargs=(_of_thread, "abandoned", abandoned)) as pool,
    ):
        work = start()
        yield work(items[0])  # This one runs alone, since it loads what the others need.
        try:
            yield from pool.map(work, islice(items, 1, None), buffersize=_AHEAD * threads)
        finally:
            abandoned.set()
            pool.shutdown(cancel_futures=True)


def stop_if_abandoned() -> None:
    """Raise `CancelledError` if this thread works for a map that was left, as on Ctrl-C. Long work calls this often."""
    if (abandoned := getattr(_of_thread, "abandoned", None)) and abandoned.is_set():
        raise CancelledError
