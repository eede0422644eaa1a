"""The change guard. Each test makes one change to two hosts, of which only grd-1 has a server."""

import json
import re

import pytest

from lab.waiting import wait_until
from tests.fleets import host
from tests.lab.stack import reported


@pytest.fixture(scope="module")
def stack(new_stack):
    hosts = {f"grd-{n}": host(room="a", kind="old") for n in (1, 2)} | {"grd-3": host(room="a")}
    pools = {"old": {"match": {"kind": "old"}}}
    stack = new_stack("grd").declare(hosts, pools=pools, zones={"by": "label", "label": "room"})
    stack.init().pulumi("config", "rm", "protect")
    stack.provide_hosts(record_only=False).up()
    with stack.live.server(host="grd-1"):
        yield stack
    stack.pulumi("config", "set", "protect", "false")
    stack.up()
    assert not any("grd-1" in hosts for hosts in stack.live.aggregates().values())
    stack.destroy()


def everything(live):
    kinds = "namespaces,nodes,daemonsets,configmaps,secrets,pods"
    objects = live.objects(kinds, "--all-namespaces", "-l", "novapool/fleet=grd")
    return {
        o["metadata"]["uid"]: o["metadata"]["resourceVersion"] for o in objects
    }, live.raw_aggregates()


def refused_until_acknowledged(stack, change):
    before = everything(stack.live)
    output = stack.up(succeeds=False)
    assert reported(output, f"guard-{change}") == {"grd-1"}
    assert everything(stack.live) == before

    # The offered entry, for the occupied host alone: the empty one needs none.
    offered = json.loads(re.search(r"add to `acknowledge`: (.*)", output)[1])
    assert offered["change"] == change
    with stack.edit() as fleet:
        fleet["acknowledge"] = [offered | {"hosts": ["grd-1"]}]
    return stack.up()


def test_a_pool_is_renamed_without_any_change(stack):
    with stack.edit() as fleet:
        fleet["pools"] = {"new": fleet["pools"]["old"] | {"deployed_as": "old"}}
    assert stack.changes() == []


def test_a_backend_change(stack):
    with stack.edit() as fleet:
        next(iter(fleet["pools"].values()))["images"] = {"backend": "raw"}
        fleet["defaults"]["images"] = {"backend": "raw"}
    refused_until_acknowledged(stack, "backend")
    config = stack.live.named("configmaps")["grd-nova-compute-old"]
    assert "images_type = raw" in config["data"]["nova.conf"]


def test_a_removed_pool(stack):
    with stack.edit() as fleet:
        fleet["pools"] = {}
    refused_until_acknowledged(stack, "remove-pool")
    assert list(stack.live.running().values()) == [["libvirt", "nova-compute-default"]] * 3


def test_a_replaced_daemon_set(stack):
    with stack.edit() as fleet:
        fleet["kubernetes"] = {"namespace": "grd-elsewhere"}
    refused_until_acknowledged(stack, "replace")
    assert stack.live.pods() == {}
    stack.live.namespace = "grd-elsewhere"
    assert list(stack.live.running().values()) == [["libvirt", "nova-compute-default"]] * 3


def test_a_zone_change(stack):
    with stack.edit() as fleet:
        for name in ("grd-1", "grd-2"):
            fleet["hosts"][name]["labels"]["room"] = "b"
    output = refused_until_acknowledged(stack, "zone")
    # Nova would refuse, so the acknowledged host waits in its zone.
    assert stack.live.zones() == {"a": ["grd-1", "grd-3"], "b": ["grd-2"]}
    assert reported(output, "guard-zone") == {"grd-1"}
    with stack.edit() as fleet:
        fleet["hosts"]["grd-1"]["labels"]["room"] = "a"


def test_a_renamed_host(stack):
    with stack.edit() as fleet:
        for name in ("grd-1", "grd-2"):
            fleet["hosts"][name]["service"] = f"{name}.example.net"
    output = refused_until_acknowledged(stack, "rename")
    assert "compute_id" in output
    assert stack.live.marks("grd-1")["novapool/service"] == "grd-1.example.net"
    assert stack.live.marks("grd-2")["novapool/service"] == "grd-2.example.net"
    with stack.edit() as fleet:
        for name in ("grd-1", "grd-2"):
            del fleet["hosts"][name]["service"]
    stack.up()


def test_a_removed_host(stack):
    with stack.edit() as fleet:
        del fleet["hosts"]["grd-1"], fleet["hosts"]["grd-2"]
    refused_until_acknowledged(stack, "remove-host")
    wait_until(lambda: list(stack.live.pods()) == ["grd-3"], "the pods to go", 30)
    assert stack.live.aggregates()["pool-default"] == ["grd-3"]
    assert stack.live.zones() == {"a": ["grd-1", "grd-3"]}
