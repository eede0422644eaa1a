"""What happens to guests when their host has rebooted."""

from novapool.fleet.features.feature import Feature
from novapool.fleet.features.option import setting

_OPTION = "DEFAULT.resume_guests_state_on_host_boot"


class HostBoot(Feature):
    resume_guests: bool | None = setting(
        _OPTION,
        "Start the guests that were running.",
        read=lambda mosk: mosk.option(_OPTION) or True,
    )
