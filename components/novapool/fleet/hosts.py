"""One host's facts: the entries of `hosts`, in the fleet file or in a file of their own."""

from collections.abc import Mapping
from typing import Annotated

from pydantic import Field

from novapool.fleet.model import (
    HostName,
    Image,
    Labels,
    Model,
    ObjectName,
    OneOrMore,
    OrEmpty,
    Text,
    Unquoted,
    Uuid,
    Word,
    matching,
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

    arch: Word | None = Field(None, description="The label `kubernetes.io/arch`.")
    vendor: Word | None = Field(None, description="The label `cpu-model.vendor_id`.")
    family: Word | None = Field(None, description="The label `cpu-model.family`.")
    model: Word | None = Field(None, description="The label `cpu-model.id`.")
    cpuid: Annotated[str, matching(r"[A-Za-z0-9_.\s-]*", "names with spaces between them")] = Field(
        "", description="The names of the `cpu-cpuid.*` labels that are true, between spaces."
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


Version = Annotated[
    str,
    matching(r"[0-9]{1,9}(\.[0-9]{1,9})*([-+~_ ][ -~]*)?", "a version such as 10.0.0"),
    Unquoted,
]
Digest = Annotated[str, matching(r"sha256:[0-9a-f]{64}", "`sha256:` and 64 hexadecimal digits")]


class Versions(Model):
    libvirt: Version | None = Field(None, description="Picks the catalogue of CPU models.")
    qemu: Version | None = Field(None, description="Guests do not migrate to an older QEMU.")
    kernel: Annotated[Text, Unquoted] | None = Field(None, description="As `uname -r` prints it.")
    microcode: (
        Annotated[str, matching(r"0[xX][0-9a-fA-F]{1,16}|[0-9]{1,20}", "a number"), Unquoted] | None
    ) = Field(None, description="The revision, in hexadecimal (`0x830107a`) or decimal.")


class Host(Model):
    labels: Labels = Field(default_factory=dict, description="What pools, groups and zones match.")
    cpu: Annotated[tuple[Text, ...], OneOrMore] = Field(
        (), description="Descriptions of the CPU; paths are relative to the file that names them."
    )
    nfd: NfdCpu | None = Field(
        None, description="The CPU as Node Feature Discovery labels it, instead of a file."
    )
    versions: Annotated[Versions, OrEmpty] = Versions()
    images: Annotated[dict[Image, Digest], OrEmpty] = Field(
        default_factory=dict,
        description="The digest that each of its pods' image tags stands for, from `discover`.",
    )
    node: ObjectName | None = Field(None, description="The Kubernetes Node, if named otherwise.")
    service: HostName | None = Field(None, description="Nova's `host`, if named otherwise.")
    compute_id: Uuid | None = Field(
        None, description="The UUID that Nova already knows this host by, to restore or verify."
    )
    maintenance: bool = Field(False, description="`up` does not wait for this host.")


Hosts = Annotated[dict[HostName, Annotated[Host, OrEmpty]], OrEmpty]
