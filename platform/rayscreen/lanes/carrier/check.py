"""Checks of a data set of pairs: its contents and its problems."""

from collections import Counter

from rayscreen.detection.check import compare
from rayscreen.engine.executor import Executor
from rayscreen.engine.outcomes import Checked
from rayscreen.errors import Problem
from rayscreen.io import storage
from rayscreen.io.annotations.reading import NoAnnotations, read_boxes
from rayscreen.io.annotations.sets import alarming
from rayscreen.lanes.carrier.photos import any_present
from rayscreen.lanes.carrier.sets import pairs_file, read_pair_set


def check(data: str, executor: Executor) -> Checked | None:
    """Return the counts and the problems of a set of pairs, or None for other data or a folder with threat boxes."""
    if not pairs_file(data, "train") or (storage.is_folder(data) and _has_threat_boxes(data)):
        return None
    found = read_pair_set(data, "train")
    if any_present(found.photos):
        compared = compare([photo.annotated() for photo in found.photos], executor)
        rejected, groups, alike = compared.rejected, compared.groups, compared.problems
    else:
        rejected, groups, alike = [], [], [Problem(found.url, "has no photos; a model can learn from its boxes alone")]
    classes = Counter(name.casefold() for photo in found.photos for name in photo.names)
    people = sum(len(photo.people) for photo in found.photos)
    return Checked(
        found.format,
        len(found.photos),
        classes.total() + people,
        dict(classes.most_common()),
        found.faults + rejected + found.problems + alike,
        len(rejected),
        len(found.faults),
        near_duplicates=groups,
        pairs=sum(int(photo.listed.sum()) for photo in found.photos),
    )


def _has_threat_boxes(folder: str) -> bool:
    """Return whether the folder has boxes of an alarming class. A file of keypoints has boxes, but only of people."""
    try:
        return any(alarming(image.labels) for image in read_boxes(folder).images)
    except NoAnnotations:
        return False
