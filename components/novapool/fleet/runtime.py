"""Fleet-wide settings of the cluster, the libvirt layer and the waits of `pulumi up`."""

from typing import Annotated, Literal, Self

from pydantic import model_validator

from novapool.fleet.model import (
    DnsLabel,
    Image,
    Model,
    NodePath,
    ObjectName,
    OrEmpty,
    block,
    matching,
    optional,
    required,
)
from novapool.fleet.pod import PodSettings
from novapool.fleet.raw_conf import CephConf, LibvirtdConf, QemuConf

IssuerKind = Annotated[str, matching(r"[A-Z][A-Za-z0-9]{0,62}", "a kind such as ClusterIssuer")]
HttpsUrl = Annotated[
    str, matching(r"https://[\[\]A-Za-z0-9._:-]+(/[A-Za-z0-9._/-]*)?", "an https URL")
]


class Issuer(Model):
    name: ObjectName = required("Its name.")
    kind: IssuerKind = optional("Issuer", "An `Issuer` is looked for in the fleet's namespace.")
    group: ObjectName = optional("cert-manager.io", "An external issuer's API group.")


class CertManager(Model):
    issuer: Issuer | None = optional(
        None, "An existing issuer. By default the fleet gets a CA of its own."
    )
    lifetime_hours: int = optional(
        2160, "A node renews its certificate after half of this.", ge=1, le=17_520
    )
    ca_config_map: ObjectName | None = optional(
        None, "An existing ConfigMap whose `ca.crt` holds further CAs to trust."
    )


class Certificates(Model):
    """Where the nodes' certificates come from."""

    cert_manager: Annotated[CertManager | None, OrEmpty] = optional(
        None, "Have cert-manager issue each node's certificate; `{}` is enough."
    )
    host_path: NodePath = optional(
        "/etc/novapool/pki",
        "Otherwise, a folder on each node with its `ca.crt`, `tls.crt` and `tls.key`.",
    )
    secret: ObjectName | None = optional(
        None,
        "Instead, an existing Secret with `ca.crt` and either `NODE.crt` and "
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


class ArmImages(Model):
    nova_compute: Image | None = optional(None, "Instead of the fleet's nova-compute image.")
    libvirt: Image | None = optional(None, "Instead of the fleet's libvirt image.")
    nova_ssh: Image | None = optional(None, "Instead of the fleet's image with sshd.")


class ContainerImages(Model):
    nova_compute: Image | None = optional(None, "By default a public one for the release.")
    libvirt: Image | None = optional(None, "Take it from the same family.")
    nova_ssh: Image | None = optional(
        None, "With sshd. By default a named nova-compute image, else a public one."
    )
    aarch64: ArmImages = block(
        ArmImages, "For Arm hosts. By default Kolla's for Arm, or the images that you name above."
    )
    pull_policy: Literal["IfNotPresent", "Always", "Never"] = optional(
        "IfNotPresent", "The pods' `imagePullPolicy`."
    )


class Kubernetes(Model):
    namespace: DnsLabel | None = optional(
        None, "By default `novapool-NAME`, or `novapool` for a fleet without a name."
    )
    create_namespace: bool = optional(True, "False where the namespace is someone else's.")
    api_server: HttpsUrl | None = optional(
        None, "The API's URL for the pods, where nodes cannot reach Services."
    )
    images: ContainerImages = block(ContainerImages)


class LibvirtSettings(Model):
    transport: Literal["tls", "tcp-unauthenticated"] = optional(
        "tls",
        "How hosts reach each other's libvirt. `tcp-unauthenticated` gives root on "
        "every host to anyone on its networks.",
    )
    certificates: Certificates = block(Certificates)
    qemu_certificate: Literal["own", "node"] = optional(
        "own",
        "`own`: QEMU's key opens no libvirt and no ssh. `node`: QEMU has the node's "
        "key, which is root on every host, to exchange guests with hosts outside the fleet.",
    )
    vnc_tls: bool | None = optional(
        None, "Guests' VNC consoles need TLS and a certificate, unless this is false."
    )
    vnc_ca_config_map: ObjectName | None = optional(
        None,
        "An existing ConfigMap whose `ca.crt` is a CA for the console proxy alone. "
        "Without it the proxy needs a certificate of the hosts' CA, and that is root on each.",
    )
    apparmor: bool = optional(True, "Confine guests on the nodes that have AppArmor.")
    # systemd cuts a shutdown short after 30 minutes.
    shutdown_seconds: int = optional(
        300, "How long a node that goes down waits for its guests.", ge=0, le=1500
    )
    libvirtd_conf: LibvirtdConf = optional(dict, "Options of libvirtd.conf that have no setting.")
    qemu_conf: QemuConf = optional(dict, "Options of qemu.conf that have no setting.")
    ceph_conf: CephConf = optional(dict, "Options of QEMU's ceph.conf, by section and name.")
    pod: PodSettings = block(PodSettings)

    @property
    def consoles_need_tls(self) -> bool:
        return self.vnc_tls is not False

    @model_validator(mode="after")
    def _is_coherent(self) -> Self:
        if self.vnc_ca_config_map and not self.consoles_need_tls:
            raise ValueError("`vnc_ca_config_map` has no use with `vnc_tls: false`; remove one")
        if self.ceph_conf and any(f"{m.path}/".startswith("/etc/ceph/") for m in self.pod.mounts):
            raise ValueError("`ceph_conf` and `pod.mounts` both provide /etc/ceph; remove one")
        return self


class Ssh(Model):
    enabled: bool = optional(True, "Serve cold migrations and resizes between hosts.")
    port: int = optional(8022, "The same on every host.", ge=1024, le=65_535)


class Timeouts(Model):
    rollout: int = optional(
        900, "Seconds that a rollout may make no progress before `up` fails.", ge=1
    )
    up: int = optional(
        18_000, "Seconds after which `up` begins no further restart, and fails.", ge=1
    )
    registration: int = optional(
        300, "Seconds that `up` waits for new hosts to register with Nova.", ge=0
    )
