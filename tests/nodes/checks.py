"""Assertions that both tiers make."""

from lab.nodes.addresses import address
from tests.nodes.wiretap import connections

LIBVIRT_TLS_PORT = 16514
MEGABYTE = 1 << 20


def migrate_over(site, guest, host, interface):
    """Live-migrate, all of it over this interface and under TLS. Returns QEMU's connections."""
    # The boot id is in the guest's memory, so a stream in the clear would show it.
    with connections(site.lab, guest.last.boot) as seen:
        guest.live_migrate(host)

    assert {(c.interface, c.target) for c in seen} == {(interface, address(host, interface))}
    assert [c for c in seen if not c.tls or c.shows_text] == []
    assert any(c.port == LIBVIRT_TLS_PORT for c in seen)
    streams = [c for c in seen if c.port != LIBVIRT_TLS_PORT]
    assert max(c.size for c in streams) > 20 * MEGABYTE
    return streams


def cgroups_of_qemu(site, guest):
    """The lines of /proc/PID/cgroup, as the node sees them."""
    pid = site.run(guest.host, "libvirt", "cat", f"/run/libvirt/qemu/{guest.domain}.pid").strip()
    as_the_node = ("nsenter", "--target=1", "--cgroup")
    return site.run(guest.host, "libvirt", *as_the_node, "cat", f"/proc/{pid}/cgroup").splitlines()
