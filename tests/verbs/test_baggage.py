import csv
import json
import pickle
import shutil
import subprocess
import sys

import cv2
import numpy as np
import pytest
from PIL import Image

import rayscreen
from rayscreen import boxes
from rayscreen.artifacts.device import tensors_of
from rayscreen.artifacts.folder import ModelFolder
from rayscreen.io.images import read_picture
from rayscreen.lanes.carrier.simulator.scenes import scene
from support import ROOT, dicos_bytes, json_lines
from support import rayscreen as command

TINY = "backbone: test_resnet\nint8: false\nsize: 96\nweights: null\naugmentation: {crop: 64, crops_per_image: 1}\n"


@pytest.fixture(scope="module")
def screener(bag_model):
    return rayscreen.load(bag_model, allow_simulated=True)


@pytest.fixture(scope="module")
def by_decision(screener, bags):
    """For alarm, the staged bag with the highest score; for clear, a checkpoint bag."""
    results = [screener.screen(path) for path in sorted([*bags.glob("train/*.jpg"), *bags.glob("clear_test/*.jpg")])]
    alarm = max((it for it in results if it.findings), key=lambda it: it.findings[0].score)
    return {"alarm": alarm, "clear": next(it for it in results if it.decision == "clear")}


@pytest.fixture
def few_bags(bags, tmp_path):
    folder = tmp_path / "few"
    folder.mkdir()
    for path in sorted((bags / "train").iterdir())[:24]:
        shutil.copy(path, folder)
    (tmp_path / "tiny.yaml").write_text(TINY)
    return folder


def test_evaluate_measures_a_model_that_has_learnt_and_score_agrees(cli, bag_model, bags, tmp_path):
    metrics = json.loads(cli("evaluate", bag_model, bags, "--out", tmp_path, "--json").out)
    assert metrics["ap50"] > 0.25
    assert (metrics["images"], metrics["clear_images"]) == (80, 40)
    assert metrics["seen_in_training"] == 0 and metrics["simulated_images"] == 80
    assert metrics["audit"]["threats"] == metrics["threats"]
    page = (tmp_path / "report.html").read_text()
    for part in (
        "Shortcut audit",
        "told apart",
        "Misses and false alarms",
        "Confusion matrix",
        "are simulated",
        "Wrongly cleared",
    ):
        assert part in page
    arguments = ("score", bags / "test", tmp_path / "predictions.json", "--clear", bags / "clear_test")
    scored = json.loads(cli(*arguments, "--threshold", metrics["threshold"], "--json").out)
    for key in ("ap50", "ap", "pd", "threats"):
        assert scored[key] == pytest.approx(metrics[key], abs=1e-3)


def test_screen_writes_results_tables_predictions_and_pictures_that_agree(cli, bag_model, bags, tmp_path):
    (tmp_path / "=cut.jpg").write_bytes(next(bags.glob("test/*.jpg")).read_bytes()[:2000])
    inputs = ("screen", bag_model, bags / "test", tmp_path / "=cut.jpg")
    printed = cli(*inputs, "--json", "--out", tmp_path / "a.csv", "--pictures", tmp_path / "seen", status=3)
    results = json_lines(printed.out)
    assert len(results) == 41 and results[-1]["decision"] == "inconclusive" and "=cut.jpg: is a damaged" in printed.err
    rows = list(csv.DictReader((tmp_path / "a.csv").read_text().splitlines()))
    assert [float(row["score"]) for row in rows if row["score"]] == [
        f["score"] for it in results for f in it["findings"]
    ]
    assert len(list((tmp_path / "seen").iterdir())) == 40
    cli(*inputs, "--out", tmp_path / "a.json", status=3)
    scored = json.loads(cli("score", bags / "test", tmp_path / "a.json", "--json").out)
    assert scored["ap50"] == pytest.approx(json.loads(cli("evaluate", bag_model, bags / "test", "--json").out)["ap50"])
    (tmp_path / "truth.json").write_text('{"images": []}')
    assert "would be lost" in cli(*inputs, "--out", tmp_path / "truth.json", status=2).err


@pytest.mark.parametrize("prefix", [("env", "-u", "OMP_NUM_THREADS"), ("env", "RAY_ADDRESS=local")])
def test_threads_and_ray_give_the_same_results(screener, bag_model, by_decision, tmp_path, prefix):
    for index in range(42):
        (tmp_path / f"{index}.jpg").symlink_to(by_decision["alarm" if index % 2 else "clear"].input)
    done = command("screen", bag_model, tmp_path, "--json", "--verbose", prefix=prefix)
    results = json_lines(done.stdout)
    assert ("Started a local Ray instance" in done.stderr) == ("RAY_ADDRESS=local" in prefix)  # from Ray's own log
    assert [it["decision"] for it in results] == ["clear", "alarm"] * 21
    assert results[-1]["findings"][0]["score"] == pytest.approx(by_decision["alarm"].findings[0].score, abs=1e-4)


def test_a_screener_that_has_been_used_can_be_sent_to_an_actor(screener, by_decision):
    assert pickle.loads(pickle.dumps(screener)).screen(by_decision["alarm"].input) == by_decision["alarm"]


def test_no_score_depends_on_the_images_size_depth_or_container(screener, by_decision):
    pixels, best = read_picture(by_decision["alarm"].input).pixels, by_decision["alarm"].findings[0]
    framed = np.pad(pixels, ((60, 60), (60, 60), (0, 0)), constant_values=255)
    reference = screener.screen(framed).findings[0]
    vast = screener.screen(np.pad(framed, ((1500, 900), (300, 2500), (0, 0)), constant_values=255)).findings[0]
    assert vast.score == reference.score and np.allclose(
        np.subtract(vast.box, reference.box), [300, 1500] * 2, atol=0.2
    )
    for source in (pixels.astype(np.uint16) * 16, pixels / 255, dicos_bytes(pixels, "RGB", 8)):
        same = screener.screen(source).findings[0]
        assert same.score == pytest.approx(best.score, abs=0.02) and boxes.iou(*np.array([same.box, best.box])) > 0.9


def covered(pixels):
    pixels[100:300, 100:330] = 4
    return pixels


@pytest.mark.parametrize(
    ("change", "reason"),
    [
        (lambda bag: np.full_like(bag, 255), "blank"),
        (lambda bag: np.full_like(bag, 128), "blank"),
        (lambda bag: np.zeros_like(bag), "blank"),
        (lambda bag: np.random.default_rng(0).integers(256, size=bag.shape, dtype=np.uint8), "unlike"),
        (lambda bag: scene(np.random.default_rng(0), True).pixels, "unlike"),
        (lambda bag: cv2.cvtColor(bag, cv2.COLOR_RGB2GRAY), "unlike"),
        (lambda bag: np.hstack([bag[:, :200], bag[:, 200:, [2, 2, 2]]]), "unlike"),
        (lambda bag: 255 - bag, "unlike"),
        (lambda bag: bag[..., ::-1], "unlike"),
        (lambda bag: cv2.GaussianBlur(bag, (0, 0), 25), "unlike"),
        (lambda bag: bag[:1, :1], "blank"),
        (lambda bag: cv2.resize(bag, (150, 120), interpolation=cv2.INTER_AREA), "too small"),
        (covered, "did not get through"),
    ],
)
def test_input_unlike_the_training_data_is_never_clear(bag_model, by_decision, change, reason):
    quiet = rayscreen.load(bag_model, threshold=1 - 1e-8, allow_simulated=True)  # so that no alarm hides the outcome
    result = quiet.screen(change(read_picture(by_decision["clear"].input).pixels.copy()))
    assert reason in result.reason and result.decision == "inconclusive"


def test_a_simulated_model_clears_only_simulated_bags(bag_model, by_decision):
    cautious, pixels = rayscreen.load(bag_model), read_picture(by_decision["clear"].input).pixels
    assert cautious.screen(by_decision["clear"].input).decision == "clear"
    assert "simulated data only" in cautious.screen(pixels).reason
    assert cautious.screen(read_picture(by_decision["alarm"].input).pixels).decision == "alarm"


def test_screening_imports_neither_torch_nor_ray(bag_model, by_decision):
    code = "import sys; from rayscreen.cli.main import run; run(sys.argv[1:]); print({'torch', 'ray'} & {*sys.modules})"
    arguments = [sys.executable, "-c", code, "screen", bag_model, by_decision["alarm"].input]
    lines = subprocess.run(arguments, capture_output=True, text=True, check=True).stdout.splitlines()
    assert lines[0].startswith("alarm") and lines[-1] == "set()"


def test_calibrate_meets_its_target_and_silences_other_classes(cli, bag_model, bags, tmp_path):
    def measured(model):
        return json.loads(cli("evaluate", model, bags / "test", "--clear", bags / "clear_test", "--json").out)

    cli("calibrate", bag_model, bags, tmp_path / "quiet", "--pfa", 0.25)
    assert 0.2 < measured(tmp_path / "quiet")["pfa"] <= 0.25
    cli("calibrate", bag_model, bags / "test", tmp_path / "guns", "--pd", 0.3, "--alarm-on", "gun")
    results = json_lines(cli("screen", tmp_path / "guns", bags / "test", "--json").out)
    assert {finding["label"] for it in results for finding in it["findings"]} == {"Gun"}
    assert 0.3 <= rayscreen.evaluate(tmp_path / "guns", bags / "test").metrics["pd"] < 0.4
    assert (tmp_path / "guns" / "detector.onnx").read_bytes() == (bag_model / "detector.onnx").read_bytes()
    for options, cause in (
        (["--pfa", 0.1], "needs threat-free images"),
        (["--pd", 90], "such as 0.9"),
        ([], "one of --pd and --pfa"),
        (["--pd", 0.5, "--alarm-on", "Bomb"], "among Gun, Knife, Wrench"),
    ):
        assert cause in cli("calibrate", bag_model, bags / "train", tmp_path / "no", *options, status=2).err
    assert "--overwrite" in cli("calibrate", bag_model, bags, bag_model, "--pfa", 0.1, status=2).err
    assert not (tmp_path / "no").exists()


def test_a_dicos_image_of_a_type_that_the_model_does_not_know_is_inconclusive(bag_model, samples):
    pixels, screener = (
        np.asarray(Image.open(samples["baggage"]["clear"])),
        rayscreen.load(bag_model, allow_unproven=True),
    )
    results = {
        name: screener.screen(dicos_bytes(pixels, "RGB", 8, ImageType=["ORIGINAL", name]))
        for name in ("INTENSITY", "HIGH ENERGY", "LOW ENERGY", "ZEFF")
    }
    assert results.pop("INTENSITY").decision == "clear"
    assert all(it.decision == "inconclusive" and name.lower() in it.reason for name, it in results.items())


def test_check_reports_counts_faults_and_near_duplicates(cli, few_bags):
    first, second, *_ = sorted(few_bags.glob("*.jpg"))
    Image.open(first).save(few_bags / "copy.png")
    shutil.copy(first.with_suffix(".xml"), few_bags / "copy.xml")
    second.write_bytes(second.read_bytes()[:3000])
    checked = json.loads(cli("check", few_bags, "--json", status=3).out)
    objects = sum(path.read_text().count("<object>") for path in few_bags.glob("*.xml") if path.stem != second.stem)
    assert (checked["format"], checked["items"], checked["boxes"]) == ("voc", 12, objects)
    assert checked["near_duplicates"] == [[str(few_bags / "copy.png"), str(first)]]
    assert checked["problems"][0]["file"] == str(second) and "damaged" in checked["problems"][0]["message"]


def test_training_keeps_copies_together_and_resumes_and_fine_tunes(cli, few_bags, tmp_path):
    for path in list(few_bags.iterdir()):
        for copy in "ab":
            shutil.copy(path, few_bags / f"{copy}{path.name}")
    train = ("train", "baggage", few_bags, tmp_path / "model", "--config", tmp_path / "tiny.yaml")
    assert "no threat-free images" in cli(*train, "--epochs", 1).err
    cli(*train, "--epochs", 2, "--resume")
    card = json.loads((tmp_path / "model" / "card.json").read_text())
    assert len(card["history"][0]) == 2 and card["data"]["validation_images"] == 3
    tune = (*train[:3], tmp_path / "tuned", *train[4:], "--epochs", 1)
    (tmp_path / "val").mkdir()
    for path in sorted(few_bags.glob("a*"))[:2]:
        shutil.copy(path, tmp_path / "val")
    printed = cli(*tune, "--from", tmp_path / "model", "--val", tmp_path / "val")
    assert "1 images have near-duplicates in training" in printed.err


def test_a_narrow_detector_trains_is_rebuilt_and_passes_its_width_on(cli, encoder, few_bags, tmp_path):
    settings = {"size": 128, "augmentation": {"crop": 64, "crops_per_image": 2}, "int8": False}
    narrow = {"width": 0.5, "int8": True}
    for name, own, options in (("narrow", narrow, ()), ("tuned", {}, ("--from", tmp_path / "narrow"))):
        (config := tmp_path / "width.yaml").write_text(json.dumps(settings | own))
        cli("train", "baggage", few_bags, tmp_path / name, "--config", config, "--epochs", 1, *options)
    screener, bag = rayscreen.load(tmp_path / "tuned"), next(few_bags.glob("*.jpg"))
    weights = tensors_of(screener.model.part("detector"))
    assert "ap50_lost_to_int8" in ModelFolder.open(tmp_path / "narrow").card.preprocessing
    assert len(weights["trunk.backbone.layer4.1.conv1.weight"]) == 256
    (exported,) = screener.detect([bag])
    screener.prepare("detect", "cpu")
    assert screener.detect([bag])[0].found.scores[0] == pytest.approx(exported.found.scores[0], abs=1e-3)


def test_deep_grey_images_on_a_black_belt_train_and_screen(cli, few_bags, tmp_path):
    for path in list(few_bags.glob("*.jpg")):
        grey = 4080 - 16 * cv2.cvtColor(read_picture(path).pixels, cv2.COLOR_RGB2GRAY).astype(np.uint16)
        path.with_suffix(".dcs").write_bytes(dicos_bytes(grey))
        path.unlink()
    cli("train", "baggage", few_bags, tmp_path / "model", "--config", tmp_path / "tiny.yaml", "--epochs", 1)
    results = json_lines(
        cli("screen", tmp_path / "model", few_bags, "--json", "--threshold", 0.9999, "--allow-unproven").out
    )
    assert [it["decision"] for it in results] == ["clear"] * 12 and not results[0]["model"]["simulated"]


def test_contradictions_and_options_of_other_lanes_are_refused(cli, bag_model, few_bags, tmp_path):
    (tmp_path / "clear").mkdir()
    shutil.copy(next(few_bags.glob("*.jpg")), tmp_path / "clear" / "bag.jpg")
    train = ("train", "baggage", few_bags, tmp_path / "model", "--config", tmp_path / "tiny.yaml")
    assert "which has a box" in cli(*train, "--clear", tmp_path / "clear", status=2).err
    assert "Unknown option" in cli(*train, "--labels", "labels.csv", status=2).err
    assert "is a baggage model" in cli("train", "firearm", few_bags, tmp_path / "m", "--from", bag_model, status=2).err
    assert "of the baggage lane" in cli("screen", bag_model, few_bags, "--scanner", "s.yaml", status=2).err


def test_names_that_are_markup_or_formulas_stay_text_in_a_report(cli, bag_model, few_bags, tmp_path):
    path = next(few_bags.glob("*.xml"))
    path.write_text(path.read_text().replace("<name>", "<name>&lt;script&gt;$\\bad{$枪", 1))
    printed = cli("evaluate", bag_model, few_bags, "--out", tmp_path / "report", "--threshold", 0.999)
    page = (tmp_path / "report" / "report.html").read_text()
    assert "<script>" not in page and "&lt;script&gt;" in page and "were in the training data" in printed.err


@pytest.mark.parametrize(
    "renamed", [{"Gun": "Axe"}, {"Knife": "GUN", "Gun": "GUN"}, {"Wrench": "Bomb", "Gun": "gun"}, "one more"], ids=str
)
def test_fine_tuning_keeps_each_class_by_name_the_scale_and_what_was_seen(cli, bags, tmp_path, renamed):
    parent, data = ModelFolder.open(ROOT / "tests/released/0.5.0/baggage-model"), tmp_path / "data"
    data.mkdir()
    for at, path in enumerate(sorted(bags.glob("train/*.xml"))[:16]):
        text = path.read_text()
        for old, new in ({"Gun": "Axe" if at % 2 else "Gun"} if renamed == "one more" else renamed).items():
            text = text.replace(f">{old}<", f">{new}<")
        (data / path.name).write_text(text)
        shutil.copy(path.with_suffix(".jpg"), data)
    settings = {"backbone": "test_resnet", "weights": None, "int8": False, "schedule": {"learning_rate": 1e-9}}
    (tmp_path / "still.yaml").write_text(json.dumps(settings | {"augmentation": {"crop": 64, "crops_per_image": 1}}))
    options = ("--config", tmp_path / "still.yaml", "--epochs", 1)
    printed = cli("train", "baggage", data, tmp_path / "v2", "--from", parent.url, *options)

    tuned = ModelFolder.open(tmp_path / "v2")
    (old, before), (new, after) = (
        ([name.casefold() for name in model.card.preprocessing["classes"]], tensors_of(model.part("detector")))
        for model in (parent, tuned)
    )
    assert old != new and ("no longer finds" in printed.err) == (renamed != "one more")
    for layer, first in (("classifier", 1), ("rpn.cls_logits", 0)):
        for at, name in enumerate(new):
            alike = [
                np.allclose(after[f"{layer}.weight"][first + at], row) for row in before[f"{layer}.weight"][first:]
            ]
            assert alike == [name == other for other in old]
    assert np.allclose(after["classifier.weight"][0], before["classifier.weight"][0])
    assert tuned.card.preprocessing["framing"] == parent.card.preprocessing["framing"]
    assert tuned.card.parent == parent.card.id and set(parent.card.data["digests"]) < set(tuned.card.data["digests"])


def test_evaluate_counts_what_any_ancestor_was_trained_on(cli, few_bags, tmp_path):
    (later := tmp_path / "later").mkdir()
    for path in sorted(few_bags.iterdir())[:12]:
        path.rename(later / path.name)
    options = ("--config", tmp_path / "tiny.yaml", "--epochs", 1)
    cli("train", "baggage", few_bags, tmp_path / "v1", *options)
    cli("train", "baggage", later, tmp_path / "v2", "--from", tmp_path / "v1", *options)
    assert "had seen" in cli("train", "baggage", later, tmp_path / "v3", "--from", tmp_path / "v2", *options).err
    assert json.loads(cli("evaluate", tmp_path / "v3", few_bags, "--json").out)["seen_in_training"] == 6
