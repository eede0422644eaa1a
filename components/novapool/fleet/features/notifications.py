"""The events that a host sends for billing and monitoring."""

from collections.abc import Iterator
from typing import Annotated, Any, Literal

from novapool.fleet.features.feature import (
    NOVA_SERVICES,
    Conflict,
    Context,
    Feature,
    Need,
    declared,
    futile,
)
from novapool.fleet.features.option import Mosk, as_list, setting
from novapool.fleet.model import CommaSeparated, Word

_DRIVER = "oslo_messaging_notifications.driver"

Topics = Annotated[tuple[Word, ...], CommaSeparated]


def _driver(mosk: Mosk) -> Any:
    drivers = as_list(mosk.option(_DRIVER))
    return drivers[0] if len(drivers) == 1 else drivers or None


class Notifications(Feature):
    driver: Literal["messagingv2", "log", "noop"] | None = setting(
        _DRIVER, "Where they go; `messagingv2` is the message bus.", read=_driver
    )
    format: Literal["unversioned", "versioned", "both"] | None = setting(
        "notifications.notification_format", "The kind of payload."
    )
    on_state_change: Literal["vm_state", "vm_and_task_state"] | None = setting(
        "notifications.notify_on_state_change", "Also report changes of a guest's state."
    )
    topics: Topics = setting(
        "oslo_messaging_notifications.topics", "The topics of unversioned ones.", default=()
    )
    versioned_topics: Topics = setting(
        "notifications.versioned_notifications_topics", "The topics of versioned ones.", default=()
    )

    def conflicts(self, pool: Context) -> Iterator[Conflict]:
        if not self.driver:
            key = next(key for key, value in self if value)
            yield futile(key, "without a driver nothing is sent", "Set `driver: messagingv2`.")

    def needs(self, pool: Context) -> Iterator[Need]:
        for key, option in declared(type(self)).items():
            if self.driver == "messagingv2" and (value := getattr(self, key)):
                text = value if isinstance(value, str) else ",".join(value)
                why = "a guest's other events come from here"
                yield Need(NOVA_SERVICES, why, option.name, (text,))
