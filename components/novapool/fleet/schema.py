"""A fleet's top-level keys."""

import datetime
from typing import Annotated, Literal, Self

from pydantic import AfterValidator, Field, StringConstraints, model_validator

from novapool.fleet.control_plane import ControlPlane
from novapool.fleet.hosts import Hosts
from novapool.fleet.model import (
    HostName,
    Labels,
    Model,
    Numeric,
    OneOrMore,
    OrEmpty,
    Text,
    Unquoted,
    Word,
    dns_label,
    matching,
)
from novapool.fleet.releases import find_release
from novapool.fleet.runtime import Kubernetes, LibvirtSettings, Ssh, Timeouts
from novapool.fleet.settings import Settings

ChangeKind = Literal[
    "backend", "zone", "rename", "remove-host", "remove-pool", "replace", "hand-back"
]
Reason = Annotated[str, matching(r"\s*\S[\s\S]*", "a reason")]


class Acknowledgement(Model):
    """A person's consent to one change that `up` would refuse on a host with guests."""

    change: ChangeKind = Field(description="The kind of change, as the refusal names it.")
    hosts: Annotated[tuple[HostName, ...], OneOrMore] = Field(
        min_length=1, description="The hosts on which it may happen."
    )
    old: Annotated[str, Unquoted] = Field("", description="The deployed value, if there is one.")
    new: Annotated[str, Unquoted] = Field("", description="The new value, if there is one.")
    reason: Reason = Field(description="Why this is acceptable.")


AggregateName = Annotated[Text, StringConstraints(max_length=255)]


def _without_zone(metadata: dict[str, str]) -> dict[str, str]:
    if "availability_zone" in metadata:
        raise ValueError("give the availability zone as `zone`")
    if reserved := sorted(key for key in metadata if key.startswith("novapool_")):
        raise ValueError(f"{reserved[0]} marks the aggregates that novapool names")
    return metadata


class NamedAggregate(Model):
    """An aggregate under a name of your own, such as one that a running cloud already has."""

    zone: Annotated[Text, Unquoted] | None = Field(
        None, description="The availability zone that it gives its hosts."
    )
    metadata: Annotated[Labels, AfterValidator(_without_zone)] = Field(
        default_factory=dict, description="All of its metadata."
    )
    hosts: Annotated[tuple[HostName, ...], OneOrMore] = Field((), description="Hosts by name.")
    match: Labels = Field(default_factory=dict, description="Also hosts with all of these labels.")


class LibvirtPods(Model):
    namespace: Annotated[str, dns_label(63)] = Field(description="Their namespace.")
    selector: Labels = Field(min_length=1, description="Pods with all of these labels.")
    container: Annotated[str, dns_label(63)] = Field(
        "libvirt", description="The container that has `virsh`."
    )


class Discovery(Model):
    """Where `novapool discover` looks for hosts, and what it keeps of them."""

    selector: Labels = Field(
        default_factory=dict,
        description="Nodes with all of these labels become hosts. Without any, none is added.",
    )
    labels: Annotated[tuple[Text, ...], OneOrMore] = Field(
        (), description="Keys of labels that follow the Nodes, also in removal. `*` is any text."
    )
    libvirt_pods: LibvirtPods | None = Field(
        None, description="Another deployment's libvirt pods, read on Nodes that have none of ours."
    )


DEFAULT_NAME = "novapool"
DEFAULT_POOL = "default"

PoolName = Annotated[str, dns_label(50)]
GroupName = Annotated[str, dns_label(63)]


class Pool(Settings):
    match: Labels = Field(default_factory=dict, description="Hosts with all of these labels.")
    deployed_as: PoolName | None = Field(
        None, description="The pool's earlier name, which everything deployed keeps."
    )
    isolated: bool = Field(
        False, description="Keep out guests whose flavor does not require this pool's trait."
    )


class Group(Model):
    """Pins a name on CPUs or hosts, instead of the name that comes from the hardware."""

    cpus: Annotated[tuple[GroupName, ...], OneOrMore] = Field(
        (), description="Hardware names, such as `intel-6-85-7`."
    )
    match: Labels = Field(default_factory=dict, description="Hosts with all of these labels.")
    hosts: Annotated[tuple[HostName, ...], OneOrMore] = Field((), description="Hosts by name.")

    @model_validator(mode="after")
    def _selects_something(self) -> Self:
        if not (self.cpus or self.match or self.hosts):
            raise ValueError("give `cpus`, `match` or `hosts`")
        return self


class Zones(Model):
    by: Literal["cpu", "pool", "label", "none"] = Field(
        "none", description="What a host's availability zone is named after."
    )
    label: Text | None = Field(None, description="The label's key, with `by: label`.")

    @model_validator(mode="after")
    def _label_goes_with_by_label(self) -> Self:
        if (self.by == "label") != (self.label is not None):
            raise ValueError("`by: label` and `label: KEY` go together")
        return self


class Flavor(Model):
    vcpus: int = Field(ge=1, description="Virtual CPUs.")
    ram_mb: int = Field(ge=1, description="Memory in MiB.")
    disk_gb: int = Field(0, ge=0, description="The root disk in GiB.")
    group: GroupName | None = Field(None, description="Run only in this CPU group.")
    pool: PoolName | None = Field(None, description="Run only in this pool.")
    require_traits: bool = Field(
        False, description="Also require the group's and pool's traits, which needs no filter."
    )
    public: bool = Field(True, description="Visible to every project.")
    extra_specs: Labels = Field(default_factory=dict, description="Further extra specs.")

    @model_validator(mode="after")
    def _is_tied(self) -> Self:
        if not (self.group or self.pool):
            raise ValueError("tie the flavor to a `group`, a `pool` or both")
        return self


class Waiver(Model):
    rule: Word = Field(description="The rule's id.")
    hosts: Annotated[tuple[HostName, ...], OneOrMore] = Field(
        min_length=1, description="The hosts for which it is waived."
    )
    reason: Reason = Field(description="Why this is acceptable.")
    expires: datetime.date = Field(description="The last day on which the waiver holds.")


FlavorName = Annotated[
    str, matching(r"[A-Za-z0-9]([A-Za-z0-9._ -]{0,253}[A-Za-z0-9])?", "letters, digits and `._ -`")
]


def _all_or_some(hosts: tuple[str, ...]) -> tuple[str, ...]:
    if len(hosts) > 1 and (words := {"all", "none"}.intersection(hosts)):
        raise ValueError(f"`{min(words)}` stands alone; it cannot be a member of a list of hosts")
    return hosts or ("none",)


class FleetFile(Model):
    version: Annotated[Literal[1], Numeric] = Field(description="The format's version.")
    name: Annotated[str, dns_label(30)] = Field(
        DEFAULT_NAME, description="Starts the name of everything deployed. It cannot change later."
    )
    openstack_release: Annotated[
        str, AfterValidator(lambda text: find_release(text).name), Unquoted
    ] = Field(description="The control plane's release, by number or code name.")
    defaults: Annotated[Settings, OrEmpty] = Field(
        default_factory=Settings, description="The settings that every pool starts from."
    )
    pools: Annotated[dict[PoolName, Annotated[Pool, OrEmpty]], OrEmpty] = Field(
        default_factory=dict, description="Overrides by label. Other hosts are in `default`."
    )
    groups: Annotated[dict[GroupName, Group], OrEmpty] = Field(
        default_factory=dict, description="Pinned names for CPU groups."
    )
    zones: Annotated[Zones, OrEmpty] = Field(default_factory=Zones)
    aggregates: Annotated[dict[AggregateName, Annotated[NamedAggregate, OrEmpty]], OrEmpty] = Field(
        default_factory=dict,
        description="Aggregates under your own names. One that exists is imported, and none is "
        "ever deleted.",
    )
    manage_pods: Annotated[tuple[HostName, ...], OneOrMore, AfterValidator(_all_or_some)] = Field(
        ("all",),
        description="The hosts on which novapool runs libvirt and nova-compute: `all`, `none` or "
        "their names. Something else runs them on the others.",
    )
    flavors: Annotated[dict[FlavorName, Flavor], OrEmpty] = Field(
        default_factory=dict, description="Flavors tied to a group or a pool."
    )
    hosts: Hosts = Field(description="The hosts, or the path of a file that holds this map.")
    discovery: Annotated[Discovery, OrEmpty] = Field(default_factory=Discovery)
    cpu_map: Text | None = Field(
        None, description="A folder with libvirt's CPU map, used instead of the built-in ones."
    )
    control_plane: Annotated[ControlPlane, OrEmpty] = Field(default_factory=ControlPlane)
    kubernetes: Annotated[Kubernetes, OrEmpty] = Field(default_factory=Kubernetes)
    libvirt: Annotated[LibvirtSettings, OrEmpty] = Field(default_factory=LibvirtSettings)
    ssh: Annotated[Ssh, OrEmpty] = Field(default_factory=Ssh)
    timeouts: Annotated[Timeouts, OrEmpty] = Field(default_factory=Timeouts)
    acknowledge: Annotated[tuple[Acknowledgement, ...], OneOrMore] = Field(
        (), description="Changes that may go ahead on hosts with guests."
    )
    waivers: Annotated[tuple[Waiver, ...], OneOrMore] = Field(
        (), description="Findings that are accepted for a while."
    )
