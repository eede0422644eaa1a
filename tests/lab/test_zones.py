"""Moves between zones, and updates that Nova refuses. The tests run in order."""

import pytest

from lab.waiting import wait_until
from tests.fleets import host
from tests.lab.stack import reported

START = {"a": ["zon-1", "zon-2"], "b": ["zon-3"], "c": ["zon-6"]}


@pytest.fixture(scope="module")
def stack(new_stack):
    stack = new_stack("zon").declare({}, zones={"by": "label", "label": "room"}).init()
    return place(stack, START).provide_hosts()


def place(stack, zones):
    with stack.edit() as fleet:
        fleet["hosts"] = {name: host(room=zone) for zone, names in zones.items() for name in names}
    return stack


def move(stack, zones):
    output = place(stack, zones).up()
    assert stack.live.zones() == zones
    aggregates = stack.live.aggregates()
    assert {zone: aggregates[f"zone-{zone}"] for zone in zones} == zones
    return output


def test_late_hosts_and_hosts_without_a_node_do_not_fail_up(stack):
    stack.lab.add_nodes(["zon-late"])
    output = place(stack, START | {"b": ["zon-3", "zon-late", "zon-absent"]}).up()
    assert reported(output, "host-waiting") == {"zon-late", "zon-absent"}
    assert "zon-absent" not in stack.live.named("nodes")
    assert stack.live.zones() == START


def test_two_hosts_swap_zones_and_a_zone_goes_in_two_ups(stack):
    swapped = {"a": ["zon-1", "zon-3", "zon-6"], "b": ["zon-2"]}
    output = place(stack, swapped).up()
    (waiting,) = {"zon-2", "zon-3"}.difference(*stack.live.zones().values())
    assert reported(output, "zone-deferred") == {waiting}
    assert stack.live.aggregates()["zone-c"] == []

    assert reported(move(stack, swapped), "zone-deferred") == set()
    assert "zone-c" not in stack.live.aggregates()


def test_no_up_is_green_while_nova_or_placement_lacks_a_member(stack):
    lab, live = stack.lab, stack.live
    wanted = {"a": ["zon-1", "zon-3", "zon-6"], "b": ["zon-2", "zon-4", "zon-5"]}
    lab.add_nodes(["zon-4", "zon-5"])
    lab.register_computes(["zon-4"])
    with place(stack, wanted).edit() as fleet:
        fleet["timeouts"]["registration"] = 120

    # While `up` waits for one host to register, someone enables another and boots a guest there.
    running = stack.start("up", "--yes", "--skip-preview")
    wait_until(lambda: "zon-5" in live.pods(), "the pods of the new hosts", 120)
    (service,) = live.cloud.compute.services(host="zon-4")
    assert service.status == "disabled"
    live.cloud.compute.put(
        f"/os-services/{service.id}", json={"status": "enabled"}, microversion="2.53"
    )
    with live.server(host="zon-4"):
        lab.register_computes(["zon-5"], record_only=True)
        assert "already has 1 instance" in stack.finish(running, succeeds=False)
    assert "zon-4" not in live.zones()["b"]

    placement = live.cloud.placement
    (provider,) = placement.resource_providers(name="zon-1")
    path = f"/resource_providers/{provider.id}/aggregates"
    held = placement.get(path, microversion="1.1").json()["aggregates"]
    placement.put(path, json=[], microversion="1.1")
    try:
        output = stack.up("--refresh=false", succeeds=False)
    finally:
        placement.put(path, json=held, microversion="1.1")
    assert reported(output, "aggregate-mismatch") >= {"zon-1", "zon-4"}
    assert "pulumi up --refresh" in output
    assert "sync_aggregates" in output
    move(stack, wanted)
