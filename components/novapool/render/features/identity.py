"""The host's name, UUID and traits, which the pod reads from its Node."""

from novapool.fleet import Fleet
from novapool.node import layout
from novapool.plan import PoolPlan
from novapool.render.part import Part, step


def part(fleet: Fleet, pool: PoolPlan) -> Part:
    api_server = fleet.spec.kubernetes.api_server
    return Part(
        options={"compute": {"provider_config_location": layout.PROVIDERS}},
        prepare=[step("identity", pool_trait=pool.trait, api_server=api_server)],
        start=[step("compute_id")],
    )
