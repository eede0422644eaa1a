"""All of a fleet's Kubernetes objects."""

from collections.abc import Iterator

from novapool.plan import Plan
from novapool.render.authority import render_guest_ca
from novapool.render.base import render_base
from novapool.render.libvirt import render_libvirt
from novapool.render.nodes import render_node
from novapool.render.objects import Manifest
from novapool.render.pool import render_pool


def render_fleet(plan: Plan) -> Iterator[Manifest]:
    """Each object after those that it needs. Secrets have no values."""
    if not plan.fleet.manages_pods:
        return
    yield from render_base(plan)
    yield render_guest_ca(plan.fleet)
    for workload in (render_libvirt(plan), *(render_pool(plan, pool) for pool in plan.pools)):
        yield workload.config_map
        if workload.secret:
            yield workload.secret.manifest
        yield workload.daemon_set
    for host in plan.hosts.values():
        if host.managed:
            yield render_node(plan, host)
