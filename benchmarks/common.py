"""What the benchmarks share."""

import itertools
import json
import os
import shutil
import subprocess
import sys
import threading
import time
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

import psutil

RAYSCREEN = str(Path(sys.executable).with_name("rayscreen"))
TESTS = Path(__file__).parent.parent / "tests"  # whose server and head the benchmarks use too
# A bag detector that learns in minutes on one core, for comparisons that need many runs.
LIGHT = {
    "backbone": "mobilenetv3_large_100",
    "weights": "timm/mobilenetv3_large_100.ra_in1k",
    "local_context": True,
    "int8": False,
    "schedule.optimizer": "muon",
    "augmentation.crop": 96,
    "augmentation.longest": 96,
    "augmentation.crops_per_image": 1000,  # so that `most_crops` sets the budget
}


def rayscreen(*arguments: object) -> None:
    subprocess.run([RAYSCREEN, *map(str, arguments)], check=True, capture_output=True)


def best_of(count: int, work: Callable[[], object]) -> float:
    """The shortest of several runs, in seconds."""
    times = []
    for _ in range(count):
        start = time.perf_counter()
        work()
        times.append(time.perf_counter() - start)
    return min(times)


class Cost(NamedTuple):
    seconds: float
    mib: int  # the peak of what all the processes below this one hold, less what they share
    ray: bool  # whether Ray was among them


def watched(work: Callable[[], object]) -> Cost:
    """Of work that other processes do."""
    peak, names, done = 0, set(), threading.Event()

    def watch() -> None:
        nonlocal peak
        for looks in itertools.count():
            if done.wait(0.05 if looks < 40 else 0.5):  # a look costs a few ms of the cores being timed
                return
            held = 0
            for process in psutil.Process().children(recursive=True):
                with suppress(psutil.Error):
                    held += (memory := process.memory_info()).rss - memory.shared
                    names.add(process.name())
            peak = max(peak, held)

    threading.Thread(target=watch, daemon=True).start()
    try:
        return Cost(best_of(1, work), peak >> 20, "raylet" in names)
    finally:
        done.set()


def run(command: Sequence[object], **variables: str) -> Cost:
    """As a user would, with as many threads as it likes."""
    env = {name: value for name, value in os.environ.items() if name != "OMP_NUM_THREADS"} | variables

    def call() -> None:
        done = subprocess.run(list(map(str, command)), env=env, stdout=subprocess.DEVNULL, stderr=subprocess.PIPE)
        assert done.returncode == 0, done.stderr.decode()

    return watched(call)


def linked(files: Sequence[Path], folder: Path, count: int) -> Path:
    """A folder of that many scans, each of which is read and processed afresh, though from the page cache."""
    shutil.rmtree(folder, ignore_errors=True)
    folder.mkdir(parents=True)
    for index in range(count):
        (folder / f"{index}.aps").symlink_to(files[index % len(files)])
    return folder


def samples_a_second(fit, device, seconds: float, change: Callable | None = None) -> tuple[float, float]:
    """A fit's samples a second after two steps of warming up, and the share of that time spent waiting on data."""
    from rayscreen.training.trainer import Trainer

    trainer, marks = Trainer(fit, device), []
    if change:
        change(trainer)
    samples, waited_s = 0, 0.0  # in earlier epochs
    with fit.task.on_node():
        while True:
            for losses in trainer.steps(0):
                float(sum(losses.values()))  # a GPU has then caught up
                marks.append((time.perf_counter(), samples + trainer.samples, waited_s + trainer.waited_s))
                if len(marks) > 2 and (elapsed := marks[-1][0] - marks[1][0]) > seconds:
                    return (marks[-1][1] - marks[1][1]) / elapsed, (marks[-1][2] - marks[1][2]) / elapsed
            samples, waited_s = marks[-1][1:]


def verdict(targets: dict[str, bool]) -> None:
    for target, met in targets.items():
        print(f"{'met   ' if met else 'MISSED'} {target}")
    sys.exit(0 if all(targets.values()) else 1)


def train_here(method: str, data: object, out: Path, preset: str, settings: dict, **options: str):
    """Train in this process, so that trials can share the cores one each, and return the model."""
    from rayscreen import train

    return train(
        method, str(data), out, preset=preset, config=settings, overwrite=True, executor="local", **options
    ).model


def kept(path: Path, measure: Callable[[], object]):
    """Its result as JSON, so that a run carries on where the last one stopped."""
    if not path.exists():
        path.write_text(json.dumps(measure()))
    return json.loads(path.read_text())


def trials(work: Path, names: Sequence[str]) -> dict[str, dict]:
    """Run this script again with `--trial NAME` for each name, on one core each. Results are kept in `work`."""

    def run(name: str) -> dict:
        command, started = [sys.executable, *sys.argv, "--trial", name], time.perf_counter()
        printed = subprocess.check_output(command, env=os.environ | {"OMP_NUM_THREADS": "1"})
        return json.loads(printed) | {"seconds": time.perf_counter() - started}

    work.mkdir(parents=True, exist_ok=True)
    with ThreadPoolExecutor(os.process_cpu_count()) as pool:
        return dict(zip(names, pool.map(lambda name: kept(work / f"{name}.json", lambda: run(name)), names)))


def print_table(header: Sequence[str], rows: Sequence[Sequence[object]]) -> None:
    for row in (header, ["---"] * len(header), *rows):
        print("|", " | ".join(map(str, row)), "|")
    print()
