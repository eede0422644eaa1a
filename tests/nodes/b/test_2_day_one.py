"""The main job, on an ordinary cloud and with no option set for it."""

from xml.etree import ElementTree

from lab.nodes.addresses import NODES
from tests.nodes.checks import carrying_on, migrate_over
from tests.nodes.volume import volume


def test_a_guest_with_a_port_and_a_volume_carries_on_through_migrations_and_new_pods(site):
    site.deploy()

    with (
        volume(site.lab) as disk,
        site.guest("node-1", port=True, volume=disk) as guest,
        carrying_on(guest) as check,
    ):
        domain = site.run("node-1", "libvirt", "virsh", "dumpxml", guest.domain)
        sources = ElementTree.fromstring(domain).findall("devices/disk/source[@protocol='rbd']")
        assert [each.get("name") for each in sources] == [f"volumes/volume-{disk}"]
        assert len(guest.last.disks) == 2
        (port,) = site.live.cloud.network.ports(device_id=guest.id)
        assert (port.status, port.binding_vif_type) == ("ACTIVE", "ovs")

        streams = migrate_over(site, guest, "node-2", "eth1")
        assert len(streams) == 2, "one for the memory and one for the local disk"
        check()

        for component in ("libvirt", "nova-compute"):
            site.replace_pod("node-2", component)
            check()

        site.wait_until_enabled("node-2")
        migrate_over(site, guest, "node-1", "eth1")

    for node in NODES:
        assert site.on(node, "ovs-vsctl get-manager") == "", "the switch has no further door"
