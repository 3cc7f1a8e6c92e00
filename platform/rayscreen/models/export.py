"""From a PyTorch module to a part of a model folder, checked on the way."""

import io
import warnings
from collections.abc import Sequence

import numpy as np
import safetensors.torch
import torch
from torch import nn

from rayscreen.models.folder import Part
from rayscreen.models.runtime import Network

TOLERANCE = 2e-3  # absolute and relative; logits that close move a probability by under 0.001


class ExportError(RuntimeError):
    pass


def export(module: nn.Module, examples: Sequence[tuple[np.ndarray, ...]]) -> Part:
    """Trace `module` on the first example, then hold ONNX Runtime to PyTorch's outputs on all of them."""
    module = module.float().cpu().eval()
    graph = io.BytesIO()
    with warnings.catch_warnings(), torch.no_grad():
        # The tracing exporter is deprecated, but takes a second where its successor takes many.
        warnings.simplefilter("ignore")
        torch.onnx.export(module, _tensors(examples[0]), graph, dynamo=False, opset_version=18)  # type: ignore[arg-type]
    network = Network(graph.getvalue())
    for example in examples:
        with torch.no_grad():
            expected = module(*_tensors(example))
        for got, wanted in zip(network(*example), expected if isinstance(expected, tuple) else (expected,)):
            if not np.allclose(got, wanted.numpy(), rtol=TOLERANCE, atol=TOLERANCE):
                raise ExportError(f"the ONNX export differs from PyTorch by {np.abs(got - wanted.numpy()).max():g}")
    weights = {name: tensor.contiguous().clone() for name, tensor in module.state_dict().items()}
    return Part(safetensors.torch.save(weights), graph.getvalue())


def _tensors(arrays: tuple[np.ndarray, ...]) -> tuple[torch.Tensor, ...]:
    return tuple(torch.tensor(array) for array in arrays)
