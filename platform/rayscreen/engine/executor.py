"""Where work runs: the interface that every verb uses, and the fixed rule that chooses it once, before the work."""

import itertools
import os
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from importlib.util import find_spec
from typing import TYPE_CHECKING, Any, Self

from rayscreen import cores
from rayscreen.errors import InputError, require
from rayscreen.io import progress, storage

if TYPE_CHECKING:
    from rayscreen.training.callbacks import Callback, ProgressListener

type FitFunction = Callable[[Any, Sequence[Callback]], None]  # trains on a torch device, with these callbacks

MANY_FILES = 1000  # above which the work repays the start of a private Ray cluster


@dataclass(frozen=True)
class Hardware:
    """What each fit of a run trains on."""

    workers: int = 1
    gpu: bool | None = None  # by default, wherever there are GPUs

    def __post_init__(self) -> None:
        require(self.workers >= 1, "--workers must be 1 or more")


class Executor(ABC):
    """Runs work on many items, and fits. Leaving it as a context manager ends whatever it started.

    Throughout, `reads` are the files and `writes` the folders that the work must be able to see, wherever it runs.
    """

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *error: object) -> None:  # noqa: B027
        pass

    @abstractmethod
    def map[Item, Output](
        self,
        title: str,
        start: Callable[[], Callable[[Item], Output]],
        items: Sequence[Item],
        *,
        reads: Iterable[str] = (),
        writes: Iterable[str] = (),
        gpu: bool = False,
        output_type: type = object,
    ) -> Iterator[Output]:
        """Yield each item's output in order, and show the progress under `title`.

        `start` is called once in each process, and gives the function to apply. Threads may share that function.
        If every output is of one `output_type`, naming it lets Ray Data carry it as typed columns.
        """

    @abstractmethod
    def fit(
        self,
        fits: Sequence[FitFunction],
        hardware: Hardware,
        listener: ProgressListener,
        *,
        reads: Iterable[str] = (),
        writes: Iterable[str] = (),
    ) -> None:
        """Call each fit on each of its workers, and tell `listener` of their progress."""

    def preflight(  # noqa: B027
        self, *, reads: Iterable[str] = (), writes: Iterable[str] = (), hardware: Hardware | None = None
    ) -> None:
        """Raise `InputError` before the work begins if a node cannot see its files, or its workers cannot fit."""


def choose_executor(name: str, inputs: Sequence[str] | int, hardware: Hardware | None = None) -> Executor:
    """Return the executor for one verb, and say which it is.

    `inputs` are the verb's files and folders, or its number of items. `hardware` is given for training.
    """
    from rayscreen.engine.local import LocalExecutor
    from rayscreen.engine.ray import cluster
    from rayscreen.engine.ray.executor import RayExecutor

    require(name in ("auto", "local", "ray"), f"--executor is one of auto, local and ray, not {name!r}")
    several_workers = hardware is not None and hardware.workers > 1
    require(name != "local" or not several_workers, "more --workers than one need Ray, which --executor rules out")
    executor: Executor = LocalExecutor()
    place = "in this process"
    if name != "local":
        if cluster.is_named() or cluster.is_connected():  # A job is connected to its cluster already.
            executor, place = RayExecutor(), "on the Ray cluster"
        elif name == "ray" or os.environ.get("RAY_ADDRESS") or (_could_use_more_cores() and _many(inputs)):
            executor, place = RayExecutor(), "on a private Ray cluster"
        elif hardware is not None and (several_workers or _has_several_gpus(hardware) or _many(inputs)):
            executor, place = RayExecutor(files=executor), "in this process, and training on a private Ray cluster"
    progress.note(f"Running {place}.")
    return executor


def _could_use_more_cores() -> bool:
    """Return whether there are more cores than threads can use, and Ray is installed to use them."""
    return cores.usable() > cores.MOST_THREADS and find_spec("ray") is not None


def _has_several_gpus(hardware: Hardware) -> bool:
    """Return whether training may use several GPUs here, so that Ray can give one to each fold."""
    from rayscreen.artifacts.device import gpu_count

    return hardware.gpu is not False and gpu_count() > 1


def _many(inputs: Sequence[str] | int) -> bool:
    """Return whether there are over `MANY_FILES` inputs, without listing more folders than it takes to tell."""
    if isinstance(inputs, int):
        return inputs > MANY_FILES
    try:
        counts = (
            len(files)
            for url in inputs
            for _, files in (storage.walk(url) if storage.is_folder(url) else [(url, [url])])
        )
        return any(total > MANY_FILES for total in itertools.accumulate(counts))
    except InputError:  # The verb itself will meet that, and name it.
        return False
