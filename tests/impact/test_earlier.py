"""`earlier` holds only for the hosts that had the setting, and hides no path."""

import pytest
import yaml

from novapool.plan.migration import migration
from novapool.rules.change import impact_of
from tests.fleets import TODAY, findings_of, host, plan_of

OLD = {"s1": host("skylake"), "s2": host("skylake")}
RICHER = host("icelake", rack="r7")
BASELINE = {"vcpu_type": "Westmere"}
ENTRY = {"vcpu_type": "host-model"}
LISTED = BASELINE | {"earlier": ENTRY}


def gains(impact, source, destination):
    return any(source in p.sources and destination in p.destinations for p in impact.change.gained)


@pytest.mark.parametrize(
    ("scope", "verdict"),
    [
        ({}, "blocked"),
        ({"hosts": ["s1", "s2"]}, "clear"),
        ({"hosts": ["i"]}, "blocked"),
        ({"except_hosts": ["i"]}, "clear"),
        ({"except_hosts": ["s1"]}, "blocked"),
    ],
)
def test_an_entry_names_its_hosts(scope, verdict):
    plan = plan_of(OLD | {"i": RICHER, "twin": RICHER}, BASELINE | {"earlier": ENTRY | scope})
    assert migration(plan, "i", "s1").verdict == verdict
    had_it = "hosts" not in scope
    assert migration(plan, "twin", "s1").verdict == ("blocked" if had_it else "clear")


def test_why_says_when_only_an_earlier_setting_blocks():
    hosts = OLD | {"i": RICHER}
    assert "except_hosts" in migration(plan_of(hosts, LISTED), "i", "s1").notes[0].message
    assert not migration(plan_of(hosts, ENTRY | {"earlier": BASELINE}), "i", "s1").notes


def test_a_misspelt_host_is_an_error():
    plan = plan_of(OLD, BASELINE | {"earlier": ENTRY | {"hosts": ["s1", "z2"]}})
    (found,) = findings_of(plan, "host-unknown")
    assert "z2" in found.message


@pytest.mark.parametrize("before", [LISTED, ENTRY], ids=["listed before", "changed at once"])
@pytest.mark.parametrize("pools", [{}, {"new": {"match": {"rack": "r7"}}}])
def test_an_added_host_has_not_had_it_and_the_remedy_says_so(before, pools):
    old, hosts = plan_of(OLD, before), OLD | {"i": RICHER}
    impact = impact_of(old, plan_of(hosts, LISTED, pools=pools), TODAY)
    assert gains(impact, "i", "s1")
    assert not any(f.rule == "host-undrainable" for f in impact.findings)

    (found,) = (f for f in impact.findings if f.rule == "earlier-too-wide")
    key = yaml.safe_load(found.remedy.split("`")[-2])
    mended = plan_of(hosts, BASELINE | {"earlier": ENTRY | key}, pools=pools)
    assert migration(mended, "i", "s1").verdict == "clear"
    assert not impact_of(old, mended, TODAY).change.spared


@pytest.mark.parametrize(
    ("before", "facts", "entry", "keys"),
    [
        (BASELINE, {}, {}, {}),
        (LISTED, {}, {"hosts": ["s1", "i"]}, {}),
        (LISTED, {"compute_id": "5a1c9e07-2b44-4f6d-9c38-e0d17b6a2f95"}, {}, {}),
        (LISTED, {}, {}, {"manage_pods": ["s1", "s2"]}),
    ],
    ids=["a new entry", "named", "known to Nova", "run by others"],
)
def test_an_added_host_that_may_bring_guests_keeps_it(before, facts, entry, keys):
    new = plan_of(OLD | {"i": RICHER | facts}, BASELINE | {"earlier": ENTRY | entry}, **keys)
    assert not impact_of(plan_of(OLD, before, **keys), new, TODAY).change.spared


@pytest.mark.parametrize(("own", "is_spared"), [(BASELINE, True), (ENTRY, False)])
def test_a_host_from_another_pool_has_had_what_that_pool_had(own, is_spared):
    hosts, pools = OLD | {"i": RICHER}, {"r7": {"match": {"rack": "r7"}, "earlier": [], **own}}
    impact = impact_of(plan_of(hosts, LISTED, pools=pools), plan_of(hosts, LISTED), TODAY)
    assert bool(impact.change.spared) == is_spared


@pytest.mark.parametrize("settings", [BASELINE, LISTED])
def test_running_guests_are_told_apart_from_new_ones_whether_listed_or_not(settings):
    hosts = OLD | {"i": RICHER}
    change = impact_of(plan_of(hosts, ENTRY), plan_of(hosts, settings), TODAY).change
    assert [each.closed for each in change.old_guests if "i" in each.hosts] == [("s1", "s2")]


def test_a_path_that_closes_for_new_guests_is_lost_though_older_ones_never_had_it():
    hosts = OLD | {"i": RICHER}
    richer = {"r7": {"match": {"rack": "r7"}, "cpu_extra_flags": ["sha-ni"]}}
    change = impact_of(plan_of(hosts, LISTED), plan_of(hosts, LISTED, pools=richer), TODAY).change
    assert [(p.sources, p.destinations) for p in change.lost] == [(("i",), ("s1", "s2"))]
    assert "sha-ni" in change.lost[0].reasons[0]


def test_a_path_that_closes_for_older_guests_is_lost_though_new_ones_never_had_it():
    def plan(qemu):
        hosts = {"i": RICHER | {"versions": {"qemu": qemu}}}
        hosts["s"] = host("skylake") | {"versions": {"qemu": "8.2.2"}}
        return plan_of(hosts, ENTRY | {"earlier": BASELINE})

    change = impact_of(plan("8.2.2"), plan("9.0.0"), TODAY).change
    assert [(p.sources, p.destinations) for p in change.lost] == [(("i",), ("s",))]
