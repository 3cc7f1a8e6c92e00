"""`train vpose`: pretraining on simulated poses where it is asked for, then adaptation to unlabelled scans."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from rayscreen import config
from rayscreen.artifacts.card import Card
from rayscreen.artifacts.device import tensors_of
from rayscreen.artifacts.export import export
from rayscreen.artifacts.folder import Part
from rayscreen.engine.recipe import Recipe
from rayscreen.errors import require
from rayscreen.evaluation.summary import Summary
from rayscreen.lanes.body.frames import Unusable
from rayscreen.lanes.body.geometry import Posture
from rayscreen.lanes.body.pose.estimator import Pose
from rayscreen.lanes.body.pose.sources import shipped
from rayscreen.lanes.body.pose.unlabelled import in_float32, read_unlabelled
from rayscreen.lanes.body.preprocess import Preparation
from rayscreen.lanes.body.scans.discovery import find_data_set
from rayscreen.lanes.body.vpose.config import PRESETS, VPoseConfig
from rayscreen.lanes.body.vpose.inputs import PART, applies, graph_inputs, turns
from rayscreen.lanes.body.vpose.network import VPose
from rayscreen.lanes.body.vpose.task import Adaptation, Pretraining, simulated_turn, skeleton
from rayscreen.training.checkpoints import Checkpoint, strip_prefix
from rayscreen.training.trainer import Fit

_PRIOR_SKELETONS = 1000
_PRETRAINING_RATE, _PRETRAINING_BATCH = 3e-3, 32


@dataclass(kw_only=True)
class VPoseRecipe(Recipe[VPoseConfig]):
    """Adapts VPose to a user's scans, starting from the shipped network, another model or its own pretraining."""

    pose: str | None = None
    scanner: str | None = None
    from_: str | None = None

    lane, method, presets, parts = "body", "vpose", PRESETS, (PART,)

    def configure(self) -> VPoseConfig:
        settings = super().configure()
        require(not (self.from_ and settings.pretraining_epochs), "--from needs pretraining_epochs to be 0")
        self.parent = None if settings.pretraining_epochs else self.run.starting_point(self.from_) or shipped("vpose")
        self.require_same_network(settings, ("frames", "channels", "anchored"))
        return settings

    def read_data(self) -> str:
        scans, skipped = find_data_set(self.data)
        source, profile = Preparation(pose=self.pose, scanner=self.scanner).open()
        self._found = read_unlabelled(
            sorted(scans, key=lambda scan: scan.id),
            skipped,
            in_float32(source),
            profile,
            _records,
            self.run,
        )
        self.omissions = self._found.omissions
        return config.fingerprint([self._found.fingerprint, self.parent and self.parent.card.id])

    def fits(self) -> list[Fit]:
        """Return the first fit, which is the pretraining if there is no parent."""
        if self.parent:
            return [self._adaptation(tensors_of(self.parent.part(PART)))]
        changes = {
            "epochs": self.config.pretraining_epochs,
            "learning_rate": _PRETRAINING_RATE,
            "batch_size": _PRETRAINING_BATCH,
        }
        schedule = config.override(self.config.schedule, changes)
        return [Fit(Pretraining(self.config), schedule, self.run.checkpoints("pretraining"))]

    def fit(self) -> list[Checkpoint]:
        """Pretrain if there is no parent, then adapt to the scans, and return the outcome of each fit."""
        outcomes = super().fit()
        if self.parent:
            return outcomes
        return outcomes + self.run.fit([self._adaptation(strip_prefix(outcomes[0].weights, "network"))])

    def _adaptation(self, weights: dict[str, Any]) -> Fit:
        scans, rng = self._found.scans, np.random.default_rng(0)
        if self.config.prior == "scans":
            skeletons = [posed.skeleton_mm for posed in scans]
        else:
            skeletons = [skeleton(rng) for _ in range(_PRIOR_SKELETONS)]
        places = np.array([(file, at) for file, posed in enumerate(scans) for at in range(posed.records)])
        held_out = self._found.held_out(self.config.validation_share)[places[:, 0]]
        self._task = Adaptation(
            self.config, [posed.file for posed in scans], places, held_out, np.array(skeletons), weights
        )
        return Fit(self._task, self.config.schedule, self.run.checkpoints(PART))

    def export(self, outcomes: list[Checkpoint]) -> tuple[Card, dict[str, Part]]:
        network, rng = VPose(self.config), np.random.default_rng(0)
        network.load_state_dict(strip_prefix(outcomes[-1].weights, "network"))
        examples = [graph_inputs(np.concatenate([simulated_turn(rng)[0] for _ in range(count)])) for count in (4, 1)]
        part = export(network, examples, dict.fromkeys(("detected", "confidence", "rigid"), (0,)), ["joints"])
        metrics = self._task.measure(outcomes[-1].predictions)
        return self.card(outcomes, self._found.simulated, {"scans": len(self._found.scans)}, metrics=metrics), {
            PART: part
        }

    def summarise(self, card: Card) -> Summary:
        headlines = {
            "From the detections, in scans held out": f"{card.metrics['reprojection_mm']:.1f} mm",
            "Between the views' 3-D poses": f"{card.metrics['consistency_mm']:.1f} mm",
        }
        return Summary(headlines, ["Neither figure is an error: `score` measures that, against labelled keypoints."])


def _records(frames: np.ndarray, pose: Pose, posture: Posture) -> np.ndarray:
    if not applies(pose.angles, posture):
        raise Unusable("VPose needs one turn of 16 or 64 views, with the arms up")
    return turns(pose.detected_mm, pose.confidence, pose.skeleton_mm)
