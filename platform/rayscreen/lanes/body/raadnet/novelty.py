"""An anomaly score: how unlike threat-free zones a zone is, so that an object of an unknown kind can still alarm."""

import math

import numpy as np
import torch
from torch import Tensor, nn

from rayscreen.errors import require
from rayscreen.lanes.body.geometry import ZONES
from rayscreen.lanes.body.raadnet.stem import CHANNELS
from rayscreen.training.loading import Records

_SHRINKAGE = 0.05  # of the covariance toward its mean variance, so that a few scans can estimate it
_STEEPNESS = 12  # logits for each factor of e in the distance


def describe_zones(features: Tensor, masks: Tensor) -> Tensor:
    """Return (B, 32) descriptors: each channel's strongest response within the mask, in any view."""
    return (features * masks[:, :, None]).amax((1, 3, 4))


class Novelty(nn.Module):
    """The Mahalanobis distance of a zone's descriptor from those of the same zone in threat-free scans, as a logit."""

    means: Tensor
    whitening: Tensor

    def __init__(self) -> None:
        super().__init__()
        self.means = nn.Buffer(torch.zeros(len(ZONES), CHANNELS))
        self.whitening = nn.Buffer(torch.eye(CHANNELS))  # scaled so that the limit is at a distance of 1

    @classmethod
    def fit(cls, descriptors: Tensor, false_alarm_rate: float) -> Novelty:
        """Fit it to (scans, 17, 32) threat-free descriptors, with the logit 0 where it stops that share of scans."""
        novelty = cls()
        novelty.means = descriptors.mean(0)
        centred = (descriptors - novelty.means).flatten(0, 1)
        covariance = centred.T @ centred / len(centred)
        covariance += (_SHRINKAGE * covariance.diagonal().mean() + 1e-6) * torch.eye(CHANNELS)
        whitening = torch.linalg.cholesky(covariance.inverse())
        worst = (centred @ whitening).norm(dim=1).reshape(len(descriptors), -1).amax(1)
        # Scans are nearer to a fit to themselves than new ones will be, and no limit is under a Gaussian's mean.
        limit = worst.quantile(1 - false_alarm_rate).clamp(min=math.sqrt(CHANNELS)) * (1 + 2 / len(descriptors))
        novelty.whitening = whitening / limit
        return novelty

    def forward(self, descriptors: Tensor, zone_index: Tensor) -> Tensor:
        """Return one logit for each zone."""
        squared = ((descriptors - self.means[zone_index]) @ self.whitening).square().sum(-1)
        return _STEEPNESS / 2 * (squared + 1e-6).log()


def stored_descriptors(record: np.dtype, url: str) -> np.ndarray:
    """Return the descriptors of a scan's zones, from the file of its cached features."""
    batch = Records([url], record).read((0, zone) for zone in range(len(ZONES)))
    return describe_zones(batch["features"].float().permute(0, 1, 4, 2, 3), batch["masks"] / 255).numpy()


def fit_for_folds(
    descriptors: np.ndarray, is_clear: np.ndarray, fold_of: np.ndarray, false_alarm_rate: float
) -> tuple[list[Novelty], np.ndarray]:
    """Return each fold's score, fitted to the other folds' threat-free scans, and the out-of-fold logits."""
    novelties, logits = [], np.empty(descriptors.shape[:2])
    for held_out in (fold_of == fold for fold in np.unique(fold_of)):
        learnt = descriptors[is_clear & ~held_out]
        require(len(learnt) > 0, "--clear needs scans of more people, so that every fold trains on some")
        novelties.append(novelty := Novelty.fit(torch.from_numpy(learnt), false_alarm_rate))
        logits[held_out] = novelty(torch.from_numpy(descriptors[held_out]), torch.arange(len(ZONES))).numpy()
    return novelties, logits
