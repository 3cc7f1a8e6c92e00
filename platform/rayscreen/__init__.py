"""Train, evaluate and run security-screening threat detectors on Ray."""

import sys
from importlib.metadata import version

from rayscreen.api import (
    accept,
    calibrate,
    check,
    compare,
    demo,
    demo_models,
    evaluate,
    label,
    load,
    preprocess,
    read_scan,
    score,
    screen,
    segment,
    selftest,
    serve,
    simulate,
    train,
    training_config,
    tune,
    weights,
    write_keypoints,
)
from rayscreen.errors import InputError, Outage
from rayscreen.io.progress import show_progress

if sys.platform == "win32":
    raise ImportError("rayscreen runs on Linux and macOS. On Windows, install it inside WSL.")

__version__ = version("rayscreen")

__all__ = [
    "InputError",
    "Outage",
    "accept",
    "calibrate",
    "check",
    "compare",
    "demo",
    "demo_models",
    "evaluate",
    "label",
    "load",
    "preprocess",
    "read_scan",
    "score",
    "screen",
    "segment",
    "selftest",
    "serve",
    "show_progress",
    "simulate",
    "train",
    "training_config",
    "tune",
    "weights",
    "write_keypoints",
]
