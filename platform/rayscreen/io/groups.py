"""The table in which a user says which images belong together, and anything else that is known of them."""

import difflib
import posixpath
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, field

from rayscreen.errors import InputError, Problem, errors_for_path, some
from rayscreen.io import storage
from rayscreen.io.discovery import GROUPS
from rayscreen.io.tables import read_table

MODEL_LABELLED = "model_labelled_by"  # the column in which `label` names its model


@dataclass(frozen=True)
class Stated:
    """What the table says of one image."""

    group: str | None = None  # Images with one name stay on one side of a split, and are not independent.
    bag: str | None = None  # the bag that it is a view of, as a path in the table's folder
    traits: Mapping[str, str] = field(default_factory=dict)  # its cells in the other columns


@dataclass(frozen=True)
class Groups:
    """The table of one folder, matched to its images."""

    stated: dict[str, Stated] = field(default_factory=dict)  # by image
    missing: dict[str, str] = field(default_factory=dict)  # for each bag that lacks one, the name of a view
    problems: list[Problem] = field(default_factory=list)

    @classmethod
    def read(cls, root: str, images: Sequence[str]) -> Groups:
        """Read the table in `root`, if there is one. A row names an image by its path, its name or a folder.

        Where several rows fill one column for an image, the most exact one counts.
        """
        url, rows = storage.join(root, GROUPS), dict[str, dict[str, str]]()
        if not storage.exists(url):
            return cls()
        with errors_for_path(url):
            for _, row in read_table(url, ("image",)):
                if not rows:
                    _refuse_misspelt(row)
                name = row.pop("image").replace("\\", "/").removeprefix("./").strip("/")
                rows.setdefault(name, {}).update({column: cell for column, cell in row.items() if column and cell})
        stated, used = {}, set[str]()
        for image in images:
            parts = image.removeprefix(root).strip("/").split("/")
            paths = ["/".join(parts[:end]) for end in range(len(parts), 0, -1)]
            names = [
                name for name in (paths[0], parts[-1], posixpath.splitext(parts[-1])[0], *paths[1:]) if name in rows
            ]
            used.update(names)
            if cells := {column: cell for name in reversed(names) for column, cell in rows[name].items()}:
                bag = cells.pop("bag", None)
                stated[image] = Stated(cells.pop("group", None), bag and storage.join(root, bag), cells)
        unused = [name for name, cells in rows.items() if cells and name not in used]
        missing = {storage.join(root, rows[name]["bag"]): name for name in unused if "bag" in rows[name]}
        problem = Problem(url, f"names no image or folder of the set with {some(unused, 3)}")
        return cls(stated, missing, [problem] if unused else [])


def _refuse_misspelt(columns: Collection[str]) -> None:
    """Refuse a column that is nearly `group` or `bag`. As a mere breakdown, it would let a split part its images."""
    for name in ("group", "bag"):
        alike = [column for column in columns if column.replace(" ", "_") in (f"{name}_id", f"{name}_name")]
        if name not in columns and (near := alike or difflib.get_close_matches(name, columns, cutoff=0.8)):
            raise InputError(f"has the column {near[0]}; name it {name} if it is that, or else something less alike")


def model_labelled_notices(traits: Iterable[Mapping[str, str]], things: str) -> list[str]:
    """Return a notice if any input's own columns say that a model made its labels."""
    count = sum(bool(own.get(MODEL_LABELLED)) for own in traits)
    return [f"{count} of these {things} are marked as model-labelled, so their labels may be wrong."] if count else []
