"""The `lvm` backend, on the volume group that each machine has."""

from xml.etree import ElementTree

from lab.nodes.project import FLEET_FILE
from tests.nodes.c.unlike import POOR, RICH, ask, fleet

LVM = {"images": {"backend": "lvm", "lvm": {"volume_group": "nova-vol"}}}


def volumes(site):
    return site.run(POOR, "libvirt", "lvs", "--noheadings", "-o", "lv_path", "nova-vol").split()


def test_a_guest_boots_from_a_logical_volume_and_cannot_live_migrate(site):
    site.deploy(**fleet(LVM, LVM))

    with site.guest(POOR) as guest:
        domain = site.run(POOR, "libvirt", "virsh", "dumpxml", guest.domain)
        (source,) = ElementTree.fromstring(domain).findall("devices/disk/source")
        assert [source.get("dev")] == volumes(site) == [f"/dev/nova-vol/{guest.id}_disk"]
        guest.assert_never_restarted()

        blockers = ask(site, "why", FLEET_FILE, POOR, RICH)["blockers"]
        assert [each["kind"] for each in blockers] == ["storage"]
        assert not guest.try_live_migration(RICH)

    assert volumes(site) == []
