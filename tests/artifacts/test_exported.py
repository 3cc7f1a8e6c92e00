"""Exported models: they screen as before, and their description is enough to run a detector without rayscreen."""

import json
import math

import numpy as np
import onnxruntime
import pytest
from PIL import Image

import rayscreen
from in_process import BAG, MODELS, PHOTO, SCAN, serving
from rayscreen.lanes.body.raadnet.inputs import slots
from rayscreen.lanes.body.zones.views import TSA

INPUTS = {"body": SCAN, "baggage": BAG, "carrier": PHOTO}


@pytest.mark.parametrize("lane", MODELS)
def test_an_exported_model_screens_and_serves_as_its_original_and_names_what_it_cannot_do(lane, cli, tmp_path):
    out = tmp_path / "shipped"
    files = json.loads(cli("export", MODELS[lane], out, "--json").out)["files"]
    assert {path.name: path.stat().st_size for path in out.iterdir()} == files
    assert {name.rpartition(".")[2] for name in files} == {"onnx", "json", "md"}
    wanted = rayscreen.load(MODELS[lane]).screen(INPUTS[lane])
    assert rayscreen.load(out).screen(INPUTS[lane]) == wanted == rayscreen.load(out, gpu=True).screen(INPUTS[lane])
    with serving(tmp_path, **{lane: str(out)}) as client:
        answer = client.post(f"/v1/screen/{lane}", content=INPUTS[lane].read_bytes()).json()
        assert answer["findings"] == wanted.to_json()["findings"]
    assert "is not empty" in cli("export", MODELS[lane], out, status=2).err
    with pytest.raises(rayscreen.InputError, match="exported without its weights"):
        rayscreen.load(out).model.parts()

    described, text = json.loads((out / "graphs.json").read_text()), (out / "README.md").read_text()
    for graph in described["graphs"].values():
        session = onnxruntime.InferenceSession(out / graph["file"])
        assert [value["name"] for value in graph["inputs"]] == [node.name for node in session.get_inputs()]
        assert graph["file"] in text
    if lane == "body":
        assert described["constants"]["zone_views"][4] == [TSA.pairs[crop][1] for crop in slots("fast")[4]]
        assert not json.loads((out / "card.json").read_text())["data"]["folds"]


def test_the_default_body_model_is_exported_in_under_4_mb(model, tmp_path):
    assert sum(rayscreen.export(model, tmp_path).files.values()) < 4e6


# From here on, the code follows the README.md of an exported model, with NumPy and ONNX Runtime alone.


def resized(pixels, zoom):
    def neighbours(length, side, axis):
        at = ((np.arange(side) + 0.5) * (length / side) - 0.5).astype(np.float32)
        first = np.floor(at).astype(int)
        shares = np.expand_dims(at - first, [other for other in range(3) if other != axis]).astype(np.float32)
        weights = (np.rint(2048 * share).astype(int) for share in (1 - shares, shares))
        return zip((first.clip(0, length - 1), (first + 1).clip(0, length - 1)), weights)

    def bilinear(image, target):
        wide = sum(image[:, at] * weight for at, weight in neighbours(image.shape[1], target[1], 1))
        return (sum((wide[at] >> 4) * weight >> 16 for at, weight in neighbours(len(image), target[0], 0)) + 2) >> 2

    target = [round(side * zoom) for side in pixels.shape[:2]]
    while all(side >= 2 * wanted for side, wanted in zip(pixels.shape, target)):
        pixels = bilinear(pixels, [side // 2 for side in pixels.shape[:2]])
    return bilinear(pixels, target)


def averaged(values, side):
    windows = np.lib.stride_tricks.sliding_window_view(np.pad(values, side // 2, "reflect"), (side, side))
    return windows.mean(axis=(2, 3)).round()


def views_of(pixels, constants):
    """Each view, with its white level, the size and the corner of its part, and whether it is coarse."""
    if "size" in constants:
        side = math.sqrt(pixels.shape[0] * pixels.shape[1])
        finer = [2.2**k for k in range(1, 9) if 2.2**k <= side / max(constants["largest"], constants["size"])]
        zooms = min(constants["size"] / side, 3) * np.array([1, *finer, *constants["coarser_zooms"]])
        return [(resized(pixels, zoom), 255, pixels.shape, (0, 0), False) for zoom in zooms]
    pixels = pixels.max() - pixels if constants["inverted"] else pixels
    darkest = averaged(pixels.min(axis=2), 5)
    white, margin = max(averaged(darkest, 21).max(), 1), round(12 / constants["zoom"])
    rows, columns = np.nonzero(darkest < int(0.92 * white))
    top, left = max(rows.min() - margin, 0), max(columns.min() - margin, 0)
    part = pixels[top : rows.max() + 1 + margin, left : columns.max() + 1 + margin]
    first = resized(part, constants["zoom"])
    views = [(first, False), *((resized(first, zoom), True) for zoom in constants["coarser_zooms"])]
    return [(view, white, part.shape, (left, top), is_coarse) for view, is_coarse in views]


def area(box):
    return max(box[2] - box[0], 0) * max(box[3] - box[1], 0)


def shared(a, b):
    return area([*np.maximum(a, b)[:2], *np.minimum(a, b)[2:]])


def iou(a, b):
    return shared(a, b) / (area(a) + area(b) - shared(a, b))


def alarms_by_the_description(folder, pixels):
    constants = json.loads((folder / "graphs.json").read_text())["constants"]
    session, left = onnxruntime.InferenceSession(folder / "detector.onnx"), []
    for view, white, part, corner, is_coarse in views_of(pixels.astype(int), constants):
        height, width, _ = view.shape
        padding = [(0, max(side + -side % 32, 64) - side) for side in (height, width)] + [(0, 0)]
        image = np.pad(np.minimum(view / white, 1), padding, constant_values=constants["pad_value"])
        boxes, scores = session.run(None, {session.get_inputs()[0].name: image[None].astype(np.float32)})
        for box, row in zip(boxes.clip(0, [width, height] * 2), scores):
            if area(box) > 1 and (not is_coarse or max(box[2:] - box[:2]) > 64):
                box = box * ([part[1] / width, part[0] / height] * 2) + corner * 2
                pairs = zip(constants["classes"], row.tolist())
                left += [(p * (0.92 if is_coarse else 1), name, box) for name, p in pairs if p >= 0.01]
    left, kept = sorted(left, key=lambda candidate: -candidate[0]), []
    while left and len(kept) < 100:
        best, name, box = left[0]
        close = [(p**2, other) for p, kind, other in left if kind == name and iou(box, other) > 0.6]
        kept.append((best, name, np.average([other for _, other in close], 0, [weight for weight, _ in close])))
        left = [
            (p, kind, other)
            for p, kind, other in left
            if kind != name
            or not (iou(box, other) > 0.45 or (shared(box, other) > 0.9 * area(other) and p < 0.7 * best))
        ]
    kept, alarms = [own for own in kept if own[1] in constants["thresholds"]], []
    for at, (p, name, box) in enumerate(kept):
        is_part = any(shared(box, other) > 0.7 * area(box) and area(other) > area(box) for *_, other in kept[:at])
        score = 1 / (1 + math.exp(-constants["slope"] * math.log(p / (1 - p)) - constants["intercept"]))
        if score >= constants["thresholds"][name] and not (is_part and constants["drops_parts"]):
            alarms.append((name, score, box))
    return [
        (name, score, box)
        for at, (name, score, box) in enumerate(alarms)
        if all(iou(box, other) <= constants["same_object"] for *_, other in alarms[:at])
    ]


@pytest.mark.parametrize("lane", ["baggage", "carrier"])
def test_a_detector_that_is_run_from_its_description_alone_gives_the_same_boxes(lane, models, bags, photos, tmp_path):
    rayscreen.export(models[lane], tmp_path)
    paths = sorted((bags / "train" if lane == "baggage" else photos / "images").glob("*.jpg"))[:24]
    screener, compared = rayscreen.load(models[lane]), 0
    for path in paths:
        pixels = np.asarray(Image.open(path).convert("RGB"))
        wanted, got = screener.screen(pixels).findings, alarms_by_the_description(tmp_path, pixels)
        assert [name for name, *_ in got] == [finding.label for finding in wanted], path
        for (_, score, box), finding in zip(got, wanted):
            assert score == pytest.approx(finding.score, abs=0.02) and box == pytest.approx(finding.box, abs=1)
            compared += 1
    assert compared >= 3
