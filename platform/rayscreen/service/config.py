"""Settings of the service: the keys of `serve --config`, which are also the `args` of a Ray Serve config."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

from rayscreen.config import override
from rayscreen.errors import errors_for_path, require
from rayscreen.evaluation.evidence import MIN_PD
from rayscreen.io import storage
from rayscreen.io.images import MAX_PIXELS
from rayscreen.io.yaml_files import read_yaml
from rayscreen.lanes import LANES


@dataclass(frozen=True)
class Limits:
    """Limits on the size of requests, the length of the queue, and the time that a request may take."""

    request_bytes: int = 2**27
    pixels: int = 64_000_000  # of one image, which is refused before it is decoded
    bags: int = 32  # of one passenger
    queued_requests: int = 32  # waiting or being screened
    queued_bytes: int = 2**29  # of all those and of the uploads under way
    upload_s: float = 30
    screening_s: float = 30  # for a part, with its wait in the queues

    def __post_init__(self) -> None:
        for name, value in vars(self).items():
            require(value > 0, f"limits.{name} must be above 0")
        require(self.pixels <= MAX_PIXELS, f"limits.pixels can be at most {MAX_PIXELS:,}")
        require(self.queued_bytes >= self.request_bytes, "limits.queued_bytes must be at least limits.request_bytes")


@dataclass(frozen=True)
class Scaling:
    """Autoscaling settings. Every deployment scales independently within these bounds."""

    min_replicas: int = 1
    max_replicas: int | None = None  # by default, one for each of the cluster's cores
    batch: int = 4  # the most that a replica takes at once; it never waits for more
    cpus: float | None = None  # reserved by a replica; by default a share that lets every lane reach its most
    gpus: float | None = (
        None  # reserved by a replica that runs networks on a GPU; by default half of one, and 0 for none
    )
    upscale_delay_s: float = 2
    downscale_delay_s: float = 300

    def __post_init__(self) -> None:
        require(min(self.min_replicas, self.batch) >= 1, "scaling.min_replicas and scaling.batch must be 1 or more")
        most = self.min_replicas if self.max_replicas is None else self.max_replicas
        require(most >= self.min_replicas, "scaling.max_replicas must be at least scaling.min_replicas")
        for name, value in vars(self).items():
            require(value is None or value >= 0, f"scaling.{name} must not be negative")


@dataclass(frozen=True)
class ServiceConfig:
    """What the service serves, and within which limits. In a file, each lane's name is a key for its model folder."""

    models: dict[str, str] = field(default_factory=dict)  # by lane
    optional: tuple[str, ...] = ()  # the lanes whose part a passenger may lack
    allow_unproven: bool = False  # lets a model clear real input although it was not shown to find real threats
    allow_simulated: bool = False  # implies that
    min_pd: float = MIN_PD  # the share of real threats that a model must be shown to find
    scanner: str | None = None
    audit: str = "audit.jsonl"
    token_file: str | None = None  # read if RAYSCREEN_TOKEN is not set, and written if it is not there
    store: str | None = None  # the local folder of the review store; by default beside the audit log
    tokens: str | None = None  # the local file of named tokens; by default beside the audit log
    retention_days: float = 0  # for which a resolved case's bag and camera images are kept
    watch: tuple[str, ...] = ()  # LANE=FOLDER, for each folder that a scanner writes to
    camera: tuple[str, ...] = field(default=(), repr=False)  # NAME=URL, for each RTSP stream to watch
    mask: tuple[str, ...] = ()  # NAME=X1,Y1,X2,Y2, for each region of a camera to leave out
    limits: Limits = Limits()
    scaling: Scaling = Scaling()

    def __post_init__(self) -> None:
        for lane in self.optional:
            require(lane in LANES, f"optional takes {', '.join(LANES)}, not {lane!r}")
        require(0 <= self.retention_days <= 36500, "retention_days must be 0 to 36500")
        for name in ("store", "tokens"):
            require(storage.is_local(getattr(self, name) or ""), f"{name} must be a local path")

    @classmethod
    def read(cls, file: str | None, settings: Mapping[str, Any]) -> ServiceConfig:
        """Return the config in a file, if one is named, with the settings that come first."""
        config = cls()
        if file:
            with errors_for_path(file):
                config = config.changed(read_yaml(file) or {})
        return config.changed(settings)

    @property
    def store_folder(self) -> str:
        """Return the absolute path of the review store's folder."""
        return self._beside_audit(self.store, "-review")

    @property
    def tokens_file(self) -> str:
        """Return the absolute path of the file of named tokens."""
        return self._beside_audit(self.tokens, "-tokens.json")

    def _beside_audit(self, given: str | None, ending: str) -> str:
        """Return the given path, or else one named after the audit log. For a bucket it is in the working folder."""
        folder = storage.parent(self.audit) if storage.is_local(self.audit) else ""
        return storage.absolute(given or storage.join(folder, storage.stem(self.audit) + ending))

    def changed(self, changes: Any) -> ServiceConfig:
        """Return a copy with the changes that a config file holds."""
        if not isinstance(changes, Mapping):
            return override(self, changes)
        require("models" not in changes, f"unknown key models; a model's key is its lane: {', '.join(LANES)}")
        models = self.models | {lane: changes[lane] for lane in LANES if lane in changes}
        others = {key: value for key, value in changes.items() if key not in LANES}
        if "camera" in others:
            others["camera"] = _camera_settings(others["camera"])
        return override(self, {"models": {lane: models[lane] for lane in LANES if models.get(lane)}} | others)


def _camera_settings(given: Any) -> list[str]:
    """Return one camera, a list or a mapping by name as NAME=URL texts. Unlike `override`, it never quotes them."""
    if isinstance(given, Mapping):
        return [f"{name}={url}" for name, url in given.items()]
    settings = [given] if isinstance(given, str) else given or []
    require(
        isinstance(settings, list | tuple) and all(isinstance(own, str) for own in settings),
        "camera is a list of NAME=URL",
    )
    return list(settings)
