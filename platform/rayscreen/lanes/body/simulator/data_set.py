"""`simulate`: write a labelled data set."""

import math
from functools import partial

import numpy as np

from rayscreen.engine.executor import Executor
from rayscreen.engine.local import LOCAL
from rayscreen.errors import InputError
from rayscreen.io import storage
from rayscreen.io.outputs import claim_folder
from rayscreen.lanes.body.geometry import VIEWS, ZONES, Posture
from rayscreen.lanes.body.labels import FILE_NAME, ZoneTable, read_labels
from rayscreen.lanes.body.simulator.scans import Simulation
from rayscreen.lanes.body.spoiling import SPOILINGS
from rayscreen.screening.spoiling import named

_SCANS_PER_PERSON = 4


def simulate_body(
    out: str,
    count: int,
    seed: int = 0,
    executor: Executor = LOCAL,
    *,
    people: int | None = None,
    views: int = VIEWS,
    style: str = "usual",
    posture: Posture = "up",
    threat_free: bool = False,
    spoil: str | None = None,
    images: bool = False,
) -> dict[str, int]:
    """Write labelled scans, and return how many scans and people `out` then holds. Those of other seeds stay."""
    if people is None:
        people = max(math.ceil(count / _SCANS_PER_PERSON), min(count, 3))
    simulation = Simulation(seed, people, views, style, named(SPOILINGS, spoil), posture, threat_free)
    with claim_folder(out):
        if images:
            write = partial(simulation.write_image, storage.absolute(out))
            threats = sum(executor.map("Simulating", lambda: write, range(count), writes=[out]))
            return {"images": count, "threats": threats}
        labels = _simulate(simulation, storage.absolute(out), count, executor)
    return {"scans": len(labels.values), "people": len(set(labels.people.values()))}


simulate_images = partial(simulate_body, images=True)


def _simulate(simulation: Simulation, out: str, count: int, executor: Executor) -> ZoneTable:
    labels_url = storage.join(out, FILE_NAME)
    labels = read_labels(labels_url) if storage.exists(labels_url) else ZoneTable({})
    if not all(Simulation.is_person(labels.people.get(scan, "")) for scan in labels.values):
        raise InputError("holds labels that were not simulated; simulate into another folder", labels_url)

    for _ in executor.map("Simulating", lambda: partial(simulation.write, out), range(count), writes=[out]):
        pass
    for index in range(count):
        scan = simulation.scan_id(index)
        labels.values[scan] = np.isin(ZONES, [threat.zone for threat in simulation.threats(index)]).astype(float)
        labels.people[scan] = simulation.person(index)
    labels.write(labels_url)
    return labels
