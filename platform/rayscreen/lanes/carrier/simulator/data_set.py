"""The data set that `simulate carrier` writes."""

import json
from functools import partial
from typing import Any

import numpy as np

from rayscreen import boxes
from rayscreen.engine.executor import Executor
from rayscreen.engine.local import LOCAL
from rayscreen.errors import InputError, refuse_options
from rayscreen.io import storage
from rayscreen.io.annotations import voc
from rayscreen.io.images import SIMULATED, write_image
from rayscreen.io.outputs import claim_folder
from rayscreen.io.video import write_video
from rayscreen.lanes.carrier.pairs import Pair, read_pairs, write_pairs
from rayscreen.lanes.carrier.sets import KEYPOINTS, TABLE
from rayscreen.lanes.carrier.simulator.clips import RATE, Clip
from rayscreen.lanes.carrier.simulator.scenes import scene
from rayscreen.lanes.carrier.spoiling import SPOILINGS
from rayscreen.lanes.carrier.video.labels import EVENTS, Label, read_labels, write_labels
from rayscreen.screening.spoiling import Spoiling, named

_UNARMED_EVERY = 4
_OWN_KEYPOINTS = b'{"images": [{"id": 0, "file_name": "images/sim'


def simulate_carrier(
    out: str, count: int, seed: int = 0, executor: Executor = LOCAL, *, spoil: str | None = None, video: bool = False
) -> dict[str, int]:
    """Write photos with boxes, pairs and keypoints, or clips with timed labels, and return how many there are."""
    refuse_options("--video", spoil=video and spoil)
    with claim_folder(out):
        if video:
            return _simulate_clips(out, count, seed, executor)
        return _simulate(out, count, seed, named(SPOILINGS, spoil), executor)


def _simulate(out: str, count: int, seed: int, spoiling: Spoiling | None, executor: Executor) -> dict[str, int]:
    table, keypoints = storage.join(out, TABLE), storage.join(out, KEYPOINTS)
    names = [f"images/sim{seed}-{index:05}.jpg" for index in range(count)]
    if storage.exists(table) and not {pair.image for pair in read_pairs(table)} <= set(names):
        raise InputError("holds other pairs, which would be lost; simulate into another folder", table)
    if storage.exists(keypoints) and not storage.read_start(keypoints, 64).startswith(_OWN_KEYPOINTS):
        raise InputError("holds other keypoints, which would be lost; simulate into another folder", keypoints)
    write = partial(_write, storage.absolute(out), seed, spoiling)
    done = list(executor.map("Simulating", lambda: write, list(enumerate(names)), writes=[out]))
    pairs = [pair for listed, _ in done for pair in listed]
    write_pairs(table, pairs, "carried")
    images = [{"id": index, "file_name": name} for index, name in enumerate(names)]
    storage.write(
        keypoints, json.dumps({"images": images, "annotations": [pose for _, poses in done for pose in poses]}).encode()
    )
    return {"photos": count, "pairs": len(pairs)}


def _write(
    out: str, seed: int, spoiling: Spoiling | None, item: tuple[int, str]
) -> tuple[list[Pair], list[dict[str, Any]]]:
    index, name = item
    drawn = scene(rng := np.random.default_rng([seed, index]), armed=(index + 1) % _UNARMED_EVERY > 0)
    pixels = spoiling.on_image(drawn.pixels, [box.xyxy for box in drawn.firearms], rng) if spoiling else drawn.pixels
    write_image(url := storage.join(out, name), pixels, SIMULATED)
    annotation = voc.document(storage.name(url), drawn.pixels.shape, drawn.people + drawn.firearms)
    storage.write(url.removesuffix(".jpg") + ".xml", annotation)
    pairs = [
        Pair(name, person.xyxy, firearm.xyxy, firearm.label, float(carrier == number))
        for firearm, carrier in zip(drawn.firearms, drawn.carriers)
        for number, person in enumerate(drawn.people)
    ]
    poses = []
    for person, wrists in zip(drawn.people, drawn.wrists):
        joints = np.zeros((17, 3))
        joints[9:11] = np.column_stack([wrists.round(1), (2, 2)])
        bbox = [*person.xyxy[:2], *boxes.sides(np.array(person.xyxy)).round(1).tolist()]
        poses.append({"image_id": index, "bbox": bbox, "keypoints": joints.ravel().tolist()})
    return pairs, poses


def _simulate_clips(out: str, count: int, seed: int, executor: Executor) -> dict[str, int]:
    table, names = storage.join(out, EVENTS), [f"clips/sim{seed}-{index:05}.mp4" for index in range(count)]
    if storage.exists(table) and not read_labels(table).keys() <= set(names):
        raise InputError("holds other labels, which would be lost; simulate into another folder", table)
    write = partial(_write_clip, storage.absolute(out), seed)
    labels = list(executor.map("Simulating", lambda: write, list(enumerate(names)), writes=[out]))
    write_labels(table, dict(zip(names, labels)))
    return {"clips": count, "events": sum(map(len, labels))}


def _write_clip(out: str, seed: int, item: tuple[int, str]) -> list[Label]:
    index, name = item
    clip = Clip(np.random.default_rng([seed, index]), armed=(index + 1) % _UNARMED_EVERY > 0)
    write_video(storage.join(out, name), clip.frames(), RATE, SIMULATED)
    return clip.labels()
