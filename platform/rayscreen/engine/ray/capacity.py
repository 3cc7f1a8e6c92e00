"""What a cluster has or may grow to, and how work is laid out on that. What can never fit is refused."""

import math
import os
import time
from collections.abc import Sequence
from pathlib import Path
from typing import Any, NamedTuple

from rayscreen import cores
from rayscreen.engine.executor import Hardware
from rayscreen.engine.ray import cluster
from rayscreen.errors import InputError, Outage, require
from rayscreen.io import progress
from rayscreen.io.yaml_files import parse_yaml, read_yaml

MAY_GROW_TO, _MOST_NODES = "RAYSCREEN_MAY_GROW_TO", 10_000
GROWING_S = 30 * 60  # for a cloud to start a node, and for that to install the libraries
_HEAD = "node:__internal_head__"
_LEAST_CPU = 0.5  # three fits that share two cores end sooner than two and then one
_ACTORS_PER_GPU = 4  # each spends most of its time on the CPU, reading and cutting


class Node(NamedTuple):
    """An amount of CPUs and GPUs: what a node has, or what one worker asks for."""

    cpus: float
    gpus: float = 0

    @classmethod
    def of(cls, resources: dict[str, Any]) -> Node:
        """Return the CPUs and GPUs in a Ray resource dict."""
        return cls(resources.get("CPU", 0), resources.get("GPU", 0))

    @property
    def threads(self) -> int:
        """Return the number of threads for these CPUs, rounded up and at least 1."""
        return max(math.ceil(self.cpus), 1)

    def room_for(self, share: Node) -> int:
        """Return how many workers that each need `share` fit on this node."""
        return min(math.floor(has / wanted) for has, wanted in zip(self, share) if wanted)


def live_nodes() -> list[dict[str, Any]]:
    """Return Ray's records of the nodes that are alive."""
    import ray

    return [node for node in ray.nodes() if node["Alive"]]


def total(resource: str) -> float:
    """Return the total amount of a resource on the live nodes."""
    return sum(node["Resources"].get(resource, 0) for node in live_nodes())


def nodes() -> list[Node]:
    """Return the live nodes, or for an autoscaling cluster the head and all the workers that it may start."""
    live, config = [node["Resources"] for node in live_nodes()], Path.home() / cluster.BOOTSTRAP_CONFIG
    grown = autoscaled(read_yaml(str(config))) if cluster.is_joined() and config.exists() else []
    if cluster.is_joined() and (stated := os.environ.get(MAY_GROW_TO)):
        grown = stated_workers(stated)
    return [Node.of(resources) for resources in live if _HEAD in resources or not grown] + grown


def autoscaled(config: dict[str, Any]) -> list[Node]:
    """Return the workers allowed by the cluster config that `ray up` left on the head.

    Node types that state no resources, such as a lab's own machines, are left out.
    """
    groups = [group for group in config.get("available_node_types", {}).values() if group.get("resources")]
    return [Node.of(group["resources"]) for group in groups for _ in range(group.get("max_workers", 0))]


def stated_workers(text: str) -> list[Node]:
    """Return the workers that RAYSCREEN_MAY_GROW_TO lists. KubeRay's autoscaler tells a job nothing of its limits."""
    try:
        groups = [(group.pop("nodes"), group) for group in parse_yaml(text)]
        if all(group and group.keys() <= {"CPU", "GPU"} and count <= _MOST_NODES for count, group in groups):
            return [Node(*map(float, Node.of(group))) for count, group in groups for _ in range(count)]
    except AttributeError, KeyError, TypeError, ValueError:
        pass
    raise InputError("should look like [{nodes: 8, CPU: 16}, {nodes: 4, CPU: 16, GPU: 2}]", MAY_GROW_TO)


def live_room(share: Node) -> int:
    """Return how many workers that each need `share` would fit on the live nodes, if those were idle."""
    return sum(Node.of(node["Resources"]).room_for(share) for node in live_nodes())


def wait_for_room(share: Node, count: int) -> None:
    """Ask the autoscaler for so many workers if the live nodes are too few, and wait. Raise `Outage` if none come."""
    if live_room(share) >= count:
        return
    from ray.util import placement_group, remove_placement_group

    bundle = {name: amount for name, amount in zip(("CPU", "GPU"), share) if amount}
    wanted = f"room for {count} x {{{', '.join(f'{name}: {amount:g}' for name, amount in bundle.items())}}}"
    progress.note(f"Waiting up to {GROWING_S / 60:.0f} minutes for nodes with {wanted}.")
    demand, deadline = placement_group([bundle] * count), time.monotonic() + GROWING_S
    try:
        while live_room(share) < count:
            if time.monotonic() > deadline:
                raise Outage(f"the cluster did not grow to have {wanted}; `ray status` and `ray monitor` say why")
            time.sleep(1)
    finally:
        remove_placement_group(demand)


def worker_share(hardware: Hardware, fits: int, nodes: Sequence[Node]) -> Node:
    """Return the resources that each training worker asks for.

    With GPUs that is one GPU and its share of the CPUs. Otherwise it is the most CPUs with which all fits still run
    side by side.
    """
    gpus, workers = [node for node in nodes if node.gpus >= 1], hardware.workers
    if gpus if hardware.gpu is None else hardware.gpu:
        count = sum(int(node.gpus) for node in gpus)
        require(count >= workers, f"--workers {workers} needs a GPU for each, and the cluster has {count}")
        cpus = min(cores.MOST_PER_GPU, *(node.cpus / node.gpus for node in gpus))
        return Node(math.floor(cpus) or math.floor(100 * cpus) / 100, 1)

    def room(cpus: float) -> int:
        return sum(node.room_for(Node(cpus)) for node in nodes)

    most = room(_LEAST_CPU)
    require(workers <= most, f"--workers {workers} is more than the {most} that the cluster has CPUs for")
    shares = range(int(max(node.cpus for node in nodes)), 0, -1)
    return Node(next((cpus for cpus in shares if room(cpus) >= fits * workers), _LEAST_CPU))


def actor_share(gpu: bool, nodes: Sequence[Node]) -> tuple[Node, int]:
    """Return the resources that each actor of a map asks for, and how many actors fit."""
    share = Node(1, 1 / _ACTORS_PER_GPU if gpu else 0.0)
    count = sum(node.room_for(share) for node in nodes)
    require(count > 0, f"the cluster has no node with a CPU{' and a GPU' if gpu else ''} for this work")
    return share, count
