"""Simulated data sets: scans in the TSA's format, their labels and the truth about each."""

import json
import posixpath
import re
from dataclasses import asdict, dataclass
from typing import Any, get_args

import numpy as np

from rayscreen.boxes import clip
from rayscreen.errors import require
from rayscreen.io import storage
from rayscreen.io.annotations import voc
from rayscreen.io.annotations.records import Box
from rayscreen.io.annotations.sets import PERSON
from rayscreen.io.images import SIMULATED, write_image
from rayscreen.lanes.body.findings import THREAT
from rayscreen.lanes.body.geometry import AT, JOINTS, LANDMARKS, MAX_VIEWS, VIEWS, Posture, project, to_pixels
from rayscreen.lanes.body.scans import tsa
from rayscreen.lanes.body.simulator.clothing import clutter, dress, loose_fabric
from rayscreen.lanes.body.simulator.people import draw_person, stand, sway, swayed
from rayscreen.lanes.body.simulator.render import STYLES, render
from rayscreen.lanes.body.simulator.threats import SHAPES, SUBTLE_SHAPES, Threat, conceal, draw_threats
from rayscreen.lanes.body.simulator.tubes import build_body
from rayscreen.screening.spoiling import Spoiling

_GIRTH = 25  # pixels of a body beyond its landmarks
_SHIELD = np.array([-30, -20, 30, 20])  # pixels round its centre


@dataclass(frozen=True)
class Simulated:
    """The frames of one simulated scan, with its ground-truth landmarks and threat boxes."""

    frames: np.ndarray  # (views, height, width), upright
    landmarks: np.ndarray  # (views, landmarks, 2) pixels
    boxes: dict[int, dict[int, list[float]]]  # zone, then each view that shows its threat


@dataclass(frozen=True)
class Simulation:
    """A generator of simulated scans.

    A scan depends only on its index and these settings, so scans can be made anywhere and in any order.
    """

    seed: int = 0
    people: int = 1
    views: int = VIEWS
    style: str = "usual"
    spoiling: Spoiling | None = None
    posture: Posture = "up"
    threat_free: bool = False

    def __post_init__(self) -> None:
        require(self.seed >= 0 and self.people >= 1, "--seed must be 0 or more, and --people 1 or more")
        require(2 <= self.views <= MAX_VIEWS, f"--views must be 2 to {MAX_VIEWS}")
        require(self.style in STYLES, f"--style is one of {', '.join(STYLES)}")
        require(self.posture in get_args(Posture), "--posture is up or down")

    def _rng(self, stream: int, number: int) -> np.random.Generator:
        return np.random.default_rng([self.seed, stream, number])

    def scan_id(self, index: int) -> str:
        """Return the id of the scan at this index, as 32 hexadecimal digits."""
        kind = self.views + 100 * list(STYLES).index(self.style)
        kind += (1000 if self.posture == "down" else 0) + (2000 if self.threat_free else 0)
        return self._rng(kind, index).bytes(16).hex()

    def person(self, index: int) -> str:
        """Return the name of the person in the scan at this index."""
        return f"seed{self.seed}-person{index % self.people}"

    @staticmethod
    def is_person(name: str) -> bool:
        """Return whether a name has the form that the simulator gives to people."""
        return re.fullmatch(r"seed[0-9]+-person[0-9]+", name) is not None

    def threats(self, index: int) -> list[Threat]:
        """Return the threats in the scan at this index, without rendering it."""
        shapes = SUBTLE_SHAPES if STYLES[self.style].subtle else SHAPES
        return [] if self.threat_free else draw_threats(self._rng(1, index), shapes)

    def scan(self, index: int) -> Simulated:
        """Render and return the scan at this index."""
        person, rng = draw_person(self._rng(2, index % self.people)), self._rng(3, index)
        pose, style = stand(person, rng, self.posture), STYLES[self.style]
        body = build_body(person, pose, rng)
        dress(body, rng)
        if style.subtle:
            clutter(body, rng)
        fabric = loose_fabric(body, rng)
        for threat in self.threats(index):
            conceal(threat, body, rng, style.subtle)
        sway_mm = sway(self.views, rng) * style.sway
        frames, boxes = render(body, fabric, sway_mm, style, rng)
        landmarks = to_pixels(swayed(project(pose, self.views), sway_mm))
        if self.spoiling:  # A shield goes over the first threat that shows, or else over a knee.
            knee = {view: np.tile(points[AT["left_knee"]], 2) + _SHIELD for view, points in enumerate(landmarks)}
            shown = next(iter(boxes.values()), knee)
            covered = np.array([shown.get(view, [np.nan] * 4) for view in range(self.views)])
            frames = (65535 * self.spoiling.apply(frames / np.float32(65535), covered, 1, rng)).astype(np.uint16)
        return Simulated(frames, landmarks, boxes)

    def write(self, folder: str, index: int) -> None:
        """Write the scan at this index into a folder as a TSA file, with its ground truth as JSON under `truth/`."""
        scan, scan_id = self.scan(index), self.scan_id(index)
        truth = {
            "person": self.person(index),
            "joint_names": JOINTS,
            "joints": scan.landmarks[:, : len(JOINTS)].round(2).tolist(),
            "extra_names": LANDMARKS[len(JOINTS) :],
            "extra": scan.landmarks[:, len(JOINTS) :].round(2).tolist(),
            "threats": [asdict(threat) | {"boxes": scan.boxes.get(threat.zone, {})} for threat in self.threats(index)],
        }
        url = storage.join(folder, scan_id + (".a3daps" if self.views == MAX_VIEWS else ".aps"))
        storage.write(truth_url(url), json.dumps(truth).encode())
        storage.write(url, *tsa.simulated_file(scan.frames, self.posture))

    def write_image(self, folder: str, index: int) -> int:
        """Write the front view of the scan at this index, with VOC boxes, and return how many threats it shows."""
        scan, url = self.scan(index), storage.join(folder, self.scan_id(index))
        front, (height, width) = scan.frames[0], scan.frames.shape[1:]
        grey = (front * (255 / max(float(np.quantile(front, 0.999)), 1))).clip(0, 255).astype(np.uint8)
        body = np.concatenate([scan.landmarks[0].min(axis=0) - _GIRTH, scan.landmarks[0].max(axis=0) + _GIRTH])
        threats = [Box(THREAT, tuple(views[0])) for views in scan.boxes.values() if 0 in views]
        person = Box(PERSON, tuple(clip(body, height, width).round(1).tolist()))
        write_image(f"{url}.png", grey, SIMULATED)
        storage.write(f"{url}.xml", voc.document(f"{storage.name(url)}.png", (height, width, 1), [person, *threats]))
        return len(threats)


def truth_url(scan_url: str) -> str:
    """Return the URL of a simulated scan's ground-truth file."""
    folder, name = posixpath.split(scan_url)
    return storage.join(folder, "truth", posixpath.splitext(name)[0] + ".json")


def read_truth(scan_url: str) -> dict[str, Any]:
    """Return a simulated scan's ground truth: its person, its landmarks and its threats."""
    return json.loads(storage.read_bytes(truth_url(scan_url)))


def read_landmarks(scan_url: str) -> np.ndarray:
    """Return the true (views, landmarks, 2) of a simulated scan, in pixels."""
    truth = read_truth(scan_url)
    return np.concatenate([truth["joints"], truth["extra"]], axis=1)
