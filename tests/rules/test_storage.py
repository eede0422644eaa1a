import time

import pytest

from novapool.rules.storage import storage_identity
from tests.fleets import findings_of, host, plan_of
from tests.plan.hardware import CEPH

ON_CEPH = {"images": {"backend": "ceph", "ceph": CEPH}}
BY_ROOM = {"by": "label", "label": "room"}


def found(pool=None, defaults=ON_CEPH, room="a", **keys):
    """Three Intel hosts, and two of AMD in a pool on local disks."""
    hosts = {f"i{n}": host(room="a") for n in (1, 2, 3)}
    hosts |= {f"r{n}": host("rome", room=room, disk="local") for n in (1, 2)}
    local = {"match": {"disk": "local"}, "images": {"backend": "qcow2"}, **(pool or {})}
    plan = plan_of(hosts, defaults, pools={"local": local}, zones=BY_ROOM, **keys)
    return findings_of(plan, "storage-identity")


def test_hosts_that_share_no_cpu_and_no_model_are_reported_with_what_will_happen():
    (finding,) = found()
    assert (finding.severity, finding.hosts) == ("warning", ("r1", "r2"))
    for words in ("zone a", "The pods refuse a resize", "evacuation from Ceph", "policy pack"):
        assert words in finding.message


def test_isolation_is_said_not_to_help():
    (finding,) = found({"isolated": True})
    assert finding.severity == "warning"
    assert "`isolated` does not stop a resize" in finding.message


def test_pods_of_others_are_not_said_to_refuse():
    (finding,) = found(manage_pods=["r1", "r2", "i1"])
    assert "refuse a resize" not in finding.message
    assert "can replace the guest's disk" in finding.message


def test_across_zones_only_guests_without_a_zone_are_at_risk():
    (finding,) = found(room="b")
    assert (finding.severity, finding.hosts) == ("info", ("r1", "r2"))
    assert "default_schedule_zone" in finding.remedy


@pytest.mark.parametrize(("cell", "reported"), [("one", True), ("two", False), (None, True)])
def test_only_two_named_cells_keep_guests_apart(cell, reported):
    assert bool(found({"cell": cell}, ON_CEPH | {"cell": "one"})) is reported


@pytest.mark.parametrize(
    ("usual", "other", "reported"),
    [
        ({"backend": "local"}, {"backend": "qcow2"}, False),
        ({"backend": "raw"}, {"backend": "qcow2"}, True),
        ({"backend": "qcow2"}, {"backend": "lvm"}, True),
        ({"backend": "lvm"}, {"backend": "lvm", "lvm": {"volume_group": "other"}}, False),
        (ON_CEPH["images"], {"backend": "ceph", "ceph": {"pool": "fast"}}, True),
        (ON_CEPH["images"], {"backend": "ceph", "ceph": {"user": "other"}}, False),
    ],
)
def test_what_counts_as_another_place(usual, other, reported):
    assert bool(found({"images": other}, {"images": usual})) is reported


def test_thousands_of_hosts_give_one_finding_at_once():
    hosts = {f"h{n}": host(None, room=str(n % 41), odd=str(n % 5)) for n in range(5000)}
    pools = {"local": {"match": {"odd": "0"}, "images": {"backend": "raw"}}}
    plan, started = plan_of(hosts, ON_CEPH, pools=pools, zones=BY_ROOM), time.process_time()
    (finding,) = storage_identity(plan)
    assert time.process_time() - started < 0.5
    assert len(finding.hosts) == 1000
    assert len(finding.message + finding.remedy) < 1000
