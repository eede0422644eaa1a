"""Assertions that both tiers make."""

import itertools
from contextlib import contextmanager

from lab.nodes.addresses import address
from tests.nodes.wiretap import connections

LIBVIRT_TLS_PORT = 16514
MEGABYTE = 1 << 20
QEMU_UID, NOVA_UID = 42427, 42436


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


def qemu_pid(site, guest):
    return site.on(guest.host, f"cat /run/libvirt/qemu/{guest.domain}.pid").strip()


def qemu_uid(site, guest):
    return int(site.on(guest.host, f"stat -c %u /proc/{qemu_pid(site, guest)}"))


def cgroups_of_qemu(site, guest):
    return site.on(guest.host, f"cat /proc/{qemu_pid(site, guest)}/cgroup").splitlines()


@contextmanager
def carrying_on(guest):
    """Yields a check that the guest, one TCP connection to it and its disks' writes all go on."""
    with guest.shell() as shell:
        shell.run("calls=0")
        calls = itertools.count(1)

        def check():
            assert int(shell.run("calls=$((calls + 1)); echo $calls")) == next(calls)
            guest.assert_never_restarted()

        yield check
        check()
