"""The one error that users see without a traceback."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass


class InputError(ValueError):
    """Bad usage or input: `cause` says what is wrong, and `file` where."""

    def __init__(self, cause: str, file: str | None = None) -> None:
        super().__init__(cause, file)
        self.cause = cause
        self.file = file

    def __str__(self) -> str:
        return f"{self.file}: {self.cause}" if self.file else self.cause

    def within(self, url: str) -> str:
        """The cause, for a message that already names `url`; a file inside that folder is still named."""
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
def blaming(file: str) -> Iterator[None]:
    """Turn storage errors into input errors, and name `file` in those that name none."""
    try:
        yield
    except InputError as error:
        raise InputError(error.cause, error.file or file) from None
    except FileNotFoundError:
        raise InputError("no such file or folder", file) from None
    except OSError as error:
        raise InputError(error.strerror or str(error), file) from None
    except Exception as error:
        if type(error).__module__.startswith("botocore"):  # no credentials or no connection; slow to import
            raise InputError(str(error), file) from None
        raise


def some(names: Sequence[object], most: int = 5) -> str:
    """The first few names, for a message."""
    rest = f" and {len(names) - most} more" if len(names) > most else ""
    return ", ".join(map(str, names[:most])) + rest
