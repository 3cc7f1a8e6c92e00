"""Helpers that several test modules share."""

import io
import json
import os
import socket
import struct
import subprocess
import sys
import textwrap
import time
from functools import cache
from pathlib import Path

import numpy as np
import psutil
import pytest

from rayscreen.lanes.body.simulator.scans import Simulated, Simulation

ROOT = Path(__file__).parent.parent
BIN = Path(sys.executable).parent
# For the processes that tests start, and Ray's workers. Not every warning can be an error there, since Ray's own
# processes call deprecated parts of Python. Those that a library lays at our code are, and so is every FutureWarning.
_MODULES = [path.relative_to(ROOT / "platform").with_suffix("") for path in (ROOT / "platform").rglob("*.py")]
WARNINGS = ",".join(["error::FutureWarning", *(f"error:::{'.'.join(module.parts)}" for module in _MODULES)])
SIMULATION = Simulation(seed=11, people=100)  # not the seed of the shipped pose weights


@cache
def simulated(index: int) -> Simulated:
    return SIMULATION.scan(index)


def environment(**changes: str) -> dict[str, str]:
    inherited = {key: value for key, value in os.environ.items() if not key.startswith("RAY_")}
    inherited["PYTHONWARNINGS"] = WARNINGS
    return inherited | {"PATH": f"{BIN}{os.pathsep}{os.environ['PATH']}"} | changes


def rayscreen(*arguments: object, status: int = 0, prefix: tuple = ()) -> subprocess.CompletedProcess:
    """Run the installed command in a process of its own."""
    command = [*map(str, prefix), str(BIN / "rayscreen"), *map(str, arguments)]
    done = subprocess.run(command, capture_output=True, text=True, env=environment(), timeout=600)
    assert done.returncode == status, done.stderr
    assert "Traceback" not in done.stderr and "Warning:" not in done.stderr, done.stderr
    return done


def python(program: str, cwd: Path, status: int = 0) -> subprocess.CompletedProcess:
    """Run it in a process of its own, so that the other tests stay without its Ray."""
    command, env = [sys.executable, "-c", textwrap.dedent(program)], environment(PYTHONPATH=str(ROOT / "tests"))
    done = subprocess.run(command, env=env, cwd=cwd, capture_output=True, text=True, timeout=400)
    assert done.returncode == status, done.stdout + done.stderr
    return done


def free_port() -> int:
    with socket.create_server(("127.0.0.1", 0)) as server:
        return server.getsockname()[1]


def until(condition, seconds: float = 90):
    """The condition's first true value."""
    deadline = time.monotonic() + seconds
    while not (value := condition()):
        assert time.monotonic() < deadline, f"it did not happen within {seconds} s"
        time.sleep(0.25)
    return value


def descendants_named(start: str) -> list[psutil.Process]:
    """This process's descendants whose names start so. One that ends as they are listed is left out."""
    family = psutil.Process().children(recursive=True)
    return [it for it in psutil.process_iter(["name"]) if it in family and (it.info["name"] or "").startswith(start)]


def json_lines(text: str) -> list[dict]:
    return [json.loads(line) for line in text.splitlines()]


def unavailable(what: str) -> None:
    (pytest.fail if os.environ.get("CI") else pytest.skip)(f"needs {what}")


def tsa_bytes(samples: np.ndarray, *, volume=False, scale=1.0, pixel_m=(0.00195312, 0.003175), left_m=-0.5) -> bytes:
    """A TSA file of `samples` as they are stored, written from the format's offsets without our own writer."""
    header = bytearray(512)
    nt, ny, nx = np.array(samples.shape)[[1, 0, 2]] if volume else samples.shape
    struct.pack_into("<h", header, 276, 4 if samples.dtype == np.uint16 else 7)
    struct.pack_into("<f", header, 292, scale)
    struct.pack_into("<2f", header, 332, *pixel_m)
    struct.pack_into("<4i", header, 348, nx, ny, 1, nt)
    struct.pack_into("<f", header, 464, left_m)
    return bytes(header) + samples.tobytes()


def random_boxes(rng: np.random.Generator, count: int, span: float = 100) -> np.ndarray:
    corners = rng.uniform(0, span, (count, 2))
    return np.hstack([corners, corners + rng.uniform(span / 10, span / 2, (count, 2))])


def dicos_bytes(pixels: np.ndarray, photometric: str = "MONOCHROME2", bits: int = 16, **attributes: object) -> bytes:
    from pydicom import Dataset, uid
    from pydicom.dataset import FileMetaDataset

    dataset, buffer = Dataset(), io.BytesIO()
    dataset.file_meta = FileMetaDataset()
    dataset.SOPClassUID, dataset.SOPInstanceUID = uid.DICOSDigitalXRayImageStorageForPresentation, uid.generate_uid()
    dataset.set_pixel_data(pixels, photometric, bits)
    dataset.update(attributes)
    dataset.save_as(buffer, enforce_file_format=True)
    return buffer.getvalue()
