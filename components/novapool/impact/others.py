"""What a reviewer should see of a change, beside hosts, paths and nova.conf."""

from collections import defaultdict

from novapool.fleet.images import libvirt_image, nova_compute_image
from novapool.fleet.settings import Settings
from novapool.impact.hosts import Move
from novapool.plan import Plan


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
