"""Train, evaluate and run security-screening threat detectors on Ray."""

import sys
from importlib.metadata import version

from rayscreen.api import (
    accept,
    add_token,
    calibrate,
    check,
    compare,
    demo,
    demo_models,
    evaluate,
    export,
    export_cases,
    import_cases,
    label,
    list_tokens,
    load,
    preprocess,
    read_scan,
    remove_token,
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
    "add_token",
    "calibrate",
    "check",
    "compare",
    "demo",
    "demo_models",
    "evaluate",
    "export",
    "export_cases",
    "import_cases",
    "label",
    "list_tokens",
    "load",
    "preprocess",
    "read_scan",
    "remove_token",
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
