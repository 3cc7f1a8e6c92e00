"""Join the cluster in RAY_ADDRESS, or start a private one that contacts no host but this one."""

import atexit
import logging
import os
import secrets
import shutil
import sys
import tempfile
from pathlib import Path
from typing import Any

from rayscreen.io.errors import InputError

BOOTSTRAP_CONFIG = "ray_bootstrap_config.yaml"
_LOCAL = "local"
_OBJECT_BYTES = 2**28  # actors read and write files themselves, so next to nothing passes through the object store

_log = logging.getLogger(__name__)
_private = False


def is_connected() -> bool:
    return "ray" in sys.modules and sys.modules["ray"].is_initialized()


def is_joined() -> bool:
    """To a cluster that the user started, where work belongs however little it is."""
    return is_connected() and not _private


def is_named() -> bool:
    """Whether there is such a cluster, joined yet or not."""
    return is_joined() or (not is_connected() and _address() is not None)


def is_private_by_request() -> bool:
    """RAY_ADDRESS=local is Ray's own way to ask for a new cluster on this machine."""
    return os.environ.get("RAY_ADDRESS") == _LOCAL


def _address() -> str | None:
    return None if is_private_by_request() else os.environ.get("RAY_ADDRESS") or None


def connect(object_bytes: int = _OBJECT_BYTES) -> None:
    """Call this before importing Ray, which reads some of its switches on import. It lasts until exit.

    `object_bytes` is the size of a private cluster's object store.
    """
    if is_connected():
        return
    if address := _address():
        _join(address)
    else:
        _start_private(object_bytes)


def _join(address: str) -> None:
    import ray

    try:
        _init(address)
    except (ConnectionError, ValueError, ray.exceptions.AuthenticationError) as error:
        raise InputError(f"cannot join the cluster in RAY_ADDRESS ({address}): {error}") from None


def _start_private(object_bytes: int) -> None:
    global _private
    _private = True
    os.environ.update(offline_switches())
    os.environ.setdefault("RAY_AUTH_TOKEN", secrets.token_hex(32))
    os.environ.setdefault("GOMP_SPINCOUNT", "2000")  # PyTorch's idle threads would spin on the data loader's core
    import ray

    # Where the user imported Ray earlier, it has already read RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER.
    ray._private.ray_constants.ENABLE_RAY_CLUSTER = False
    scratch, real_home = Path(tempfile.mkdtemp(prefix="rayscreen-")), str(Path.home())
    atexit.register(shutil.rmtree, scratch, ignore_errors=True)
    os.environ["HOME"] = str(offline_home(scratch))
    try:
        spill = str(scratch / ".spill")  # which only its owner can enter
        _init(_LOCAL, include_dashboard=False, object_store_memory=object_bytes, object_spilling_directory=spill)
    finally:
        os.environ["HOME"] = real_home
    atexit.register(ray.shutdown)  # Ray's own exit hook first sleeps for half a second


def _init(address: str, **options: Any) -> None:
    """Start without Ray's noise, which no option turns off."""
    import ray

    # The nodes' warnings go to standard output, where they would spoil `--json`.
    ray._private.worker.print_to_stdstream = lambda data, ignore_prefix: _log.info("%s", data["lines"])
    # The C++ core writes advice to standard error and, when told not to, announces that during `init`.
    os.environ.setdefault("RAY_BACKEND_LOG_LEVEL", "fatal")
    stderr = os.dup(2)
    with open(os.devnull, "wb") as nowhere:
        os.dup2(nowhere.fileno(), 2)
    try:
        ray.init(address, logging_level=logging.ERROR, log_to_driver=False, **options)
    finally:
        os.dup2(stderr, 2)
        os.close(stderr)


def offline_switches() -> dict[str, str]:
    """The environment in which a one-machine Ray keeps to loopback."""
    return {
        "RAY_USAGE_STATS_ENABLED": "0",
        "RAY_USAGE_STATS_REPORT_URL": "http://127.0.0.1:9",  # `ray start` sends one report even when off
        "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0",  # or 127.0.0.1 is replaced by the LAN address
    }


def offline_home(folder: Path) -> Path:
    """Make `folder` a HOME for Ray's processes.

    A head that finds no cluster config there asks the cloud metadata addresses where it is running. The
    user's own HOME must not get one, since `ray up` writes the same name. Links keep their credentials and
    caches within reach.
    """
    (folder / BOOTSTRAP_CONFIG).write_text("{}\n")
    for entry in Path.home().glob("*"):
        if entry.name != BOOTSTRAP_CONFIG:
            (folder / entry.name).symlink_to(entry)
    return folder
