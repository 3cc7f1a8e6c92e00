import json

import numpy as np
import pytest

from rayscreen.lanes.body.metrics import ScoredZones
from rayscreen.lanes.body.subgroups import by_size


def _scored(scores: dict[int, float], screened: bool = True) -> ScoredZones:
    probabilities = np.array([[scores.get(zone, 0.0) for zone in range(1, 18)]])
    return ScoredZones(probabilities > 0, probabilities, np.array([screened]), 0.5)


def test_a_threat_goes_by_its_largest_box(tmp_path):
    threats = [  # a pixel is 1.95 by 3.175 mm
        {"zone": 1, "boxes": {"0": [0, 0, 40, 40]}},  # 99 cm²
        {"zone": 2, "boxes": {}},  # which no view shows
        {"zone": 17, "boxes": {"0": [0, 0, 10, 10], "1": [100, 100, 170, 160]}},  # 260 cm²
    ]
    (tmp_path / "truth").mkdir()
    (tmp_path / "truth/a.json").write_text(json.dumps({"threats": threats}))
    scores, url = {1: 0.9, 2: 0.1, 17: 0.5}, str(tmp_path / "a.aps")
    person = np.zeros(1, int)
    sizes = {name: (size["threats"], size["pd"]) for name, size in by_size(_scored(scores), [url], person).items()}
    assert sizes == {"small": (2, 0.5), "medium": (0, None), "large": (1, 1)}
    assert by_size(_scored(scores, screened=False), [url], person) == by_size(_scored(scores), [None], person) == {}


@pytest.mark.parametrize("truth", [None, "", "{}", "[]", '{"threats": [{"zone": 1, "boxes": {"0": [1]}}]}'])
def test_without_a_sound_truth_there_are_no_sizes(tmp_path, truth):
    (tmp_path / "truth").mkdir()
    if truth is not None:
        (tmp_path / "truth/a.json").write_text(truth)
    assert by_size(_scored({1: 0.9}), [str(tmp_path / "a.aps")], np.zeros(1, int)) == {}
