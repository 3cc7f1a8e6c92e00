"""Pre-labelling images with a detector, as a data set for people to correct."""

from functools import partial
from typing import NamedTuple

import numpy as np

from rayscreen.detection.data.duplicates import near_duplicates, thumbnail
from rayscreen.detection.screener import DetectionScreener
from rayscreen.engine.executor import Executor
from rayscreen.engine.labelling import PreLabelled, claim_data_set, teaching_order, uncertainty
from rayscreen.engine.outcomes import Omissions
from rayscreen.errors import InputError, Problem, printable, require, some
from rayscreen.io import storage
from rayscreen.io.annotations.pairing import unique_stems
from rayscreen.io.annotations.sets import Annotated
from rayscreen.io.annotations.writing import WRITERS
from rayscreen.io.discovery import GROUPS
from rayscreen.io.groups import MODEL_LABELLED, Groups, Stated
from rayscreen.io.images import find_images, plain_copy
from rayscreen.io.tables import write_rows

_LIKELY = 0.5  # the score from which a class that never alarms gets a box


class _Labelled(NamedTuple):
    image: Annotated  # at the URL of its copy
    uncertainty: float
    thumbnail: np.ndarray


def label(screener: DetectionScreener, data: str, out: str, executor: Executor, *, format: str = "coco") -> PreLabelled:
    """Write copies of the images with the boxes that alarm, and a table that marks and ranks them."""
    require(format in WRITERS, f"--format is one of {', '.join(WRITERS)}, not {format!r}")
    (urls, skipped), writer = find_images([root := storage.absolute(data)], doubtful=False), WRITERS[format]
    groups, card = Groups.read(root, urls) if storage.is_folder(root) else Groups(), screener.model.card
    with claim_data_set(out):
        work = partial(_label_one, screener, storage.join(storage.absolute(out), writer.images))
        items = list(zip(urls, map(printable, unique_stems(urls))))
        reads = [screener.model.card_url, *urls]
        done = list(executor.map("Labelling", lambda: work, items, reads=reads, writes=[out], gpu=screener.gpu))
        rejected = [outcome for outcome in done if isinstance(outcome, Problem)]
        good = [(url, outcome) for url, outcome in zip(urls, done) if isinstance(outcome, _Labelled)]
        if not good:
            raise InputError(f"has no image that can be read: {some(rejected, 3)}", data)
        alike = near_duplicates(np.array([outcome.thumbnail for _, outcome in good]))
        good = [good[at] for at in teaching_order(np.array([outcome.uncertainty for _, outcome in good]), alike)]
        rows = []
        for rank, (url, outcome) in enumerate(good, start=1):
            stated = groups.stated.get(url, Stated())
            own = {"group": stated.group, "bag": stated.bag and stated.bag.removeprefix(root).strip("/")}
            row = {"image": storage.name(outcome.image.url), **stated.traits, MODEL_LABELLED: card.id, "rank": rank}
            rows.append(row | {column: cell for column, cell in own.items() if cell})
        write_rows(storage.join(out, GROUPS), rows, ("image", "rank"))
        images = [outcome.image for _, outcome in good]
        writer.write(out, images, screener.classes, f"Model-labelled by {card.id}.")
    omissions = Omissions(rejected, problems=groups.problems, skipped=skipped)
    return PreLabelled([url for url, _ in good], sum(len(image.labels) for image in images), omissions)


def _label_one(screener: DetectionScreener, folder: str, item: tuple[str, str]) -> _Labelled | Problem:
    (prediction,), stem = screener.detect([item[0]]), item[1]
    if prediction.picture is None:
        return Problem(item[0], prediction.inconclusive_reason or "")
    found, pixels = prediction.found, prediction.picture.pixels
    alarms = np.isin(screener.classes, screener.point.alarm_classes)[found.classes]
    kept = found.join([screener.alarms(found), found[~alarms & (found.scores >= _LIKELY)]])
    suffix, data = plain_copy(item[0], prediction.picture)
    storage.write(url := storage.join(folder, stem + suffix), data, private=True, durable=False)
    labels = tuple(screener.classes[kind] for kind in kept.classes)
    image = Annotated(url, stem, pixels.shape[0], pixels.shape[1], kept.xyxy, labels)
    return _Labelled(image, uncertainty(found.scores[alarms], bool(prediction.inconclusive_reason)), thumbnail(pixels))
