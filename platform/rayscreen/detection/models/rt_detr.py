"""The `transformer` detector: RT-DETR or D-FINE from the transformers library, for labs with GPUs.

It sees one square, as large as a training crop. A smaller image is padded to that, and a larger one is shrunk.
"""

import json
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from typing import Any

import torch
import torch.nn.functional as F
import transformers
from torch import Tensor, nn
from torchvision.ops import box_convert

from rayscreen.artifacts.pretrained import pretrained_folder, transformers_model
from rayscreen.detection.models.detector import Blueprint, Detector, Pass, Truth
from rayscreen.errors import InputError, require
from rayscreen.training.task import Batch

_MODEL_TYPES = ("rt_detr", "rt_detr_v2", "d_fine")
_CLASS_HEADS = ("class_embed", "enc_score_head", "denoising_class_embed")
_ABSENT = -20.0  # a logit that costs no loss and takes no gradient


class RTDetr(Detector):
    """A real-time detection transformer, trained by its own loss."""

    int8_plans = (("backbone",),)
    learning_rate_scales = {"backbone": 0.1}  # noqa: RUF012  (as its authors train it)

    def __init__(self, blueprint: Blueprint) -> None:
        super().__init__(blueprint)
        self.side, self.model = blueprint.config.augmentation.crop, _created(blueprint)
        settings = self.model.config
        cells = sum((self.side // stride) ** 2 for stride in settings.feat_strides)
        require(cells >= settings.num_queries, f"crop is too small for this model's {settings.num_queries} queries")
        self.feature_channels, self.region_channels = settings.encoder_hidden_dim, settings.d_model
        self.layout = json.loads(settings.to_json_string())

    def class_rows(self) -> dict[str, int]:
        return {name: 0 for name in self.state_dict() if not set(name.split(".")).isdisjoint(_CLASS_HEADS)}

    def forward(self, image: Tensor) -> tuple[Tensor, Tensor]:
        square, extent = self._square(image)
        outputs = self.model(pixel_values=square)
        return box_convert(outputs.pred_boxes[0], "cxcywh", "xyxy") * extent, outputs.logits[0].sigmoid()

    def losses(self, batch: Batch, every_proposal: bool = False) -> Pass:
        truth = Truth(batch["xyxy"][:, :, 0], batch["classes"], batch["angles"], batch["unboxed"])
        square, extent = self._square(_without_ignored(batch["pixels"], truth, self.pad_value))
        labels = [
            {"class_labels": classes[real], "boxes": box_convert(xyxy[real] / extent, "xyxy", "cxcywh")}
            for xyxy, classes, real in zip(truth.xyxy, truth.classes, truth.classes >= 0)
        ]
        is_boxed = F.one_hot(truth.classes + 1, 1 + truth.unboxed.shape[1])[..., 1:].any(dim=1)
        with self._silencing(truth.unboxed & ~is_boxed):
            outputs = self.model(pixel_values=square, labels=labels)
        # DDP needs a gradient for every parameter, and a batch with no object leaves some out.
        unused = 0 * sum(parameter.flatten()[0] for parameter in self.parameters() if parameter.requires_grad)
        queries = self.model.config.num_queries  # Those for denoising come before them.
        xyxy = box_convert(outputs.pred_boxes[:, -queries:].detach().float(), "cxcywh", "xyxy") * extent
        images = torch.arange(len(xyxy), device=xyxy.device).repeat_interleave(queries)
        rois, vectors = torch.cat([images[:, None], xyxy.flatten(0, 1)], 1), outputs.last_hidden_state[:, -queries:]
        features = outputs.encoder_last_hidden_state[self.model.config.feat_strides.index(16)]
        return Pass({"detection": outputs.loss + unused}, truth, features, rois, vectors.flatten(0, 1))

    def _square(self, images: Tensor) -> tuple[Tensor, Tensor]:
        """Return images as the network's (images, 3, side, side) input, and how many of their pixels its side spans."""
        one = images.new_ones(())
        height, width = one * images.shape[1], one * images.shape[2]  # as tensors, so that an export keeps them free
        extent = torch.maximum(height, width).clamp(min=self.side)
        steps = (torch.arange(self.side, device=images.device) + 0.5) / self.side * extent
        across, down = torch.meshgrid(2 * steps / width - 1, 2 * steps / height - 1, indexing="xy")
        grid = torch.stack([across, down], -1).expand(images.shape[0], -1, -1, -1)
        shifted = images.permute(0, 3, 1, 2) - self.pad_value
        return F.grid_sample(shifted, grid, align_corners=False) + self.pad_value, extent

    @contextmanager
    def _silencing(self, classes: Tensor) -> Iterator[None]:
        """Take the (images, classes) masked classes out of every head, so that they are not taught to be absent."""
        heads = {self.get_submodule(name.rpartition(".")[0]) for name in self.class_rows()}
        with ExitStack() as hooks:
            for head in (head for head in heads if isinstance(head, nn.Linear)):
                hook = head.register_forward_hook(lambda *call: call[-1].masked_fill(classes[:, None], _ABSENT))
                hooks.enter_context(hook)
            yield


def _created(blueprint: Blueprint) -> Any:
    """Return the library's model with a head for these classes: pretrained, or else as its layout or name says."""
    config, kind = blueprint.config, transformers.AutoModelForObjectDetection
    if config.weights:
        with pretrained_folder(config.weights) as folder:
            layout = transformers.PreTrainedConfig.get_config_dict(folder)[0]
            settings = _settings(layout, blueprint.classes, config.weights)
            return transformers_model(kind, folder, config.weights, "`weights`", _CLASS_HEADS, config=settings).train()
    settings = _settings(dict(blueprint.layout or {"model_type": config.backbone}), blueprint.classes, config.backbone)
    return kind.from_config(settings, attn_implementation="eager")


def _settings(layout: dict[str, Any], classes: int, name: str) -> Any:
    if layout.get("model_type") not in _MODEL_TYPES:
        raise InputError(f"is not a model of one of the types {', '.join(_MODEL_TYPES)}", name)
    kept = {key: value for key, value in layout.items() if key not in ("id2label", "label2id", "num_labels")}
    # Without these two sizes, its anchors and position embeddings follow the input.
    kept |= {"eval_size": None, "anchor_image_size": None}
    return transformers.AutoConfig.for_model(**kept, num_labels=classes)


def _without_ignored(pixels: Tensor, truth: Truth, pad_value: float) -> Tensor:
    """Return images with their regions to ignore painted out, since the library's loss knows no such regions."""
    ys, xs = (torch.arange(side, device=pixels.device) + 0.5 for side in pixels.shape[1:3])
    left, top, right, bottom = truth.xyxy[..., None].unbind(2)
    rows, columns = ((ys > top) & (ys < bottom)).float(), ((xs > left) & (xs < right)).float()
    ignored, boxed = (
        (rows * which[..., None]).transpose(1, 2) @ columns > 0 for which in (truth.classes < 0, truth.classes >= 0)
    )
    return pixels.masked_fill((ignored & ~boxed)[..., None], pad_value)
