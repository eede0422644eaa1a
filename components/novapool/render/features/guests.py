"""What guests get unless the pool says otherwise, where Nova's own default serves them badly."""

from novapool.fleet import Fleet
from novapool.node.layout import SWTPM_ID, SWTPM_USER
from novapool.plan import PoolPlan
from novapool.render.ini import Value
from novapool.render.part import Part, step


def part(fleet: Fleet, pool: PoolPlan) -> Part:
    settings, vtpm = pool.settings, pool.settings.vtpm
    # With none, a q35 guest has room for one more volume or port.
    libvirt: dict[str, Value] = {"num_pcie_ports": 16}
    if vtpm.enabled:
        stated = {"swtpm_user": vtpm.user, "swtpm_group": vtpm.group}
        libvirt |= {name: SWTPM_USER for name, value in stated.items() if not value}
    unstated = settings.host_boot.resume_guests is None
    return Part(
        options={
            "DEFAULT": {"resume_guests_state_on_host_boot": True} if unstated else {},
            "libvirt": libvirt,
        },
        start=[step("account", name=SWTPM_USER, number=SWTPM_ID)] if vtpm.enabled else [],
    )
