"""nova-compute as a process: its state on the node and its privileged helper."""

from novapool.fleet import Fleet
from novapool.node import layout
from novapool.plan import PoolPlan
from novapool.render.part import Part, step


def part(fleet: Fleet, pool: PoolPlan) -> Part:
    return Part(
        options={
            "DEFAULT": {"state_path": layout.STATE},
            "oslo_concurrency": {"lock_path": f"{layout.STATE}/locks"},
            # Speak the RPC version of the oldest compute host while a release rolls out.
            "upgrade_levels": {"compute": "auto"},
            # Plain sudo starts privsep. Images differ in whether they configure rootwrap.
            "workarounds": {"disable_rootwrap": True},
        },
        start=[step("state"), step("privsep")],
    )
