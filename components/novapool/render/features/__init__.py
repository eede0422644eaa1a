"""The features of a nova-compute pod. Each is a function from a pool to the Part that it adds."""

from collections.abc import Callable

from novapool.fleet import Fleet
from novapool.plan import PoolPlan
from novapool.render.features import (
    apis,
    backend,
    ceph,
    certificate,
    cpu,
    guests,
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

# Steps run in this order: Ceph's need libvirt, which the hypervisor's wait for, and the backend's
# need Ceph's keys.
FEATURES: tuple[Callable[[Fleet, PoolPlan], Part], ...] = (
    service.part,
    identity.part,
    hypervisor.part,
    cpu.part,
    guests.part,
    migration.part,
    certificate.part,
    ssh.part,
    images.part,
    ceph.part,
    backend.part,
    volumes.part,
    message_bus.part,
    apis.part,
    network_agent.part,
    optional.part,
)
