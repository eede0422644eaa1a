"""One host's facts: the entries of `hosts`, in the fleet file or in a file of their own."""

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
    matching,
)
from novapool.fleet.nfd import NfdCpu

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
