import cv2
import numpy as np
import pytest

from rayscreen.lanes.carrier.firearms.close_ups import with_close_ups
from rayscreen.lanes.carrier.firearms.preprocessor import PhotoPreprocessor

PERSON, FIREARM = 0, 1


def blobs(image):
    """A network for which red shapes are people and green ones firearms, if they are at least 20 pixels long."""
    xyxy, scores = [], []
    for kind in (PERSON, FIREARM):
        stats = cv2.connectedComponentsWithStats((image[0, ..., kind] > 0.7).astype(np.uint8))[2]
        for left, top, width, height, _ in stats[1:]:
            xyxy.append([left, top, left + width, top + height])
            scores.append(np.eye(2)[kind] * (0.9 if max(width, height) >= 20 else 0))
    return np.reshape(xyxy, (-1, 4)), np.reshape(scores, (-1, 2))


@pytest.mark.parametrize(("close_ups", "count"), [(0, 1), (8, 2)])
def test_a_small_firearm_beside_a_person_and_a_large_one_with_nobody_near_are_found(close_ups, count):
    pixels, preprocessor = np.zeros((1080, 1920, 3), np.uint8), PhotoPreprocessor(352, close_ups=close_ups)
    pixels[400:700, 1000:1100, PERSON] = 255
    pixels[100:200, 100:300, FIREARM] = pixels[500:520, 1120:1150, FIREARM] = 255
    found = with_close_ups(blobs, pixels, preprocessor.views(pixels), preprocessor, PERSON)
    firearms = sorted(found.xyxy[found.classes == FIREARM].tolist())
    assert np.allclose(firearms, [[100, 100, 300, 200], [1120, 500, 1150, 520]][:count], atol=5)
    assert (found.classes == PERSON).sum() == 1
