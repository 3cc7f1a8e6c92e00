"""Finding and reading the file of pairs that a user's path refers to."""

from rayscreen.errors import InputError
from rayscreen.io import storage
from rayscreen.io.annotations import foreign
from rayscreen.io.tables import has_columns
from rayscreen.lanes.carrier.hico import read_hico
from rayscreen.lanes.carrier.pairs import CORNERS, PairSet, read_table_set

TABLE, KEYPOINTS = "pairs.csv", "person_keypoints.json"
_IN_A_FOLDER = {
    "train": ("train.csv", TABLE, "anno_bbox.mat", "annotations/trainval_hico.json"),
    "test": ("test.csv", TABLE, "anno_bbox.mat", "annotations/test_hico.json"),
}


def pairs_file(data: str, split: str) -> str | None:
    """Return the file of pairs that `data` is or holds for this split, or None if there is none."""
    if storage.is_folder(data):
        return next(filter(storage.exists, (storage.join(data, name) for name in _IN_A_FOLDER[split])), None)
    if storage.suffix(data) == ".json" and storage.exists(data):
        return data if storage.read_range(data, 0, 64).lstrip(b"\xef\xbb\xbf \r\n\t").startswith(b"[") else None
    return data if storage.suffix(data) in (".csv", ".tsv", ".txt", ".mat") else None


def read_pair_set(data: str, split: str) -> PairSet:
    """Read a table of pairs or HICO-DET's annotations. `split`, train or test, chooses where `data` holds both."""
    if not storage.exists(data):
        raise InputError("no such file or folder", data)
    url = pairs_file(data, split)
    if url is None:
        raise InputError(f"is not a table of pairs, HICO-DET's annotations, or a folder with a {TABLE}", data)
    if storage.suffix(url) in (".mat", ".json"):
        return read_hico(url, split)
    if not has_columns(url, CORNERS) and (cause := foreign.described(url)):
        raise InputError(cause, url)
    return read_table_set(url)
