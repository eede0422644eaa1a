"""What a host offers to the scheduler: its ratios, reserves, CPUs, NUMA nodes and traits."""

import re
from collections.abc import Iterator, Mapping
from typing import Annotated, Any, Self

from pydantic import AfterValidator

from novapool.base.data import as_items, is_true
from novapool.fleet.features.feature import (
    Conflict,
    Context,
    Feature,
    Mosk,
    Need,
    Obstacle,
    Specs,
    Values,
    ineffective,
    overridden,
    refused,
    scheduler_filter,
    setting,
)
from novapool.fleet.model import CommaListed, Listed, Model, matching, optional, required

_RESOURCES = ("cpu", "ram", "disk")


def _enforced(resource: str) -> Any:
    text = "Overwrites the ratio in Placement; 0 leaves it alone."
    return setting(f"DEFAULT.{resource}_allocation_ratio", text, ge=0, allow_inf_nan=False)


def _initial(resource: str) -> Any:
    option = f"DEFAULT.initial_{resource}_allocation_ratio"

    def read(mosk: Mosk) -> Any:
        return mosk.option(option) or mosk.feature(f"nova.allocation_ratios.{resource}")

    text = "The ratio that a new host registers with."
    return setting(option, text, read=read, gt=0, allow_inf_nan=False)


class AllocationRatios(Feature):
    """How far a host's CPUs, memory and disk are overcommitted."""

    cpu: float | None = _enforced("cpu")
    ram: float | None = _enforced("ram")
    disk: float | None = _enforced("disk")
    initial_cpu: float | None = _initial("cpu")
    initial_ram: float | None = _initial("ram")
    initial_disk: float | None = _initial("disk")

    def conflicts(self, pool: Context) -> Iterator[Conflict]:
        if self.cpu and pool.settings.cpu_pinning.only_dedicated:
            yield ineffective(
                "cpu",
                "the CPU ratio applies to shared CPUs, and the pool has only dedicated ones",
                "Set `allocation_ratios.cpu` to null here, or give `cpu_pinning.shared`.",
            )

    def changes(self, old: Self) -> Iterator[Conflict]:
        for name in _RESOURCES:
            was, ratio, initial = getattr(old, name), getattr(self, name), f"initial_{name}"
            if was and not ratio:
                yield ineffective(
                    name,
                    f"Placement keeps the {name} ratio {was:g}, which is no longer enforced",
                    "Set the ratio in Placement, or enforce the new one for one `up`.",
                )
            elif was and ratio < was:
                yield ineffective(
                    name,
                    f"the {name} ratio falls from {was:g} to {ratio:g}; a host that is then over "
                    "capacity keeps its guests, but takes no more",
                    "Compare with `openstack resource provider usage show` first.",
                )
            elif not ratio and getattr(self, initial) not in (None, getattr(old, initial)):
                yield ineffective(
                    initial,
                    f"the new initial {name} ratio does not reach hosts that have registered",
                    f"Set `allocation_ratios.{name}` to change those too.",
                )


class Reserved(Feature):
    """What a host keeps back from its guests."""

    cpus: int | None = setting(
        "DEFAULT.reserved_host_cpus", "CPUs for the host; not beside `cpu_pinning`'s sets.", ge=0
    )
    memory_mb: int | None = setting(
        "DEFAULT.reserved_host_memory_mb", "Memory for the host and its pods, in MiB.", ge=0
    )
    disk_mb: int | None = setting("DEFAULT.reserved_host_disk_mb", "Disk space, in MiB.", ge=0)


_RANGE = re.compile(r"(\^?)([0-9]{1,4})(?:-([0-9]{1,4}))?")


def cpu_ids(ranges: tuple[str, ...]) -> set[int]:
    listed, excluded = set[int](), set[int]()
    for text in ranges:
        match = _RANGE.fullmatch(text)
        if not match or int(match[2]) > int(match[3] or match[2]):
            raise ValueError("must be CPU numbers and rising ranges, such as 4-31,^8")
        ids = range(int(match[2]), int(match[3] or match[2]) + 1)
        (excluded if match[1] else listed).update(ids)
    return listed - excluded


def _cpu_set(ranges: tuple[str, ...]) -> tuple[str, ...]:
    if ranges and not cpu_ids(ranges):
        raise ValueError("leaves no CPU after its exclusions")
    return ranges


CpuSet = Annotated[CommaListed[str], AfterValidator(_cpu_set)]


class CpuPinning(Feature):
    """Which of a host's CPUs run pinned guests, and which run all others."""

    dedicated: CpuSet = setting(
        "compute.cpu_dedicated_set", "CPUs for pinned guests, such as `4-31,^8`.", default=()
    )
    shared: CpuSet = setting(
        "compute.cpu_shared_set", "CPUs for all other guests and for emulator threads.", default=()
    )
    realtime_priority: int | None = setting(
        "libvirt.realtime_scheduler_priority", "The priority of real-time vCPUs.", ge=1, le=99
    )

    @property
    def only_dedicated(self) -> bool:
        return bool(self.dedicated and not self.shared)

    def conflicts(self, pool: Context) -> Iterator[Conflict]:
        if both := cpu_ids(self.dedicated) & cpu_ids(self.shared):
            yield refused(
                "shared",
                f"{len(both)} of the CPUs, from CPU {min(both)} on, are both dedicated and shared",
                "Make the two sets disjoint.",
            )
        if (self.dedicated or self.shared) and pool.settings.reserved.cpus:
            yield refused(
                "dedicated" if self.dedicated else "shared",
                "`reserved.cpus` cannot stand beside a CPU set",
                "Set `reserved.cpus: 0`, and leave the host's own CPUs out of the sets.",
            )

    def flavor_faults(self, specs: Specs, pool: Context) -> Iterator[str]:
        policy = specs.get("hw:cpu_policy", "dedicated" if "resources:PCPU" in specs else None)
        if policy in ("dedicated", "mixed") and not self.dedicated:
            yield "it pins CPUs, and the pool has no `cpu_pinning.dedicated`"
        if policy in ("shared", "mixed") and self.only_dedicated:
            yield "it needs shared CPUs, and the pool has no `cpu_pinning.shared`"
        realtime = is_true(specs.get("hw:cpu_realtime"))
        if realtime and specs.get("hw:emulator_threads_policy") == "share" and not self.shared:
            yield "its real-time guests' emulator threads need `cpu_pinning.shared`"

    def obstacles(self, destination: Self, nova: int) -> Iterator[Obstacle]:
        if self.dedicated and not destination.dedicated:
            if destination.shared:
                message = "The destination has no dedicated CPUs, so pinned guests cannot move."
                yield Obstacle(message, self.only_dedicated)
            else:
                yield Obstacle(
                    "The destination has no CPU sets. It takes pinned guests only through the "
                    "scheduler's deprecated fallback, and pins them among its other guests."
                )
        if destination.only_dedicated and not self.only_dedicated:
            message = "The destination has only dedicated CPUs, so unpinned guests cannot move."
            yield Obstacle(message, not self.dedicated)
        elif nova < 30 and self.shared and cpu_ids(self.shared) != cpu_ids(destination.shared):
            yield Obstacle(
                "Before 2024.2 an unpinned guest keeps the source's shared CPU numbers, and the "
                "destination's differ."
            )

    def changes(self, old: Self) -> Iterator[Conflict]:
        first = "Move those guests away first."
        if old.dedicated and self.shared and not self.dedicated:
            message = "with only shared CPUs, nova-compute does not start beside a pinned guest"
            yield ineffective("shared", message, first)
        elif cpu_ids(old.dedicated) - cpu_ids(self.dedicated):
            message = "CPUs leave the dedicated set, and running guests may be pinned to them"
            yield ineffective("dedicated", message, first)
        if old.only_dedicated:
            return
        was, shared = cpu_ids(old.shared), cpu_ids(self.shared)
        if self.only_dedicated:
            message = (
                "with only dedicated CPUs, nova-compute does not start beside an unpinned guest"
            )
            yield ineffective("dedicated", message, first)
        elif shared and (was - shared or not was):
            message = "running unpinned guests stay on CPUs outside the new shared set"
            yield ineffective("shared", message, "Hard-reboot them, or empty the hosts first.")

    def needs(self, pool: Context) -> Iterator[Need]:
        if self.dedicated:
            yield scheduler_filter("NUMATopologyFilter", "pinned CPUs")


Nodes = CommaListed[Annotated[str, matching(r"[0-9]{1,4}", "a NUMA node's number")]]


class Physnet(Model):
    name: Annotated[str, matching(r"[A-Za-z0-9_-]{1,64}", "letters, digits and `_-`")] = required(
        "Neutron's name for the physical network."
    )
    nodes: Nodes = required("The NUMA nodes of its interfaces.", min_length=1)


def _physnets(mosk: Mosk) -> Any:
    names = as_items(mosk.option("neutron.physnets"))
    nodes = {name: mosk.option(f"neutron_physnet_{name}.numa_nodes") for name in names}
    return [{"name": name, "nodes": near} for name, near in nodes.items() if near] or None


class Numa(Feature):
    """How guests are laid over a host's NUMA nodes, and which nodes its networks are near."""

    also_sets = ("neutron_physnet_*.numa_nodes",)

    pack: bool | None = setting(
        "compute.packing_host_numa_cells_allocation_strategy",
        "Fill one node before the next, instead of spreading guests.",
    )
    physnets: Listed[Physnet] = setting(
        "neutron.physnets",
        "Keep guests near the networks that they use.",
        default=(),
        write=lambda physnets: tuple(net.name for net in physnets),
        read=_physnets,
    )
    tunnel_nodes: Nodes = setting(
        "neutron_tunnel.numa_nodes", "The NUMA nodes of the tunnel interface.", default=()
    )

    def options(self, pool: Context) -> Values:
        nodes = {f"neutron_physnet_{net.name}.numa_nodes": net.nodes for net in self.physnets}
        return {**super().options(pool), **nodes}

    def conflicts(self, pool: Context) -> Iterator[Conflict]:
        names = (net.name for net in self.physnets)
        return overridden("physnets", names, "List each network once, with all its nodes.")

    def needs(self, pool: Context) -> Iterator[Need]:
        yield scheduler_filter("NUMATopologyFilter", "NUMA placement")


_MOST = 2**31 - 1


def _not_ours(name: str) -> str:
    if name.startswith("CUSTOM_NOVAPOOL_"):
        raise ValueError("names that start with CUSTOM_NOVAPOOL_ are those of pools and groups")
    return name


Custom = Annotated[
    str,
    matching(r"CUSTOM_[A-Z0-9_]{1,248}", "CUSTOM_ and then capitals, digits and `_`"),
    AfterValidator(_not_ours),
]


class Inventory(Model):
    name: Custom = required("The class, such as `CUSTOM_LICENCE`.")
    total: int = required("How much each host has.", ge=1, le=_MOST)
    reserved: int | None = optional(None, "How much of it guests do not get.", ge=0)
    max_unit: int | None = optional(None, "The most for one guest.", ge=1, le=_MOST)
    allocation_ratio: float | None = optional(
        None, "How far it is overcommitted.", gt=0, allow_inf_nan=False
    )


class Provider(Feature):
    """Traits and resource classes of your own, on each host's resource provider in Placement."""

    traits: CommaListed[Custom] = setting(None, "Traits, for a flavor's `trait:NAME`.", default=())
    resources: Listed[Inventory] = setting(
        None, "Resource classes, for a flavor's `resources:NAME`.", default=()
    )

    @property
    def _names(self) -> set[str]:
        return {*self.traits, *(resource.name for resource in self.resources)}

    def steps(self) -> Iterator[Mapping[str, Any]]:
        inventories = {
            resource.name: {k: v for k, v in resource if k != "name" and v is not None}
            for resource in self.resources
        }
        yield {"step": "provider", "traits": sorted({*self.traits}), "inventories": inventories}

    def conflicts(self, pool: Context) -> Iterator[Conflict]:
        yield from overridden("resources", (item.name for item in self.resources), "List it once.")
        for resource in self.resources:
            if (resource.reserved or 0) > resource.total:
                message = f"Placement rejects {resource.name}, which reserves more than its total"
                yield refused("resources", message, "Lower `reserved`.")

    def obstacles(self, destination: Self, nova: int) -> Iterator[Obstacle]:
        if lacking := self._names - destination._names:
            yield Obstacle(
                f"The destination's pool lacks {', '.join(sorted(lacking))}, so guests that "
                "require that cannot move."
            )

    def changes(self, old: Self) -> Iterator[Conflict]:
        if left := sorted(old._names - self._names):
            yield ineffective(
                "traits" if left[0] in old.traits else "resources",
                f"Placement keeps {', '.join(left)} on these hosts, as Nova only ever adds",
                "Remove it with `openstack resource provider trait set` or `inventory delete`.",
            )
