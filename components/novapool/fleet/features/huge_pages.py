"""Huge pages, which the node allocates at boot and Nova finds by itself."""

import re
from collections.abc import Iterator
from typing import Annotated, Any, Self

from pydantic import Field

from novapool.fleet.features.feature import (
    Conflict,
    Context,
    Feature,
    Need,
    Obstacle,
    Specs,
    futile,
    repeated,
    scheduler_filter,
)
from novapool.fleet.features.option import Lines, Mosk, as_list, setting
from novapool.fleet.model import CommaSeparated, Model, OneOrMore, matching

_OPTION = "DEFAULT.reserved_huge_pages"
_SIZE = r"([1-9][0-9]{0,8})(?:([KMG])i?B)?"
_KIB = {None: 1, "K": 1, "M": 1 << 10, "G": 1 << 20}

Size = Annotated[str, matching(_SIZE, "a page size such as 2MB or 1GB, or a number of KiB")]


def _kib(size: str) -> int | None:
    match = re.fullmatch(_SIZE, size)
    return int(match[1]) * _KIB[match[2]] if match else None


class Pages(Model):
    node: int = Field(ge=0, description="The NUMA node.")
    size: Size = Field(description="The page size, such as `2MB`.")
    count: int = Field(ge=0, description="How many pages guests do not get.")


def _write(reserved: tuple[Pages, ...]) -> Lines:
    return Lines(tuple(f"node:{p.node},size:{_kib(p.size)},count:{p.count}" for p in reserved))


def _read(mosk: Mosk) -> Any:
    lines = (re.sub(r"\s", "", line).split(",") for line in as_list(mosk.option(_OPTION)))
    return [dict(pair.split(":") for pair in line) for line in lines] or None


class HugePages(Feature):
    sizes: Annotated[tuple[Size, ...], CommaSeparated] = setting(
        None, "The page sizes that the hosts have allocated, for checks and verdicts.", default=()
    )
    reserved: Annotated[tuple[Pages, ...], OneOrMore] = setting(
        _OPTION, "Pages for others, such as DPDK.", default=(), write=_write, read=_read
    )

    def conflicts(self, pool: Context) -> Iterator[Conflict]:
        if twice := repeated(f"{_kib(p.size)} KiB on node {p.node}" for p in self.reserved):
            message = f"only the last entry for pages of {twice} counts"
            yield futile("reserved", message, "Give each node and size one entry.")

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
