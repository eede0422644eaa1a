"""The way from a compute node to an existing control plane. Secrets appear by name only."""

from typing import Annotated, Literal

from pydantic import Field

from novapool.fleet.model import (
    CommaSeparated,
    Endpoint,
    Model,
    ObjectName,
    OrEmpty,
    SecretName,
    Text,
    Url,
    Word,
    matching,
)


class MessageBus(Model):
    hosts: Annotated[tuple[Endpoint, ...], CommaSeparated] = Field(
        min_length=1, description="The cell's RabbitMQ nodes, as HOST or HOST:PORT."
    )
    user: Annotated[str, matching(r"[^/\x00-\x1f]+", "one line without a slash")] = Field(
        "nova", description="The RabbitMQ user."
    )
    virtual_host: Text = Field("/", description="The RabbitMQ virtual host.")
    password_secret: SecretName = Field(
        "message_bus_password", description="The secret that holds the user's password."
    )
    tls: bool = Field(False, description="Connect with TLS.")
    quorum_queues: bool = Field(False, description="Must equal the control plane's setting.")


class Keystone(Model):
    auth_url: Url = Field(description="Keystone's v3 URL.")
    user: Text = Field("nova", description="The service user.")
    project: Text = Field("service", description="The service user's project.")
    user_domain: Text = Field("Default", description="The user's domain, by name.")
    project_domain: Text = Field("Default", description="The project's domain, by name.")
    password_secret: SecretName = Field(
        "keystone_password", description="The secret that holds the user's password."
    )
    region: Text | None = Field(None, description="The region to pick from the catalogue.")
    interface: Literal["internal", "public", "admin"] = Field(
        "internal", description="The kind of endpoint to pick from the catalogue."
    )


class Service(Model):
    endpoint: Url | None = Field(None, description="Use this URL instead of the catalogue's.")


class ServiceWithUser(Service):
    user: Text | None = Field(None, description="A user of its own; by default Keystone's.")
    password_secret: SecretName | None = Field(
        None, description="The secret that holds that user's password; by default Keystone's."
    )


class ControlPlane(Model):
    message_bus: MessageBus | None = Field(None, description="Needed for `pulumi up`.")
    cells: Annotated[dict[Word, MessageBus], OrEmpty] = Field(
        default_factory=dict, description="The message bus of pools with this `cell`."
    )
    keystone: Keystone | None = Field(None, description="Needed for `pulumi up`.")
    placement: Annotated[ServiceWithUser, OrEmpty] = Field(default_factory=ServiceWithUser)
    neutron: Annotated[ServiceWithUser, OrEmpty] = Field(default_factory=ServiceWithUser)
    cinder: Annotated[ServiceWithUser, OrEmpty] = Field(default_factory=ServiceWithUser)
    glance: Annotated[Service, OrEmpty] = Field(default_factory=Service)
    barbican: Annotated[Service, OrEmpty] = Field(default_factory=Service)
    ca_config_map: ObjectName | None = Field(
        None, description="An existing ConfigMap whose `ca.crt` signs the control plane's TLS."
    )

    def bus_of(self, cell: str | None) -> MessageBus | None:
        return self.cells.get(cell or "", self.message_bus)
