"""What a drain says, and when it calls a host empty."""

from dataclasses import replace

import pytest

from novapool.cloud.nova import MigrationRecord
from tests.cloud.site import Cloud

RESET = "`openstack server set --state active 1`"


@pytest.fixture
def cloud():
    return Cloud()


@pytest.mark.parametrize(("ending", "status"), [("error", "ERROR"), ("failed", "ACTIVE")])
def test_after_libvirts_refusal_it_says_that_the_guest_runs_on(cloud, ending, status):
    """Nova 34 rolls back first, and marks the server a moment later."""
    cloud.live_migrate = lambda *_: cloud.end_migration(ending, "b", qemu_on="a", status=status)

    (finding,) = cloud.drain().findings

    assert finding.rule == "migration-failed"
    assert "libvirt still runs it on a" in finding.message
    assert RESET in finding.remedy


@pytest.mark.parametrize("seen", [{"a": [], "b": ["1"]}, {"a": ["1"], "b": ["1"]}, {"a": ["1"]}])
def test_no_reset_is_advised_for_a_guest_that_may_run_elsewhere(cloud, seen):
    def fail_late(*_):
        cloud.end_migration("error", "b", qemu_on="b", status="ERROR")
        cloud.domains = lambda hosts: (seen, {})

    cloud.live_migrate = fail_late

    (finding,) = cloud.drain().findings

    assert "still runs" not in finding.message
    assert RESET not in finding.remedy
    assert "`virsh list` on a and b" in finding.remedy


def test_the_next_drain_names_the_way_out_of_the_error(cloud):
    cloud.web = replace(cloud.web, status="ERROR")

    (finding,) = cloud.drain().findings

    assert finding.rule == "server-immovable"
    assert "--state active" in finding.remedy


def test_an_earlier_migrations_ending_is_not_taken_for_this_ones(cloud):
    cloud.record = MigrationRecord(1, "completed", "a")
    cloud.live_migrate = lambda *_: setattr(cloud, "web", replace(cloud.web, status="ERROR"))

    assert "ended as error" in cloud.drain().findings[0].message


def test_a_server_that_its_owner_stops_on_arrival_has_moved(cloud):
    cloud.live_migrate = lambda *_: cloud.end_migration(
        "completed", "b", qemu_on=None, host="b", status="SHUTOFF"
    )

    run = cloud.drain()

    assert (run.findings, [each.destination for each in run.moves]) == ([], ["b"])


def test_a_guest_that_arrives_during_the_last_look_is_moved_too(cloud):
    cloud.web, cloud.qemu_on = replace(cloud.web, host="b", task="migrating"), "b"
    read = cloud.domains

    def read_while_it_arrives(hosts):
        found = read(hosts)
        if cloud.web.task and not cloud.services["a"].enabled:
            cloud.end_migration("completed", "a", qemu_on="a", host="a")
        return found

    cloud.domains = read_while_it_arrives

    assert cloud.drain().findings == []
    assert cloud.qemu_on == "b"


def test_a_host_that_runs_a_guest_unknown_to_nova_is_not_drained(cloud):
    cloud.web = replace(cloud.web, host="b", status="ERROR")

    run = cloud.drain()

    assert (run.failed.is_set(), cloud.services["a"].enabled) == (True, True)
    assert {each.rule for each in run.findings} == {"guest-unlisted", "host-not-empty"}
    assert not cloud.drain(accepted=["guest-unlisted"]).failed.is_set()


def test_a_guest_on_its_way_in_is_no_stray(cloud):
    cloud.web = replace(cloud.web, host="b", task="migrating")
    assert cloud.occupancy(["a"]).hosts["a"].strays == ()


def test_a_task_that_no_nova_compute_will_end_stops_the_drain(cloud):
    cloud.web = replace(cloud.web, status="SHUTOFF", running=False, task="powering-on")
    cloud.qemu_on, cloud.services["a"] = None, replace(cloud.services["a"], up=False)
    cloud.pods["nova-compute"] = replace(cloud.pods["nova-compute"], problem="Error")
    assert [each.rule for each in cloud.drain(stopped=True).findings] == ["host-busy"]
