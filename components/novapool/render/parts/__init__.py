"""The parts of a nova-compute pod. Each is a function from a pool to the Part that it adds."""

from collections.abc import Callable

from novapool.fleet import Fleet
from novapool.plan import PoolPlan
from novapool.render.parts import network, service, storage
from novapool.render.parts.part import Part

# Steps run in this order. Ceph's steps need libvirt, which the hypervisor's steps wait for, and the
# check of the backend needs Ceph's keys.
PARTS: tuple[Callable[[Fleet, PoolPlan], Part], ...] = (
    service.service,
    service.identity,
    service.hypervisor,
    service.guest_defaults,
    service.nova_conf,
    network.certificate,
    network.ssh,
    storage.image_backend,
    storage.ceph,
    storage.backend_check,
    storage.volumes,
    network.message_bus,
    network.control_plane_ca,
    network.switch,
    service.optional_features,
)
