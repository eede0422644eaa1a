"""Guests' memory: in huge pages, in files, persistent or encrypted."""

import re
from collections.abc import Iterator
from typing import Annotated, Any, Self

from novapool.base.data import as_items, as_list, is_true
from novapool.base.words import repeated
from novapool.fleet.features.feature import (
    Conflict,
    Context,
    Feature,
    Lines,
    Machine,
    Mosk,
    Need,
    Obstacle,
    Specs,
    ineffective,
    refused,
    scheduler_filter,
    setting,
)
from novapool.fleet.model import CommaListed, Listed, Model, Word, matching, required

_RESERVED_PAGES = "DEFAULT.reserved_huge_pages"
_SIZE = r"([1-9][0-9]{0,8})(?:([KMG])i?B)?"
_KIB = {None: 1, "K": 1, "M": 1 << 10, "G": 1 << 20}

PageSize = Annotated[str, matching(_SIZE, "a page size such as 2MB or 1GB, or a number of KiB")]


def _kib(size: str) -> int | None:
    match = re.fullmatch(_SIZE, size)
    return int(match[1]) * _KIB[match[2]] if match else None


class ReservedPages(Model):
    node: int = required("The NUMA node.", ge=0)
    size: PageSize = required("The page size, such as `2MB`.")
    count: int = required("How many pages guests do not get.", ge=0)


def _write_pages(reserved: tuple[ReservedPages, ...]) -> Lines:
    return Lines(tuple(f"node:{p.node},size:{_kib(p.size)},count:{p.count}" for p in reserved))


def _read_pages(mosk: Mosk) -> Any:
    lines = (re.sub(r"\s", "", line).split(",") for line in as_list(mosk.option(_RESERVED_PAGES)))
    return [dict(pair.split(":") for pair in line) for line in lines] or None


class HugePages(Feature):
    """Huge pages, which the node allocates at boot and Nova finds by itself."""

    sizes: CommaListed[PageSize] = setting(
        None, "The page sizes that the hosts have allocated, for checks and verdicts.", default=()
    )
    reserved: Listed[ReservedPages] = setting(
        _RESERVED_PAGES,
        "Pages for others, such as DPDK.",
        default=(),
        write=_write_pages,
        read=_read_pages,
    )

    def conflicts(self, pool: Context) -> Iterator[Conflict]:
        if twice := repeated(f"{_kib(p.size)} KiB on node {p.node}" for p in self.reserved):
            message = f"only the last entry for pages of {twice} counts"
            yield ineffective("reserved", message, "Give each node and size one entry.")

    def host_conflicts(self, host: Machine, pool: Context) -> Iterator[Conflict]:
        known = host.platform.page_sizes
        for key, sizes in (("sizes", self.sizes), ("reserved", [p.size for p in self.reserved])):
            if known and (lacking := [size for size in sizes if _kib(size) not in known]):
                message = f"the hosts have no pages of {' or '.join(dict.fromkeys(lacking))}"
                yield ineffective(key, message, "Use sizes that `virsh capabilities` lists.")

    def flavor_faults(self, specs: Specs, pool: Context) -> Iterator[str]:
        size = specs.get("hw:mem_page_size", "")
        if self.sizes and _kib(size) not in (None, 4, *map(_kib, self.sizes)):
            yield f"it needs pages of {size}, which are not in `huge_pages.sizes`"

    def obstacles(self, destination: Self, nova: int) -> Iterator[Obstacle]:
        theirs = set(map(_kib, destination.sizes))
        if lacking := [size for size in self.sizes if _kib(size) not in theirs]:
            yield Obstacle(
                f"The destination's pool lists no huge pages of {' or '.join(lacking)}, and guests "
                "on such pages need free ones."
            )

    def needs(self, pool: Context) -> Iterator[Need]:
        yield scheduler_filter("NUMATopologyFilter", "huge pages")


_RESERVED_BY_DEFAULT = 512


class FileBackedMemory(Feature):
    """Guests' memory in files, on a store that the node mounts at /var/lib/libvirt/qemu/ram."""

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
            yield ineffective("size_mb", message, "Give each a pool of its own.")

    def flavor_faults(self, specs: Specs, pool: Context) -> Iterator[str]:
        if self.size_mb and "hw:mem_page_size" in specs:
            yield "it chooses a page size, which `file_backed_memory` rules out"

    def changes(self, old: Self) -> Iterator[Conflict]:
        if bool(self.size_mb) != bool(old.size_mb):
            yield ineffective(
                "size_mb",
                "running guests keep their memory where it is, but Nova counts it against the "
                "other store",
                "Empty the hosts first.",
            )


_PMEM_NAMESPACES = "libvirt.pmem_namespaces"


class PmemNamespaces(Model):
    label: Word = required("What a flavor's `hw:pmem` names.")
    names: CommaListed[Word] = required(
        "Namespaces that each host has, as `ndctl list` names them.", min_length=1
    )


def _read_namespaces(mosk: Mosk) -> Any:
    pairs = (item.split(":") for item in as_items(mosk.option(_PMEM_NAMESPACES)))
    return [{"label": label, "names": names.split("|")} for label, names in pairs] or None


class Vpmem(Feature):
    """Persistent memory namespaces for guests."""

    namespaces: Listed[PmemNamespaces] = setting(
        _PMEM_NAMESPACES,
        "The hosts' namespaces, by label.",
        default=(),
        write=lambda listed: tuple(f"{entry.label}:{'|'.join(entry.names)}" for entry in listed),
        read=_read_namespaces,
    )

    @property
    def _labels(self) -> set[str]:
        return {entry.label.upper() for entry in self.namespaces}

    @property
    def _labelled(self) -> set[tuple[str, str]]:
        return {(name, entry.label.upper()) for entry in self.namespaces for name in entry.names}

    def conflicts(self, pool: Context) -> Iterator[Conflict]:
        if twice := repeated(name for entry in self.namespaces for name in entry.names):
            message = f"the namespace {twice} is listed twice"
            yield refused("namespaces", message, "Give each namespace one label.")

    def flavor_faults(self, specs: Specs, pool: Context) -> Iterator[str]:
        wanted = {label.strip().upper() for label in specs.get("hw:pmem", "").split(",")}
        if lacking := sorted(wanted - self._labels - {""}):
            yield f"it asks for {', '.join(lacking)}, which is no label in `vpmem.namespaces`"

    def obstacles(self, destination: Self, nova: int) -> Iterator[Obstacle]:
        if lacking := sorted(self._labels - destination._labels):
            yield Obstacle(
                f"The destination has no persistent memory labelled {' or '.join(lacking)}, so "
                "guests with it cannot move."
            )

    def changes(self, old: Self) -> Iterator[Conflict]:
        if lost := sorted(name for name, _ in old._labelled - self._labelled):
            message = f"the namespace {', '.join(lost)} goes or is relabelled, and may be in use"
            yield ineffective("namespaces", message, "Move the guests that hold it away first.")

    def needs(self, pool: Context) -> Iterator[Need]:
        yield scheduler_filter("NUMATopologyFilter", "persistent memory")


class Sev(Feature):
    """AMD's memory encryption, which Nova offers wherever the host's kernel and libvirt do."""

    available: bool | None = setting(None, "The hosts have SEV turned on, for checks and verdicts.")
    max_guests: int | None = setting(
        "libvirt.num_memory_encrypted_guests",
        "Encrypted guests per host; by default as many as libvirt reports.",
        until=33,
        ge=0,
    )

    @property
    def _offered(self) -> bool:
        return bool(self.available or self.max_guests) and self.max_guests != 0

    @property
    def _key(self) -> str:
        return "available" if self.available else "max_guests"

    def conflicts(self, pool: Context) -> Iterator[Conflict]:
        if self._offered and pool.settings.virt_type != "kvm":
            yield ineffective(self._key, "SEV needs KVM", "Set `virt_type: kvm`.")

    def host_conflicts(self, host: Machine, pool: Context) -> Iterator[Conflict]:
        if self._offered and host.vendor not in (None, "AMD"):
            yield ineffective(
                self._key, "only AMD CPUs have SEV", "Move these hosts to another pool."
            )
        elif self._offered and host.platform.supports("features/sev") is False:
            remedy = "Turn SEV on in their firmware and kernel, and read their facts again."
            yield ineffective(self._key, "the hosts' libvirt offers no SEV", remedy)

    def flavor_faults(self, specs: Specs, pool: Context) -> Iterator[str]:
        encrypts = is_true(specs.get("hw:mem_encryption"))
        amd = specs.get("hw:mem_encryption_model", "amd-sev").startswith("amd-")
        if encrypts and amd and not self._offered:
            yield "it encrypts memory, and `sev` does not say that the pool can"

    def obstacles(self, destination: Self, nova: int) -> Iterator[Obstacle]:
        if self._offered:
            yield Obstacle("Nova refuses to live-migrate a guest with encrypted memory.")
