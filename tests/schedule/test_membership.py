import random

import pytest

from novapool.schedule.membership import ZoneChange, schedule, zone_changes
from novapool.snapshot import LiveAggregate
from tests.fleets import host, plan_of

POOLS = {name: {"match": {"pool": name}} for name in "pq"}


def planned(places):
    hosts = {name: host(room=zone, pool=pool) for name, (zone, pool) in places.items()}
    return plan_of(hosts, pools=POOLS, zones={"by": "label", "label": "room"})


def live(aggregates):
    return [LiveAggregate(a.name, "", a.zone, a.metadata, frozenset(a.members)) for a in aggregates]


def ancestors(steps):
    found = {}
    for step in steps:
        found[step.aggregate.name] = set(step.after).union(*(found[name] for name in step.after))
    return found


@pytest.mark.parametrize("seed", range(40))
def test_random_moves_are_safe_in_any_allowed_order_and_end_in_two_ups(seed):
    chance = random.Random(seed)

    def places():
        hosts = chance.sample(range(9), 7)
        return {f"h{n}": (chance.choice("abcd"), chance.choice("pq")) for n in hosts}

    state, plan = live(planned(places()).aggregates.values()), planned(places())
    for _ in range(2):
        result = schedule(plan, state)
        held = {aggregate.name: aggregate.members for aggregate in state}
        before = ancestors(result.steps)
        for index, second in enumerate(step.aggregate for step in result.steps):
            old = held.get(second.name, frozenset())
            for first in (step.aggregate for step in result.steps[:index]):
                if held.get(first.name, frozenset()).union(first.members) & old.union(
                    second.members
                ):
                    assert first.name in before[second.name]
                if first.zone and second.zone:
                    assert not old.intersection(first.members)
        state = live(step.aggregate for step in result.steps)
    assert result.deferred == {}
    assert [a for a in live(plan.aggregates.values()) if a not in state] == []


def test_a_cycle_defers_its_smallest_move_and_only_between_zones():
    old = planned({"h1": "ap", "h2": "ap", "h3": "bq"})
    new = planned({"h1": "bq", "h2": "bq", "h3": "ap"})
    result = schedule(new, live(old.aggregates.values()))
    assert result.deferred == {"h3": "a"}
    members = {step.aggregate.name: step.aggregate.members for step in result.steps}
    assert (members["novapool-zone-a"], members["novapool-pool-p"]) == ((), ("h3",))


def test_other_peoples_aggregates_are_left_alone_but_their_zones_count():
    plan = planned({"h1": "ap", "h2": "bp"})
    theirs = [
        LiveAggregate("legacy", "", "a", {}, frozenset({"h1", "h2", "h9"})),
        LiveAggregate(
            "novapool-zone-x", "", "x", {"novapool_fleet": "novapool-zone"}, frozenset("z")
        ),
    ]
    assert {step.aggregate.name for step in schedule(plan, theirs).steps} == set(plan.aggregates)
    assert zone_changes(plan, theirs) == [ZoneChange("h2", "a", "b", "legacy")]


def test_leaving_the_fleet_is_a_zone_change():
    state = live(planned({"h1": "ap", "h2": "ap"}).aggregates.values())
    assert zone_changes(planned({"h1": "aq"}), state) == [ZoneChange("h2", "a", None, None)]
