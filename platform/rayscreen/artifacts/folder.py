"""A model folder: `card.json` and named parts, each as safetensors weights and an ONNX graph."""

import hashlib
import json
import os
import re
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace

from rayscreen.artifacts.card import Card, Reference, id_of
from rayscreen.artifacts.migrations import MODEL
from rayscreen.config import from_plain, to_plain
from rayscreen.errors import InputError
from rayscreen.io import storage
from rayscreen.io.outputs import OWN_PREFIX

CARD = "card.json"
_PART_FILE = re.compile(r"\w+\.(safetensors|onnx|int8)")
_JOURNAL = f"{OWN_PREFIX}parts"  # lists the model's files while there is no card to do so


@dataclass(frozen=True)
class Part:
    """One exported network of a model."""

    weights: bytes  # safetensors
    graph: bytes  # ONNX
    reference: Reference | None = None

    def id(self, name: str) -> str:
        """Return an id from `name` and the graph's hash, which stays the same in any folder that holds the part."""
        return f"{name}-{hashlib.sha256(self.graph).hexdigest()[:12]}"


def _digests(files: dict[str, bytes]) -> dict[str, str]:
    return {name: hashlib.sha256(data).hexdigest() for name, data in files.items()}


@contextmanager
def _parsing(card_url: str) -> Iterator[None]:
    try:
        yield
    except InputError:
        raise
    except KeyError as error:
        raise InputError(f"is not a model card: it lacks the key {error}", card_url) from None
    except (ValueError, TypeError, AttributeError) as error:
        raise InputError(f"is not a model card ({error!r})", card_url) from None


def _read_card(url: str) -> tuple[Card, bool]:
    """Return a folder's card in the current format, and whether it still has the contents that its id was made from."""
    data = storage.read_bytes(card_url := storage.join(url, CARD), limit=2**28)
    with _parsing(card_url):
        stored = json.loads(data)
        return from_plain(MODEL.migrate(stored, url), Card), stored["id"] == id_of(stored)


def _own_files(url: str) -> set[str]:
    """Return the names of the part files that rayscreen wrote into a folder, even if it was killed as it did so."""
    names = set(_read_card(url)[0].files) if ModelFolder.is_at(url) else set()
    if storage.exists(journal := storage.join(url, _JOURNAL)):
        names.update(storage.read_bytes(journal).decode().split())
    return set(filter(_PART_FILE.fullmatch, names))


@dataclass(frozen=True)
class ModelFolder:
    """A stored model, with its card loaded. Its other files are read and verified on demand."""

    url: str
    card: Card

    @staticmethod
    def is_at(url: str) -> bool:
        """Return whether a folder has a model card."""
        return storage.exists(storage.join(url, CARD))

    @classmethod
    def open(cls, url: storage.Location) -> ModelFolder:
        """Open a model folder, migrating its card in memory. A card that screens must be the one that its id names."""
        if not cls.is_at(url := os.fspath(url)):
            raise InputError(f"is not a model folder: it has no {CARD}", url)
        card, is_intact = _read_card(url)
        if card.operating_point and not is_intact:
            cause = (
                f"was edited or damaged: it is no longer the model {card.id}. `calibrate` changes a model's threshold"
            )
            raise InputError(f"{cause} and classes", storage.join(url, CARD))
        return cls(storage.absolute(url), card)

    @staticmethod
    def require_room(url: str, parts: Iterable[str]) -> None:
        """Raise `InputError` if writing these parts would replace a file that belongs to no earlier model."""
        own = _own_files(url)
        for name in (f"{part}{suffix}" for part in parts for suffix in (".safetensors", ".onnx")):
            if name not in own and storage.exists(file := storage.join(url, name)):
                raise InputError("belongs to no model there, and would be lost; move it, or use another folder", file)

    @classmethod
    def write(cls, url: str, card: Card, parts: dict[str, Part]) -> ModelFolder:
        """Write a model in the place of any earlier one. The card goes last, so a folder with a card is whole."""
        cls.require_room(url, parts)
        files = {f"{name}.safetensors": part.weights for name, part in parts.items()}
        files |= {f"{name}.onnx": part.graph for name, part in parts.items()}
        references = {name: part.reference for name, part in parts.items() if part.reference}
        card = replace(card, files=_digests(files), references=references)
        card = replace(card, id=id_of(to_plain(card)))
        earlier, journal = _own_files(url), storage.join(url, _JOURNAL)
        kept = {
            name
            for name, data in files.items()
            if storage.exists(file := storage.join(url, name)) and storage.read_bytes(file) == data
        }
        if changed := (earlier | files.keys()) - kept:  # a new threshold alone puts nothing at risk
            storage.write(journal, "\n".join(earlier | files.keys()).encode())
            storage.remove(storage.join(url, CARD))
        for name in changed:
            if name in files:
                storage.write(storage.join(url, name), files[name])
            else:
                storage.remove(storage.join(url, name))
        storage.write(storage.join(url, CARD), json.dumps(to_plain(card), indent=1).encode() + b"\n")
        storage.remove(journal)
        return cls(storage.absolute(url), card)

    @property
    def card_url(self) -> str:
        """Return the URL of `card.json`."""
        return storage.join(self.url, CARD)

    def config[Config](self, kind: type[Config]) -> Config:
        """Return the config that the model was trained with, as its method's dataclass."""
        with _parsing(self.card_url):
            return from_plain(self.card.config, kind)

    def preprocessing[Preprocessing](self, kind: type[Preprocessing]) -> Preprocessing:
        """Return the keys of the card's `preprocessing` that this dataclass has fields for."""
        with _parsing(self.card_url):
            return from_plain(self.card.preprocessing, kind)

    def require_lane(self, lane: str, user: str) -> None:
        """Raise `InputError` if the model is of another lane. `user` names what needs it, for the message."""
        if self.card.lane != lane:
            raise InputError(
                f"is a model of the {self.card.lane} lane, but {user} needs one of the {lane} lane", self.url
            )

    def has(self, part: str) -> bool:
        """Return whether the model has a part of this name."""
        return f"{part}.onnx" in self.card.files

    @property
    def part_names(self) -> list[str]:
        """Return the names of the model's parts."""
        return [name.removesuffix(".onnx") for name in self.card.files if name.endswith(".onnx")]

    def verify(self) -> None:
        """Raise `InputError` if any of the folder's files is missing or damaged."""
        for name in filter(self._holds, self.card.files):
            self.read(name)

    def _holds(self, name: str) -> bool:
        """Return whether one of the card's files should be in this folder. An export has only the graphs."""
        return name.endswith(".onnx") or not self.card.exported

    def parts(self) -> dict[str, Part]:
        """Read all of the model's parts, and return them by name."""
        return {part: self.part(part) for part in self.part_names}

    def graph(self, part: str) -> bytes:
        """Read a part's ONNX graph."""
        return self.read(f"{part}.onnx")

    def part(self, part: str) -> Part:
        """Read a part's weights and graph."""
        return Part(self.read(f"{part}.safetensors"), self.graph(part), self.card.references.get(part))

    def read(self, name: str) -> bytes:
        """Read one of the model's files, and verify it against the SHA-256 in the card."""
        if name not in self.card.files:
            raise InputError(f"is a {self.card.method} model, which has no {name}", self.url)
        if not self._holds(name):
            raise InputError("was exported without its weights, which this needs; use the original model", self.url)
        digest, url = self.card.files[name], storage.join(self.url, name)
        data = storage.read_bytes(url)
        if hashlib.sha256(data).hexdigest() != digest:
            raise InputError(f"is damaged: it is not the file that {CARD} describes", url)
        return data
