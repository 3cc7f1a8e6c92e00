"""The lane's pretrained transformers, wrapped to take a (1, height, width, 3) image in 0 to 1."""

from itertools import pairwise
from typing import Any, cast

import torch
import transformers
from torch import Tensor, nn

from rayscreen.artifacts.pretrained import pretrained_folder, transformers_model
from rayscreen.errors import InputError
from rayscreen.training.layers import imagenet_normalised


def _load(kind: Any, name: str, setting: str) -> Any:
    with pretrained_folder(name) as folder:
        return transformers_model(kind, folder, name, setting)


def _fold_norms(model: nn.Module) -> None:
    """Fold a DETR's frozen batch norms into their convolutions.

    They would otherwise export as layers of their own, which costs time and accuracy in int8.
    """
    for parent in list(model.modules()):
        for (_, conv), (name, norm) in pairwise(list(parent.named_children())):
            if isinstance(conv, nn.Conv2d) and type(norm).__name__ == "DetrFrozenBatchNorm2d":
                given = cast(Any, norm)
                conv.weight, conv.bias = nn.utils.fuse_conv_bn_weights(
                    conv.weight, conv.bias, given.running_mean, given.running_var, 1e-5, given.weight, given.bias
                )
                setattr(parent, name, nn.Identity())


class PersonDetector(nn.Module):
    """A pretrained DETR, reduced to its person class."""

    def __init__(self, name: str) -> None:
        super().__init__()
        self.model = _load(transformers.AutoModelForObjectDetection, name, "--people")
        labels = {label.casefold(): int(index) for index, label in self.model.config.id2label.items()}
        if "person" not in labels or self.model.config.model_type != "detr":
            raise InputError("is not a DETR with the class person", name)
        self.person = labels["person"]
        _fold_norms(self.model)

    def forward(self, image: Tensor) -> tuple[Tensor, Tensor]:
        """Return the (regions, 4) boxes in pixels, and their (regions, 1) scores for a person."""
        outputs = self.model(pixel_values=imagenet_normalised(image))
        x, y, width, height = outputs.pred_boxes[0].unbind(-1)  # shares of the image's size
        xs, ys = torch.stack([x - width / 2, x + width / 2], 1), torch.stack([y - height / 2, y + height / 2], 1)
        xyxy = torch.stack([xs * image.shape[2], ys * image.shape[1]], 2).flatten(1)
        return xyxy, outputs.logits[0].softmax(-1)[:, self.person, None]


class PatchEncoder(nn.Module):
    """A pretrained DINOv2 that gives a feature vector for each patch of an image."""

    def __init__(self, name: str) -> None:
        super().__init__()
        self.model = _load(transformers.AutoModel, name, "`backbone` in --config")
        if self.model.config.model_type != "dinov2":
            raise InputError("is not a DINOv2, which the fast architecture needs as its backbone", name)
        self.model.embeddings.interpolate_pos_encoding = self._positions

    def _positions(self, tokens: Tensor, height: int, width: int) -> Tensor:
        """Resize DINOv2's position embeddings bicubically, as two matrix products, which export to a faster graph."""
        stored, patch = self.model.embeddings.position_embeddings, self.model.config.patch_size
        side = self.model.config.image_size // patch
        down, across = (
            nn.functional.interpolate(torch.eye(side)[None, None], (length // patch, side), mode="bicubic")[0, 0]
            for length in (height, width)
        )
        rows = (down @ stored[0, 1:].reshape(side, -1)).reshape(-1, side, stored.shape[2])
        return torch.cat([stored[:, :1], (across @ rows).reshape(1, -1, stored.shape[2])], 1)

    def forward(self, image: Tensor) -> Tensor:
        """Return the (patches, channels) features, row by row."""
        return self.model(pixel_values=imagenet_normalised(image)).last_hidden_state[0, 1:]
