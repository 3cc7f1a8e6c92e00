"""Which stages share a replica, and where replicas and folds go on a cluster with GPUs."""

import json

import pytest

import rayscreen
from in_process import BAG, MODELS, PHOTO, SCAN
from rayscreen.screening.screener import Failed, Provisional
from rayscreen.service.config import ServiceConfig
from rayscreen.service.context import ServiceContext
from rayscreen.service.stage import Host
from support import python


def test_a_replica_takes_an_item_through_its_stages_but_hands_an_alarm_back_first(tmp_path):
    context = ServiceContext.open(ServiceConfig(MODELS, audit=str(tmp_path / "audit")), "token")
    host = Host({lane: list(screener.stages) for lane, screener in context.lanes.items()}, context.pickled, None)
    sent = {"body-segment": SCAN, "baggage-detect": BAG, "carrier-firearms": PHOTO}
    calls = [(stage, context.pickled[stage.split("-")[0]], path.read_bytes()) for stage, path in sent.items()]
    scan, bag, photo, bad, lost = host.run([*calls, (*calls[0][:2], b"no scan"), ("gone-stage", b"", b"")])
    assert scan.output.zones == rayscreen.load(MODELS["body"]).screen(SCAN).zones
    assert list(scan.further_s) == ["body-classify"] and bag.output.decision == "alarm"
    assert isinstance(photo.output, Provisional) and not photo.further_s
    assert bad.output.rejected and not bad.further_s and isinstance(lost.output, Failed)
    (paired,) = host.run([("carrier-pairs", context.pickled["carrier"], photo.output)])
    assert paired.output.findings == rayscreen.load(MODELS["carrier"]).screen(PHOTO).findings


@pytest.mark.slow
def test_on_pretend_gpus_folds_and_replicas_use_them_all_and_batches_fill(tmp_path):
    program = """
        import os
        os.environ |= {"RAY_OVERRIDE_RESOURCES": '{"GPU": 2}', "CUDA_VISIBLE_DEVICES": "0,1"}
        import asyncio, json, pathlib, time, psutil, ray
        from ray import serve
        from in_process import BAG, MODELS
        from rayscreen.engine.executor import Hardware
        from rayscreen.engine.ray import capacity, cluster
        from rayscreen.service.config import Scaling, ServiceConfig
        from rayscreen.service.context import ServiceContext

        @ray.remote
        def fold():
            time.sleep(3)
            return ray.get_gpu_ids()

        async def main():
            from rayscreen.service.ray_serve.deployments import Handles, bind_stages, placement

            models = {lane: MODELS[lane] for lane in ("body", "baggage")}
            config = ServiceConfig(models, scaling=Scaling(upscale_delay_s=0))
            context = ServiceContext.open(config, "token")
            print(json.dumps(placed := placement(context, True)))
            serve.start(proxy_location="Disabled")
            handle = await asyncio.to_thread(serve.run, bind_stages(context, placed)["gpu"], route_prefix=None)
            stages, sizes = Handles({"gpu": handle}, {"gpu": placed["gpu"]}), []

            async def client():
                while True:
                    done = await stages.run("baggage-detect", context.pickled["baggage"], BAG.read_bytes(), False)
                    assert done.output.decision == "alarm"
                    sizes.append(done.batch)

            clients = [asyncio.create_task(client()) for _ in range(24)]
            while (await stages.replicas())["baggage-detect"] < 4:
                await asyncio.sleep(1)
            sizes.clear()
            await asyncio.sleep(4)
            assert not any(it.done() for it in clients)
            print(json.dumps([sum(sizes) / len(sizes), ray.available_resources().get("GPU", 0)]))

        with cluster.connection():
            share = capacity.worker_share(Hardware(), 2, capacity.nodes())
            print(json.dumps(ray.get([fold.options(num_cpus=share.cpus, num_gpus=share.gpus).remote() for _ in "ab"])))
            asyncio.run(asyncio.wait_for(main(), 200))
    """
    folds, placed, (batch, idle_gpus) = map(json.loads, python(program, tmp_path).stdout.splitlines())
    assert sorted(int(gpu) for (gpu,) in folds) == [0, 1]
    assert placed == {"body": {"body": ["segment"]}, "gpu": {"body": ["classify"], "baggage": ["detect"]}}
    assert batch >= 2 and idle_gpus == 0
