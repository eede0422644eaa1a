"""Virtual GPUs, and other mediated devices."""

from collections.abc import Iterator
from typing import Annotated, Any, Self

from pydantic import AfterValidator, Field

from novapool.fleet.features.feature import (
    Conflict,
    Context,
    Feature,
    Obstacle,
    Specs,
    futile,
    refused,
    repeated,
)
from novapool.fleet.features.option import Mosk, Value, Values, as_items, setting
from novapool.fleet.model import CommaSeparated, Model, OneOrMore, matching

_OPTION = "devices.enabled_mdev_types"
_PER_TYPE = {
    "addresses": "device_addresses",
    "resource_class": "mdev_class",
    "max_instances": "max_instances",
}

Address = Annotated[
    str,
    matching(
        r"[0-9a-fA-F]{4}:[0-9a-fA-F]{2}:[0-9a-fA-F]{2}\.[0-7]", "a PCI address such as 0000:84:00.0"
    ),
    AfterValidator(str.lower),
]
ResourceClass = Annotated[
    str, matching(r"VGPU|CUSTOM_[A-Z0-9_]{1,248}", "VGPU, or CUSTOM_ and capitals, digits and `_`")
]


class MdevType(Model):
    name: Annotated[str, matching(r"[A-Za-z0-9_-]{1,100}", "letters, digits and `_-`")] = Field(
        description="As `mdevctl types` prints it, such as `nvidia-35`."
    )
    addresses: Annotated[tuple[Address, ...], CommaSeparated] = Field(
        (), description="The devices that offer it; by default all that no other type names."
    )
    resource_class: ResourceClass | None = Field(None, description="Its class, if not `VGPU`.")
    max_instances: int | None = setting(None, "The most that a host offers.", since=29, ge=1)


def _read(mosk: Mosk) -> Any:
    types = []
    for name in as_items(mosk.option(_OPTION, "devices.enabled_vgpu_types")):
        own = {k: mosk.option(f"mdev_{name}.{o}", f"vgpu_{name}.{o}") for k, o in _PER_TYPE.items()}
        types.append({"name": name} | {key: value for key, value in own.items() if value})
    return types or None


class Vgpu(Feature):
    also_sets = tuple(f"mdev_*.{option}" for option in _PER_TYPE.values())

    types: Annotated[tuple[MdevType, ...], OneOrMore] = setting(
        _OPTION,
        "The types that the hosts offer.",
        default=(),
        write=lambda types: tuple(each.name for each in types),
        read=_read,
    )

    def options(self, pool: Context) -> Values:
        own: dict[str, Value] = {
            f"mdev_{each.name}.{option}": getattr(each, key)
            for each in self.types
            for key, option in _PER_TYPE.items()
        }
        return {**super().options(pool), **own}

    def conflicts(self, pool: Context) -> Iterator[Conflict]:
        if twice := repeated(address for each in self.types for address in each.addresses):
            yield refused("types", f"{twice} is listed twice", "Give each device one type.")
        if twice := repeated(each.name for each in self.types):
            yield futile("types", f"only the last entry for {twice} counts", "List each type once.")
        everywhere = [each for each in self.types if not each.addresses]
        remedy = "Give each type its `addresses`."
        if len(everywhere) > 1 or (everywhere and len(self.types) > 1 and pool.nova < 29):
            yield futile("types", "Nova drops types where one has no addresses", remedy)
        elif pool.nova < 29 and any(
            each.resource_class not in (None, "VGPU") for each in everywhere
        ):
            yield futile("types", "Nova ignores the class of a type without addresses", remedy)

    def flavor_faults(self, specs: Specs, pool: Context) -> Iterator[str]:
        offered = any(each.resource_class in (None, "VGPU") for each in self.types)
        if specs.get("resources:VGPU", "0") != "0" and not offered:
            yield "it asks for a VGPU, and `vgpu.types` offers none"

    def obstacles(self, destination: Self, nova: int) -> Iterator[Obstacle]:
        lacking = {each.name for each in self.types} - {each.name for each in destination.types}
        if self.types and nova < 29:
            yield Obstacle("Before 2024.1 a guest with a vGPU cannot live-migrate.")
        elif lacking:
            names = " or ".join(sorted(lacking))
            yield Obstacle(
                f"The destination does not offer {names}, so guests with one cannot move."
            )
        elif self.types:
            yield Obstacle(
                "A guest with a vGPU needs libvirt 8.6, QEMU 8.1 and Linux 5.18 on both hosts, and "
                "a long `live_migration.downtime_ms`."
            )

    def changes(self, old: Self) -> Iterator[Conflict]:
        if changed := sorted(each.name for each in set(old.types) - set(self.types)):
            yield futile(
                "types",
                f"the type {', '.join(changed)} changes or goes, and its existing mediated devices "
                "stay as they are",
                "Move their guests away, and remove the devices with `mdevctl` first.",
            )
