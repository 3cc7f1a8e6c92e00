import pickle
import subprocess
import sys

import numpy as np
import pytest
import torch
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves

import elsewhere
from gradients import first_gradients
from rayscreen.lanes.body.raadnet.inputs import slots
from rayscreen.lanes.body.zones.store import CropStore
from rayscreen.lanes.samples import first_fit
from support import ROOT, environment

DETECTOR = {"backbone": "resnet10t", "weights": None, "size": 128, "augmentation": {"crop": 64}}
ADAPTIVE = DETECTOR | {"method": "instance_image", "clear_share": 0.25}
KINDS = {
    "raadnet": [("fast", {}), ("paper", {"width": 2})],
    "pose": [("fast", {})],
    "vpose": [("fast", {}), ("paper", {"channels": 8})],
    "baggage": [("fast", ADAPTIVE), ("paper", ADAPTIVE)],
    # Shrunk crops are mostly padding, where proposals tie, and rounding would choose among them.
    "firearm": [("fast", DETECTOR | {"augmentation": {"crop": 64, "longest": None}})],
    "carrier": [("fast", {}), ("paper", {"backbone": "resnet10t", "weights": None, "size": 40})],
}


@pytest.fixture(scope="module")
def fits(small_data, stem, encoder, tmp_path_factory):
    return {
        (method, preset): first_fit(method, small_data[method], str(tmp_path_factory.mktemp(method)), preset, changes)
        for method, kinds in KINDS.items()
        for preset, changes in kinds
    }


@pytest.mark.parametrize("kind", [(method, preset) for method, kinds in KINDS.items() for preset, _ in kinds], ids=str)
def test_no_task_leaves_a_tensor_behind_on_the_cpu(fits, kind):
    task = fits[kind].task
    module, training, validation = task.build(), task.training_data(np.random.default_rng(0)), task.validation_data()
    trained, validated = training.load(training.keys[:12]), validation.load(validation.keys[:2])
    elsewhere.place([list(module.parameters()), list(module.buffers()), trained, validated])
    with elsewhere.Elsewhere():
        assert all(loss.is_elsewhere for loss in module(task.augment(trained)).losses.values())
        task.end_step(module)
        with torch.no_grad():
            task.predict(module.eval(), validated).cpu().numpy()
        with pytest.raises(RuntimeError, match="two devices"):
            next(module.parameters()).flatten()[:1] + torch.ones(1)


class Waits(TorchDispatchMode):
    """Lists the operators for which a CPU would wait for a GPU, since their results decide what it does next."""

    def __init__(self):
        super().__init__()
        self.seen = []

    def __torch_dispatch__(self, function, types, args=(), kwargs=None):
        name = function.overloadpacket.__name__
        by_mask = name.startswith("index") and any(
            getattr(it, "dtype", 0) == torch.bool for it in tree_leaves(args[1:2])
        )
        if by_mask or name in ("_local_scalar_dense", "nonzero", "masked_select", "bincount", "nms", "_unique2"):
            self.seen.append(name)
        return function(*args, **(kwargs or {}))


@pytest.mark.parametrize("kind", [("raadnet", "paper"), ("baggage", "fast"), ("firearm", "fast")], ids=str)
def test_the_designs_of_the_gpu_presets_never_wait_for_the_device_and_compile_whole(fits, kind, monkeypatch):
    fit, graphs = fits[kind], []
    task, module = fit.task, fit.task.build()
    data = task.training_data(np.random.default_rng(0))
    batch = data.load(data.keys[:4])
    task.end_step(module)
    monkeypatch.setattr("torch.nn.functional.one_hot", lambda index, count: index[..., None] == torch.arange(count))
    with Waits() as waits:  # On a CPU alone, the real `one_hot` reads its input to check it.
        sum(module(task.augment(batch)).losses.values()).backward()
        task.end_step(module)
    assert waits.seen == []
    with Waits() as waits:
        torch.ones(2)[torch.ones(2) > 0].sum().item()
    assert len(waits.seen) == 2

    for name in task.compiled:
        module.get_submodule(name).compile(fullgraph=True, backend=lambda graph, _: graphs.append(graph) or graph)
    module(task.augment(batch))
    assert len(graphs) == 1


def test_the_papers_crops_are_read_once_and_are_the_same_from_the_cache(fits, monkeypatch):
    task, reads, read = fits["raadnet", "paper"].task, [], CropStore.read
    wanted = task.load(rows := np.arange(17 * 2))
    monkeypatch.setattr(CropStore, "read", lambda *arguments: reads.append(arguments[1]) or read(*arguments))
    with task.on_node():
        for row in rows:
            torch.testing.assert_close(task.load(row[None]), {name: it[row, None] for name, it in wanted.items()})
    assert len(reads) == len(set(reads)) == 2
    crops, which = task.scans[1].read(), slots("paper")[4]
    np.testing.assert_array_equal(wanted["pixels"][17 + 4], crops.pixels[which])
    np.testing.assert_array_equal(wanted["masks"][17 + 4], crops.masks(which))


def joined_and_alone(fits, tmp_path, world, rows):
    """Yield each worker's gradients beside one process's. Some cases leave some workers, or all, with no object."""
    cases = {
        (*kind, with_objects): (fit, with_objects, rows)
        for kind, fit in fits.items()
        for with_objects in ((rows, 1, 0) if kind[0] in ("baggage", "firearm") else (rows,))
    }
    (tmp_path / "cases").write_bytes(pickle.dumps(cases))
    command, env = [sys.executable, ROOT / "tests/gradients.py", tmp_path], environment(GLOO_SOCKET_IFNAME="lo")
    workers = [subprocess.Popen([*command, str(rank), str(world)], env=env) for rank in range(world)]
    try:
        alone = {name: first_gradients(*case) for name, case in cases.items()}
        assert [worker.wait(100 * world) for worker in workers] == [0] * world
    finally:
        for worker in workers:
            worker.kill()
    for rank in range(world):
        together = torch.load(tmp_path / f"rank{rank}")
        yield from ((name, together[name], wanted) for name, wanted in alone.items())


def test_two_workers_have_the_gradients_of_one_on_the_joined_batch(fits, tmp_path):
    for name, got, wanted in joined_and_alone(fits, tmp_path, 2, 4):
        assert (got - wanted).norm() / wanted.norm() < 2e-3, name


@pytest.mark.slow
def test_eight_workers_with_one_example_each_have_a_cosine_of_99_percent_to_one(fits, tmp_path):
    for name, got, wanted in joined_and_alone(fits, tmp_path, 8, 8):
        assert torch.cosine_similarity(got.double(), wanted.double(), 0) >= 0.99, name
