"""`discover`, `status` and `rollout` on real libvirt pods, with a real guest."""

import os
import signal

import pytest
import yaml

from lab.nodes.image import LIBVIRT_NEXT
from novapool.fleet import load_fleet
from tests.nodes.patience import eventually

NODES = ["node-1", "node-2"]


def hosts_under(found, rule):
    return [host for each in found["findings"] if each["rule"] == rule for host in each["hosts"]]


def test_discover_writes_what_libvirt_says(site, tmp_path):
    site.deploy()
    hosts = tmp_path / "hosts.yaml"

    found = site.report("discover", "--output", hosts, "--cpu-map")

    assert found["sources"] == dict.fromkeys(NODES, "libvirt")
    (cpu_map,) = found["cpu_maps"].values()
    site.declare(hosts=str(hosts), cpu_map=cpu_map)
    fleet = load_fleet(site.fleet_file)
    versions = fleet.hosts["node-1"].versions
    said = site.run("node-1", "libvirt", "virsh", "version")
    assert f"libvirt {versions.libvirt}\n" in said
    assert f"QEMU {versions.qemu}\n" in said
    assert versions.kernel == os.uname().release
    assert f"<model>{fleet.cpus['node-1'].reported_model}</model>" in site.run(
        "node-1", "libvirt", "virsh", "capabilities"
    )
    assert fleet.catalogues.definition("Nehalem")
    # The nodes are one machine, so they share their description.
    written = yaml.safe_load(hosts.read_text())
    assert written["node-1"] == written["node-2"]

    site.declare(hosts=str(hosts), cpu_map=cpu_map, defaults={"vcpu_type": "Nehalem"})
    with site.guest("node-1") as guest:
        status = site.report("status")
    assert status["stale"] == {}
    assert [each["server"] for each in status["older_guests"]] == [guest.id]


@pytest.mark.slow
def test_a_guest_outlives_a_draining_rollout_that_is_killed_and_resumed(site):
    site.deploy()

    with site.guest("node-1") as guest:
        site.deploy(kubernetes={"images": {"libvirt": LIBVIRT_NEXT}})

        first = site.start("rollout", "--drain", site.fleet_file, program=("novapool",))
        try:
            eventually(lambda: first.poll() is not None or guest.migrations(), "the migration")
            assert first.poll() is None, first.communicate()[0]
        finally:
            if first.poll() is None:
                os.killpg(first.pid, signal.SIGKILL)
                first.communicate()

        status = site.report("status")
        assert status["outdated"]["libvirt"] == ["node-1"]
        assert hosts_under(status, "rollout-unfinished") == ["node-1"]
        assert status["older_guests"] == []

        assert site.report("rollout", "--drain")["done"] == ["node-1"]

        assert guest.host == "node-2"
        assert [each["status"] for each in guest.migrations()] == ["completed"]
        guest.assert_never_restarted()
        assert images(site) == [LIBVIRT_NEXT] * 2
        for node in NODES:
            site.wait_until_enabled(node)

        # Back to the first image, with the guest left where it is.
        site.deploy()
        assert site.report("rollout")["waves"] == [["node-1"], ["node-2"]]
        assert LIBVIRT_NEXT not in images(site)
        guest.assert_never_restarted()

        assert site.report("drain", "node-2")["moves"][0]["destination"] == "node-1"
        assert site.report("drain", "node-2", "--undo")["service"] == "enabled"
        guest.assert_never_restarted()


def images(site):
    return [site.pods(node, "libvirt")[0]["spec"]["containers"][0]["image"] for node in NODES]


@pytest.mark.slow
def test_status_names_a_guest_that_runs_from_an_earlier_image(site):
    def named():
        return hosts_under(site.report("status"), "guest-image-older")

    site.deploy(kubernetes={"images": {"libvirt": LIBVIRT_NEXT}})
    site.report("rollout")
    with site.guest("node-1") as guest:
        site.replace_pod("node-1", "libvirt")
        assert named() == []

        site.deploy()
        site.report("rollout")
        assert named() == ["node-1"]

        guest.live_migrate("node-2")
        assert named() == []
