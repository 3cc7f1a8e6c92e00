"""The rule for all inputs: every file below a folder is an input, is a known side file, or is named as skipped."""

import posixpath
import re
from collections.abc import Callable, Collection
from dataclasses import dataclass

from rayscreen.errors import InputError, Problem
from rayscreen.io import storage
from rayscreen.io.outputs import OWN_PREFIX

GROUPS = "groups.csv"  # the table in which a user says which images belong on one side of a split
START_BYTES = 512  # by which a file with an unknown name is judged

# What operating systems, version control and rayscreen itself leave in a folder.
_CLUTTER = re.compile(
    rf"__MACOSX|\._.*|\.DS_Store|Thumbs\.db|desktop\.ini|lost\+found|\.git(ignore|attributes|keep)?|\.hg|\.svn"
    rf"|{re.escape(OWN_PREFIX)}.*|{storage.PARTIAL_NAME.pattern}",
    re.IGNORECASE,
)
_SIDE_FILE = re.compile(
    r"(readme|licen[cs]e)(\.\w+)?(\.(md|txt|rst))?"
    r"|(labels|pairs|groups|events)\.csv|person_keypoints\.json|data\.yaml|classes\.txt",
    re.IGNORECASE,
)
_ANNOTATION_SUFFIXES = (".xml", ".txt", ".json")
_UNFINISHED_SUFFIXES = (".part", ".partial", ".filepart", ".tmp", ".temp", ".crdownload")
_ARCHIVE_SUFFIXES = (".zip", ".tar", ".tgz", ".gz", ".bz2", ".xz", ".zst", ".7z", ".rar")


@dataclass(frozen=True)
class Kind:
    """How the input files of a lane are told from other files."""

    noun: str  # with its article, as in "a scan"
    suffixes: Collection[str]
    recognises: Callable[[bytes], bool]  # a file's first bytes

    def skipping(self, url: str) -> Problem:
        """Return the problem to report for a file that is skipped because it is not of this kind."""
        why = "is an archive; unpack it first" if _suffix(url) in _ARCHIVE_SUFFIXES else f"is not {self.noun}"
        return Problem(url, f"skipped: it {why}")

    def doubting(self, url: str) -> Problem:
        """Return the problem to report for a doubtful file that a data set leaves out."""
        return Problem(url, f"skipped: it may be {self.noun}, but is hidden, incomplete or not named like one")


@dataclass(frozen=True)
class Folder:
    """The files of one folder, less the side files. Screening takes the doubtful ones, and data sets do not."""

    url: str
    hidden: bool
    inputs: list[str]  # names in natural order, the doubtful among them
    doubtful: set[str]  # hidden, unreadable, or with a name such as `a.aps.part`
    others: list[str]


def survey(root: str, kind: Kind) -> list[Folder]:
    """Classify every file at or below `root`, hidden ones too, as an input, a side file or another file."""
    listed = list(storage.walk(root, lambda name: bool(_CLUTTER.fullmatch(name))))
    named = {name for _, files in listed for name in files if _suffix(name) in kind.suffixes}
    annotated = named | {_stem(name) for name in named}
    folders = []
    for url, files in listed:
        hidden = any(map(storage.is_hidden, url.removeprefix(root).split("/")))
        folder = Folder(url, hidden, [], set(), [])
        for name in files:
            is_annotation = _suffix(name) in _ANNOTATION_SUFFIXES and _stem(name) in annotated
            if name not in named and (is_annotation or is_side_file(name)):
                continue
            is_input = name in named or _may_be(kind, storage.join(url, name))
            (folder.inputs if is_input else folder.others).append(name)
            if is_input and (name not in named or hidden or storage.is_hidden(name)):
                folder.doubtful.add(name)
        folders.append(folder)
    return folders


def is_side_file(name: str) -> bool:
    """Return whether a file of this name describes or labels the inputs around it."""
    return bool(_SIDE_FILE.fullmatch(name))


def is_finished_input(name: str) -> bool:
    """Return whether a file of this name could be an input that a program has finished writing."""
    is_aside = _CLUTTER.fullmatch(name) or is_side_file(name) or _suffix(name) in _ANNOTATION_SUFFIXES
    return not (is_aside or storage.is_hidden(name) or _suffix(name) in _UNFINISHED_SUFFIXES)


def _may_be(kind: Kind, url: str) -> bool:
    try:
        start = storage.read_start(url, START_BYTES)
    except InputError:  # such as a dead link, which may have led to any number of inputs
        return True
    if kind.recognises(start):
        return True
    is_text = bool(start) and not re.search(rb"[\x00-\x08\x0e-\x1a]", start)
    parts = posixpath.basename(url).lower().lstrip(".").split(".")[1:]
    return not is_text and (not parts or any(f".{part}" in kind.suffixes for part in parts))


def _stem(name: str) -> str:
    return posixpath.splitext(name)[0]


def _suffix(name: str) -> str:
    return posixpath.splitext(name)[1].lower()
