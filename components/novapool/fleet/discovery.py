"""Where `novapool discover` looks for hosts, and what it keeps of them."""

from typing import Annotated

from pydantic import Field

from novapool.fleet.model import Labels, Model, OneOrMore, Text, dns_label


class LibvirtPods(Model):
    namespace: Annotated[str, dns_label(63)] = Field(description="Their namespace.")
    selector: Labels = Field(min_length=1, description="Pods with all of these labels.")
    container: Annotated[str, dns_label(63)] = Field(
        "libvirt", description="The container that has `virsh`."
    )


class Discovery(Model):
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
