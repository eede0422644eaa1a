"""The `ceph` backend, on a real cluster."""

from xml.etree import ElementTree

import pytest

from lab.nodes import ceph
from tests.nodes.checks import migrate_over

pytestmark = pytest.mark.slow


def test_a_guest_boots_from_ceph_and_migrates_without_its_disk(site):
    site.deploy(defaults={"images": ceph.IMAGES})

    with site.guest("node-1") as guest:
        domain = site.run("node-1", "libvirt", "virsh", "dumpxml", guest.domain)
        (source,) = ElementTree.fromstring(domain).findall("devices/disk/source")
        assert (source.get("protocol"), source.get("name")) == ("rbd", f"vms/{guest.id}_disk")

        # The successor must find the Ceph secret that was given to this pod.
        site.replace_pod("node-2", "libvirt")
        site.wait_until_enabled("node-2")
        for host in ("node-2", "node-1"):
            assert len(migrate_over(site, guest, host, "eth1")) == 1, "only the memory moves"
