"""The disk on which a guest finds its metadata."""

from typing import Literal

from novapool.fleet.features.feature import Feature
from novapool.fleet.features.option import setting
from novapool.fleet.model import Text


class ConfigDrive(Feature):
    force: bool | None = setting("DEFAULT.force_config_drive", "Give every new guest one.")
    format: Literal["iso9660", "vfat"] | None = setting(
        "DEFAULT.config_drive_format", "Its file system; Nova deprecates the choice."
    )
    mkisofs: Text | None = setting("DEFAULT.mkisofs_cmd", "The image's program that writes it.")
