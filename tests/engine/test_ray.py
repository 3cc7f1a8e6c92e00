import os
from types import SimpleNamespace

import numpy as np
import pytest
import torch

from rayscreen.engine.ray import train
from rayscreen.engine.ray.capacity import Node
from rayscreen.errors import WorkerError
from rayscreen.training.trainer import Fit
from support import python
from toy import SCHEDULE, Toy


def test_two_workers_one_of_them_killed_train_what_one_process_does(tmp_path):
    done = python(
        """
        from pathlib import Path
        from rayscreen.engine.executor import Hardware
        from rayscreen.engine.ray.executor import RayExecutor
        from rayscreen.training.trainer import Fit
        from toy import SCHEDULE, Toy
        fit = Fit(Toy(die_once=Path.cwd() / "died"), SCHEDULE, str(Path.cwd() / "ddp"))
        with RayExecutor() as executor:
            executor.fit([fit], Hardware(2, gpu=False), lambda report: report.metrics and print(report.epochs_done))
        """,
        tmp_path,
    )
    alone, together = (Fit(Toy(), SCHEDULE, str(tmp_path / name)) for name in ("alone", "ddp"))
    alone()
    assert (tmp_path / "died").exists() and done.stdout.split() == ["1", "2", "3", "4"]
    torch.testing.assert_close(together.outcome().weights, alone.outcome().weights)
    np.testing.assert_allclose(together.outcome().predictions, alone.outcome().predictions, atol=1e-5)


def test_order_errors_and_impossible_requests_and_a_process_left_as_it_was(tmp_path):
    done = python(
        """
        import os, psutil, time
        from support import descendants_named, until
        from rayscreen.engine.executor import Hardware
        from rayscreen.engine.ray.executor import RayExecutor
        from rayscreen.errors import InputError
        from rayscreen.io.progress import show_progress

        def refuse(*_):
            raise InputError("the disk is full", "here")

        show_progress(False)
        before = dict(os.environ)
        with RayExecutor() as executor:
            squares, workers = zip(*executor.map("", lambda: lambda n: (n * n, os.getpid()), range(5000)))
        assert squares == tuple(n * n for n in range(5000)) and os.getpid() not in workers
        assert dict(os.environ) == before, dict(os.environ).items() ^ before.items()
        until(lambda: not psutil.Process().children(), 10)
        with RayExecutor() as executor:
            for attempt in (
                lambda: list(executor.map("", lambda: refuse, range(3))),
                lambda: executor.fit([refuse, lambda *_: time.sleep(999)], Hardware(gpu=False), print),
                lambda: executor.fit([print], Hardware(workers=9999, gpu=False), print),
                lambda: executor.fit([print], Hardware(workers=999, gpu=True), print),
            ):
                try:
                    attempt()
                except InputError as error:
                    print(error.with_flags)
            until(lambda: not descendants_named("ray::RayTrain"), 10)
        """,
        tmp_path,
    )
    from_actor, from_worker, too_many, no_gpus = done.stdout.splitlines()
    assert from_actor == from_worker == "here: the disk is full"
    assert "--workers 9999 is more than" in too_many and "needs a GPU for each" in no_gpus
    assert done.stderr == ""


@pytest.mark.slow
def test_a_workers_own_error_reaches_the_user_and_not_those_that_follow_from_it(tmp_path):
    done = python(
        """
        from rayscreen.engine.executor import Hardware
        from rayscreen.engine.ray import train
        from rayscreen.engine.ray.executor import RayExecutor
        from rayscreen.errors import WorkerError

        def fit(device, callbacks):
            import torch
            if torch.distributed.get_rank():
                {}["the missing key"]
            torch.distributed.barrier()

        train.RESTARTS = 0
        try:
            with RayExecutor() as executor:
                executor.fit([fit], Hardware(2, gpu=False), print)
        except WorkerError as error:
            print(error)
        """,
        tmp_path,
    )
    assert "in fit" in done.stdout and done.stdout.strip().endswith("KeyError: 'the missing key'")


def test_a_crowded_laptop_trains_on_its_one_core_at_full_priority_although_ray_starts_late_and_counts_a_gpu(tmp_path):
    done = python(
        """
        import os
        os.sched_setaffinity(0, {min(os.sched_getaffinity(0))})
        os.environ.pop("OMP_NUM_THREADS", None)
        os.environ |= {"RAY_OVERRIDE_RESOURCES": '{"GPU": 1}', "CUDA_VISIBLE_DEVICES": "0"}
        import pathlib, pytest, ray
        from rayscreen.engine.executor import Hardware
        from rayscreen.engine.ray import capacity, train
        from rayscreen.engine.ray.executor import RayExecutor
        from rayscreen.errors import InputError, Outage

        def late(*arguments, init=ray.init, failures=[1, 2, 3], **options):
            if failures and failures.pop():
                raise Exception("The current node timed out during startup.")
            init(*arguments, **options)

        def fit(device, callbacks, file=pathlib.Path("seen").absolute()):
            import torch
            file.write_text(f"{device} {torch.get_num_threads()} {os.nice(0)}")

        ray.init, train._why_no_gpu = late, lambda: "the driver is too old"
        with RayExecutor() as executor:
            print(pytest.raises(Outage, executor.preflight, hardware=Hardware()).value)
            executor.fit([fit], Hardware(), print)
            refusal = pytest.raises(InputError, executor.fit, [fit], Hardware(gpu=True), print)
            print(capacity.total("CPU"), refusal.value.with_flags)
        pytest.raises(ray.exceptions.RaySystemError, ray.put, 0)  # and no second Ray starts, with no guards
        """,
        tmp_path,
    )
    late, refused = done.stdout.splitlines()
    assert late.startswith("Ray did not start") and refused.startswith("1.0 ") and "--no-gpu" in refused
    assert done.stderr.startswith("Training on the CPU, since") and "the driver is too old" in done.stderr
    assert (tmp_path / "seen").read_text() == f"cpu 1 {os.nice(0)}"


def test_an_error_of_ray_trains_controller_is_one_line(monkeypatch):
    from ray.train import ControllerError

    def fit():
        raise ControllerError(RuntimeError("Traceback\nNCCL is not available"))

    monkeypatch.setattr("ray.train.torch.TorchTrainer", lambda *_, **__: SimpleNamespace(fit=fit))
    coordinator = train._Coordinator({})
    coordinator.train(None, 1, Node(1), 0)
    error = coordinator.next_event()
    assert isinstance(error, WorkerError) and str(error) == "Ray Train could not run the workers: NCCL is not available"
