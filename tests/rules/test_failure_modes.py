"""Failures that operators have reported, each as the smallest fleet that has it."""

import pytest
import yaml

from novapool.fleet import FleetError
from novapool.plan.migration import migration
from tests.fleets import findings_of, host, plan_of
from tests.plan.hardware import kinds, running, without


def offered(finding):
    """The settings in a finding's remedy."""
    return yaml.safe_load(finding.remedy.split("\n", 1)[1])


def test_f01_ice_lake_lacks_the_mpx_of_cascade_lake():
    hosts = {"old": running("cascadelake", libvirt="9.0.0"), "new": running(libvirt="9.0.0")}
    model = "Cascadelake-Server-noTSX"
    (finding,) = findings_of(plan_of(hosts, {"vcpu_type": model}), "cpu-startup")
    assert (finding.severity, finding.hosts, finding.missing) == ("error", ("new",), ("mpx",))
    assert offered(finding) == {"vcpu_type": model, "cpu_extra_flags": ["-mpx"]}

    mended = plan_of(hosts, offered(finding) | {"earlier": {"vcpu_type": model}})
    assert not findings_of(mended, "cpu-startup")
    (stranded,) = findings_of(mended, "host-undrainable")
    assert (stranded.hosts, stranded.missing) == (("old",), ("mpx",))


def test_f02_a_newer_host_without_tsx_is_refused_by_a_skylake_cluster():
    hosts = {"old": host("skylake"), "new": host("sapphirerapids")}
    plan = plan_of(hosts, {"vcpu_type": "Skylake-Server"})
    (finding,) = findings_of(plan, "cpu-startup")
    assert (finding.hosts, finding.missing) == (("new",), ("hle", "rtm"))
    assert not findings_of(plan_of(hosts, offered(finding)), "cpu-startup")
    assert plan.hosts["new"].group == "intel-6-143-8"


def test_f05_guests_of_a_patched_host_cannot_go_back(tmp_path):
    hosts = {"patched": host("broadwell"), "unpatched": without(tmp_path, "broadwell", "ssbd")}
    plan = plan_of(hosts)
    assert migration(plan, "unpatched", "patched").verdict == "clear"
    assert migration(plan, "patched", "unpatched").blockers[0].missing == ("ssbd",)
    (finding,) = findings_of(plan, "migration-one-way")
    assert (finding.severity, finding.missing) == ("warning", ("ssbd",))
    assert "on patched (Broadwell) cannot move to unpatched" in finding.message

    too_early = plan_of(hosts, {"vcpu_type": "Broadwell-IBRS", "cpu_extra_flags": ["ssbd"]})
    assert [each.hosts for each in findings_of(too_early, "cpu-startup")] == [("unpatched",)]


def test_f06_nova_refuses_a_newer_host_that_does_not_show_monitor(tmp_path):
    # Nova 26 compares the two hosts' own CPUs, as the reporter's release did.
    hosts = {"old": host("broadwell"), "new": without(tmp_path, "skylake", "monitor")}
    plan = plan_of(hosts, {"skip_cpu_compare_on_dest": False}, openstack_release="zed")
    (blocker,) = migration(plan, "old", "new").blockers
    assert (blocker.kind, blocker.missing) == ("nova-precheck", ("monitor",))
    assert any("old" in each.hosts for each in findings_of(plan, "host-undrainable"))
    assert migration(plan_of(hosts, openstack_release="zed"), "old", "new").verdict == "clear"


def test_f07_nova_refuses_identical_hosts_unless_told_to_skip_its_check():
    hosts = {"a": host(), "b": host()}
    checked = plan_of(hosts, {"skip_cpu_compare_on_dest": False})
    assert kinds(migration(checked, "a", "b").blockers) == ["nova-precheck"]
    (finding,) = findings_of(checked, "host-undrainable")
    assert finding.hosts == ("a", "b")
    assert "skip_cpu_compare_on_dest: true" in finding.remedy
    named = {"skip_cpu_compare_on_dest": False, "vcpu_type": "Broadwell-noTSX-IBRS"}
    for settings in ({}, named):
        assert migration(plan_of(hosts, settings), "a", "b").verdict == "clear"


@pytest.mark.parametrize(
    ("destination", "hazard"),
    [
        (running("broadwell", kernel="5.15.0-30"), "pkru-leak"),
        (running("skylake", kernel="6.2.16"), "pkru-kernel-skew"),
    ],
)
def test_f09_pkru_state_leaks_although_the_flags_fit(destination, hazard):
    hosts = {"a": running("skylake", kernel="5.15.0-30"), "b": destination}
    plan = plan_of(hosts, {"vcpu_type": "Broadwell-noTSX-IBRS"})
    found = migration(plan, "a", "b")
    assert found.verdict == "clear"
    assert hazard in kinds(found.notes)
    (finding,) = findings_of(plan, "migration-hazard")
    assert (finding.severity, finding.hosts) == ("warning", ("a", "b"))
    assert "ad856280ddea" in finding.message
    assert len(findings_of(plan, "kernel-skew")) == (hazard == "pkru-kernel-skew")


def test_f12_a_model_cannot_go_with_host_model():
    with pytest.raises(FleetError, match="host-model stands alone"):
        plan_of({"a": host()}, {"vcpu_type": ["host-model", "Westmere"]})
    pools = {"p": {"match": {"pool": "p"}, "vcpu_type": "host-model"}}
    plan = plan_of({"a": host(pool="p")}, {"vcpu_type": "Westmere"}, pools=pools)
    assert plan.pools["p"].guest.models == ()
    assert not findings_of(plan, "cpu-startup")


def test_f12_a_listed_model_that_the_host_cannot_run_or_that_is_misspelt(tmp_path):
    epyc = {"a": without(tmp_path, "rome", "spec-ctrl")}
    settings = {"vcpu_type": ["EPYC-IBPB", "SandyBridge-IBRS"]}
    (unusable,) = findings_of(plan_of(epyc, settings, openstack_release="zed"), "cpu-startup")
    assert "SandyBridge-IBRS" in unusable.message
    assert "spec-ctrl" in unusable.missing
    (misspelt,) = findings_of(plan_of(epyc, {"vcpu_type": "EPYC-Rom"}), "cpu-startup")
    assert "did you mean EPYC-Rome" in misspelt.message


def test_f13_running_guests_keep_the_cpu_of_an_earlier_setting():
    hosts = {"old": host("broadwell"), "new": host("icelake")}
    lowered = {"vcpu_type": "SandyBridge"}
    assert not findings_of(plan_of(hosts, lowered), "host-undrainable")
    plan = plan_of(hosts, lowered | {"earlier": {"vcpu_type": "host-model"}})
    (blocker,) = migration(plan, "new", "old").blockers
    assert "earlier setting host-model" in blocker.message
    (finding,) = [each for each in findings_of(plan, "host-undrainable") if "new" in each.hosts]
    assert "Hard-reboot" in finding.remedy


@pytest.mark.parametrize("model", ["qemu64", "kvm64"])
@pytest.mark.parametrize("cpu", ["icelake", None])
def test_f14_the_most_portable_model_boots_no_rhel_9(model, cpu):
    plan = plan_of({"a": host(cpu)}, {"vcpu_type": model})
    (level,) = findings_of(plan, "cpu-level")
    (exposed,) = findings_of(plan, "cpu-mitigations")
    assert (level.severity, exposed.severity) == ("warning", "warning")
    assert "x86-64-v1" in level.message
    assert "Spectre v2" in exposed.message
