"""The selftest's trial of screening, for which the shipped pose network is the one model that is always there."""

from rayscreen.artifacts.runtime import Networks
from rayscreen.lanes.body.pose.estimator import PART, PoseEstimator
from rayscreen.lanes.body.pose.network import PoseGraph, PoseNet
from rayscreen.lanes.body.pose.sources import shipped
from rayscreen.lanes.body.scans.scan import Scan
from rayscreen.lanes.body.segmentation import segment_with
from rayscreen.lanes.body.simulator.scans import Simulation


def segment_on(device: str) -> str:
    """Segment a simulated scan as `screen --gpu` would, and return a line that says so. Raise if that goes wrong."""
    networks = Networks(shipped("pose", "down"))  # It knows both postures, and its card has reference outputs.
    networks.move(PART, lambda *_: PoseGraph(PoseNet()), device)
    if reason := segment_with(PoseEstimator(networks, (), "ransac"), Scan(Simulation().scan(0).frames)).reason:
        raise ArithmeticError(f"a simulated scan could not be segmented on {device}: {reason}")
    return "the pose network gives its reference output and segments a scan on every worker"
