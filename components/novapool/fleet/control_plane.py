"""The way from a compute node to an existing control plane. Secrets appear by name only."""

import re
from collections.abc import Awaitable, Callable, Iterator, Sequence
from typing import Annotated, Any, Literal, Protocol, Self

from pydantic import WrapValidator, model_validator

from novapool.fleet.model import (
    CommaSeparated,
    Converted,
    Endpoint,
    Held,
    Model,
    ObjectName,
    SecretName,
    Text,
    Url,
    Word,
    block,
    is_output,
    matching,
    optional,
    required,
)
from novapool.fleet.releases import Release, find_release

# The first whose oslo.messaging has quorum queues for replies, streams and the queue manager.
ALL_QUORUM_SINCE = find_release("2024.1")


class PulumiOutput(Protocol[Held]):
    """What type checkers know a `pulumi.Output` by."""

    def future(self) -> Awaitable[Held | None]: ...


def _unless_output(value: Any, validate: Callable[[Any], Any]) -> Any:
    return value if is_output(value) else validate(value)


# Only endpoints may be Outputs, since no verdict depends on their values. The loader takes the
# Outputs out again, so a `Fleet` holds only text.
_OrOutput = WrapValidator(_unless_output)
_TextOrOutput = str | PulumiOutput[str]


class MessageBus(Model):
    hosts: Converted[
        Annotated[tuple[Annotated[Endpoint, _OrOutput], ...], CommaSeparated],
        _TextOrOutput | Sequence[_TextOrOutput] | PulumiOutput[Sequence[str]],
    ] = required("The cell's RabbitMQ nodes, as HOST or HOST:PORT.", min_length=1)
    user: Annotated[str, matching(r"[^/\x00-\x1f]+", "one line without a slash")] = optional(
        "nova", "The RabbitMQ user."
    )
    virtual_host: Text = optional("/", "The RabbitMQ virtual host.")
    password_secret: SecretName = optional(
        "message_bus_password", "The secret that holds the user's password."
    )
    tls: bool = optional(False, "Connect with TLS.")
    queues: Literal["classic", "quorum", "all-quorum"] | None = optional(
        None,
        "The control plane's kind of queue. `all-quorum` includes those for replies "
        "and fanouts, from 2024.1. By default the pod follows the broker.",
    )
    stream_fanout: bool | None = optional(
        None,
        "Fanouts are streams, which needs `all-quorum`. By default the pod follows the broker.",
    )
    quorum_queues: bool | None = optional(
        None, "The earlier form of `queues`. It states `rabbit_quorum_queue` alone."
    )

    @model_validator(mode="after")
    def _is_coherent(self) -> Self:
        if self.queues and self.quorum_queues is not None:
            raise ValueError("`queues` replaces `quorum_queues`; remove `quorum_queues`")
        if self.stream_fanout and self.queues not in (None, "all-quorum"):
            raise ValueError(f"`stream_fanout` needs `queues: all-quorum`, not {self.queues}")
        return self

    @property
    def stated_options(self) -> dict[str, bool]:
        """The options of [oslo_messaging_rabbit] that these settings decide."""
        stated = {"rabbit_quorum_queue": self.quorum_queues}
        if self.queues:
            stated["rabbit_quorum_queue"] = self.queues != "classic"
            stated["rabbit_transient_quorum_queue"] = self.queues == "all-quorum"
        if self.stream_fanout:
            stated["rabbit_transient_quorum_queue"] = True
        stated["rabbit_stream_fanout"] = self.stream_fanout
        return {name: value for name, value in stated.items() if value is not None}


class Keystone(Model):
    auth_url: Converted[Annotated[Url, _OrOutput], _TextOrOutput] = required("Keystone's v3 URL.")
    user: Text = optional("nova", "The service user.")
    project: Text = optional("service", "The service user's project.")
    user_domain: Text = optional("Default", "The user's domain, by name.")
    project_domain: Text = optional("Default", "The project's domain, by name.")
    password_secret: SecretName = optional(
        "keystone_password", "The secret that holds the user's password."
    )
    region: Text | None = optional(None, "The region to pick from the catalogue.")
    interface: Literal["internal", "public", "admin"] = optional(
        "internal", "The kind of endpoint to pick from the catalogue."
    )


class ServiceEndpoint(Model):
    endpoint: Converted[Annotated[Url, _OrOutput] | None, _TextOrOutput | None] = optional(
        None, "Use this URL instead of the catalogue's."
    )


class ServiceWithUser(ServiceEndpoint):
    user: Text | None = optional(None, "A user of its own; by default Keystone's.")
    password_secret: SecretName | None = optional(
        None, "The secret that holds that user's password; by default Keystone's."
    )


class ControlPlane(Model):
    message_bus: MessageBus | None = optional(None, "Needed for `pulumi up`.")
    cells: dict[Word, MessageBus] = block(dict, "The message bus of pools with this `cell`.")
    keystone: Keystone | None = optional(None, "Needed for `pulumi up`.")
    placement: ServiceWithUser = block(ServiceWithUser)
    neutron: ServiceWithUser = block(ServiceWithUser)
    cinder: ServiceWithUser = block(ServiceWithUser)
    glance: ServiceEndpoint = block(ServiceEndpoint)
    barbican: ServiceEndpoint = block(ServiceEndpoint)
    ca_config_map: ObjectName | None = optional(
        None, "An existing ConfigMap whose `ca.crt` signs the control plane's TLS."
    )

    def bus_of(self, cell: str | None) -> MessageBus | None:
        return self.cells.get(cell or "", self.message_bus)

    def names_a_service(self, cell: str | None) -> bool:
        """Whether this cell's hosts dial a name that only a Kubernetes cluster's DNS knows."""
        bus = self.bus_of(cell)
        apis = (self.placement, self.neutron, self.cinder, self.glance, self.barbican)
        urls = (self.keystone.auth_url if self.keystone else None, *(a.endpoint for a in apis))
        places = (*(bus.hosts if bus else ()), *filter(None, urls))
        return any(re.search(r"\.svc([.:/]|$)", place) for place in places)

    def key_of_bus(self, cell: str | None) -> str:
        return f"control_plane.cells.{cell}" if cell in self.cells else "control_plane.message_bus"

    def beyond(self, release: Release) -> Iterator[tuple[tuple[str, ...], str]]:
        """The key path of each setting that this release cannot follow, and why."""
        if release.nova >= ALL_QUORUM_SINCE.nova:
            return
        buses: dict[tuple[str, ...], MessageBus | None] = {("message_bus",): self.message_bus}
        buses |= {("cells", cell): bus for cell, bus in self.cells.items()}
        lack = f"came with {ALL_QUORUM_SINCE.name}, so {release.name} cannot use them"
        for path, bus in buses.items():
            if bus and bus.queues == "all-quorum":
                why = f"quorum queues for replies and fanouts {lack}; write `quorum` or `classic`"
                yield ("control_plane", *path, "queues"), why
            if bus and bus.stream_fanout:
                yield ("control_plane", *path, "stream_fanout"), f"streams {lack}; remove it"
