"""Train the shipped stem of the body lane, from a folder of simulated scans of 16 views.

    python benchmarks/stem.py WORK SCANS [--epochs 10]

It writes WORK/stem.safetensors. The stem learns three things from 80 x 80 windows, each through a head that is then
dropped: MobileNetV2's features, where the simulator's threats are, and where a faint patch of any shape was painted.
"""

import argparse
from dataclasses import dataclass
from pathlib import Path

import cv2
import numpy as np
import safetensors.torch
import torch
from torch import Tensor, nn
from torch.nn import functional as F

from rayscreen.lanes.body.frames import HALF, working_frames
from rayscreen.lanes.body.geometry import VIEWS
from rayscreen.lanes.body.raadnet.config import MOBILENET
from rayscreen.lanes.body.raadnet.stem import CHANNELS, STRIDE, Stem
from rayscreen.lanes.body.scans.readers import read_scan
from rayscreen.lanes.body.simulator.scans import read_landmarks, read_truth
from rayscreen.lanes.body.zones.crops import SIZE
from rayscreen.training.checkpoints import strip_prefix
from rayscreen.training.layers import conv_bn_relu
from rayscreen.training.schedule import Schedule
from rayscreen.training.task import Batch, Dataset, StepOutput, Task
from rayscreen.training.trainer import Fit

WINDOWS, VALIDATED_SCANS = 80_000, 40  # in an epoch, and held out
TAUGHT = 8  # MobileNetV2 sees one window in so many, since it costs more than the student's whole step
CELLS = (np.arange(SIZE // STRIDE) + 0.5) * STRIDE


def read(scans: list[Path], work: Path) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Return all working frames, each one's landmarks, and the boxes of its threats padded with NaN."""
    if not (work / "truth.npz").exists():
        frames = np.lib.format.open_memmap(work / "frames.npy", "w+", "u1", (len(scans), VIEWS, *HALF[::-1]))
        boxes = np.full((len(scans), VIEWS, 3, 4), np.nan)
        for at, scan in enumerate(scans):
            frames[at] = working_frames(read_scan(scan))
            for number, threat in enumerate(read_truth(str(scan))["threats"]):
                for view, box in threat["boxes"].items():
                    boxes[at, int(view), number] = box
        np.savez(work / "truth.npz", np.array([read_landmarks(str(scan)) for scan in scans]) / 2, boxes / 2)
    arrays = np.load(work / "frames.npy", "r"), *np.load(work / "truth.npz").values()
    return tuple(np.asarray(array).reshape(-1, *array.shape[2:]) for array in arrays)


def field(count: int, side: int) -> Tensor:
    return F.interpolate(torch.randn(count, 1, side, side), (SIZE, SIZE), mode="bilinear")


class Student(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.stem, self.teacher = Stem.untrained(None), Stem.pretrained(MOBILENET).requires_grad_(False)
        self.imitate = nn.Conv2d(CHANNELS, CHANNELS, 1)
        self.find = nn.Sequential(conv_bn_relu(CHANNELS, 32), conv_bn_relu(32, 32), nn.Conv2d(32, 2, 1))
        self.to(memory_format=torch.channels_last)

    def forward(self, batch: Batch) -> StepOutput:
        features, taught = self.stem(batch["pixels"]), len(batch["pixels"]) // TAUGHT
        wanted = self.teacher.eval()(batch["pixels"][:taught].round()).float()
        wanted = (wanted - wanted.mean((0, 2, 3), keepdim=True)) / wanted.std((0, 2, 3), keepdim=True)
        threat, patch = self.find(features).float().unbind(1)
        losses = {
            "teacher": 0.1 * F.mse_loss(self.imitate(features[:taught]).float(), wanted),
            "threat": 4 * F.binary_cross_entropy_with_logits(threat, batch["threat"], batch["counted"]),
            "patch": 0.5 * F.binary_cross_entropy_with_logits(patch, batch["patch"]),
        }
        return StepOutput(losses, {})


@dataclass
class Distillation(Task):
    """An example is a frame and the middle of a window in it, which is at a threat or a landmark."""

    monitored = ("threat", "min")
    frames: np.ndarray
    landmarks: np.ndarray
    boxes: np.ndarray

    def build(self) -> nn.Module:
        return Student()

    def training_data(self, rng: np.random.Generator) -> Dataset:
        return self._windows(np.arange(VIEWS * VALIDATED_SCANS, len(self.frames)), WINDOWS, rng)

    def validation_data(self) -> Dataset:
        return self._windows(np.arange(VIEWS * VALIDATED_SCANS), 2000, np.random.default_rng(0))

    def _windows(self, among: np.ndarray, count: int, rng: np.random.Generator) -> Dataset:
        frames, threats = rng.choice(np.argwhere(np.isfinite(self.boxes[among, :, 0])), count // 2).T
        others = rng.choice(among, count // 2)
        at_threats = self.boxes[among[frames], threats].reshape(-1, 2, 2).mean(axis=1)
        at_landmarks = self.landmarks[others, rng.integers(self.landmarks.shape[1], size=len(others))]
        corners = np.concatenate([at_threats, at_landmarks]) - SIZE / 2 + rng.uniform(-24, 24, (count, 2))
        keys = np.column_stack([[*among[frames], *others], corners.clip(0, np.subtract(HALF, SIZE))])
        return Dataset(keys.astype(int), self.load)

    def load(self, keys: np.ndarray) -> Batch:
        """A cell is a threat's if it is in the middle half of its box. The rest of the box does not count."""
        pixels = np.stack([self.frames[frame, top : top + SIZE, left : left + SIZE] for frame, left, top in keys])
        low, high = (self.boxes[keys[:, 0]].reshape(-1, 3, 2, 2) - keys[:, None, None, 1:]).transpose(2, 0, 1, 3)
        off = np.abs(CELLS - (low + high)[..., None] / 2)  # (windows, threats, x and y, cells)

        def within(reach: np.ndarray) -> np.ndarray:
            across, down = (off <= reach[..., None]).transpose(2, 0, 1, 3)
            return (down[..., None] & across[..., None, :]).any(axis=1)

        threat = within(np.maximum((high - low) / 4, STRIDE / 2))
        arrays = {"pixels": pixels[:, None], "threat": threat, "counted": threat | ~within((high - low) / 2 + STRIDE)}
        return {name: torch.tensor(array, dtype=torch.float32) for name, array in arrays.items()}

    def augment(self, batch: Batch) -> Batch:
        """Return the windows with a painted patch, and as other scanners might show them."""
        if torch.rand(()) < 0.5:
            batch = {name: tensor.flip(-1) for name, tensor in batch.items()}
        image, count = batch["pixels"] / 255, len(batch["pixels"])

        def uniform(low: float, high: float) -> Tensor:
            return torch.empty(count, 1, 1, 1).uniform_(low, high)

        patch = ((field(count, 5) - 0.9) * uniform(4, 25)).clamp(0, 1) * (uniform(0, 1) < 0.3) * (image > 0.08)
        exponent = patch * (uniform(-0.4, 0.25) + uniform(0, 0.3) * field(count, 32))
        soft = torch.from_numpy(cv2.blur(image.flatten(0, 2).numpy(), (3, 3))).view_as(image)
        image = torch.lerp(image, soft, uniform(-0.3, 0.6)).clamp(min=1e-4).log() + exponent
        image = ((image + uniform(0, 0.25) * field(count, 6)) * uniform(0.7, 1.25) + uniform(-0.5, 0.15)).exp()
        image = image + uniform(0, 0.17) ** 2 * (1 + 2 * (torch.rand_like(image) - 0.5))
        return batch | {"pixels": 255 * image.clamp(max=1), "patch": F.avg_pool2d(patch, STRIDE)[:, 0]}

    def predict(self, module: nn.Module, batch: Batch) -> Tensor:
        logits = module.find(module.stem(batch["pixels"]))[:, 0]
        errors = F.binary_cross_entropy_with_logits(logits, batch["threat"], batch["counted"], reduction="none")
        return errors.mean((1, 2))

    def measure(self, predictions: np.ndarray) -> dict[str, float]:
        return {"threat": float(predictions.mean())}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("work", type=Path)
    parser.add_argument("scans", type=Path)
    parser.add_argument("--epochs", type=int, default=10)
    given = parser.parse_args()
    given.work.mkdir(parents=True, exist_ok=True)
    task = Distillation(*read(sorted(given.scans.glob("*.aps")), given.work))
    schedule = Schedule(given.epochs, batch_size=96, learning_rate=6e-3, weight_decay=0.03, optimizer="muon")
    (fit := Fit(task, schedule, str(given.work / "checkpoints")))()
    weights = strip_prefix(fit.outcome().weights, "stem")
    safetensors.torch.save_file(
        {name: tensor.contiguous() for name, tensor in weights.items()}, given.work / "stem.safetensors"
    )
    print(fit.outcome().history[-1])


if __name__ == "__main__":
    main()
