"""Screening images, with pictures and tables on request."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from functools import partial
from itertools import repeat

from rayscreen.boxes import Detections
from rayscreen.detection.bags import joined
from rayscreen.detection.screener import DetectionScreener
from rayscreen.engine.executor import Executor
from rayscreen.engine.screening import Screening
from rayscreen.errors import Problem
from rayscreen.io import storage
from rayscreen.io.annotations import pairing
from rayscreen.io.annotations.predictions import write_predictions
from rayscreen.io.annotations.records import Categories
from rayscreen.io.discovery import GROUPS
from rayscreen.io.groups import Groups
from rayscreen.io.images import FINDINGS, KIND, find_images, write_image
from rayscreen.io.tables import write_table
from rayscreen.screening.results import Result
from rayscreen.screening.screener import Screener

_CORNERS = ("x1", "y1", "x2", "y2")
_COLUMNS = ("input", "decision", "reason", "label", "score", *_CORNERS)
_CARRIER_COLUMNS = (*(f"person_{corner}" for corner in _CORNERS), "carrier_score")


class ImageScreening(Screening):
    """Screens images. A .csv file gets a table of findings, and a .json file COCO results."""

    suffixes = (".jsonl", ".csv", ".json")
    kind = KIND  # of its inputs
    further_columns: tuple[str, ...] = ()  # of the table, each a field of the findings
    screener: DetectionScreener

    def __init__(
        self,
        screener: Screener,
        inputs: Sequence[str],
        out: str | None,
        overwrite: bool,
        *,
        pictures: str | None = None,
    ) -> None:
        self.bags, self._missing = dict[str, str](), dict[str, str]()  # by image, and by bag
        super().__init__(screener, inputs, out, overwrite)
        self.draw_into(pictures)
        self.found: list[tuple[Detections, bool]] = []  # in each image, with whether it is inconclusive

    def find(self, inputs: Sequence[str]) -> tuple[list[str], list[Problem]]:
        images, skipped = find_images(inputs, kind=self.kind)
        for folder in _folders_with_groups(inputs) if self.screener.has_views else ():
            groups = Groups.read(folder, [image for image in images if image.startswith(storage.join(folder, ""))])
            self.bags |= {image: stated.bag for image, stated in groups.stated.items() if stated.bag}
            self._missing |= groups.missing
            skipped += groups.problems if groups.missing else []
        return images, skipped

    def items(self, results: Iterator[Result]) -> Iterator[Result]:
        """Yield each image's result, but for the views of a bag only one, after the last of them."""
        counts, views = Counter(self.bags.get(image) for image in self.inputs), defaultdict[str, list[Result]](list)
        for result in results:
            if (bag := self.bags.get(result.input)) is None:
                yield result
                continue
            views[bag].append(result)
            if len(views[bag]) == counts[bag]:
                yield joined(bag, views.pop(bag), self._missing.get(bag))

    def results(self, executor: Executor) -> Iterator[Result]:
        wants_detections = self.out is not None and storage.suffix(self.out) == ".json"
        if not (wants_detections or self.picture_folder):
            yield from super().results(executor)
            return
        screener, urls = self.screener, [storage.absolute(given) for given in self.inputs]
        reads, writes = [screener.model.card_url, *urls], [storage.parent(url) for url in self.pictures[:1] if url]
        work, items = partial(screen_image, screener), list(zip(urls, self.pictures))
        done = executor.map("Screening", lambda: work, items, reads=reads, writes=writes, gpu=screener.gpu)
        for result, found in done:
            if wants_detections:
                self.found.append((found, result.decision == "inconclusive"))
            yield result

    def write(self, out: str, results: list[Result]) -> None:
        """Write JSON lines, a CSV table or COCO results, as the suffix of `out` says."""
        if storage.suffix(out) == ".jsonl":
            super().write(out, results)
        elif storage.suffix(out) == ".csv":
            columns = _COLUMNS + (_CARRIER_COLUMNS if self.screener.finds_carriers else ()) + self.further_columns
            write_table(out, columns, (list(map(row.get, columns)) for result in results for row in _rows(result)))
        else:
            names, (found, doubted) = self.screener.classes, zip(*self.found)
            categories: Categories = dict(enumerate(names, start=1))
            images = zip(map(pairing.stem, self.inputs), self.inputs, found, doubted, repeat(categories))
            write_predictions(out, images, names)


def _folders_with_groups(inputs: Sequence[str]) -> Iterator[str]:
    """Yield each folder at or below the inputs that has a table of groups, the outer ones first."""
    for given in filter(storage.is_folder, inputs):
        yield from (folder for folder, files in storage.walk(given) if GROUPS in files)


def screen_image(screener: DetectionScreener, item: tuple[str, str | None]) -> tuple[Result, Detections]:
    """Screen the image at a URL, write its picture if a URL is given for that, and return its detections too."""
    url, picture = item
    (prediction,) = screener.detect([url])
    result = screener.run(prediction, url)
    if picture and prediction.picture:
        write_image(picture, screener.drawn(prediction.picture.pixels, result), FINDINGS)
    return result, prediction.found


def _rows(result: Result) -> Iterator[dict[str, object]]:
    for row in result.rows():
        corners = dict(zip(_CORNERS, row.get("box") or ())) | dict(zip(_CARRIER_COLUMNS, row.get("person_box") or ()))
        yield row | corners | {"input": row.get("view", result.input)}
