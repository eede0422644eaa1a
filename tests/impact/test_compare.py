import copy
import re

import pytest

from novapool.report.impact import impact_json
from novapool.rules.change import impact_of
from tests.fleets import CPUS, TODAY, host, plan_of

BASE = {
    "hosts": {
        "i1": host("cascadelake"),
        "i2": host("cascadelake", rack="2"),
        "a1": host("milan", vendor="amd"),
        "a2": host("milan", vendor="amd"),
    },
    "defaults": {"vcpu_type": "Broadwell-noTSX-IBRS"},
    "pools": {"epyc": {"match": {"vendor": "amd"}, "vcpu_type": "EPYC-Rome"}},
}
INTEL = {**BASE, "hosts": {name: BASE["hosts"][name] for name in ("i1", "i2")}, "pools": {}}
ALL = ["a1", "a2", "i1", "i2"]


def edited(fleet, **edits):
    """A copy with each `a__b__c=value` set, or deleted for None."""
    fleet = copy.deepcopy(fleet)
    for path, value in edits.items():
        *parents, key = path.split("__")
        target = fleet
        for parent in parents:
            target = target.setdefault(parent, {})
        if value is None:
            del target[key]
        else:
            target[key] = value
    return fleet


def impact(base=BASE, **edits):
    return impact_of(plan_of(**base), plan_of(**edited(base, **edits)), TODAY)


def found(result, rule):
    return [finding for finding in result.findings if finding.rule == rule]


@pytest.mark.parametrize(
    ("edits", "compute", "libvirt"),
    [
        ({}, [], []),
        ({"pools__epyc__cpu_extra_flags": ["-xsaves"]}, ["a1", "a2"], []),
        ({"defaults__vcpu_type": "host-model"}, ["i1", "i2"], []),
        ({"defaults__live_migration_interface": "eth2"}, ALL, []),
        ({"pools__two": {"match": {"rack": "2"}}}, ["i2"], []),
        ({"pools__epyc__rollout": {"max_unavailable": 2}, "zones": {"by": "pool"}}, [], []),
        ({"hosts__new": host(), "hosts__i1": None}, [], []),
        ({"hosts__i1__versions": {"kernel": "6.12"}}, [], []),
        ({"kubernetes__images": {"libvirt": "example.net/libvirt:2"}}, [], ALL),
        ({"kubernetes__namespace": "elsewhere"}, ALL, ALL),
        ({"pools": {"amd": BASE["pools"]["epyc"] | {"deployed_as": "epyc"}}}, [], []),
        ({"pools": {"amd": BASE["pools"]["epyc"]}}, ["a1", "a2"], []),
    ],
    ids=str,
)
def test_restarts(edits, compute, libvirt):
    assert impact(**edits).change.restarts == {"nova-compute": compute, "libvirt": libvirt}


def test_no_change_has_no_impact():
    result = impact_json(impact())
    assert [result[key] for key in ("findings", "resolved", "changes", "old_guests")] == [[]] * 4
    assert result["paths"] == {"lost": [], "gained": []}


def test_a_moved_host_shows_its_pool_aggregates_and_conf_lines():
    ((effect, hosts),) = impact(
        pools__two={"match": {"rack": "2"}, "images": {"backend": "raw"}}
    ).change.effects.items()
    assert (hosts, effect.moves) == (("i2",), (("pool", "default", "two"),))
    assert (effect.joins, effect.leaves) == (("novapool-pool-two",), ("novapool-pool-default",))
    assert {"- [libvirt] images_type = qcow2", "+ [libvirt] images_type = raw"} <= set(
        effect.nova_conf
    )


def test_paths_and_findings_are_lost_one_way_and_regained_the_other():
    upgraded = edited(
        INTEL, hosts__i1__versions={"qemu": "9.0.0"}, hosts__i2__versions={"qemu": "8.2.2"}
    )
    forth, back = (
        impact_of(plan_of(**a), plan_of(**b), TODAY)
        for a, b in ((INTEL, upgraded), (upgraded, INTEL))
    )
    assert [(p.sources, p.destinations) for p in forth.change.lost] == [(("i1",), ("i2",))]
    assert "older" in forth.change.lost[0].reasons[0]
    assert [(p.sources, p.destinations) for p in back.change.gained] == [(("i1",), ("i2",))]
    assert forth.change.gained == back.change.lost == []
    assert [f.hosts for f in found(forth, "host-undrainable")] == [("i1",)]
    assert "host-undrainable" in {finding.rule for finding in back.resolved}


def test_running_guests_keep_a_richer_cpu_and_cannot_reach_a_poorer_host():
    rich = edited(INTEL, defaults__vcpu_type="Cascadelake-Server-noTSX")
    edits = {"defaults__vcpu_type": "Broadwell-noTSX-IBRS", "hosts__old": host("broadwell")}
    result = impact(rich, **edits)
    (guests,) = result.change.old_guests
    assert (guests.hosts, guests.destinations, guests.closed) == (
        ("i1", "i2"),
        ("i1", "i2"),
        ("old",),
    )
    assert (
        "earlier: [{vcpu_type: [Cascadelake-Server-noTSX]}]"
        in found(result, "guests-keep-cpu")[0].remedy
    )
    listed = impact(rich, **edits, defaults__earlier={"vcpu_type": "Cascadelake-Server-noTSX"})
    assert found(listed, "guests-keep-cpu") == []


@pytest.fixture
def patched(tmp_path):
    """A Cascade Lake whose microcode update has taken md-clear away."""
    paths = []
    for path in CPUS.glob("cascadelake.*"):
        paths.append(str(tmp_path / path.name))
        (tmp_path / path.name).write_text(re.sub(r".*name='md-clear'.*\n", "", path.read_text()))
    return paths


def test_a_patch_that_removes_a_flag_in_use_is_an_error_with_the_safe_order(patched):
    using = edited(BASE, defaults__vcpu_type="host-model")
    result = impact(using, hosts__i1__cpu=patched)
    (finding,) = found(result, "cpu-flag-lost")
    assert (finding.severity, finding.hosts, finding.missing) == ("error", ("i1",), ("md-clear",))
    assert re.search(r"1\. .*-md-clear.*2\. hard-reboot.*3\. patch", finding.remedy)
    assert result.change.restarts == {"nova-compute": [], "libvirt": []}

    # Masking in the same change is too late, and so is patching before the guests have rebooted.
    mask = {"defaults__cpu_extra_flags": ["-md-clear"]}
    assert found(impact(using, hosts__i1__cpu=patched, **mask), "cpu-flag-lost")
    masked = edited(using, **mask, defaults__earlier={"vcpu_type": "host-model"})
    assert found(impact(masked, hosts__i1__cpu=patched), "cpu-flag-lost")
    assert not found(
        impact(masked, hosts__i1__cpu=patched, defaults__earlier=None), "cpu-flag-lost"
    )


def test_a_lost_flag_that_no_guest_has_or_that_is_waived_is_no_error(patched):
    assert found(impact(hosts__i1__cpu=patched), "cpu-flag-lost") == []
    waiver = {"rule": "cpu-flag-lost", "hosts": "i1", "reason": "drained", "expires": TODAY}
    result = impact(
        edited(BASE, defaults__vcpu_type="host-model"), hosts__i1__cpu=patched, waivers=[waiver]
    )
    assert [finding.severity for finding in found(result, "cpu-flag-lost")] == ["info"]


@pytest.mark.parametrize(
    ("edits", "rule", "hosts"),
    [
        ({"pools__epyc__images": {"backend": "raw"}}, "guard-backend", ["a1", "a2"]),
        (
            {"zones": {"by": "pool"}, "hosts__new": host(), "hosts__a1": None, "hosts__a2": None},
            "guard-zone",
            ["i1", "i2"],
        ),
        ({"hosts__i1__service": "i1.example.net"}, "guard-rename", ["i1"]),
        ({"hosts__i1": None}, "guard-remove-host", ["i1"]),
        ({"pools": {}, "defaults__vcpu_type": "host-model"}, "guard-remove-pool", ["a1", "a2"]),
        ({"kubernetes__namespace": "elsewhere"}, "guard-replace", ALL),
        ({"kubernetes__images": {"libvirt": "example.net/libvirt:2"}}, "libvirt-image", ALL),
        ({"libvirt__transport": "tcp-unauthenticated"}, "libvirt-transport-change", ALL),
        ({"openstack_release": "2024.1"}, "release-downgrade", ALL),
        ({"libvirt__certificates": {"cert_manager": {}}}, "certificate-source-change", ALL),
    ],
    ids=str,
)
def test_a_risky_change_is_a_warning(edits, rule, hosts):
    assert [(f.severity, list(f.hosts)) for f in found(impact(**edits), rule)] == [
        ("warning", hosts)
    ]


def test_a_new_release_and_new_images_are_named():
    upgrade = impact(openstack_release="2025.2")
    assert found(upgrade, "release-downgrade") == []
    assert ("OpenStack release", "2025.1", "2025.2") in upgrade.change.others
    assert {"libvirt image", "nova-compute image"} < {each.what for each in upgrade.change.others}
    trial = impact(pools__epyc__nova_compute_image="example.net/nova:2")
    assert trial.change.others == [("nova-compute image of pool epyc", None, "example.net/nova:2")]


def test_an_acknowledgement_covers_only_its_exact_change():
    entry = {"change": "backend", "hosts": ["a1"], "old": "qcow2", "new": "raw", "reason": "empty"}
    exact = impact(pools__epyc__images={"backend": "raw"}, acknowledge=[entry])
    assert [
        (f.hosts, f.message.startswith("acknowledged")) for f in found(exact, "guard-backend")
    ] == [
        (("a2",), False),
        (("a1",), True),
    ]
    other = impact(pools__epyc__images={"backend": "lvm"}, acknowledge=[entry])
    assert [f.hosts for f in found(other, "guard-backend")] == [("a1", "a2")]
    assert found(other, "acknowledgement")


def test_a_host_that_leaves_a_flavors_pool_is_named():
    tied = edited(BASE, flavors={"f": {"pool": "default", "vcpus": 1, "ram_mb": 1}})
    assert [
        f.hosts for f in found(impact(tied, pools__two={"match": {"rack": "2"}}), "guests-tied")
    ] == [("i2",)]


@pytest.mark.parametrize(
    "edits",
    [
        {"pools__epyc__vcpu_type": "Nonesuch"},
        {"pools__epyc__images": {"backend": "ceph"}},
        {"defaults": {"live_migration_interface": None}},
        {"pools__again": {"match": {"vendor": "amd"}}},
    ],
    ids=str,
)
def test_a_fleet_with_errors_still_has_an_impact(edits):
    result = impact(**edits)
    assert result.findings[0].severity == "error"
    assert "a1" in result.change.restarts["nova-compute"]


def test_a_renamed_fleet_is_an_error():
    first = impact_of(plan_of(**BASE), plan_of(**BASE, name="other"), TODAY).findings[0]
    assert (first.rule, first.severity, list(first.hosts)) == ("fleet-renamed", "error", ALL)


def test_changes_that_restart_nothing_are_shown_too():
    old = edited(BASE, flavors__small={"pool": "epyc", "vcpus": 1, "ram_mb": 512})
    new = edited(
        old,
        flavors__small__vcpus=2,
        hosts__i1__maintenance=True,
        pools__epyc__rollout={"max_unavailable": "100%"},
        waivers=[{"rule": "cpu-floor", "hosts": ["a1"], "reason": "r", "expires": "2999-01-01"}],
    )
    impact = impact_of(plan_of(**old), plan_of(**new), TODAY)
    flavor, maintenance, rollout, waiver = impact.change.others
    assert not impact.change.effects
    assert (flavor.old[:7], flavor.new[:7]) == ("1 vCPUs", "2 vCPUs")
    assert maintenance == ("hosts in maintenance", None, "i1")
    assert (rollout.what, "100%" in rollout.new) == ("rollout of pool epyc", True)
    assert waiver == ("waiver of cpu-floor", None, "until 2999-01-01 (r) for a1")
    assert impact_of(plan_of(**new), plan_of(**new), TODAY).change.others == []


@pytest.mark.parametrize(("digits", "warned"), [("aa", False), ("bb", True), ("ab", True)])
def test_pinning_the_image_that_all_hosts_run_brings_no_other_qemu(digits, warned):
    base = edited(INTEL, kubernetes__images__libvirt="libvirt:1")
    for facts, digit in zip(base["hosts"].values(), digits, strict=True):
        facts["images"] = {"libvirt:1": f"sha256:{digit * 64}"}
    result = impact(base, kubernetes__images__libvirt=f"libvirt:1@sha256:{'a' * 64}")
    assert ["--drain" in each.remedy for each in found(result, "libvirt-image")] == [True] * warned


def test_a_new_release_names_the_hosts_that_keep_their_image():
    base = edited(BASE, pools__epyc__nova_compute_image="nova:1")
    (finding,) = found(impact(base, openstack_release="2025.2"), "release-keeps-image")
    assert finding.hosts == ("a1", "a2")


def test_another_ca_for_qemu_parts_the_hosts_until_their_pods_are_replaced():
    (finding,) = found(impact(libvirt__qemu_certificate="node"), "qemu-certificate-change")
    assert list(finding.hosts) == ALL
