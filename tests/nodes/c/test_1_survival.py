"""KVM guests outlive their libvirt pod, on cgroup v2."""

from tests.nodes.c.unlike import POOR, RICH, fleet
from tests.nodes.checks import cgroups_of_qemu, migrate_over


def test_a_kvm_guest_outlives_its_libvirt_pod_and_still_migrates(site):
    site.deploy(**fleet())

    with site.guest(POOR) as guest:
        assert "<domain type='kvm'" in site.run(POOR, "libvirt", "virsh", "dumpxml", guest.domain)
        (cgroup,) = cgroups_of_qemu(site, guest)
        assert cgroup.startswith("0::/"), "this node is not on cgroup v2"
        assert "kubepods" not in cgroup

        site.replace_pod(POOR, "libvirt")

        guest.assert_never_restarted()
        site.wait_until_enabled(POOR)
        migrate_over(site, guest, RICH, "eth1")
