"""Which of a host's CPUs run pinned guests, and which run all others."""

import re
from collections.abc import Iterator
from typing import Annotated, Self

from pydantic import AfterValidator

from novapool.fleet.features.feature import (
    Conflict,
    Context,
    Feature,
    Need,
    Obstacle,
    Specs,
    futile,
    refused,
    scheduler_filter,
)
from novapool.fleet.features.option import setting
from novapool.fleet.model import CommaSeparated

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


CpuSet = Annotated[tuple[str, ...], CommaSeparated, AfterValidator(_cpu_set)]


class CpuPinning(Feature):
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
        realtime = specs.get("hw:cpu_realtime", "").lower() in ("yes", "true", "on", "1")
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
            yield futile("shared", message, first)
        elif cpu_ids(old.dedicated) - cpu_ids(self.dedicated):
            message = "CPUs leave the dedicated set, and running guests may be pinned to them"
            yield futile("dedicated", message, first)
        if old.only_dedicated:
            return
        was, shared = cpu_ids(old.shared), cpu_ids(self.shared)
        if self.only_dedicated:
            message = (
                "with only dedicated CPUs, nova-compute does not start beside an unpinned guest"
            )
            yield futile("dedicated", message, first)
        elif shared and (was - shared or not was):
            message = "running unpinned guests stay on CPUs outside the new shared set"
            yield futile("shared", message, "Hard-reboot them, or empty the hosts first.")

    def needs(self, pool: Context) -> Iterator[Need]:
        if self.dedicated:
            yield scheduler_filter("NUMATopologyFilter", "pinned CPUs")
