"""A guest that AppArmor or SELinux confines can go only to a libvirt with the same driver."""

import pytest

from novapool.plan.migration import migration
from novapool.schedule.routes import verdict
from novapool.snapshot import Profile, domains
from tests.cloud.hosts import domain, virsh
from tests.fleets import findings_of, plan_of
from tests.impact.test_compare import found, impact
from tests.importers.test_discovery import Project
from tests.plan.hardware import kinds, running
from tests.schedule.test_routes import profile


def hosts(**drivers):
    return {name: running() | {"security_driver": driver} for name, driver in drivers.items()}


@pytest.mark.parametrize(
    ("ours", "theirs", "expected"),
    [
        ("apparmor", "none", "blocked"),
        ("selinux", "apparmor", "blocked"),
        ("apparmor", None, "unknown"),
        (None, "none", "unknown"),
        ("apparmor", "apparmor", "clear"),
        ("none", "apparmor", "clear"),
        (None, None, "clear"),
    ],
)
def test_the_verdict_follows_both_hosts_drivers(ours, theirs, expected):
    assert migration(plan_of(hosts(a=ours, b=theirs)), "a", "b").verdict == expected


def test_discover_records_the_driver_and_check_names_the_host_that_cannot_be_drained(tmp_path):
    def using(model):
        models = "".join(f"<secmodel><model>{name}</model></secmodel>" for name in (model, "dac"))
        return virsh().replace("</host>", f"{models}</host>")

    project = Project(tmp_path)
    project.discover({"a": using("apparmor"), "b": using("none")})

    (finding,) = findings_of(project.plan(), "host-undrainable")
    assert (finding.hosts, "AppArmor" in finding.message) == (("a",), True)


@pytest.mark.parametrize(
    ("label", "blockers"),
    [
        ("type='dynamic' model='apparmor'", ["security-driver"]),
        ("type='none' model='apparmor'", []),
        ("type='dynamic' model='dac'", []),
    ],
)
def test_a_drain_goes_by_each_guests_own_label(label, blockers):
    text = domain("1", "Nehalem").replace("</domain>", f"<seclabel {label}/></domain>")
    source = profile()
    unconfined = Profile(source.kind._replace(security_driver="none"), source.machine_types)

    assert kinds(verdict(unconfined, unconfined, domains.parse(text)["1"]).blockers) == blockers


def test_turning_apparmor_off_is_refused_where_it_confines_guests():
    base = {"hosts": hosts(a="apparmor", b="none", c=None)}
    (finding,) = found(impact(base, libvirt__apparmor=False), "apparmor-off")
    assert (finding.severity, finding.hosts) == ("error", ("a",))
