"""Preparation of a user's images as training examples."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np

from rayscreen.detection.data.duplicates import Fingerprint
from rayscreen.detection.data.examples import Example
from rayscreen.detection.data.sets import clear_images, labels_of, merged, read_sets
from rayscreen.detection.data.splitting import ALL_SOURCES
from rayscreen.detection.views import Preprocessor, View
from rayscreen.engine.executor import Executor
from rayscreen.engine.outcomes import Omissions
from rayscreen.errors import InputError, Problem, some
from rayscreen.io import storage
from rayscreen.io.annotations.sets import Annotated, alarming
from rayscreen.io.images import read_picture
from rayscreen.screening.envelope import Readings


@dataclass(frozen=True)
class Listed:
    """The images to train and validate on, before any is decoded."""

    images: list[Annotated]
    classes: tuple[str, ...]
    omissions: Omissions

    @classmethod
    def of(cls, data: Sequence[str], val: str | None, clear: Sequence[str], renamings: Sequence[str]) -> Listed:
        """List the images of the data sets, of `val` and of the `clear` folders, without any test split."""
        sets = read_sets([*data, *filter(None, [val])], clear, renamings)
        names = labels_of([image for found in sets for image in found.images if image.split != "test"])
        by_url, problems = dict[str, Annotated](), list[Problem]()
        for source, found in enumerate(sets[: len(data)]):
            unboxed = _never_labelled(names, found.images)
            for image in found.images:
                by_url.setdefault(image.url, replace(_in_source(image, source), unboxed=unboxed, source=source))
            if tests := sum(image.split == "test" for image in found.images):
                problems.append(Problem(found.url, f"has {tests} images in a test split, which training leaves alone"))
            if unboxed and len(data) > 1:
                problems.append(Problem(found.url, f"labels no {some(unboxed)}, so that is unknown there"))
        if val:
            by_url = {url: image for url, image in by_url.items() if image.split != "val"}
            unboxed = _never_labelled(names, sets[-1].images) if len(data) > 1 else ()
            for image in sets[-1].images:
                by_url.pop(image.url, None)
                by_url[image.url] = replace(image, unboxed=unboxed, split="val", source=ALL_SOURCES)
        own = [_in_source(image, source) for source, found in enumerate(sets[: len(data)]) for image in found.clear]
        threat_free, not_images = clear_images(clear, own)
        images = [image for image in merged(list(by_url.values()), threat_free) if image.split != "test"]
        if why := why_untrainable(images):
            raise InputError(why, data[0])
        omissions = Omissions(
            [problem for found in sets for problem in found.rejected],
            problems=problems + [problem for found in sets for problem in found.problems],
            skipped=[problem for found in sets for problem in found.skipped] + not_images,
        )
        return cls(images, tuple(sorted(labels_of(images), key=str.casefold)), omissions)


def _never_labelled(names: Sequence[str], images: Sequence[Annotated]) -> tuple[str, ...]:
    labelled = {name.casefold() for name in labels_of(images)}
    return tuple(name for name in names if name.casefold() not in labelled)


def _in_source(image: Annotated, source: int) -> Annotated:
    """Return the image with its group's name made unique to its data set."""
    return replace(image, group=image.group and f"{source}/{image.group}")


def why_untrainable(images: Sequence[Annotated]) -> str | None:
    """Return why no detector can be trained on a data set's labels, or None if one can."""
    trained = [image for image in images if image.split not in ("val", "test")]
    labels = [label for image in trained for label, crowd in zip(image.labels, image.crowd) if not crowd]
    if not labels:
        return "has no box to train on, outside any validation or test split"
    return None if alarming(labels) else "has no class to train on but person, which never alarms"


@dataclass(frozen=True)
class Prepared:
    """A decoded image's training example, with what the split and the model's card need to know about it."""

    image: Annotated
    example: Example
    fingerprint: Fingerprint
    simulated: bool
    image_type: str
    readings: Readings
    stats: Any  # the statistics that the lane's out-of-distribution detector learns from


def prepare(
    listed: Listed,
    preprocessor: Preprocessor,
    inspect: Callable[[View, np.ndarray], Any],
    folder: str,
    executor: Executor,
) -> tuple[list[Prepared], list[Problem]]:
    """Write each image as an example in `folder`. Return the prepared images, and a problem for each unreadable one."""
    items = [(storage.join(folder, str(index)), image) for index, image in enumerate(listed.images)]
    work = partial(_prepare_one, listed.classes, preprocessor, inspect)
    done = list(executor.map("Preparing", lambda: work, items, reads=[image.url for image in listed.images]))
    prepared = [outcome for outcome in done if isinstance(outcome, Prepared)]
    if faults := boxed_among_clear([item.image for item in prepared], [item.fingerprint for item in prepared]):
        raise InputError(faults[0].message, faults[0].file)
    return prepared, [outcome for outcome in done if isinstance(outcome, Problem)]


def boxed_among_clear(images: Sequence[Annotated], fingerprints: Sequence[Fingerprint]) -> list[Problem]:
    """Return a problem for each clear image that has the very pixels of one with a box."""
    digests = [fingerprint.digest for fingerprint in fingerprints]
    boxed = {digest: image.url for image, digest in zip(images, digests) if image.labels}
    return [
        Problem(image.url, f"is among the clear images, but is {boxed[digest]}, which has a box")
        for image, digest in zip(images, digests)
        if image.clear and digest in boxed
    ]


def _prepare_one(
    classes: tuple[str, ...],
    preprocessor: Preprocessor,
    inspect: Callable[[View, np.ndarray], Any],
    item: tuple[str, Annotated],
) -> Prepared | Problem:
    url, image = item
    try:
        picture = read_picture(image.url)
    except InputError as error:
        return Problem(image.url, error.cause)
    pixels = picture.pixels
    example = Example.write(url, pixels, image, classes, preprocessor)
    view = preprocessor.view(pixels)
    readings, stats = preprocessor.measure(view, pixels), inspect(view, pixels)
    return Prepared(image, example, Fingerprint.of(pixels), picture.simulated, picture.image_type, readings, stats)
