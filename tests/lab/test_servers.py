"""A fleet that runs servers: Neutron's agents, flavors and the guard. The tests run in order."""

import json

import pytest

from tests.fleets import host
from tests.lab.stack import reported

HOSTS = {"srv-1": host("rome"), "srv-2": host("rome"), "srv-3": host(), "srv-4": host()}


@pytest.fixture(scope="module")
def stack(new_stack, lab):
    flavors = {"srv.rome": {"group": "amd-23-49-0", "vcpus": 1, "ram_mb": 128, "disk_gb": 1}}
    # One pool and no zones, so that nothing but the flavor can confine a server.
    stack = new_stack("srv").declare(HOSTS, flavors=flavors).init()
    stack.pulumi("config", "rm", "protect")
    set_agents(lab, "srv-1", "srv-2", "srv-3", "srv-4.example.net")
    try:
        stack.first_up = stack.provide_hosts(record_only=False).up()
        yield stack
    finally:
        set_agents(lab)


def set_agents(lab, *hosts):
    kind = "OVN Controller agent"
    agents = [{"id": name, "host": name, "agent_type": kind, "alive": True} for name in hosts]
    cloud = lab.openstack()
    url = f"{cloud.session.get_endpoint(service_type='network')}/v2.0/agents"
    cloud.session.put(url, json={"agents": agents})


def disabled(stack):
    services = stack.live.cloud.compute.services(binary="nova-compute")
    return [s.host for s in services if s.host in HOSTS and s.status == "disabled"]


def test_a_host_under_another_name_in_neutron_is_disabled(stack):
    assert (reported(stack.first_up, "network-agent"), disabled(stack)) == ({"srv-4"}, ["srv-4"])
    assert "srv-4.example.net" in stack.first_up
    status = stack.novapool("status", str(stack.fleet_file), "--no-exec", "--json", succeeds=False)
    errors = [found for found in json.loads(status)["findings"] if found["severity"] == "error"]
    assert [(found["rule"], found["hosts"]) for found in errors] == [("network-agent", ["srv-4"])]


def test_a_server_lands_and_stays_in_its_flavors_group(stack):
    live = stack.live
    with live.server(flavor="srv.rome") as server:
        first = server.compute_host
        assert first in ("srv-1", "srv-2")
        other = "srv-2" if first == "srv-1" else "srv-1"
        assert live.live_migrate(server) == ("completed", other)
        assert live.live_migrate(server) == ("completed", first)
        assert live.live_migrate(server, "srv-3") == ("error", first)


def test_the_guard_stops_a_new_namespace_until_it_is_acknowledged(stack, lab):
    """The `up` that goes through also resizes the flavor and enables the mended host."""
    live = stack.live
    set_agents(lab, *HOSTS)
    # The group's trait, on a member and on a host that has left it.
    trait, placement = "CUSTOM_NOVAPOOL_GROUP_AMD_23_49_0", live.cloud.placement
    placement.put(f"/traits/{trait}", microversion="1.6")
    for name in ("srv-1", "srv-3"):
        path = f"/resource_providers/{next(placement.resource_providers(name=name)).id}/traits"
        held = placement.get(path, microversion="1.6").json()
        placement.put(path, json=held | {"traits": [*held["traits"], trait]}, microversion="1.6")
    with stack.edit() as fleet:
        fleet["flavors"]["srv.rome"] |= {"ram_mb": 256, "require_traits": True}
        fleet["kubernetes"] = {"namespace": "srv-elsewhere"}

    with live.server(host="srv-1"):
        comment = stack.comment("--no-policy", succeeds=False)
        assert "The preview failed. Errors: `guard-replace`." in comment
        assert "**error** `guard-replace` the DaemonSet in novapool-srv is replaced" in comment
        assert "hosts: srv-1\n" in comment
        assert "novapool found" not in comment

        move = {"change": "replace", "old": "novapool-srv", "new": "srv-elsewhere"}
        with stack.edit() as fleet:
            fleet["acknowledge"] = [move | {"hosts": ["srv-1"], "reason": "a test"}]
        stack.up()

    assert live.pods() == {}
    live.namespace = "srv-elsewhere"
    assert live.running() == {name: ["libvirt", "nova-compute-default"] for name in HOSTS}
    assert live.cloud.compute.find_flavor("srv.rome").ram == 256
    assert disabled(stack) == []
