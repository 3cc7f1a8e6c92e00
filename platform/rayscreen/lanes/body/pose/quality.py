"""Checks whether a scan shows one whole person, well enough for its zones to be trusted."""

import numpy as np

from rayscreen.errors import some
from rayscreen.lanes.body.frames import QUARTER, Unusable
from rayscreen.lanes.body.geometry import AT, FIELD_MM, JOINTS, SIDES, VIEWS, Posture, project, to_pixels, view_axes
from rayscreen.lanes.body.pose.estimator import Pose
from rayscreen.lanes.body.zones.views import cropped

MAX_SCAN_DISAGREEMENT_MM = 32  # median over all detections
MAX_VIEW_DISAGREEMENT_MM = 60  # median over the joints of any one view
MAX_JOINT_DISAGREEMENT_MM = 70  # median over the views of any one joint
_NO_PERSON = 0.75
_HANGING_MM = 100  # A wrist this far below its shoulder belongs to an arm that is down.
_BONE_MM = {  # the shortest and longest plausible length of each bone
    ("neck", "pelvis"): (340, 760),
    **{(f"{side}_shoulder", f"{side}_elbow"): (130, 450) for side in SIDES},
    **{(f"{side}_elbow", f"{side}_wrist"): (120, 420) for side in SIDES},
    **{(f"{side}_hip", f"{side}_knee"): (240, 620) for side in SIDES},
    **{(f"{side}_knee", f"{side}_ankle"): (240, 620) for side in SIDES},
}
_ENDS = np.array([(AT[start], AT[end]) for start, end in _BONE_MM])
_ALONG = np.linspace(0.1, 0.9, 9)
_LIT = 12  # grey levels above the air
# The share of views in which each place on a bone must be lit. Limbs fade as they turn away; the trunk does not.
_LEAST_LIT = np.array([0.75 if start == "neck" else 0.15 for start, _ in _BONE_MM])


def check(pose: Pose, quarters: np.ndarray, order: np.ndarray, posture: Posture) -> None:
    """Raise `Unusable` with the first fault found. `order` numbers the views as the user's file does."""
    _check_person(pose, order)
    _check_turn(pose)
    _check_agreement(pose, order)
    _check_skeleton(pose.skeleton_mm)
    _check_posture(pose.skeleton_mm, posture)
    _check_frames(pose, quarters, order)


def check_learnable(pose: Pose) -> None:
    """Raise `Unusable` unless the views' order and the skeleton are plausible enough to give pseudo-labels."""
    _check_turn(pose)
    _check_skeleton(pose.skeleton_mm)


def _check_person(pose: Pose, order: np.ndarray) -> None:
    nobody = pose.seems[:, VIEWS] > _NO_PERSON
    if nobody.mean() > 0.5:
        raise Unusable("the scan shows no whole, upright person: it is empty, partial or upside down")
    _refuse_views(nobody, order, "some frames are corrupt or show no whole person")


def _check_turn(pose: Pose) -> None:
    """Check the first view and the direction of the turn. A wrong one would swap left and right, or front and back."""
    seen = pose.seems[:, :VIEWS] @ view_axes(VIEWS) @ (1, 1j)  # each frame's apparent angle, as a phasor
    told = view_axes(pose.angles) @ (1, 1j)
    as_told, reversed_ = (seen / told).mean(), (seen * told).mean()
    if abs(reversed_) > abs(as_told) + 0.25:
        raise Unusable("the person turns the other way; for frames and arrays, set `turn` in a scanner profile")
    if abs(as_told) < 0.3:
        raise Unusable("the views do not show one turn of a person, in order")
    if abs(np.angle(as_told, deg=True)) > 33:
        raise Unusable("the first view does not show the person from the front")


def _check_agreement(pose: Pose, order: np.ndarray) -> None:
    # Each of a few views draws the skeleton toward itself, which hides a part of its error.
    errors = pose.disagreement_mm * max((1 - 1 / VIEWS) / (1 - 1 / len(pose.angles)), 1)
    if (median := np.median(errors)) > MAX_SCAN_DISAGREEMENT_MM:
        raise Unusable(f"the views do not agree on a pose: they differ by a median of {median:.0f} mm")
    _refuse_views(np.median(errors, axis=1) > MAX_VIEW_DISAGREEMENT_MM, order, "some views disagree with the rest")
    disputed_joints = np.flatnonzero(np.median(errors, axis=0) > MAX_JOINT_DISAGREEMENT_MM)
    if disputed_joints.size:
        raise Unusable(f"the views do not agree on where the {_spoken(JOINTS[disputed_joints[0]])} is")


def _check_skeleton(skeleton: np.ndarray) -> None:
    for (start, end), (shortest, longest) in _BONE_MM.items():
        length = np.linalg.norm(skeleton[AT[start]] - skeleton[AT[end]])
        if not shortest <= length <= longest:
            raise Unusable(f"the pose is not plausible: {length:.0f} mm from {_spoken(start)} to {_spoken(end)}")
    joints = skeleton[: len(JOINTS)]
    if np.abs(joints[:, 0]).max() > FIELD_MM[0] / 2 or joints[:, 1].min() < 0:
        raise Unusable("the person is partly outside the frame")


def _check_posture(skeleton: np.ndarray, posture: Posture) -> None:
    for side in SIDES:
        is_down = skeleton[AT[f"{side}_wrist"], 1] - skeleton[AT[f"{side}_shoulder"], 1] > _HANGING_MM
        if (found := "down" if is_down else "up") != posture:
            raise Unusable(
                f"the {side} arm is {found}; scan the person with both arms {posture}, "
                f"or set `posture: {found}` in a scanner profile"
            )


def _check_frames(pose: Pose, quarters: np.ndarray, order: np.ndarray) -> None:
    """Check the pixels themselves, because the network would guess the place of a limb that is not there."""
    joints = to_pixels(project(pose.skeleton_mm[: len(JOINTS)], pose.angles), QUARTER).astype(int)
    joints = joints.clip(0, np.subtract(QUARTER, 1))
    top, bottom = joints[..., 1].min(), joints[..., 1].max()
    body = quarters[:, top : bottom - 1]
    flat_rows = body.max(axis=2) == body.min(axis=2)
    _refuse_views(flat_rows.sum(axis=1) >= 3, order, "rows across the body are missing")

    used = cropped(pose.angles)
    if len({quarters[view, ::4].tobytes() for view in used}) < len(used):
        raise Unusable("some frames are copies of others")

    missing_bones = _ENDS[(_lit_shares(quarters, joints) < _LEAST_LIT).sum(axis=0) >= 2]
    if missing_bones.size:
        start, end = missing_bones[0]
        raise Unusable(
            f"part of the body is missing between the {_spoken(JOINTS[start])} and the {_spoken(JOINTS[end])}"
        )


def _lit_shares(quarters: np.ndarray, joints: np.ndarray) -> np.ndarray:
    """Return (places, bones): the share of views in which each place along a bone is brighter than the background."""
    views, along = len(quarters), _ALONG[:, None, None, None]
    places = ((1 - along) * joints[:, _ENDS[:, 0]] + along * joints[:, _ENDS[:, 1]]).astype(int)
    columns = (places[..., :1] + (-2, 0, 2)).clip(0, QUARTER[0] - 1)
    echo = quarters[np.arange(views)[:, None, None], places[..., 1:], columns].max(axis=3)
    air = np.median(quarters[:, ::6, ::6].reshape(views, -1), axis=1)[:, None]
    return (echo - air > _LIT).mean(axis=1)


def _refuse_views(bad: np.ndarray, order: np.ndarray, fault: str) -> None:
    if bad.any():
        raise Unusable(f"{fault} (view {some(sorted(order[bad].tolist()))})")


def _spoken(joint: str) -> str:
    return joint.replace("_", " ")
