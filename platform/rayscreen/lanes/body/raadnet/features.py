"""The fast preset's stem is frozen, so its features are computed once for each scan and kept for training."""

import cv2
import numpy as np

from rayscreen.artifacts.runtime import Function, Network
from rayscreen.io import storage
from rayscreen.lanes.body.geometry import ZONES
from rayscreen.lanes.body.raadnet.config import Architecture
from rayscreen.lanes.body.raadnet.data import TrainingScan
from rayscreen.lanes.body.raadnet.inputs import slots, zone_inputs
from rayscreen.lanes.body.zones.crops import Crops
from rayscreen.lanes.body.zones.views import TSA, ViewSet

_CELLS, _CHANNELS = 10, 32


def record(architecture: Architecture, views: ViewSet = TSA) -> np.dtype:
    """Return the dtype of one zone's cached features, pooled masks and RCVs."""
    count = slots(architecture, views).shape[1]
    return np.dtype(
        [
            ("features", "f2", (count, _CELLS, _CELLS, _CHANNELS)),
            ("masks", "u1", (count, _CELLS, _CELLS)),
            ("rcv", "f4", (count, len(ZONES))),
        ]
    )


def records_of(stem: Function, crops: Crops, architecture: Architecture) -> np.ndarray:
    """Return the 17 feature records of a scan, one for each zone.

    `stem` must take any number of slots, so that a crop which fills several is computed once.
    """
    records = np.empty(len(ZONES), record(architecture, crops.views))
    for zone, which in zip(records, slots(architecture, crops.views)):
        distinct, places = np.unique(which, return_inverse=True)
        pixels, masks, rcv = zone_inputs(crops, distinct)
        pooled = cv2.resize(
            masks.reshape(-1, masks.shape[-1]), (_CELLS, len(distinct) * _CELLS), interpolation=cv2.INTER_AREA
        )
        zone["features"] = stem(pixels)[0].transpose(0, 2, 3, 1)[places]
        zone["masks"], zone["rcv"] = pooled.reshape(-1, _CELLS, _CELLS)[places], rcv[0][places]
    return records


class FeatureWriter:
    """Writes a scan's 17 records, unless an interrupted run already has."""

    def __init__(self, stem_graph: bytes) -> None:
        self._stem = Network(stem_graph)

    def __call__(self, scan_and_url: tuple[TrainingScan, str]) -> str:
        scan, url = scan_and_url
        if not storage.exists(url):
            storage.write(url, records_of(self._stem, scan.read(), "fast").view(np.uint8), private=True)
        return url
