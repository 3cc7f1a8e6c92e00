"""Which views show each zone: among the TSA's 16, and so in any other set of views."""

import math
from dataclasses import dataclass
from functools import cache

import numpy as np

from rayscreen.errors import some
from rayscreen.lanes.body.geometry import VIEWS, ZONE_NAMES, ZONES, Angles, Posture, angles_of, degrees_apart

_CHEST, _BACK = 5, 17
_MOST_OBLIQUE = 45  # degrees; skin that is turned further from a view sends little back to it
_SAME_VIEW = 3  # degrees
_TSA_ANGLES = angles_of(VIEWS)


def _arc(first: int, last: int) -> tuple[int, ...]:
    return tuple(view % VIEWS for view in range(first, first + (last - first) % VIEWS + 1))


# A limb is hidden only while its twin stands straight in front of it.
_RIGHT_LIMB, _LEFT_LIMB = _arc(5, 3), _arc(13, 11)

SHOWN: dict[int, tuple[int, ...]] = {
    **dict.fromkeys((1, 2, 8, 11, 13, 15), _RIGHT_LIMB),
    **dict.fromkeys((3, 4, 10, 12, 14, 16), _LEFT_LIMB),
    5: _arc(11, 5),
    6: _arc(6, 2),
    7: _arc(14, 10),
    9: _arc(13, 3) + _arc(5, 11),
    17: _arc(3, 13),
}

# The zones whose polygons overlap by a mean IoU above 0.02, so that a threat in one shows in the other's mask.
_OVERLAPS = {
    1: (2, 5, 17), 2: (4,), 3: (4, 5, 17), 5: (6, 7, 17), 6: (7, 8, 9, 10, 17), 7: (8, 9, 10, 17),
    8: (9, 10, 11), 9: (10, 11, 12), 10: (12,), 11: (12, 13), 12: (14,), 13: (14, 15), 14: (16,), 15: (16,),
}  # fmt: skip
TOUCHING = np.array([[max(a, b) in _OVERLAPS.get(min(a, b), ()) for a in ZONES] for b in ZONES])


def nearest_view(angle: float) -> int:
    """Return the one of the TSA's 16 views that is nearest to an angle."""
    return round(angle * VIEWS / 360) % VIEWS


@cache
def showing(zone: int, angles: Angles) -> tuple[int, ...]:
    """Return the views at these angles that show a zone, in their order round it. The nearest of the 16 decides."""
    return tuple(view for like in SHOWN[zone] for view, angle in enumerate(angles) if nearest_view(angle) == like)


@cache
def why_unseen(angles: Angles) -> str | None:
    """Return which zones these views leave unseen, or None if they show them all.

    Every zone but the chest and the back has both a front and a back, and one view must face each.
    """
    for side, direction, other in (("front", 0, _BACK), ("back", 180, _CHEST)):
        if degrees_apart(angles, (direction,)).min() > _MOST_OBLIQUE:
            zones = [ZONE_NAMES[zone - 1] for zone in sorted(ZONES, key=(_CHEST, _BACK).__contains__) if zone != other]
            return f"no view faces the person's {side}, so zones go unseen: {some(zones[::-1], 2)}"
    return None


@cache
def cropped(angles: Angles) -> list[int]:
    """Return the views that crops are cut from: all of them, or of more than 16 the nearest to each of the TSA's."""
    if len(angles) <= VIEWS:
        return list(range(len(angles)))
    return np.unique(degrees_apart(angles, _TSA_ANGLES).argmin(axis=0)).tolist()


@dataclass(frozen=True)
class ViewSet:
    """The views that a scan's crops are cut from, with the person's posture. By default they are the TSA's."""

    angles: Angles = _TSA_ANGLES
    posture: Posture = "up"

    @classmethod
    def of(cls, angles: Angles, posture: Posture) -> ViewSet:
        """Return the cropped views of a scan with these angles."""
        return cls(tuple(angles[view] for view in cropped(angles)), posture)

    def __len__(self) -> int:
        return len(self.angles)

    def __str__(self) -> str:
        even = self.angles == angles_of(len(self))
        where = "round a turn" if even else f"at {some([f'{angle:g}' for angle in self.angles], VIEWS)} degrees"
        return f"{len(self)} views {where}, with the arms {self.posture}"

    def is_like(self, other: ViewSet) -> bool:
        """Return whether a network that knows these views knows the other ones too."""
        if (self.posture, self.pairs) != (other.posture, other.pairs):
            return False
        return bool(degrees_apart(self.angles, other.angles).diagonal().max() <= _SAME_VIEW)

    def share(self, count: int) -> int:
        """Return how many of these views stand for `count` of the TSA's 16, which is at least one."""
        return math.ceil(count * len(self) / VIEWS)

    @property
    def pairs(self) -> tuple[tuple[int, int], ...]:
        """Return the zone and the view of each crop, in their stored order."""
        return tuple(_crop_numbers(self.angles))

    def crop_of(self, zone: int, view: int) -> int:
        """Return the index of a zone's crop in a view that shows it."""
        return _crop_numbers(self.angles)[zone, view]

    def crop_nearest(self, zone: int, angle: float) -> int:
        """Return the index of the zone's crop whose view is nearest to an angle."""
        apart = degrees_apart(self.angles, (angle,))[:, 0]
        return self.crop_of(zone, min(showing(zone, self.angles), key=apart.__getitem__))


@cache
def _crop_numbers(angles: Angles) -> dict[tuple[int, int], int]:
    """Return the index of each zone's crop in each view. Those of one view overlap, and so compress side by side."""
    pairs = [(zone, view) for view in range(len(angles)) for zone in ZONES if view in showing(zone, angles)]
    return {pair: index for index, pair in enumerate(pairs)}


TSA = ViewSet()
