import os
from contextlib import nullcontext
from dataclasses import replace

import numpy as np
import psutil
import pytest
import torch

from rayscreen.errors import InputError
from rayscreen.lanes.body.raadnet.config import PRESETS
from rayscreen.training.callbacks import Callback
from rayscreen.training.checkpoints import Checkpoint
from rayscreen.training.loading import Loader
from rayscreen.training.task import Dataset
from rayscreen.training.trainer import Fit, Trainer
from rayscreen.training.workers import SyncBatchNorm
from toy import SCHEDULE, TARGETS, Toy


def outcome(task, folder, schedule=SCHEDULE):
    fit = Fit(task, schedule, str(folder))
    fit()
    return fit.outcome()


def test_it_learns_and_keeps_both_curves(tmp_path):
    history = outcome(Toy(), tmp_path, replace(SCHEDULE, epochs=12)).history
    assert len(history) == 12
    assert history[-1]["val_squared"] < 0.1 * history[0]["val_squared"]
    assert history[-1]["train_squared"] < 0.1 * history[0]["train_squared"]


@pytest.mark.parametrize("epochs_left", [3, 1])
def test_a_resumed_fit_ends_exactly_where_an_undisturbed_one_does(tmp_path, epochs_left):
    with pytest.raises(KeyboardInterrupt):
        outcome(Toy(noise=0.1, stop_with=epochs_left), tmp_path / "stopped")
    resumed, straight = (outcome(Toy(noise=0.1), tmp_path / name) for name in ("stopped", "straight"))
    torch.testing.assert_close(resumed.weights, straight.weights, rtol=0, atol=0)


def test_a_loss_that_is_not_finite_stops_the_fit(tmp_path):
    with pytest.raises(InputError, match="stopped being finite"):
        outcome(Toy(noise=np.inf), tmp_path)


def test_the_papers_learning_rate():
    rate = PRESETS["paper"].schedule.rate
    assert [rate(epoch / 80) for epoch in (0, 8, 40, 72, 80)] == pytest.approx([1e-3, 1e-3, 5.25e-4, 5e-5, 5e-5])


def test_tensorboard_reads_each_epoch_once_after_a_resume(tmp_path):
    from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

    outcome(Toy(), tmp_path, replace(SCHEDULE, epochs=2))
    history = outcome(Toy(), tmp_path).history
    events = EventAccumulator(str(tmp_path)).Reload().Scalars("validation/squared")
    assert [it.step for it in events] == [1, 2, 3, 4]
    assert [it.value for it in events] == pytest.approx([epoch["val_squared"] for epoch in history])


class Unreadable(Toy):
    def load(self, rows):
        raise InputError("is damaged", "features")


@pytest.mark.filterwarnings("ignore:This DataLoader")
def test_loader_processes_outlive_an_epoch_until_they_are_forgotten():
    load, data = (
        Loader(torch.device("cpu"), 1),
        Dataset(np.arange(2), lambda keys: {"y": torch.tensor([os.getpid(), *keys])}),
    )
    (first,), (second,) = ([it["y"].tolist() for it in load(data, [np.array([key])])] for key in (3, 4))
    assert first[0] == second[0] != os.getpid() and (first[1], second[1]) == (3, 4)
    load.forget()
    assert next(load(data, [np.array([5])]))["y"][0] != first[0] and not psutil.pid_exists(first[0])


def test_a_batch_for_each_worker_scales_the_rate_by_the_root_of_the_whole_batch(tmp_path):
    each = replace(SCHEDULE, batch_size=4, learning_rate=0.025, batch_per_worker=16)
    assert (each.for_workers(4).batch_size, each.for_workers(4).learning_rate) == (64, 0.1)
    fits = Fit(Toy(), each, str(tmp_path / "each")), Fit(Toy(), replace(SCHEDULE, batch_size=16), str(tmp_path / "all"))
    for fit in fits:
        fit()
    torch.testing.assert_close(*(fit.outcome().weights for fit in fits))


@pytest.mark.filterwarnings("ignore:This DataLoader")
@pytest.mark.parametrize("processes", [0, 2])
def test_batches_come_in_order_and_a_readers_error_as_it_was(processes):
    batches, cpu, state = np.split(np.arange(48), 8), torch.device("cpu"), torch.get_rng_state()
    assert torch.equal(
        torch.cat([it["y"] for it in Loader(cpu, processes)(Toy().validation_data(), batches)]), TARGETS[:48]
    )
    assert torch.equal(torch.get_rng_state(), state)
    with pytest.raises(InputError, match=r"^features: is damaged$"):
        list(Loader(cpu, processes)(Unreadable().validation_data(), batches))


@pytest.mark.parametrize("pieces", [2, 4, 8])
def test_accumulating_a_batch_in_pieces_trains_what_the_whole_batch_does(tmp_path, pieces):
    whole, accumulated = (outcome(Toy(), tmp_path / str(n), replace(SCHEDULE, accumulation=n)) for n in (1, pieces))
    torch.testing.assert_close(accumulated.weights, whole.weights)
    assert accumulated.history[-1]["train_loss"] == pytest.approx(whole.history[-1]["train_loss"], rel=1e-4)


def test_a_module_with_a_scale_of_zero_is_frozen(tmp_path):
    schedule = replace(SCHEDULE, learning_rate_scales={"conv.bias": 0})
    trainer = Trainer(Fit(Toy(), schedule, str(tmp_path)), torch.device("cpu"))
    next(trainer.steps(0))
    assert [parameter.grad is None for parameter in trainer.module.parameters()] == [False, True]


def test_a_module_learns_at_its_scale_of_the_rate_also_after_a_resume(tmp_path):
    """Adam's first step moves every weight by the learning rate."""
    schedule = replace(SCHEDULE, warm_up=0, weight_decay=0, learning_rate_scales={"conv": 0.5, "conv.bias": 0.1})
    trainer = Trainer(Fit(Toy(), replace(schedule, epochs=2), str(tmp_path)), torch.device("cpu"))
    before = [parameter.detach().clone() for parameter in trainer.module.parameters()]
    next(trainer.steps(0))
    moved = [(now.detach() - old).abs().mean().item() for now, old in zip(trainer.module.parameters(), before)]
    assert moved == pytest.approx([0.5 * SCHEDULE.learning_rate, 0.1 * SCHEDULE.learning_rate], rel=1e-3)
    with pytest.raises(KeyboardInterrupt):
        outcome(Toy(stop_with=1), tmp_path / "stopped", schedule)
    resumed, straight = (outcome(Toy(), tmp_path / name, schedule) for name in ("stopped", "straight"))
    torch.testing.assert_close(resumed.weights, straight.weights, rtol=0, atol=0)
    with pytest.raises(InputError, match="names 'backbone', but the network's modules are conv"):
        outcome(Toy(), tmp_path / "other", replace(SCHEDULE, learning_rate_scales={"backbone": 0.1}))


class Worsening(Toy):
    def end_step(self, module):
        module.conv.weight.data += float(self.is_late)

    def begin_epoch(self, module, epochs_left):
        super().begin_epoch(module, epochs_left)
        self.is_late = epochs_left <= 2


def test_the_best_epoch_is_kept_on_request_across_a_resume(tmp_path):
    schedule = replace(SCHEDULE, keep="best")
    with pytest.raises(KeyboardInterrupt):
        outcome(Worsening(stop_with=1), tmp_path / "best", schedule)
    best, last = outcome(Worsening(), tmp_path / "best", schedule), outcome(Worsening(), tmp_path / "last")
    errors = [epoch["val_squared"] for epoch in best.history]
    module = Toy().build()
    module.load_state_dict(best.weights)
    predicted = Toy().predict(module, Toy().load(np.arange(48, 55))).detach().numpy()
    assert len(errors) == 4 and np.argmin(errors) == 1 and Toy().measure(last.predictions)["squared"] == errors[3]
    assert Toy().measure(best.predictions)["squared"] == errors[1] == pytest.approx(Toy().measure(predicted)["squared"])


def test_an_epoch_whose_metric_is_not_a_number_is_never_the_best(tmp_path, monkeypatch):
    errors = iter([np.nan, 2.0, 1.0, np.nan])
    monkeypatch.setattr(Toy, "measure", lambda self, predictions: {"squared": next(errors)})
    Fit(Toy(), replace(SCHEDULE, keep="best"), str(tmp_path))()
    assert len(Checkpoint.read(str(tmp_path), best=True).history) == 3


def test_callbacks_follow_every_step_and_every_checkpointed_epoch(tmp_path):
    steps, epochs = [], []

    class Recorder(Callback):
        def on_step_end(self, epochs_done):
            steps.append(epochs_done)

        def on_epoch_end(self, epoch, metrics):
            epochs.append((epoch, metrics == Checkpoint.read(str(tmp_path)).history[-1]))

    Fit(Toy(), SCHEDULE, str(tmp_path))("cpu", [Recorder()])
    assert steps == pytest.approx(np.arange(1, 25) / 6) and epochs == [(epoch, True) for epoch in (1, 2, 3, 4)]


@pytest.mark.parametrize("shape", [(6, 5), (4, 5, 3, 2)])
def test_synchronised_batch_norm_is_pytorchs_on_one_worker(monkeypatch, shape):
    monkeypatch.setattr("torch.distributed.all_reduce", lambda tensor: None)
    torch.manual_seed(0)
    inputs, weights, results = 100 + torch.randn(shape), torch.randn(shape), []
    for mode in (nullcontext(), SyncBatchNorm()):
        layer, shown = (
            (torch.nn.BatchNorm1d if len(shape) == 2 else torch.nn.BatchNorm2d)(5),
            inputs.clone().requires_grad_(),
        )
        with mode:
            outputs = layer(shown)
        results.append(
            [outputs, layer.state_dict(), torch.autograd.grad((outputs * weights).sum(), [shown, layer.weight])]
        )
    torch.testing.assert_close(*results, atol=1e-3, rtol=1e-3)
