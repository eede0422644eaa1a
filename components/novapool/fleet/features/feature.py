"""How a feature is declared, and what the plan, the manifests and `impact` ask every feature."""

from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass
from functools import cache
from typing import TYPE_CHECKING, Any, ClassVar, Literal, NamedTuple, Protocol, Self, cast

from pydantic import Field

from novapool.base.words import repeated
from novapool.cpu import Platform
from novapool.fleet.model import Model
from novapool.fleet.releases import RELEASES

if TYPE_CHECKING:
    from novapool.fleet.settings import Settings


@dataclass(frozen=True)
class Lines:
    """The values of an option that nova.conf repeats, one on each line."""

    values: tuple[str, ...]


@dataclass(frozen=True)
class PodFile:
    """A file that goes into the pod. The option's value is its path."""

    name: str
    text: str


@dataclass(frozen=True)
class HostAddress:
    """The host's address for consoles, which only its pod knows."""


Value = str | int | float | bool | tuple[str, ...] | Lines | PodFile | HostAddress | None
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


class SettingOption(NamedTuple):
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
    field.metadata.append(SettingOption(option, since, until, write, read))
    return field


def release_name(nova: int) -> str:
    return next(release.name for release in RELEASES if release.nova == nova)


Service = Literal[
    "api", "metadata", "scheduler", "conductor", "novncproxy", "spicehtml5proxy", "serialproxy"
]
NOVA_SERVICES: tuple[Service, ...] = ("api", "scheduler", "conductor")
Specs = Mapping[str, str]


class Context(NamedTuple):
    """The pool that a feature is in."""

    settings: "Settings"
    nova: int


class Machine(NamedTuple):
    """A host's facts. What is not known is None, or an empty version."""

    vendor: str | None
    libvirt: tuple[int, ...]
    qemu: tuple[int, ...]
    platform: Platform
    is_arm: bool

    def lacks(self, path: str, value: str, virt_type: str) -> bool:
        """Whether its domcapabilities list what there is at `path`, and leave this value out."""
        offered = self.platform.values(path, virt_type)
        return offered is not None and value not in offered


Effect = Literal["start", "kvm", "boot", "doubt", "futile"]
"""nova-compute does not start, or not for lack of KVM; guests do not boot; either may happen,
depending on the image; or Nova does not do what the setting suggests."""


class Conflict(NamedTuple):
    key: str
    """The dotted key within its block that the finding points to."""
    message: str
    remedy: str
    effect: Effect


class Obstacle(NamedTuple):
    message: str
    blocks: bool = False
    """It stops every guest of the source. Otherwise it is a note about some."""


class Need(NamedTuple):
    """Something that the control plane must have for this fleet."""

    services: tuple[Service, ...]
    why: str
    option: str | None = None
    """`section.option`; None where `why` says it all."""
    values: tuple[str, ...] = ()
    form: Literal["value", "items", "lines"] = "value"
    """The option's one value, items that its list must hold, or lines that it must repeat."""
    subject: str = ""
    """What the lines define. Two pools must not define it differently."""


def refused(key: str, message: str, remedy: str) -> Conflict:
    """Nova does not start like this."""
    return Conflict(key, message, remedy, "start")


def ineffective(key: str, message: str, remedy: str) -> Conflict:
    """Nova starts, but does not do what the setting suggests."""
    return Conflict(key, message, remedy, "futile")


def overridden(key: str, names: Iterable[str], remedy: str) -> Iterator[Conflict]:
    """For a list that Nova reads by name, so that a repeated name hides its earlier entries."""
    if twice := repeated(names):
        yield ineffective(key, f"only the last entry for {twice} counts", remedy)


def scheduler_filter(name: str, why: str) -> Need:
    return Need(("scheduler",), why, "filter_scheduler.enabled_filters", (name,), "items")


class Feature(Model):
    """A block of a pool's settings. With nothing set it adds nothing, and Nova's defaults apply.

    Fields are declared with `setting`, and must be hashable.
    """

    also_sets: ClassVar[tuple[str, ...]] = ()
    """What `options` sets beyond its fields' options. A `*` stands for part of a section's name."""

    @classmethod
    def unset(cls) -> Self:
        return cast("Self", _unset(cls))

    @property
    def is_set(self) -> bool:
        return bool(self.model_fields_set) and vars(self) != vars(self.unset())

    def options(self, pool: Context) -> Values:
        values: dict[str, Value] = {}
        for key, option in declared(type(self)).items():
            if option.name and (value := getattr(self, key)) not in (None, ()):
                values[option.name] = option.write(value) if option.write else value
        return values

    def steps(self) -> Iterable[Mapping[str, Any]]:
        """Calls of modules in novapool.node, as `{"step": MODULE, **arguments}`, to prepare."""
        return ()

    def accounts(self) -> Iterable[str]:
        """Sections of nova.conf that need Keystone's service user."""
        return ()

    def conflicts(self, pool: Context) -> Iterable[Conflict]:
        return ()

    def host_conflicts(self, host: Machine, pool: Context) -> Iterable[Conflict]:
        return ()

    def flavor_faults(self, specs: Specs, pool: Context) -> Iterable[str]:
        """Why guests with these extra specs cannot start here. Asked even if nothing is set."""
        return ()

    def obstacles(self, destination: Self, nova: int) -> Iterable[Obstacle]:
        """To live migration from a host with this feature. Either side may be unset."""
        return ()

    def changes(self, old: Self) -> Iterable[Conflict]:
        """What going from `old` to this does to a running host. Either may be unset."""
        return ()

    def needs(self, pool: Context) -> Iterable[Need]:
        return ()


@cache
def _unset(feature: type[Feature]) -> Feature:
    """One for all, and not validated: building a validator for each would slow every command."""
    return feature.model_construct()


@cache
def declared(model: type[Model]) -> dict[str, SettingOption]:
    """The fields that were made by `setting`."""
    marks = ((key, mark) for key, field in model.model_fields.items() for mark in field.metadata)
    return {key: mark for key, mark in marks if isinstance(mark, SettingOption)}


def stated(model: Model) -> Iterator[tuple[tuple[str | int, ...], SettingOption]]:
    """The path and option of each setting that has a value, those in lists included."""
    for key, option in declared(type(model)).items():
        if (value := getattr(model, key)) not in (None, ()):
            yield (key,), option
            for index, item in enumerate(value if isinstance(value, tuple) else ()):
                if isinstance(item, Model):
                    yield from (((key, index, *path), inner) for path, inner in stated(item))
