import cv2
import numpy as np

from rayscreen.baggage.simulator.scans import STAGED, scan
from rayscreen.detection.duplicates import near_duplicates, thumbnail


def test_copies_are_grouped_and_other_bags_are_not():
    bags = [scan(STAGED, 1, np.random.default_rng(seed))[0] for seed in range(20)]
    copies = [
        cv2.imdecode(cv2.imencode(".jpg", bags[0], [cv2.IMWRITE_JPEG_QUALITY, 40])[1], cv2.IMREAD_COLOR),
        cv2.resize(bags[1], None, fx=0.6, fy=0.6),
        bags[2][:, ::-1].copy(),
        np.rot90(bags[3]).copy(),
        np.pad(bags[4], ((0, 60), (90, 0), (0, 0)), constant_values=255),
        bags[5].astype(np.uint16) * 16,
    ]
    groups = near_duplicates(np.array([thumbnail(pixels) for pixels in bags + copies]))
    assert len(set(groups[:20])) == 20 and np.array_equal(groups[20:], groups[:6])
