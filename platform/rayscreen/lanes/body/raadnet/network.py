"""A stem with its heads: what is trained and what is exported."""

from collections.abc import Iterable

import torch
from torch import Tensor, nn

from rayscreen.lanes.body.raadnet.config import RaadNetConfig
from rayscreen.lanes.body.raadnet.heads import FAST_HEADS, PaperHead
from rayscreen.lanes.body.raadnet.novelty import Novelty, describe_zones
from rayscreen.lanes.body.raadnet.stem import Recolour, Stem, pool_masks


class RaadNet(nn.Module):
    """A stem with one or more heads, which share its features. The fast preset has one head for each fold."""

    def __init__(self, stem: Stem, heads: Iterable[nn.Module]) -> None:
        super().__init__()
        self.stem, self.heads = stem, nn.ModuleList(heads)
        self.novelties = nn.ModuleList()  # one for each head, if there are any; the higher logit counts

    def forward(self, pixels: Tensor, masks: Tensor, rcv: Tensor, recolour: Recolour | None = None) -> Tensor:
        """Return the (heads, B) logits of a batch of zones."""
        features = self.stem(pixels, recolour)
        features, masks = features.reshape(*pixels.shape[:2], *features.shape[1:]), pool_masks(masks)
        logits = torch.stack([head(features, masks, rcv) for head in self.heads])
        if not self.novelties:
            return logits
        descriptors, zone_index = describe_zones(features, masks), rcv[:, 0].argmax(1)  # A zone's own IoU is 1.
        return logits.maximum(torch.stack([novelty(descriptors, zone_index) for novelty in self.novelties]))


class Ensemble(nn.Module):
    """The networks of all folds, as one module for export."""

    def __init__(self, members: Iterable[RaadNet]) -> None:
        super().__init__()
        self.members = nn.ModuleList(members)

    @classmethod
    def untrained(cls, config: RaadNetConfig, novelty: bool = False) -> Ensemble:
        """Return an ensemble of the configured architecture with random weights."""
        if config.architecture == "paper":
            return cls(RaadNet(Stem.untrained(config.backbone), [PaperHead(config.width)]) for _ in range(config.folds))
        heads = [FAST_HEADS[config.head](config.width) for _ in range(config.folds)]
        network = RaadNet(Stem.untrained(config.backbone), heads)
        network.novelties.extend(Novelty() for _ in heads if novelty)
        return cls([network])

    def forward(self, pixels: Tensor, masks: Tensor, rcv: Tensor) -> Tensor:
        """Return the (folds, B) logits of a batch of zones."""
        return torch.cat([member(pixels, masks, rcv) for member in self.members])
