"""How Kubernetes runs a pod: a pool's nova-compute, or the fleet's libvirt."""

import re
from collections.abc import Sequence
from decimal import Decimal
from pathlib import PurePosixPath
from typing import Annotated, Literal, Self

from pydantic import AfterValidator, model_validator

from novapool.base.words import repeated
from novapool.fleet.model import (
    Converted,
    Listed,
    Model,
    NodePath,
    ObjectName,
    OneOrMore,
    block,
    matching,
    optional,
    required,
)

# What the pods mount or write themselves.
RESERVED_PATHS = (
    "/dev",
    "/etc/iscsi",
    "/etc/libvirt/qemu",
    "/etc/libvirt/secrets",
    "/etc/lvm",
    "/etc/machine-id",
    "/etc/mdevctl.d",
    "/etc/novapool",
    "/etc/sudoers.d",
    "/lib/modules",
    "/proc",
    "/run",
    "/sys/fs/cgroup",
    "/termination-log",
    "/tmp/novapool",
    "/usr/local/lib/novapool",
    "/var/lib/libvirt",
    "/var/lib/nova",
    "/var/log/libvirt",
    "/var/run",
)
_DECIMAL = {unit: Decimal(1000) ** (4 - n) for n, unit in enumerate([*"TGMk", "", "m"])}
_BINARY = {f"{unit}i": Decimal(1024) ** (4 - n) for n, unit in enumerate("TGMK")}


def amount(quantity: str) -> Decimal:
    number, unit = re.split(r"(?<=[0-9])(?![0-9.])", quantity)
    return Decimal(number) * (_DECIMAL | _BINARY)[unit]


def _canonical(quantity: str) -> str:
    """As the API server stores it. Any other spelling would be a difference after each refresh."""
    value = amount(quantity)
    units = _BINARY | _DECIMAL if quantity.endswith("i") else _DECIMAL
    for unit, size in units.items():
        if value % size == 0:
            return f"{int(value / size)}{unit}" if value else "0"
    raise ValueError("has too many decimals")


_NUMBER = r"[0-9]{1,13}(\.[0-9]{1,3})?"
Cores = Annotated[
    str, matching(f"{_NUMBER}m?", "cores, such as 2, 0.5 or 500m"), AfterValidator(_canonical)
]
Size = Annotated[
    str, matching(f"{_NUMBER}([KMGT]i|[kMGT])?", "a size such as 512Mi"), AfterValidator(_canonical)
]
_LABEL = r"[A-Za-z0-9]([A-Za-z0-9_.-]{0,61}[A-Za-z0-9])?"
TaintKey = Annotated[str, matching(f"([a-z0-9][a-z0-9.-]{{0,252}}/)?{_LABEL}", "a label's key")]
TaintValue = Annotated[str, matching(f"({_LABEL})?", "a label's value")]


class Amounts(Model):
    cpu: Cores | None = optional(None, "Cores.")
    memory: Size | None = optional(None, "Memory.")


class Resources(Model):
    requests: Amounts = block(Amounts)
    limits: Amounts = block(Amounts)


class Toleration(Model):
    key: TaintKey | None = optional(None, "The taint's key; by default any.")
    operator: Literal["Exists", "Equal"] | None = optional(
        None, "By default `Equal` with a `value`, and `Exists` without."
    )
    value: TaintValue | None = optional(None, "The taint's value.")
    effect: Literal["NoSchedule", "PreferNoSchedule", "NoExecute"] | None = optional(
        None, "By default any."
    )

    @property
    def compares(self) -> bool:
        return self.operator == "Equal" or self.value is not None

    @model_validator(mode="after")
    def _is_coherent(self) -> Self:
        if self.compares and not self.key:
            raise ValueError("give the `key` whose value is compared")
        if self.compares and self.operator == "Exists":
            raise ValueError("`operator: Exists` takes no `value`")
        return self


def _plain(path: str) -> str:
    if ".." in path.split("/"):
        raise ValueError("must not hold `..`")
    return str(PurePosixPath(path))


def _free(text: str) -> str:
    path = PurePosixPath(text)
    own = ["/" + path.parts[1]] if text.startswith("/novapool") else RESERVED_PATHS
    for taken in map(PurePosixPath, own):
        if path.is_relative_to(taken) or taken.is_relative_to(path):
            raise ValueError(f"overlaps {taken}, which is the pods' own; choose another path")
    return text


Path = Annotated[NodePath, AfterValidator(_plain)]


class ExtraMount(Model):
    path: Annotated[Path, AfterValidator(_free)] = required("Where the container sees it.")
    host_path: Path | None = optional(None, "A folder or file of the node.")
    config_map: ObjectName | None = optional(None, "Or a ConfigMap in the namespace.")
    secret: ObjectName | None = optional(None, "Or a Secret in the namespace.")
    type: Literal["Directory", "DirectoryOrCreate", "File", "Socket"] = optional(
        "Directory", "What `host_path` must be."
    )
    read_only: bool = optional(True, "False lets the pod write to `host_path`.")
    propagation: Literal["HostToContainer", "Bidirectional"] | None = optional(
        None, "Which later mounts below `host_path` are shared; by default none."
    )

    @model_validator(mode="after")
    def _has_one_source(self) -> Self:
        if sum(map(bool, (self.host_path, self.config_map, self.secret))) != 1:
            raise ValueError("give one of `host_path`, `config_map` and `secret`")
        if not self.host_path and (
            self.propagation or not self.read_only or "type" in self.model_fields_set
        ):
            raise ValueError("`type`, `propagation` and `read_only: false` need a `host_path`")
        return self


def _apart(mounts: tuple[ExtraMount, ...]) -> tuple[ExtraMount, ...]:
    if twice := repeated(mount.path for mount in mounts):
        raise ValueError(f"{twice} is mounted twice")
    return mounts


class PodSettings(Model):
    resources: Resources = block(Resources)
    tolerations: Converted[
        Annotated[tuple[Toleration, ...], OneOrMore] | None, Sequence[Toleration] | None
    ] = optional(None, "The only taints that the pod tolerates; by default it tolerates all.")
    priority_class: ObjectName = optional("system-node-critical", "A PriorityClass.")
    dns_policy: Literal["Default", "ClusterFirstWithHostNet"] | None = optional(
        None,
        "Resolve names as the node does (`Default`), or through the cluster's DNS. "
        "By default the first where `kubernetes.api_server` is set and `control_plane` names no "
        "Service, else the second.",
    )
    pull_secrets: Listed[ObjectName] = optional(
        (), "Secrets in the namespace with the registry's credentials."
    )
    mounts: Annotated[Listed[ExtraMount], AfterValidator(_apart)] = optional(
        (), "Further mounts of the main container."
    )

    def mounts_at(self, path: str) -> bool:
        """Whether a further mount supplies this path."""
        return any(PurePosixPath(path).is_relative_to(mount.path) for mount in self.mounts)
