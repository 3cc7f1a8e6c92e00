"""The audit log: a line of JSON for every decision and verdict, on disk before it is answered. It holds no image."""

import fcntl
import hashlib
import json
import os
import re
import uuid
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from typing import Any, Literal

from rayscreen.artifacts.migrations import Format
from rayscreen.errors import InputError, errors_for_path
from rayscreen.io import storage
from rayscreen.screening.results import Decision, Result

Record = dict[str, Any]
Verdict = Literal["threat", "false_alarm", "rescreened"]
Position = tuple[str, str]  # the name by which a log is known however it is renamed, and how far it has been read

DECISION, VERDICT, SPAN = "decision", "verdict", "span"  # the events
CAMERA_GAP = "the camera is not being screened, since it"  # begins the reason of such a case
_FIELDS = {
    DECISION: {"request_id", "reference", "source", "by", "key", "decision", "reasons", "missing", "results"},
    VERDICT: {"request_id", "verdict", "note", "by", "confirmed"},
    SPAN: {"request_id", "source", "kind", "start", "end", "finding", "reason"},
}
_LEAST_FREE_BYTES = 2**16
_START = b'{"time": '
_HEAD_BYTES = 128  # They take in the first record's time and request id.
_OBJECT = re.compile(r"\d{4}-\d\d-\d\d/\d{6}\.\d+-\w+\.jsonl")
_STAMP, _MOST_SKEW = "%Y-%m-%d/%H%M%S", timedelta(minutes=10)  # of a record's file name in an object store


def _as_history(entry: Record) -> Record:
    """Give a decision of format 1 what it did not record. Nobody could review it then, so it opens no case."""
    added: Record = {"event": DECISION, "source": None, "by": None, "key": None, "missing": [], "history": True}
    return entry | added | {"results": [result | {"statistics": {}} for result in entry["results"]]}


_FORMAT = Format("audit log", (_as_history,))


@dataclass(frozen=True)
class Origin:
    """Where an input came from."""

    reference: str | None = None  # the sender's own name for it
    source: str | None = None  # the scanner or the camera
    by: str | None = None  # the name of the token that sent it
    key: str | None = None  # a digest that only a repetition of it has


@dataclass(frozen=True)
class Screened:
    """The result for one file, with the file's SHA-256 and its size in bytes."""

    result: Result
    sha256: str
    size: int


def decision_record(
    origin: Origin, decision: Decision, reasons: Sequence[str], parts: Sequence[Screened], missing: Sequence[str] = ()
) -> Record:
    """Return the entry for a new decision. `missing` are the required lanes that had no part."""
    return _heading(DECISION, str(uuid.uuid4())) | {
        **vars(origin),
        "decision": decision,
        "reasons": list(reasons),
        "missing": list(missing),
        "results": [
            {"sha256": part.sha256, "bytes": part.size}
            | {key: value for key, value in part.result.to_json().items() if key != "input"}
            | {"statistics": part.result.statistics}
            for part in parts
        ],
    }


def as_answered(result: Record, name: str) -> Record:
    """Return a logged result as `screen --json` gives it for a file of this name."""
    return {"input": name} | {
        key: value for key, value in result.items() if key not in ("sha256", "bytes", "statistics")
    }


def verdict_record(
    request_id: str, verdict: Verdict, note: str, by: str | None, confirmed: Sequence[Sequence[int]] | None
) -> Record:
    """Return the entry for a verdict. Each of `confirmed` is the index of a result, and of one of its findings."""
    return _heading(VERDICT, request_id) | {"verdict": verdict, "note": note, "by": by, "confirmed": confirmed}


def span_record(
    case: str | None,
    camera: str,
    start: datetime,
    end: datetime,
    finding: Record | None = None,
    reason: str | None = None,
) -> Record:
    """Return the entry for a stretch of a camera's time that has ended, with the id of its case if it had one.

    It is an event if it has a finding, a gap if it has a reason, and otherwise the time that the camera was watched.
    """
    kind = "event" if finding else "gap" if reason else "watch"
    times = {name: time.isoformat(timespec="milliseconds") for name, time in (("start", start), ("end", end))}
    return _heading(SPAN, case) | {
        "by": None,
        "source": camera,
        "kind": kind,
        **times,
        "finding": finding,
        "reason": reason,
    }


def key_of(*parts: str | None) -> str:
    """Return the digest by which a repetition of an input is known."""
    return hashlib.sha256(json.dumps(parts).encode()).hexdigest()[:32]


def _heading(event: str, request_id: str | None) -> Record:
    time = datetime.now(UTC).isoformat(timespec="milliseconds")
    return {"time": time, "format_version": _FORMAT.version, "event": event, "request_id": request_id}


def encoded(entry: Record) -> str:
    """Return an entry as one line of JSON."""
    return json.dumps(entry, allow_nan=False)


@dataclass(frozen=True)
class AuditLog:
    """An audit log in a local file, or in a folder of an object store.

    Object stores cannot append, so there each record is a file of its own.
    """

    url: str

    def check(self) -> None:
        """Raise `InputError` if records could not be written to the log."""
        if not storage.is_local(self.url):
            storage.write(storage.join(self.url, ".rayscreen-audit"), b"")
            return
        with self._locked() as (file, size):
            if size and not _START.startswith(os.pread(file, len(_START), 0)):
                raise InputError("holds something other than an audit log; name another file with --audit")
            disk = os.fstatvfs(file)
            if disk.f_blocks and disk.f_bavail * disk.f_frsize < _LEAST_FREE_BYTES:
                raise InputError("is on a disk that is full")

    def append(self, entry: Record) -> None:
        """Write one entry durably. A local write that fails is rolled back."""
        line = encoded(entry).encode() + b"\n"
        if not storage.is_local(self.url):
            day, time = entry["time"].replace(":", "").removesuffix("+0000").split("T")
            storage.write(storage.join(self.url, day, f"{time}-{uuid.uuid4().hex}.jsonl"), line)
            return
        with self._locked() as (file, size):
            if size and os.pread(file, 1, size - 1) != b"\n":  # a power cut tore the last line
                line = b"\n" + line
            try:
                while line:
                    line = line[os.write(file, line) :]
                os.fsync(file)
                if not size:
                    storage.sync_folder(os.path.dirname(self.url))
            except OSError:
                with suppress(OSError):
                    os.ftruncate(file, size)  # it will not be answered, so none of it may stay
                raise

    def read(self, positions: Mapping[str, str]) -> Iterator[tuple[Record | None, Position]]:
        """Yield each entry that lies beyond the positions reached earlier, and the position after it.

        A damaged line, as after a power cut, gives None. An entry may come again, so a reader must take it only once.
        """
        lines = self._lines(positions) if storage.is_local(self.url) else self._objects(positions)
        return ((self._parsed(line), position) for line, position in lines if line.strip())

    def _parsed(self, line: bytes) -> Record | None:
        try:
            entry = _FORMAT.migrate(json.loads(line, parse_constant=int), self.url)  # `int` refuses NaN.
            datetime.fromisoformat(entry["time"])
            return entry if entry.keys() >= _FIELDS[entry["event"]] else None
        except InputError:  # It is from a later release.
            raise
        except ValueError, KeyError, TypeError:
            return None

    def position_of(self, entry: Record) -> Position:
        """Return the position of an entry in a log that is in an object store."""
        return self.url, f"{datetime.fromisoformat(entry['time']):{_STAMP}}"

    def rotated(self, positions: Mapping[str, str]) -> list[AuditLog]:
        """Return the logs beside this one that were read earlier, or that have its name and a number or a date."""
        if not storage.is_local(self.url):
            return []
        folder, stem = storage.parent(self.url), storage.stem(self.url)
        logs = [AuditLog(storage.join(folder, name)) for name in storage.listing(folder)[1] if name.startswith(stem)]
        heads = {
            log: log._head() for log in logs if log != self and os.path.isfile(log.url) and os.access(log.url, os.R_OK)
        }
        numbered = re.compile(rf"{re.escape(self.url)}[.-][0-9.-]+")
        return [log for log, head in heads.items() if head in positions or numbered.fullmatch(log.url)]

    def _head(self) -> str:
        return storage.read_start(self.url, _HEAD_BYTES).hex()

    def _lines(self, positions: Mapping[str, str]) -> Iterator[tuple[bytes, Position]]:
        with errors_for_path(self.url), open(self.url, "rb") as file:
            head = file.read(_HEAD_BYTES).hex()
            offset = int(positions.get(head, 0))
            offset = file.seek(offset if offset <= os.fstat(file.fileno()).st_size else 0)
            for line in file:
                offset += len(line) if line.endswith(b"\n") else 0
                yield line, (head, str(offset))

    def _objects(self, positions: Mapping[str, str]) -> Iterator[tuple[bytes, Position]]:
        """Yield the records in an object store, from a little before the last one that was read."""
        last = positions.get(self.url)
        first = f"{datetime.strptime(last, _STAMP) - _MOST_SKEW:{_STAMP}}" if last else ""
        for day in storage.listing(self.url)[0]:
            names = storage.listing(storage.join(self.url, day))[1] if day >= first[: len(day)] else []
            paths = sorted(path for name in names if (path := f"{day}/{name}") >= first and _OBJECT.fullmatch(path))
            lines = storage.each(storage.read_bytes, [storage.join(self.url, path) for path in paths], self.url)
            yield from ((line, (self.url, path[: len("YYYY-MM-DD/HHMMSS")])) for line, path in zip(lines, paths))

    @contextmanager
    def _locked(self) -> Iterator[tuple[int, int]]:
        """Open and lock the log, and yield its descriptor and size.

        It is reopened each time, so that it can be rotated by renaming. Two ingresses share it during an update.
        """
        with errors_for_path(self.url):
            os.makedirs(os.path.dirname(self.url), exist_ok=True)
            file = os.open(self.url, os.O_RDWR | os.O_APPEND | os.O_CREAT, 0o600)
            try:
                fcntl.flock(file, fcntl.LOCK_EX)
                yield file, os.fstat(file).st_size
            finally:
                os.close(file)
