"""Guests' memory in files, on a store that the node mounts at /var/lib/libvirt/qemu/ram."""

from collections.abc import Iterator
from typing import Self

from novapool.fleet.features.feature import Conflict, Context, Feature, Specs, futile, refused
from novapool.fleet.features.option import setting

_RESERVED_BY_DEFAULT = 512


class FileBackedMemory(Feature):
    size_mb: int | None = setting(
        "libvirt.file_backed_memory",
        "The store's size in MiB, reported as the host's memory.",
        ge=0,
    )

    def conflicts(self, pool: Context) -> Iterator[Conflict]:
        if not self.size_mb:
            return
        if pool.settings.allocation_ratios.ram != 1:
            yield refused(
                "size_mb",
                "file-backed memory needs an enforced RAM ratio of 1",
                "Set `allocation_ratios.ram: 1`.",
            )
        reserved = pool.settings.reserved.memory_mb
        reserved = _RESERVED_BY_DEFAULT if reserved is None else reserved
        if reserved and (pool.nova >= 34 or reserved >= self.size_mb):
            message = f"file-backed memory cannot have {reserved} MiB reserved"
            yield refused("size_mb", message, "Set `reserved.memory_mb: 0`.")
        if pool.settings.huge_pages.sizes:
            message = "guests cannot use huge pages on a host with file-backed memory"
            yield futile("size_mb", message, "Give each a pool of its own.")

    def flavor_faults(self, specs: Specs, pool: Context) -> Iterator[str]:
        if self.size_mb and "hw:mem_page_size" in specs:
            yield "it chooses a page size, which `file_backed_memory` rules out"

    def changes(self, old: Self) -> Iterator[Conflict]:
        if bool(self.size_mb) != bool(old.size_mb):
            yield futile(
                "size_mb",
                "running guests keep their memory where it is, but Nova counts it against the "
                "other store",
                "Empty the hosts first.",
            )
