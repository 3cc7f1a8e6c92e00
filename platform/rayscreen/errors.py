"""The errors that users see."""

import annotationlib
import inspect
import keyword
import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

# Messages name an option as the command line spells it. Python users are shown the parameter of the same name.
_FLAG = re.compile(r"(?<![\w/-])--(no-)?([a-z]+(?:-[a-z]+)*)(?![\w/-]|\.\w)")


def _as_parameter(flag: re.Match[str]) -> str:
    name = flag[2].replace("-", "_")
    return f"`{name}{'_' if keyword.iskeyword(name) else ''}{'=False' if flag[1] else ''}`"


class Failure(Exception):
    """An error that the user can act on. `cause` says what is wrong, and `file` where."""

    def __init__(self, cause: str, file: str | None = None) -> None:
        super().__init__(cause, file)
        self.cause = cause
        self.file = file

    def __str__(self) -> str:
        return self._located(_FLAG.sub(_as_parameter, self.cause))

    @property
    def with_flags(self) -> str:
        """Return the message for the command line, which names options as flags and not as parameters."""
        return self._located(self.cause)

    def _located(self, cause: str) -> str:
        return f"{self.file}: {cause}" if self.file else cause


class Outage(Failure):
    """A store or a node has stopped answering. No one input is to blame, so none is rejected and the work stops."""


class WorkerError(RuntimeError):
    """An error of our own, or of the hardware, on a worker. The message holds the worker's traceback."""


class InputError(Failure, ValueError):
    """Bad usage or input."""

    def within(self, url: str) -> str:
        """Return the cause for a message that already names `url`. A file inside that folder is still named."""
        inner = (self.file or url).removeprefix(url).lstrip("/")
        return f"{inner}: {self.cause}" if inner else self.cause


@dataclass(frozen=True)
class Problem:
    """What is wrong with one file, where the work goes on without it."""

    file: str
    message: str

    def __str__(self) -> str:
        return f"{self.file}: {self.message}"


@contextmanager
def errors_for_path(file: str) -> Iterator[None]:
    """Turn storage errors into input errors, and name `file` in those that name none."""
    try:
        yield
    except InputError as error:
        raise InputError(error.cause, error.file or file) from None
    except FileNotFoundError:
        raise InputError("no such file or folder", file) from None
    except OSError as error:
        raise InputError(error.strerror or str(error), file) from None


def some(names: Sequence[object], most: int = 5) -> str:
    """Return the first few names joined by commas, with a count of the rest."""
    rest = f" and {len(names) - most} more" if len(names) > most else ""
    return ", ".join(map(str, names[:most])) + rest


def printable(text: object) -> str:
    """Return text with its control characters spelt out, so that a terminal shows them and does not obey them."""
    return "".join(c if c.isprintable() else repr(c)[1:-1] for c in str(text))


def one_line(error: BaseException | str) -> str:
    """Return the last line of a library's error, which is where a traceback inside it names the cause."""
    return (str(error).strip().splitlines() or [type(error).__name__])[-1]


def install_advice(error: BaseException) -> str | None:
    """Return what to install if an error says that a library is missing, as it is from the screening-only install."""
    library = (error.name or "").partition(".")[0] if isinstance(error, ModuleNotFoundError) else ""
    if library in ("", __package__):
        return None
    small = {"av": "av scipy", "imagecodecs": "imagecodecs"}.get(library)
    command = f"pip install -c constraints.txt {small or '.'}"
    return f"this needs {library}, which is not installed; run `{command}` in rayscreen's checkout"


def require(holds: bool, message: str) -> None:
    """Raise an `InputError` with this message unless the condition holds."""
    if not holds:
        raise InputError(message)


def refuse_options(what: str, **options: object) -> None:
    """Raise an `InputError` if any of these options was given, since it would be ignored."""
    given = [f"--{name.rstrip('_').replace('_', '-')}" for name, value in options.items() if value]
    require(not given, f"{' and '.join(given)} cannot apply to {what}")


def accepted_options(function: Callable[..., object], what: str, options: Mapping[str, Any]) -> dict[str, Any]:
    """Return the options that were given, and refuse those that `function` has no parameter for."""
    given = {name: value for name, value in options.items() if value is not None and value is not False}
    parameters = inspect.signature(function, annotation_format=annotationlib.Format.STRING).parameters
    refuse_options(what, **dict.fromkeys(sorted(given.keys() - parameters.keys()), True))
    return given
