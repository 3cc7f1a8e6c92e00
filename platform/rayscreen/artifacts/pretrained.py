"""Pretrained weights: the one thing ever fetched from a host that the user did not name, and only once."""

import os
import tempfile
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from typing import Any

import huggingface_hub
import safetensors
import safetensors.torch
import torch
from torch import Tensor

from rayscreen.errors import InputError, require
from rayscreen.io import storage

_FILE, _CONFIG = "model.safetensors", "config.json"
FOLDER_VARIABLE = "RAYSCREEN_WEIGHTS"


def pretrained_weights(name: str, like: dict[str, Tensor]) -> dict[str, Tensor]:
    """Return the pretrained tensors for the keys of `like`, and check that their shapes match.

    `name` is a Hugging Face Hub model, a safetensors file, or a folder with one.
    """
    try:
        weights = safetensors.torch.load(storage.read_bytes(_locate(name)))
    except safetensors.SafetensorError as error:
        raise InputError(f"is not a safetensors file ({error})", name) from None
    for key, tensor in like.items():
        if key not in weights or weights[key].shape != tensor.shape:
            raise InputError(f"holds another network: it has no {key} of shape {tuple(tensor.shape)}", name)
    return {key: weights[key] for key in like}


@contextmanager
def pretrained_folder(name: str) -> Iterator[str]:
    """Yield a temporary local folder with a transformers model's config and weights, from a hub name or a folder."""
    if storage.is_folder(name):
        urls = [storage.join(name, file) for file in (_CONFIG, _FILE)]
    elif _is_hub_name(name):
        urls = [_named(name, file) for file in (_CONFIG, _FILE)]
    else:
        raise InputError("is neither a folder nor a model hub's name", name)
    with tempfile.TemporaryDirectory(prefix="rayscreen-") as folder:
        for file, url in zip((_CONFIG, _FILE), urls):
            storage.write(storage.join(folder, file), storage.read_bytes(url), durable=False)
        yield folder


def transformers_model(kind: Any, folder: str, name: str, role: str, new: Collection[str] = (), **options: Any) -> Any:
    """Load the folder that `pretrained_folder` gave for `name` as a transformers class, for the setting `role`.

    Only the modules named in `new` may lack weights of the right shape.
    """
    import transformers

    transformers.logging.set_verbosity_error()
    transformers.logging.disable_progress_bar()
    options |= {"attn_implementation": "eager", "use_safetensors": True, "dtype": torch.float32}
    try:
        model, report = kind.from_pretrained(folder, output_loading_info=True, ignore_mismatched_sizes=True, **options)
    except Exception as error:  # of transformers, safetensors or JSON
        raise InputError(f"cannot be {role}: {str(error).splitlines()[0]}", name) from None
    unloaded = [*report["missing_keys"], *(key for key, *_ in report["mismatched_keys"])]
    if lacking := [key for key in unloaded if set(key.split(".")).isdisjoint(new)]:
        raise InputError(f"cannot be {role}: it lacks the weights {min(lacking)}", name)
    return model.eval()


def copy_to(folder: str, name: str) -> None:
    """Download a hub model into `folder`, in the layout that `FOLDER_VARIABLE` expects.

    A timm model needs no config, so only its weights are copied.
    """
    require(_is_hub_name(name), f"{name} is not a model hub's name, such as timm/resnet50.a1_in1k")
    for file in (_FILE,) if name.startswith("timm/") else (_FILE, _CONFIG):
        url, data = storage.join(folder, name, file), storage.read_bytes(_from_hub(name, file))
        if not storage.exists(url):
            storage.write(url, data)
        elif storage.read_bytes(url) != data:
            raise InputError("differs from the hub's file, and would be lost; remove it, or use another folder", url)


def _locate(name: str) -> str:
    if storage.is_folder(name):
        return storage.join(name, _FILE)
    return _named(name, _FILE) if _is_hub_name(name) else name


def _is_hub_name(name: str) -> bool:
    path_like = name.endswith(".safetensors") or name.startswith((".", "/", "~"))
    return name.count("/") == 1 and not path_like


def _named(name: str, file: str) -> str:
    """Return the location of a hub model's file. If `FOLDER_VARIABLE` is set, the hub is never contacted."""
    if not (folder := os.environ.get(FOLDER_VARIABLE)):
        return _from_hub(name, file)
    if not storage.exists(url := storage.join(folder, name, file)):
        raise InputError(f"has no {name}/{file}; online, `rayscreen weights FOLDER {name}` downloads it", folder)
    return url


def _from_hub(name: str, file: str) -> str:
    try:
        # `hf_hub_download` alone would ask the hub for a newer revision every time.
        cached = huggingface_hub.try_to_load_from_cache(name, file)
        return cached if isinstance(cached, str) else huggingface_hub.hf_hub_download(name, file)
    except Exception as error:  # of the hub's client, or of the HTTP library under it
        raise InputError(
            f"cannot download {name} ({type(error).__name__}). If this machine is offline, run "
            f"`rayscreen weights FOLDER {name}` on another, copy that folder over and name it in {FOLDER_VARIABLE}"
        ) from None
