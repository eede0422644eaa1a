"""What a host keeps back from its guests."""

from novapool.fleet.features.feature import Feature
from novapool.fleet.features.option import setting


class Reserved(Feature):
    cpus: int | None = setting(
        "DEFAULT.reserved_host_cpus", "CPUs for the host; not beside `cpu_pinning`'s sets.", ge=0
    )
    memory_mb: int | None = setting(
        "DEFAULT.reserved_host_memory_mb", "Memory for the host and its pods, in MiB.", ge=0
    )
    disk_mb: int | None = setting("DEFAULT.reserved_host_disk_mb", "Disk space, in MiB.", ge=0)
