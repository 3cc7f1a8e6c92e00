"""The inputs of the pair networks, which are built in the same way for training and for screening."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from rayscreen import boxes
from rayscreen.artifacts.runtime import Function
from rayscreen.detection.area import white_level_of
from rayscreen.detection.views import View, resized, unit_range
from rayscreen.lanes.carrier.association.config import OTHER, CarrierConfig

PART, ENCODER = "pairs", "encoder"
CANDIDATES = 12  # people nearest to an object, who alone can be its carrier
_PATCH, _PATCHES = 14, 18  # DINOv2's patch in pixels, and patches along the side of a square photo
_LONGEST = 3  # the limit on a paired box's aspect ratio


@dataclass(frozen=True)
class Association:
    """The pair network's input settings, which the model's card stores."""

    architecture: str
    sees_pixels: bool
    groups: dict[str, tuple[str, ...]]  # those that occur in the training data
    size: int

    @classmethod
    def of(cls, config: CarrierConfig, names: set[str], sees_pixels: bool) -> Association:
        """Return the settings for a config, with only the groups that these object `names` belong to."""
        groups = {group: tuple(map(str.casefold, (group, *listed))) for group, listed in config.groups.items()}
        met = {next((group for group in groups if name.casefold() in groups[group]), OTHER) for name in names}
        return cls(
            config.architecture, sees_pixels, {group: groups.get(group, ()) for group in sorted(met)}, config.size
        )

    def group_of(self, names: Sequence[str]) -> np.ndarray:
        """Return the (objects, groups) one-hot group of each name.

        A name that no group lists goes to the catch-all group. If training had none, all groups share it equally.
        """
        member = np.array([[name.casefold() in listed for listed in self.groups.values()] for name in names])
        unknown = np.array([OTHER not in self.groups or group == OTHER for group in self.groups])
        member = np.where(member.any(axis=1, keepdims=True), member, unknown)
        return (member / member.sum(axis=1, keepdims=True)).astype(np.float32)


def candidates(people: np.ndarray, objects: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return (objects, 12) indices of each object's nearest people, and a mask of those that are not padding.

    A person whose box is the object's own is left out, since nobody holds themselves.
    """
    before, after = people[:, :2] - objects[:, None, 2:], objects[:, None, :2] - people[:, 2:]
    gaps: np.ndarray = np.maximum(before, after).clip(0)
    offsets: np.ndarray = boxes.centres(people) - boxes.centres(objects)[:, None]
    distances = np.linalg.norm(gaps, axis=-1) + 0.01 * np.linalg.norm(offsets, axis=-1)
    distances[boxes.iou(objects[:, None], people) > 0.99] = np.inf
    distances = np.pad(distances, ((0, 0), (0, CANDIDATES)), constant_values=np.inf)
    order = np.argsort(distances, axis=1, kind="stable")[:, :CANDIDATES]
    present = np.isfinite(np.take_along_axis(distances, order, axis=1))
    return np.where(present, order, 0), present


def encoder_input(pixels: np.ndarray) -> np.ndarray:
    """Return a photo as the encoder's (1, height, width, 3) input in 0 to 1, resized to about 18 x 18 patches."""
    height, width, _ = pixels.shape
    aspect = min(max(math.sqrt(width / height), 1 / 4), 4)
    size = _PATCH * round(_PATCHES * aspect), _PATCH * round(_PATCHES / aspect)
    return unit_range(resized(pixels, size), white_level_of(pixels))[None]


def appearance(encoder: Function, pixels: np.ndarray, people: np.ndarray, objects: np.ndarray) -> np.ndarray:
    """Return the (objects, 12, 3 * channels) appearance features of each object with its (objects, 12, 4) people.

    They are the mean patch features of the object, of the region where it meets the person, and of the person. All come
    from one pass of the encoder over the photo.
    """
    image = encoder_input(pixels)
    (features,), rows, columns = encoder(image), image.shape[1] // _PATCH, image.shape[2] // _PATCH
    scale = np.tile([columns / pixels.shape[1], rows / pixels.shape[0]], 2)
    people, things = np.broadcast_arrays(people * scale, objects[:, None] * scale)
    reach = things + 0.7 * np.array([-1, -1, 1, 1])  # in patches, to take in the hand
    meeting = np.concatenate([np.maximum(people, reach)[..., :2], np.minimum(people, reach)[..., 2:]], axis=-1)
    corners = np.mgrid[:rows, :columns].reshape(2, -1)[::-1].T
    regions = np.stack([things, meeting, people], axis=2)[..., None, :]
    weights = boxes.intersection(regions, np.hstack([corners, corners + 1])).astype(np.float32)
    weights /= np.maximum(weights.sum(axis=-1, keepdims=True), 1e-6)
    return (weights.reshape(-1, len(features)) @ features).reshape(*people.shape[:2], -1)


def paired_box(pixels: np.ndarray, person: np.ndarray, thing: np.ndarray, size: int) -> tuple[np.ndarray, np.ndarray]:
    """Return the smallest crop that holds both boxes, resized as (1, height, width, 3), and the (2, 4) boxes in it."""
    height, width, _ = pixels.shape
    both = boxes.hull(person, thing)
    left, top = np.floor(both[:2]).clip(0, [width - 1, height - 1]).astype(int)
    right, bottom = max(math.ceil(both[2]), left + 1), max(math.ceil(both[3]), top + 1)
    crop = pixels[top:bottom, left:right]
    sides = np.array(crop.shape[1::-1])
    wanted = np.minimum(sides * size / sides.min(), _LONGEST * size).round().astype(int)
    view = View(resized(crop, tuple(wanted.tolist())), white_level_of(pixels), tuple(wanted / sides), (left, top))
    return unit_range(view.pixels, view.white_level)[None], view.inward(np.stack([person, thing])).astype(np.float32)


def one_carrier(scores: np.ndarray) -> np.ndarray:
    """Return the scores with all but each object's highest set to 0."""
    return np.where(np.arange(scores.shape[1]) == scores.argmax(axis=1)[:, None], scores, 0)
