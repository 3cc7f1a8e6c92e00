"""The files for containers and KubeRay, as far as they can be checked without starting them."""

import re
from importlib.metadata import version

import pytest
import yaml
from ray.autoscaler._private.kuberay.autoscaling_config import _derive_autoscaling_config_from_ray_cr

from rayscreen.engine.executor import Hardware
from rayscreen.engine.ray import capacity
from rayscreen.errors import InputError
from rayscreen.service.config import ServiceConfig
from support import ROOT


def manifest(name: str) -> dict:
    return list(yaml.safe_load_all((ROOT / f"deploy/kuberay/{name}.yaml").read_text()))[-1]


def test_a_job_expects_the_workers_that_rays_autoscaler_reads_from_the_manifest(monkeypatch):
    cluster = manifest("cluster") | {"metadata": {"name": "rayscreen", "namespace": "lab"}}
    (variable,) = cluster["spec"]["headGroupSpec"]["template"]["spec"]["containers"][0]["env"]
    monkeypatch.setattr(capacity, "live_nodes", lambda: [{"Resources": {"node:__internal_head__": 1}}])
    monkeypatch.setattr(capacity.cluster, "is_joined", lambda: True)
    with pytest.raises(InputError, match="GPU for each"):
        capacity.worker_share(Hardware(8, gpu=True), 1, capacity.nodes())
    monkeypatch.setenv(variable["name"], variable["value"])
    assert capacity.nodes()[1:] == capacity.autoscaled(_derive_autoscaling_config_from_ray_cr(cluster))
    assert capacity.worker_share(Hardware(8, gpu=True), 1, capacity.nodes()) == capacity.Node(8, 1)


@pytest.mark.parametrize("text", ["8", "[8]", "[{CPU: 2}]", "[{nodes: 2, cpu: 2}]", "[{nodes: 1.5, CPU: 2}]", "[{"])
def test_a_mistyped_limit_is_named(text):
    with pytest.raises(InputError, match="RAYSCREEN_MAY_GROW_TO: should look like"):
        capacity.stated_workers(text)


@pytest.mark.filterwarnings("ignore::pydantic.warnings.PydanticDeprecatedSince20")  # from Ray's own import
def test_the_services_settings_are_valid_and_its_records_are_on_its_volume():
    from ray.serve.schema import ServeDeploySchema

    spec = manifest("service")["spec"]
    (application,) = ServeDeploySchema.model_validate(yaml.safe_load(spec["serveConfigV2"])).applications
    config = ServiceConfig().changed(application.args)
    (head,) = spec["rayClusterConfig"]["headGroupSpec"]["template"]["spec"]["containers"]
    (records,) = (mount["mountPath"] for mount in head["volumeMounts"] if not mount.get("readOnly"))
    assert all(path.startswith(f"{records}/") for path in (config.audit, config.store_folder, config.tokens_file))


def test_the_files_name_the_pinned_versions_and_copy_only_what_exists():
    texts = "".join(path.read_text() for path in (*ROOT.glob("deploy/kuberay/*"), ROOT / "Dockerfile"))
    assert set(re.findall(r"rayVersion: (\S+)", texts)) == {version("ray")}
    assert set(re.findall(r"rayscreen[\w-]*:(\d\S*)", texts)) == {version("rayscreen")}
    assert f"FROM python:{(ROOT / '.python-version').read_text().strip()}-slim" in texts
    copied = {name for line in re.findall("^COPY (.+) ", texts, re.MULTILINE) for name in line.split()}
    assert copied == set(re.findall("^!(.+)", (ROOT / ".dockerignore").read_text(), re.MULTILINE))
    assert all((ROOT / name).exists() for name in copied)
