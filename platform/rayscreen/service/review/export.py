"""Resolved cases as a training set: false alarms as clear images, and confirmed findings as labels."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from rayscreen.engine.labelling import claim_data_set
from rayscreen.errors import require
from rayscreen.io import storage
from rayscreen.io.annotations.sets import Annotated
from rayscreen.io.annotations.writing import WRITERS
from rayscreen.io.discovery import GROUPS
from rayscreen.io.groups import MODEL_LABELLED
from rayscreen.io.images import read_header
from rayscreen.io.tables import write_rows
from rayscreen.service.audit import Record
from rayscreen.service.review.store import Case, ReviewStore

_CLEAR = "clear"  # the subfolder that training takes for threat-free images
_WRITER = WRITERS["coco"]


@dataclass(frozen=True)
class Exported:
    """What `export_cases` wrote."""

    lanes: dict[str, dict[str, int]]  # for each lane's subfolder, its numbers of `clear` and `labelled` images
    left_out: dict[str, int]  # how many alarmed images were left out for each reason

    def lines(self) -> list[str]:
        """Return what was written and what was left out, in sentences."""
        written = [
            f"{lane} has {counts['clear']} clear and {counts['labelled']} labelled images."
            for lane, counts in self.lanes.items()
        ]
        return written + [f"{count} left out: {why}." for why, count in self.left_out.items()]


class _Example(NamedTuple):
    url: str  # of the kept image
    name: str
    case: Case
    result: Record
    findings: list[Record]  # none in a false alarm


def export_cases(store: ReviewStore, out: str) -> Exported:
    """Write a data set for each lane into a new folder."""
    why = "images are removed when their case is resolved, so there is nothing to export"
    require(store.retention_days > 0, f"no retention period is set: {why}. Serve with --retention-days")
    left_out, by_file = Counter[str](), defaultdict[tuple[str, str], list[_Example]](list)
    for example in _examples(store, left_out):
        by_file[example.result["lane"], example.result["sha256"]].append(example)
    lanes = defaultdict[str, list[_Example]](list)
    for (lane, _), copies in by_file.items():
        if len({bool(example.findings) for example in copies}) > 1:
            left_out["the same file has had both verdicts"] += len(copies)
        else:
            lanes[lane].append(copies[-1])
    causes = "".join(f"; {count} left out: {why}" for why, count in left_out.items())
    require(bool(lanes), f"no resolved alarm has an image to train on{causes}")
    with claim_data_set(out):
        storage.make_private(out)
        return Exported({lane: _write(storage.join(out, lane), own) for lane, own in lanes.items()}, dict(left_out))


def _examples(store: ReviewStore, left_out: Counter[str]) -> Iterator[_Example]:
    """Yield the alarmed images that a verdict labels, oldest first, and count the others."""
    cases, days = filter(None, map(store.case, store.images.request_ids())), store.retention_days
    for case in sorted(cases, key=lambda case: case.id):
        if not (case.verdict and case.keeps_images(days)):
            continue
        for index, url in sorted(store.images.urls(case.request_id).items()):
            if (result := case.record["results"][index])["decision"] != "alarm":
                continue
            is_threat = case.verdict["verdict"] == "threat"
            findings = _confirmed(case.record["results"], case.verdict, index) if is_threat else []
            if case.verdict["verdict"] == "rescreened":
                left_out["a new scan says nothing of what the image holds"] += 1
            elif result["reason"]:
                left_out["the image could not be screened properly"] += 1
            elif is_threat and not findings:
                left_out["the verdict does not say that the threat is in this image"] += 1
            else:
                yield _Example(url, f"{case.request_id}-{storage.name(url)}", case, result, findings)


def _confirmed(results: Sequence[Record], verdict: Record, index: int) -> list[Record]:
    """Return a result's confirmed findings. A verdict that names none means all, if only this part was stopped."""
    findings = results[index]["findings"]
    if verdict["confirmed"] is not None:
        return [finding for at, finding in enumerate(findings) if [index, at] in verdict["confirmed"]]
    return findings if sum(result["decision"] != "clear" for result in results) == 1 else []


def _write(folder: str, examples: Sequence[_Example]) -> dict[str, int]:
    images, rows = [], []
    for example in examples:
        path = storage.join(_WRITER.images if example.findings else _CLEAR, example.name)
        storage.write(url := storage.join(folder, path), storage.read_bytes(example.url), private=True, durable=False)
        row = {"image": path, "group": example.case.request_id, "source": example.case.record["source"]}
        if example.findings:
            header, xyxy = read_header(example.url), np.array([finding["box"] for finding in example.findings])
            image = Annotated(url, storage.stem(url), header.height, header.width, xyxy)
            images.append(replace(image, labels=tuple(finding["label"] for finding in example.findings)))
            rows.append(row | {MODEL_LABELLED: example.result["model"]["id"]})
    if images:
        names = sorted({label for image in images for label in image.labels})
        _WRITER.write(folder, images, names, "Model-labelled boxes, which operators confirmed.")
        write_rows(storage.join(folder, GROUPS), rows, ("image", "group"))
    return {"clear": len(examples) - len(images), "labelled": len(images)}
