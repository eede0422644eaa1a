"""Moves between zones, late hosts, and updates that Nova refuses."""

import json

import pytest

from lab.waiting import wait_until
from tests.fleets import host
from tests.lab.stack import reported

START = {"a": ["zon-1", "zon-2"], "b": ["zon-3"]}


@pytest.fixture(scope="module")
def deployed(new_stack):
    stack = new_stack("zon").declare({}, zones={"by": "label", "label": "room"}).init()
    place(stack, START).provide_hosts(record_only=False).up()
    yield stack
    stack.destroy()


@pytest.fixture
def stack(deployed):
    if deployed.live.zones() != START:
        place(deployed, START).up()
    return place(deployed, START)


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


def test_an_empty_host_moves_in_one_up_in_both_directions(stack):
    move(stack, {"a": ["zon-1"], "b": ["zon-2", "zon-3"]})
    move(stack, START)


def test_a_zones_last_host_moves_out_and_back_in_one_up_each(stack):
    move(stack, {"a": ["zon-1", "zon-2", "zon-3"]})
    assert stack.live.aggregates()["zone-b"] == []
    move(stack, START)
    move(stack, {"b": ["zon-1", "zon-2", "zon-3"]})
    stack.up()
    assert "zone-a" not in stack.live.aggregates()
    move(stack, START)


def test_two_hosts_swap_zones_in_two_ups(stack):
    swapped = {"a": ["zon-1", "zon-3"], "b": ["zon-2"]}
    output = place(stack, swapped).up()
    zoned = {name for names in stack.live.zones().values() for name in names}
    (waiting,) = {"zon-2", "zon-3"} - zoned
    assert reported(output, "zone-deferred") == {waiting}
    assert reported(move(stack, swapped), "zone-deferred") == set()
    # Back as two plain moves.
    move(stack, {"a": ["zon-1", "zon-2", "zon-3"]})


def test_an_occupied_host_fails_the_preview_by_name(stack):
    with stack.live.server(host="zon-2"):
        place(stack, {"b": ["zon-1", "zon-2", "zon-3"]})
        assert reported(stack.preview(succeeds=False), "guard-zone") == {"zon-2"}
        assert reported(stack.up(succeeds=False), "guard-zone") == {"zon-2"}
        assert stack.live.zones() == START


def test_late_hosts_and_hosts_without_a_node_do_not_fail_up(stack):
    stack.lab.add_nodes(["zon-0"])
    place(stack, {"a": ["zon-0", "zon-1", "zon-2"], "b": ["zon-3", "zon-absent"]})
    output = stack.up()
    assert reported(output, "host-waiting") == {"zon-0", "zon-absent"}
    assert "enable_new_services" in output
    assert reported(output, "node-missing") == {"zon-absent"}
    assert "zon-absent" not in stack.live.named("nodes")
    assert stack.live.zones() == START

    stack.lab.register_computes(["zon-0"], record_only=True)
    steps = json.loads(stack.preview("--json"))["steps"]
    (update,) = (s for s in steps if s["op"] == "update" and s["urn"].endswith("::zon-zone-a"))
    assert update["newState"]["inputs"]["hosts"] == ["zon-0", "zon-1", "zon-2"]
    assert reported(stack.up(), "host-waiting") == {"zon-absent"}
    assert stack.live.zones() == {**START, "a": ["zon-0", "zon-1", "zon-2"]}


def test_no_up_is_green_while_a_host_that_nova_refused_is_missing(stack):
    lab, live = stack.lab, stack.live
    wanted = {"a": ["zon-1", "zon-2"], "b": ["zon-3", "zon-4", "zon-5"]}
    lab.add_nodes(["zon-4", "zon-5"])
    lab.register_computes(["zon-4"])
    with place(stack, wanted).edit() as fleet:
        fleet["timeouts"]["registration"] = 120

    # While `up` waits for one host to register, a guest lands on another that has no zone yet.
    running = stack.start("up", "--yes", "--skip-preview")
    wait_until(lambda: "zon-5" in live.pods(), "the pods of the new hosts", 120)
    with live.server(host="zon-4"):
        lab.register_computes(["zon-5"], record_only=True)
        assert "already has 1 instance" in stack.finish(running, succeeds=False)
    assert "zon-4" not in live.zones()["b"]

    output = stack.up("--refresh=false", succeeds=False)
    assert "zon-4" in reported(output, "aggregate-mismatch")
    assert "pulumi up --refresh" in output
    move(stack, wanted)


def test_a_membership_that_placement_lost_fails_up(stack):
    placement = stack.live.cloud.placement
    (provider,) = placement.resource_providers(name="zon-1")
    path = f"/resource_providers/{provider.id}/aggregates"
    held = placement.get(path, microversion="1.1").json()["aggregates"]
    placement.put(path, json=[], microversion="1.1")
    try:
        output = stack.up(succeeds=False)
    finally:
        placement.put(path, json=held, microversion="1.1")
    assert reported(output, "aggregate-mismatch") == {"zon-1"}
    assert "sync_aggregates" in output
