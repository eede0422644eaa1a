"""Rules on the `pod` settings of the pools and of libvirt."""

from collections.abc import Iterator

from novapool.fleet.pod import PodSettings, amount
from novapool.plan.findings import Finding
from novapool.plan.model import Plan
from novapool.plan.rules.rule import error, rule


def _excesses(pod: PodSettings) -> Iterator[tuple[str, str]]:
    for key, request in pod.resources.requests:
        limit = getattr(pod.resources.limits, key)
        if request and limit and amount(request) > amount(limit):
            yield key, f"requests {request} of {key}, above its limit of {limit}"


@rule("pod-resources", remedy="Raise the limit, or lower the request.", waivable=False)
def pod_resources(plan: Plan) -> Iterator[Finding]:
    """Kubernetes refuses a container that requests more than its limit."""
    for key, text in _excesses(plan.fleet.spec.libvirt.pod):
        at = plan.fleet.locate("libvirt", "pod", "resources", "limits", key)
        yield error(f"libvirt {text}", at, plan.hosts)
    for pool in plan.pools.values():
        for key, text in _excesses(pool.settings.pod):
            at = plan.locate_setting(pool.name, "pod", "resources", "limits", key)
            yield error(f"nova-compute of pool {pool.name} {text}", at, pool.hosts)


RULES = (pod_resources,)
