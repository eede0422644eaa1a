"""A node with systemd that lacks systemd-machined, as Ubuntu's servers do by default."""

from tests.nodes.c.unlike import POOR, fleet
from tests.nodes.checks import cgroups_of_qemu

SERVICE = "/usr/share/dbus-1/system-services/org.freedesktop.machine1.service"


def test_a_guest_outlives_its_libvirt_pod_and_a_reload_of_systemd(site):
    site.deploy(**fleet())
    site.on(POOR, f"mv {SERVICE} /root && systemctl stop systemd-machined && systemctl reload dbus")
    try:
        site.replace_pod(POOR, "libvirt")
        assert "install the package systemd-container" in site.log(POOR, "libvirt")
        site.wait_until_enabled(POOR)

        with site.guest(POOR) as guest:
            (cgroup,) = cgroups_of_qemu(site, guest)
            assert cgroup.startswith("0::/machine/")

            site.on(POOR, "systemctl daemon-reload")
            site.replace_pod(POOR, "libvirt")

            guest.assert_never_restarted()
            site.wait_until_enabled(POOR)
    finally:
        site.on(POOR, f"mv /root/{SERVICE.rpartition('/')[2]} {SERVICE} && systemctl reload dbus")
