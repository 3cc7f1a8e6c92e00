"""An exported graph with its heavy layers in 8-bit integers, which a CPU runs two to three times as fast."""

import logging
import tempfile
from collections.abc import Callable, Sequence
from pathlib import Path

import numpy as np
import onnx

from rayscreen.models import runtime  # noqa: F401  (it turns telemetry off before ONNX Runtime loads)

# isort: split
from onnxruntime import quantization

MOST_AP50_LOST, MOST_LOG_LOSS_ADDED = 0.01, 0.003  # or the exact graph is kept

_LAYERS = ["Conv", "Gemm", "Add", "Relu", "Clip", "MaxPool", "Concat", "Resize"]


class _Examples(quantization.CalibrationDataReader):
    def __init__(self, names: list[str], examples: Sequence[tuple[np.ndarray, ...]]) -> None:
        self._feeds = (dict(zip(names, example)) for example in examples)

    def get_next(self) -> dict[str, np.ndarray] | None:
        return next(self._feeds, None)


def quantized(graph: bytes, examples: Sequence[tuple[np.ndarray, ...]], modules: Sequence[str]) -> bytes:
    """Of the modules with those names, at any depth. Their activations' ranges are those that `examples` give."""
    model = onnx.load_from_string(graph)
    names = [node.name for node in model.graph.node if any(f"/{module}/" in node.name for module in modules)]
    return _written(
        lambda out: quantization.quantize_static(
            model,
            out,
            _Examples([it.name for it in model.graph.input], examples),
            op_types_to_quantize=_LAYERS,
            nodes_to_quantize=names,
            per_channel=True,
            activation_type=quantization.QuantType.QUInt8,
            extra_options={"CalibMovingAverage": True},  # the mean of the examples' extremes, not the wildest
        )
    )


def with_integer_products(graph: bytes) -> bytes:
    """For a transformer, whose activations' ranges are found anew for each input."""
    model = onnx.load_from_string(graph)
    return _written(lambda out: quantization.quantize_dynamic(model, out, ["MatMul"], per_channel=True))


def _written(write: Callable[[Path], None]) -> bytes:
    logging.disable(logging.WARNING)  # the quantizer gives advice through the root logger
    try:
        with tempfile.TemporaryDirectory(prefix="rayscreen-") as scratch:
            write(out := Path(scratch, "graph.onnx"))
            return out.read_bytes()
    finally:
        logging.disable(logging.NOTSET)
