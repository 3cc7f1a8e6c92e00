"""Checks of an image data set: its contents, unreadable files, near-duplicates, and whether training would take it."""

from collections import Counter, defaultdict
from dataclasses import dataclass

from rayscreen.detection.config import DetectorConfig
from rayscreen.detection.data.duplicates import Fingerprint
from rayscreen.detection.data.preparation import boxed_among_clear, why_untrainable
from rayscreen.detection.data.sets import clear_images
from rayscreen.detection.data.splitting import Grouping
from rayscreen.engine.executor import Executor
from rayscreen.engine.outcomes import Checked, duplicate_problem
from rayscreen.errors import InputError, Problem
from rayscreen.io.annotations.reading import NoAnnotations, read_boxes
from rayscreen.io.annotations.sets import Annotated
from rayscreen.io.images import find_images, is_image, read_picture

_LEAST_TO_SPLIT = 10  # Fewer images are a sample, whose labels are checked before the rest are made.


@dataclass(frozen=True)
class Compared:
    """Decoded images, compared with each other."""

    images: list[Annotated]  # those that could be read
    fingerprints: list[Fingerprint]
    rejected: list[Problem]
    groups: list[list[str]]  # of near-duplicates
    problems: list[Problem]  # one for each group
    grouping: Grouping


def check(data: str, executor: Executor) -> Checked:
    """Return the counts and the problems of a set of images, with or without boxes."""
    try:
        found = read_boxes(data)
    except NoAnnotations as error:
        if error.damaged or not any(map(is_image, find_images([data])[0])):
            raise
        return _check_images(data, list(error.unknown), executor)
    compared = compare(found.images + found.clear, executor)
    images = [image for image in compared.images if not image.clear]
    classes = Counter(label for image in images for label in image.labels)
    faults, rejected = found.faults or _refusals(data, compared), found.rejected + compared.rejected
    return Checked(
        found.format,
        len(images),
        classes.total(),
        {name: classes[name] for name in sorted(classes, key=str.casefold)},
        faults + rejected + found.problems + found.skipped + compared.problems,
        len(rejected),
        len(faults),
        len(found.clear),
        dict(Counter(image.split for image in images if image.split)),
        compared.groups,
    )


def _refusals(data: str, compared: Compared) -> list[Problem]:
    """Return what training would refuse in data whose labels can all be read."""
    used = [at for at, image in enumerate(compared.images) if not image.spoilt and image.split != "test"]
    images, fingerprints = [compared.images[at] for at in used], [compared.fingerprints[at] for at in used]
    if why := why_untrainable(images):
        return [Problem(data, why)]
    try:
        if len(images) >= _LEAST_TO_SPLIT:
            shares = DetectorConfig.validation_share, DetectorConfig.clear_validation_share
            is_all = len(images) == len(compared.images)
            (compared.grouping if is_all else Grouping(images, fingerprints)).split(*shares)
    except InputError as error:
        return [Problem(data, error.cause)]
    return boxed_among_clear(images, fingerprints)


def _check_images(folder: str, unknown: list[Problem], executor: Executor) -> Checked:
    images, skipped = clear_images([folder])
    compared, named = compare(images, executor), {problem.file for problem in unknown}
    problems = compared.rejected + unknown + [problem for problem in skipped if problem.file not in named]
    counts = len(compared.images), 0, dict[str, int]()
    return Checked(
        "images", *counts, problems + compared.problems, len(compared.rejected), near_duplicates=compared.groups
    )


def compare(images: list[Annotated], executor: Executor) -> Compared:
    """Decode images, and find the unreadable ones and the near-duplicates."""
    urls = [image.url for image in images]
    done = list(executor.map("Reading", lambda: _fingerprint, urls, reads=urls))
    read = [image for image, outcome in zip(images, done) if isinstance(outcome, Fingerprint)]
    fingerprints = [outcome for outcome in done if isinstance(outcome, Fingerprint)]
    grouping, members = Grouping(read, fingerprints), defaultdict(list)
    for at, number in enumerate(grouping.duplicates):
        members[number].append(at)
    groups, problems = [], []
    for group in members.values():
        if len(group) > 1:
            groups.append([read[at].url for at in group])
            is_exact = len({fingerprints[at].digest for at in group}) == 1
            problems.append(
                duplicate_problem(groups[-1], is_exact, set(filter(None, (read[at].split for at in group))))
            )
    rejected = [outcome for outcome in done if isinstance(outcome, Problem)]
    return Compared(read, fingerprints, rejected, groups, problems, grouping)


def _fingerprint(url: str) -> Fingerprint | Problem:
    try:
        return Fingerprint.of(read_picture(url).pixels)
    except InputError as error:
        return Problem(url, error.cause)
