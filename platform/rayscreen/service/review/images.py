"""The bag and camera images that are kept for review. Only their owner can read them."""

import logging
import os
import shutil
import uuid
from collections.abc import Mapping
from dataclasses import dataclass

from rayscreen.errors import InputError
from rayscreen.io import storage

_log = logging.getLogger(__name__)


@dataclass(frozen=True)
class KeptImages:
    """A folder with a subfolder for each case, which has a file for each result that has an image."""

    folder: str

    def write(self, request_id: str, images: Mapping[int, bytes]) -> None:
        """Keep a case's images, by the indices of their results. If that fails, the case goes on without them."""
        try:
            for index, data in images.items():
                name = f"{index}.{'png' if data.startswith(b'\x89PNG') else 'jpg'}"
                storage.write(storage.join(self._of(request_id), name), data, private=True)
        except InputError as error:
            _log.error("A case's image could not be kept: %s", error)

    def urls(self, request_id: str) -> dict[int, str]:
        """Return the paths of a case's images, by the indices of their results."""
        try:
            names = os.listdir(folder := self._of(request_id))
        except FileNotFoundError, ValueError:
            return {}
        return {int(storage.stem(name)): storage.join(folder, name) for name in names if storage.stem(name).isdecimal()}

    def request_ids(self) -> list[str]:
        """Return the ids of the cases that have images."""
        return list(filter(_is_id, storage.listing(self.folder)[0])) if storage.is_folder(self.folder) else []

    def remove(self, request_id: str) -> None:
        """Remove a case's images, if it has any."""
        if _is_id(request_id):
            shutil.rmtree(self._of(request_id), ignore_errors=True)

    def _of(self, request_id: str) -> str:
        return storage.join(self.folder, str(uuid.UUID(request_id)))


def _is_id(name: str) -> bool:
    """Return whether a name is a request's id. A folder with any other name is not ours."""
    try:
        return str(uuid.UUID(name)) == name
    except ValueError:
        return False
