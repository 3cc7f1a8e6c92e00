"""Training images, decoded and scaled once, where every worker can read them."""

from dataclasses import dataclass, field

import numpy as np

from rayscreen import boxes
from rayscreen.detection.data.colours import colour_moments
from rayscreen.detection.views import Preprocessor, View
from rayscreen.io import storage
from rayscreen.io.annotations.sets import Annotated

FINER = 1.3  # images are stored at this multiple of the network's scale, so that magnified crops stay sharp


@dataclass(frozen=True)
class Example:
    """A scaled training image in storage, with its boxes at that scale."""

    url: str  # of its raw pixels
    shape: tuple[int, ...]
    dtype: str
    white_level: float
    xyxy: np.ndarray
    classes: np.ndarray  # -1 for a region to ignore
    angles: np.ndarray
    clear: bool  # one of the unlabelled threat-free images
    unboxed: np.ndarray = field(default_factory=lambda: np.zeros(0, int))  # classes that it may show with no box
    moments: np.ndarray = field(default_factory=lambda: np.eye(3))  # of its colours, for colour transfer
    unlabelled: bool = False  # one of a site's images, whose boxes are a teacher's

    @classmethod
    def write(
        cls, url: str, pixels: np.ndarray, image: Annotated, names: tuple[str, ...], preprocessor: Preprocessor
    ) -> Example:
        """Preprocess an image, write its raw pixels to `url`, and return the example. Boxes out of view are dropped."""
        view = preprocessor.view(pixels, FINER)
        storage.write(url, view.pixels.tobytes(), private=True, durable=False)
        xyxy, classes, crowd = image.truth(names)
        xyxy, classes = boxes.clip(view.inward(xyxy), *view.pixels.shape[:2]), np.where(crowd, -1, classes)
        angles, seen = np.append(image.angles, np.full(len(image.ignored), np.nan)), boxes.area(xyxy) > 0
        shape, dtype = view.pixels.shape, view.pixels.dtype.name
        objects = xyxy[seen], classes[seen], angles[seen]
        unboxed, moments = image.unboxed_classes(names), colour_moments(view, preprocessor.pad_value)
        return cls(url, shape, dtype, view.white_level, *objects, image.clear, unboxed, moments)

    def view(self, zoom: float = 1) -> View:
        """Read the image, and return its view at `zoom` times the network's scale."""
        return View.of(self.rows(), self.white_level, zoom / FINER)

    def rows(self, top: int = 0, bottom: int | None = None) -> np.ndarray:
        """Read and return only the pixel rows from `top` to `bottom`, by default all of them."""
        height, width, _ = self.shape
        size = width * 3 * np.dtype(self.dtype).itemsize
        data = storage.read_range(self.url, top * size, ((bottom or height) - top) * size)
        return np.frombuffer(data, self.dtype).reshape(-1, width, 3)
