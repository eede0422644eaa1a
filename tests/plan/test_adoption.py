import pytest

from novapool.fleet import FleetError
from novapool.plan.migration import kind_of, migration
from novapool.render import render_fleet
from novapool.report.explain import explain
from novapool.rules.change import impact_of
from novapool.schedule.membership import schedule
from novapool.snapshot import LiveAggregate
from tests.fleets import TODAY, findings_of, host, plan_of

HOSTS = {"a": host(rack="1"), "b": host(rack="2")}


def racks(first, second):
    named = {"r1": {"zone": "east", "hosts": first}, "r2": {"zone": "east", "hosts": second}}
    return plan_of(HOSTS, aggregates=named)


def live(aggregates):
    return [LiveAggregate(a.name, "", a.zone, a.metadata, frozenset(a.members)) for a in aggregates]


def test_a_named_aggregate_gives_its_hosts_their_zone_and_no_second_aggregate():
    plan = plan_of(HOSTS, aggregates={"r1": {"zone": "east", "match": {"rack": "1"}}})
    assert (plan.hosts["a"].zone, plan.hosts["b"].zone) == ("east", None)
    assert {name: a.members for name, a in plan.aggregates.items() if a.zone} == {"r1": ("a",)}
    assert plan.aggregates["r1"].metadata == {}
    assert [each.hosts for each in findings_of(plan, "zone-missing")] == [("b",)]


@pytest.mark.parametrize(
    ("keys", "rule", "text"),
    [
        ({"aggregates": {"r": {"hosts": ["aa"]}}}, "host-unknown", "Did you mean a?"),
        ({"manage_pods": "non"}, "host-unknown", "Did you mean none?"),
        ({"aggregates": {"novapool-pool-x": None}}, "aggregate-name", "novapool makes"),
        ({"aggregates": {"SSD": None, "ssd": None}}, "aggregate-name", "one name"),
        (
            {"aggregates": {"r": {"zone": "x", "hosts": "a"}}, "zones": {"by": "pool"}},
            "zone-ambiguous",
            "default (by novapool-zone-default) and x (by r)",
        ),
        (
            {"manage_pods": "a", "pools": {"default": {"isolated": True}}},
            "trait-unreported",
            "outside `manage_pods`",
        ),
    ],
)
def test_mistakes_are_findings(keys, rule, text):
    (finding,) = findings_of(plan_of(HOSTS, **keys), rule)
    assert text in finding.message + finding.remedy
    assert not findings_of(plan_of(HOSTS), rule)


@pytest.mark.parametrize(
    "keys",
    [
        {"manage_pods": ["all", "a"]},
        {"aggregates": {"r": {"metadata": {"availability_zone": "x"}}}},
    ],
)
def test_ambiguous_values_are_refused(keys):
    with pytest.raises(FleetError):
        plan_of(HOSTS, **keys)


def test_only_managed_hosts_are_rendered_and_restart():
    def nodes(plan):
        return [each["metadata"]["name"] for each in render_fleet(plan) if each["kind"] == "Node"]

    old = plan_of(HOSTS, manage_pods="a")
    new = plan_of(HOSTS, {"vcpu_type": "host-passthrough"}, manage_pods="a")
    assert nodes(old) == ["a"]
    assert list(render_fleet(plan_of(HOSTS, manage_pods="none"))) == []
    assert impact_of(old, new, TODAY).change.restarts == {"nova-compute": ["a"], "libvirt": []}


@pytest.mark.parametrize(
    ("keys", "rule"),
    [
        ({"defaults": {"vnc": {"enabled": True}}}, "feature-change"),
        ({"kubernetes": {"images": {"libvirt": "example.net/libvirt:2"}}}, "libvirt-image"),
        ({"libvirt": {"transport": "tcp-unauthenticated"}}, "libvirt-transport-change"),
        ({"libvirt": {"certificates": {"cert_manager": {}}}}, "certificate-source-change"),
    ],
)
def test_a_change_to_our_pods_is_no_risk_to_other_hosts(keys, rule):
    old, new = plan_of(HOSTS, manage_pods="a"), plan_of(HOSTS, manage_pods="a", **keys)
    assert [f.hosts for f in impact_of(old, new, TODAY).findings if f.rule == rule] == [("a",)]


def test_impact_shows_a_hand_over_and_warns_of_a_hand_back():
    some, every = plan_of(HOSTS, manage_pods="a"), plan_of(HOSTS)
    ((effect, hosts),) = impact_of(some, every, TODAY).change.effects.items()
    assert (hosts, effect.nova_compute, effect.libvirt) == (("b",), "starts", "starts")
    back = impact_of(every, some, TODAY).findings
    assert [each.hosts for each in back if each.rule == "guard-hand-back"] == [("b",)]


def test_hosts_that_swap_racks_are_never_without_their_zone():
    state, plan = live(racks(["a"], ["b"]).aggregates.values()), racks(["b"], ["a"])
    for wanted in ({"r1": ("a", "b"), "r2": ("a", "b")}, {"r1": ("b",), "r2": ("a",)}):
        result = schedule(plan, state)
        steps = [step.aggregate for step in result.steps]
        assert {each.name: each.members for each in steps if each.zone} == wanted
        assert not result.deferred
        state = live(steps)


def test_members_outside_the_fleet_stay():
    state = [LiveAggregate("r1", "", "east", {}, frozenset({"a", "b", "stranger"}))]
    steps = schedule(racks(["a"], []), state).steps
    assert next(s.aggregate.members for s in steps if s.aggregate.name == "r1") == ("a", "stranger")


@pytest.mark.parametrize(("ours", "theirs"), ["ab", "ba"])
def test_of_two_hosts_without_facts_only_ours_waits_for_its_zone(ours, theirs):
    plan = plan_of({"a": host(None), "b": host(None)}, zones={"by": "cpu"}, manage_pods=ours)
    for name, waits in ((ours, True), (theirs, False)):
        assert kind_of(plan, name).runs_compute is not waits
        assert ("only libvirt" in explain(plan, plan.hosts[name], []).zone.text) is waits


@pytest.mark.parametrize("zones", [{}, {"by": "cpu"}, {"by": "label", "label": "room"}])
def test_explain_names_the_aggregate_that_gives_a_host_its_zone(zones):
    named = {"any": {"hosts": "a"}, "r": {"zone": "east", "hosts": "a"}}
    plan = plan_of({"a": host(None), "b": host(None)}, zones=zones, aggregates=named)
    inside, outside = (explain(plan, each, []).zone.text for each in plan.hosts.values())
    assert inside == "the zone of its aggregate r"
    assert outside != "the fleet has no zones"


def test_guests_cross_the_edge_of_manage_pods_only_with_the_nodes_certificate():
    plan = plan_of(HOSTS, manage_pods="a")
    for path in ("ab", "ba"):
        (blocker,) = migration(plan, *path).blockers
        assert blocker.kind == "qemu-certificate"
        assert "`libvirt.qemu_certificate: node`" in blocker.message
    for rule in ("qemu-certificate", "host-undrainable"):
        (finding,) = findings_of(plan, rule)
        assert "`libvirt.qemu_certificate: node`" in finding.remedy

    shared = plan_of(HOSTS, manage_pods="a", libvirt={"qemu_certificate": "node"})
    assert migration(shared, "a", "b").verdict == "clear"
    assert "root on every host" in findings_of(shared, "qemu-certificate")[0].message


@pytest.mark.parametrize(
    "keys",
    [
        {"manage_pods": "none", "libvirt": {"qemu_certificate": "node"}},
        {"manage_pods": ["a", "b"]},
        {"manage_pods": "a", "libvirt": {"transport": "tcp-unauthenticated"}},
    ],
)
def test_qemus_certificate_does_not_matter_among_alike_hosts_or_without_tls(keys):
    plan = plan_of(HOSTS, **keys)
    assert migration(plan, "a", "b").verdict == "clear"
    assert findings_of(plan, "qemu-certificate") == []
