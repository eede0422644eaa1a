"""How nova-compute does its work: migrations, the image cache, reboots and notifications."""

from collections.abc import Iterator
from typing import Any, Literal, Self

from novapool.base.data import as_list
from novapool.base.versions import is_older
from novapool.fleet.features.feature import (
    NOVA_SERVICES,
    Conflict,
    Context,
    Feature,
    Machine,
    Mosk,
    Need,
    Obstacle,
    declared,
    ineffective,
    refused,
    setting,
)
from novapool.fleet.model import CommaListed, Word


class LiveMigration(Feature):
    """How hard and how long a host tries to live-migrate a guest away."""

    completion_timeout: int | None = setting(
        "libvirt.live_migration_completion_timeout",
        "Seconds per GiB until `timeout_action`; 0 waits for ever.",
        ge=0,
    )
    timeout_action: Literal["abort", "force_complete"] | None = setting(
        "libvirt.live_migration_timeout_action",
        "Forcing starts post-copy if that is permitted, and else pauses the guest.",
    )
    post_copy: bool | None = setting(
        "libvirt.live_migration_permit_post_copy",
        "Permit post-copy, during which a network fault loses the guest.",
    )
    auto_converge: bool | None = setting(
        "libvirt.live_migration_permit_auto_converge", "Slow a busy guest down until it can move."
    )
    bandwidth_mib: int | None = setting(
        "libvirt.live_migration_bandwidth", "The limit in MiB/s; 0 is none.", ge=0
    )
    downtime_ms: int | None = setting(
        "libvirt.live_migration_downtime", "The longest pause at the switch.", ge=100
    )
    downtime_steps: int | None = setting(
        "libvirt.live_migration_downtime_steps", "The steps up to that pause.", ge=3
    )
    downtime_delay: int | None = setting(
        "libvirt.live_migration_downtime_delay", "Seconds per GiB between the steps.", ge=3
    )
    concurrent: int | None = setting(
        "DEFAULT.max_concurrent_live_migrations", "Outgoing migrations at once.", ge=0
    )
    parallel_connections: int | None = setting(
        "libvirt.live_migration_parallel_connections", "Connections per migration.", since=33, ge=1
    )

    def conflicts(self, pool: Context) -> Iterator[Conflict]:
        if self.post_copy and self.auto_converge:
            yield ineffective(
                "auto_converge",
                "Nova ignores auto-converge where post-copy is permitted",
                "Turn one of them off.",
            )
        if self.timeout_action == "force_complete" and self.completion_timeout == 0:
            yield ineffective(
                "timeout_action",
                "a completion timeout of 0 never forces a migration",
                "Give a `completion_timeout` above 0.",
            )
        vfio = pool.settings.vgpu.types or any(d.live_migratable for d in pool.settings.pci.devices)
        if self.post_copy and vfio:
            yield ineffective(
                "post_copy",
                "guests with a vGPU or PCI device cannot migrate while post-copy is permitted",
                "Set `post_copy: false` in this pool.",
            )

    def host_conflicts(self, host: Machine, pool: Context) -> Iterator[Conflict]:
        if self.post_copy and (self.parallel_connections or 1) > 1 and is_older(host.qemu, (10, 1)):
            yield refused(
                "parallel_connections",
                "parallel connections together with post-copy need QEMU 10.1",
                "Use one of the two, or upgrade QEMU.",
            )


class ImageCache(Feature):
    """The copies of Glance's images that a host keeps for guests on local disks."""

    interval: int | None = setting(
        "image_cache.manager_interval", "Seconds between clean-ups; -1 turns them off.", ge=-1
    )
    remove_unused: bool | None = setting(
        "image_cache.remove_unused_base_images", "Remove images that no guest uses."
    )
    keep_originals: int | None = setting(
        "image_cache.remove_unused_original_minimum_age_seconds",
        "Seconds to keep an unused image.",
        ge=0,
    )
    keep_resized: int | None = setting(
        "image_cache.remove_unused_resized_minimum_age_seconds",
        "Seconds to keep an unused resized copy.",
        ge=0,
    )
    folder: Word | None = setting(
        "image_cache.subdirectory_name", "The cache's folder in /var/lib/nova/instances."
    )

    @property
    def _folder(self) -> str:
        return self.folder or "_base"

    def conflicts(self, pool: Context) -> Iterator[Conflict]:
        if self.remove_unused and self.interval == -1:
            message = "nothing is removed while clean-ups are off"
            yield ineffective("remove_unused", message, "Give an `interval` of 0 or more.")

    def obstacles(self, destination: Self, nova: int) -> Iterator[Obstacle]:
        if self._folder != destination._folder:
            yield Obstacle(
                "The hosts keep their image caches in different folders, and a qcow2 disk names "
                "its base image by path."
            )

    def changes(self, old: Self) -> Iterator[Conflict]:
        if self._folder != old._folder:
            yield ineffective(
                "folder",
                f"running guests' disks still rest on images in {old._folder}, which Nova no "
                "longer cleans up",
                "Leave that folder in place until those guests are gone.",
            )


class HostBoot(Feature):
    """What happens to guests when their host has rebooted."""

    resume_guests: bool | None = setting(
        "DEFAULT.resume_guests_state_on_host_boot",
        "Start the guests that were running. On by default.",
    )


_DRIVER = "oslo_messaging_notifications.driver"

Topics = CommaListed[Word]


def _driver(mosk: Mosk) -> Any:
    drivers = as_list(mosk.option(_DRIVER))
    return drivers[0] if len(drivers) == 1 else drivers or None


class Notifications(Feature):
    """The events that a host sends for billing and monitoring."""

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
            yield ineffective(key, "without a driver nothing is sent", "Set `driver: messagingv2`.")

    def needs(self, pool: Context) -> Iterator[Need]:
        for key, option in declared(type(self)).items():
            if self.driver == "messagingv2" and (value := getattr(self, key)):
                text = value if isinstance(value, str) else ",".join(value)
                why = "a guest's other events come from here"
                yield Need(NOVA_SERVICES, why, option.name, (text,))
