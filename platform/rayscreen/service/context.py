"""The models, audit log, review store and tokens of one deployment, read and checked before anything starts."""

import inspect
import os
import pickle
from dataclasses import dataclass, replace
from typing import cast

from rayscreen.artifacts.card import TrainingData
from rayscreen.artifacts.folder import ModelFolder
from rayscreen.errors import InputError, require
from rayscreen.io import storage
from rayscreen.lanes import LANES
from rayscreen.lanes.loading import lane_of, screener_for
from rayscreen.screening.screener import Screener
from rayscreen.service.audit import AuditLog
from rayscreen.service.cameras import CAMERA_LANE, Camera, cameras_of
from rayscreen.service.config import ServiceConfig
from rayscreen.service.review.store import ReviewStore
from rayscreen.service.tokens import Tokens, new_token, token_digest
from rayscreen.service.watch import WatchedFolder, watched_folders

TOKEN = "RAYSCREEN_TOKEN"
_NO_SCANNER = "--scanner cannot apply without --body and a model of whole scans"


@dataclass(frozen=True)
class ServiceContext:
    """The config, screeners, records and tokens that one deployment serves with."""

    config: ServiceConfig
    lanes: dict[str, Screener]
    pickled: dict[str, bytes]  # the same, as they are sent to replicas
    audit: AuditLog
    store: ReviewStore
    tokens: Tokens  # as digests, so that no token is ever handed to Ray
    watched: list[WatchedFolder]
    cameras: list[Camera]

    @property
    def required(self) -> list[str]:
        """Return the lanes for which every passenger must have an upload."""
        return [lane for lane in self.lanes if lane not in self.config.optional]

    @classmethod
    def open(cls, config: ServiceConfig, token: str) -> ServiceContext:
        """Read and check the models and the tokens, and bring the review store up to date with the audit log."""
        flags = ", ".join(f"--{lane}" for lane in LANES)
        require(bool(config.models), f"name a model to serve, with any of {flags}")
        lanes = {lane: _screener(lane, url, config) for lane, url in config.models.items()}
        require(not config.scanner or any(_takes_scanner(own.model) for own in lanes.values()), _NO_SCANNER)
        audit, tokens = AuditLog(storage.absolute(config.audit)), Tokens(config.tokens_file, token_digest(token))
        watched = watched_folders(config.watch, lanes, [audit.url, config.store_folder, tokens.url])
        cameras = cameras_of(config.camera, config.mask, CAMERA_LANE in lanes)
        tokens.named()
        audit.check()
        store = ReviewStore.of(config)
        pickled = {lane: pickle.dumps(screener) for lane, screener in lanes.items()}
        return cls(config, lanes, pickled, audit, store, tokens, watched, cameras)


def find_token(config: ServiceConfig) -> str | None:
    """Return the token from RAYSCREEN_TOKEN, or else from `token_file`, or None if neither is set.

    A `token_file` that does not exist is created with a new token.
    """
    if token := os.environ.get(TOKEN, "").strip():
        return _checked(token, TOKEN)
    if not config.token_file:
        return None
    if not storage.exists(config.token_file):
        storage.write(config.token_file, f"{new_token()}\n".encode(), private=True)
    return _checked(storage.read_text(config.token_file, 4096).strip(), config.token_file)


def _checked(token: str, source: str) -> str:
    if not (token and token.isascii() and token.isprintable()):
        raise InputError("a token is one line of ASCII, since it travels in an HTTP header", source)
    return token


def _screener(lane: str, url: str, config: ServiceConfig) -> Screener:
    """Verify a lane's model files, and return its screener.

    A symbolic link is resolved now, so that repointing it changes nothing until the next deployment.
    """
    folder = ModelFolder.open(storage.resolved(url))
    folder.require_lane(lane, f"--{lane}")
    folder.verify()  # A damaged file is named here, and not in a replica's log.
    counts = {key: value for key, value in folder.card.data.items() if not isinstance(value, list | dict)}
    folder = replace(
        folder, card=replace(folder.card, data=cast(TrainingData, counts), history=[])
    )  # no ids of people's scans
    scanner = config.scanner if _takes_scanner(folder) else None
    allowed = config.allow_unproven or config.allow_simulated
    screener = screener_for(folder, allow_unproven=allowed, min_pd=config.min_pd, scanner=scanner)
    screener.max_pixels = config.limits.pixels
    return screener


def _takes_scanner(model: ModelFolder) -> bool:
    return "scanner" in inspect.signature(lane_of(model).screener.load()).parameters
