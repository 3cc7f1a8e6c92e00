"""`train pose`: the heatmap network, from simulated scans' true joints, or by self-training on any other scans."""

import math
from contextlib import suppress
from dataclasses import dataclass
from functools import partial

import numpy as np

from rayscreen import config
from rayscreen.artifacts.card import Card, TrainingData
from rayscreen.artifacts.device import tensors_of
from rayscreen.artifacts.folder import Part
from rayscreen.artifacts.quantize import first_accurate, quantized
from rayscreen.artifacts.runtime import Network, with_graph
from rayscreen.engine.outcomes import Omissions
from rayscreen.engine.recipe import Recipe
from rayscreen.errors import InputError, refuse_options, require
from rayscreen.evaluation.summary import Summary
from rayscreen.io import storage
from rayscreen.lanes.body.frames import working_frames
from rayscreen.lanes.body.geometry import LANDMARKS, VIEWS, Posture, angles_of, to_mm
from rayscreen.lanes.body.pose.config import PRESETS, SELF_TRAINING_PRESETS, PoseConfig
from rayscreen.lanes.body.pose.estimator import INPUT_SIZE, PART, network_inputs
from rayscreen.lanes.body.pose.network import PoseGraph, PoseNet
from rayscreen.lanes.body.pose.selection import select
from rayscreen.lanes.body.pose.sources import PoseSource, shipped
from rayscreen.lanes.body.pose.task import PoseTask, pose_records
from rayscreen.lanes.body.pose.unlabelled import export_pose, in_float32, read_unlabelled
from rayscreen.lanes.body.scans.discovery import ScanPath, find_data_set
from rayscreen.lanes.body.scans.readers import read_scan, read_scanner
from rayscreen.lanes.body.segmentation import Segmenter
from rayscreen.lanes.body.simulator.scans import read_landmarks, read_truth, truth_url
from rayscreen.training.checkpoints import Checkpoint, strip_prefix
from rayscreen.training.trainer import Fit

_NUM_EVAL_SCANS, _NUM_CALIBRATION_SCANS = 50, 12
_INT8_MODULES = ("down4.1", "down8", "down16", "look", "relate.0", "relate.1", "relate.2", "up8", "up4")
_MOST_MOVED_MM = 1.5  # on average, where a detection errs by 7


@dataclass(kw_only=True)
class PoseRecipe(Recipe[PoseConfig]):
    """Trains the pose network on ground-truth joints if every scan has them, and otherwise by self-training.

    The pseudo-labels for self-training are the joints on which a scan's views agree.
    """

    scanner: str | None = None
    from_: str | None = None

    lane, method, presets, parts = "body", "pose", PRESETS, (PART,)

    def configure(self) -> PoseConfig:
        self._scans, skipped = find_data_set(self.data) if self.data else ([], [])
        self._scans.sort(key=lambda scan: scan.id)
        self._supervised = all(storage.exists(truth_url(scan.url)) for scan in self._scans)
        self.omissions = Omissions(skipped=skipped)
        self.parent = self.run.starting_point(self.from_) or (
            None if self._supervised else shipped("pose", self._posture())
        )
        return self.run.configure(PRESETS if self._supervised else SELF_TRAINING_PRESETS)

    def _posture(self) -> Posture:
        """Return the posture of the first scan that can be read."""
        profile = read_scanner(self.scanner)
        for scan in self._scans:
            with suppress(InputError):
                return read_scan(scan.url, profile).scanner.posture
        return profile.posture

    def read_data(self) -> str:
        return self._read_truth() if self._supervised else self._label_by_agreement()

    def _read_truth(self) -> str:
        refuse_options("simulated scans", scanner=self.scanner)
        urls = [scan.url for scan in self._scans]
        truths = [(truth["person"], config.fingerprint(truth["joints"])) for truth in map(read_truth, urls)]
        people = list(dict.fromkeys(person for person, _ in truths))
        require(len(people) >= 2, "training needs scans of at least 2 people, to validate on one of them")
        validated = people[: math.ceil(self.config.validation_share * len(people))]
        write = partial(_write_records, self.run.work("examples"))
        files = list(self.run.executor.map("Reading scans", lambda: write, self._scans, reads=urls))
        self._task, self._people = PoseTask(files, np.isin([person for person, _ in truths], validated)), len(people)
        return config.fingerprint([*truths, self.parent.card.id] if self.parent else truths)

    def _label_by_agreement(self) -> str:
        assert self.parent
        self._teacher, self._profile = in_float32(PoseSource.open("vpose", self.parent.url)), read_scanner(self.scanner)
        self._found = found = read_unlabelled(
            self._scans,
            self.omissions.skipped,
            self._teacher,
            self._profile,
            lambda frames, pose, _: pose_records(frames, pose.refined_mm, pose.angles),
            self.run,
        )
        self._task = PoseTask([posed.file for posed in found.scans], found.held_out(self.config.validation_share))
        self.omissions = found.omissions
        return config.fingerprint([found.fingerprint, self.parent.card.id])

    def fits(self) -> list[Fit]:
        self._task.start = strip_prefix(tensors_of(self.parent.part(PART)), "network") if self.parent else None
        return [Fit(self._task, self.config.schedule, self.run.checkpoints(PART))]

    def export(self, outcomes: list[Checkpoint]) -> tuple[Card, dict[str, Part]]:
        task, graph = self._task, PoseGraph(PoseNet())
        graph.load_state_dict(outcomes[0].weights)
        scans = range(min(len(task.files), _NUM_CALIBRATION_SCANS))
        batches = (task.load(VIEWS * scan + np.arange(VIEWS)) for scan in scans)
        examples = [
            network_inputs(batch["frame"].numpy(), tuple(np.take(angles_of(VIEWS), batch["view"].numpy())))
            for batch in batches
        ]
        part = export_pose(graph, examples[:2])
        parts = {PART: with_graph(part, quantize_with_fallback(part.graph, examples))}
        data: TrainingData = {"scans": len(task.files)}
        if self._supervised:
            data["people"], metrics = self._people, task.measure(outcomes[0].predictions)
        else:
            after, before = (self._disagreement(source) for source in (PoseSource("ransac", parts), self._teacher))
            metrics = {"disagreement_mm": after, "disagreement_before_mm": before}
        preprocessing = {"input_size": INPUT_SIZE, "landmarks": LANDMARKS}
        simulated = self._supervised or self._found.simulated
        return self.card(outcomes, simulated, data, metrics=metrics, preprocessing=preprocessing), parts

    def _disagreement(self, source: PoseSource) -> float:
        """Return the reprojection error in mm of the skeletons that `source` fits to the held-out scans."""
        segment, count = Segmenter(source, self._profile), min(self._task.held_out.sum(), _NUM_EVAL_SCANS)
        poses = [segment(posed.scan.url, posed.scan.id).pose for posed in self._found.scans[:count]]
        return float(np.mean([np.median(pose.disagreement_mm) for pose in poses if pose]))

    def summarise(self, card: Card) -> Summary:
        if self._supervised:
            return Summary({"Mean joint error on simulated people held out": f"{card.metrics['mean_mm']:.1f} mm"})
        assert self.parent
        headlines = {
            "Disagreement of views, in scans held out": f"{card.metrics['disagreement_mm']:.1f} mm",
            "Before": f"{card.metrics['disagreement_before_mm']:.1f} mm",
        }
        notice = f"The scans have no true joints, so {self.parent.card.id} was adapted to what its views agree on."
        return Summary(headlines, [notice])


def _write_records(work: str, scan: ScanPath) -> str:
    read = read_scan(scan.url)
    records = pose_records(working_frames(read), to_mm(read_landmarks(scan.url)), read.angles)
    storage.write(url := storage.join(work, scan.id), records.tobytes(), durable=False)
    return url


def quantize_with_fallback(fp32_graph: bytes, examples: list[tuple[np.ndarray, np.ndarray]]) -> bytes:
    """Return the graph in 8-bit integers, which is twice as fast, unless that moves the joints."""

    def joints(graph: bytes) -> np.ndarray:
        network = Network(graph)
        return np.array([select(network(*example)[0], confined=False)[0] for example in examples])

    def moved_mm(graph: bytes) -> float:
        return float(np.linalg.norm(joints(graph) - joints(fp32_graph), axis=-1).mean())

    return first_accurate([quantized(fp32_graph, examples, _INT8_MODULES)], moved_mm, _MOST_MOVED_MM)[0] or fp32_graph
