"""Persistent memory namespaces for guests."""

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
    refused,
    repeated,
    scheduler_filter,
)
from novapool.fleet.features.option import Mosk, as_items, setting
from novapool.fleet.model import CommaSeparated, Model, OneOrMore, Word

_OPTION = "libvirt.pmem_namespaces"


class Namespaces(Model):
    label: Word = Field(description="What a flavor's `hw:pmem` names.")
    names: Annotated[tuple[Word, ...], CommaSeparated] = Field(
        min_length=1, description="Namespaces that each host has, as `ndctl list` names them."
    )


def _read(mosk: Mosk) -> Any:
    pairs = (item.split(":") for item in as_items(mosk.option(_OPTION)))
    return [{"label": label, "names": names.split("|")} for label, names in pairs] or None


class Vpmem(Feature):
    namespaces: Annotated[tuple[Namespaces, ...], OneOrMore] = setting(
        _OPTION,
        "The hosts' namespaces, by label.",
        default=(),
        write=lambda listed: tuple(f"{each.label}:{'|'.join(each.names)}" for each in listed),
        read=_read,
    )

    @property
    def _labels(self) -> set[str]:
        return {each.label.upper() for each in self.namespaces}

    @property
    def _labelled(self) -> set[tuple[str, str]]:
        return {(name, each.label.upper()) for each in self.namespaces for name in each.names}

    def conflicts(self, pool: Context) -> Iterator[Conflict]:
        if twice := repeated(name for each in self.namespaces for name in each.names):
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
            yield futile("namespaces", message, "Move the guests that hold it away first.")

    def needs(self, pool: Context) -> Iterator[Need]:
        yield scheduler_filter("NUMATopologyFilter", "persistent memory")
