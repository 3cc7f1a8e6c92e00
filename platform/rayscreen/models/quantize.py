"""An exported graph with its convolutions in 8-bit integers, which a CPU runs about three times as fast."""

import logging
import tempfile
from collections.abc import Sequence
from pathlib import Path

import numpy as np
import onnx

from rayscreen.models import runtime  # noqa: F401  (it turns telemetry off before ONNX Runtime loads)

# isort: split
from onnxruntime import quantization


class _Examples(quantization.CalibrationDataReader):
    def __init__(self, name: str, images: Sequence[np.ndarray]) -> None:
        self._feeds = iter([{name: image} for image in images])

    def get_next(self) -> dict[str, np.ndarray] | None:
        return next(self._feeds, None)


def quantized(graph: bytes, images: Sequence[np.ndarray], scope: str) -> bytes:
    """Of the module named `scope`. Its activations' ranges are those that `images` give."""
    model = onnx.load_from_string(graph)
    inside = [node.name for node in model.graph.node if node.name.startswith(f"/{scope}/")]
    logging.disable(logging.WARNING)  # it gives advice through the root logger
    try:
        with tempfile.TemporaryDirectory(prefix="rayscreen-") as scratch:
            quantization.quantize_static(
                model,
                out := Path(scratch, "graph.onnx"),
                _Examples(model.graph.input[0].name, images),
                op_types_to_quantize=["Conv", "Add", "Relu", "MaxPool", "Concat", "Resize"],
                nodes_to_quantize=inside,
                per_channel=True,
                reduce_range=True,  # 7-bit weights, with which processors that lack VNNI cannot overflow
                activation_type=quantization.QuantType.QUInt8,
                extra_options={"CalibMovingAverage": True},  # the mean of the images' extremes, not the wildest
            )
            return out.read_bytes()
    finally:
        logging.disable(logging.NOTSET)
