"""The split of images into training and validation, which keeps apart no two that show the same thing."""

from collections.abc import Sequence
from itertools import compress
from typing import NamedTuple

import numpy as np

from rayscreen import boxes
from rayscreen.detection.data.duplicates import ALIKE, Fingerprint, near_duplicates
from rayscreen.engine.outcomes import leak_problems
from rayscreen.errors import Problem, require
from rayscreen.evaluation.folds import hold_out, link
from rayscreen.io import storage
from rayscreen.io.annotations.sets import Annotated

ALL_SOURCES = -1  # the source of validation images that stand for every data set

# Near-duplicates may be a fixed camera's frames, to be cut in two, if they are this many and this share of all images.
# A smaller camera goes to one side whole, which is the sterner test.
_LEAST_FRAMES, _LEAST_SHARE = 8, 0.25
_GAP = 0.1  # the frames that are left out at a cut, as a share of those held out
_MOST_COMPARED = 2000  # held-out frames


class Split(NamedTuple):
    """Masks of the training and the validation images, and what the user should know about them."""

    trained: np.ndarray
    held: np.ndarray
    problems: list[Problem]


def gap_problems(between: np.ndarray) -> list[Problem]:
    """Return a problem that counts the masked frames at the cuts of a fixed camera, if there are any."""
    message = f"{between.sum()} frames of a fixed camera are next to or like held-out ones; left out"
    return [Problem("the validation split", message)] if between.any() else []


def stated_keys(images: Sequence[Annotated]) -> list[list[object]]:
    """Return each image's group and each image's bag, as keys to link by. One that has none gets its own index."""
    return [[getattr(image, kind) or at for at, image in enumerate(images)] for kind in ("group", "bag")]


class Grouping:
    """The images that belong on one side of a split: a user's groups, copies, and near-duplicates.

    A user's groups stand even if they look alike. The frames of a fixed camera are no group, but a sequence to cut.
    With `one_scene`, as in a body scanner where everyone looks alike, any large set of near-duplicates is cut so.
    """

    def __init__(
        self,
        images: Sequence[Annotated],
        fingerprints: Sequence[Fingerprint],
        exhaustive: bool = False,
        one_scene: bool = False,
    ) -> None:
        self._images, self._exhaustive = images, exhaustive
        self._thumbnails = np.array([fingerprint.thumbnail for fingerprint in fingerprints])
        self._digests = [fingerprint.digest for fingerprint in fingerprints]
        looks = near_duplicates(self._thumbnails, exhaustive) if images else np.zeros(0, int)
        is_stated = np.array([image.group is not None for image in images], bool)
        large = np.flatnonzero(np.bincount(looks) >= max(_LEAST_FRAMES, _LEAST_SHARE * len(images)))
        alike = [np.flatnonzero(looks == number) for number in large]
        cameras = [frames for frames in alike if one_scene or self._is_fixed_camera(frames)]
        self._cameras = [frames for frames in cameras if not is_stated[frames].any()]

        keys: list[object] = looks.tolist()
        for at in (at for frames in cameras for at in frames):
            keys[at] = self._digests[at]
        self.duplicates = link(keys) if images else looks  # a number for each image, which near-duplicates share
        joining = {keys[at] for at in np.flatnonzero(~is_stated)}  # those that an image with no stated group may follow
        by_looks = [key if key in joining else digest for key, digest in zip(keys, self._digests)]
        self.groups = link(by_looks, *stated_keys(images)) if images else looks

    def split(self, share: float, clear_share: float) -> Split:
        """Hold out these shares of each data set and of the clear images, unless the user's own split names some.

        Raise `InputError` if that leaves either side without a boxed image.
        """
        images, groups = self._images, self.groups
        clear = np.array([image.clear for image in images], bool)
        given = np.array([image.split == "val" for image in images], bool)
        held, settled, between = given.copy(), np.zeros(len(images), bool), np.zeros(len(images), bool)
        sources = np.array([image.source for image in images], int)
        kinds = [(~clear & np.isin(sources, (source, ALL_SOURCES)), share) for source in np.unique(sources)]
        counts = self._class_counts()
        for kind, wanted in [*kinds, (clear, clear_share)]:
            if not given[kind].any():
                free = kind.copy()
                for frames in self._cameras:
                    free[frames] = False
                    if len(mine := frames[kind[frames]]) > 2:
                        last, neighbours = self._cut(mine, wanted)
                        held[last] = between[neighbours] = True
                follows = free & self._shares_group_with(settled)
                held |= follows & self._shares_group_with(settled & held)
                free &= ~follows
                held[free] = hold_out(counts[free], groups[free], wanted, self._exhaustive)
            settled |= kind
        has_box = np.array([not image.crowd.all() for image in images], bool)
        require(
            bool((held & ~clear).any() and (~held & ~between & has_box).any()),
            f"training needs readable boxed images on both sides of its split, and has {has_box.sum()} in "
            f"{len(set(groups[has_box]))} groups of near-duplicates; add images, or state other groups in groups.csv",
        )
        leaks = [image.url for image in compress(images, given & self._shares_group_with(~held))]
        return Split(~held & ~between, held, leak_problems(leaks) + gap_problems(between))

    def in_runs(self, count: int) -> tuple[np.ndarray, np.ndarray]:
        """Return each image's group for cross-validation, with a fixed camera's frames in `count` consecutive runs.

        A mask of the frames at the ends of those runs comes second. Leaving them out keeps neighbours in one fold.
        """
        runs, between = np.arange(len(self._images)), np.zeros(len(self._images), bool)
        for frames in self._cameras:
            pieces = np.array_split(self._by_name(frames), min(count, len(frames) // 2))
            for piece in pieces:
                runs[piece] = piece[0]
            for piece in pieces[:-1]:
                between[piece[-max(round(_GAP * len(piece)), 1) :]] = True
        return link(self.groups.tolist(), runs.tolist()), between

    def _by_name(self, frames: np.ndarray) -> np.ndarray:
        return np.array(sorted(frames, key=lambda at: storage.natural_key(self._images[at].url)))

    def _shares_group_with(self, mask: np.ndarray) -> np.ndarray:
        return np.isin(self.groups, self.groups[mask])

    def _class_counts(self) -> np.ndarray:
        names = sorted({label.casefold() for image in self._images for label in image.labels})
        counts = [np.bincount(image.classes(names)[~image.crowd], minlength=len(names)) for image in self._images]
        return np.reshape(counts, (len(self._images), len(names)))

    def _places(self, frames: np.ndarray) -> np.ndarray:
        """Return the box around each frame's boxes in shares of its size, or an empty one if it has none."""
        places = np.zeros((len(frames), 4))
        for at, image in enumerate(self._images[frame] for frame in frames.tolist()):
            if image.labels:
                corners: np.ndarray = image.xyxy.reshape(-1, 2) / (image.width or 1, image.height or 1)
                places[at] = *corners.min(axis=0), *corners.max(axis=0)
        return places

    def _is_fixed_camera(self, frames: np.ndarray) -> bool:
        """Return whether near-duplicates show one scene the same way up, with the objects in changing places."""
        scene, places = np.median(self._thumbnails[frames], axis=0), self._places(frames)
        is_upright = (self._thumbnails[frames] * scene).sum(axis=(1, 2)) >= ALIKE * np.linalg.norm(scene)
        places = places[boxes.area(places) > 0]
        if len(places) < _LEAST_FRAMES / 2 or is_upright.mean() < 0.75:
            return False
        return bool((boxes.iou(places, np.median(places, axis=0)) < 0.8).mean() > 0.25)

    def _cut(self, frames: np.ndarray, share: float) -> tuple[np.ndarray, np.ndarray]:
        """Return a camera's last frames, to hold out, and the frames that are too near to those to train on.

        Frames are in the order of their names. If that mixes up moments, they are ordered by where their objects are.
        """
        by_name = self._by_name(frames)
        last, neighbours = self._cut_in_order(by_name, share)
        if len(neighbours) <= (len(frames) - len(last)) / 3:
            return last, neighbours
        by_place = self._cut_in_order(by_name[np.argsort(self._places(by_name)[:, 0], kind="stable")], share)
        return by_place if len(by_place[1]) < len(neighbours) else (last, neighbours)

    def _cut_in_order(self, frames: np.ndarray, share: float) -> tuple[np.ndarray, np.ndarray]:
        is_boxed = np.array([bool(self._images[at].labels) for at in frames])
        counted = np.flatnonzero(is_boxed) if is_boxed.sum() > 2 else np.arange(len(frames))
        cut = int(counted[-min(max(round(share * len(counted)), 1), len(counted) - 2)])
        near = np.arange(cut) >= cut - max(round(_GAP * (len(frames) - cut)), 1)
        digests = [self._digests[at] for at in frames.tolist()]
        near |= np.isin(digests[:cut], digests[cut:])
        # What is left of a frame without the scene is what moves. It is alike in two frames of one moment.
        moving = self._thumbnails[frames] - np.median(self._thumbnails[frames], axis=0)
        moving = moving.reshape(len(frames), -1) * is_boxed[:, None]
        moving /= np.maximum(np.linalg.norm(moving, axis=1, keepdims=True), 1e-6)
        late = moving[cut :: (len(frames) - cut) // _MOST_COMPARED + 1]
        for start in range(0, cut, _MOST_COMPARED):
            rows = slice(start, min(start + _MOST_COMPARED, cut))
            near[rows] |= (moving[rows] @ late.T).max(axis=1) >= ALIKE
        return frames[cut:], frames[:cut][near]
