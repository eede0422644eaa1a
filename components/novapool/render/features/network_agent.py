"""The way to Open vSwitch, and the optional wait for an agent. Something else deploys both."""

import re

from novapool.fleet import Fleet
from novapool.fleet.raw_conf import section_of
from novapool.plan import PoolPlan
from novapool.render.part import Part, step
from novapool.render.workload import python_modules

_PLAIN = re.compile(r"unix:/[^,]+|tcp:[^,]+:[0-9]{1,5}")


def part(fleet: Fleet, pool: PoolPlan) -> Part:
    agent, raw = pool.settings.network_agent, section_of(pool.settings.nova_conf, "os_vif_ovs")
    wait = [step("network_agent", path=agent.wait_for)] if agent.wait_for else []
    stated = None if agent.ovsdb else raw.get("ovsdb_connection")
    # The pod cannot try TLS or a list of endpoints, and `vsctl` does not connect as Nova's user.
    untried = stated and (
        not _PLAIN.fullmatch(str(stated)) or raw.get("ovsdb_interface") == "vsctl"
    )
    if agent.ovsdb == "none" or untried:
        return Part(start=wait)
    switch = step(
        "switch", endpoint=agent.ovsdb or stated, raw=bool(stated), isolate="isolate_vif" not in raw
    )
    return Part(
        files=python_modules(["switch_relay"]),
        start=[*wait, switch],
        ready=[step("switch_probe", probe="ready")],
        alive=[step("switch_probe", probe="alive")],
    )
