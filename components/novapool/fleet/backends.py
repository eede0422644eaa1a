"""The image backends, which say where guests' ephemeral disks live. Each is one class here."""

import re
import uuid
from collections.abc import Iterable, Iterator, Mapping
from typing import Annotated, Any, ClassVar, NamedTuple

from novapool.fleet.features.feature import Value
from novapool.fleet.model import CommaListed, Model, SecretName, Uuid, Word, matching, optional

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
_MONITOR_IN_CEPH_CONF = re.compile(r"(?:v[12]:)?(?:\[[0-9A-Fa-f:.]+\]|[\w.-]+)(?::\d+)?")

BACKENDS: dict[str, type["Backend"]] = {}
"""By their kinds. Each class adds itself."""


class Disks(NamedTuple):
    """Where a host keeps its guests' disks, as far as a migration depends on it."""

    kind: str
    shared_place: str = ""
    """Empty where each host has a place of its own."""

    @classmethod
    def of(cls, identity: str) -> "Disks":
        kind, _, place = identity.partition(":")
        return cls(kind, place if cls(kind).backend.is_shared else "")

    @property
    def backend(self) -> type["Backend"]:
        # A later novapool may have deployed a backend that this one does not know.
        return BACKENDS.get(self.kind, Backend)

    def __str__(self) -> str:
        return self.backend.describe(self)


class Backend(Model):
    """A value of `images.backend`. Its fields, if it has any, are the keys of `images.KIND`.

    Options of nova.conf are named `section.option`.
    """

    kind: ClassVar[str]
    title: ClassVar[str]
    """Completes "guests' disks are on" in messages."""
    images_types: ClassVar[tuple[str, ...]]
    """The values of `[libvirt] images_type` that mean it. The first is written."""
    field_options: ClassVar[Mapping[str, str]] = {}
    """The option that each field is written to and read from."""
    nova_defaults: ClassVar[Mapping[str, str]] = {}
    """Nova's defaults for those options, where they are not the fields' defaults."""
    presets: ClassVar[Mapping[str, Value]] = {}
    """Further options that it sets, and that `nova_conf` may replace."""
    required: ClassVar[tuple[str, ...]] = ()
    """The fields that a pool needs, from `defaults` or from its own settings."""
    file_formats: ClassVar[tuple[str, ...]] = ()
    """The formats of the disk files that Nova can go on using."""
    node_folders: ClassVar[tuple[str, ...]] = ()
    """What the pod mounts from the node."""
    can_encrypt: ClassVar[bool] = False
    is_shared: ClassVar[bool] = False
    """Hosts with the same `place` see the same disks, so Nova copies none."""
    why_immovable: ClassVar[str | None] = None
    """Why Nova can migrate no guest that has disks here."""

    def __init_subclass__(cls) -> None:
        super().__init_subclass__()
        if "kind" in vars(cls):
            BACKENDS[cls.kind] = cls

    @property
    def place(self) -> str:
        """Tells this store from others of its kind. Deployed pools hold it, so it cannot change."""
        return ""

    @property
    def ceph_client(self) -> "CephImages | None":
        """The Ceph user whose configuration and key the pod needs for these disks."""
        return None

    def lacking(self) -> list[str]:
        return [f"images.{self.kind}.{name}" for name in self.required if not getattr(self, name)]

    def options(self, pod_files: str) -> Iterator[tuple[str, str, Value]]:
        """Each option that it owns, after the key that sets it and before its value."""
        for name, option in self.field_options.items():
            yield f"images.{self.kind}.{name}", option, getattr(self, name)

    @classmethod
    def fields_in_ceph_conf(cls, ceph_conf: Mapping[str, str]) -> dict[str, Any]:
        """The fields that another deployment has among the global options of its ceph.conf."""
        return {}

    def start_steps(self, *, encrypted: bool) -> Iterable[Mapping[str, Any]]:
        """Calls of modules in novapool.node, as `{"step": MODULE, **arguments}`."""
        return ()

    @classmethod
    def describe(cls, disks: Disks) -> str:
        return f"{disks.kind} at {disks.shared_place}" if disks.shared_place else disks.kind

    @classmethod
    def migration_fault(cls, source: Disks, destination: Disks) -> str | None:
        """Why a guest's disks on this backend do not survive the move.

        Nova compares little here. It copies only local disks, never converts one, and later looks
        for each disk where the new host's settings say it is.
        """
        if cls.why_immovable:
            return f"Guests' disks are on {cls.title}, and {cls.why_immovable}"
        if source == destination:
            return None
        differ = f"The source keeps disks on {source} and the destination on {destination}"
        if source.kind != destination.kind:
            return (
                f"{differ}. Nova converts no disk, so the move fails or the guest's next hard "
                "reboot does"
            )
        return (
            f"{differ}. Nova takes any two {cls.title} hosts to share their disks and copies "
            "nothing, so the move fails or the guest loses its disk at its next hard reboot"
        )


class Qcow2(Backend):
    kind = "qcow2"
    title = "qcow2 files"
    images_types = ("qcow2",)
    file_formats = ("qcow2",)


class Raw(Backend):
    kind = "raw"
    title = "raw files"
    images_types = ("raw", "flat")
    presets: ClassVar = {"DEFAULT.force_raw_images": True, "DEFAULT.use_cow_images": False}
    # Nova's flat backend takes a disk in the format that it has. Its qcow2 backend does not.
    file_formats = ("raw", "qcow2")


class CephImages(Backend):
    kind = "ceph"
    title = "Ceph"
    images_types = ("rbd",)
    field_options: ClassVar = {
        "pool": "libvirt.images_rbd_pool",
        "user": "libvirt.rbd_user",
        "secret_uuid": "libvirt.rbd_secret_uuid",
    }
    nova_defaults: ClassVar = {"libvirt.images_rbd_pool": "rbd"}
    presets: ClassVar = {
        "libvirt.disk_cachemodes": "network=writeback",
        "libvirt.hw_disk_discard": "unmap",
    }
    required = ("fsid", "monitors")
    is_shared = True

    fsid: Uuid | None = optional(None, "The Ceph cluster's id.")
    pool: Word = optional("vms", "The RBD pool for guests' disks.")
    monitors: Monitors = optional((), "The monitors' addresses.")
    user: Word = optional("nova", "The Ceph user, without `client.`.")
    secret_uuid: Uuid | None = optional(
        None, "The libvirt secret's UUID; by default derived from `fsid` and `user`."
    )
    key_secret: SecretName = optional("ceph_key", "The secret that holds the user's key.")

    @property
    def libvirt_secret(self) -> str:
        """Equal on all hosts that use this cluster as this user, as migration requires."""
        return self.secret_uuid or str(uuid.uuid5(_SECRET_NAMESPACE, f"{self.fsid}/{self.user}"))

    @property
    def place(self) -> str:
        return f"{self.fsid}/{self.pool}"

    @property
    def ceph_client(self) -> "CephImages":
        return self

    def options(self, pod_files: str) -> Iterator[tuple[str, str, Value]]:
        complete = self.model_copy(update={"secret_uuid": self.libvirt_secret})
        yield from Backend.options(complete, pod_files)
        conf = ceph_file(self.libvirt_secret, "conf")
        yield "images.ceph", "libvirt.images_rbd_ceph_conf", f"{pod_files}/{conf}"

    @classmethod
    def fields_in_ceph_conf(cls, ceph_conf: Mapping[str, str]) -> dict[str, Any]:
        without_nonces = re.sub(r"/\d+", "", ceph_conf.get("mon_host", ""))
        monitors = _MONITOR_IN_CEPH_CONF.findall(without_nonces)
        return {"fsid": ceph_conf.get("fsid"), "monitors": monitors}

    @classmethod
    def describe(cls, disks: Disks) -> str:
        fsid, _, pool = disks.shared_place.partition("/")
        return f"Ceph pool {pool} of {fsid}"


class Lvm(Backend):
    kind = "lvm"
    title = "LVM"
    images_types = ("lvm",)
    field_options: ClassVar = {"volume_group": "libvirt.images_volume_group"}
    node_folders = ("/etc/lvm",)
    can_encrypt = True
    why_immovable = "Nova creates no logical volumes on a destination"

    volume_group: Word = optional("nova-vol", "A volume group that exists on each host.")

    @property
    def place(self) -> str:
        return self.volume_group

    def start_steps(self, *, encrypted: bool) -> Iterable[Mapping[str, Any]]:
        return [{"step": "lvm", "volume_group": self.volume_group, "encrypted": encrypted}]


ALIASES = {"local": Qcow2.kind}
"""Further values of `images.backend`, and the kind that each means."""


def backend_for(images_type: str, *, use_cow_images: bool = True) -> type[Backend] | None:
    """The backend that Nova uses with these two options."""
    if images_type == "default":
        return Qcow2 if use_cow_images else Raw
    return next((kind for kind in BACKENDS.values() if images_type in kind.images_types), None)


def ceph_file(libvirt_secret: str, extension: str) -> str:
    """The name of one of a Ceph client's files in the pod."""
    return f"ceph-{libvirt_secret}.{extension}"
