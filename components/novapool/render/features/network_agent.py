"""The optional wait for a network agent that something else deploys."""

from novapool.fleet import Fleet
from novapool.plan import PoolPlan
from novapool.render.part import Part, step


def part(fleet: Fleet, pool: PoolPlan) -> Part:
    path = pool.settings.network_agent.wait_for
    return Part(start=[step("network_agent", path=path)] if path else [])
