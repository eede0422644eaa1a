import json
import re

import pytest
import yaml

from novapool.fleet import load_fleet
from novapool.fleet.features import FEATURES, owner_of
from novapool.fleet.features.feature import Context
from novapool.plan import build_plan
from novapool.render import render_libvirt, render_pool
from novapool.rules import check
from tests.features.cases import EVERY_FEATURE
from tests.fleets import TODAY, host, plan_of
from tests.manual import section
from tests.render.fleets import pod_spec

MANUAL = section("fleet-file.md", "Host features")


@pytest.fixture(scope="module")
def plan():
    return build_plan(load_fleet(EVERY_FEATURE))


def test_a_feature_that_sets_nothing_changes_no_pod():
    plain = render_pool(plan_of({"a": host()}), "default")
    empty = dict.fromkeys(FEATURES) | {"vtpm": {"enabled": None}, "provider": {"traits": []}}
    assert render_pool(plan_of({"a": host()}, empty), "default") == plain


def test_a_pool_overrides_a_feature_key_by_key_and_can_take_one_back():
    defaults = {"reserved": {"cpus": 2, "memory_mb": 4096, "disk_mb": 1}}
    pool = {"match": {"k": "v"}, "reserved": {"cpus": None, "disk_mb": 0}}
    conf = render_pool(plan_of({}, defaults, pools={"p": pool}), "p").config_map["data"][
        "nova.conf"
    ]
    assert re.findall("reserved_host_.*", conf) == [
        "reserved_host_disk_mb = 0",
        "reserved_host_memory_mb = 4096",
    ]


def test_no_feature_reaches_libvirts_pods(plan):
    plain = plan_of({}, openstack_release="2026.1", libvirt={"vnc_tls": True})
    assert render_libvirt(plan) == render_libvirt(plain)


def test_vnc_tls_is_for_the_whole_fleet(plan):
    assert "vnc_tls_x509_verify = 1" in render_libvirt(plan).config_map["data"]["qemu.conf"]
    without = render_libvirt(plan_of({}, libvirt={"vnc_tls": False}))
    assert "vnc" not in without.config_map["data"]["qemu.conf"]


def test_the_pods_have_the_nodes_paths_that_the_manual_names(plan):
    def paths(workload):
        (container, *_) = pod_spec(workload)["containers"]
        return [mount["mountPath"] for mount in container["volumeMounts"]]

    table = MANUAL.partition("## On the node")[2].partition("\n## ")[0]
    needed = re.findall(r"\| `(/[\w./-]+)` \| (both|libvirt) \|", table)
    assert len(needed) >= 6
    for path, pods in needed:
        for pod in [render_libvirt(plan), render_pool(plan, "pinned")][: 1 + (pods == "both")]:
            assert any(f"{path}/".startswith(f"{mount}/") for mount in paths(pod)), path


def test_every_option_that_a_feature_sets_has_its_owner(plan):
    seen = set()
    for pool in plan.pools.values():
        for key, feature in pool.settings.set_features():
            seen.add(key)
            for name in feature.options(Context(pool.settings, 33)):
                assert (owner_of(*name.split(".")) or "").partition(".")[0] == key
    assert seen == set(FEATURES)
    assert owner_of("libvirt", "inject_key") is None


def test_a_cell_has_its_own_message_bus(plan):
    def credentials(pool):
        secret = render_pool(plan, pool).secret
        return secret.fill({name: name for name in secret.needs})["credentials.conf"]

    assert "rabbit://edge:edge_password@edge.example.net:5671/edge" in credentials("ports")
    assert "message_bus_password@bus.example.net" in credentials("pinned")


def test_static_vendordata_is_shipped_as_it_is_written(plan):
    files = render_pool(plan, "default").config_map["data"]
    assert json.loads(files["vendordata.json"])["price"] == "$5"


def test_the_manuals_examples_have_no_findings():
    examples = re.findall(r"```yaml\n(.*?)```", MANUAL, re.DOTALL)
    assert examples
    for example in map(yaml.safe_load, examples):
        matches = {name: pool["match"] for name, pool in example["pools"].items()}
        hosts = {f"{name}-{n}": host(**labels) for name, labels in matches.items() for n in (1, 2)}
        findings = check(plan_of(hosts, **example), TODAY)
        assert [each.message for each in findings if each.severity != "info"] == []
