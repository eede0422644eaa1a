"""The difference between two plans. It needs no credentials."""

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from typing import NamedTuple

from novapool.fleet.images import libvirt_image, shared_images
from novapool.fleet.settings import X86
from novapool.impact.deployed import Deployed, deployed_by
from novapool.impact.earlier import Spared, spared_hosts, sparing
from novapool.impact.hosts import Effect, Move, Rendered, host_effects
from novapool.impact.paths import Cohort, OldGuests, PathChange, PathComparison, cohorts
from novapool.plan import Plan
from novapool.render.labels import LIBVIRT, NOVA_COMPUTE


class Change(NamedTuple):
    old: Plan
    new: Plan
    """With `spared` applied to it."""
    deployed: tuple[Deployed, Deployed]
    """What the cluster holds before and after."""
    cohorts: Sequence[Cohort]
    effects: Mapping[Effect, tuple[str, ...]]
    lost: Sequence[PathChange]
    gained: Sequence[PathChange]
    old_guests: Sequence[OldGuests]
    others: Sequence[Move]
    """What a reviewer should see beside hosts, paths and nova.conf."""
    spared: Sequence[Spared] = ()

    @property
    def restarts(self) -> dict[str, list[str]]:
        """The hosts whose pod is replaced or, under `OnDelete`, becomes outdated."""
        found: dict[str, list[str]] = {NOVA_COMPUTE: [], LIBVIRT: []}
        for effect, hosts in self.effects.items():
            for pod, action in ((NOVA_COMPUTE, effect.nova_compute), (LIBVIRT, effect.libvirt)):
                if action in ("restarts", "outdated"):
                    found[pod] += hosts
        return {pod: sorted(hosts) for pod, hosts in found.items()}


def compare(old: Plan, new: Plan) -> Change:
    spared = spared_hosts(old, new)
    new = sparing(new, spared)
    before, after, members = Rendered.of(old), Rendered.of(new), cohorts(old, new)
    deployed = deployed_by(old, before.pools.values()), deployed_by(new, after.pools.values())
    paths, effects = PathComparison(members), host_effects(before, after)
    lost, gained = paths.lost_and_gained()
    running, others = paths.old_guests(), other_changes(old, new)
    return Change(old, new, deployed, members, effects, lost, gained, running, others, spared)


def other_changes(old: Plan, new: Plan) -> list[Move]:
    # A new or removed pool shows with its hosts.
    pools = old.pools.keys() & new.pools.keys()
    before, after = _values(old, pools), _values(new, pools)
    return [
        Move(what, before.get(what), after.get(what))
        for what in sorted(before.keys() | after.keys())
        if before.get(what) != after.get(what)
    ]


def _values(plan: Plan, pools: Iterable[str]) -> dict[str, str]:
    found = defaultdict[str, list[str]](list)
    found["OpenStack release"] = [plan.fleet.release.name]
    for arch in plan.architectures if plan.fleet.manages_pods else ():
        of = "" if arch == X86 else f" for {arch}"
        found[f"libvirt image{of}"] = [libvirt_image(plan.fleet, arch)]
        found[f"nova-compute image{of}"] = [shared_images(plan.fleet, arch)["nova_compute"]]
    for name, flavor in plan.flavors.items():
        size = f"{flavor.vcpus} vCPUs, {flavor.ram_mb} MiB, {flavor.disk_gb} GiB"
        specs = (f"{key}={value}" for key, value in sorted(flavor.extra_specs.items()))
        found[f"flavor {name}"] = [size, *specs, *([] if flavor.public else ["private"])]
    for name in pools:
        settings = plan.pools[name].settings
        found[f"rollout of pool {name}"] = [f"{key}: {value}" for key, value in settings.rollout]
        if settings.nova_compute_image:
            found[f"nova-compute image of pool {name}"] = [settings.nova_compute_image]
    for waiver in plan.fleet.spec.waivers:
        text = f"until {waiver.expires} ({' '.join(waiver.reason.split())}) for {waiver}"
        found[f"waiver of {waiver.rule}"].append(text)
    if resting := [name for name, host in plan.hosts.items() if host.facts.maintenance]:
        found["hosts in maintenance"] = resting
    return {what: ", ".join(values) for what, values in found.items()}
