"""What Python users get that the command line does not show."""

import json
import re

import numpy as np
import pytest
from PIL import Image

import rayscreen
from rayscreen.cli.main import create_app
from rayscreen.errors import InputError
from support import ROOT, python

RELEASED = ROOT / "tests/released/0.5.0"


def test_every_command_is_a_function_of_the_same_name(cli):
    assert {name.replace("-", "_") for name in create_app() if not name.startswith("-")} <= set(rayscreen.__all__)
    assert cli("--version").out.strip() == rayscreen.__version__


@pytest.mark.parametrize("mode", ["RGB", "RGBA", "L", "P", "CMYK", "I;16"])
def test_a_pil_image_gives_what_its_file_does_and_is_left_as_it_was(mode, bag_model, bags, tmp_path):
    screener, exif = rayscreen.load(bag_model, threshold=0.02), Image.Exif()
    exif[0x0112] = 6  # It is stored on its side.
    with Image.open(min(bags.glob("train/*.jpg"))) as bag:
        converted = bag.convert("L").convert(mode) if mode == "I;16" else bag.convert(mode)
        converted.save(path := tmp_path / ("bag.jpg" if mode == "CMYK" else "bag.png"), exif=exif)
    with Image.open(path) as image:
        size, (of_image, of_file) = image.size, screener.screen_many([image, path])
        assert (of_image.findings, of_image.decision) == (of_file.findings, of_file.decision) and not of_file.rejected
        assert image.size == size and of_image.plot() == of_file.plot() and of_file.plot().size == size[::-1]


def test_a_body_result_is_drawn_without_its_scan(model, few):
    screener, scan = rayscreen.load(model, threshold=1e-6), min(few.glob("*.aps"))
    result = screener.screen(scan)
    scan.unlink()
    assert (np.asarray(result.plot()) == (224, 0, 42)).all(axis=2).any()
    assert "is not a scan" in screener.screen(Image.new("L", (512, 660))).reason


@pytest.mark.parametrize(
    ("message", "in_python"),
    [
        ("give --overwrite, or --alarm-on.", "give `overwrite`, or `alarm_on`."),
        ("--from needs (--no-gpu)", "`from_` needs (`gpu=False`)"),
        ("is a copy of a--b and --c.aps in x/--d", "is a copy of a--b and --c.aps in x/--d"),
    ],
)
def test_errors_name_parameters_in_python_and_flags_on_the_command_line(message, in_python):
    error = InputError(message, "--file")
    assert (str(error), error.with_flags) == (f"--file: {in_python}", f"--file: {message}")


def test_changes_to_a_config_apply_in_order_and_a_bad_one_is_named(cli, tmp_path):
    (file := tmp_path / "config.yaml").write_text("size: 100\nschedule: {epochs: 2, batch_size: 3, seed: 4}")
    changes = ("--set", "schedule.batch_size=5", "schedule.learning_rate=1e-4", "--set", "weights=null", "--epochs", 6)
    whole = json.loads(cli("train", "baggage", "--config", file, *changes, "--print-config", "--json").out)
    schedule = [whole["schedule"][key] for key in ("epochs", "batch_size", "seed", "learning_rate")]
    assert (whole["size"], whole["weights"], schedule) == (100, None, [6, 5, 4, 1e-4])
    for change, cause in (
        ("epochs=3", "did you mean schedule.epochs"),
        ("size", "KEY=VALUE"),
        ("size=big", "cannot be"),
    ):
        assert cause in cli("train", "baggage", "--set", change, "--print-config", status=2).err
    with pytest.raises(InputError, match="`labels` cannot apply to `train baggage`"):
        rayscreen.train("baggage", "bags", tmp_path / "model", labels="labels.csv")


def test_the_verbs_leave_the_environment_alone_and_show_progress_unless_told_not_to(tmp_path):
    program = f"""
        import os
        import cv2, torch._dynamo, sklearn  # These libraries set variables of their own as they load.
        before = dict(os.environ)
        import rayscreen
        rayscreen.train("carrier", "{RELEASED}/inputs/pairs.csv", "model", epochs=1, config={{"folds": 2}})
        rayscreen.show_progress(False)
        rayscreen.screen("{RELEASED}/body-model", "{RELEASED}/inputs/a.npy")
        assert dict(os.environ) == before, dict(os.environ).items() ^ before.items()
    """
    shown = python(program, tmp_path).stderr
    assert re.findall("Running|epoch 1/1", shown) == ["Running", "epoch 1/1"]
