"""The address and the transport over which guests migrate."""

from novapool.fleet import Fleet
from novapool.plan import PoolPlan
from novapool.render.part import Part, address_step


def part(fleet: Fleet, pool: PoolPlan) -> Part:
    tls = fleet.spec.libvirt.transport == "tls"
    inbound = ["live_migration_inbound_addr"]
    if fleet.release.nova >= 29:  # Before that, cold migration uses my_ip.
        inbound.append("migration_inbound_addr")
    resolve = address_step(
        pool.settings,
        "live_migration_interface",
        pool.settings.live_migration_interface,
        {"DEFAULT": ["my_ip"], "libvirt": inbound},
    )
    return Part(
        options={
            "libvirt": {
                "live_migration_scheme": "tls" if tls else "tcp",
                # The scheme covers libvirt's own connection; this covers memory and disks.
                "live_migration_with_native_tls": tls,
            }
        },
        prepare=[resolve],
    )
