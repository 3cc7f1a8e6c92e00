"""Matches scans with their labels, and reports the scans and labels that have no match."""

from collections.abc import Sequence
from typing import Protocol

import numpy as np

from rayscreen.engine.outcomes import Omissions
from rayscreen.errors import InputError, some
from rayscreen.io import storage
from rayscreen.lanes.body.geometry import ZONES
from rayscreen.lanes.body.labels import FILE_NAME, ZoneTable, read_labels
from rayscreen.lanes.body.zones.store import CropStore, Entry


class _HasId(Protocol):
    @property
    def id(self) -> str: ...


def with_entries(omissions: Omissions, entries: Sequence[Entry]) -> Omissions:
    """Return `omissions` with the rejected and unusable scans among these crop store entries added."""
    return omissions.with_failures((entry.source, entry.reason, entry.status == "rejected") for entry in entries)


def find_labels(data: str, labels: str | None) -> ZoneTable | None:
    """Return the labels in the file `labels`, or else those beside the scans or in the crop store, or else None."""
    if labels:
        return read_labels(labels)
    if CropStore.is_at(data):
        url = CropStore.open(data).labels_url
        return read_labels(url) if storage.exists(url) else None
    files = storage.listing(data)[1] if storage.is_folder(data) else []
    names = [name for name in files if name.lower() == FILE_NAME]
    return read_labels(storage.join(data, names[0])) if names else None


def require_labels(data: str, labels: str | None) -> ZoneTable:
    """Return the labels as `find_labels` does, but raise `InputError` if the data or the labels are missing."""
    if not storage.exists(data):
        raise InputError("no such file or folder", data)
    table = find_labels(data, labels)
    if table is None:
        raise InputError(f"has no {FILE_NAME}; name the label file with --labels", data)
    return table


def threat_free_labels(folder: str, ids: Sequence[str]) -> ZoneTable:
    """Return labels of 0 for the scans of a `--clear` folder. Any table among them names people, and must agree."""
    table = (find_labels(folder, None) or ZoneTable({})).named_as(ids)
    if threats := [scan for scan in ids if np.any(table.values.get(scan, 0))]:
        raise InputError(f"is given as threat-free, but its labels have threats in {some(threats, 3)}", folder)
    return ZoneTable(dict.fromkeys(ids, np.zeros(len(ZONES))), table.people, table.traits)


def clear_prefix(number: int) -> str:
    """Return what comes before the ids of a `--clear` folder's scans, since other folders may have the same ids."""
    return f"clear{number}-"


def match_labels[Item: _HasId](
    items: Sequence[Item], table: ZoneTable, data: str
) -> tuple[list[Item], ZoneTable, Omissions]:
    """Return the items that have labels, the table with its ids spelt as theirs, and the ids that have no match."""
    ids = {item.id for item in items}
    table = table.named_as(ids)
    labelled = [item for item in items if item.id in table.values]
    if not labelled:
        raise InputError(
            f"none of its scans ({some(sorted(ids), 2)}) is in the labels ({some(list(table.values), 2)})", data
        )
    return (
        labelled,
        table,
        Omissions(unlabelled=sorted(ids - table.values.keys()), without_scan=sorted(table.values.keys() - ids)),
    )
