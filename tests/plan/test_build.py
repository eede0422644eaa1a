import random

import pytest

from tests.fleets import findings_of, host, plan_of

POOLS = {"epyc": {"match": {"cpu": "amd"}}, "big": {"match": {"ram": "2t", "rack": "r1"}}}


def test_hosts_go_to_the_pool_whose_labels_they_all_have_or_to_default():
    hosts = {"a": host(cpu="rome"), "b": host(ram="2t"), "c": host(ram="2t", rack="r1")}
    hosts["a"]["labels"]["cpu"] = "amd"
    plan = plan_of(hosts, pools=POOLS)
    assert {name: each.pool for name, each in plan.hosts.items()} == {
        "a": "epyc",
        "b": "default",
        "c": "big",
    }


def test_names_in_clouds_and_state_stay_as_released():
    plan = plan_of({"a": host("rome")}, name="prod", zones={"by": "cpu"})
    assert {a.name: (a.zone, dict(a.metadata), a.members) for a in plan.aggregates.values()} == {
        "prod-cpu-amd-23-49-0": (
            None,
            {"novapool_fleet": "prod", "novapool_group": "amd-23-49-0"},
            ("a",),
        ),
        "prod-pool-default": (None, {"novapool_fleet": "prod", "novapool_pool": "default"}, ("a",)),
        "prod-zone-amd-23-49-0": ("amd-23-49-0", {"novapool_fleet": "prod"}, ("a",)),
    }
    assert plan.fleet.namespace == "novapool-prod"


def test_aggregates_hold_novas_names_for_the_hosts():
    plan = plan_of({"A1": host() | {"service": "a1.example.net"}})
    assert plan.aggregates["novapool-pool-default"].members == ("a1.example.net",)
    assert plan.hosts["A1"].node == "a1"


def test_zones_follow_pool_or_label_or_nothing():
    hosts = {"a": host(room="r1", ram="2t", rack="r1"), "b": host(room="r2")}
    by_pool = plan_of(hosts, pools=POOLS, zones={"by": "pool"})
    assert by_pool.zones == {"big": ("a",), "default": ("b",)}
    assert plan_of(hosts, zones={"by": "label", "label": "room"}).zones == {
        "r1": ("a",),
        "r2": ("b",),
    }
    assert plan_of(hosts).zones == {}


def test_a_patch_renames_no_group_or_zone():
    patched = host() | {"versions": {"microcode": "0xd0003e7", "kernel": "6.12.1"}}
    plan = plan_of({"a": host(), "b": patched}, zones={"by": "cpu"})
    assert plan.zones == plan.groups == {"intel-6-106-6": ("a", "b")}


def test_a_host_without_facts_runs_libvirt_only_under_zones_by_cpu():
    hosts = {"a": host(), "new": host(cpu=None)}
    plan = plan_of(hosts, zones={"by": "cpu"})
    assert (plan.hosts["new"].runs_compute, plan.hosts["new"].aggregates) == (False, ())
    assert plan.aggregates["novapool-pool-default"].members == ("a",)
    assert "libvirt only" in findings_of(plan, "host-facts")[0].message
    assert plan_of(hosts).hosts["new"].aggregates == ("novapool-pool-default",)


def test_a_pin_by_name_beats_one_by_label_which_beats_one_by_cpu():
    hosts = {"a": host(), "b": host(tier="x"), "c": host(tier="x"), "d": host("rome")}
    groups = {
        "cpu": {"cpus": "intel-6-106-6"},
        "label": {"match": {"tier": "x"}},
        "name": {"hosts": "c"},
    }
    assert plan_of(hosts, groups=groups).groups == {
        "amd-23-49-0": ("d",),
        "cpu": ("a",),
        "label": ("b",),
        "name": ("c",),
    }


def test_an_isolated_pool_and_its_flavor_require_one_trait():
    pools = {"gpu-a": {"match": {"gpu": "a"}, "isolated": True}}
    flavors = {"g1": {"pool": "gpu-a", "vcpus": 1, "ram_mb": 1}}
    plan = plan_of({"a": host(gpu="a")}, pools=pools, flavors=flavors)
    trait = {"trait:CUSTOM_NOVAPOOL_POOL_GPU_A": "required"}
    assert trait.items() <= plan.aggregates["novapool-pool-gpu-a"].metadata.items()
    assert trait.items() <= plan.flavors["g1"].extra_specs.items()


def test_the_order_of_hosts_and_pools_changes_nothing():
    cpus = ["rome", "icelake", "skylake"]
    hosts = [(f"h{n}", host(cpus[n % 3], ram="2t", rack=f"r{n % 2}")) for n in range(12)]
    first = plan_of(dict(hosts), pools=POOLS, zones={"by": "cpu"})
    random.Random(1).shuffle(hosts)
    second = plan_of(dict(hosts), pools=dict(reversed(POOLS.items())), zones={"by": "cpu"})
    for part in ("hosts", "pools", "aggregates"):
        assert list(getattr(first, part).items()) == list(getattr(second, part).items())


@pytest.mark.parametrize(
    ("manage_pods", "given", "required"),
    [
        ("all", {}, True),
        ("none", {}, False),
        (["a"], {}, False),
        ("all", {"require_traits": False}, False),
        ("none", {"require_traits": True}, True),
    ],
)
def test_flavors_require_traits_by_default_only_where_all_pods_are_ours(
    manage_pods, given, required
):
    flavor = {"vcpus": 1, "ram_mb": 512, "group": "amd-23-49-0", "pool": "default", **given}
    plan = plan_of(
        {"a": host("rome"), "b": host("rome")}, manage_pods=manage_pods, flavors={"f": flavor}
    )

    traits = {key for key, value in plan.flavors["f"].extra_specs.items() if value == "required"}

    both = {"trait:CUSTOM_NOVAPOOL_GROUP_AMD_23_49_0", "trait:CUSTOM_NOVAPOOL_POOL_DEFAULT"}
    assert traits == (both if required else set())
