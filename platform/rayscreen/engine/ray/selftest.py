"""`selftest`: whether a cluster can do the work, before a lab trusts it with days of it."""

import json
import os
import platform
import uuid
from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from importlib.metadata import version
from typing import Any

from rayscreen.artifacts.device import working_gpus
from rayscreen.engine.executor import Hardware
from rayscreen.engine.ray import capacity, preflight
from rayscreen.engine.ray.capacity import Node
from rayscreen.engine.ray.train import fit_all
from rayscreen.errors import Failure, InputError, WorkerError
from rayscreen.io import storage
from rayscreen.training import checks
from rayscreen.training.trainer import Fit

_COMPARED = ("rayscreen", "ray", "torch", "torchvision", "timm", "numpy", "onnxruntime", "opencv-python-headless")


@dataclass(frozen=True)
class Check:
    """One thing that `selftest` tried, and what it found."""

    name: str
    passed: bool
    found: str


SampleFits = Callable[[str], dict[str, Fit | InputError]]  # makes a small fit of each method in a folder
ScreenOn = Callable[[str], str]  # screens an input on a torch device, and says what it found


def selftest(folder: str, sample_fits: SampleFits, screen_on: ScreenOn) -> Iterator[Check]:
    """Yield the checks of a cluster that this process is connected to. Training is tried once every node has passed."""
    storage.refuse_file(folder)
    scratch = storage.join(storage.absolute(folder), f"selftest-{uuid.uuid4().hex[:8]}")
    try:
        nodes = list(_nodes(scratch))
        yield from nodes
        if all(check.passed for check in nodes):
            yield from _training(scratch, sample_fits, screen_on)
    finally:
        with suppress(Failure):
            storage.remove(scratch)


def _nodes(scratch: str) -> Iterator[Check]:
    storage.write(storage.join(scratch, "sent"), secret := os.urandom(2**20))
    nodes, own = capacity.live_nodes(), _versions()
    with preflight.requirements() as requirements:
        stored = preflight.on_nodes(partial(_copy_back, requirements, scratch), nodes)
    for node, gpus, copy in zip(nodes, preflight.on_nodes(working_gpus, nodes), stored):
        name, has = f"node {node['NodeManagerAddress']}", Node.of(node["Resources"])
        if isinstance(gpus, Failure):
            yield Check(name, False, gpus.cause)
        else:
            found = f"{has.cpus:g} CPUs and {has.gpus:g} GPUs, and PyTorch computes on {', '.join(gpus) or 'no GPU'}"
            yield Check(name, len(gpus) >= has.gpus, found)
        if isinstance(copy, Failure):
            yield Check(f"storage from {name}", False, copy.cause)
        else:
            same = storage.exists(copy) and storage.read_bytes(copy) == secret
            yield Check(f"storage from {name}", same, "it reads and writes" if same else "what it writes is not shared")
    answers = zip((node["NodeManagerAddress"] for node in nodes), preflight.on_nodes(_versions, nodes))
    versions = {name: dict.fromkeys(own, "unknown") if isinstance(told, Failure) else told for name, told in answers}
    yield compare_versions(own, versions)


def _versions() -> dict[str, str]:
    return {"Python": platform.python_version()} | {name: version(name) for name in _COMPARED}


def compare_versions(own: dict[str, str], nodes: dict[str, dict[str, str]]) -> Check:
    """Return whether every node has the versions of this process."""
    odd = [
        f"{node} has {name} {theirs[name]}, and not {own[name]}"
        for node, theirs in nodes.items()
        for name in own
        if theirs[name] != own[name]
    ]
    return Check("versions", not odd, "; ".join(odd) or ", ".join(f"{name} {own[name]}" for name in own))


def _copy_back(requirements: preflight.StorageRequirements, scratch: str) -> str:
    requirements.verify()
    if not storage.exists(sent := storage.join(scratch, "sent")):
        raise InputError(f"it cannot see {storage.parent(scratch)}; name a URL, or a folder that every node mounts")
    storage.write(copy := storage.join(scratch, uuid.uuid4().hex), storage.read_bytes(sent))
    return copy


def _training(scratch: str, sample_fits: SampleFits, screen_on: ScreenOn) -> Iterator[Check]:
    fits = {}
    for method, fit in sample_fits(scratch).items():
        if isinstance(fit, InputError):
            yield Check(f"train {method}", False, fit.with_flags)
        else:
            fits[f"train {method}"] = fit
    nodes = [node for record in capacity.live_nodes() if any(node := Node.of(record["Resources"]))]
    workers, found = int(sum(node.gpus for node in nodes)) or max(len(nodes), 2), storage.join(scratch, "found")
    trials: dict[str, Callable[[Any], str]] = {"link": checks.check_all_reduce, "screen": lambda on: screen_on(str(on))}
    trials |= {name: partial(checks.check_training, fit) for name, fit in fits.items()}
    failure = None
    try:
        fit_all([partial(_try, trials, found)], Hardware(workers), lambda _: None)
    except (Failure, WorkerError) as error:
        failure = " ".join(str(error).strip().splitlines()[-2:])
    done = json.loads(storage.read_bytes(found)) if storage.exists(found) else {}
    yield from (Check(name, True, outcome) for name, outcome in done.items())
    if failure:
        yield Check(next((name for name in trials if name not in done), "training"), False, failure)


def _try(trials: dict[str, Callable[[Any], str]], found: str, device: Any, callbacks: object) -> None:
    """Run each trial on a worker's device. Rank 0 writes those that all workers passed to `found`."""
    done = {}
    for name, trial in trials.items():
        done[name] = trial(device)
        if checks.is_first_once_all_are_done():
            storage.write(found, json.dumps(done).encode())
