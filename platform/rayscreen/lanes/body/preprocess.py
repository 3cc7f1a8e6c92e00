"""The `preprocess` command, which turns a folder of scans into a crop store."""

from dataclasses import dataclass, field, replace
from functools import partial

from rayscreen.engine.executor import Executor
from rayscreen.engine.local import LOCAL
from rayscreen.engine.outcomes import Omissions
from rayscreen.errors import InputError, Problem
from rayscreen.io import storage
from rayscreen.io.outputs import claim_folder
from rayscreen.lanes.body.builds import measure
from rayscreen.lanes.body.labelled import with_entries
from rayscreen.lanes.body.labels import ZoneTable
from rayscreen.lanes.body.pose.estimator import Refine
from rayscreen.lanes.body.pose.sources import PoseSource
from rayscreen.lanes.body.scans.discovery import ScanPath, find_data_set
from rayscreen.lanes.body.scans.readers import read_scanner
from rayscreen.lanes.body.scans.scan import Scanner
from rayscreen.lanes.body.segmentation import Segmenter
from rayscreen.lanes.body.zones.store import CropStore, Entry, Pending, Settings, stamp_of


@dataclass(frozen=True)
class Preparation:
    """The options that decide how scans are cut into crops."""

    refine: Refine | None = None
    pose: str | None = None  # a model folder, a heatmap network or a table of keypoints
    vpose: str | None = None  # a model folder
    scanner: Scanner | str | None = None  # a profile, or its file

    def open(self) -> tuple[PoseSource, Scanner]:
        """Load and return the pose source and the scanner profile that these options name."""
        return PoseSource.open(self.refine, self.pose, self.vpose), read_scanner(self.scanner)


@dataclass(frozen=True)
class Preprocessed:
    """What `preprocess` did, and the crop store that it left."""

    store: CropStore
    entries: list[Entry] = field(repr=False)  # one for each scan found
    unchanged: int  # how many of those were done already
    kept: int  # scans in the store that were not among those found
    skipped: list[Problem]  # the other files among the scans
    pending: Pending  # what an earlier run left undone, and which keeps the store unfinished

    @property
    def omissions(self) -> Omissions:
        """Return the scans that were rejected or are not usable, and the files that were skipped."""
        return with_entries(Omissions(skipped=self.skipped), self.entries)


def update_store(
    scans: str,
    table: ZoneTable | None,
    out: str,
    preparation: Preparation,
    overwrite: bool,
    executor: Executor = LOCAL,
) -> Preprocessed:
    """Bring the store in `out` up to date: only scans that are new, changed or were rejected are read."""
    (found, skipped), (source, scanner) = find_data_set(scans), preparation.open()
    settings, ids = Settings.of(source, scanner), {scan.id for scan in found}
    with claim_folder(out):
        stored, pending = _stored(out, settings, found, overwrite)
        pending = {scan_id: stamp for scan_id, stamp in pending.items() if scan_id not in ids}
        executor.preflight(reads=[scan.url for scan in found], writes=[out])  # while the store is as it was
        current = storage.each(
            lambda scan: _is_current(stored.get(scan.id), scan, settings), found, found[0].url, "Looking for changes"
        )
        done = {scan.id: entry for scan, same in zip(found, current) if same and (entry := stored[scan.id])}
        unchanged, todo = len(done), [scan for scan in found if scan.id not in done]

        begun = {scan.id: stamp_of(stored.get(scan.id), settings) for scan in todo}
        store = CropStore.begin(out, settings, source, pending | begun)
        if table:
            store.relabel(table, ids)
        start, urls = partial(Cropper, source, settings, store), [scan.url for scan in todo]
        entries = executor.map("Preprocessing", start, todo, reads=urls, writes=[out], output_type=Entry)
        done |= {entry.id: entry for entry in entries}

        others = [entry for scan_id, entry in stored.items() if entry and scan_id not in ids]
        stale = [entry.id for entry in others if entry.status != "usable" or entry.settings != settings]
        store.finish(stale, pending)
    return Preprocessed(store, [done[scan.id] for scan in found], unchanged, len(others) - len(stale), skipped, pending)


def _stored(
    out: str, settings: Settings, found: list[ScanPath], overwrite: bool
) -> tuple[dict[str, Entry | None], Pending]:
    """Return the entries and the pending scans of the store in `out`.

    Raise `InputError` if this run would replace something that the user did not ask to overwrite.
    """
    if not CropStore.is_at(out):
        if any(storage.listing(out)):
            raise InputError("is in the way: a crop store needs a new or empty folder", out)
        return {}, {}
    store = CropStore.open(out)
    if store.settings != settings and not overwrite:
        raise InputError("was made with another pose model, refinement or scanner; --overwrite redoes it", out)
    stored = store.entries()
    foreign = set(store.taken_ids()) - stored.keys()
    for scan in found:
        if scan.id in foreign:
            raise InputError(f"is not a file of the store, and {scan.given} would replace it", store.file(scan.id))
        entry = stored.get(scan.id)
        if (
            entry
            and not overwrite
            and entry.source != scan.url
            and storage.exists(entry.source)
            and not _is_current(entry, scan, settings)
        ):
            raise InputError(f"would replace {entry.source} in the store; rename it, or give --overwrite", scan.given)
    return stored, {} if overwrite else store.pending(stored)


def _is_current(entry: Entry | None, scan: ScanPath, settings: Settings) -> bool:
    if entry is None or entry.status == "rejected" or entry.settings != settings:
        return False
    try:
        return entry.stamp == scan.stamp()
    except InputError:
        return False


class Cropper:
    """Crops a scan, writes it into `store` and returns its entry. Without a store it only returns the entry."""

    def __init__(self, source: PoseSource, settings: Settings, store: CropStore | None = None) -> None:
        self._segment, self._settings, self._store = Segmenter(source, settings.scanner), settings, store

    def __call__(self, path: ScanPath) -> Entry:
        entry, crops = Entry(path.id, path.url, "", self._settings, "rejected"), None
        try:
            stamp = path.stamp()  # before reading, so that a change in between is seen next time
            segmentation = self._segment(path.url, path.id)
        except InputError as error:
            entry = replace(entry, reason=error.within(path.url))
        else:
            entry = replace(entry, simulated=segmentation.scan.simulated, is_volume=segmentation.scan.from_volume)
            entry = replace(entry, stamp=stamp, status="unusable", reason=segmentation.reason)
            if segmentation.usable and segmentation.pose:
                crops = segmentation.crops()
                build_mm = measure(segmentation.pose.skeleton_mm)
                entry = replace(entry, status="usable", digest=crops.digest(), build_mm=build_mm, views=crops.views)
        if self._store:
            self._store.write(entry, crops)
        return entry
