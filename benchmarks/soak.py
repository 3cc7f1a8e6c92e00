"""5,000 mixed requests on loopback, with bad files, bursts of ten times the queue, and replicas killed.

    python benchmarks/soak.py DEMO

DEMO is the folder that `rayscreen demo --serve` wrote. Every answer is held to the same model's in this process.
"""

import argparse
import asyncio
import hashlib
import json
import random
import sys
import time
from collections import Counter
from contextlib import suppress
from pathlib import Path
from tempfile import TemporaryDirectory

sys.path.append(str(Path(__file__).parent.parent / "tests"))

import aiohttp
import psutil

import rayscreen
from common import print_table, verdict
from rayscreen.service.config import Limits
from server import Server

ROUNDS, STEADY, BURST, CLIENTS = 5, 680, 10 * Limits().queued_requests, 6
KILLED = {1: "body", 2: "baggage", 3: "carrier"}  # by round
ROUTES = {"body": 0.1, "baggage": 0.45, "carrier": 0.35, "passenger": 0.1}
PLACES = {
    "body": ("model", "scans/*.aps"),
    "baggage": ("baggage-model", "bags/*test/*.jpg"),
    "carrier": ("carrier-model", "photos/images/*.jpg"),
}


def cases(demo: Path, lane: str) -> list[tuple[bytes, dict]]:
    """Files, a quarter or so of them bad, each with its right result."""
    model, pattern = PLACES[lane]
    files, screener = [path.read_bytes() for path in sorted(demo.glob(pattern))] * 2, rayscreen.load(demo / model)
    files += [files[0][: len(files[0]) // 2], random.Random(0).randbytes(5000), b"version https://git-lfs"]
    return [(data, screener.screen(data).to_json()) for data in files]


class Soak:
    def __init__(self, demo: Path, server: Server) -> None:
        self.server, self.rng = server, random.Random(1)
        self.cases = {lane: cases(demo, lane) for lane in PLACES}
        self.digests = {data: hashlib.sha256(data).hexdigest() for it in self.cases.values() for data, _ in it}
        self.outcomes, self.answered = Counter[str](), dict[str, tuple]()

    async def send(self, session: aiohttp.ClientSession) -> None:
        (route,) = self.rng.choices(list(ROUTES), list(ROUTES.values()))
        parts = [(lane, *self.rng.choice(self.cases[lane])) for lane in (PLACES if route == "passenger" else [route])]
        body = aiohttp.FormData() if route == "passenger" else parts[0][1]
        for lane, data, _ in parts if route == "passenger" else ():
            body.add_field(lane, data, filename=lane)
        try:
            async with session.post(f"/v1/screen/{route}".removesuffix("/passenger"), data=body) as response:
                self.outcomes[self.judge(response, await response.read(), parts)] += 1
        except aiohttp.ClientError as error:
            self.outcomes[f"WRONG: {type(error).__name__}"] += 1

    def judge(self, response: aiohttp.ClientResponse, body: bytes, parts: list[tuple[str, bytes, dict]]) -> str:
        if response.status == 503 and "Retry-After" in response.headers:
            return "503 with Retry-After"
        if response.status == 422 and len(parts) == 1 and parts[0][2]["rejected"]:
            return "422 for a bad file"
        if response.status != 200:
            return f"WRONG: status {response.status}"
        answer = json.loads(body)
        self.answered[answer["request_id"]] = (answer["decision"], [self.digests[data] for _, data, _ in parts])
        results = answer.get("results", [answer])
        if answer["decision"] != max((it["decision"] for it in results), key=["clear", "inconclusive", "alarm"].index):
            return "WRONG: decision"
        differing = [
            got
            for got, (*_, wanted) in zip(results, parts, strict=True)
            if any(got[k] != wanted[k] for k in wanted if k != "input")
        ]
        if any(it["decision"] == "clear" or "stage failed" not in (it["reason"] or "") for it in differing):
            return "WRONG: result"
        return "not clear, since a stage failed" if differing else f"right: {answer['decision']}"

    async def round(self, number: int) -> None:
        async def steady(left) -> None:
            for count in left:
                if count == STEADY // 4 and number in KILLED:
                    self.server.replicas(KILLED[number])[0].kill()
                await self.send(session)

        headers, connector = {"Authorization": f"Bearer {self.server.token}"}, aiohttp.TCPConnector(limit=0)
        async with aiohttp.ClientSession(self.server.url, headers=headers, connector=connector) as session:
            await asyncio.gather(*(self.send(session) for _ in range(BURST)))
            left = iter(range(STEADY))
            await asyncio.gather(*(steady(left) for _ in range(CLIENTS)))


def memory_mib(server: Server) -> tuple[float, int]:
    """Proportional set sizes, so that what the processes share counts once; and how many they are."""
    sizes = []
    for process in server.processes():
        with suppress(psutil.Error):
            sizes.append(process.memory_full_info().pss)
    return sum(sizes) / 2**20, len(sizes)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("demo", type=Path)
    demo, rows = parser.parse_args().demo, []
    with TemporaryDirectory() as work:
        # Replicas are fixed at their most, since each new one would add memory of its own.
        settings = {lane: str(demo / model) for lane, (model, _) in PLACES.items()} | {"audit": f"{work}/log"}
        Path(work, "config").write_text(json.dumps(settings | {"scaling": {"min_replicas": 2, "max_replicas": 2}}))
        with Server("serve", "--config", f"{work}/config") as server:
            soak, started = Soak(demo, server), time.perf_counter()
            for number in range(ROUNDS):
                asyncio.run(soak.round(number))
                rows.append(
                    [soak.outcomes.total(), round(time.perf_counter() - started), *map(round, memory_mib(server))]
                )
        records = [json.loads(line) for line in Path(work, "log").read_text().splitlines()]
    logged = {it["request_id"]: (it["decision"], [part["sha256"] for part in it["results"]]) for it in records}
    print_table(["outcome", "requests"], soak.outcomes.most_common())
    print_table(["requests", "seconds", "MiB", "processes"], rows)
    verdict(
        {
            "every request got a right answer or a clear refusal": not any("WRONG" in it for it in soak.outcomes),
            "the audit log matches the answers": logged == soak.answered and len(records) == len(logged),
            "memory grew under 5% from the second round to the last": rows[-1][2] < 1.05 * rows[1][2],
        }
    )


if __name__ == "__main__":
    main()
