"""The names of aggregates, their metadata keys and traits.

They exist in running clouds and in stack state, so none of them may ever change.
"""

from novapool.plan.model import AggregateKind

FLEET_KEY = "novapool_fleet"
POOL_KEY = "novapool_pool"
GROUP_KEY = "novapool_group"
PODS_KEY = "novapool_pods"
"""On the pools' aggregates of a fleet that deploys no pods."""


def aggregate_name(fleet: str, kind: AggregateKind, subject: str) -> str:
    return f"{fleet}-{kind}-{subject}"


def pool_trait(pool: str) -> str:
    return _trait("POOL", pool)


def group_trait(group: str) -> str:
    return _trait("GROUP", group)


def owner_trait(fleet: str, stack: str) -> str:
    return _trait("OWNER", f"{fleet}-{stack}")


def _trait(kind: str, name: str) -> str:
    return f"CUSTOM_NOVAPOOL_{kind}_{name.upper().replace('-', '_')}"
