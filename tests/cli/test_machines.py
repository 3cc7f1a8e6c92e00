import json

import pytest

from rayscreen.artifacts.pretrained import FOLDER_VARIABLE, pretrained_folder, pretrained_weights
from rayscreen.engine.ray.preflight import StorageRequirements
from rayscreen.errors import InputError
from rayscreen.io import storage
from support import json_lines, python


@pytest.mark.slow
def test_the_selftest_joins_two_workers_takes_a_step_and_leaves_nothing(small_data, tmp_path):
    """Of one task, for time. The test of a lab's cluster has them all."""
    program = f"""
        from rayscreen.cli.main import run
        from rayscreen.lanes import samples
        samples.simulate = lambda folder: {{"vpose": "{small_data["vpose"]}"}}
        raise SystemExit(run(["selftest", "{tmp_path}", "--json"]))
    """
    checks = json_lines(python(program, tmp_path).stdout)
    assert len(checks) == 6 and all(check["passed"] for check in checks) and not list(tmp_path.iterdir())
    assert checks[3]["found"].endswith("joins 2 workers") and "samples a second on cpu" in checks[5]["found"]


@pytest.mark.usefixtures("stem", "encoder")
def test_a_machine_with_a_folder_of_weights_never_asks_the_hub(cli, tmp_path, monkeypatch):
    cli("weights", tmp_path, "timm/resnet18.a1_in1k", "facebook/dinov2-small")
    monkeypatch.setenv(FOLDER_VARIABLE, str(tmp_path))
    monkeypatch.setattr("rayscreen.artifacts.pretrained.huggingface_hub", None)
    assert pretrained_weights("timm/resnet18.a1_in1k", {}) == {}
    with pretrained_folder("facebook/dinov2-small") as folder:
        assert json.loads(storage.read_bytes(f"{folder}/config.json"))["model_type"] == "dinov2"
    with pytest.raises(InputError, match="rayscreen weights FOLDER timm/resnet50"):
        pretrained_weights("timm/resnet50.a1_in1k", {})


def test_a_node_that_lacks_a_file_or_has_another_of_its_name_says_so(tmp_path, monkeypatch):
    monkeypatch.setattr("ray.util.get_node_ip_address", lambda: "192.0.2.11")
    (file := tmp_path / "scan.aps").write_bytes(b"123")
    with storage.marker(str(tmp_path / "new/store")) as marker:
        StorageRequirements({str(file): 3, marker: 0}).verify()
    for requirements, name in (
        (StorageRequirements({str(file): 4}), "scan.aps"),
        (StorageRequirements({marker: 0}, {marker: "store"}), "store"),
    ):
        with pytest.raises(InputError, match=f"{name}: the node 192.0.2.11 cannot see"):
            requirements.verify()
    assert list(tmp_path.iterdir()) == [file]
