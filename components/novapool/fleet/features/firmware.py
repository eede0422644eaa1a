"""What a guest's firmware shows and does. UEFI itself is chosen by the image."""

from collections.abc import Iterator
from typing import Literal, Self

from novapool.fleet.features.feature import Conflict, Context, Feature, Obstacle, Specs, futile
from novapool.fleet.features.option import setting

_FROM_THE_HOST = ("os", "hardware", "auto")


class Firmware(Feature):
    serial_number: Literal["unique", "os", "hardware", "auto", "none"] | None = setting(
        "libvirt.sysinfo_serial", "A guest's serial number: its own UUID, one of the host, or none."
    )

    def flavor_faults(self, specs: Specs, pool: Context) -> Iterator[str]:
        q35 = "q35" in (pool.settings.machine_type or "")
        if specs.get("os:secure_boot") == "required" and not q35:
            yield "it requires secure boot, and `machine_type` is no q35, so each image must be"

    def obstacles(self, destination: Self, nova: int) -> Iterator[Obstacle]:
        ours, theirs = self.serial_number or "unique", destination.serial_number or "unique"
        if ours != theirs or ours in _FROM_THE_HOST:
            yield Obstacle(
                "A guest's serial number changes at its first hard reboot after the move."
            )

    def changes(self, old: Self) -> Iterator[Conflict]:
        if (self.serial_number or "unique") != (old.serial_number or "unique"):
            yield futile(
                "serial_number",
                "guests get another serial number at their next hard reboot",
                "Check for licences that are tied to it.",
            )
