"""`train pose`: the heatmap network, from simulated scans and their true joints."""

import math

import numpy as np

from rayscreen import config
from rayscreen.body.geometry import LANDMARKS, VIEWS
from rayscreen.body.pose.config import PRESETS
from rayscreen.body.pose.estimator import INPUT_SIZE, PART, network_inputs
from rayscreen.body.pose.examples import write_examples
from rayscreen.body.pose.network import PoseGraph
from rayscreen.body.pose.task import PoseLosses, PoseTask
from rayscreen.body.scans.discovery import ScanPath, find_data_set
from rayscreen.body.simulator.scans import read_truth, truth_url
from rayscreen.evaluation.summary import Summary
from rayscreen.io import storage
from rayscreen.io.errors import InputError
from rayscreen.models.export import export
from rayscreen.models.folder import Card
from rayscreen.training.loop import Fit
from rayscreen.workflows.batches import run_each
from rayscreen.workflows.outcomes import Trained
from rayscreen.workflows.runs import Run


def train_pose(data: str, run: Run) -> Trained:
    settings = run.configure(PRESETS)
    run.check_folder()
    scans = sorted(find_data_set(data), key=lambda scan: scan.id)
    for scan in scans:
        if not storage.exists(truth_url(scan.url)):
            raise InputError("has no true joints; `train pose` takes the output of `simulate body`", scan.given)
    truths = [(truth["person"], config.fingerprint(truth["joints"])) for truth in (read_truth(s.url) for s in scans)]
    people = list(dict.fromkeys(person for person, _ in truths))
    config.require(len(people) >= 2, "training needs scans of at least 2 people, to validate on one of them")
    held_out = np.isin([person for person, _ in truths], people[: math.ceil(settings.validation_share * len(people))])

    def prepare(scan: ScanPath) -> str:
        write_examples(scan, url := storage.join(work, scan.id))
        return url

    work, fingerprint = run.work("examples"), config.fingerprint(truths)
    run.claim(settings, fingerprint)
    task = PoseTask(list(run_each("Reading scans", lambda: prepare, scans)), held_out)
    (outcome,) = run.fit([Fit(task, settings.schedule, run.checkpoints(PART))])

    losses = PoseLosses()
    losses.load_state_dict(outcome.weights)
    first_views = (task.load(VIEWS * scan + np.arange(VIEWS))["frame"].numpy() for scan in (0, 1))
    card = Card(
        lane="body",
        method="pose",
        simulated=True,
        config=config.to_plain(settings),
        data={"scans": len(scans), "people": len(people), "fingerprint": fingerprint},
        metrics=task.measure(outcome.predictions),
        history=[outcome.history],
        preprocessing={"input_size": INPUT_SIZE, "landmarks": LANDMARKS},
    )
    model = run.finish(card, {PART: export(PoseGraph(losses.network), list(map(network_inputs, first_views)))})
    return Trained(
        model, Summary({"Mean joint error on simulated people held out": f"{card.metrics['mean_mm']:.1f} mm"})
    )
