"""Pretrained weights: the one thing ever fetched from a host that the user did not name, and only once."""

import huggingface_hub
import safetensors
import safetensors.torch
from torch import Tensor

from rayscreen.io import storage
from rayscreen.io.errors import InputError

_FILE = "model.safetensors"


def pretrained_weights(name: str, like: dict[str, Tensor], setting: str = "backbone") -> dict[str, Tensor]:
    """The tensors of a hub model, a safetensors file or a folder with one, for the keys and shapes in `like`.

    `setting` is the key of the config that named it.
    """
    try:
        weights = safetensors.torch.load(storage.read_bytes(_locate(name, setting)))
    except safetensors.SafetensorError as error:
        raise InputError(f"is not a safetensors file ({error})", name) from None
    for key, tensor in like.items():
        if key not in weights or weights[key].shape != tensor.shape:
            raise InputError(f"holds another network: it has no {key} of shape {tuple(tensor.shape)}", name)
    return {key: weights[key] for key in like}


def _locate(name: str, key: str) -> str:
    if storage.is_folder(name):
        return storage.join(name, _FILE)
    if name.count("/") != 1 or name.endswith(".safetensors") or name.startswith((".", "/", "~")):
        return name
    try:
        # `hf_hub_download` alone would ask the hub for a newer revision every time.
        cached = huggingface_hub.try_to_load_from_cache(name, _FILE)
        return cached if isinstance(cached, str) else huggingface_hub.hf_hub_download(name, _FILE)
    except Exception as error:  # of the hub's client, or of the HTTP library under it
        raise InputError(
            f"cannot download {name} ({type(error).__name__}). On an offline machine, copy its {_FILE} "
            f"from huggingface.co and name that file as `{key}` in --config"
        ) from None
