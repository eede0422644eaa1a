"""Fleet-wide settings of the cluster, the libvirt layer and the waits of `pulumi up`."""

from typing import Annotated, Literal, Self

from pydantic import Field, model_validator

from novapool.fleet.model import Image, Model, NodePath, ObjectName, OrEmpty, dns_label, matching
from novapool.fleet.pod import PodSettings


class ContainerImages(Model):
    nova_compute: Image | None = Field(None, description="By default a public one for the release.")
    libvirt: Image | None = Field(None, description="Take it from the same family.")
    pull_policy: Literal["IfNotPresent", "Always", "Never"] = Field(
        "IfNotPresent", description="The pods' `imagePullPolicy`."
    )


class Kubernetes(Model):
    namespace: Annotated[str, dns_label(63)] | None = Field(
        None, description="By default `novapool-NAME`, or `novapool` for a fleet without a name."
    )
    create_namespace: bool = Field(True, description="False where the namespace is someone else's.")
    api_server: (
        Annotated[
            str, matching(r"https://[\[\]A-Za-z0-9._:-]+(/[A-Za-z0-9._/-]*)?", "an https URL")
        ]
        | None
    ) = Field(None, description="The API's URL for the pods, where nodes cannot reach Services.")
    images: Annotated[ContainerImages, OrEmpty] = Field(default_factory=ContainerImages)


class Certificates(Model):
    host_path: NodePath = Field(
        "/etc/novapool/pki",
        description="A folder on each node that holds its `ca.crt`, `tls.crt` and `tls.key`.",
    )
    secret: ObjectName | None = Field(
        None,
        description="Instead, an existing Secret with `ca.crt` and either `NODE.crt` and "
        "`NODE.key` per node, or one `tls.crt` and `tls.key`.",
    )

    @model_validator(mode="after")
    def _one_source(self) -> Self:
        if self.secret and "host_path" in self.model_fields_set:
            raise ValueError("give `host_path` or `secret`, not both")
        return self


class Libvirt(Model):
    transport: Literal["tls", "tcp-unauthenticated"] = Field(
        "tls",
        description="How hosts reach each other's libvirt. `tcp-unauthenticated` gives root on "
        "every host to anyone on its networks.",
    )
    certificates: Annotated[Certificates, OrEmpty] = Field(default_factory=Certificates)
    pod: Annotated[PodSettings, OrEmpty] = Field(default_factory=PodSettings)


class Timeouts(Model):
    rollout: int = Field(
        900, ge=1, description="Seconds that a rollout may make no progress before `up` fails."
    )
    registration: int = Field(
        300, ge=0, description="Seconds that `up` waits for new hosts to register with Nova."
    )
