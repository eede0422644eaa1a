"""The features in the real Nova of Zed and of the newest release: its registry and its parsers."""

import json

import pytest
import yaml

from novapool.fleet import fleet_from_data
from novapool.fleet.features.feature import Context, HostAddress, Lines, stated
from novapool.node import layout
from novapool.node.pod import Pod
from novapool.plan import build_plan
from novapool.render import render_pool
from novapool.rules import check
from tests.features.cases import AT_STARTUP, EVERY_FEATURE, STARTUP
from tests.features.test_control_plane import run as control_plane
from tests.fleets import TODAY, plan_of
from tests.lab.novas import NOVAS, pod_of
from tests.startup.hosts import Hypervisor

ADDRESS = "2001:db8::7"


def every_feature(release):
    """The stored fleet, less each setting that this release lacks."""
    data = yaml.safe_load(EVERY_FEATURE.read_text()) | {"openstack_release": release}
    fleet = fleet_from_data(data)
    layers = [(data["defaults"], fleet.spec.defaults)]
    layers += ((data["pools"][name], pool) for name, pool in fleet.spec.pools.items())
    for written, layer in layers:
        for key, feature in layer.set_features():
            for (*parents, last), option in stated(feature):
                if option.lacking(fleet.release.nova):
                    block = written[key]
                    for step in parents:
                        block = block[step]
                    del block[last]
    return build_plan(fleet_from_data(data))


def as_text(value):
    if isinstance(value, Lines):
        return as_text(value.values)
    if isinstance(value, HostAddress):
        return ADDRESS
    if isinstance(value, dict):
        return ",".join(f"{key}:{each}" for key, each in value.items())
    return ",".join(map(as_text, value)) if isinstance(value, tuple | list) else str(value)


@pytest.mark.parametrize("release", NOVAS)
def test_every_feature_loads_and_means_what_the_fleet_file_says(tmp_path, prepare, novas, release):
    plan = every_feature(release)
    assert {each.rule for each in check(plan, TODAY) if each.severity == "error"} == {
        "console-open"
    }
    boxes = {name: prepare(plan, name, ip=ADDRESS) for name in plan.pools}
    for pool, answer in zip(
        plan.pools.values(), novas.ask("read", list(boxes.values()), release), strict=True
    ):
        assert answer["problems"] == ["DEFAULT.config_drive_format: deprecated"]
        values, context = answer["values"], Context(pool.settings, plan.fleet.release.nova)
        assert values["api.vendordata_jsonfile_path"] == f"{layout.FROZEN}/vendordata.json"
        assert values["vendordata_dynamic_auth.password"] == values["placement.password"]
        for _, feature in pool.settings.set_features():
            for name, value in feature.options(context).items():
                if value not in (None, ()) and name != "api.vendordata_jsonfile_path":
                    assert as_text(values[name]) == as_text(value), name

    pods = [
        pod_of(tmp_path, "", Hypervisor())
        | {
            "arguments": Pod(box.root).nova_arguments(),
            "providers": str(box.path(layout.PROVIDERS)),
        }
        for box in boxes.values()
    ]
    parsed = dict(zip(boxes, novas.start(pods, release), strict=True))
    assert [each for each in parsed.values() if "guest" not in each] == []
    pinned, devices, ports = parsed["pinned"], parsed["devices"], parsed["ports"]
    assert (pinned["dedicated"], pinned["shared"]) == ([4, 5, 6, 7, *range(9, 16)], [2, 3])
    assert pinned["pages"] == {"0": {"2048": 512}, "1": {"1048576": 2}}
    assert pinned["pmem"] == {"CUSTOM_PMEM_NAMESPACE_4GB": 2, "CUSTOM_PMEM_NAMESPACE_LARGE": 1}
    assert pinned["machine_types"] == ["q35", "virt-8.2"]
    own = pinned["providers"]["$COMPUTE_NODE"]
    assert own["traits"]["additional"] == ["CUSTOM_NOVAPOOL_POOL_PINNED", "CUSTOM_FAST_DISK"]
    assert own["inventories"]["additional"] == [
        {"CUSTOM_LICENCE": {"total": 8, "reserved": 1, "max_unit": 2, "allocation_ratio": 1.5}}
    ]
    assert [each[:2] for each in devices["devices"][:2]] == [["10de", "2236"], ["8086", "0953"]]
    assert devices["taken"] == ["0000:02:10.2"]
    assert devices["devices"][0][3]["traits"] == "fast,big"
    policy, (spec,) = devices["aliases"]["a10"]
    assert (policy, spec["dev_type"]) == ("preferred", "type-VF")
    assert devices["mdev_types"]["0000:85:00.0"] == "nvidia-35"
    assert devices["mdev_classes"]["0000:86:00.0"] == "CUSTOM_BIG_GPU"
    tags = {"physical_network": "physnet1", "trusted": "true", "remote_managed": "false"}
    assert ports["devices"] == [["*", "*", "ens2f0", tags]]


@pytest.mark.parametrize("release", NOVAS)
def test_nova_refuses_exactly_what_check_says_it_would(tmp_path, novas, release):
    cases = {name: case for name, case in AT_STARTUP.items() if case.release == release}
    pods = []
    for index, case in enumerate(cases.values()):
        plan = plan_of({}, case.settings, openstack_release=release)
        text = render_pool(plan, "default").config_map["data"]["nova.conf"]
        pods.append(pod_of(tmp_path / str(index), text, Hypervisor(**case.versions)))
    answers = dict(zip(cases, novas.start(pods, release), strict=True))
    refused = {name: answer["refused"] for name, answer in answers.items() if "refused" in answer}
    assert refused.keys() == {name for name, case in cases.items() if case.rule == STARTUP}, refused


@pytest.mark.parametrize("release", NOVAS)
def test_what_the_control_plane_is_told_loads_in_nova(tmp_path, novas, release):
    spec = every_feature(release).fleet.spec.model_dump(mode="json", exclude_unset=True)
    spec["pools"]["pinned"]["isolated"] = True
    (file := tmp_path / "fleet.yaml").write_text(json.dumps(spec))
    boxes = []
    for service in ("api", "scheduler", "metadata", "novncproxy"):
        boxes.append(box := Pod(tmp_path / service))
        box.write(layout.NOVA_CONF, control_plane(file, "--service", service).stdout)
        box.path(layout.FRAGMENTS).mkdir(parents=True)
    answers = novas.ask("read", boxes, release)
    assert [answer["problems"] for answer in answers] == [[]] * 4
    api, scheduler, metadata, proxy = (answer["values"] for answer in answers)
    assert len(api["pci.alias"]) == 2
    assert scheduler["scheduler.enable_isolated_aggregate_filtering"] is True
    assert metadata["api.vendordata_providers"] == ["StaticJSON", "DynamicJSON"]
    assert proxy["vnc.auth_schemes"] == ["vencrypt", "none"]
