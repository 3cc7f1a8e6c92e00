"""Run a model's networks in PyTorch, which is how screening uses a GPU."""

import warnings
from collections.abc import Iterator
from contextlib import contextmanager

import numpy as np
import safetensors.torch
import torch
from torch import nn

from rayscreen.artifacts.folder import Part


def best_device() -> str | None:
    """Return "cuda" if PyTorch finds a GPU, or else None."""
    return "cuda" if torch.cuda.is_available() else None


def gpu_count() -> int:
    """Return how many GPUs PyTorch sees, without starting CUDA."""
    return torch.cuda.device_count()


def why_no_gpu() -> str | None:
    """Return why PyTorch cannot compute on this machine's GPUs, or None if it can."""
    if not torch.backends.cuda.is_built():
        return "PyTorch was built with no CUDA"
    with warnings.catch_warnings(record=True) as warned:  # which is how PyTorch tells of a driver that is too old
        warnings.simplefilter("always")
        try:
            if torch.cuda.is_available() and working_gpus():
                return None
        except (RuntimeError, AssertionError) as error:  # The second is from a GPU that computes wrongly.
            return str(error).partition("\n")[0]
    return str(warned[0].message).partition(". ")[0] if warned else "PyTorch finds no CUDA device"


def working_gpus() -> list[str]:
    """Return the names of this machine's GPUs. Raise if any of them multiplies matrices differently from the CPU."""
    matrix, names = torch.arange(64.0).reshape(8, 8), []
    for index in range(torch.cuda.device_count()):
        there = matrix.to(f"cuda:{index}")
        torch.testing.assert_close((there @ there).cpu(), matrix @ matrix)
        names.append(torch.cuda.get_device_name(index))
    return names


@contextmanager
def torch_threads(count: int) -> Iterator[None]:
    """Let PyTorch compute on that many threads, and restore the earlier number at the end."""
    earlier = torch.get_num_threads()
    torch.set_num_threads(count)
    try:
        yield
    finally:
        torch.set_num_threads(earlier)


def tensors_of(part: Part) -> dict[str, torch.Tensor]:
    """Return a part's weights as a PyTorch state dict."""
    return safetensors.torch.load(part.weights)


class OnDevice:
    """A PyTorch module on a device, wrapped as an inference function from NumPy arrays to NumPy arrays."""

    def __init__(self, module: nn.Module, weights: dict[str, torch.Tensor], device: str) -> None:
        module.load_state_dict(weights)
        self._module, self._device = module.to(device).eval(), device

    def __call__(self, *inputs: np.ndarray) -> list[np.ndarray]:
        # TensorFloat-32 would move scores in their third digit, away from those that set the threshold.
        with torch.inference_mode(), torch.backends.cudnn.flags(enabled=True, allow_tf32=False):
            outputs = self._module(*(torch.tensor(array, device=self._device) for array in inputs))
        return [output.cpu().numpy() for output in (outputs if isinstance(outputs, tuple) else (outputs,))]
