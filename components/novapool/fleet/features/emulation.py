"""Guests of other architectures, which an image asks for with `hw_emulation_architecture`."""

from collections.abc import Iterator
from typing import Annotated, Any, Self

from novapool.fleet.features.feature import Conflict, Context, Feature, Obstacle, futile, repeated
from novapool.fleet.features.option import Mosk, as_items, setting
from novapool.fleet.model import CommaSeparated, matching

MachineType = Annotated[
    str,
    matching(
        r"(aarch64|ppc64le|s390x|mipsel)=[a-z0-9][a-z0-9._-]{0,63}",
        "ARCH=TYPE such as aarch64=virt, for aarch64, ppc64le, s390x or mipsel",
    ),
]


def _read(mosk: Mosk) -> Any:
    items = ("".join(item.split()) for item in as_items(mosk.option("libvirt.hw_machine_type")))
    return [item for item in items if not item.startswith("x86_64=")] or None


class Emulation(Feature):
    machine_types: Annotated[tuple[MachineType, ...], CommaSeparated] = setting(
        None,
        "`ARCH=TYPE` for each emulated architecture. Joins `machine_type` in "
        "`[libvirt] hw_machine_type`.",
        default=(),
        read=_read,
    )

    @property
    def _architectures(self) -> list[str]:
        return [each.partition("=")[0] for each in self.machine_types]

    def conflicts(self, pool: Context) -> Iterator[Conflict]:
        if twice := repeated(self._architectures):
            message = f"only the last entry for {twice} counts"
            yield futile("machine_types", message, "List each architecture once.")

    def obstacles(self, destination: Self, nova: int) -> Iterator[Obstacle]:
        if lacking := sorted({*self._architectures} - {*destination._architectures}):
            yield Obstacle(
                f"The destination's pool does not list {' or '.join(lacking)}; such guests need "
                "that emulator there."
            )
