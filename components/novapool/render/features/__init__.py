"""The features of a nova-compute pod. Each is a function from a pool to the Part that it adds."""

from collections.abc import Callable

from novapool.fleet import Fleet
from novapool.plan import PoolPlan
from novapool.render.features import (
    apis,
    ceph,
    certificate,
    cpu,
    hypervisor,
    identity,
    images,
    message_bus,
    migration,
    network_agent,
    optional,
    service,
    ssh,
    volumes,
)
from novapool.render.part import Part

# Steps run in this order: Ceph's need libvirt, which the hypervisor's wait for.
FEATURES: tuple[Callable[[Fleet, PoolPlan], Part], ...] = (
    service.part,
    identity.part,
    hypervisor.part,
    cpu.part,
    migration.part,
    certificate.part,
    ssh.part,
    images.part,
    ceph.part,
    volumes.part,
    message_bus.part,
    apis.part,
    network_agent.part,
    optional.part,
)
