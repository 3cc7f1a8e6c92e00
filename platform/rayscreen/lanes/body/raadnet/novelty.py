"""An anomaly score: how unlike threat-free zones a zone is, so that an object of an unknown kind can still alarm."""

import math

import torch
from torch import Tensor, nn

from rayscreen.lanes.body.geometry import ZONES
from rayscreen.lanes.body.raadnet.stem import CHANNELS

_SHRINKAGE = 0.05  # of the covariance toward its mean variance, so that a few scans can estimate it
_STEEPNESS = 12  # logits for each factor of e in the distance


def describe_zones(features: Tensor, masks: Tensor) -> Tensor:
    """Return (B, 32) descriptors: each channel's strongest response within the mask, in any view."""
    return (features * masks[:, :, None]).amax((1, 3, 4))


class Novelty(nn.Module):
    """The Mahalanobis distance of a zone's descriptor from those of the same zone in threat-free scans, as a logit."""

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
