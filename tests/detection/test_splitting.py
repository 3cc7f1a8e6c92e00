from dataclasses import replace

import cv2
import numpy as np
import pytest
from PIL import Image

import rayscreen
from box_files import text, voc
from rayscreen.detection.data.duplicates import Fingerprint
from rayscreen.detection.data.splitting import Grouping
from rayscreen.errors import InputError
from rayscreen.io.annotations.sets import Annotated
from rayscreen.lanes.carrier.pairs import CORNERS
from rayscreen.lanes.samples import first_fit

SIDE = 192


def scene(seed):
    noise = np.random.default_rng(seed).integers(256, size=(12, 12, 3), dtype=np.uint8)
    return cv2.resize(noise, (SIDE, SIDE), interpolation=cv2.INTER_CUBIC)


def frame(name, background, place):
    (x, y), pixels = np.round(place).astype(int).tolist(), background.copy()
    pixels[y : y + 12, x : x + 16] = 0
    box = np.array([[x, y, x + 16, y + 12]], float)
    return Annotated(f"{name}.png", name, SIDE, SIDE, box, ("gun",), np.zeros(1, bool), np.full(1, np.nan)), pixels


def walk(count, names=None):
    """A fixed camera's frames, in which a gun moves once round a ring."""
    turns = np.linspace(0, 1.8 * np.pi, count)
    places = 88 + 70 * np.column_stack([np.cos(turns), np.sin(turns)])
    return [frame(f"f{name}", scene(0), place) for name, place in zip(range(count) if names is None else names, places)]


def split(frames):
    return Grouping([image for image, _ in frames], [Fingerprint.of(pixels) for _, pixels in frames]).split(0.1, 0.25)


@pytest.mark.parametrize("count", [20, 300])
@pytest.mark.parametrize("is_shuffled", [False, True])
def test_a_fixed_cameras_frames_are_split_with_no_neighbours_on_both_sides(count, is_shuffled):
    trained, held, _ = split(walk(count, np.random.default_rng(0).permutation(count) if is_shuffled else None))
    assert held.sum() == count // 10 and trained.sum() >= 0.7 * count and not (trained & held).any()
    if count == 300 or not is_shuffled:  # Otherwise neither a name nor a picture tells which frames are neighbours.
        assert np.abs(np.flatnonzero(trained)[:, None] - np.flatnonzero(held)).min() > 1


def test_a_fixed_cameras_pairs_get_folds_with_no_neighbours_in_two(tmp_path, encoder):
    rows = [
        ",".join(map(str, [image.url, 0, 0, 190, 190, *image.xyxy[0], "gun", at % 2]))
        for at, (image, _) in enumerate(walk(20))
    ]
    text(written(tmp_path, walk(20)) / "pairs.csv", "\n".join([f"image,{','.join(CORNERS)},object,carried", *rows]))
    task = first_fit("carrier", str(tmp_path / "pairs.csv"), str(tmp_path / "model")).task
    frame_at = {tuple(image.xyxy[0]): at for at, (image, _) in enumerate(walk(20))}
    folds = {frame_at[tuple(box)]: fold for box, fold in zip(task.table["objects"], task.table["fold"].tolist())}
    assert len(folds) == 16 and len(set(folds.values())) == 5
    assert all(folds.get(at + 1, fold) == fold for at, fold in folds.items())


def test_copies_of_one_picture_are_no_camera_and_stay_together():
    rng = np.random.default_rng(0)
    copies = [
        frame(f"c{n}", cv2.add(scene(0), rng.integers(9, size=(SIDE, SIDE, 3), dtype=np.uint8)), (50, 50))
        for n in range(12)
    ]
    with pytest.raises(InputError, match=r"12 in 1 groups.*groups.csv"):
        split(copies)
    trained, held, _ = split(copies + [frame(f"o{n}", scene(n), (50, 50)) for n in range(1, 11)])
    assert trained[:12].all() and held.any()


def test_stated_groups_stay_whole_even_if_they_look_alike_or_unlike():
    unlike = [frame(f"o{n}", scene(n), (50, 50)) for n in range(1, 41)]
    for frames in (walk(40), unlike):
        trained, held, _ = split(
            [(replace(image, group=str(at % 5)), pixels) for at, (image, pixels) in enumerate(frames)]
        )
        assert len({at % 5 for at in np.flatnonzero(held)}) == 1 and held.sum() == 8 and trained.sum() == 32


def written(folder, frames, label="gun"):
    for image, pixels in frames:
        text(folder / f"{image.id}.xml", voc((label, *image.xyxy[0])))
        Image.fromarray(pixels).save(folder / image.url)
    return folder


def test_check_takes_a_fixed_camera_for_no_duplicates(tmp_path):
    checked = rayscreen.check(written(tmp_path, walk(20)))
    assert (checked.items, checked.problems, checked.near_duplicates) == (20, [], [])


@pytest.mark.parametrize("kind", ["one group", "only people", "only a test split", "a boxed image among the clear"])
def test_check_refuses_what_training_refuses_in_the_same_words(kind, tmp_path):
    frames = [frame(f"f{n}", scene(0 if kind == "one group" else n), (50, 50)) for n in range(10)]
    written(tmp_path / "set" / ("test" if "test" in kind else "a"), frames, "person" if "people" in kind else "gun")
    if "clear" in kind:
        (tmp_path / "set" / "clear").mkdir()
        Image.fromarray(frames[0][1]).save(tmp_path / "set" / "clear" / "copy.png")
    checked = rayscreen.check(tmp_path / "set")
    with pytest.raises(InputError) as refusal:
        rayscreen.train("firearm", tmp_path / "set", tmp_path / "model")
    assert checked.faults == 1 and checked.problems[0].message == refusal.value.cause


def test_bodies_that_all_look_alike_are_cut_as_a_sequence_though_each_fills_its_frame():
    rng = np.random.default_rng(0)
    frames = [frame(f"f{index}", scene(0), rng.uniform(20, 160, 2)) for index in range(100)]
    person = {"labels": ("gun", "person"), "crowd": np.zeros(2, bool), "angles": np.full(2, np.nan)}
    images = [replace(image, xyxy=np.vstack([image.xyxy, [0, 0, SIDE, SIDE]]), **person) for image, _ in frames]
    fingerprints = [Fingerprint.of(pixels) for _, pixels in frames]
    with pytest.raises(InputError, match="1 groups of near-duplicates"):
        Grouping(images, fingerprints).split(0.2, 0.25)
    trained, held, _ = Grouping(images, fingerprints, one_scene=True).split(0.2, 0.25)
    assert np.flatnonzero(held).tolist() == list(range(80, 100)) and trained.sum() > 40 and not trained[78:].any()
