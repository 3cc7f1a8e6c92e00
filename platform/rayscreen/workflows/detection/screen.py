"""Screening images, with pictures and tables on request."""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import partial

from rayscreen.annotations import pairing
from rayscreen.annotations.predictions import write_predictions
from rayscreen.boxes import Detections
from rayscreen.detection.pictures import draw
from rayscreen.detection.screener import DetectionScreener
from rayscreen.io import storage
from rayscreen.io.errors import InputError
from rayscreen.io.images import find_images, write_image
from rayscreen.io.tables import write_table
from rayscreen.results import Result
from rayscreen.screener import Screener
from rayscreen.workflows.batches import FEW_IMAGES, run_each
from rayscreen.workflows.screening import Screening

_PICTURE = ".screened.jpg"
_CORNERS = ("x1", "y1", "x2", "y2")
_COLUMNS = ("input", "decision", "reason", "label", "score", *_CORNERS)
_CARRIER_COLUMNS = (*(f"person_{corner}" for corner in _CORNERS), "carrier_score")


class ImageScreening(Screening):
    def __init__(self, screener: Screener, inputs: Sequence[str], out: str | None, pictures: str | None) -> None:
        assert isinstance(screener, DetectionScreener)
        super().__init__(screener, out)
        self.screener, self.images = screener, find_images(inputs)
        if pictures:
            storage.refuse_file(pictures)
        if out and storage.exists(out) and not _is_output(out):
            raise InputError("holds something other than results, which would be lost; write to another file", out)
        self.pictures = _picture_urls(self.images, pictures) if pictures else [None] * len(self.images)
        self.found: list[Detections] = []

    def results(self) -> Iterator[Result]:
        items = list(zip(map(storage.absolute, self.images), self.pictures))
        screener = self.screener
        reads = [screener.model.card_url, *self.images]
        writes = [storage.parent(picture) for picture in self.pictures[:1] if picture]
        work = partial(_screen_one, screener)
        done = run_each("Screening", lambda: work, items, FEW_IMAGES, reads=reads, writes=writes, gpu=screener.gpu)
        for (result, found), given in zip(done, self.images):
            self.found += [found] if self.out and storage.suffix(self.out) == ".json" else []
            yield replace(result, input=given)

    def write(self, out: str, results: list[Result]) -> None:
        if storage.suffix(out) == ".jsonl":
            super().write(out, results)
        elif storage.suffix(out) == ".csv":
            columns = _COLUMNS + _CARRIER_COLUMNS * ("people" in self.screener.model.card.preprocessing)
            write_table(out, columns, (row[: len(columns)] for result in results for row in _rows(result)))
        else:
            names = self.screener.classes
            images = zip(map(pairing.stem, self.images), self.images, self.found)
            write_predictions(out, images, names, dict(enumerate(names, start=1)))
            self.notices.append(f"{out} lists detections, for `score`. An image that it lacks is not thereby clear.")


def _screen_one(screener: DetectionScreener, item: tuple[str, str | None]) -> tuple[Result, Detections]:
    url, picture = item
    (sighting,) = screener.detect([url])
    (result,) = screener.decide([sighting])
    if picture and sighting.picture:
        write_image(picture, draw(sighting.picture.pixels, result.findings))
    return result, sighting.found


def _picture_urls(images: Sequence[str], folder: str) -> list[str | None]:
    taken, urls = Counter[str](), list[str | None]()
    for stem in map(pairing.stem, images):
        while taken[stem.casefold()]:
            taken[stem.casefold()] += 1
            stem = f"{stem}-{taken[stem.casefold()]}"
        taken[stem.casefold()] = 1
        urls.append(storage.join(storage.absolute(folder), stem + _PICTURE))
    return urls


def _is_output(url: str) -> bool:
    start = storage.read_range(url, 0, 64)
    return not start or start.startswith((b'{"input"', b"input,decision", b'[{"image_id"', b"[]"))


def _rows(result: Result) -> Iterator[list[object]]:
    for finding in result.to_json()["findings"] or [{}]:
        found = [finding.get("label"), finding.get("score"), *(finding.get("box") or [None] * 4)]
        carrier = [*(finding.get("person_box") or [None] * 4), finding.get("carrier_score")]
        yield [result.input, result.decision, result.reason, *found, *carrier]
