"""Upgrades under one guest: from the first release's pods to these, then from Nova 33 to 34."""

from unittest import mock

import pytest

from lab.nodes import image, message_bus
from lab.nodes.addresses import NODES
from lab.project import first_release
from tests.nodes.checks import NOVA_UID, QEMU_UID, carrying_on, migrate_over, qemu_uid
from tests.nodes.deployment import site_on
from tests.nodes.volume import volume

pytestmark = pytest.mark.slow

# What the first release needed on this bus.
QUEUES = {key: value for key, value in message_bus.QUEUES.items() if key != "rabbit_quorum_queue"}
BY_HAND = {
    "control_plane": {"message_bus": {"quorum_queues": True}},
    "defaults": {"nova_conf": {"oslo_messaging_rabbit": QUEUES}},
}
NOVA_33 = {
    "openstack_release": "2026.1",
    "kubernetes": {"images": {"nova_compute": image.NOVA_COMPUTE_PREVIOUS}},
}


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    """A lab of its own: Nova 33 refuses to start in a cell that has had only Nova 34."""
    with site_on("b", tmp_path_factory) as site:
        yield site


def versions(site):
    ask = ("python3", "-c", "import importlib.metadata as m; print(m.version('nova'))")
    return {site.run(node, "nova-compute", *ask).partition(".")[0] for node in NODES}


def libvirt_pods(site):
    return {pods["libvirt"] for pods in site.live.pods().values()}


def test_a_guest_outlives_the_upgrades_of_novapool_and_of_nova(site, tmp_path):
    for node in NODES:
        site.on(node, "ovs-vsctl set-manager ptcp:6640:127.0.0.1")
    with mock.patch.dict(site.environment, PYTHONPATH=str(first_release(tmp_path))):
        site.deploy(**BY_HAND, **NOVA_33)
    assert versions(site) == {"33"}

    with (
        volume(site.lab) as disk,
        site.guest("node-1", port=True, volume=disk) as guest,
        carrying_on(guest) as check,
    ):
        assert qemu_uid(site, guest) == NOVA_UID
        kept = site.live.daemon_sets(), site.live.raw_aggregates(), libvirt_pods(site)

        site.up()

        assert (site.live.daemon_sets(), site.live.raw_aggregates(), libvirt_pods(site)) == kept
        assert site.changes() == []
        check()
        refusal = site.novapool("rollout", "--drain", site.fleet_file)
        assert refusal.returncode == 1
        assert (libvirt_pods(site), guest.migrations()) == (kept[2], [])

        assert sorted(site.report("rollout")["done"]) == list(NODES)

        check()
        assert guest.id in site.novapool("status", site.fleet_file).stdout
        for node in NODES:
            site.wait_until_enabled(node)
        migrate_over(site, guest, "node-2", "eth1")
        assert qemu_uid(site, guest) == QEMU_UID
        assert guest.id not in site.novapool("status", site.fleet_file).stdout
        check()

        for node in NODES:
            site.on(node, "ovs-vsctl del-manager")
        before = libvirt_pods(site)
        site.deploy()

        assert (versions(site), libvirt_pods(site)) == ({"34"}, before)
        check()
        migrate_over(site, guest, "node-1", "eth1")
