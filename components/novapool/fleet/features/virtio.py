"""The queues of guests' virtio network interfaces."""

from collections.abc import Iterator
from typing import Annotated, Literal, Self

from novapool.fleet.features.feature import Conflict, Feature, Obstacle, futile
from novapool.fleet.features.option import setting
from novapool.fleet.model import Numeric

QueueSize = Annotated[Literal[256, 512, 1024], Numeric]


class Virtio(Feature):
    rx_queue_size: QueueSize | None = setting("libvirt.rx_queue_size", "The receive queue.")
    tx_queue_size: QueueSize | None = setting(
        "libvirt.tx_queue_size", "The transmit queue, for vhost-user and vDPA."
    )
    max_queues: int | None = setting("libvirt.max_queues", "The most queues of a port.", ge=1)

    def obstacles(self, destination: Self, nova: int) -> Iterator[Obstacle]:
        if vars(self) != vars(destination):
            yield Obstacle(
                "The hosts' virtio queues differ. Nova describes a guest's ports by the settings "
                "of the host that it leaves, so its next move may fail until a hard reboot."
            )

    def changes(self, old: Self) -> Iterator[Conflict]:
        for key, value in self:
            if value != getattr(old, key):
                yield futile(
                    key,
                    f"running guests keep their `{key}`, but Nova describes their ports with the "
                    "new one when they migrate, which may fail",
                    "Hard-reboot the guests, or change empty hosts.",
                )
