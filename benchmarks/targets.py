"""The speed targets, each beside its peer and on one core unless it says otherwise. Part of speed.py."""

import os
import shutil
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

import cv2
import numpy as np
import torch
from scipy.optimize import linear_sum_assignment

import peers
import rayscreen
from common import RAYSCREEN, best_of, linked, run, samples_a_second
from rayscreen import boxes, cores
from rayscreen.boxes import Detections
from rayscreen.io.images import find_images, read_picture
from rayscreen.lanes.body.preprocess import Cropper, Preparation
from rayscreen.lanes.body.scans.discovery import find_data_set
from rayscreen.lanes.body.zones.store import CropStore, Settings
from rayscreen.lanes.carrier.people import DEFAULT, DETR
from rayscreen.lanes.carrier.pretrained import PersonDetector
from rayscreen.lanes.carrier.sets import read_pair_set
from rayscreen.lanes.samples import first_fit

TSA_SCANS = 2635
_SAMPLE = 40


@dataclass(frozen=True)
class Row:
    what: str
    ours: str
    peer: str
    target: str
    met: bool


def _ms(seconds: float) -> str:
    return f"{1000 * seconds:,.{int(seconds < 0.03)}f} ms"


def _faster(what: str, ours: float, name: str, theirs: float, times: float) -> Row:
    return Row(
        what, _ms(ours), f"{name}: {_ms(theirs)}, {theirs / ours:.1f} times", f"{times} times", theirs >= times * ours
    )


def _each(work, items: list) -> float:
    return best_of(3, lambda: list(map(work, items))) / len(items)


def body(model: str, scans: Path, work: Path, hrnet: float) -> Iterator[Row]:
    files, (source, scanner) = sorted(scans.glob("*.aps"))[:_SAMPLE], Preparation().open()
    yield _faster(
        "a scan, file to decision",
        _each(rayscreen.load(model).screen, files),
        "the `paper` ensemble",
        peers.paper_ensemble(files[0]),
        66,
    )
    store = CropStore.begin(str(work / "store"), Settings.of(source, scanner), source, {})
    cropping = _each(Cropper(source, store.settings, store), find_data_set(str(scans))[0][:_SAMPLE])
    yield _faster("a scan, file to stored crops", cropping, "HRNet-W32", hrnet, 100)
    links = linked(files, work / "links", TSA_SCANS)
    cost = run([RAYSCREEN, "screen", model, links]).seconds * cores.usable() / TSA_SCANS
    yield _faster(f"a scan's share of `screen` on {TSA_SCANS:,}, times the cores", cost, "HRNet-W32", hrnet, 50)
    cost = run(["taskset", "--cpu-list", 0, RAYSCREEN, "preprocess", links, work / "all"]).seconds / TSA_SCANS
    yield _faster(f"a scan's share of `preprocess` on {TSA_SCANS:,}", cost, "HRNet-W32", hrnet, 100)
    for name in ("store", "links", "all"):
        shutil.rmtree(work / name)
    for what, arguments, most in (
        ("`--help`", ["--help"], 0.3),
        ("a scan from a cold start", ["screen", model, files[0]], 1),
    ):
        seconds = min(run([RAYSCREEN, *arguments]).seconds for _ in range(5))
        yield Row(what, _ms(seconds), "", _ms(most), seconds <= most)


def training(data: dict[str, str], work: Path) -> Iterator[Row]:
    rates = {}
    for method, preset in [*((method, "fast") for method in data), ("raadnet", "paper")]:
        fit = first_fit(method, data[method], str(work / "fit"), preset)
        rates[method, preset], waiting = samples_a_second(
            fit, torch.device("cpu"), seconds=20 if preset == "paper" else 8
        )
        what = f"`train {method} --preset {preset}`, the share of a step spent waiting on data"
        yield Row(what, f"{waiting:.0%}, at {rates[method, preset]:,.0f} samples a second", "", "10%", waiting <= 0.1)
    yield _faster(
        "a training sample of the body model",
        1 / rates["raadnet", "fast"],
        "`paper`",
        1 / rates["raadnet", "paper"],
        20,
    )


def baggage(model: str, folder: str, yolo_python: str | None) -> Iterator[Row]:
    screener, urls = rayscreen.load(model), find_images([folder])[0]
    urls = urls[:: max(len(urls) // _SAMPLE, 1)][:_SAMPLE]
    what, slow = f"a bag of `{Path(folder).name}`, file to decision", peers.faster_rcnn(urls[:3])
    ours = float(np.mean([_each(screener.screen, [url]) for url in urls]))  # each image's best, as for YOLO
    yield _faster(what, ours, "torchvision's Faster R-CNN", slow, 20)
    if yolo_python:
        sizes = [screener.preprocessor.view(read_picture(url).pixels).pixels.shape[:2] for url in urls]
        theirs, graph = peers.yolo(
            yolo_python,
            [(os.path.abspath(url), [side + -side % 32 for side in size]) for url, size in zip(urls, sizes)],
        )
        yield _faster(what, ours, "YOLO26n at the same size", theirs, 2)
        yield _faster(what, ours, "its ONNX graph alone", graph, 1)


def carrier(model: str, photos: str, pairs: str | None, work: Path) -> Iterator[Row]:
    """Of the photos, those are timed in which a firearm is found, so that the whole chain runs."""
    screener, network, armed = rayscreen.load(model), PersonDetector(DEFAULT), []
    for index, url in enumerate(find_images([photos])[0][:_SAMPLE]):
        cv2.imwrite(
            file := str(work / f"720p-{index}.jpg"), cv2.resize(read_picture(url).pixels[..., ::-1], (1280, 720))
        )
        armed += [file] * any(it.carrier_score for it in screener.screen(file).findings)
    yield _faster(
        "a 720p photo, the whole chain",
        _each(screener.screen, armed[:10]),
        "DETR at 1333 x 750",
        peers.detr(network),
        8,
    )
    if pairs:
        hits, people = np.zeros(2), 0
        for photo in read_pair_set(pairs, "test").photos:
            pixels = read_picture(photo.url).pixels
            found = screener.associate(pixels, Detections.none())[0].xyxy, _detr_people(network, pixels)
            hits, people = hits + [_matched(photo.people, it) for it in found], people + len(photo.people)
        ours, theirs = hits / people
        yield Row(
            f"recall of {people} people",
            f"{ours:.1%}",
            f"DETR at that area: {theirs:.1%}",
            "2 points less",
            bool(ours >= theirs - 0.02),
        )


@torch.inference_mode()
def _detr_people(network: PersonDetector, pixels: np.ndarray) -> np.ndarray:
    zoom = (1333 * 750 / pixels[..., 0].size) ** 0.5
    xyxy, scores = network(torch.tensor(cv2.resize(pixels, None, fx=zoom, fy=zoom))[None] / 255)
    return xyxy[scores[:, 0] >= DETR.least_score].numpy() / zoom


def _matched(truth: np.ndarray, found: np.ndarray) -> int:
    near = boxes.iou(truth[:, None], found) >= 0.5
    return int(near[linear_sum_assignment(near, maximize=True)].sum())
