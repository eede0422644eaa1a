"""The `ceph` backend on a real cluster, alone and beside another."""

from xml.etree import ElementTree

import pytest

from lab.nodes import ceph
from lab.nodes.addresses import NODES
from tests.nodes.checks import migrate_over
from tests.nodes.patience import eventually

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


MIXED = {
    "pools": {"ceph": {"match": {"disks": "ceph"}, "images": ceph.IMAGES}},
    "hosts": {"node-2": {"labels": {"disks": "ceph"}}},
}


@pytest.mark.parametrize("source", NODES)
def test_a_cold_migration_to_another_backend_is_refused_while_the_guest_runs(site, source):
    site.deploy(**MIXED)

    with site.guest(source) as guest:
        assert guest.act({"migrate": None}).ok
        eventually(lambda: guest.server["OS-EXT-STS:task_state"] is None, "the refusal")

        assert (guest.host, [each["status"] for each in guest.migrations()]) == (source, ["error"])
        guest.assert_never_restarted()
        assert "so it would lose them" in site.log(source, "nova-compute")


def test_nova_does_not_start_over_a_guest_of_another_backend(site):
    site.deploy(**MIXED)

    def refusal():
        pods = site.pods("node-1", "nova-compute")
        statuses = [each for pod in pods for each in pod["status"].get("containerStatuses", ())]
        return "".join(s["lastState"].get("terminated", {}).get("message", "") for s in statuses)

    with site.guest("node-1") as guest:
        # As in a hand-over, in which `up` cannot know what backend the host had.
        site.live.kubectl("label", "--overwrite", "node", "node-1", "pool.novapool/nodes=ceph")
        try:
            assert f"have theirs in qcow2 ({guest.id})" in eventually(refusal, "the pod to refuse")
        finally:
            site.live.kubectl("label", "--overwrite", "node/node-1", "pool.novapool/nodes=default")
            site.up()
        guest.assert_never_restarted()
