"""What happens to guests when their host has rebooted."""

from novapool.fleet.features.feature import Feature
from novapool.fleet.features.option import setting


class HostBoot(Feature):
    resume_guests: bool | None = setting(
        "DEFAULT.resume_guests_state_on_host_boot",
        "Start the guests that were running. On by default.",
    )
