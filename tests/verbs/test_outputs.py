"""A command replaces or deletes only what rayscreen wrote for that purpose, and an output has one writer at a time."""

import json
import shutil
import subprocess
import sys
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from PIL import Image

from rayscreen.artifacts.card import Card
from rayscreen.artifacts.folder import ModelFolder, Part
from rayscreen.errors import InputError
from rayscreen.io import storage
from rayscreen.io.outputs import claim_file, claim_folder
from rayscreen.lanes.body.preprocess import Cropper
from rayscreen.lanes.body.zones.store import CropStore
from support import ROOT, json_lines

BODY = ("body-model", "inputs/a.npy")
BAG = ("baggage-model", "inputs/bag.jpg")
PHOTO = ("carrier-model", "inputs/photo.jpg")
TRAIN = ("train", "carrier", "inputs/pairs.csv", "model", "--epochs", 1)


@pytest.fixture(autouse=True)
def lab(tmp_path, monkeypatch):
    """Work in a folder with a small model of each lane, a crop store and an audit log."""
    monkeypatch.chdir(shutil.copytree(ROOT / "tests/released/0.5.0", tmp_path / "lab"))


def contents():
    return {path: path.read_bytes() for path in Path().rglob("*") if path.is_file()}


@pytest.fixture
def refused(cli):
    """Run a command that must be refused with every file as it was, and give its message."""

    def call(*arguments):
        before, printed = contents(), cli(*arguments, status=2)
        assert contents() == before
        return printed.err

    return call


def put(name, data=b"my own work"):
    storage.write(name, data)
    return Path(name)


@pytest.mark.parametrize("screened", [BODY, BAG])
@pytest.mark.parametrize(
    "out",
    ["audit.jsonl", "body-model/card.json", "body-model/out_of_fold.csv", "crops/_labels.csv", "staff.csv",
     "inputs/pairs.csv", "sample.csv", "theirs.json", "mine.jsonl", "reviewed.csv"],
)  # fmt: skip
def test_screen_replaces_a_users_file_only_on_request(cli, refused, screened, out):
    put("staff.csv", b"name,shift\n")
    put("sample.csv", b"Id,Probability\n" + b"".join(b"a_Zone%d,0.5\n" % z for z in sorted(range(1, 18), key=str)))
    put("theirs.json", b'[{"image_id": 1, "category_id": 1, "bbox": [1, 2, 3, 4], "score": 0.5}]')
    put("mine.jsonl", b'{"input": "a", "note": "checked"}\n')
    put("reviewed.csv", b"input,decision,reason,label,score,x1,y1,x2,y2,verdict\n")
    assert "--overwrite" in refused("screen", *screened, "--out", out)
    before = Path(out).read_bytes()
    cli("screen", *screened, "--out", out, "--overwrite")
    assert Path(out).read_bytes() != before


@pytest.mark.parametrize("screened", [BODY, BAG, PHOTO, ("baggage-model", "inputs/clear-bag.jpg")])
@pytest.mark.parametrize("suffix", ["csv", "json", "jsonl"])
def test_screen_replaces_its_own_earlier_output_and_an_empty_file(cli, screened, suffix):
    out = put(f"out.{suffix}", b"")
    for _ in range(2):
        cli("screen", *screened, "--out", out)
    assert out.stat().st_size and not list(Path().glob(".*"))


@pytest.mark.parametrize("lane", ["body", "baggage", "pairs"])
def test_evaluate_replaces_only_its_own_earlier_files(cli, refused, bags, lane):
    shutil.copytree(bags / "test", "bags", ignore=lambda _, names: sorted(names)[4:])
    if lane == "pairs":
        cli(*TRAIN)
    data = {
        "body": ("body-model", "crops"),
        "baggage": ("baggage-model", "bags"),
        "pairs": ("model", "inputs/pairs.csv"),
    }
    evaluate = ("evaluate", *data[lane], "--out", "report")
    for _ in range(2):
        cli(*evaluate)
    written = sorted(Path("report").iterdir())
    assert len(written) == 4 and "--overwrite" in refused("screen", *BODY, "--out", written[2])
    for path in written:
        put(path, b'{"mine": 1}')
        assert "--overwrite" in refused(*evaluate)
        cli(*evaluate, "--overwrite")
    for table in Path("report").glob("*.csv"):
        table.write_text(table.read_text().replace("\n", ",my notes\n", 1))
        assert "--overwrite" in refused(*evaluate)
        cli(*evaluate, "--overwrite")


def test_segment_replaces_only_its_own_picture(cli, refused):
    segment = ("segment", "inputs/a.npy")
    for _ in range(2):
        cli(*segment, "--picture", "zones.png")
    assert "--overwrite" in refused(*segment, "--picture", "inputs/bag.jpg")
    assert "--overwrite" in refused(*segment, "--out", "inputs/pairs.csv")
    cli(*segment, "--picture", "inputs/bag.jpg", "--overwrite")
    assert Path("inputs/bag.jpg").stat().st_size != (ROOT / "tests/released/0.5.0/inputs/bag.jpg").stat().st_size


@pytest.mark.parametrize("pictures", ["inputs", "inputs/seen"])
def test_pictures_among_the_inputs_are_not_screened_and_replace_no_other_image(cli, refused, pictures):
    screen = ("screen", "baggage-model", "inputs", "--pictures", pictures, "--json")
    first, second = cli(*screen), cli(*screen)
    assert len(json_lines(first.out)) == 3 and (first.out, first.err) == (second.out, second.err)
    Image.new("RGB", (9, 9)).save(f"{pictures}/bag.screened.jpg")
    assert "--overwrite" in refused(*screen)


def test_preprocess_leaves_a_users_files_in_a_store_and_they_do_not_spoil_it(cli, refused):
    pq.write_table(pa.table({"x": [1]}), "crops/my_analysis.parquet")
    shutil.copy("crops/a.parquet", "crops/a backup.parquet")
    mine = [put("crops/notes.parquet"), put("crops/100%.parquet"), put("crops/.partial-draft")]
    mine += [Path("crops/my_analysis.parquet"), Path("crops/a backup.parquet")]
    before = [path.read_bytes() for path in mine]
    cli("preprocess", "inputs/a.npy", "crops", "--overwrite", "--refine", "none")
    assert [path.read_bytes() for path in mine] == before
    assert [entry.id for entry in CropStore.open("crops").whole_entries()] == ["a"]
    shutil.copy("inputs/a.npy", "my_analysis.npy")
    assert "not a file of the store" in refused("preprocess", "my_analysis.npy", "crops", "--overwrite")


@pytest.mark.parametrize("changed", [False, True])
def test_a_stopped_run_keeps_a_store_unfinished_until_its_scans_are_done_or_given_up(cli, changed):
    def preprocess(scans, *options):
        return json.loads(cli("preprocess", scans, "crops", "--json", *options).out)["pending"]

    def stop(scans):
        def stopping(self, path, crop=Cropper.__call__):
            if path.id == "y":
                raise KeyboardInterrupt
            return crop(self, path)

        with pytest.MonkeyPatch.context() as patch:
            patch.setattr(Cropper, "__call__", stopping)
            cli("preprocess", scans, "crops", status=130)

    for name in ("mon/x.npy", "mon/y.npy", "tue/z.npy"):
        put(name, Path("inputs/a.npy").read_bytes())
    if changed:
        preprocess("mon")
        Path("mon/y.npy").touch()
    stop("mon")
    assert preprocess("tue") == preprocess("tue") == 1
    assert "left 1 scans undone (y)" in cli("evaluate", "body-model", "crops", status=2).err
    assert preprocess("mon") == 0 and len(CropStore.open("crops").whole_entries()) == 5
    Path("mon/y.npy").touch()
    stop("mon")
    assert preprocess("tue", "--overwrite") == 0 and CropStore.open("crops").whole_entries()


def test_training_leaves_a_users_files_in_its_folder(cli):
    mine = [put("model/.work/thesis.txt"), put("model/.work/images/0"), put("model/mine.onnx")]
    cli(*TRAIN)
    shutil.copytree("model/checkpoints/pairs", "model/checkpoints/best")
    mine += [put("model/checkpoints/pairs/notes.txt"), Path("model/checkpoints/best/checkpoint.safetensors")]
    before = [path.read_bytes() for path in mine]
    cli(*TRAIN, "--overwrite")
    assert [path.read_bytes() for path in mine] == before


@pytest.mark.parametrize(
    ("command", "name"),
    [
        (("train", "baggage", "inputs", "model"), "detector.onnx"),
        (("train", "raadnet", "crops", "model"), "ensemble.safetensors"),
        (("train", "raadnet", "crops", "model"), "out_of_fold.csv"),
        (("train", "pose", "inputs", "model"), "pose.onnx"),
        (("train", "vpose", "inputs", "model"), "refiner.onnx"),
        (TRAIN, "card.json"),
        (TRAIN, "checkpoints/run.json"),
        (("calibrate", "body-model", "crops", "model", "--pd", 0.5), "ensemble.onnx"),
    ],
)
@pytest.mark.parametrize("options", [(), ("--overwrite",)])
def test_a_model_never_replaces_a_file_that_is_no_models(refused, command, name, options):
    put(f"model/{name}", b"{}")
    assert f"model/{name.split('/')[0]}: " in refused(*command, *options)


def test_a_model_that_was_killed_as_it_was_written_is_still_ours_and_leaves_no_stale_part(monkeypatch):
    card, write = Card("body", "pose", True, {}, {}, {}, []), storage.write
    ModelFolder.write("model", card, {"old": Part(b"1", b"2")})
    with monkeypatch.context() as patch, pytest.raises(ZeroDivisionError):
        patch.setattr(storage, "write", lambda url, *data: 1 / 0 if url.endswith("card.json") else write(url, *data))
        ModelFolder.write("model", card, {"killed": Part(b"3", b"4")})
    ModelFolder.write("model", card, {"killed": Part(b"5", b"6")})
    assert sorted(path.name for path in Path("model").iterdir()) == ["card.json", "killed.onnx", "killed.safetensors"]


@pytest.mark.parametrize(
    ("command", "name"),
    [(("simulate", "carrier", "out", "--count", 1), "person_keypoints.json"),
     (("demo", "--out", "out"), "metrics.json"),
     (("weights", "out", "timm/resnet18.a1_in1k"), "timm/resnet18.a1_in1k/model.safetensors")],
)  # fmt: skip
def test_the_other_commands_keep_to_the_rule(refused, encoder, command, name):
    put(f"out/{name}")
    assert "would be lost" in refused(*command)


@pytest.mark.parametrize(
    ("command", "output"),
    [
        ((*TRAIN, "--overwrite"), "model"),
        (("preprocess", "inputs", "crops"), "crops"),
        (("calibrate", "body-model", "crops", "model", "--pd", 0.5), "model"),
        (("screen", *BODY, "--out", "out/a.csv", "--overwrite"), "out/a.csv"),
        (("screen", *BAG, "--pictures", "out"), "out"),
        (("evaluate", "body-model", "crops", "--out", "out"), "out/metrics.json"),
        (("segment", "inputs/a.npy", "--picture", "out/a.png"), "out/a.png"),
        (("segment", "inputs", "--out", "out/a.csv"), "out/a.csv"),
        *((("simulate", lane, "out", "--count", 1), "out") for lane in ("body", "baggage", "carrier")),
        (("demo", "--out", "out"), "out"),
        (("weights", "out"), "out"),
    ],
)
def test_an_output_in_use_is_refused_under_any_name(refused, command, output):
    Path("alias").symlink_to(".")
    url = f"alias/{output}"
    with claim_file(url, lambda _: True) if Path(output).suffix else claim_folder(url):
        assert "being written by another" in refused(*command)


def test_the_claim_of_a_process_ends_when_it_is_killed():
    program = "from rayscreen.io.outputs import claim_folder\nwith claim_folder('out'): print(flush=True); input()"
    with subprocess.Popen([sys.executable, "-c", program], stdin=subprocess.PIPE, stdout=subprocess.PIPE) as holder:
        holder.stdout.readline()
        with pytest.raises(InputError, match="being written"), claim_folder("out"):
            pass
        holder.kill()
    with claim_folder("out"):
        pass
    assert not list(Path("out").iterdir())
