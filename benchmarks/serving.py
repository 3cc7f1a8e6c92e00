"""A body request's latency and throughput over HTTP, beside the same call in bare processes.

    python benchmarks/serving.py MODEL SCAN [--baggage MODEL --carrier MODEL]

The other lanes, if given, are served and idle. The client runs on the same cores as the service. The two sides take
turns, so that a drift in the machine's speed meets both, and the service is frozen while the bare processes run.
"""

import argparse
import http.client
import json
import multiprocessing
import os
import statistics
import sys
import time
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

sys.path.append(str(Path(__file__).parent.parent / "tests"))

from common import print_table, verdict
from server import Server
from support import until

CORES, ROUNDS, SECONDS, CLIENTS = len(os.sched_getaffinity(0)), 4, 4, 8


def durations(call: Callable[[], object], seconds: float) -> list[float]:
    call()
    times, end = [], time.perf_counter() + seconds
    while (start := time.perf_counter()) < end:
        call()
        times.append(time.perf_counter() - start)
    return times


def in_process(model: str, data: bytes, threads: int, seconds: float) -> list[float]:
    os.environ["OMP_NUM_THREADS"] = str(threads)
    import rayscreen

    return durations(partial(rayscreen.load(model).screen, data), seconds)


def over_http(server: Server, data: bytes, seconds: float) -> list[float]:
    connection = http.client.HTTPConnection(server.url.removeprefix("http://"))

    def call() -> None:
        connection.request("POST", "/v1/screen/body", data, {"Authorization": f"Bearer {server.token}"})
        assert json.load(connection.getresponse())["zones"]

    return durations(call, seconds)


def side_by_side(pool, count: int, work: Callable[[], list[float]]) -> list[list[float]]:
    with pool(count) as running:
        return [it.result() for it in [running.submit(work) for _ in range(count)]]


def per_second(runs: list[list[float]]) -> float:
    return sum(len(times) / sum(times) for times in runs)


def bare(server: Server, model: str, data: bytes, count: int, threads: int, seconds: float) -> list[list[float]]:
    pool = partial(ProcessPoolExecutor, mp_context=multiprocessing.get_context("spawn"))
    frozen = server.processes()
    for process in frozen:
        process.suspend()
    try:
        return side_by_side(pool, count, partial(in_process, model, data, threads, seconds))
    finally:
        for process in frozen:
            process.resume()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model")
    parser.add_argument("scan", type=Path)
    given, others = parser.parse_known_args()
    data = given.scan.read_bytes()
    with (
        TemporaryDirectory() as work,
        Server("serve", "--body", given.model, *others, "--audit", f"{work}/log") as server,
    ):
        alone, loaded = partial(bare, server, given.model, data), partial(side_by_side, ThreadPoolExecutor, CLIENTS)
        over_http(server, data, 2)
        latency = statistics.median(over_http(server, data, SECONDS))
        all_cores, one_core = (statistics.median(alone(1, threads, 2)[0]) for threads in (CORES, 1))
        until(lambda: loaded(partial(over_http, server, data, 3)) and server.running("body-classify") == CORES)
        loaded(partial(over_http, server, data, SECONDS))
        turns = [(alone(CORES, 1, SECONDS), loaded(partial(over_http, server, data, SECONDS))) for _ in range(ROUNDS)]
    bare_rate, rate = (statistics.mean(map(per_second, side)) for side in zip(*turns))
    print_table(
        ["", "median latency", "scans a second"],
        [
            ["in process", f"{1000 * all_cores:.0f} ms ({1000 * one_core:.0f} ms on one core)", f"{bare_rate:.1f}"],
            ["over HTTP", f"{1000 * latency:.0f} ms", f"{rate:.1f} ({rate / bare_rate:.0%})"],
        ],
    )
    verdict(
        {
            "HTTP adds at most 75 ms": latency - all_cores <= 0.075,
            "the service has at least 75% of the bare processes' throughput": rate >= 0.75 * bare_rate,
        }
    )


if __name__ == "__main__":
    main()
