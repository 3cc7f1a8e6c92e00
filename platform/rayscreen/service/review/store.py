"""The review store: an index of the audit log in SQLite, with the images of cases beside it.

An entry reaches the log first, and the store only reads it from there. So a crash between the two loses nothing, and a
store that is removed is rebuilt. SQLite's write lock also makes a check and the entry that depends on it one step.
"""

import json
import os
import re
import shutil
import sqlite3
import threading
import time
import weakref
from collections import Counter
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from itertools import batched
from pathlib import Path
from typing import Any, Literal

from rayscreen.errors import InputError
from rayscreen.io import storage
from rayscreen.screening.results import Decision
from rayscreen.service.audit import DECISION, SPAN, VERDICT, AuditLog, Record, Verdict, encoded
from rayscreen.service.config import ServiceConfig
from rayscreen.service.review.images import KeptImages

State = Literal["open", "resolved", "closed"]  # A closed decision needs no review: it is clear, or is history.

DATABASE, SCRATCH = "store.sqlite", "export-"  # The second begins the names of temporary folders.
_VERSION = 1
_IDS_PER_MS = 10_000  # A decision's id comes from its time, so that ids order decisions whenever they are imported.
_SCRATCH_S = 3600
_MOST_STREAMS, _IMPORT_BATCH = 100, 2000
_SCHEMA = f"""
BEGIN IMMEDIATE;
-- This table is narrow, so that a search through all of it is quick.
CREATE TABLE IF NOT EXISTS decisions (id INTEGER PRIMARY KEY, state, decision, verdict, lanes, source, reference);
CREATE INDEX IF NOT EXISTS open_cases ON decisions (id) WHERE state = 'open';
CREATE INDEX IF NOT EXISTS by_reference ON decisions (reference);
CREATE TABLE IF NOT EXISTS records (id INTEGER PRIMARY KEY, request_id UNIQUE, key UNIQUE, record);
CREATE TABLE IF NOT EXISTS verdicts (request_id PRIMARY KEY, record);
CREATE TABLE IF NOT EXISTS stream_decisions (lane, source, id, PRIMARY KEY (lane, source, id)) WITHOUT ROWID;
CREATE TABLE IF NOT EXISTS streams (lane, source, last_id, PRIMARY KEY (lane, source)) WITHOUT ROWID;
CREATE TABLE IF NOT EXISTS positions (log PRIMARY KEY, position) WITHOUT ROWID;
CREATE TABLE IF NOT EXISTS watched (folder, name, stamp, PRIMARY KEY (folder, name)) WITHOUT ROWID;
CREATE TABLE IF NOT EXISTS settings (name PRIMARY KEY, value) WITHOUT ROWID;
PRAGMA user_version = {_VERSION};
COMMIT;
"""
_CASES = """
SELECT id, state, records.record, verdicts.record
FROM ({chosen}) JOIN decisions USING (id) JOIN records USING (id) LEFT JOIN verdicts USING (request_id)
ORDER BY id {order}
"""


@dataclass(frozen=True)
class Case:
    """A stored decision, with what became of it."""

    id: int
    state: State
    record: Record
    verdict: Record | None

    @property
    def request_id(self) -> str:
        """Return the id that the decision was answered with."""
        return self.record["request_id"]

    def keeps_images(self, retention_days: float) -> bool:
        """Return whether its images may still be kept: while it is open, and for so many days after its verdict."""
        if self.verdict is None:
            return self.state == "open"
        return datetime.now(UTC) < datetime.fromisoformat(self.verdict["time"]) + timedelta(retention_days)


@dataclass(frozen=True)
class Query:
    """Which decisions to list. Each filter that is given must hold."""

    state: State | None = None
    decision: Decision | None = None
    verdict: Verdict | None = None
    lane: str | None = None
    source: str | None = None
    reference: str | None = None
    search: str | None = None  # a part of the reference, whatever the case of its ASCII letters
    since: datetime | None = None
    until: datetime | None = None
    order: Literal["newest", "oldest"] = "newest"
    cursor: int | None = None  # the id of the last decision on the page before
    limit: int = 50


class ReviewStore:
    """The decisions and verdicts of one audit log. Threads and processes may share it."""

    def __init__(self, folder: str, log: AuditLog) -> None:
        self.folder, self.log, self.images = folder, log, KeptImages(storage.join(folder, "images"))
        storage.refuse_file(folder)
        storage.make_private(folder)
        self._writer, self._reader = self._connect(), self._connect()
        self._writing, self._reading = threading.Lock(), threading.Lock()

    @classmethod
    def of(cls, config: ServiceConfig, create: bool = True) -> ReviewStore:
        """Open a service's store, and bring it up to date with the audit log."""
        if not (create or storage.is_folder(config.store_folder)):
            raise InputError("there is no review store here; name the service's log with --audit", config.store_folder)
        store = cls(config.store_folder, AuditLog(storage.absolute(config.audit)))
        with store._transaction():
            for log in (*store.log.rotated(store._positions()), store.log) if storage.exists(store.log.url) else ():
                store._read(log, store._positions())
        return store

    def __reduce__(self) -> tuple[type, tuple[Any, ...]]:
        return ReviewStore, (self.folder, self.log)

    def _connect(self) -> sqlite3.Connection:
        with self._damage_named():
            path = storage.join(self.folder, DATABASE)
            with suppress(FileExistsError):  # Closing one that exists would drop SQLite's locks on it in this process.
                os.close(os.open(path, os.O_CREAT | os.O_EXCL, 0o600))
            database = sqlite3.connect(path, timeout=30, autocommit=True, check_same_thread=False)
            weakref.finalize(self, database.close)
            if (version := database.execute("PRAGMA user_version").fetchone()[0]) > _VERSION:
                raise InputError(f"has review store format {version}; upgrade rayscreen to open it", self.folder)
            # A commit need not reach the disk, since its entry in the log has.
            database.executescript("PRAGMA journal_mode = WAL; PRAGMA synchronous = NORMAL;")
            if not version:
                database.executescript(_SCHEMA)
        return database

    @contextmanager
    def _damage_named(self) -> Iterator[None]:
        try:
            yield
        except sqlite3.DatabaseError as error:
            advice = "" if isinstance(error, sqlite3.OperationalError) else "; remove it, and the log will rebuild it"
            raise InputError(f"{error}{advice}", storage.join(self.folder, DATABASE)) from None

    @contextmanager
    def _transaction(self) -> Iterator[None]:
        with self._writing, self._damage_named():
            self._writer.execute("BEGIN IMMEDIATE")
            try:
                yield
                self._writer.execute("COMMIT")
            finally:
                if self._writer.in_transaction:
                    self._writer.execute("ROLLBACK")

    def _rows(self, sql: str, *values: Any) -> list[Any]:
        with self._reading, self._damage_named():
            return self._reader.execute(sql, values).fetchall()

    def import_logs(self, urls: Sequence[str]) -> dict[str, int]:
        """Take in whole logs. Return how many of their lines were new decisions or verdicts, known, or damaged."""
        counts = Counter(dict.fromkeys((DECISION, VERDICT, "known", "damaged"), 0))
        for url in urls:
            own = Counter[str]()
            for batch in batched(AuditLog(storage.absolute(url)).read({}), _IMPORT_BATCH, strict=False):
                with self._transaction():  # A running service writes between the batches.
                    own.update(self._take(entry) for entry, _ in batch)
            if own.keys() == {"damaged"}:
                raise InputError("holds no record of an audit log; unpack it first if it is compressed", url)
            counts.update(own)
        return dict(counts)

    def add_decision(self, entry: Record, images: Mapping[int, bytes]) -> Record:
        """Log a decision, and keep its images by their results' indices. Return it, or the earlier one of its key."""
        with self._transaction():
            self._follow_log()
            if earlier := self._writer.execute("SELECT record FROM records WHERE key = ?", [entry["key"]]).fetchone():
                return json.loads(earlier[0])
            self.images.write(entry["request_id"], images)
            self._append(entry)
        return entry

    def add_verdict(self, entry: Record) -> bool:
        """Log a verdict unless its decision has one, and return whether it was logged."""
        with self._transaction():
            self._follow_log()
            if self._writer.execute("SELECT 1 FROM verdicts WHERE request_id = ?", [entry["request_id"]]).fetchone():
                return False
            self._append(entry)
        return True

    def add_span(self, entry: Record) -> None:
        """Log the end of a camera's event, gap or watch."""
        with self._transaction():
            self._append(entry)

    def _append(self, entry: Record) -> None:
        self.log.append(entry)
        self._take(entry)
        if not storage.is_local(self.log.url):
            self._writer.execute("REPLACE INTO positions VALUES (?, ?)", self.log.position_of(entry))

    def _follow_log(self) -> None:
        """Take in what a writer that crashed has left in a local log. A bucket is read only at the start."""
        if storage.is_local(self.log.url) and os.path.exists(self.log.url):
            self._read(self.log, self._positions())

    def _positions(self) -> dict[str, str]:
        return dict(self._writer.execute("SELECT log, position FROM positions"))

    def _read(self, log: AuditLog, positions: Mapping[str, str]) -> None:
        reached = {}
        for entry, (name, position) in log.read(positions):
            self._take(entry)
            reached[name] = position
        self._writer.executemany("REPLACE INTO positions VALUES (?, ?)", reached.items())

    def _take(self, entry: Record | None) -> str:
        """Add an entry of the log unless it is here already. Return its event, or else `known` or `damaged`."""
        if entry is None:
            return "damaged"
        if entry["event"] == SPAN:  # Only the log keeps those.
            return "known"
        take: Callable[[Record], bool] = {DECISION: self._take_decision, VERDICT: self._take_verdict}[entry["event"]]
        return entry["event"] if take(entry) else "known"

    def _take_decision(self, entry: Record) -> bool:
        run, request_id = self._writer.execute, entry["request_id"]
        if run("SELECT 1 FROM records WHERE request_id = ?", [request_id]).fetchone():
            return False
        first = _first_id(datetime.fromisoformat(entry["time"]))
        (last,) = run(
            "SELECT max(id) FROM records WHERE id BETWEEN ? AND ?", [first, first + _IDS_PER_MS - 1]
        ).fetchone()
        id, lanes = first if last is None else last + 1, {result["lane"] for result in entry["results"]}
        is_repeat = run("SELECT 1 FROM records WHERE key = ?", [entry["key"]]).fetchone()  # from another site's log
        run(
            "INSERT INTO records VALUES (?, ?, ?, ?)",
            [id, request_id, None if is_repeat else entry["key"], encoded(entry)],
        )
        state = "closed" if entry["decision"] == "clear" or entry.get("history") else "open"
        row = [id, state, entry["decision"], f" {' '.join(lanes)} ", entry["source"], entry["reference"]]
        run("INSERT INTO decisions VALUES (?, ?, ?, NULL, ?, ?, ?)", row)
        for lane in () if entry.get("history") or entry.get("camera") else lanes:  # Drift needs the clear ones too.
            stream = [lane, entry["source"] or "", id]
            run("INSERT INTO stream_decisions VALUES (?, ?, ?)", stream)
            run(
                "INSERT INTO streams VALUES (?, ?, ?) "
                "ON CONFLICT DO UPDATE SET last_id = max(last_id, excluded.last_id)",
                stream,
            )
        if verdict := run("SELECT record FROM verdicts WHERE request_id = ?", [request_id]).fetchone():
            self._resolve(json.loads(verdict[0]))  # Rotated logs may be imported in any order.
        return True

    def _take_verdict(self, entry: Record) -> bool:
        added = self._writer.execute(
            "INSERT OR IGNORE INTO verdicts VALUES (?, ?)", [entry["request_id"], encoded(entry)]
        )
        if is_new := added.rowcount > 0:
            self._resolve(entry)
        return is_new

    def _resolve(self, verdict: Record) -> None:
        self._writer.execute(
            "UPDATE decisions SET state = 'resolved', verdict = ? "
            "WHERE id = (SELECT id FROM records WHERE request_id = ?)",
            [verdict["verdict"], verdict["request_id"]],
        )

    def _cases(self, chosen: str, *values: Any, order: str = "DESC") -> list[Case]:
        rows = self._rows(_CASES.format(chosen=chosen, order=order), *values)
        return [
            Case(id, state, json.loads(record), verdict and json.loads(verdict)) for id, state, record, verdict in rows
        ]

    def case(self, request_id: str) -> Case | None:
        """Return the decision with this id, if there is one."""
        return next(iter(self._cases("SELECT id FROM records WHERE request_id = ?", request_id)), None)

    def with_key(self, key: str) -> Case | None:
        """Return the decision with this key, if there is one."""
        return next(iter(self._cases("SELECT id FROM records WHERE key = ?", key)), None)

    def find(self, query: Query) -> list[Case]:
        """Return a page of the decisions that a query picks."""
        is_newest = query.order == "newest"
        escaped = query.search and re.sub(r"[\\%_]", r"\\\g<0>", query.search)
        filters = {
            "state = ?": query.state,
            "decision = ?": query.decision,
            "verdict = ?": query.verdict,
            "instr(lanes, ?)": query.lane and f" {query.lane} ",
            "source = ?": query.source,
            "reference = ?": query.reference,
            r"reference LIKE ? ESCAPE '\'": escaped and f"%{escaped}%",
            "id >= ?": query.since and _first_id(query.since),
            "id <= ?": query.until and _first_id(query.until) + _IDS_PER_MS - 1,
            "id < ?" if is_newest else "id > ?": query.cursor,
        }
        given = {sql: value for sql, value in filters.items() if value not in (None, "")}
        order = "DESC" if is_newest else "ASC"
        chosen = f"SELECT id FROM decisions WHERE {' AND '.join(given) or 1} ORDER BY id {order} LIMIT ?"
        return self._cases(chosen, *given.values(), query.limit, order=order)

    def count_open(self) -> int:
        """Return the number of open cases."""
        return self._rows("SELECT count(*) FROM decisions WHERE state = 'open'")[0][0]

    def streams(self) -> list[tuple[str, str]]:
        """Return the lanes and sources that were screened most lately. A request with no source has an empty one."""
        return sorted(self._rows("SELECT lane, source FROM streams ORDER BY last_id DESC LIMIT ?", _MOST_STREAMS))

    def latest(self, lane: str, source: str, count: int) -> list[Case]:
        """Return the latest decisions that have a part in this lane from this source, newest first."""
        chosen = "SELECT id FROM stream_decisions WHERE lane = ? AND source = ? ORDER BY id DESC LIMIT ?"
        return self._cases(chosen, lane, source, count)

    def stamps(self, folder: str) -> dict[bytes, str]:
        """Return the stamp that each file of a watched folder had when it was screened, by its name."""
        return dict(self._rows("SELECT name, stamp FROM watched WHERE folder = ?", os.fsencode(folder)))

    def set_stamps(self, folder: str, stamps: Mapping[bytes, str | None]) -> None:
        """Remember the stamps of screened files, so that a restart need not read them. None forgets a file."""
        with self._transaction():
            for name, stamp in stamps.items():
                self._writer.execute("DELETE FROM watched WHERE folder = ? AND name = ?", [os.fsencode(folder), name])
                if stamp:
                    self._writer.execute("INSERT INTO watched VALUES (?, ?, ?)", [os.fsencode(folder), name, stamp])

    @property
    def retention_days(self) -> float:
        """Return the retention period that the service last ran with."""
        return next((days for (days,) in self._rows("SELECT value FROM settings WHERE name = 'retention_days'")), 0)

    def set_retention(self, days: float) -> None:
        """Record the service's retention period, which commands beside it go by."""
        with self._transaction():
            self._writer.execute("REPLACE INTO settings VALUES ('retention_days', ?)", [days])

    def remove_expired_images(self) -> None:
        """Remove the images that may no longer be kept, and any that a crash left with no decision or in an export."""
        request_ids, days = self.images.request_ids(), self.retention_days
        with self._transaction():  # Whatever was being written as they were listed has its decision after this.
            self._follow_log()
        for request_id in request_ids:
            if not ((case := self.case(request_id)) and case.keeps_images(days)):
                self.images.remove(request_id)
        for scratch in Path(self.folder).glob(SCRATCH + "?" * 8):
            if time.time() - scratch.stat().st_mtime > _SCRATCH_S:
                shutil.rmtree(scratch)


def _first_id(moment: datetime) -> int:
    return round((moment if moment.tzinfo else moment.replace(tzinfo=UTC)).timestamp() * 1000) * _IDS_PER_MS
