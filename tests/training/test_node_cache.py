import os
import signal
import time
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

from rayscreen.errors import InputError
from rayscreen.training.node_cache import NodeCache
from support import python

INT = np.dtype("i8")


@pytest.fixture(autouse=True)
def root(tmp_path, monkeypatch):
    monkeypatch.setattr("tempfile.tempdir", str(tmp_path))
    return tmp_path / f"rayscreen-cache-{os.getuid()}"


def test_workers_make_an_array_once_between_them_and_the_last_to_leave_removes_it(root):
    made, first = [], NodeCache("run")

    def make():
        made.append(time.sleep(0.2))
        return np.arange(5)

    def work(_):
        with (cache := NodeCache("run")).open():
            return cache.mapped("a", INT, make).tolist()

    with first.open(), ThreadPoolExecutor(4) as pool:
        assert list(pool.map(work, range(4))) == [list(range(5))] * 4 and len(made) == 1
        assert (root / "run/a").exists() and root.stat().st_mode & 0o777 == 0o700
    assert not (root / "run").exists()


def test_what_a_killed_process_left_goes_when_the_next_one_comes(root, tmp_path):
    program = f"""
        import os, tempfile, numpy as np
        from rayscreen.training.node_cache import NodeCache
        tempfile.tempdir = "{tmp_path}"
        if not os.fork():
            with (cache := NodeCache("killed")).open():
                cache.mapped("a", np.dtype("i8"), lambda: np.arange(5))
                os.kill(os.getpid(), {signal.SIGKILL.value})
        os.wait()
    """
    python(program.replace("import os,", "import warnings; warnings.simplefilter('ignore'); import os,"), tmp_path)
    assert (root / "killed/a").exists()
    with NodeCache("next").open():
        assert not (root / "killed").exists()


def test_a_full_disk_only_slows_it_and_a_folder_that_others_can_read_is_refused(root, monkeypatch):
    monkeypatch.setattr("rayscreen.training.node_cache._SPARE_BYTES", 2**62)
    with (cache := NodeCache("run")).open():
        assert cache.mapped("a", INT, lambda: np.arange(2)).tolist() == [0, 1] and not (root / "run/a").exists()
    root.chmod(0o755)
    with pytest.raises(InputError, match="is not private"), cache.open():
        pass
