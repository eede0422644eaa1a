"""The optional features of a compute host. Each is one class, and one line in `Features`."""

from collections.abc import Iterator
from fnmatch import fnmatchcase
from functools import cache
from typing import Any, cast

from novapool.fleet.features.capacity import AllocationRatios, CpuPinning, Numa, Provider, Reserved
from novapool.fleet.features.consoles import SerialConsole, Spice, Vnc
from novapool.fleet.features.devices import Pci, Vgpu
from novapool.fleet.features.feature import Feature, declared
from novapool.fleet.features.guests import (
    ConfigDrive,
    Emulation,
    Firmware,
    Vendordata,
    Virtio,
    Vtpm,
)
from novapool.fleet.features.memory import FileBackedMemory, HugePages, Sev, Vpmem
from novapool.fleet.features.service import HostBoot, ImageCache, LiveMigration, Notifications
from novapool.fleet.model import Model, block


def _block(feature: type[Feature]) -> Any:
    return block(feature.unset)


class Features(Model):
    allocation_ratios: AllocationRatios = _block(AllocationRatios)
    reserved: Reserved = _block(Reserved)
    live_migration: LiveMigration = _block(LiveMigration)
    cpu_pinning: CpuPinning = _block(CpuPinning)
    numa: Numa = _block(Numa)
    huge_pages: HugePages = _block(HugePages)
    file_backed_memory: FileBackedMemory = _block(FileBackedMemory)
    pci: Pci = _block(Pci)
    vgpu: Vgpu = _block(Vgpu)
    vpmem: Vpmem = _block(Vpmem)
    vtpm: Vtpm = _block(Vtpm)
    sev: Sev = _block(Sev)
    firmware: Firmware = _block(Firmware)
    virtio: Virtio = _block(Virtio)
    emulation: Emulation = _block(Emulation)
    image_cache: ImageCache = _block(ImageCache)
    config_drive: ConfigDrive = _block(ConfigDrive)
    host_boot: HostBoot = _block(HostBoot)
    vnc: Vnc = _block(Vnc)
    spice: Spice = _block(Spice)
    serial_console: SerialConsole = _block(SerialConsole)
    provider: Provider = _block(Provider)
    vendordata: Vendordata = _block(Vendordata)
    notifications: Notifications = _block(Notifications)

    def features(self) -> Iterator[tuple[str, Feature]]:
        """Each feature by its key, whether it is set or not."""
        return ((key, getattr(self, key)) for key in FEATURES)

    def set_features(self) -> Iterator[tuple[str, Feature]]:
        return ((key, feature) for key, feature in self.features() if feature.is_set)


FEATURES: dict[str, type[Feature]] = {
    key: cast("type[Feature]", field.annotation) for key, field in Features.model_fields.items()
}


@cache
def owned_options() -> dict[str, str]:
    """The fleet file's key for each `section.option` that a feature can set.

    A `*` stands for the rest of a section's name, as in `mdev_*.device_addresses`.
    """
    owned: dict[str, str] = {}
    for key, feature in FEATURES.items():
        owned |= dict.fromkeys(feature.also_sets, key)
        owned |= {o.name: f"{key}.{name}" for name, o in declared(feature).items() if o.name}
    return owned


def owner_of(section: str, option: str) -> str | None:
    """The key of the feature's setting that stands for this option, if there is one."""
    name = f"{section}.{option}"
    return next((key for owned, key in owned_options().items() if fnmatchcase(name, owned)), None)
