"""The change guard. Each test makes one change to the hosts a and b, of which a has a server."""

import json
import re

import pytest

from tests.fleets import host


@pytest.fixture
def stack(stack):
    hosts = {name: host(room="one", kind="old") for name in "ab"} | {"c": host(room="one")}
    pools = {"old": {"match": {"kind": "old"}}}
    stack.declare(hosts, pools=pools, zones={"by": "label", "label": "room"}).provide_hosts().up()
    stack.nova.busy.add("a")
    return stack


def refused_until_acknowledged(stack, change):
    for refused in (stack.preview(succeeds=False), stack.up(succeeds=False)):
        assert (refused.reported(f"guard-{change}"), refused.resources) == ({"a"}, {})

    # The offered entry, for the occupied host alone: the empty one needs none.
    offered = json.loads(re.search(r"add to `acknowledge`: (.*)", refused.said)[1])
    assert offered["change"] == change
    with stack.edit() as fleet:
        fleet["acknowledge"] = [offered | {"hosts": ["a"]}]
    return stack.up()


def test_a_backend_change(stack):
    with stack.edit() as fleet:
        fleet["defaults"]["images"] = {"backend": "raw"}
    run = refused_until_acknowledged(stack, "backend")
    assert "images_type = raw" in run["ConfigMap/f-nova-compute-old"].inputs["data"]["nova.conf"]


def test_a_removed_pool(stack):
    with stack.edit() as fleet:
        fleet["pools"] = {}
    refused_until_acknowledged(stack, "remove-pool")
    assert sorted(stack.cluster.running()["a"]) == ["f-libvirt", "f-nova-compute-default"]


def test_a_replaced_daemon_set_is_unprotected_for_that_up_only(stack):
    with stack.edit() as fleet:
        fleet["kubernetes"] = {"namespace": "elsewhere"}
    assert not refused_until_acknowledged(stack, "replace")["DaemonSet/f-libvirt"].options.protect
    assert stack.preview()["DaemonSet/f-libvirt"].options.protect


def test_an_acknowledged_host_keeps_its_zone_until_it_is_empty(stack):
    with stack.edit() as fleet:
        for name in "ab":
            fleet["hosts"][name]["labels"]["room"] = "two"
    run = refused_until_acknowledged(stack, "zone")
    assert stack.nova.zones() == {"one": ["a", "c"], "two": ["b"]}
    assert (run.reported("guard-zone"), run.outputs["waiting"]) == ({"a"}, ["a"])

    stack.nova.busy.clear()
    stack.up()
    assert stack.nova.zones() == {"one": ["c"], "two": ["a", "b"]}


def test_a_renamed_host(stack):
    with stack.edit() as fleet:
        for name in "ab":
            fleet["hosts"][name]["service"] = f"{name}.example.net"
    assert "compute_id" in refused_until_acknowledged(stack, "rename").said
    for name in "ab":
        assert stack.cluster.marks(name)["annotations"]["novapool/service"] == f"{name}.example.net"


def test_a_removed_host(stack):
    with stack.edit() as fleet:
        del fleet["hosts"]["a"], fleet["hosts"]["b"]
    refused_until_acknowledged(stack, "remove-host")
    assert list(stack.cluster.running()) == ["c"]
    assert stack.nova.members()["f-cpu-intel-6-106-6"] == ["c"]
    assert stack.nova.zones() == {"one": ["a", "c"]}

    stack.nova.busy.clear()
    stack.up()
    assert stack.nova.zones() == {"one": ["c"]}


def test_hosts_are_handed_back_and_libvirt_goes_one_up_later(stack):
    members = stack.nova.members()
    with stack.edit() as fleet:
        fleet["manage_pods"] = "none"
    assert "[pods-retiring]" in refused_until_acknowledged(stack, "hand-back").said
    assert stack.cluster.running() == {}

    assert stack.up().changes["DaemonSet/f-libvirt"] == "delete"
    assert ({kind for kind, _ in stack.cluster.objects}, stack.nova.members()) == (
        {"Node"},
        members,
    )
    assert not stack.cluster.marks("a")["labels"]
