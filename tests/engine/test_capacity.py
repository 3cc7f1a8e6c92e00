import pytest
import yaml

from rayscreen.engine.executor import Hardware
from rayscreen.engine.ray import capacity
from rayscreen.engine.ray.capacity import Node, actor_share, autoscaled, worker_share
from rayscreen.engine.ray.selftest import compare_versions
from rayscreen.engine.ray.train import own_error
from rayscreen.errors import InputError, Outage, WorkerError
from support import ROOT

LAB = [Node(8), Node(32, 4), Node(12, 2)]


@pytest.mark.parametrize(
    ("hardware", "fits", "nodes", "share"),
    [
        (Hardware(), 1, [Node(2)], Node(2)),
        (Hardware(), 3, [Node(2)], Node(0.5)),
        (Hardware(3), 1, [Node(3), Node(3)], Node(1)),  # two CPUs each add up, but do not fit
        (Hardware(2), 3, LAB, Node(6, 1)),
        (Hardware(2, gpu=False), 3, LAB, Node(8)),
        (Hardware(3), 1, [Node(2, 3)], Node(0.66, 1)),
        (Hardware(), 1, [Node(0, 1)], Node(0, 1)),
    ],
)
def test_all_of_a_fits_workers_have_room(hardware, fits, nodes, share):
    assert worker_share(hardware, fits, nodes) == share
    assert sum(node.room_for(share) for node in nodes) >= hardware.workers


@pytest.mark.parametrize(
    ("hardware", "nodes"),
    [(Hardware(7), LAB), (Hardware(gpu=True), [Node(8)]), (Hardware(5), [Node(2)]), (Hardware(), [Node(0)])],
)
def test_training_that_can_never_fit_is_refused(hardware, nodes):
    with pytest.raises(InputError, match="`workers`"):
        worker_share(hardware, 1, nodes)


def test_actors_take_every_cpu_or_a_share_of_each_gpu():
    assert (actor_share(False, LAB), actor_share(True, LAB)) == ((Node(1), 52), (Node(1, 0.25), 24))
    for gpu, nodes in ((False, [Node(0)]), (True, [Node(8)])):
        with pytest.raises(InputError, match="no node"):
            actor_share(gpu, nodes)


@pytest.mark.parametrize(("name", "gpus"), [("cluster.yaml", 0), ("cluster/aws.yaml", 4)])
def test_the_cluster_files_pass_rays_schema_and_say_what_they_may_grow_to(name, gpus):
    from ray.autoscaler._private.util import prepare_config, validate_config

    config = prepare_config(yaml.safe_load((ROOT / name).read_text()))
    validate_config(config)
    assert config["auth"]["ssh_user"] and all((ROOT / it).exists() for it in config["file_mounts"].values())
    assert sum(node.gpus for node in autoscaled(config)) == gpus


@pytest.mark.parametrize("own", [WorkerError("File gloo.py\nKeyError: 'label'"), Outage("no answer")])
def test_the_error_that_caused_the_others_is_the_one_shown(own):
    following = WorkerError("Traceback\nRuntimeError: [gloo/transport/tcp/pair.cc] Connection closed by peer")
    assert own_error([following, own]) is own_error([own, following]) is own


def test_a_wait_for_nodes_asks_for_them_says_so_and_ends(monkeypatch, capsys):
    live, asked = [{"Resources": {"CPU": 0}}], []
    monkeypatch.setattr(capacity, "live_nodes", lambda: live)
    monkeypatch.setattr(capacity, "GROWING_S", 0)
    monkeypatch.setattr("ray.util.placement_group", lambda bundles: asked.append(bundles) or bundles)
    monkeypatch.setattr("ray.util.remove_placement_group", asked.remove)
    monkeypatch.setattr(capacity.progress, "note", print)
    with pytest.raises(Outage, match=r"did not grow to have room for 2 x \{CPU: 8, GPU: 1}"):
        capacity.wait_for_room(Node(8, 1), 2)
    assert not asked and "Waiting up to" in capsys.readouterr().out

    monkeypatch.setattr(capacity, "GROWING_S", 60)
    monkeypatch.setattr(capacity.time, "sleep", lambda _: live.extend({"Resources": bundle} for bundle in asked[0]))
    capacity.wait_for_room(Node(8, 1), 2)
    assert len(live) == 3 and not asked


def test_the_selftest_names_a_node_with_another_version():
    own = {"torch": "2.16.0", "ray": "2.61.0"}
    assert compare_versions(own, {"a": own}).passed
    odd = compare_versions(own, {"a": own, "b": own | {"torch": "2.15.1"}})
    assert not odd.passed and odd.found == "b has torch 2.15.1, and not 2.16.0"
