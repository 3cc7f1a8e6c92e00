"""Reading the photos of a set of pairs, and extracting their appearance features."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from rayscreen import boxes
from rayscreen.artifacts.folder import ModelFolder
from rayscreen.artifacts.runtime import Network
from rayscreen.detection.data.duplicates import Fingerprint
from rayscreen.errors import InputError, Problem
from rayscreen.io import storage
from rayscreen.io.images import Picture, read_picture
from rayscreen.lanes.carrier.association import inputs
from rayscreen.lanes.carrier.pairs import Photo


def any_present(photos: Sequence[Photo]) -> bool:
    """Return whether any of the photos' files exists."""
    return any(storage.exists(photo.url) for photo in photos)


def read_photo(photo: Photo) -> Picture:
    """Read a photo, and raise `InputError` if one of its boxes lies wholly outside it."""
    picture = read_picture(photo.url)
    if not boxes.area(boxes.clip(np.vstack([photo.people, photo.objects]), *picture.pixels.shape[:2])).all():
        raise InputError("has a box that lies wholly outside it; was it resized after it was boxed?", photo.url)
    return picture


@dataclass(frozen=True)
class Seen:
    """What training keeps of a photo once it has been read."""

    fingerprint: Fingerprint
    simulated: bool
    appearance: np.ndarray | None = None  # the mean over its pairs


@dataclass(frozen=True)
class Reader:
    """Reads a photo, and with an encoder also writes its objects' appearance as records."""

    encoder: ModelFolder | None

    def __call__(self, item: tuple[Photo, str]) -> Seen | Problem:
        photo, url = item
        try:
            picture = read_photo(photo)
        except InputError as error:
            return Problem(photo.url, error.cause)
        pixels, mean = picture.pixels, None
        if self.encoder:
            order, present = inputs.candidates(photo.people, photo.objects)
            features = inputs.appearance(self._network, pixels, photo.people[order], photo.objects)
            storage.write(url, features.astype(np.float16).tobytes(), private=True, durable=False)
            mean = features[present].sum(axis=0) / max(present.sum(), 1)
        return Seen(Fingerprint.of(pixels), picture.simulated, mean)

    @cached_property
    def _network(self) -> Callable[[np.ndarray], list[np.ndarray]]:
        assert self.encoder
        return Network(self.encoder.graph(inputs.ENCODER))
