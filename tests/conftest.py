import os
import shutil
from pathlib import Path

import pytest

from rayscreen.cli.main import run
from rayscreen.io.errors import InputError
from support import json_lines, rayscreen, unavailable


@pytest.fixture(scope="session")
def scans(tmp_path_factory) -> Path:
    """48 labelled scans of 12 people."""
    folder = tmp_path_factory.mktemp("scans")
    rayscreen("simulate", "body", folder, "--count", 48, "--seed", 21)
    return folder


@pytest.fixture(scope="session")
def unseen(tmp_path_factory) -> Path:
    folder = tmp_path_factory.mktemp("unseen")
    rayscreen("simulate", "body", folder, "--count", 20, "--seed", 22, "--people", 10)
    return folder


@pytest.fixture
def few(scans, tmp_path) -> Path:
    """Copies of three scans, which a test may spoil, with all the labels."""
    folder = tmp_path / "few"
    folder.mkdir()
    for path in [*sorted(scans.glob("*.aps"))[:3], scans / "labels.csv"]:
        shutil.copy(path, folder)
    return folder


@pytest.fixture(scope="session")
def store(scans, tmp_path_factory) -> Path:
    folder = tmp_path_factory.mktemp("store")
    rayscreen("preprocess", scans, folder)
    return folder


@pytest.fixture(scope="session")
def stem():
    from rayscreen.body.raadnet.config import PRESETS
    from rayscreen.body.raadnet.stem import Stem

    try:
        return Stem.pretrained(PRESETS["fast"].backbone)
    except InputError as error:
        unavailable(f"the pretrained backbone: {error}")


@pytest.fixture(scope="session")
def model(store, stem, tmp_path_factory) -> Path:
    """A default ensemble, trained through the command line on Ray."""
    folder = tmp_path_factory.mktemp("model")
    done = rayscreen("train", "raadnet", store, folder, "--epochs", 6, "--json")
    assert len(json_lines(done.stdout)) == 1, "with --json, Ray must stay off standard output"
    return folder


@pytest.fixture
def cli(capsys):
    """Run a command in this process, check its exit status, and give what it printed."""

    def call(*arguments, status=0):
        got = run([os.fspath(it) if isinstance(it, Path) else str(it) for it in arguments])
        printed = capsys.readouterr()
        assert got == status, printed.err
        return printed

    return call


@pytest.fixture
def fit_here(monkeypatch):
    """Run fits in this process, for tests about everything but Ray."""

    def fit_all(fits, hardware, tick):
        for fit in fits:
            fit("cpu")

    monkeypatch.setattr("rayscreen.workflows.runs.fit_all", fit_all)
