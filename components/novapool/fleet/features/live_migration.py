"""How hard and how long a host tries to live-migrate a guest away."""

from collections.abc import Iterator
from typing import Literal

from novapool.base.versions import is_older
from novapool.fleet.features.feature import (
    Conflict,
    Context,
    Feature,
    Machine,
    futile,
    refused,
)
from novapool.fleet.features.option import setting


class LiveMigration(Feature):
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
            yield futile(
                "auto_converge",
                "Nova ignores auto-converge where post-copy is permitted",
                "Turn one of them off.",
            )
        if self.timeout_action == "force_complete" and self.completion_timeout == 0:
            yield futile(
                "timeout_action",
                "a completion timeout of 0 never forces a migration",
                "Give a `completion_timeout` above 0.",
            )
        vfio = pool.settings.vgpu.types or any(d.live_migratable for d in pool.settings.pci.devices)
        if self.post_copy and vfio:
            yield futile(
                "post_copy",
                "guests with a vGPU or PCI device cannot migrate while post-copy is permitted",
                "Set `post_copy: false` in this pool.",
            )

    def host_conflicts(self, host: Machine) -> Iterator[Conflict]:
        if self.post_copy and (self.parallel_connections or 1) > 1 and is_older(host.qemu, (10, 1)):
            yield refused(
                "parallel_connections",
                "parallel connections together with post-copy need QEMU 10.1",
                "Use one of the two, or upgrade QEMU.",
            )
