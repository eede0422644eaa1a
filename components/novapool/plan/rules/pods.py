"""Rules on what the pods and their guests take of a host."""

from collections import defaultdict
from collections.abc import Iterator

from novapool.base.words import name_some
from novapool.fleet.pod import PodSettings, amount
from novapool.fleet.settings import Settings
from novapool.plan.findings import Finding
from novapool.plan.model import Plan
from novapool.plan.rules.rule import error, rule, warning

# Up to Zed, Nova overcommits memory by half unless it is told otherwise.
_LAST_TO_OVERCOMMIT = 26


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


@rule(
    "memory-unreserved",
    remedy="Set `reserved.memory_mb` to what the node, its pods and each guest's QEMU need beside "
    "the guests' own memory; 8192 is a start.",
)
def memory_unreserved(plan: Plan) -> Iterator[Finding]:
    """Nova keeps only 512 MiB back from guests. Where memory is overcommitted, set aside as huge
    pages or used by librbd, a host runs out before Nova sees it full, and guests are killed."""
    causes = defaultdict[str, dict[str, list[str]]](dict)
    for pool in plan.pools.values() if plan.fleet.can_deploy_pods else ():
        hosts = [name for name in pool.hosts if plan.hosts[name].has_our_compute]
        if hosts and (cause := _pressure(pool.settings, plan.fleet.release.nova)):
            causes[cause][pool.name] = hosts
    for cause, pools in causes.items():
        yield warning(
            f"pool {name_some(pools, 5)} keeps only Nova's 512 MiB back for the node and its pods, "
            f"although {cause}; on a full host the kernel kills guests",
            plan.locate_setting(next(iter(pools)), "reserved"),
            (host for hosts in pools.values() for host in hosts),
        )


def _pressure(settings: Settings, nova: int) -> str | None:
    """Why a pool without a reserve needs more memory than Nova counts."""
    # Guests whose memory is in files use little of the host's, and Nova wants no reserve there.
    if settings.reserved.memory_mb is not None or settings.file_backed_memory.size_mb:
        return None
    ratios = settings.allocation_ratios
    if (ratios.ram or ratios.initial_ram or (1.5 if nova <= _LAST_TO_OVERCOMMIT else 1)) > 1:
        return "its memory is overcommitted"
    if settings.huge_pages.sizes:
        return "huge pages take memory that Nova also offers to other guests"
    if settings.images.chosen.ceph_client or settings.volumes.ceph:
        return "each Ceph disk takes memory in QEMU that Nova does not count"
    return None


RULES = (pod_resources, memory_unreserved)
