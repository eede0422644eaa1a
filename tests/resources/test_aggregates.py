"""Moves between zones, hosts that wait, and what is read back from Nova."""

import pytest

from tests.fleets import host

START = {"one": ["a", "b"], "two": ["c"]}


@pytest.fixture
def stack(stack):
    place(stack.declare({}, zones={"by": "label", "label": "room"}), START).provide_hosts().up()
    return stack


def place(stack, zones):
    with stack.edit() as fleet:
        fleet["hosts"] = {name: host(room=zone) for zone, names in zones.items() for name in names}
    return stack


def move(stack, zones):
    run = place(stack, zones).up()
    assert stack.nova.zones() == zones
    return run


def test_a_host_leaves_one_zone_before_it_joins_the_other(stack):
    one, two = "AggregateV2/f-zone-one", "AggregateV2/f-zone-two"
    assert one in move(stack, {"one": ["a"], "two": ["b", "c"]})[two].needs
    assert two in move(stack, START)[one].needs


def test_a_zone_is_emptied_by_one_up_and_deleted_by_the_next(stack):
    assert "[aggregate-retiring]" in move(stack, {"one": ["a", "b", "c"]}).said
    assert stack.nova.members()["f-zone-two"] == []
    move(stack, START)
    move(stack, {"two": ["a", "b", "c"]})
    assert stack.up().changes == {"AggregateV2/f-zone-one": "delete"}
    move(stack, START)


def test_two_hosts_swap_zones_in_two_ups(stack):
    swapped = {"one": ["a", "c"], "two": ["b"]}
    run = place(stack, swapped).up()
    (waiting,) = {"b", "c"}.difference(*stack.nova.zones().values())
    assert (run.reported("zone-deferred"), run.outputs["waiting"]) == ({waiting}, [waiting])
    assert move(stack, swapped).reported("zone-deferred") == set()


def test_late_hosts_and_hosts_without_a_node_wait_and_fail_nothing(stack):
    stack.cluster.ready["late"] = True
    run = place(stack, {"one": ["a", "b", "late"], "two": ["c", "absent"]}).up()
    assert run.reported("host-waiting") == set(run.outputs["waiting"]) == {"late", "absent"}
    assert run.reported("node-missing") == {"absent"}
    assert stack.nova.zones() == START

    # A preview shows the members as known values.
    stack.nova.hosts.add("late")
    assert stack.preview()["AggregateV2/f-zone-one"].inputs["hosts"] == ["a", "b", "late"]
    assert stack.up().reported("host-waiting") == {"absent"}
    assert stack.nova.zones() == START | {"one": ["a", "b", "late"]}


def test_a_host_that_registers_once_its_pod_runs_joins_in_the_same_up(stack):
    stack.cluster.ready["new"] = True
    with place(stack, START | {"two": ["c", "new"]}).edit() as fleet:
        fleet["timeouts"]["registration"] = 60

    def registered(hosts):
        stack.nova.hosts.update(stack.cluster.running())
        return stack.nova.hosts.intersection(hosts)

    stack.nova.registered = registered
    assert stack.preview().reported("host-waiting") == {"new"}
    assert stack.up().outputs["waiting"] == []
    assert stack.nova.zones()["two"] == ["c", "new"]


def test_no_up_is_green_while_nova_lacks_a_member(stack):
    stack.nova.set_aggregate = lambda **_: None
    run = place(stack, {"one": ["a"], "two": ["b", "c"]}).up(succeeds=False)
    assert run.reported("aggregate-mismatch") == {"b"}
    assert "pulumi up --refresh" in run.said


def test_a_membership_that_placement_lost_fails_up(stack):
    stack.nova.lost_by_placement.add("a")
    run = stack.up(succeeds=False)
    assert run.reported("aggregate-mismatch") == {"a"}
    assert "sync_aggregates" in run.said


def test_a_host_under_another_name_in_neutron_is_disabled_by_up_and_not_by_a_preview(stack):
    def agents(*hosts):
        kind = "OVN Controller agent"
        stack.nova.agents = [{"id": h, "host": h, "agent_type": kind, "alive": True} for h in hosts]

    agents("a", "b.example.net", "c")
    assert (stack.preview().reported("network-agent"), stack.nova.disabled) == ({"b"}, {})
    assert (stack.up().reported("network-agent"), list(stack.nova.disabled)) == ({"b"}, ["b"])

    agents("a", "b", "c")
    stack.preview()
    assert list(stack.nova.disabled) == ["b"]
    stack.up()
    assert stack.nova.disabled == {}


def test_an_existing_aggregate_is_imported_retained_and_keeps_its_other_members(stack):
    stack.nova.hosts.add("stranger")
    stack.nova.set_aggregate("East :: 1", ["stranger"])
    with stack.edit() as fleet:
        fleet["aggregates"] = {"East :: 1": {"hosts": ["a"]}}

    options = stack.up()["AggregateV2/f-named-East%20%3A%3A%201"].options

    assert (options.importId, options.retainOnDelete) == ("id-East :: 1", True)
    assert stack.nova.members()["East :: 1"] == ["a", "stranger"]
