"""An exported network as a function from arrays to arrays, on the CPU."""

import os

import numpy as np

os.environ["ORT_DISABLE_TELEMETRY"] = "1"  # read on import; ONNX Runtime otherwise reports to its makers

import onnxruntime


class Network:
    def __init__(self, graph: bytes) -> None:
        options = onnxruntime.SessionOptions()
        threads = os.environ.get("OMP_NUM_THREADS", "")  # Ray sets this to an actor's CPUs
        options.intra_op_num_threads = int(threads) if threads.isdecimal() else usable_cores()
        options.add_session_config_entry("session.force_spinning_stop", "1")  # others run between calls
        options.log_severity_level = 3
        self._session = onnxruntime.InferenceSession(graph, options, providers=["CPUExecutionProvider"])
        self._inputs = [node.name for node in self._session.get_inputs()]
        self._graph = graph

    def __reduce__(self) -> tuple[type, tuple[bytes]]:
        """A screener that has been used can still be sent to actors."""
        return Network, (self._graph,)

    def __call__(self, *inputs: np.ndarray) -> list[np.ndarray]:
        return self._session.run(None, dict(zip(self._inputs, inputs, strict=True)))


def usable_cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
