"""Random training crops. They all have one size, so that the network cannot learn from an image's own size."""

import math
from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass, replace

import cv2
import numpy as np

from rayscreen import boxes
from rayscreen.detection.config import DetectorConfig
from rayscreen.detection.data.colours import recoloured
from rayscreen.detection.data.examples import FINER, Example
from rayscreen.detection.views import View, unit_range
from rayscreen.errors import require
from rayscreen.io.annotations.sets import person_class

# An object is taken for an ellipse that fills its box. These are the correlations of x and y that it may have:
# 0 for one that lies along an axis, and near 1 for a thin one along a diagonal.
_SLANTS = np.array([0, -0.5, 0.5, -0.85, 0.85])
_LEAST_VISIBLE = 0.6  # of an object's box; an object with less in view is ignored in training
_ON_THREATS = 0.85  # the share of crops that are centred on a threat, in an image that also has people
_LEAST_SHRUNK = 0.3  # the share of the longest length to which a longer object may be shrunk
_SHORTEST = 22  # An object is halved only if that leaves it this many pixels.
_ALIASING = 0.45  # the zoom under which bilinear sampling skips too many pixels


@dataclass(frozen=True)
class Objects:
    """The objects in a crop. Each has several candidate boxes, since a rotated object's box depends on its shape."""

    xyxy: np.ndarray  # (objects, slants, 4)
    classes: np.ndarray
    angles: np.ndarray
    unboxed: np.ndarray  # the classes that the crop may show with no box

    @classmethod
    def of(cls, example: Example, matrix: np.ndarray, which: slice | np.ndarray = slice(None)) -> Objects:
        """Return the example's objects, or those that `which` selects, transformed by the (2, 3) affine `matrix`."""
        xyxy, linear = example.xyxy[which], matrix[:, :2]
        reach = linear * boxes.sides(xyxy)[:, None, :]  # (objects, new axis, old axis)
        squares = (reach**2).sum(-1)[:, None] + 2 * _SLANTS[:, None] * reach.prod(-1)[:, None]
        ignored = example.classes[which] < 0
        squares[ignored] = np.abs(reach[ignored]).sum(-1)[:, None] ** 2  # Such a region keeps even its corners.
        centres = boxes.centres(xyxy) @ linear.T + matrix[:, 2]
        radians = np.radians(example.angles[which])
        x, y = linear @ np.stack([np.cos(radians), np.sin(radians)])
        candidates = boxes.around(centres[:, None], np.sqrt(squares))
        return cls(candidates, example.classes[which], np.degrees(np.arctan2(y, x)), example.unboxed)

    def __add__(self, other: Objects) -> Objects:
        return Objects(*(np.concatenate(pair) for pair in zip(vars(self).values(), vars(other).values())))

    def within(self, side: int) -> Objects:
        """Return the objects clipped to a square crop. Those outside it are dropped.

        An object that is cut off too much gets class -1, unless it fills over half of the crop.
        """
        clipped = boxes.clip(self.xyxy, side, side)
        visible = boxes.area(clipped[:, 0]) / boxes.area(self.xyxy[:, 0])
        whole = (visible >= _LEAST_VISIBLE) | (boxes.area(clipped[:, 0]) > 0.5 * side**2)
        classes, seen = np.where(whole, self.classes, -1), visible > 0
        return Objects(clipped[seen], classes[seen], self.angles[seen], self.unboxed)


@dataclass(frozen=True)
class Crop:
    """A square training crop and its objects."""

    pixels: np.ndarray  # (side, side, 3) float32 in 0 to 1
    objects: Objects


def warp(pixels: np.ndarray, matrix: np.ndarray, size: tuple[int, int], beyond: float) -> np.ndarray:
    """Return the pixels under an affine transform, as a (width, height) image that is padded with `beyond`.

    `matrix` maps pixel corners, as box coordinates do, whereas OpenCV maps pixel centres.
    """
    if (zoom := float(np.abs(np.linalg.det(matrix[:, :2]))) ** 0.5) < _ALIASING:
        small = View.of(pixels, 1, 1.4 * zoom)
        pixels, matrix = small.pixels, matrix / (*small.scale, 1)
    centred = np.column_stack([matrix[:, :2], matrix[:, 2] + matrix[:, :2].sum(1) / 2 - 0.5])
    return cv2.warpAffine(pixels, centred, size, flags=cv2.INTER_LINEAR, borderValue=(beyond,) * 3)


@dataclass(frozen=True)
class Cutting:
    """A patch for copy-paste augmentation: a box cut from an image, with a margin around it."""

    pixels: np.ndarray  # float32 in 0 to 1
    window: np.ndarray  # where those lay in the image
    xyxy: np.ndarray

    @staticmethod
    def window_for(xyxy: np.ndarray, margin: float, height: int, width: int) -> np.ndarray:
        """Return the box widened by the margin, in whole pixels and clipped to the image."""
        reach = 3 + margin * np.sqrt(boxes.area(xyxy))
        return boxes.clip(xyxy + reach * np.array([-1, -1, 1, 1]), height, width).round().astype(int)

    def fade(self) -> np.ndarray:
        """Return a blending mask that is 1 in the box and falls to 0 at the window's edge, to leave no seam."""
        across, down = (
            np.interp(np.arange(start, end) + 0.5, [start - 1e-3, first, last, end + 1e-3], [0, 1, 1, 0]).astype("f4")
            for start, end, first, last in zip(self.window[:2], self.window[2:], self.xyxy[:2], self.xyxy[2:])
        )
        return cv2.merge([np.outer(down, across)] * 3)

    def shifted(self, matrix: np.ndarray) -> np.ndarray:
        """Convert an affine matrix for the source image's pixels to one for the cutting's pixels."""
        return np.column_stack([matrix[:, :2], matrix[:, 2] + matrix[:, :2] @ self.window[:2]])


class Cropper(ABC):
    """Makes random training crops. Each lane's subclass adds the augmentations that suit its images."""

    pad_value: float
    upright: bool  # the images have a right way up, so crops are not rotated by multiples of 90 degrees
    margin: float  # around a pasted box, as a share of its side
    halved = 0.3  # the share of the objects under `longest` that are halved, to stand for distant ones

    def __init__(self, examples: Sequence[Example], names: Sequence[str], config: DetectorConfig) -> None:
        self.settings, self.person = config.augmentation, person_class(names)
        self.recoloured = config.self_training.recoloured
        self.palettes: Sequence[np.ndarray] = ()  # the colour moments of a site's images, which labelled ones may take
        self.use(examples)

    def use(self, examples: Sequence[Example]) -> None:
        """Make crops of these examples from now on, and paste their threats."""
        self.examples = examples
        threats = [(example.classes >= 0) & (example.classes != self.person) for example in examples]
        self.objects = np.array([(i, j) for i, which in enumerate(threats) for j in np.flatnonzero(which)])
        require(len(self.objects) > 0, "no threat is left to train on, once validation has its images")
        # Rare classes are drawn more often, halfway (in ratio) to an even share.
        classes = np.array([examples[i].classes[j] for i, j in self.objects])
        weights = np.bincount(classes)[classes] ** -0.5
        self.chances = weights / weights.sum()

    def __call__(self, example: Example, rng: np.random.Generator) -> Crop:
        crop = self.change(self.cut(example, rng), example, rng)
        return replace(crop, objects=crop.objects.within(self.settings.crop))

    @abstractmethod
    def change(self, crop: Crop, example: Example, rng: np.random.Generator) -> Crop:
        """Return the crop with the lane's augmentations applied."""

    @abstractmethod
    def lay(self, canvas: np.ndarray, cutting: Cutting, matrix: np.ndarray, rng: np.random.Generator) -> None:
        """Blend a cutting into `canvas`, in place. `matrix` maps the source image's pixels to the canvas."""

    def spot(self, example: Example, rng: np.random.Generator) -> np.ndarray:
        """Return a random (x, y) in the image, for a crop or a patch that is not centred on an object."""
        return rng.uniform(0.2, 0.8, 2) * example.shape[1::-1]

    def draw_object(self, rng: np.random.Generator) -> tuple[Example, int]:
        """Return a random threat, as its example and its index there. Rare classes are oversampled."""
        image, index = self.objects[rng.choice(len(self.objects), p=self.chances)]
        return self.examples[image], index

    def placement(self, centre: np.ndarray, size: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        """Return a random affine matrix that puts an object of this centre and size inside a crop."""
        settings = self.settings
        degrees = rng.uniform(-1, 1) * settings.turn_degrees * (rng.random() < settings.turned)
        radians = math.radians(degrees + (0 if self.upright else 90 * rng.integers(4)))
        turn = np.array([[math.cos(radians), -math.sin(radians)], [math.sin(radians), math.cos(radians)]])
        linear = turn * self._zoom(float(size.max()), rng) * np.exp(rng.normal(0, 0.06, 2)) * (rng.choice([-1, 1]), 1)
        room = (settings.crop - np.hypot(*(linear * size).T).clip(settings.crop / 5, settings.crop)) / 2
        return np.column_stack([linear, settings.crop / 2 + rng.uniform(-1, 1, 2) * room - linear @ centre])

    def _zoom(self, length: float, rng: np.random.Generator) -> float:
        """Return a random zoom for an object of this length in its example, or for a spot if that is 0.

        With `longest` set, training is scale-normalised: large objects become examples of small ones.
        """
        settings = self.settings
        zoom = settings.zoom ** rng.triangular(-1, 0, 1) / FINER
        if settings.longest and length * zoom > settings.longest:
            zoom = settings.longest * _LEAST_SHRUNK ** rng.random() / length
        elif settings.longest and not 0 < length * zoom < 2 * _SHORTEST and rng.random() < self.halved:
            zoom /= 2
        return min(zoom, settings.crop / max(length, 1))

    def cut(self, example: Example, rng: np.random.Generator, objects: bool = True) -> Crop:
        """Return a crop around one of the example's objects, or at a random spot if it has none or `objects` is off."""
        if objects and (wanted := example.classes >= 0).any():
            threats = wanted & (example.classes != self.person)
            is_choice = threats.any() and (threats != wanted).any()
            boxed = example.xyxy[threats if is_choice and rng.random() < _ON_THREATS else wanted]
            box = boxed[rng.integers(len(boxed))]
            matrix = self.placement(boxes.centres(box), boxes.sides(box), rng)
        else:
            matrix = self.placement(self.spot(example, rng), np.zeros(2), rng)
        side = self.settings.crop
        pixels = warp(example.rows(), matrix, (side, side), self.pad_value * example.white_level)
        return Crop(self._coloured(pixels, example, rng), Objects.of(example, matrix))

    def _coloured(self, pixels: np.ndarray, example: Example, rng: np.random.Generator) -> np.ndarray:
        """Return some of an example's pixels from 0 to 1, and at times in the colours of one of the site's images."""
        pixels = unit_range(pixels, example.white_level)
        if not self.palettes or example.unlabelled or rng.random() >= self.recoloured:
            return pixels
        return recoloured(pixels, example.moments, self.palettes[int(rng.integers(len(self.palettes)))], self.pad_value)

    def paste(
        self, canvas: np.ndarray, objects: Objects, donors: Sequence[Example], rng: np.random.Generator
    ) -> Objects:
        """Paste threats into `canvas`, and return its objects with those added.

        It pastes about as many harmless patches, so that the model cannot learn to alarm on seams.
        """
        extra = not len(objects.classes) and self.settings.pasted and rng.random() < 0.5
        for _ in range(rng.binomial(8, self.settings.pasted / 8) + (1 if extra else 0)):
            donor, index = self.draw_object(rng)
            if (matrix := self._paste(canvas, objects, donor, donor.xyxy[index], index, rng)) is not None:
                objects += replace(Objects.of(donor, matrix, np.array([index])), unboxed=objects.unboxed[:0])
        patch_chance = 0.25 if self.settings.pasted else 0.0  # of one more harmless patch
        for _ in range(rng.binomial(8, self.settings.pasted / 8) + (1 if rng.random() < patch_chance else 0)):
            (like, index), donor = self.draw_object(rng), donors[int(rng.integers(len(donors)))]
            may_hide_threat = not set(donor.unboxed) <= {self.person, *objects.unboxed}
            for _ in range(0 if may_hide_threat else 4):
                box = boxes.around(self.spot(donor, rng), boxes.sides(like.xyxy[index]))
                if self._paste(canvas, objects, donor, boxes.clip(box, *donor.shape[:2]), -1, rng) is not None:
                    break
        return objects

    def _paste(
        self, canvas: np.ndarray, objects: Objects, donor: Example, box: np.ndarray, own: int, rng: np.random.Generator
    ) -> np.ndarray | None:
        """Paste a donor's box, and return the matrix that placed it.

        Return None instead if the box is tiny, would bring along a threat other than the donor's `own`, or would cover
        one of the crop's threats.
        """
        left, top, right, bottom = window = Cutting.window_for(box, self.margin, donor.shape[0], donor.shape[1])
        others = (np.arange(len(donor.xyxy)) != own) & (donor.classes != self.person)
        allowed = np.where(donor.classes < 0, 0, 0.15) * boxes.area(donor.xyxy)  # An ignored region may hide a threat.
        if boxes.area(box) < 4 or (boxes.intersection(window, donor.xyxy) > allowed)[others].any():
            return None
        present = objects.xyxy[objects.classes != self.person, 0]
        for _ in range(4):
            matrix = self.placement(boxes.centres(box), boxes.sides(box), rng)
            reach = np.hypot(*(matrix[:, :2] * boxes.sides(box)).T) * (1 + self.margin)
            there = boxes.around(matrix @ [*boxes.centres(box), 1], reach)
            if not (boxes.intersection(there, present) > 0.35 * boxes.area(present).clip(max=boxes.area(there))).any():
                pixels = self._coloured(donor.rows(top, bottom)[:, left:right], donor, rng)
                self.lay(canvas, Cutting(pixels, window, box), matrix, rng)
                return matrix
        return None
