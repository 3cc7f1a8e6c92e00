"""Trains the pose network on frames with ground-truth joints, or with pseudo-labels on which a scan's views agree."""

from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional as F

from rayscreen.lanes.body.frames import QUARTER, quartered
from rayscreen.lanes.body.geometry import FIELD_MM, JOINTS, LANDMARKS, VIEWS, Angles, to_pixels
from rayscreen.lanes.body.pose.augmentation import NO_PERSON, SIZE, augment
from rayscreen.lanes.body.pose.network import PoseNet
from rayscreen.lanes.body.pose.selection import WINDOW
from rayscreen.lanes.body.zones.views import cropped, nearest_view
from rayscreen.training.loading import Records
from rayscreen.training.task import Batch, Dataset, StepOutput, Task

_SIGMA_CELLS = 0.55
# Landmarks run from -1 to 1 across the frame, and a view is the nearest of the TSA's 16.
RECORD = np.dtype([("frame", "u1", QUARTER[::-1]), ("landmarks", "f4", (len(LANDMARKS), 2)), ("view", "i8")])


def pose_records(frames: np.ndarray, landmarks_mm: np.ndarray, angles: Angles) -> np.ndarray:
    """Return a scan's 16 training records, each with a quarter-scale frame. Fewer views than that are repeated."""
    used, records = np.resize(cropped(angles), VIEWS), np.empty(VIEWS, RECORD)
    records["frame"], records["view"] = quartered(frames[used]), [nearest_view(angles[view]) for view in used]
    records["landmarks"] = to_pixels(landmarks_mm[used], (2, 2)) - 1
    return records


def _peaks(heatmaps: Tensor) -> Tensor:
    """Return the (x, y) of each heatmap's highest cell, as (N, L, 2) from -1 to 1."""
    rows, columns = heatmaps.shape[-2:]
    flat = heatmaps.flatten(2).argmax(2)
    return torch.stack([(flat % columns + 0.5) / columns, (flat // columns + 0.5) / rows], dim=2) * 2 - 1


def _centroids(heatmaps: Tensor, near: Tensor) -> Tensor:
    """Return the soft argmax of (N, L, H, W) logits in a window round each (x, y) of `near`, as `selection` does."""
    rows, columns = heatmaps.shape[-2:]
    counts = near.new_tensor([columns, rows])
    steps = torch.arange(-WINDOW, WINDOW + 1, device=near.device)
    home = ((near + 1) / 2 * counts).floor().clamp(0 * counts, counts - 1)
    cells = home[:, :, None] + torch.cartesian_prod(steps, steps)  # (N, L, window, 2)
    inside = ((cells >= 0) & (cells < counts)).all(3)
    flat = (cells[..., 1] * columns + cells[..., 0]).long() * inside
    weights = heatmaps.flatten(2).gather(2, flat).masked_fill(~inside, -1e4).softmax(2)
    return ((weights[..., None] * cells).sum(2) + 0.5) / counts * 2 - 1


def _axes(views: Tensor) -> Tensor:
    angles = views * (2 * torch.pi / VIEWS)
    return torch.stack([angles.cos(), angles.sin()], dim=1)


def _distance_mm(offsets: Tensor) -> Tensor:
    return (offsets * offsets.new_tensor(FIELD_MM / 2)).norm(dim=-1)


class PoseLosses(nn.Module):
    """The pose network with its training losses."""

    def __init__(self) -> None:
        super().__init__()
        self.network = PoseNet().to(memory_format=torch.channels_last)

    def forward(self, batch: Batch) -> StepOutput:
        """Return the heatmap, position and view losses of a batch. Corrupted frames count only in the view loss."""
        views, gt_landmarks = batch["view"], batch["landmarks"]
        # The angle is blurred by half a step, so that the views between these 16 are familiar too.
        heatmaps, pred_views = self.network(batch["frame"], _axes(views + torch.rand_like(views.float()) - 0.5))
        heatmaps, whole = heatmaps.float().contiguous(), (views != NO_PERSON)[:, None]
        with torch.autocast(heatmaps.device.type, enabled=False):
            wide, tall = (_gaussian(gt_landmarks[..., axis], heatmaps.shape[3 - axis]) for axis in (0, 1))
            expected = ((heatmaps * wide[:, :, None]).sum(3) * tall).sum(2)
            cross_entropy = heatmaps.flatten(2).logsumexp(2) - expected
            error_mm = _distance_mm(_centroids(heatmaps, gt_landmarks) - gt_landmarks)
            losses = {
                "heatmap": (cross_entropy * whole).mean(),
                "position": (error_mm * whole).mean() / 25,
                "view": 0.3 * F.cross_entropy(pred_views.float(), views, label_smoothing=0.02),
            }
        return StepOutput(losses, {})


def _gaussian(centres: Tensor, cells: int) -> Tensor:
    """Return the Gaussian target along one axis of a heatmap, for landmarks at `centres` from -1 to 1."""
    offsets = torch.arange(cells, device=centres.device) + 0.5 - (centres[..., None] + 1) / 2 * cells
    return (-0.5 * (offsets / _SIGMA_CELLS) ** 2).softmax(-1)


@dataclass
class PoseTask(Task):
    """Trains the pose network. An example is one view of one scan."""

    monitored = ("mean_mm", "min")
    compiled = ("network",)

    files: list[str]  # of `examples.pose_records`
    held_out: np.ndarray  # (scans,) bool
    start: dict[str, Tensor] | None = None

    def build(self) -> nn.Module:
        losses = PoseLosses()
        if self.start:
            losses.network.load_state_dict(self.start)
        return losses

    def training_data(self, rng: np.random.Generator) -> Dataset:
        return Dataset(np.flatnonzero(np.repeat(~self.held_out, VIEWS)), self.load)

    def validation_data(self) -> Dataset:
        return Dataset(np.flatnonzero(np.repeat(self.held_out, VIEWS)), self.load)

    def load(self, rows: np.ndarray) -> Batch:
        """Return a batch of frames, landmarks and views. A row's number is 16 times its scan plus its record."""
        return Records(self.files, RECORD).read(zip(*np.divmod(rows, VIEWS)))

    def augment(self, batch: Batch) -> Batch:
        keys = ("frame", "landmarks", "view")
        return dict(zip(keys, augment(*(batch[key] for key in keys))))

    def predict(self, module: nn.Module, batch: Batch) -> Tensor:
        """Return each joint's error in mm, as (N, joints)."""
        frames = F.interpolate(batch["frame"][:, None].float(), SIZE, mode="bilinear")[:, 0]
        heatmaps = module.get_submodule("network")(frames, _axes(batch["view"]))[0].contiguous()
        return _distance_mm(_centroids(heatmaps, _peaks(heatmaps)) - batch["landmarks"])[:, : len(JOINTS)]

    def measure(self, predictions: np.ndarray) -> dict[str, float]:
        return {"mean_mm": float(predictions.mean()), "median_mm": float(np.median(predictions))}
