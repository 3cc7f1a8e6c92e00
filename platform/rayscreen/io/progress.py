"""Progress on standard error: a bar on a terminal, a line now and then in a log. Silent until `show`n."""

import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from datetime import timedelta

_LINE_EVERY_S = 10
_shown = False

Report = Callable[[float], None]  # takes the amount done so far


def show() -> None:
    global _shown
    _shown = True


@contextmanager
def track(title: str, total: float) -> Iterator[Report]:
    if not _shown or total <= 1:
        yield lambda done: None
    elif sys.stderr.isatty():
        from rich import console, progress

        columns = (*progress.Progress.get_default_columns(), progress.TimeElapsedColumn())
        with progress.Progress(*columns, console=console.Console(stderr=True), redirect_stdout=False) as bar:
            task = bar.add_task(title, total=total)
            yield lambda done: bar.update(task, completed=done)
    else:
        yield _Lines(title, total)


class _Lines:
    def __init__(self, title: str, total: float) -> None:
        self.title, self.total = title, total
        self.first: tuple[float, float] | None = None  # time and amount, so that start-up skews no estimate
        self.next_line = 0.0

    def __call__(self, done: float) -> None:
        now = time.monotonic()
        if self.first is None:
            if done > 0:
                self.first, self.next_line = (now, done), now + 1
        elif done > self.first[1] and (now >= self.next_line or done >= self.total):
            left = timedelta(seconds=round((self.total - done) * (now - self.first[0]) / (done - self.first[1])))
            print(f"{self.title}: {done / self.total:.0%}, {left} left", file=sys.stderr, flush=True)
            self.next_line = now + _LINE_EVERY_S
            if done >= self.total:
                self.first = (now, done)
