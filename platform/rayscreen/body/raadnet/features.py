"""The fast preset's stem is frozen, so its features are computed once for each scan and kept for training."""

import cv2
import numpy as np

from rayscreen.body.geometry import ZONES
from rayscreen.body.raadnet.inputs import slots, zone_inputs
from rayscreen.body.zones.store import CropStore
from rayscreen.io import storage
from rayscreen.models.runtime import Network

_SLOTS, _CELLS, _CHANNELS = slots("fast").shape[1], 10, 32
RECORD = np.dtype(
    [
        ("features", "f2", (_SLOTS, _CELLS, _CELLS, _CHANNELS)),
        ("masks", "u1", (_SLOTS, _CELLS, _CELLS)),
        ("rcv", "f4", (_SLOTS, len(ZONES))),
    ]
)


class FeatureWriter:
    """Writes a scan's 17 records, unless an interrupted run already has."""

    def __init__(self, stem_graph: bytes, store: CropStore) -> None:
        self._stem, self._store = Network(stem_graph), store

    def __call__(self, scan_and_url: tuple[str, str]) -> str:
        scan_id, url = scan_and_url
        if not storage.exists(url):
            crops, records = self._store.read(scan_id), np.empty(len(ZONES), RECORD)
            for record, which in zip(records, slots("fast")):
                pixels, masks, rcv = zone_inputs(crops, which)
                record["features"] = self._stem(pixels)[0].transpose(0, 2, 3, 1)
                stacked = masks.reshape(-1, masks.shape[-1])
                pooled = cv2.resize(stacked, (_CELLS, _SLOTS * _CELLS), interpolation=cv2.INTER_AREA)
                record["masks"], record["rcv"] = pooled.reshape(-1, _CELLS, _CELLS), rcv[0]
            storage.write(url, records.view(np.uint8), private=True)
        return url
