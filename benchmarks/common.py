"""What the benchmarks share."""

import json
import os
import subprocess
import sys
import time
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

RAYSCREEN = str(Path(sys.executable).with_name("rayscreen"))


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


def verdict(targets: dict[str, bool]) -> None:
    for target, met in targets.items():
        print(f"{'met   ' if met else 'MISSED'} {target}")
    sys.exit(0 if all(targets.values()) else 1)


def keep_to_this_process() -> None:
    """Work on many files then starts no Ray, so that trials can share the cores one each."""
    from rayscreen.workflows import batches

    batches.map_on_actors = lambda start, items, *_: enumerate(map(start(), items))


def train_here(method: str, data: object, out: Path, preset: str, settings: dict, **options: str):
    """`rayscreen train`, with the fit in this process."""
    from rayscreen.workflows.runs import Run
    from rayscreen.workflows.train import train

    class Here(Run):
        def fit(self, fits, reads=()):
            for fit in fits:
                fit()
            return [fit.outcome() for fit in fits]

    return train(method, str(data), Here(str(out), preset, overwrite=True, changes=settings), **options).model


def trials(work: Path, names: Sequence[str]) -> dict[str, dict]:
    """Run this script again with `--trial NAME` for each name, on one core each. Results are kept in `work`."""

    def run(name: str) -> dict:
        kept = work / f"{name}.json"
        if not kept.exists():
            command, started = [sys.executable, *sys.argv, "--trial", name], time.perf_counter()
            printed = subprocess.check_output(command, env=os.environ | {"OMP_NUM_THREADS": "1"})
            kept.write_text(json.dumps(json.loads(printed) | {"seconds": time.perf_counter() - started}))
        return json.loads(kept.read_text())

    work.mkdir(parents=True, exist_ok=True)
    with ThreadPoolExecutor(os.cpu_count()) as pool:
        return dict(zip(names, pool.map(run, names)))


def print_table(header: Sequence[str], rows: Sequence[Sequence[object]]) -> None:
    for row in (header, ["---"] * len(header), *rows):
        print("|", " | ".join(map(str, row)), "|")
    print()
