"""Baseline rules that need no training. Each returns an (objects, people) mask of who holds what in a photo."""

from collections import defaultdict
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

import numpy as np

from rayscreen import boxes
from rayscreen.errors import InputError, errors_for_path
from rayscreen.io.annotations import coco, pairing
from rayscreen.io.annotations.documents import read_json
from rayscreen.lanes.carrier.pairs import Photo

_CONFIDENT = 0.3  # the paper's alpha
_WRISTS = [9, 10]  # of COCO's 17 joints
_HAND = 0.08  # its length, as a share of the longer side of its person's box


def _winner(values: np.ndarray, least: float) -> np.ndarray:
    """Return a mask of each row's highest value, where that is at least `least`."""
    return (np.arange(values.shape[1]) == values.argmax(axis=1)[:, None]) & (values >= least)


def _shares(photo: Photo) -> np.ndarray:
    """Return the (objects, people) share of each object's box that lies in each person's box."""
    return boxes.intersection(photo.objects[:, None], photo.people) / boxes.area(photo.objects)[:, None]


def containment(photo: Photo) -> np.ndarray:
    """Assign each object to the person whose box contains the most of it, if that share is at least 0.11.

    Nobody holds themselves, so an unlisted pair of identical boxes is skipped.
    """
    itself = (boxes.iou(photo.objects[:, None], photo.people) > 0.99) & ~photo.listed
    return _winner(np.where(itself, 0, _shares(photo)), 0.11)


def ohfd(photo: Photo) -> np.ndarray:
    """Assign each object to the person whose box has the highest IoU with it, if that is at least 0.5."""
    return _winner(boxes.iou(photo.objects[:, None], photo.people), 0.5)


@dataclass(frozen=True)
class Pose:
    """One person's box and their confident hand or wrist keypoints."""

    xyxy: np.ndarray
    points: np.ndarray  # (n, 2): of the hands, or else the wrists
    wrists: bool

    def grips(self, objects: np.ndarray) -> np.ndarray:
        """Return a mask of the objects with two hand keypoints in their box, or a wrist within a hand's length."""
        reach = _HAND * boxes.sides(self.xyxy).max() if self.wrists else 0.0
        inside = (self.points >= objects[:, None, :2] - reach) & (self.points <= objects[:, None, 2:] + reach)
        return inside.all(axis=-1).sum(axis=-1) >= (1 if self.wrists else 2)


Poses = dict[str, list[Pose]]  # by the photo's stem


def hifd(poses: Poses, photo: Photo) -> np.ndarray:
    """Count an object as held if anyone's hand is in its box.

    That names no carrier, so the object goes to the person whose box contains the most of it.
    """
    gripped = np.zeros(len(photo.objects), bool)
    for pose in poses.get(pairing.stem(photo.name), ()):
        gripped |= pose.grips(photo.objects)
    return _winner(_shares(photo), 0) & gripped[:, None]


def hcfd(poses: Poses, photo: Photo) -> np.ndarray:
    """Assign an object to each person whose own hand is in its box."""
    verdicts = np.zeros(photo.carried.shape, bool)
    for pose in poses.get(pairing.stem(photo.name), ()):
        overlaps = boxes.iou(pose.xyxy, photo.people)
        if overlaps.max() >= 0.5:
            verdicts[:, overlaps.argmax()] |= pose.grips(photo.objects)
    return verdicts


def rules(poses: Poses | None) -> dict[str, Callable[[Photo], np.ndarray]]:
    """Return the baselines by name. HiFD and HCFD are included only if there are poses."""
    by_hands = {"HiFD": partial(hifd, poses), "HCFD": partial(hcfd, poses)} if poses else {}
    return {"containment": containment, "OHFD": ohfd, **by_hands}


def read_poses(url: str) -> Poses:
    """Read a file of COCO person keypoints. COCO-WholeBody's hand keypoints are used where they are given."""
    poses: Poses = defaultdict(list)
    with errors_for_path(url):
        document = read_json(url)
        try:
            stems = {coco.key(image["id"]): pairing.stem(image["file_name"]) for image in document["images"]}
            for person in document["annotations"]:
                hands = _seen(
                    np.reshape([*person.get("lefthand_kpts", ()), *person.get("righthand_kpts", ())], (-1, 3))
                )
                points = hands if len(hands) else _seen(np.reshape(person["keypoints"], (-1, 3))[_WRISTS])
                pose = Pose(np.array(coco.corners(person["bbox"])), points, wrists=not len(hands))
                poses[stems[coco.key(person["image_id"])]].append(pose)
        except (KeyError, TypeError, IndexError, ValueError, AttributeError) as error:
            raise InputError(f"is not a file of COCO person keypoints ({error!r:.80})") from None
    return dict(poses)


def _seen(points: np.ndarray) -> np.ndarray:
    return points[points[:, 2] >= _CONFIDENT, :2]
