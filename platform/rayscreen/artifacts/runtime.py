"""A model's networks as functions from arrays to arrays. On a CPU, ONNX Runtime runs their exported graphs."""

import math
import threading
from collections.abc import Callable, Collection, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from rayscreen import cores
from rayscreen.artifacts.folder import ModelFolder, Part
from rayscreen.environment import temporary_environ
from rayscreen.errors import InputError

# ONNX Runtime reads this on import, and otherwise reports to its makers.
with temporary_environ({"ORT_DISABLE_TELEMETRY": "1"}):
    import onnxruntime

_SMALL_BYTES = 4 * 2**20  # such a graph's layers are over before a second thread has woken
_REFERENCE_VALUES = 32
# These are shares of an output's size. Processors differ in the last bit of a float, which 8-bit layers magnify.
_FLOAT_TOLERANCE, _INT8_TOLERANCE = 0.02, 0.25

Function = Callable[..., Sequence[np.ndarray]]
Rebuild = Callable[[str, Collection[str]], Any]  # from a part and its weights' names to an untrained torch module


class Network:
    """An ONNX Runtime session on the CPU, wrapped as a function from arrays to arrays."""

    def __init__(self, graph: bytes) -> None:
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = 1 if len(graph) < _SMALL_BYTES else cores.allowed()
        options.add_session_config_entry("session.force_spinning_stop", "1")  # others run between calls
        options.log_severity_level = 3
        self._session = onnxruntime.InferenceSession(graph, options, providers=["CPUExecutionProvider"])
        self._inputs = [node.name for node in self._session.get_inputs()]
        self.input_shapes = [node.shape for node in self._session.get_inputs()]  # a dynamic axis has a name

    def signature(self) -> dict[str, list[dict[str, Any]]]:
        """Return the name, the ONNX type and the shape of each input and output."""
        sides = {"inputs": self._session.get_inputs(), "outputs": self._session.get_outputs()}
        return {
            side: [{"name": node.name, "type": node.type, "shape": node.shape} for node in nodes]
            for side, nodes in sides.items()
        }

    def __call__(self, *inputs: np.ndarray) -> list[np.ndarray]:
        return self._session.run(None, dict(zip(self._inputs, inputs, strict=True)))


def reference_output(network: Function, inputs: Sequence[tuple[str, tuple[int, ...]]]) -> tuple[float, ...]:
    """Return a summary of a network's last output for a fixed pattern of inputs with these types and shapes.

    It takes the highest values along the first axis, since a detector's regions come in no fixed number or order.
    """
    patterns = []
    for dtype, shape in inputs:
        wave = 0.5 + 0.5 * np.sin(np.arange(math.prod(shape)) ** 1.2 / 50).reshape(shape)
        patterns.append((wave * 255 if dtype == "uint8" else wave * 0.99 + 0.001).astype(dtype))
    output = np.nan_to_num(network(*patterns)[-1])
    return tuple(output.reshape(len(output), -1).max(axis=0)[:_REFERENCE_VALUES].astype(float).round(6).tolist())


def with_graph(part: Part, graph: bytes | None) -> Part:
    """Return a part with another graph of the same weights, such as an 8-bit one, or unchanged for None."""
    if graph is None or part.reference is None:
        return replace(part, graph=graph or part.graph)
    from_graph = reference_output(Network(graph), part.reference.inputs)
    return replace(part, graph=graph, reference=replace(part.reference, from_graph=from_graph))


class Networks:
    """A model's networks by part name, each loaded on first use. A copy sent to another process loads its own."""

    def __init__(self, model: ModelFolder) -> None:
        self.model = model
        self._loaded: dict[str, Function] = {}
        self._loading = threading.Lock()
        self.moved: set[str] = set()  # the parts that PyTorch runs

    def __call__(self, part: str) -> Function:
        with self._loading:
            if part not in self._loaded:
                self._loaded[part] = self._checked(part, Network(self.model.graph(part)))
            return self._loaded[part]

    def move(self, part: str, rebuild: Rebuild, device: str) -> None:
        """Run a part in PyTorch on `device` from now on, unless `rebuild` returns None for it."""
        from rayscreen.artifacts.device import OnDevice, tensors_of

        weights = tensors_of(self.model.part(part))
        if (module := rebuild(part, weights.keys())) is not None:
            self._loaded[part] = self._checked(part, OnDevice(module, weights, device))
            self.moved.add(part)

    def _checked(self, part: str, network: Function) -> Function:
        """Return a network, or raise `InputError` if it does not give the reference output in the model's card."""
        if reference := self.model.card.references.get(part):
            wanted = reference.from_graph if isinstance(network, Network) else reference.from_weights
            tolerance = _FLOAT_TOLERANCE if wanted == reference.from_weights else _INT8_TOLERANCE
            gap = np.abs(np.subtract(reference_output(network, reference.inputs), wanted)).max()
            if not gap <= tolerance * reference.size:
                raise InputError(
                    f"its {part} network gives other values on this machine than when it was trained, by {gap:.3g}; "
                    "install the versions in constraints.txt, or use another machine",
                    self.model.url,
                )
        return network

    def __reduce__(self) -> tuple[type, tuple[ModelFolder]]:
        return Networks, (self.model,)
