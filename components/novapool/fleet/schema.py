"""A fleet's top-level keys."""

import datetime
from collections.abc import Callable, Mapping, Sequence
from typing import TYPE_CHECKING, Annotated, Any, Literal, Self

from pydantic import (
    AfterValidator,
    BeforeValidator,
    StringConstraints,
    WrapSerializer,
    WrapValidator,
    model_validator,
)

from novapool.fleet.control_plane import ControlPlane
from novapool.fleet.hosts import Host, Hosts
from novapool.fleet.model import (
    Converted,
    DnsLabel,
    FilePath,
    FilePaths,
    HostName,
    Labels,
    LabelValues,
    Listed,
    Model,
    Numeric,
    OneOrMore,
    OrEmpty,
    Text,
    Unquoted,
    Word,
    block,
    dns_label,
    matching,
    optional,
    required,
)
from novapool.fleet.releases import find_release
from novapool.fleet.runtime import Kubernetes, LibvirtSettings, Ssh, Timeouts
from novapool.fleet.settings import Settings

ChangeKind = Literal[
    "backend",
    "zone",
    "rename",
    "remove-host",
    "remove-pool",
    "replace",
    "hand-back",
    "architecture",
]
Reason = Annotated[str, matching(r"\s*\S[\s\S]*", "a reason")]


class Acknowledgement(Model):
    """A person's consent to one change that `up` would refuse on a host with guests."""

    change: ChangeKind = required("The kind of change, as the refusal names it.")
    hosts: Listed[HostName] = required("The hosts on which it may happen.", min_length=1)
    old: Annotated[str, Unquoted] = optional("", "The deployed value, if there is one.")
    new: Annotated[str, Unquoted] = optional("", "The new value, if there is one.")
    reason: Reason = required("Why this is acceptable.")


AggregateName = Annotated[Text, StringConstraints(max_length=255)]


def _without_zone(metadata: dict[str, str]) -> dict[str, str]:
    if "availability_zone" in metadata:
        raise ValueError("give the availability zone as `zone`")
    if reserved := sorted(key for key in metadata if key.startswith("novapool_")):
        raise ValueError(f"{reserved[0]} marks the aggregates that novapool names")
    return metadata


class NamedAggregate(Model):
    """An aggregate under a name of your own, such as one that a running cloud already has."""

    zone: Annotated[Text, Unquoted] | None = optional(
        None, "The availability zone that it gives its hosts."
    )
    metadata: Annotated[Labels, AfterValidator(_without_zone)] = optional(
        dict, "All of its metadata."
    )
    hosts: Listed[HostName] = optional((), "Hosts by name.")
    match: Labels = optional(dict, "Also hosts with all of these labels.")


class LibvirtPods(Model):
    namespace: DnsLabel = required("Their namespace.")
    selector: Labels = required("Pods with all of these labels.", min_length=1)
    container: DnsLabel = optional("libvirt", "The container that has `virsh`.")


class Discovery(Model):
    """Where `novapool discover` looks for hosts, and what it keeps of them."""

    selector: Labels = optional(
        dict, "Nodes with all of these labels become hosts. Without any, none is added."
    )
    labels: Listed[Text] = optional(
        (), "Keys of labels that follow the Nodes, also in removal. `*` is any text."
    )
    libvirt_pods: LibvirtPods | None = optional(
        None, "Another deployment's libvirt pods, read on Nodes that have none of ours."
    )


DEFAULT_NAME = "novapool"
DEFAULT_POOL = "default"

PoolName = Annotated[str, dns_label(50)]


class Pool(Settings):
    """The hosts that have some labels, and the settings in which they differ from `defaults`."""

    match: Labels = optional(dict, "Hosts with all of these labels.")
    deployed_as: PoolName | None = optional(
        None, "The pool's earlier name, which everything deployed keeps."
    )
    isolated: bool = optional(
        False, "Keep out guests whose flavor does not require this pool's trait."
    )


class Group(Model):
    """Pins a name on CPUs or hosts, instead of the name that comes from the hardware."""

    cpus: Listed[DnsLabel] = optional((), "Hardware names, such as `intel-6-85-7`.")
    match: Labels = optional(dict, "Hosts with all of these labels.")
    hosts: Listed[HostName] = optional((), "Hosts by name.")

    @model_validator(mode="after")
    def _selects_something(self) -> Self:
        if not (self.cpus or self.match or self.hosts):
            raise ValueError("give `cpus`, `match` or `hosts`")
        return self


class Zones(Model):
    by: Literal["cpu", "pool", "label", "none"] = optional(
        "none", "What a host's availability zone is named after."
    )
    label: Text | None = optional(None, "The label's key, with `by: label`.")

    @model_validator(mode="after")
    def _label_goes_with_by_label(self) -> Self:
        if (self.by == "label") != (self.label is not None):
            raise ValueError("`by: label` and `label: KEY` go together")
        return self


class Flavor(Model):
    vcpus: int = required("Virtual CPUs.", ge=1)
    ram_mb: int = required("Memory in MiB.", ge=1)
    disk_gb: int = optional(0, "The root disk in GiB.", ge=0)
    group: DnsLabel | None = optional(None, "Run only in this CPU group.")
    pool: PoolName | None = optional(None, "Run only in this pool.")
    require_traits: bool | None = optional(
        None,
        "Also require the group's and pool's traits, which needs no filter. It is on where "
        "`manage_pods` is `all`.",
    )
    public: bool = optional(True, "Visible to every project.")
    extra_specs: Labels = optional(dict, "Further extra specs.")

    @model_validator(mode="after")
    def _is_tied(self) -> Self:
        if not (self.group or self.pool):
            raise ValueError("tie the flavor to a `group`, a `pool` or both")
        return self


_LabelChoices = Annotated[
    dict[str, Annotated[tuple[Annotated[str, Unquoted], ...], OneOrMore]], LabelValues
]


class Selector(Model):
    """Hosts that meet every key that is given, each with any of its values."""

    all: bool = optional(False, "Every host.")
    hosts: Listed[HostName] = optional((), "Hosts by name.")
    match: Converted[_LabelChoices, Mapping[str, str | Sequence[str]]] = optional(
        dict, "Hosts with these labels, each with a value or a list of values."
    )
    pool: Listed[str] = optional((), "Hosts in these pools.")
    zone: Listed[str] = optional((), "Hosts in these zones.")
    group: Listed[str] = optional((), "Hosts in these CPU groups.")

    @property
    def is_given(self) -> bool:
        return any((self.all, self.hosts, self.match, self.pool, self.zone, self.group))

    def __str__(self) -> str:
        labels = (f"{key}={' or '.join(sorted(v))}" for key, v in sorted(self.match.items()))
        named = {"pool": self.pool, "zone": self.zone, "group": self.group}
        places = (f"{key} {' or '.join(sorted(values))}" for key, values in named.items() if values)
        terms = filter(None, (", ".join(sorted(self.hosts)), *labels, *places))
        return " and ".join(terms) or "all hosts"


class Waiver(Selector):
    rule: Word = required("The rule's id.")
    reason: Reason = required("Why this is acceptable.")
    expires: datetime.date = required("The last day on which the waiver holds.")

    @model_validator(mode="after")
    def _names_hosts(self) -> Self:
        if not self.is_given:
            raise ValueError("a waiver needs `hosts`, `match`, `pool`, `zone`, `group` or `all`")
        return self


FlavorName = Annotated[
    str, matching(r"[A-Za-z0-9]([A-Za-z0-9._ -]{0,253}[A-Za-z0-9])?", "letters, digits and `._ -`")
]


def _all_or_some(hosts: tuple[str, ...]) -> tuple[str, ...]:
    if len(hosts) > 1 and (words := {"all", "none"}.intersection(hosts)):
        raise ValueError(f"`{min(words)}` stands alone; it cannot be a member of a list of hosts")
    return hosts or ("none",)


def _not_blank(hosts: Any) -> Any:
    if hosts is None:
        # A list whose hosts are all commented out must not read as "stop every pod".
        raise ValueError("is empty; write `all`, `none` or the hosts' names")
    return hosts


NotBlank = BeforeValidator(_not_blank)


def _unless_path(value: Any, handle: Callable[[Any], Any]) -> Any:
    return value if isinstance(value, str) else handle(value)


if TYPE_CHECKING:
    _HostsOrPath = Hosts | str
else:
    # pydantic would report each fault of a union once for each of its sides.
    _HostsOrPath = Annotated[Hosts, WrapValidator(_unless_path), WrapSerializer(_unless_path)]
_GivenHosts = Mapping[str, Host] | FilePath
_Version = Annotated[Literal[1], Numeric]
_VERSION = "The format's version."
_HOSTS = "The hosts, or the path of a file that holds this map."


class FleetSpec(Model):
    """A fleet. Its paths are relative to the file that holds this call."""

    version: _Version = optional(1, _VERSION)
    name: Annotated[str, dns_label(30)] = optional(
        DEFAULT_NAME, "Starts the name of everything deployed. It cannot change later."
    )
    openstack_release: Annotated[
        str, AfterValidator(lambda text: find_release(text).name), Unquoted
    ] = required("The control plane's release, by number or code name.")
    defaults: Settings = block(Settings, "The settings that every pool starts from.")
    pools: dict[PoolName, Annotated[Pool, OrEmpty]] = block(
        dict, "Overrides by label. Other hosts are in `default`."
    )
    groups: dict[DnsLabel, Group] = block(dict, "Pinned names for CPU groups.")
    zones: Zones = block(Zones)
    aggregates: dict[AggregateName, Annotated[NamedAggregate, OrEmpty]] = block(
        dict,
        "Aggregates under your own names. One that exists is imported, and none is ever deleted.",
    )
    manage_pods: Annotated[Listed[HostName], AfterValidator(_all_or_some), NotBlank] = optional(
        ("all",),
        "The hosts on which novapool runs libvirt and nova-compute: `all`, `none` or "
        "their names. Something else runs them on the others.",
    )
    flavors: dict[FlavorName, Flavor] = block(dict, "Flavors tied to a group or a pool.")
    hosts: Converted[_HostsOrPath, _GivenHosts] = required(_HOSTS)
    discovery: Discovery = block(Discovery)
    cpu_map: Converted[Text | None, FilePath | None] = optional(
        None, "A folder with libvirt's CPU map, used instead of the built-in ones."
    )
    control_plane: ControlPlane = block(ControlPlane)
    kubernetes: Kubernetes = block(Kubernetes)
    libvirt: LibvirtSettings = block(LibvirtSettings)
    ssh: Ssh = block(Ssh)
    timeouts: Timeouts = block(Timeouts)
    acknowledge: Listed[Acknowledgement] = optional(
        (), "Changes that may go ahead on hosts with guests."
    )
    waivers: Listed[Waiver] = optional((), "Findings that are accepted for a while.")
    rules: FilePaths = optional((), "Python files with rules of your own.")


class FleetFile(FleetSpec):
    """A whole fleet, with its hosts."""

    version: _Version = required(_VERSION)
    hosts: Converted[Hosts, _GivenHosts] = required(_HOSTS)
