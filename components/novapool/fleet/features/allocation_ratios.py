"""How far a host's CPUs, memory and disk are overcommitted."""

from collections.abc import Iterator
from typing import Any, Self

from novapool.fleet.features.feature import Conflict, Context, Feature, futile
from novapool.fleet.features.option import Mosk, setting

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
    cpu: float | None = _enforced("cpu")
    ram: float | None = _enforced("ram")
    disk: float | None = _enforced("disk")
    initial_cpu: float | None = _initial("cpu")
    initial_ram: float | None = _initial("ram")
    initial_disk: float | None = _initial("disk")

    def conflicts(self, pool: Context) -> Iterator[Conflict]:
        if self.cpu and pool.settings.cpu_pinning.only_dedicated:
            yield futile(
                "cpu",
                "the CPU ratio applies to shared CPUs, and the pool has only dedicated ones",
                "Set `allocation_ratios.cpu` to null here, or give `cpu_pinning.shared`.",
            )

    def changes(self, old: Self) -> Iterator[Conflict]:
        for name in _RESOURCES:
            was, ratio, initial = getattr(old, name), getattr(self, name), f"initial_{name}"
            if was and not ratio:
                yield futile(
                    name,
                    f"Placement keeps the {name} ratio {was:g}, which is no longer enforced",
                    "Set the ratio in Placement, or enforce the new one for one `up`.",
                )
            elif was and ratio < was:
                yield futile(
                    name,
                    f"the {name} ratio falls from {was:g} to {ratio:g}; a host that is then over "
                    "capacity keeps its guests, but takes no more",
                    "Compare with `openstack resource provider usage show` first.",
                )
            elif not ratio and getattr(self, initial) not in (None, getattr(old, initial)):
                yield futile(
                    initial,
                    f"the new initial {name} ratio does not reach hosts that have registered",
                    f"Set `allocation_ratios.{name}` to change those too.",
                )
