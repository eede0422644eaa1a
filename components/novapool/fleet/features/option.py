"""Ties a setting to its nova.conf option, its releases and its place in a MOSK deployment."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any, NamedTuple, Protocol

from pydantic import Field
from pydantic.fields import FieldInfo

from novapool.fleet.releases import RELEASES


@dataclass(frozen=True)
class Lines:
    """The values of an option that nova.conf repeats, one on each line."""

    values: tuple[str, ...]


@dataclass(frozen=True)
class File:
    """A file that goes into the pod. The option's value is its path."""

    name: str
    text: str


@dataclass(frozen=True)
class HostAddress:
    """The host's address for consoles, which only its pod knows."""


Value = str | int | float | bool | tuple[str, ...] | Lines | File | HostAddress | None
Values = Mapping[str, Value]
"""By `section.option`. None and the empty list leave an option unset."""


class Mosk(Protocol):
    """What MOSK, or a running nova.conf, says for some hosts. Scalars are text; unset is None."""

    def option(self, *names: str) -> Any:
        """The raw value under the first of these `section.option` names that has one."""

    def feature(self, path: str) -> Any:
        """The value at a dotted path below `features`."""

    def leave_out(self, message: str) -> None:
        """Report a part of the last value that is not carried over."""


class Option(NamedTuple):
    name: str | None
    since: int | None
    until: int | None
    write: Callable[[Any], Value] | None
    read: Callable[[Mosk], Any] | None

    def value_in(self, mosk: Mosk) -> Any:
        return self.read(mosk) if self.read else self.name and mosk.option(self.name)

    def lacking(self, nova: int) -> str | None:
        """Why this major version of Nova cannot take the setting."""
        if self.since and nova < self.since:
            return f"came with {release_name(self.since)}"
        if self.until and nova > self.until:
            return f"is gone after {release_name(self.until)}"
        return None


def setting(
    option: str | None,
    description: str,
    *,
    default: Any = None,
    since: int | None = None,
    until: int | None = None,
    write: Callable[[Any], Value] | None = None,
    read: Callable[[Mosk], Any] | None = None,
    **bounds: Any,
) -> Any:
    """A field that sets `section.option`, in Nova's major versions from `since` to `until`.

    `write` turns its value into the option's, and `read` finds it in another deployment. Without
    them the value is the option's own, both ways.
    """
    notes = [description]
    if option:
        notes.append("Sets `[{}] {}`.".format(*option.split(".")))
    if since:
        notes.append(f"From {release_name(since)}.")
    if until:
        notes.append(f"Up to {release_name(until)}.")
    field = Field(default, description=" ".join(notes), **bounds)
    field.metadata.append(Option(option, since, until, write, read))
    return field


def option_of(field: FieldInfo) -> Option | None:
    return next((each for each in field.metadata if isinstance(each, Option)), None)


def release_name(nova: int) -> str:
    return next(release.name for release in RELEASES if release.nova == nova)


def as_list(raw: Any) -> list[Any]:
    """A raw value of an option that nova.conf repeats."""
    return [] if raw is None else raw if isinstance(raw, list) else [raw]


def as_items(raw: Any) -> list[str]:
    """A raw value of an option that is a comma-separated list."""
    return [item.strip() for each in as_list(raw) for item in each.split(",") if item.strip()]
