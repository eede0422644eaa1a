"""The difference between two plans. It needs no credentials."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from novapool.fleet.images import libvirt_image, nova_compute_image
from novapool.fleet.settings import Settings
from novapool.impact.deployed import Deployed, deployed_by
from novapool.impact.hosts import Effect, Move, Rendered, host_effects, host_pairs, restarts
from novapool.impact.paths import Cohort, OldGuests, PathChange, PathComparison, cohorts
from novapool.plan import Plan


@dataclass(frozen=True)
class Change:
    old: Plan
    new: Plan
    deployed: tuple[Deployed, Deployed]
    """What the cluster holds before and after."""
    cohorts: Sequence[Cohort]
    effects: Mapping[Effect, tuple[str, ...]]
    lost: Sequence[PathChange]
    gained: Sequence[PathChange]
    old_guests: Sequence[OldGuests]
    others: Sequence[Move]
    """What a reviewer should see beside hosts, paths and nova.conf."""

    @property
    def restarts(self) -> dict[str, list[str]]:
        return restarts(self.effects)

    @property
    def staying(self) -> list[str]:
        """The hosts that have our pods before and after."""
        pairs = host_pairs(self.old, self.new)
        return [now.name for was, now in pairs if was and now and was.managed and now.managed]


def compare(old: Plan, new: Plan) -> Change:
    before, after, members = Rendered.of(old), Rendered.of(new), cohorts(old, new)
    deployed = deployed_by(old, before.pools.values()), deployed_by(new, after.pools.values())
    paths, effects = PathComparison(members), host_effects(before, after)
    lost, gained = paths.lost_and_gained()
    others = other_changes(old, new)
    return Change(old, new, deployed, members, effects, lost, gained, paths.old_guests(), others)


def other_changes(old: Plan, new: Plan) -> list[Move]:
    before, after = _values(old), _values(new)
    # A new or removed pool shows with its hosts.
    for pool in old.pools.keys() ^ new.pools.keys():
        for values in (before, after):
            for what in ("rollout", "nova-compute image"):
                values.pop(f"{what} of pool {pool}", None)
    return [
        Move(what, before.get(what), after.get(what))
        for what in sorted(before.keys() | after.keys())
        if before.get(what) != after.get(what)
    ]


def _values(plan: Plan) -> dict[str, str]:
    found = defaultdict[str, list[str]](list)
    found["OpenStack release"] = [plan.fleet.release.name]
    if plan.fleet.manages_pods:
        found["libvirt image"] = [libvirt_image(plan.fleet)]
        found["nova-compute image"] = [nova_compute_image(plan.fleet, Settings())]
    for name, flavor in plan.flavors.items():
        size = f"{flavor.vcpus} vCPUs, {flavor.ram_mb} MiB, {flavor.disk_gb} GiB"
        specs = (f"{key}={value}" for key, value in sorted(flavor.extra_specs.items()))
        found[f"flavor {name}"] = [size, *specs, *([] if flavor.public else ["private"])]
    for name, pool in plan.pools.items():
        found[f"rollout of pool {name}"] = [f"{k}: {v}" for k, v in pool.settings.rollout]
        if pool.settings.nova_compute_image:
            found[f"nova-compute image of pool {name}"] = [pool.settings.nova_compute_image]
    for waiver in plan.fleet.spec.waivers:
        hosts = ", ".join(sorted(waiver.hosts))
        text = f"until {waiver.expires} ({' '.join(waiver.reason.split())}) for {hosts}"
        found[f"waiver of {waiver.rule}"].append(text)
    if resting := [name for name, host in plan.hosts.items() if host.facts.maintenance]:
        found["hosts in maintenance"] = resting
    return {what: ", ".join(values) for what, values in found.items()}
