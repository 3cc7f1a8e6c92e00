"""The crop store: a folder with one Parquet file for each scan, which `pyarrow.parquet.read_table` opens whole.

A file is written in one step and named for its scan, and says itself what it was made from. So a kill
leaves each scan either done or not, and no index exists to fall out of step. Names that start with an
underscore are not data to pyarrow.
"""

import json
from collections.abc import Collection, Mapping
from dataclasses import dataclass, replace
from typing import Any, Literal
from urllib.parse import quote, unquote

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from rayscreen import config
from rayscreen.artifacts.card import Card
from rayscreen.artifacts.folder import ModelFolder
from rayscreen.artifacts.migrations import CROP_STORE
from rayscreen.engine.recognising import STORE_MANIFEST
from rayscreen.errors import InputError, errors_for_path, some
from rayscreen.io import storage
from rayscreen.lanes.body.geometry import ZONES
from rayscreen.lanes.body.labels import ZoneTable, read_labels
from rayscreen.lanes.body.pose.estimator import LOWERED, PART, Refine
from rayscreen.lanes.body.pose.sources import PoseSource
from rayscreen.lanes.body.scans.scan import Scanner
from rayscreen.lanes.body.zones.crops import STORED, Crops
from rayscreen.lanes.body.zones.views import TSA, ViewSet

SCHEMA = pa.schema(
    [
        ("scan", pa.string()),
        ("zone", pa.int8()),
        ("view", pa.int8()),
        ("left", pa.int16()),
        ("top", pa.int16()),
        ("polygon", pa.list_(pa.list_(pa.float32(), 2))),
        ("rcv", pa.list_(pa.float32(), len(ZONES))),
        ("pixels", pa.binary(STORED * STORED)),
    ]
)
POSE_FOLDER = "_pose"
_MANIFEST, _LABELS, _SUFFIX, _KEY = STORE_MANIFEST, "_labels.csv", ".parquet", b"rayscreen"
_PARQUET_START = b"PAR1"


Pending = dict[str, str | None]  # the ids of scans that a run is to do, each with the stamp of the entry it had before


def unfinished(pending: Pending) -> str:
    """Return the message that says that a store is unfinished, and how to complete it."""
    if not pending:
        return "is unfinished; run preprocess again to complete it"
    return (
        f"is unfinished: a run that was stopped left {len(pending)} scans undone ({some(list(pending), 3)}). "
        "Preprocess those, or give preprocess --overwrite to do without them"
    )


@dataclass(frozen=True)
class Settings:
    """Everything that determines a scan's crops, apart from the scan itself."""

    pose: str  # id of the pose part
    refine: Refine
    scanner: Scanner
    refiner: str | None = None  # likewise ids, of the parts that it has
    heatmaps: str | None = None
    keypoints: str | None = None  # a fingerprint of the table

    @classmethod
    def of(cls, source: PoseSource, scanner: Scanner) -> Settings:
        """Return the settings of crops that are cut with this pose source and scanner profile."""
        table = source.keypoints and config.fingerprint(
            {scan: points.tolist() for scan, points in source.keypoints.items()}
        )
        ids = {name: part.id(name) for name, part in source.parts.items() if name != LOWERED}  # It goes with `pose`.
        return cls(refine=source.refine, scanner=scanner, keypoints=table or None, **ids)

    def cut_like(self, other: Settings) -> bool:
        """Return whether the same networks and refinement made both, whatever their scanners and tables."""
        return replace(self, scanner=other.scanner, keypoints=other.keypoints) == other


@dataclass(frozen=True, slots=True)
class Entry:
    """The outcome of preprocessing one scan. Only a usable scan has rows in the store."""

    id: str
    source: str  # its absolute path or URL
    stamp: str  # of the source, when it was read
    settings: Settings
    status: Literal["usable", "unusable", "rejected"]
    reason: str | None = None
    simulated: bool = False
    digest: str = ""  # of the crops
    build_mm: tuple[float, ...] = ()  # the person's measurements
    is_volume: bool = False  # by its header
    views: ViewSet = TSA  # that its crops are of

    @property
    def from_volume(self) -> bool:
        """Return whether the scan's views were projected from a volume."""
        return self.is_volume or storage.suffix(self.source) == ".a3d"  # Entries of 0.5.0 have only the name.


def stamp_of(entry: Entry | None, settings: Settings) -> str | None:
    """Return an entry's stamp, if there is an entry and it was made with these settings."""
    return entry.stamp if entry and entry.settings == settings else None


@dataclass(frozen=True)
class CropStore:
    """A folder of preprocessed scans, with their labels and the pose networks that segmented them."""

    url: str
    settings: Settings

    @staticmethod
    def is_at(url: str) -> bool:
        """Return whether the folder at `url` has a crop store's manifest."""
        return storage.exists(storage.join(url, _MANIFEST))

    @classmethod
    def open(cls, url: str) -> CropStore:
        """Open an existing store, or raise `InputError` if its manifest cannot be read."""
        manifest_url = storage.join(url, _MANIFEST)
        try:
            manifest = CROP_STORE.migrate(json.loads(storage.read_bytes(manifest_url)), url)
            return cls(storage.absolute(url), config.from_plain(manifest["settings"], Settings))
        except InputError:
            raise
        except (ValueError, KeyError, TypeError) as error:
            raise InputError(f"is damaged ({error!r})", manifest_url) from None

    @classmethod
    def begin(cls, url: str, settings: Settings, source: PoseSource, pending: Pending) -> CropStore:
        """Create a store or take one over, and mark it as unfinished.

        The store keeps a copy of the pose networks, for the models that are trained on it.
        """
        store = cls(storage.absolute(url), settings)
        if not cls.is_at(url):
            storage.make_private(url)
        store._write_manifest(pending, finished=False)
        ModelFolder.write(
            storage.join(url, POSE_FOLDER), Card("body", PART, source.simulated, {}, {}, {}, []), source.parts
        )
        return store

    def finish(self, remove: list[str], pending: Pending) -> None:
        """Delete the scans in `remove`, and mark the store as finished unless earlier runs left scans `pending`."""
        for scan_id in remove:
            storage.remove(self.file(scan_id))
        storage.sweep(self.url)
        self._write_manifest(pending, finished=not pending)

    def _write_manifest(self, pending: Pending, finished: bool) -> None:
        manifest = {
            "format_version": CROP_STORE.version,
            "finished": finished,
            "settings": config.to_plain(self.settings),
        }
        manifest |= {"pending": pending} if pending else {}
        storage.write(storage.join(self.url, _MANIFEST), json.dumps(manifest, indent=1).encode())

    def _manifest(self) -> dict[str, Any]:
        return json.loads(storage.read_bytes(storage.join(self.url, _MANIFEST)))

    def pending(self, entries: Mapping[str, Entry | None]) -> Pending:
        """Return the scans that a stopped run set out to do, and that have no newer entry among `entries`."""
        begun = self._manifest().get("pending", {})
        return {key: old for key, old in begun.items() if stamp_of(entries.get(key), self.settings) in (old, None)}

    def relabel(self, labels: ZoneTable, scan_ids: Collection[str]) -> None:
        """Replace these scans' labels with `labels`, and remove those that it lacks.

        Any other scan keeps its labels, unless `labels` has new ones for it.
        """
        old = read_labels(self.labels_url) if storage.exists(self.labels_url) else ZoneTable({})
        kept = old.named_as(scan_ids).without(scan_ids).without(labels.values)
        new = labels.named_as(scan_ids)
        ZoneTable(kept.values | new.values, kept.people | new.people, kept.traits | new.traits).write(self.labels_url)

    def whole_entries(self) -> list[Entry]:
        """Return every entry, sorted by id, or raise `InputError` if the store is unfinished or damaged."""
        entries = self.entries()
        if not self._manifest()["finished"]:
            raise InputError(unfinished(self.pending(entries)), self.url)
        if damaged := [scan_id for scan_id, entry in entries.items() if entry is None]:
            raise InputError("is damaged; preprocess its scan again, or remove it", self.file(damaged[0]))
        return sorted(filter(None, entries.values()), key=lambda entry: entry.id)

    @property
    def labels_url(self) -> str:
        """Return the URL of the store's label file, which may not exist."""
        return storage.join(self.url, _LABELS)

    def pose_model(self) -> ModelFolder:
        """Return the store's copy of the pose networks, as a model folder."""
        return ModelFolder.open(storage.join(self.url, POSE_FOLDER))

    def file(self, scan_id: str) -> str:
        """Return the URL of a scan's Parquet file. The id is percent-encoded, so that pyarrow never skips the file."""
        name = quote(scan_id, safe=" ")
        if name.startswith(("_", ".")):
            name = f"%{ord(name[0]):02X}{name[1:]}"
        return storage.join(self.url, name + _SUFFIX)

    def taken_ids(self) -> list[str]:
        """Return the ids whose file names are taken, by an entry or by a user's own Parquet file."""
        names = [(unquote(name.removesuffix(_SUFFIX)), name) for name in storage.listing(self.url)[1]]
        return [scan_id for scan_id, name in names if self.file(scan_id) == storage.join(self.url, name)]

    def entries(self) -> dict[str, Entry | None]:
        """Return the entries by scan id, with None for a damaged file. A user's own files are not among them."""
        found = storage.each(self._entry, self.taken_ids(), self.url, "Reading the store")
        return {scan_id: entry for one in found for scan_id, entry in one.items()}

    def _entry(self, scan_id: str) -> dict[str, Entry | None]:
        with storage.reading(self.file(scan_id)) as (file, _):
            try:
                stored = (pq.read_metadata(file).metadata or {}).get(_KEY)
                entry = stored and config.from_plain(json.loads(stored), Entry)
            except (ValueError, KeyError, OSError) as error:
                if storage.is_access_error(error):
                    raise
                file.seek(0)
                was_parquet = _PARQUET_START.startswith(file.read(len(_PARQUET_START)).rstrip(b"\0"))
                return {scan_id: None} if was_parquet else {}
        if not entry or entry.id != scan_id:
            return {}
        # Entries share one copy of equal settings, and of the TSA's views.
        settings = self.settings if entry.settings == self.settings else entry.settings
        return {scan_id: replace(entry, settings=settings, views=TSA if entry.views == TSA else entry.views)}

    def write(self, entry: Entry, crops: Crops | None) -> None:
        """Write a scan's file, with the entry as its metadata and one row for each crop, if there are any."""
        table = SCHEMA.empty_table() if crops is None else _table(entry.id, crops)
        sink = pa.BufferOutputStream()
        with pq.ParquetWriter(
            sink, SCHEMA, compression="zstd", compression_level=1, use_dictionary=["scan"],
            write_statistics=["scan", "zone"], write_page_checksum=True,
        ) as writer:  # fmt: skip
            writer.write_table(table)
            writer.add_key_value_metadata({_KEY: json.dumps(config.to_plain(entry))})
        storage.write(self.file(entry.id), sink.getvalue(), private=True)

    def read(self, scan_id: str) -> Crops:
        """Return a usable scan's crops, or raise `InputError` if its file is damaged."""
        url = self.file(scan_id)
        data = pa.BufferReader(storage.read_bytes(url))
        with errors_for_path(url):
            try:
                file = pq.ParquetFile(data, page_checksum_verification=True)
                table, views = file.read(use_threads=False), json.loads(file.metadata.metadata[_KEY]).get("views", {})
            except (ValueError, KeyError, OSError) as error:
                raise InputError(f"is damaged ({error}); remove it and run preprocess again") from None
        polygons, rcv, pixels = (table[name].combine_chunks() for name in ("polygon", "rcv", "pixels"))
        vertices, starts = polygons.flatten().flatten().to_numpy().reshape(-1, 2), polygons.offsets.to_numpy()
        return Crops(
            np.frombuffer(pixels.buffers()[1], np.uint8, len(table) * STORED**2).reshape(-1, STORED, STORED),
            np.stack([table["left"].to_numpy(), table["top"].to_numpy()], axis=1),
            vertices,
            starts,
            rcv.flatten().to_numpy().reshape(-1, len(ZONES)),
            config.from_plain(views, ViewSet),
        )


def _table(scan_id: str, crops: Crops) -> pa.Table:
    count = len(crops.pixels)
    vertices = pa.FixedSizeListArray.from_arrays(crops.vertices.ravel(), 2)
    columns = [
        pa.repeat(scan_id, count),
        *np.array(crops.views.pairs, np.int8).T.copy(),
        *crops.corners.T.astype(np.int16, order="C"),
        pa.ListArray.from_arrays(crops.starts.astype(np.int32), vertices),
        pa.FixedSizeListArray.from_arrays(crops.rcv.ravel(), len(ZONES)),
        pa.Array.from_buffers(SCHEMA.field("pixels").type, count, [None, pa.py_buffer(crops.pixels)]),
    ]
    return pa.Table.from_arrays(columns, schema=SCHEMA)
