"""What can be set in `defaults` and overridden per pool, and how the two combine."""

from collections.abc import Iterator
from typing import Annotated, Any, Literal

from pydantic import AfterValidator

from novapool.base.data import is_true
from novapool.fleet.features import Features
from novapool.fleet.model import (
    CommaListed,
    Converted,
    HostName,
    Image,
    Listed,
    Model,
    Numeric,
    Word,
    block,
    given_values,
    matching,
    optional,
    required,
)
from novapool.fleet.network import Interface, NetworkAgent
from novapool.fleet.pod import PodSettings
from novapool.fleet.raw_conf import CephConf, NovaConf
from novapool.fleet.storage import Images, Volumes

HOST_MODES = ("host-model", "host-passthrough")
X86, ARM = "x86_64", "aarch64"


def _vcpu_type(names: tuple[str, ...]) -> tuple[str, ...]:
    if not names:
        raise ValueError("give host-model, host-passthrough or at least one CPU model")
    modes = [name.lower() for name in names if name.lower() in HOST_MODES]
    if modes and len(names) > 1:
        raise ValueError(f"{modes[0]} stands alone; it cannot be a member of a model list")
    return tuple(modes) or names


VcpuType = Annotated[CommaListed[Word], AfterValidator(_vcpu_type)]
Flag = Annotated[
    str,
    matching(r"[+-]?[A-Za-z0-9][A-Za-z0-9_.-]{0,63}", "a CPU flag such as pcid, +pcid or -hle"),
    AfterValidator(str.lower),
]
Flags = CommaListed[Flag]
MachineType = Annotated[
    str, matching(r"[a-z0-9][a-z0-9._-]{0,63}", "a QEMU machine type such as q35 or pc-q35-8.2")
]
CountOrShare = Annotated[
    str, matching(r"[1-9][0-9]{0,4}|([1-9][0-9]?|100)%", "a count from 1, or a percentage")
]


class EarlierSettings(Model):
    """What guests that are still running were started with."""

    vcpu_type: VcpuType = required("The pool's `vcpu_type` at that time.")
    cpu_extra_flags: Flags = optional((), "Its `cpu_extra_flags` at that time.")
    machine_type: MachineType | None = optional(None, "Its `machine_type`, if it differed.")
    hosts: Listed[HostName] = optional((), "The hosts that had it; by default all of the pool.")
    except_hosts: Listed[HostName] = optional((), "Hosts that never had it, such as newer ones.")


class RolloutSettings(Model):
    strategy: Literal["RollingUpdate", "OnDelete"] = optional(
        "RollingUpdate",
        "`up` replaces outdated nova-compute pods, or with `OnDelete` leaves them to `rollout`.",
    )
    max_unavailable: Converted[CountOrShare | None, str | int | None] = optional(
        None, "How many of the pool's hosts restart at once. By default, 10% of each zone do."
    )
    # Nova's graceful_shutdown_timeout is 180 s from 2026.1, and 60 s before.
    grace_seconds: int = optional(
        210,
        "How long a stopping nova-compute may finish builds and migrations before it "
        "is killed. Nova 34.0.0 takes nearly 3 minutes even when idle.",
        ge=1,
        le=86_400,
    )


class Basics(Model):
    """What every pool has."""

    arch: Literal["x86_64", "aarch64"] | None = optional(
        None, "The hosts' architecture. By default `aarch64` if the facts of all of them say so."
    )
    vcpu_type: VcpuType = optional(
        ("host-model",),
        "`host-model`, `host-passthrough`, or CPU models, poorest first. On Arm the default is "
        "`host-passthrough`.",
    )
    cpu_extra_flags: Flags = optional((), "Flags to add (`pcid`) or remove (`-hle`).")
    earlier: Listed[EarlierSettings] = optional(
        (), "Earlier settings under which guests may still be running."
    )
    skip_cpu_compare_on_dest: bool = optional(
        True,
        "Skip Nova's own CPU check before a live migration, which can refuse "
        "identical hosts. libvirt still checks.",
    )
    virt_type: Literal["kvm", "qemu"] = optional("kvm", "KVM, or plain emulation.")
    machine_type: MachineType | None = optional(
        None, "The machine type of new guests; by default `pc`. Arm pools take only `virt` types."
    )
    cell: Word | None = optional(None, "The Nova cell. Guests never migrate across cells.")
    live_migration_interface: Interface | None = optional(
        None, "An interface's name, or a CIDR that holds one address of each host."
    )
    live_migration_ip_version: Annotated[Literal[4, 6], Numeric] | None = optional(
        None, "4 or 6, where an interface has addresses of both."
    )
    console_interface: Interface | None = optional(
        None,
        "Where guests' consoles listen: an interface or a CIDR. By default "
        "`live_migration_interface`.",
    )
    images: Images = block(Images)
    volumes: Volumes = block(Volumes)
    network_agent: NetworkAgent = block(NetworkAgent)
    nova_compute_image: Image | None = optional(
        None, "This pool's image, instead of `kubernetes.images.nova_compute`."
    )
    rollout: RolloutSettings = block(RolloutSettings)
    pod: PodSettings = block(PodSettings)
    nova_conf: NovaConf = optional(
        dict, "Options of nova.conf that have no setting, by section and name."
    )
    ceph_conf: CephConf = optional(
        dict,
        "Options of Nova's ceph.conf, by section and name. Guests' QEMU reads `libvirt.ceph_conf`.",
    )


# pydantic lists the fields of the last base first.
class Settings(Features, Basics):
    """One layer of settings: a fleet's `defaults`, or what a pool overrides."""

    @property
    def compares_cpu_at_startup(self) -> bool:
        return not is_true(self.nova_conf.get("workarounds", {}).get("skip_cpu_compare_at_startup"))


def effective_settings(defaults: Settings, override: Settings | None = None) -> Settings:
    """The settings that a pool runs with: its own, laid over the defaults.

    Mappings merge key by key; scalars and lists are replaced whole. What the resulting backend
    cannot use is then dropped, so an inherited volume group or encryption cannot outlive `lvm`.
    """
    merged: Settings = defaults if override is None else _merged(defaults, override)
    return merged.model_copy(update={"images": merged.images.without_idle_keys()})


def stated_paths(layer: object) -> Iterator[tuple[str, ...]]:
    """The key path of each value that the layer itself states."""
    values = given_values(layer) if isinstance(layer, Model) else layer
    if isinstance(values, dict):
        yield from ((key, *rest) for key, inner in values.items() for rest in stated_paths(inner))
    else:
        yield ()


def _merged(below: Any, above: Any) -> Any:
    if isinstance(below, Model) and isinstance(above, Model):
        keys = above.model_fields_set & type(below).model_fields.keys()
        update = {key: _merged(getattr(below, key), getattr(above, key)) for key in keys}
        return below.model_copy(update=update)
    if isinstance(below, dict) and isinstance(above, dict):
        return below | {key: _merged(below.get(key), value) for key, value in above.items()}
    return above
