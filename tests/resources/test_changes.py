"""A change touches only the resources that it names."""

import pytest

from tests.fleets import host

LISTED = {"ConfigMap/f-hosts-default": "update"}
EPYC = {"ConfigMap/f-nova-compute-epyc": "update", "DaemonSet/f-nova-compute-epyc": "update"}


@pytest.fixture
def stack(stack):
    hosts = {"a": host(rack="r1"), "b": host(rack="r2")}
    hosts |= {name: host("milan", processor="amd") for name in "cd"}
    stack.declare(hosts, pools={"epyc": {"match": {"processor": "amd"}}}, zones={"by": "cpu"})
    stack.provide_hosts().up()
    return stack


def test_a_pool_is_edited_and_edited_back_alone(stack):
    before = stack.cluster.running()
    with stack.edit() as fleet:
        fleet["pools"]["epyc"]["vcpu_type"] = "EPYC-Rome"
    run = stack.up()
    assert run.changes == EPYC
    assert (
        "cpu_models = EPYC-Rome" in run["ConfigMap/f-nova-compute-epyc"].inputs["data"]["nova.conf"]
    )

    with stack.edit() as fleet:
        del fleet["pools"]["epyc"]["vcpu_type"]
    assert stack.up().changes == EPYC
    assert stack.cluster.running() == before


def test_a_new_pool_takes_its_host_and_changes_no_other_daemon_set(stack):
    with stack.edit() as fleet:
        fleet["pools"]["raw"] = {"match": {"rack": "r2"}, "images": {"backend": "raw"}}

    changes = stack.up().changes

    assert {name for name, change in changes.items() if change != "create"} == {
        "ConfigMap/f-hosts-default",
        "AggregateV2/f-pool-default",
    }
    assert sorted(stack.cluster.running()["b"]) == ["f-libvirt", "f-nova-compute-raw"]
    assert stack.nova.members().items() >= {"f-pool-default": ["a"], "f-pool-raw": ["b"]}.items()


def test_a_move_between_pools_is_two_lists_and_two_aggregates(stack):
    with stack.edit() as fleet:
        fleet["hosts"]["b"]["labels"]["processor"] = "amd"

    run = stack.up()

    kinds = ("ConfigMap/f-hosts", "AggregateV2/f-pool")
    moved = [f"{kind}-{pool}" for kind in kinds for pool in ("default", "epyc")]
    assert run.changes == dict.fromkeys(moved, "update")
    assert "AggregateV2/f-pool-default" in run["AggregateV2/f-pool-epyc"].needs
    assert sorted(stack.cluster.running()["b"]) == ["f-libvirt", "f-nova-compute-epyc"]


def test_a_host_is_added_and_removed_alone(stack):
    names = ("cpu-intel-6-106-6", "pool-default", "zone-intel-6-106-6")
    aggregates = {f"AggregateV2/f-{name}": "update" for name in names}
    before = stack.nova.members()
    with stack.edit() as fleet:
        fleet["hosts"]["e"] = host() | {"service": "e.example.net"}
    assert stack.provide_hosts().up().changes == aggregates | LISTED
    assert stack.nova.members()["f-pool-default"] == ["a", "b", "e.example.net"]

    with stack.edit() as fleet:
        del fleet["hosts"]["e"]
    run = stack.up()
    assert run.changes == aggregates | LISTED
    assert stack.nova.members() == before
    assert "compute service delete id-e.example.net" in run.said


def test_a_pool_is_renamed_without_any_change(stack):
    with stack.edit() as fleet:
        fleet["pools"] = {"amd": fleet["pools"]["epyc"] | {"deployed_as": "epyc"}}
    assert stack.preview().changes == {}
