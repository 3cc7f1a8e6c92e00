import pickle
import subprocess
import sys

import torch

from gradients import first_gradients
from rayscreen.workflows.samples import first_fit
from support import ROOT, environment

DETECTOR = {"backbone": "resnet10t", "weights": None, "size": 128, "augmentation": {"crop": 64}}
ADAPTIVE = DETECTOR | {"method": "instance_image", "clear_share": 0.25}
KINDS = {
    "raadnet": [("fast", {}), ("paper", {"width": 2})],
    "pose": [("fast", {})],
    "vpose": [("fast", {}), ("paper", {"channels": 8})],
    "baggage": [("fast", ADAPTIVE), ("paper", ADAPTIVE)],
    "firearm": [("fast", DETECTOR)],
    "carrier": [("fast", {}), ("paper", {"backbone": "resnet10t", "weights": None, "size": 32})],
}


def test_two_workers_have_the_gradients_of_one_on_the_joined_batch(small_data, stem, encoder, tmp_path):
    """With one row that has objects, one worker has none; and then neither has."""
    cases = {}
    for method, kinds in KINDS.items():
        for preset, changes in kinds:
            fit = first_fit(method, small_data[method], str(tmp_path / method / preset), preset, changes)
            for with_objects in (4, 1, 0) if "augmentation" in changes else (4,):
                cases[method, preset, with_objects] = fit, with_objects
    (tmp_path / "cases").write_bytes(pickle.dumps(cases))
    command, env = [sys.executable, ROOT / "tests/gradients.py", tmp_path], environment(GLOO_SOCKET_IFNAME="lo")
    workers = [subprocess.Popen([*command, rank], env=env) for rank in "01"]
    try:
        alone = {name: first_gradients(*case) for name, case in cases.items()}
        assert [worker.wait(200) for worker in workers] == [0, 0]
    finally:
        for worker in workers:
            worker.kill()
    for rank in "01":
        together = torch.load(tmp_path / f"rank{rank}")
        gaps = {name: float((together[name] - it).norm() / it.norm()) for name, it in alone.items()}
        assert all(gap < 2e-3 for gap in gaps.values()), gaps
