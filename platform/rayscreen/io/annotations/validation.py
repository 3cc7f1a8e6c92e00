"""One image's annotations, checked against the image and against each other.

A row that cannot be meant costs only itself. Since it may stand for a real threat, its region is ignored. Where its
region is not known, nothing in the image but the other boxes is known either.
"""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace

import numpy as np

from rayscreen import boxes
from rayscreen.errors import Problem
from rayscreen.io import storage
from rayscreen.io.annotations import pairing
from rayscreen.io.annotations.records import Box, Record
from rayscreen.io.annotations.sets import PERSON, Annotated
from rayscreen.io.images import SIDEWAYS_ORIENTATIONS, Header

_FLIPPED = {6: (True, False), 7: (True, True), 8: (False, True)}  # in x and y after swapping them, by EXIF orientation
_IDENTICAL, _AGREEING = 0.99, 0.7  # IoUs of two rows in one file, and of two files' rows for the same object
_SLIPS = _NO_AREA, _INVERTED, _OUTSIDE = "has no area", "has inverted corners", "lies wholly outside the image"
_LEAST_ELONGATION = 1.2  # of an oriented box that has a long axis


@dataclass
class Validated:
    """An image with its usable boxes, and an account of the other rows."""

    image: Annotated
    problems: list[Problem] = field(default_factory=list)
    flaws: list[Problem] = field(default_factory=list)  # one for each row that cannot be meant
    slips: int = 0  # how many of those a slip of the hand would explain


def validated(url: str, header: Header, records: Sequence[Record], oriented: bool) -> Validated:
    """Return an image with the boxes of its records, of which the first is in the data set's main format.

    `oriented` says that the data set's boxes are turned to fit their objects, so that an upright one has an angle too.
    """
    first, problems, flaws = records[0], list[Problem](), list[Problem]()
    rows = [(first, box) for box in _placed(first, header, oriented, problems)]
    for other in records[1:]:
        rows = _reconciled(rows, first, other, _placed(other, header, oriented, problems), problems)
    judged = _judged([box for _, box in rows], header)
    good, ignored = [box for box in judged if box and not box.flaw], []
    for (record, _), box in zip(rows, judged):
        if box and box.flaw:
            is_known = min(box.xyxy[2] - box.xyxy[0], box.xyxy[3] - box.xyxy[1]) >= 1
            ignored.append(box.xyxy if is_known else (0, 0, header.width, header.height))
            outcome = "its region is ignored" if is_known else "none of that image counts as background"
            what = ", ".join(filter(None, [box.row, box.label and f"the {box.label} of {storage.name(url)},"]))
            problem = Problem(record.file, f"{what} {box.flaw}; {outcome}")
            (flaws if record.format == first.format else problems).append(problem)
    if is_unboxed := bool(first.marks) and not rows:
        problems.append(Problem(first.file, f"has only points or tags for {storage.name(url)}, and no box; left out"))
    image = Annotated(
        url,
        pairing.stem(url) if first.id is None else first.id,
        header.height,
        header.width,
        np.array([box.xyxy for box in good], float).reshape(-1, 4),
        tuple(box.label for box in good),
        np.array([box.crowd for box in good], bool),
        np.array([box.angle for box in good], float),
        np.array(list(dict.fromkeys(ignored)), float).reshape(-1, 4),
        first.categories,
        spoilt=is_unboxed or (bool(ignored) and not good),
    )
    return Validated(image, problems, flaws, sum(box.flaw in _SLIPS for box in judged if box))


def _placed(record: Record, header: Header, oriented: bool, problems: list[Problem]) -> list[Box]:
    """Return a record's boxes in the pixels of the upright image, with the angles that their corners give."""
    matrix = _to_pixels(record, header, problems)
    if matrix is None and not (oriented and any(box.corners for box in record.boxes)):
        return record.boxes
    linear, offset = (np.eye(2), np.zeros(2)) if matrix is None else (matrix[:, :2], matrix[:, 2])
    ends = np.array([box.xyxy for box in record.boxes], float).reshape(-1, 2, 2) @ linear.T + offset
    ends = np.where(linear.sum(axis=1) < 0, ends[:, ::-1], ends)  # A flip exchanges a box's two edges.
    return [
        replace(box, xyxy=tuple(xyxy), angle=_angle(box, linear, oriented))
        for box, xyxy in zip(record.boxes, ends.reshape(-1, 4).tolist())
    ]


def _angle(box: Box, linear: np.ndarray, oriented: bool) -> float:
    if box.angle == box.angle:  # It is stated, and so is not NaN.
        axis = linear @ [np.cos(np.radians(box.angle)), np.sin(np.radians(box.angle))]
    elif oriented and box.corners:
        first, second, third, fourth = np.array(box.corners) @ linear.T
        short, axis = sorted([second - first + third - fourth, fourth - first + third - second], key=np.linalg.norm)
        if np.linalg.norm(axis) < _LEAST_ELONGATION * np.linalg.norm(short):
            return np.nan
    else:
        return np.nan
    return round(float(np.degrees(np.arctan2(axis[1], axis[0]))), 6) % 180


def _to_pixels(record: Record, header: Header, problems: list[Problem]) -> np.ndarray | None:
    """Return the (2, 3) affine matrix from a record's coordinates to the upright image's, or None if they are one."""
    size = np.array([header.width, header.height], float)
    if record.relative:
        return np.column_stack([np.diag(size), (0, 0)])
    if record.size in (None, (header.height, header.width)):
        return None
    claimed = np.array(record.size)[::-1]
    if header.orientation in SIDEWAYS_ORIENTATIONS and (claimed == size[::-1]).all():  # as a tool showed it
        flipped = np.array(_FLIPPED.get(header.orientation, (False, False)))
        return np.column_stack([np.where(flipped, -1, 1)[:, None] * np.eye(2)[::-1], flipped * size])
    scale = size / claimed
    fits = all(box.xyxy[2] <= claimed[0] + 1 and box.xyxy[3] <= claimed[1] + 1 for box in record.boxes)
    was_resized = fits and abs(scale[0] / scale[1] - 1) < 0.02
    claim = f"is for {claimed[0]:g} x {claimed[1]:g} pixels, but {record.image} has {header.width} x {header.height}"
    outcome = "scaled, as for an image that was resized" if was_resized else "taken as they are"
    problems.append(Problem(record.file, f"{claim}; its boxes are {outcome}"))
    return np.column_stack([np.diag(scale), (0, 0)]) if was_resized else None


def _reconciled(
    rows: list[tuple[Record, Box]], first: Record, other: Record, added: list[Box], problems: list[Problem]
) -> list[tuple[Record, Box]]:
    """Return an image's rows with those of another file. A box that only one of them has gets a flaw.

    A file is no witness for a class that it does not list, as COCO's file of keypoints lists only people. The main
    format's boxes stand, whatever a file in another format says.
    """
    mine, theirs = ([box.label.casefold() for box in side] for side in ([box for _, box in rows], added))
    agree = boxes.iou(_array([box for _, box in rows])[:, None], _array(added)) >= _AGREEING
    same_class = np.array([[a == b for b in theirs] for a in mine], bool).reshape(agree.shape)
    is_peer = other.format == first.format
    if is_peer:
        agree &= same_class
    elif (agree.any(axis=0) & ~(agree & same_class).any(axis=0)).any():
        problems.append(Problem(other.file, f"names other classes than {first.file}, which is followed"))

    def disputed(box: Box, witness: Record) -> Box:
        known = {name.casefold() for name in witness.categories.values()}
        if box.flaw or (is_peer and known and box.label.casefold() not in known):
            return box
        return replace(box, flaw=f"contradicts {witness.file}, which has no such box; keep or name one of the two")

    kept = [
        (record, box if seen or not is_peer else disputed(box, other))
        for (record, box), seen in zip(rows, agree.any(axis=1))
    ]
    return kept + [(other, disputed(box, first)) for box, seen in zip(added, agree.any(axis=0)) if not seen]


def _array(listed: Sequence[Box]) -> np.ndarray:
    return np.array([box.xyxy for box in listed], float).reshape(-1, 4)


def _judged(listed: list[Box], header: Header) -> list[Box | None]:
    """Return each box clipped to the image and with any flaw, or None for a repeat of an earlier one."""
    clipped = [_clipped(box, header) for box in listed]
    judged: list[Box | None] = list(clipped)
    if len(listed) < 2:
        return judged
    xyxy = _array(clipped)
    for later, earlier in np.argwhere(np.tril(boxes.iou(xyxy[:, None], xyxy) > _IDENTICAL, -1)).tolist():
        a, b = clipped[later], clipped[earlier]
        if a.flaw or b.flaw or a.crowd != b.crowd or not (judged[later] and judged[earlier]):
            continue
        if a.label.casefold() == b.label.casefold():
            judged[later] = None
        elif PERSON not in (a.label.casefold(), b.label.casefold()):  # A person and a gun can both fill a close-up.
            judged[later] = replace(a, flaw=f"is also labelled {b.label}")
            judged[earlier] = replace(b, flaw=f"is also labelled {a.label}")
    return judged


def _clipped(box: Box, header: Header) -> Box:
    left, top, right, bottom = box.xyxy
    if not box.flaw and 0 <= left <= right - 1 <= header.width - 1 and 0 <= top <= bottom - 1 <= header.height - 1:
        return box
    x1, x2 = sorted(min(max(x, 0), header.width) for x in (left, right))
    y1, y2 = sorted(min(max(y, 0), header.height) for y in (top, bottom))
    width, height, flaw = right - left, bottom - top, ""
    if min(width, height) <= 0:
        flaw = _NO_AREA if width * height == 0 else _INVERTED
    elif min(width, height) < 0.999:
        flaw = "is under a pixel wide or high" + (", as if it were given in shares" if max(box.xyxy) <= 2 else "")
    elif (outside := 1 - (x2 - x1) * (y2 - y1) / (width * height)) > 0.5:
        flaw = _OUTSIDE if outside == 1 else f"lies {outside:.0%} outside the image"
    return replace(box, xyxy=(x1, y1, x2, y2), flaw=box.flaw or flaw)
