"""A pretend GPU. Its tensors lie on the CPU, but mixing them with the CPU's fails as it would on a real one."""

import torch
from torch.overrides import TorchFunctionMode
from torch.utils._pytree import tree_leaves

DEVICE = torch.device("cpu", 1)
_INDEXING = ("__getitem__", "__setitem__")


def place(tensors) -> None:
    for tensor in tree_leaves(tensors):
        if isinstance(tensor, torch.Tensor):
            tensor.is_elsewhere = True


def _is_there(value: object) -> bool:
    return getattr(value, "is_elsewhere", False)


class Elsewhere(TorchFunctionMode):
    def __torch_function__(self, function, types, args=(), kwargs=None):
        name, given = function.__name__, tree_leaves((args, kwargs))
        if function == torch.Tensor.device.__get__ and _is_there(args[0]):
            return DEVICE
        there = any(map(_is_there, given))
        if name in _INDEXING and _is_there(args[0]):  # a GPU's tensor may be indexed by the CPU's
            given = tree_leaves(args[2:])
        if there and name != "to" and any(torch.is_tensor(it) and it.ndim and not _is_there(it) for it in given):
            raise RuntimeError(f"{name} is given tensors of two devices")
        if there and name in ("numpy", "__array__"):
            raise RuntimeError("NumPy cannot read a GPU's tensor")
        result = function(*args, **(kwargs or {}))
        sent = any(isinstance(it, torch.device) and it == DEVICE for it in given)
        if name == "cpu" or (name == "to" and sent):
            result = result.clone()
        if sent or (there and name != "cpu"):
            place(result)
        return result
