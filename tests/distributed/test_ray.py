import numpy as np
import torch

from rayscreen.training.loop import Fit
from support import python
from toy import SCHEDULE, Toy


def test_two_workers_one_of_them_killed_train_what_one_process_does(tmp_path):
    python(
        """
        from pathlib import Path
        from rayscreen.distributed.capacity import Hardware
        from rayscreen.distributed.fitting import fit_all
        from rayscreen.training.loop import Fit
        from toy import SCHEDULE, Toy
        fit = Fit(Toy(die_once=Path.cwd() / "died"), SCHEDULE, str(Path.cwd() / "ddp"))
        fit_all([fit], Hardware(workers=2, gpu=False))
        """,
        tmp_path,
    )
    alone, together = (Fit(Toy(), SCHEDULE, str(tmp_path / name)) for name in ("alone", "ddp"))
    alone()
    assert (tmp_path / "died").exists()
    torch.testing.assert_close(together.outcome().weights, alone.outcome().weights)
    np.testing.assert_allclose(together.outcome().predictions, alone.outcome().predictions, atol=1e-5)


def test_order_errors_and_impossible_requests(tmp_path):
    done = python(
        """
        import os, psutil, threading, time
        from support import until
        from rayscreen.distributed.capacity import Hardware
        from rayscreen.distributed.fitting import fit_all
        from rayscreen.io.errors import InputError
        from rayscreen.workflows.batches import run_each

        def refuse(item):
            raise InputError("the disk is full", "here")

        def square(n, driver=os.getpid()):
            time.sleep(0.2 * (os.getpid() == driver))
            return n * n, os.getpid()

        squares, workers = zip(*run_each("", lambda: square, range(5000)))
        assert squares == tuple(n * n for n in range(5000)) and workers[0] == os.getpid() != workers[-1]
        os.environ["RAY_ADDRESS"] = "local"
        for attempt in (
            lambda: list(run_each("", lambda: refuse, range(3))),
            lambda: fit_all([refuse, lambda _: time.sleep(999)], Hardware(gpu=False)),
            lambda: fit_all([print], Hardware(workers=9999, gpu=False)),
            lambda: fit_all([print], Hardware(workers=999, gpu=True)),
        ):
            try:
                attempt()
            except InputError as error:
                print(error)
        until(lambda: not any(it.name().startswith("ray::RayTrain") for it in psutil.Process().children(True)), 10)
        until(lambda: not any(it.name == "fit" for it in threading.enumerate()), 10)
        """,
        tmp_path,
    )
    from_actor, from_worker, too_many, no_gpus = done.stdout.splitlines()
    assert from_actor == from_worker == "here: the disk is full"
    assert "--workers 9999 is more than" in too_many and "needs a GPU for each" in no_gpus
    assert done.stderr == ""


def test_a_workers_own_error_reaches_the_user_and_not_those_that_follow_from_it(tmp_path):
    done = python(
        """
        from rayscreen.distributed import fitting
        from rayscreen.distributed.capacity import Hardware
        from rayscreen.io.errors import WorkerError

        def fit(device):
            import torch
            if torch.distributed.get_rank():
                {}["the missing key"]
            torch.distributed.barrier()

        fitting._RESTARTS = 0
        try:
            fitting.fit_all([fit], Hardware(2, gpu=False))
        except WorkerError as error:
            print(error)
        """,
        tmp_path,
    )
    assert "in fit" in done.stdout and done.stdout.strip().endswith("KeyError: 'the missing key'")
