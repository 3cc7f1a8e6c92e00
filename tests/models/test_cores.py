import threading

import pytest

from rayscreen.models import cores


@pytest.mark.parametrize(("limit", "given", "threads"), [("1", None, 1), ("3", None, 3), ("1", 2, 2), ("64", None, 4)])
def test_pieces_are_spread_over_the_cores_allowed_and_keep_their_order(monkeypatch, limit, given, threads):
    monkeypatch.setenv("OMP_NUM_THREADS", limit)
    together, seen = threading.Barrier(threads), set()

    def work(piece: int) -> int:
        together.wait(30)
        seen.add(threading.get_ident())
        return -piece

    assert cores.spread(work, range(12), given) == [-piece for piece in range(12)] and len(seen) == threads
