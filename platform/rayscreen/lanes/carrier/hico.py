"""HICO-DET's annotations for the verb "hold": its own anno_bbox.mat, or the JSON lists that PPDM made of it."""

import io
from collections import defaultdict
from collections.abc import Iterator

import numpy as np

from rayscreen import boxes
from rayscreen.errors import InputError, errors_for_path
from rayscreen.io import storage
from rayscreen.io.annotations import foreign
from rayscreen.io.annotations.documents import MAX_FILE_BYTES, read_json
from rayscreen.lanes.carrier.pairs import Pair, PairSet, gather

_HOLD = 37  # of the JSON's verbs, numbered from 1
_SAME = 0.7  # each interaction was boxed afresh, so one person has several boxes
_MATCHING = 0.5  # the IoU at which HICO-DET itself takes two boxes for one


def read_hico(url: str, split: str) -> PairSet:
    """Read HICO-DET's annotations as pairs. A pair with interactions, none of them holding, is a negative.

    `split`, train or test, says which part of a .mat file to read.
    """
    with errors_for_path(url):
        try:
            pairs = list(_from_mat(url, split) if storage.suffix(url) == ".mat" else _from_json(url))
        except InputError:
            raise
        except Exception as error:  # of SciPy's reader, or of any field that is missing
            raise InputError(foreign.described(url) or f"is not in HICO-DET's layout ({error!r:.80})") from None
    folder = _images_folder(url, pairs[0].image if pairs else "")
    return gather(url, "hico-det", _without_false_negatives(pairs), folder, _SAME, any_wins=True)


def _without_false_negatives(pairs: list[Pair]) -> list[Pair]:
    """Leave out each negative that matches a held pair on both boxes, since it is that pair under another verb."""
    held = defaultdict(list)
    for pair in pairs:
        if pair.value:
            held[pair.image].append((pair.person, pair.object))

    def is_held(pair: Pair) -> bool:
        overlaps = boxes.iou(np.array((pair.person, pair.object)), np.reshape(held[pair.image], (-1, 2, 4)))
        return bool((overlaps >= _MATCHING).all(axis=1).any())

    return [pair for pair in pairs if pair.value or not is_held(pair)]


def _from_mat(url: str, split: str) -> Iterator[Pair]:
    from scipy.io import loadmat

    document = loadmat(io.BytesIO(storage.read_bytes(url, MAX_FILE_BYTES)), struct_as_record=False)
    actions = [(action.nname.item(), action.vname.item()) for action in document["list_action"].ravel()]
    for image in document[f"bbox_{split}"].ravel():
        for interaction in image.hoi.ravel():
            name, verb = actions[int(interaction.id.item()) - 1]
            for person, thing in () if interaction.invis.item() else interaction.connection.astype(int):
                both = (interaction.bboxhuman.ravel()[person - 1], interaction.bboxobject.ravel()[thing - 1])
                # MATLAB counts pixels from 1, and includes the last.
                corners = [
                    (box.x1.item() - 1.0, box.y1.item() - 1.0, 1.0 * box.x2.item(), 1.0 * box.y2.item()) for box in both
                ]
                yield Pair(image.filename.item(), corners[0], corners[1], name, float(verb == "hold"))


def _from_json(url: str) -> Iterator[Pair]:
    for image in read_json(url):
        for interaction in image["hoi_annotation"]:
            person, thing = (image["annotations"][interaction[key]] for key in ("subject_id", "object_id"))
            corners = [tuple(np.array(annotation["bbox"], float).reshape(4).tolist()) for annotation in (person, thing)]
            name = f"category {thing['category_id']}"
            yield Pair(image["file_name"], corners[0], corners[1], name, float(interaction["category_id"] == _HOLD))


def _images_folder(url: str, image: str) -> str:
    inner = "test2015" if "test2015" in image else "train2015"
    beside = storage.parent(url)
    places = [storage.join(root, "images", inner) for root in (beside, storage.parent(beside))]
    return next((place for place in places if storage.is_folder(place)), beside)
