"""One host's facts: the entries of `hosts`, in the fleet file or in a file of their own."""

from collections.abc import Callable, Mapping
from functools import lru_cache, partial
from typing import Annotated, Literal

from pydantic import BeforeValidator

from novapool.base.versions import copied_kernel, copied_microcode, copied_version
from novapool.fleet.model import (
    FilePaths,
    HostName,
    Image,
    Labels,
    Model,
    ObjectName,
    OrEmpty,
    Text,
    Unquoted,
    Uuid,
    Word,
    block,
    matching,
    optional,
)

_CPUID = "feature.node.kubernetes.io/cpu-cpuid."
_MODEL = "feature.node.kubernetes.io/cpu-model."
_LABELS = {
    "arch": "kubernetes.io/arch",
    "vendor": f"{_MODEL}vendor_id",
    "family": f"{_MODEL}family",
    "model": f"{_MODEL}id",
}


class NfdCpu(Model):
    """A CPU as Node Feature Discovery labels it, short enough for a hosts file."""

    arch: Word | None = optional(None, "The label `kubernetes.io/arch`.")
    vendor: Word | None = optional(None, "The label `cpu-model.vendor_id`.")
    family: Word | None = optional(None, "The label `cpu-model.family`.")
    model: Word | None = optional(None, "The label `cpu-model.id`.")
    cpuid: Annotated[str, matching(r"[A-Za-z0-9_.\s-]*", "names with spaces between them")] = (
        optional("", "The names of the `cpu-cpuid.*` labels that are true, between spaces.")
    )

    def labels(self) -> dict[str, str]:
        named = {label: value for key, label in _LABELS.items() if (value := getattr(self, key))}
        return named | {_CPUID + name: "true" for name in self.cpuid.split()}


def is_cpu_label(key: str) -> bool:
    return key.startswith((_CPUID, _MODEL))


def nfd_from_labels(labels: Mapping[str, str]) -> dict[str, str] | None:
    """The data of an NfdCpu, or None where the labels say nothing about the CPU."""
    flags = sorted(
        key.removeprefix(_CPUID)
        for key, value in labels.items()
        if key.startswith(_CPUID) and value.lower() == "true"
    )
    if not flags:
        return None
    named = {key: labels[label] for key, label in _LABELS.items() if labels.get(label)}
    return named | {"cpuid": " ".join(flags)}


def _copied(read: Callable[[str], str]) -> BeforeValidator:
    """Lets a version be given as its tool prints it. Most hosts give the same few."""
    remembered = lru_cache(maxsize=1024)(read)
    return BeforeValidator(
        lambda value: remembered(value) if isinstance(value, str) and len(value) < 4096 else value
    )


Version = Annotated[
    str, matching(r"[0-9]{1,9}(\.[0-9]{1,9})*([-+~_ ][ -~]*)?", "a version such as 10.0.0")
]
LibvirtVersion = Annotated[Version, _copied(partial(copied_version, "libvirt")), Unquoted]
QemuVersion = Annotated[Version, _copied(partial(copied_version, "qemu")), Unquoted]
Kernel = Annotated[Text, _copied(copied_kernel), Unquoted]
Microcode = Annotated[
    str,
    matching(r"0[xX][0-9a-fA-F]{1,16}|[0-9]{1,20}", "a revision such as 0x830107a"),
    _copied(copied_microcode),
    Unquoted,
]
Digest = Annotated[str, matching(r"sha256:[0-9a-f]{64}", "`sha256:` and 64 hexadecimal digits")]
SecurityDriver = Literal["apparmor", "selinux", "none"]


class Versions(Model):
    libvirt: LibvirtVersion | None = optional(None, "Picks the catalogue of CPU models.")
    qemu: QemuVersion | None = optional(None, "Guests do not migrate to an older QEMU.")
    kernel: Kernel | None = optional(None, "As `uname -r` prints it.")
    microcode: Microcode | None = optional(
        None, "The revision, in hexadecimal (`0x830107a`) or decimal."
    )


class Host(Model):
    labels: Labels = optional(dict, "What pools, groups and zones match.")
    cpu: FilePaths = optional(
        (), "Descriptions of the CPU; paths are relative to the file that names them."
    )
    nfd: NfdCpu | None = optional(
        None, "The CPU as Node Feature Discovery labels it, instead of a file."
    )
    versions: Annotated[Versions, OrEmpty] = Versions()
    security_driver: SecurityDriver | None = optional(
        None, "What its libvirt confines guests with, from `discover`."
    )
    images: dict[Image, Digest] = block(
        dict, "The digest that each of its pods' image tags stands for, from `discover`."
    )
    node: ObjectName | None = optional(None, "The Kubernetes Node, if named otherwise.")
    service: HostName | None = optional(None, "Nova's `host`, if named otherwise.")
    compute_id: Uuid | None = optional(
        None, "The UUID that Nova already knows this host by, to restore or verify."
    )
    maintenance: bool = optional(False, "`up` does not wait for this host.")


Hosts = Annotated[dict[HostName, Annotated[Host, OrEmpty]], OrEmpty]
