"""Read a data set: pair its annotations with its images, and account for what does not fit."""

import posixpath
import re
from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import replace

from rayscreen.errors import InputError, Problem, some
from rayscreen.io import storage
from rayscreen.io.annotations import foreign, formats, pairing, yolo
from rayscreen.io.annotations.layout import SPLITS, Layout
from rayscreen.io.annotations.records import Categories, Record, Records
from rayscreen.io.annotations.sets import Annotated, BoxSet
from rayscreen.io.annotations.validation import validated
from rayscreen.io.groups import Groups
from rayscreen.io.images import Header, read_header

MAX_BOXES = 2000  # in one image
_MOST_SLIPS = 10  # of the hand. More suggest that the coordinates mean something else, in the good rows too.
_ACCOUNTED_SUFFIXES = (*formats.SUFFIXES, *yolo.YAML_SUFFIXES, ".names", ".labels", ".cache")
_CLEAR_FOLDER = re.compile(r"/clear([_-](train|val|valid|test))?/", re.IGNORECASE)
_THREAT_FREE = re.compile(r"(?<![a-z])(clear|negative|background)", re.IGNORECASE)

type _Paired = dict[str, list[Record]]  # by image, with the main format's record first


class NoAnnotations(InputError):
    """Raised when a path holds no readable box annotations."""

    damaged = False  # there are files of annotations, but none could be read
    unknown: tuple[Problem, ...] = ()  # the files that only may be annotations


def read_boxes(data: str, skip: Sequence[str] = ()) -> BoxSet:
    """Read a data set of images with boxes from a folder, a YOLO YAML file, or one file of annotations.

    Images under the folders in `skip` are not expected to have annotations.
    """
    layout, spared = _layout(data), tuple(storage.join(storage.absolute(folder), "") for folder in skip)
    index = pairing.Images([*layout.images, *sorted(layout.unlisted)])
    found = formats.read_files(layout.files, index.by_stem, layout.describe)
    if not found.records and not layout.is_one_file:
        found.add(formats.read_files(layout.files_beside(), index.by_stem, layout.describe))
    if not (found.records or found.faults):
        raise _nothing_read(data, found)
    main = _main_format(found.records)
    paired = _pair(found, index, layout, main)
    rest = [] if layout.is_one_file else [image for image in layout.images if not image.startswith(spared)]
    clear = _add_unannotated([image for image in rest if image not in paired], paired, found, layout, main)
    _drop_unlabelled_files(paired, found, layout)
    groups, images = Groups.read(layout.root, layout.images), _validate(paired, found, layout)
    labels = sorted({label for image in images for label in image.labels}, key=str.casefold)
    numbered: Categories = dict(enumerate(labels, start=1))  # for the formats that give classes no ids
    skipped = [problem for problem in layout.skipped if storage.suffix(problem.file) not in _ACCOUNTED_SUFFIXES]
    return BoxSet(
        data,
        main,
        [replace(image.as_in(groups), categories=image.categories or numbered) for image in images],
        [image.as_in(groups) for image in clear],
        found.foreign + layout.problems + groups.problems + found.problems,
        found.rejected,
        list(dict.fromkeys(found.faults)),
        [problem for problem in found.unknown + skipped if not problem.file.startswith(spared)],
    )


def has_boxes(data: str) -> bool:
    """Return whether there are annotations of boxes at this place, in a format that is read or in another."""
    try:
        read_boxes(data)
    except NoAnnotations as error:
        return error.damaged
    return True


def _layout(data: str) -> Layout:
    if not storage.exists(data):
        raise InputError("no such file or folder", data)
    url = storage.absolute(data).rstrip("/")
    if not storage.is_folder(data) and storage.suffix(url) not in (".json", ".xml", *yolo.YAML_SUFFIXES):
        cause = foreign.described(url) or "is not a folder, a YOLO YAML file, or a .json or .xml file of annotations"
        raise NoAnnotations(cause, data)
    return Layout.of(url)


def _nothing_read(data: str, found: Records) -> NoAnnotations:
    causes = found.foreign + found.rejected
    names = ", ".join(formats.FORMATS.values())
    error = NoAnnotations(
        f"holds no annotations in any of the formats {names}{': ' if causes else ''}{some(causes, 3)}", data
    )
    error.damaged, error.unknown = bool(causes), tuple(found.unknown)
    return error


def _main_format(records: list[Record]) -> str:
    """Return the format that has boxes for the most images. Of equals, the earlier in `FORMATS` wins."""
    boxed = {(record.format, pairing.stem(record.image)) for record in records if record.boxes and not record.fault}
    counts, present = Counter(name for name, _ in boxed), {record.format for record in records}
    return max(formats.FORMATS, key=lambda name: (counts[name], name in present))


def _pair(found: Records, images: pairing.Images, layout: Layout, main: str) -> _Paired:
    paired: _Paired = defaultdict(list)
    for record in sorted(found.records, key=lambda record: record.format != main):
        try:
            image = images.meant(record.image, record.file, layout.root, record.subset)
        except InputError as error:
            found.problems.append(Problem(record.file, f"{error.cause}; left out"))
            continue
        if image is None:
            found.problems.append(Problem(record.file, f"has no image named {record.image}; left out"))
        elif not (record.fault and paired[image]):
            paired[image].append(record)
    for image, records in paired.items():
        # A file that lies where the layout has it is the image's own, and a namesake elsewhere has lost its image.
        if len(records) > 1 and any(_is_own(record, image, images) for record in records):
            strays = [record for record in records if _is_stray(record, records[0], image, images)]
            found.problems += [Problem(record.file, "has no image of its own; left out") for record in strays]
            paired[image] = [record for record in records if record not in strays] or records
    if unlisted := sorted(layout.unlisted.intersection(paired)):
        message = f"{len(unlisted)} images with labels are in none of the YAML file's splits; left out"
        found.problems.append(Problem(layout.root, f"{message}: {some(unlisted, 3)}"))
    return {image: records for image, records in paired.items() if image not in layout.unlisted}


def _is_own(record: Record, image: str, images: pairing.Images) -> bool:
    return record.format == "yolo" and image in images.in_place(record.image, record.file)


def _is_stray(record: Record, first: Record, image: str, images: pairing.Images) -> bool:
    return record.format == first.format == "yolo" and not _is_own(record, image, images)


def _add_unannotated(images: list[str], paired: _Paired, found: Records, layout: Layout, main: str) -> list[Annotated]:
    """Return the images in folders of clear ones, and report the others. Add those that YOLO takes for background.

    That needs label files elsewhere in the image's split, or else its folder. An image is never background if its
    own file could not be used, or if a file for many images could not be read.
    """

    def part(image: str) -> str:
        return layout.splits.get(image) or posixpath.dirname(image)

    used = {record.file for records in paired.values() for record in records}
    files = [record.file for record in found.records]
    files += [problem.file for problem in found.rejected + found.foreign + found.unknown]
    failed = {pairing.stem(storage.stem(file)) for file in files if file not in used}
    labelled = {part(image): records[0] for image, records in paired.items() if records[0].format == "yolo"}
    stems = set(map(pairing.stem, layout.images))
    has_unread = any(
        pairing.stem(storage.stem(problem.file)) not in stems for problem in found.rejected + found.foreign
    )
    clear, unlabelled = [], defaultdict[str, list[str]](list)
    for image in images:
        if pairing.stem(image) in failed:
            found.problems.append(Problem(image, "has no usable annotations; left out"))
        elif _CLEAR_FOLDER.match(image.removeprefix(layout.root)):
            clear.append(Annotated.clear_at(image, pairing.split_of_folder(image, layout.root)))
        elif main != "yolo" or has_unread:
            found.problems.append(Problem(image, "has no annotations; left out"))
        elif like := labelled.get(part(image)):
            found.problems.append(Problem(image, "has no label file; taken to hold no object, as YOLO does"))
            paired[image] = [Record(main, image, image, [], categories=like.categories)]
        else:
            unlabelled[part(image)].append(image)
    for name, members in unlabelled.items():
        found.problems.append(_unlabelled(f"the split `{name}`" if name in SPLITS else name, len(members)))
    return clear


def _drop_unlabelled_files(paired: _Paired, found: Records, layout: Layout) -> None:
    """Leave out what only a COCO file with no annotation lists, as a test split is published, if others have some."""
    listed = [record for records in paired.values() for record in records]
    boxed = {record.file for record in listed if record.boxes}
    empty = {record.file for record in listed if record.format == "coco" and record.file not in boxed}
    empty = {file for file in empty if not _THREAT_FREE.search(file.removeprefix(layout.root))}
    counts = Counter[str]()
    for image, records in list(paired.items()) if boxed and empty else ():
        paired[image] = [record for record in records if record.file not in empty]
        if not paired[image]:
            counts[records[0].file] += 1
            del paired[image]
    found.problems += [_unlabelled(file, count) for file, count in counts.items()]


def _unlabelled(where: str, count: int) -> Problem:
    return Problem(where, f"has no label for any of its {count} images; left out. Give threat-free ones as --clear")


def _validate(paired: _Paired, found: Records, layout: Layout) -> list[Annotated]:
    """Return the images with their checked boxes and their splits. All that is wrong is added to `found`."""
    oriented = any(box.is_turned for record in found.records for box in record.boxes)
    spelling: dict[str, str] = {}
    images, flaws, slips = [], list[Problem](), 0
    for (url, records), header in zip(
        paired.items(), storage.each(_header, paired, layout.root, "Reading image sizes")
    ):
        found.faults += [Problem(record.file, record.fault) for record in records if record.fault]
        if (count := max(len(record.boxes) for record in records)) > MAX_BOXES:
            header = Problem(records[0].file, f"has {count:,} boxes for one image, over the limit of {MAX_BOXES:,}")
        if isinstance(header, Problem):
            found.rejected.append(header)
            continue
        checked = validated(url, header, records, oriented)
        labels = tuple(spelling.setdefault(label.casefold(), label) for label in checked.image.labels)
        images.append(replace(checked.image, labels=labels, split=_split(url, records, layout)))
        found.problems += checked.flaws + checked.problems
        flaws += checked.flaws
        slips += checked.slips
    good = sum(len(image.labels) for image in images)
    if not found.faults and len(flaws) - (slips if good and slips <= _MOST_SLIPS else 0) > good:
        message = f"most of its rows cannot be meant, {len(flaws)} of {len(flaws) + good}, such as {flaws[0]}"
        found.faults.append(Problem(layout.root, message))
    if marks := sum(records[0].marks for records in paired.values()):
        found.problems.append(Problem(layout.root, f"has {marks} points or tags, which give no box and are not used"))
    return images


def _header(image: str) -> Header | Problem:
    try:
        return read_header(image)
    except InputError as error:
        return Problem(image, error.cause)


def _split(image: str, records: list[Record], layout: Layout) -> str | None:
    """Return an image's split: as a list gives it, or else as its folder, its subset or its COCO file is named."""
    subsets = [record.subset for record in records]
    if layout.is_one_file:
        return pairing.split_in(subsets[0])
    files = [record.file.removeprefix(layout.root) for record in records if record.format in ("coco", "cvat")]
    named = [split for split in map(pairing.split_in, subsets + files) if split]
    in_folder = pairing.split_of_folder(image, layout.root)
    return layout.splits.get(image) or in_folder or max(named, key=SPLITS.index, default=None)
