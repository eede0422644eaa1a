"""Where guests' disks live, and how a host reaches Cinder's volumes."""

from typing import TYPE_CHECKING, Annotated, Any, Literal, Self

from pydantic import create_model, model_validator

from novapool.fleet.backends import ALIASES, BACKENDS, Backend, CephImages, Lvm, Monitors
from novapool.fleet.model import (
    AnyCase,
    Listed,
    Model,
    SecretName,
    Uuid,
    Word,
    block,
    matching,
    optional,
    required,
)
from novapool.fleet.network import Interface

ENCRYPTING = " or ".join(
    f"`backend: {kind}`" for kind, backend in BACKENDS.items() if backend.can_encrypt
)
"""For messages: the settings under which disks can be encrypted."""
_BACKEND_KEYS: dict[str, Any] = {
    "backend": (
        Annotated[Literal[*ALIASES, *BACKENDS], AnyCase],
        optional("local", "Where ephemeral disks live. `local` means `qcow2`."),
    ),
    **{
        kind: (backend, block(backend))
        for kind, backend in BACKENDS.items()
        if backend.model_fields
    },
}

if TYPE_CHECKING:
    # Editors complete only the keys that are written out.
    class _Backends(Model):
        backend: Literal["local", "qcow2", "raw", "ceph", "lvm"] = "local"
        ceph: CephImages = CephImages()
        lvm: Lvm = Lvm()

else:
    _Backends = create_model("_Backends", __base__=Model, **_BACKEND_KEYS)


class Encryption(Model):
    enabled: bool = optional(False, "Encrypt ephemeral disks. Needs `lvm` and Barbican.")
    cipher: Annotated[str, matching(r"[a-z0-9][a-z0-9:_-]*", "a dm-crypt cipher")] = optional(
        "aes-xts-plain64", "The dm-crypt cipher."
    )
    key_size: int = optional(256, "The key's size in bits.", gt=0)


class Images(_Backends):
    encryption: Encryption = block(Encryption)

    @property
    def kind(self) -> str:
        """The backend's name, with `local` resolved."""
        return ALIASES.get(self.backend, self.backend)

    @property
    def chosen(self) -> Backend:
        """The backend, with its fields."""
        return getattr(self, self.kind, None) or BACKENDS[self.kind].model_construct()

    @property
    def identity(self) -> str:
        """Where the disks are. Deployed pools and acknowledgements hold this text."""
        return f"{self.kind}:{place}" if (place := self.chosen.place) else self.kind

    @property
    def idle_keys(self) -> set[str]:
        """The keys that mean nothing to the chosen backend."""
        used = {"backend", self.kind, *(["encryption"] if self.chosen.can_encrypt else [])}
        return type(self).model_fields.keys() - used

    def without_idle_keys(self) -> "Images":
        idle = self.idle_keys
        return self.model_construct(**{key: value for key, value in self if key not in idle})

    @model_validator(mode="after")
    def _backend_can_encrypt(self) -> Self:
        is_stated = "backend" in self.model_fields_set
        if self.encryption.enabled and is_stated and not self.chosen.can_encrypt:
            raise ValueError(f"encryption works only with {ENCRYPTING}, not {self.backend}")
        return self


class CephVolumes(Model):
    fsid: Uuid = required("The Ceph cluster's id.")
    monitors: Monitors = optional((), "Optional: Cinder names them on each attach.")
    user: Word = optional("cinder", "Cinder's `rbd_user`.")
    secret_uuid: Uuid | None = optional(
        None, "Cinder's `rbd_secret_uuid`; by default the `fsid`, as in Cinder."
    )
    key_secret: SecretName = optional("cinder_ceph_key", "The secret that holds the user's key.")

    @property
    def libvirt_secret(self) -> str:
        return self.secret_uuid or self.fsid


class Volumes(Model):
    ceph: Listed[CephVolumes] = optional((), "The Ceph clusters behind Cinder.")
    iscsi: bool = optional(False, "Attach iSCSI volumes through the node's iscsid.")
    multipath: bool = optional(False, "Use the node's multipathd for volumes.")
    interface: Interface | None = optional(
        None,
        "The interface or CIDR whose address Cinder is told. By default the node's "
        "own address, as the kubelet reports it.",
    )
