"""Guests outlive their pods, on cgroup v1."""

import pytest

from tests.nodes.checks import cgroups_of_qemu, migrate_over
from tests.nodes.patience import eventually


def test_a_guest_outlives_its_libvirt_pod_being_killed_and_still_migrates(site):
    site.deploy()

    with site.guest("node-1") as guest:
        cgroups = cgroups_of_qemu(site, guest)
        assert any(":pids:" in line for line in cgroups), "this node is not on cgroup v1"
        assert [line for line in cgroups if "kubepods" in line] == []

        site.replace_pod("node-1", "libvirt", "--force", "--grace-period=0")

        guest.assert_never_restarted()
        site.wait_until_enabled("node-1")
        migrate_over(site, guest, "node-2", "eth1")


@pytest.mark.slow
def test_a_guest_outlives_a_change_to_nova_conf(site):
    site.deploy()

    with site.guest("node-1") as guest:
        before = site.live.pods()

        site.deploy(defaults={"machine_type": "q35"})

        for node, pods in site.live.pods().items():
            assert pods["libvirt"] == before[node]["libvirt"]
            assert pods["nova-compute-default"] != before[node]["nova-compute-default"]
        guest.assert_never_restarted()
        guest.live_migrate("node-2")
        with site.guest("node-1") as newer:
            assert "pc-q35" in site.run("node-1", "libvirt", "virsh", "dumpxml", newer.domain)


@pytest.mark.slow
def test_a_guest_outlives_its_hosts_move_to_a_pool_with_another_interface(site):
    pools = {"fast": {"match": {"network": "fast"}, "live_migration_interface": "eth2"}}
    site.deploy(pools=pools)

    with site.guest("node-1") as guest:
        before = site.live.pods()

        site.deploy(pools=pools, hosts={"node-1": {"labels": {"network": "fast"}}})

        after = site.live.pods()
        assert sorted(after["node-1"]) == ["libvirt", "nova-compute-fast"]
        assert after["node-1"]["libvirt"] == before["node-1"]["libvirt"]
        assert after["node-2"] == before["node-2"]
        aggregates = site.live.aggregates()
        assert (aggregates["pool-fast"], aggregates["pool-default"]) == (["node-1"], ["node-2"])
        guest.assert_never_restarted()
        # The destination's interface carries a migration.
        migrate_over(site, guest, "node-2", "eth1")
        migrate_over(site, guest, "node-1", "eth2")


@pytest.mark.slow
def test_an_up_that_begins_during_a_migration_waits_for_it(site):
    site.deploy()

    with site.guest("node-1") as guest:

        def limit_speed(mebibytes):
            site.run("node-1", "libvirt", "virsh", "migrate-setspeed", guest.domain, mebibytes)

        before = site.live.pods()
        limit_speed("1")
        assert guest.act({"os-migrateLive": {"host": "node-2", "block_migration": "auto"}}).ok
        eventually(lambda: any(m["status"] == "running" for m in guest.migrations()), "it to run")
        site.declare(defaults={"nova_conf": {"DEFAULT": {"rpc_response_timeout": 99}}})
        running = site.start("up", "--yes", "--skip-preview")
        assert any("waiting, because a migration is in flight" in line for line in running.stdout)
        assert (guest.migrations()[-1]["status"], site.live.pods()) == ("running", before)

        limit_speed("1000")
        site.finish(running)

        assert (guest.migrations()[-1]["status"], guest.host) == ("completed", "node-2")
        guest.assert_never_restarted()
        assert all(pods != before[node] for node, pods in site.live.pods().items())
