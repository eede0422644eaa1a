"""Where guests' disks live, and how a host reaches Cinder's volumes."""

import uuid
from typing import Annotated, Literal, Self

from pydantic import Field, model_validator

from novapool.fleet.model import (
    AnyCase,
    CommaListed,
    Listed,
    Model,
    OrEmpty,
    SecretName,
    Uuid,
    Word,
    matching,
    optional,
    required,
)
from novapool.fleet.network import Interface

Backend = Literal["qcow2", "raw", "ceph", "lvm"]
Monitor = Annotated[
    str,
    matching(
        r"(v[12]:)?([A-Za-z0-9._-]+|\[[0-9A-Fa-f:.]+\])(:[0-9]{1,5})?|[0-9A-Fa-f:]+",
        "a monitor's address, with or without a port",
    ),
]
Monitors = CommaListed[Monitor]

# Part of every derived libvirt secret UUID, which running guests refer to: never change it.
_SECRET_NAMESPACE = uuid.UUID("0c0d5f0e-6a57-4a0b-8c4e-6e6f7661706f")


class CephImages(Model):
    fsid: Uuid | None = Field(None, description="The Ceph cluster's id.")
    pool: Word = Field("vms", description="The RBD pool for guests' disks.")
    monitors: Monitors = optional((), "The monitors' addresses.")
    user: Word = Field("nova", description="The Ceph user, without `client.`.")
    secret_uuid: Uuid | None = Field(
        None, description="The libvirt secret's UUID; by default derived from `fsid` and `user`."
    )
    key_secret: SecretName = Field("ceph_key", description="The secret that holds the user's key.")

    @property
    def libvirt_secret(self) -> str:
        """Equal on all hosts that use this cluster as this user, as migration requires."""
        return self.secret_uuid or str(uuid.uuid5(_SECRET_NAMESPACE, f"{self.fsid}/{self.user}"))


class Lvm(Model):
    volume_group: Word = Field("nova-vol", description="A volume group that exists on each host.")


class Encryption(Model):
    enabled: bool = Field(False, description="Encrypt ephemeral disks. Needs `lvm` and Barbican.")
    cipher: Annotated[str, matching(r"[a-z0-9][a-z0-9:_-]*", "a dm-crypt cipher")] = Field(
        "aes-xts-plain64", description="The dm-crypt cipher."
    )
    key_size: int = Field(256, gt=0, description="The key's size in bits.")


class Images(Model):
    backend: Annotated[Literal["local", "qcow2", "raw", "ceph", "lvm"], AnyCase] = Field(
        "local", description="Where ephemeral disks live. `local` means `qcow2`."
    )
    ceph: Annotated[CephImages, OrEmpty] = Field(default_factory=CephImages)
    lvm: Annotated[Lvm, OrEmpty] = Field(default_factory=Lvm)
    encryption: Annotated[Encryption, OrEmpty] = Field(default_factory=Encryption)

    @property
    def kind(self) -> Backend:
        """The backend, with `local` resolved."""
        return "qcow2" if self.backend == "local" else self.backend

    @property
    def identity(self) -> str:
        """Where the disks are. Deployed pools and acknowledgements hold this text."""
        if self.kind == "ceph":
            return f"ceph:{self.ceph.fsid}/{self.ceph.pool}"
        return f"lvm:{self.lvm.volume_group}" if self.kind == "lvm" else self.kind

    @model_validator(mode="after")
    def _encryption_needs_lvm(self) -> Self:
        if self.encryption.enabled and "backend" in self.model_fields_set and self.kind != "lvm":
            raise ValueError(f"encryption works only with `backend: lvm`, not {self.backend}")
        return self


class CephVolumes(Model):
    fsid: Uuid = required("The Ceph cluster's id.")
    monitors: Monitors = optional((), "Optional: Cinder names them on each attach.")
    user: Word = Field("cinder", description="Cinder's `rbd_user`.")
    secret_uuid: Uuid | None = Field(
        None, description="Cinder's `rbd_secret_uuid`; by default the `fsid`, as in Cinder."
    )
    key_secret: SecretName = Field(
        "cinder_ceph_key", description="The secret that holds the user's key."
    )

    @property
    def libvirt_secret(self) -> str:
        return self.secret_uuid or self.fsid


class Volumes(Model):
    ceph: Listed[CephVolumes] = optional((), "The Ceph clusters behind Cinder.")
    iscsi: bool = Field(False, description="Attach iSCSI volumes through the node's iscsid.")
    multipath: bool = Field(False, description="Use the node's multipathd for volumes.")
    interface: Interface | None = Field(
        None,
        description="The interface or CIDR whose address Cinder is told. By default the node's "
        "own address, as the kubelet reports it.",
    )
