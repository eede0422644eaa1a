"""Where the nodes' certificates come from."""

from typing import Annotated, Self

from pydantic import Field, model_validator

from novapool.fleet.model import Model, NodePath, ObjectName, OrEmpty, matching


class Issuer(Model):
    name: ObjectName = Field(description="Its name.")
    kind: Annotated[str, matching(r"[A-Z][A-Za-z0-9]{0,62}", "a kind such as ClusterIssuer")] = (
        Field("Issuer", description="An `Issuer` is looked for in the fleet's namespace.")
    )
    group: ObjectName = Field("cert-manager.io", description="An external issuer's API group.")


class CertManager(Model):
    issuer: Issuer | None = Field(
        None, description="An existing issuer. By default the fleet gets a CA of its own."
    )
    lifetime_hours: int = Field(
        2160, ge=1, le=17_520, description="A node renews its certificate after half of this."
    )
    ca_config_map: ObjectName | None = Field(
        None, description="An existing ConfigMap whose `ca.crt` holds further CAs to trust."
    )


class Certificates(Model):
    cert_manager: Annotated[CertManager | None, OrEmpty] = Field(
        None, description="Have cert-manager issue each node's certificate; `{}` is enough."
    )
    host_path: NodePath = Field(
        "/etc/novapool/pki",
        description="Otherwise, a folder on each node with its `ca.crt`, `tls.crt` and `tls.key`.",
    )
    secret: ObjectName | None = Field(
        None,
        description="Instead, an existing Secret with `ca.crt` and either `NODE.crt` and "
        "`NODE.key` per node, or one `tls.crt` and `tls.key`.",
    )

    @model_validator(mode="after")
    def _one_source(self) -> Self:
        given = {
            "`cert_manager`": self.cert_manager,
            "`host_path`": "host_path" in self.model_fields_set,
            "`secret`": self.secret,
        }
        if len(sources := [name for name, value in given.items() if value]) > 1:
            raise ValueError(f"give {sources[0]} or {sources[1]}, not both")
        return self
