"""What the benchmarks share."""

import subprocess
import sys
import time
from collections.abc import Callable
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
