"""How the workers of one fit find each other.

PyTorch's usual store listens on every interface, with no authentication, and asks the DNS server for the name
of each address that connects, even 127.0.0.1. Workers on one machine meet through a private file instead.
"""

import os
import sys
import tempfile
from datetime import timedelta
from typing import Any

import psutil
import ray
import torch.distributed as dist
from ray.train.torch import TorchConfig

from rayscreen.engine.ray import _compat


class Rendezvous(TorchConfig):
    """A `TorchConfig` whose workers keep to loopback if they share a machine, and else to the cluster's network."""

    @property
    def backend_cls(self) -> type:
        """Return the Ray Train backend that sets up the process group."""
        return _Backend


class _Backend(_compat.torch_backend()):  # type: ignore[misc]
    def on_start(self, worker_group: Any, backend_config: Rendezvous) -> None:
        if len(set(worker_group.execute(lambda: ray.get_runtime_context().get_node_id()))) > 1:
            worker_group.execute(_name_interface)
            super().on_start(worker_group, backend_config)
            return
        backend = "nccl" if worker_group.get_resources_per_worker().get("GPU") else "gloo"
        worker_group.execute(_join_group, backend, worker_group.execute_single(0, _new_file), backend_config.timeout_s)


def _name_interface() -> None:
    """Name the interface of the node's address. Gloo would go by the host's name, which often means loopback."""
    own = ray.util.get_node_ip_address()
    for name, addresses in psutil.net_if_addrs().items():
        if any(address.address == own for address in addresses):
            os.environ.setdefault("GLOO_SOCKET_IFNAME", name)
            os.environ.setdefault("NCCL_SOCKET_IFNAME", f"={name}")


def _new_file() -> str:
    handle, path = tempfile.mkstemp(prefix="rayscreen-rendezvous-")
    os.close(handle)
    return path


def _join_group(backend: str, file: str, timeout_s: float) -> None:
    os.environ["GLOO_SOCKET_IFNAME"] = "lo0" if sys.platform == "darwin" else "lo"
    os.environ["NCCL_SOCKET_IFNAME"] = "=lo"  # or it would listen on the machine's network
    context = ray.train.get_context()
    rank, world = context.get_world_rank(), context.get_world_size()
    device = ray.train.torch.get_device() if backend == "nccl" else None
    dist.init_process_group(backend, f"file://{file}", timedelta(seconds=timeout_s), world, rank, device_id=device)
