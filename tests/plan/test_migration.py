import itertools
import random
from collections import Counter

import pytest

from novapool.cpu import GuestCpu
from novapool.plan.migration import judge, kind_of, migration
from novapool.plan.migration.kinds import host_kinds
from novapool.plan.migration.matrix import NO_GROUP, group_matrix
from novapool.plan.migration.paths import fleet_paths, stuck_hosts
from tests.fleets import findings_of, host, plan_of
from tests.plan.hardware import CEPH, kinds, running

OTHER_FSID = "6f1c0c3e-8f0a-4b57-9d55-0d6c1f2a7b11"
PASSTHROUGH = {"vcpu_type": "host-passthrough"}


def between(ours=None, theirs=None, our_versions=None, their_versions=None, **keys):
    """From one Ice Lake host to another, each in a pool with these settings."""
    hosts = {
        "a": running(labels={"side": "a"}, **(our_versions or {})),
        "b": running(labels={"side": "b"}, **(their_versions or {})),
    }
    pools = {
        "a": {"match": {"side": "a"}, **(ours or {})},
        "b": {"match": {"side": "b"}, **(theirs or {})},
    }
    return migration(plan_of(hosts, pools=pools, **keys), "a", "b")


def images(backend, **ceph):
    return {"images": {"backend": backend} | ({"ceph": CEPH | ceph} if backend == "ceph" else {})}


def typed(machine_type):
    return {"machine_type": machine_type}


PATHS = {
    "no versions given": ((), "clear", []),
    "a named model": (({"vcpu_type": "Westmere"},), "clear", []),
    "local is qcow2": ((images("local"), images("qcow2")), "clear", []),
    "qcow2 to raw": ((images("qcow2"), images("raw")), "blocked", ["storage"]),
    "local to ceph": ((images("local"), images("ceph")), "blocked", ["storage"]),
    "lvm to lvm": ((images("lvm"), images("lvm")), "blocked", ["storage"]),
    "other monitors": ((images("ceph"), images("ceph", monitors=["192.0.2.9"])), "clear", []),
    "other ceph pool": ((images("ceph"), images("ceph", pool="x")), "blocked", ["storage"]),
    "other cluster": ((images("ceph"), images("ceph", fsid=OTHER_FSID)), "blocked", ["storage"]),
    "other ceph user": ((images("ceph"), images("ceph", user="x")), "blocked", ["storage"]),
    "newer qemu": (({}, {}, {"qemu": "9.2.0"}, {"qemu": "10.0.2"}), "clear", []),
    "older qemu": (({}, {}, {"qemu": "10.0.2"}, {"qemu": "9.2.0"}), "blocked", ["version"]),
    "older patch": (({}, {}, {"qemu": "8.2.2"}, {"qemu": "8.2.1"}), "blocked", ["version"]),
    "shorter version": (({}, {}, {"qemu": "8.2.2+ds-1"}, {"qemu": "8.2"}), "clear", []),
    "other alias": ((typed("q35"), typed("pc")), "clear", []),
    "type too new": ((typed("pc-q35-9.0"), {}, {}, {"qemu": "8.2"}), "blocked", ["machine-type"]),
    "type known": ((typed("pc-q35-8.2"), {}, {}, {"qemu": "8.2.2"}), "clear", []),
    "type aged": ((typed("pc-q35-2.9"), {}, {}, {"qemu": "10.2"}), "unknown", ["machine-type"]),
    "vendor's type": ((typed("pc-q35-rhel9.4.0"),), "unknown", ["machine-type"]),
    "two cells": (({"cell": "c1"}, {"cell": "c2"}), "blocked", ["cell"]),
    "one cell named": (({"cell": "c1"},), "unknown", ["cell"]),
    "kvm to emulation": (({}, {"virt_type": "qemu"}), "unknown", ["virt-type"]),
    "destination is down": (({}, {"vcpu_type": "EPYC-Milan"}), "blocked", ["service"]),
    "invtsc": (({"cpu_extra_flags": ["invtsc"]},), "blocked", ["cpu"]),
    "source pre-checks": (({"skip_cpu_compare_on_dest": False},), "clear", []),
    "pre-check": (({}, {"skip_cpu_compare_on_dest": False}), "blocked", ["nova-precheck"]),
    "passthrough, no kernel": ((PASSTHROUGH,), "unknown", ["version"]),
    "passthrough, same": (
        (PASSTHROUGH, {}, {"kernel": "6.8"}, {"kernel": "6.8", "microcode": str(0xD0003D1)}),
        "clear",
        [],
    ),
    "passthrough, other kernel": (
        (PASSTHROUGH, {}, {"kernel": "6.8.0-45"}, {"kernel": "6.8.0-47"}),
        "blocked",
        ["version"],
    ),
    "passthrough, other microcode": (
        (PASSTHROUGH, {}, {"kernel": "6.8"}, {"kernel": "6.8", "microcode": "0xd0003d2"}),
        "blocked",
        ["version"],
    ),
}


@pytest.mark.parametrize(("sides", "verdict", "wanted"), PATHS.values(), ids=PATHS)
def test_one_difference_decides_a_path(sides, verdict, wanted):
    found = between(*sides)
    assert (found.verdict, kinds(found.blockers or found.unknowns)) == (verdict, wanted)
    assert all(each.command for each in found.unknowns)


def test_every_blocker_is_listed():
    found = between({}, images("raw"), {"qemu": "9.0"}, {"qemu": "8.0"}, zones={"by": "pool"})
    assert kinds(found.blockers) == ["zone", "storage", "version"]


def test_volumes_that_the_destination_cannot_attach_are_a_note():
    found = between({"volumes": {"iscsi": True}})
    assert found.verdict == "clear"
    assert any("iSCSI" in each.message for each in found.notes)


def test_a_host_without_facts_is_unknown_unless_its_guests_have_a_named_model():
    hosts = {"read": host(), "unread": host(None)}
    (doubt,) = migration(plan_of(hosts), "unread", "read").unknowns
    assert doubt.command.startswith("virsh domcapabilities")
    assert "on the source" in doubt.message
    named = plan_of(hosts, {"vcpu_type": "Westmere"})
    assert migration(named, "unread", "read").verdict == "clear"
    assert migration(named, "read", "unread").verdict == "unknown"


@pytest.mark.parametrize(
    ("libvirt", "flags", "verdict"),
    [
        ("9.0.0", [], "unknown"),
        ("9.0.0", ["-mpx"], "clear"),
        ("11.3.0", [], "clear"),
        ("2024", [], "unknown"),
    ],
)
def test_a_source_without_facts_expands_a_model_by_its_own_libvirt(libvirt, flags, verdict):
    hosts = {"a": host(None), "b": running(None, libvirt=libvirt), "c": running(libvirt="11.3.0")}
    plan = plan_of(hosts, {"vcpu_type": "Cascadelake-Server-noTSX", "cpu_extra_flags": flags})
    assert migration(plan, "b", "c").verdict == verdict
    assert [fleet_paths(plan).verdict(source, 2) for source in (0, 1)] == ["clear", verdict]


def test_pools_with_equal_settings_are_one_kind():
    plan = plan_of({"a": host(), "b": host(rack="2")}, pools={"two": {"match": {"rack": "2"}}})
    assert list(host_kinds(plan).values()) == [("a", "b")]


def test_kinds_of_two_plans_are_judged_for_the_named_guests():
    before = kind_of(plan_of({"a": host("icelake")}), "a")
    after = kind_of(plan_of({"b": host("broadwell")}, {"vcpu_type": "Westmere"}), "b")
    assert "avx512f" in judge(before, after).blockers[0].missing
    assert judge(before, after, [GuestCpu("custom", ("Westmere",))]).verdict == "clear"


def test_a_host_has_no_guests_of_an_earlier_model_that_it_cannot_run():
    settings = {"vcpu_type": "Westmere", "earlier": {"vcpu_type": "Icelake-Server-noTSX"}}
    plan = plan_of({"a": host("broadwell"), "b": host("broadwell")}, settings)
    assert migration(plan, "a", "b").verdict == "clear"


def test_guests_of_two_settings_may_drain_to_two_hosts():
    hosts = {"both": host("sapphirerapids", pool="x"), "a": host("skylake"), "b": host("milan")}
    pool = {
        "match": {"pool": "x"},
        "vcpu_type": "Westmere",
        "cpu_extra_flags": ["avx512f"],
        "earlier": {"vcpu_type": "Westmere", "cpu_extra_flags": ["sha-ni"]},
    }
    plan = plan_of(hosts, pools={"x": pool})
    assert {migration(plan, "both", other).verdict for other in "ab"} == {"blocked"}
    assert {each.hosts for each in stuck_hosts(plan)} == {("a",), ("b",)}


def random_plan(seed):
    pick = random.Random(seed).choice
    cpus = ["broadwell", "skylake", "cascadelake", "icelake", "rome", "milan", None]
    formats = [("capabilities", "domcapabilities")] * 3 + [("capabilities",), ("domcapabilities",)]
    pools = {
        f"p{number}": {
            "match": {"pool": f"p{number}"},
            "vcpu_type": pick(
                ["host-model", "host-passthrough", "Westmere", "Skylake-Server-noTSX-IBRS"]
            ),
            "earlier": pick([[], [], [{"vcpu_type": "host-model"}]]),
            "skip_cpu_compare_on_dest": pick([True, True, False]),
            "machine_type": pick([None, None, "pc-q35-9.0"]),
            "cell": pick([None] * 5 + ["c1", "c2"]),
            "virt_type": pick(["kvm"] * 5 + ["qemu"]),
            **images(pick(["local"] * 5 + ["ceph", "lvm"])),
        }
        for number in range(4)
    }
    hosts = {}
    for number in range(24):
        facts = host(pick(cpus), pick(formats), pool=pick(list(pools)), room=pick("aab"))
        facts["versions"] = {
            "libvirt": pick([None, "9.0.0", "10.0.0"]),
            "qemu": pick([None, "8.2.2", "9.0.0"]),
            "kernel": pick([None, "5.15.0", "6.8.0"]),
        }
        hosts |= {f"h{number}-{twin}": facts for twin in range(pick([1, 1, 3]))}
    zones = pick([{"by": "label", "label": "room"}, {"by": "cpu"}, {}, {}])
    return plan_of(hosts, pools=pools, zones=zones, groups={"pinned": {"hosts": ["h0-0", "h1-0"]}})


@pytest.mark.parametrize("seed", range(12))
def test_working_by_classes_gives_what_judging_every_pair_of_hosts_gives(seed):
    plan = random_plan(seed)
    pairs = {pair: migration(plan, *pair) for pair in itertools.permutations(plan.hosts, 2)}

    paths = fleet_paths(plan)
    for (row, one), (column, other) in itertools.product(enumerate(paths.sources), repeat=2):
        assert paths.verdict(row, column) == judge(one, other).verdict

    serving = {name for name in plan.hosts if kind_of(plan, name).in_service}
    one_way = {
        name
        for (one, other), found in pairs.items()
        if {one, other} <= serving and found.verdict == "clear" and pairs[other, one].blockers
        for name in (one, other)
    }
    assert {h for f in findings_of(plan, "migration-one-way") for h in f.hosts} == one_way

    for rule, wanted in (("host-undrainable", "blocked"), ("host-drain-unknown", "unknown")):
        reported = {name for finding in findings_of(plan, rule) for name in finding.hosts}
        assert reported == {name for name in serving if drain_verdict(plan, name) == wanted}

    verdicts, reasons = Counter(), Counter()
    for pair, found in pairs.items():
        one, other = (plan.hosts[name] for name in pair)
        if one.zone == other.zone:
            groups = one.group or NO_GROUP, other.group or NO_GROUP
            verdicts[groups, found.verdict] += 1
            for reason in found.blockers or (*found.unknowns, *found.notes):
                reasons[groups, reason] += reason.kind != "service"
    cells = group_matrix(plan, most_reasons=1000).cells.items()
    assert Counter({(g, v): n for g, cell in cells for v, n in cell.pairs.items()}) == verdicts
    counted = {(g, r): n for g, cell in cells for r, n in cell.reasons.items()}
    assert Counter({key: n for key, n in counted.items() if key[1].kind != "service"}) == reasons


def drain_verdict(plan, name):
    """The worst, over a host's guest CPUs, of the best destination for each."""
    order, kind = ["clear", "unknown", "blocked"], kind_of(plan, name)
    others = [kind_of(plan, other) for other in plan.hosts if other != name]
    best = (min(order.index(judge(kind, to, [g]).verdict) for to in others) for g in kind.guests)
    return order[max(best)]
