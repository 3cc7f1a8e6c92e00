"""Which crops of a zone a network is shown, and in what order."""

from functools import cache

import numpy as np

from rayscreen.lanes.body.geometry import VIEWS, ZONES, angles_of
from rayscreen.lanes.body.raadnet.config import Architecture
from rayscreen.lanes.body.zones.crops import Crops, without_margin
from rayscreen.lanes.body.zones.views import TSA, ViewSet, showing

PART = "ensemble"

# The authors' 12 slots, as four triplets of views.
_PAPER_VIEWS: dict[tuple[int, ...], tuple[int, ...]] = {
    (1, 2): (0, 15, 14, 8, 9, 10, 15, 14, 13, 9, 10, 11),
    (3, 4): (0, 1, 2, 5, 6, 7, 1, 2, 3, 6, 7, 8),
    (5,): (14, 15, 0, 15, 0, 1, 0, 1, 2, 15, 0, 1),
    (6, 8): (0, 15, 14, 13, 12, 11, 10, 9, 8, 15, 14, 13),
    (7, 10): (0, 1, 2, 3, 4, 5, 6, 7, 8, 1, 2, 3),
    (9,): (15, 0, 1, 7, 8, 9, 0, 1, 15, 8, 9, 7),
    (11, 13, 15): (7, 8, 9, 10, 11, 12, 13, 14, 15, 0, 1, 2),
    (12, 14, 16): (14, 15, 0, 1, 2, 3, 4, 5, 6, 7, 8, 9),
    (17,): (7, 8, 9, 8, 9, 7, 9, 7, 8, 7, 8, 9),
}


@cache
def slots(architecture: Architecture, views: ViewSet = TSA) -> np.ndarray:
    """Return the (17, slots) indices of the crops that are each zone's input.

    The fast network sees every view that shows the zone. The paper's sees those nearest to the authors' choice.
    """
    if architecture == "paper":
        chosen, angles = {zone: order for zones, order in _PAPER_VIEWS.items() for zone in zones}, angles_of(VIEWS)
        return np.array([[views.crop_nearest(zone, angles[view]) for view in chosen[zone]] for zone in ZONES])
    shown = [[views.crop_of(zone, view) for view in showing(zone, views.angles)] for zone in ZONES]
    return np.array([np.resize(crops + crops[-2::-1], max(map(len, shown))) for crops in shown])  # there and back


def zone_inputs(crops: Crops, which: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Return an exported network's inputs for one zone: pixels and masks (1, slots, 80, 80), and RCVs."""
    pixels, masks = without_margin(crops.pixels)[which], without_margin(crops.masks(which))
    return pixels[None], np.ascontiguousarray(masks[None]), crops.rcv[which][None]
