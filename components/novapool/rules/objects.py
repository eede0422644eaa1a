"""Rules on a stack's objects. Given one resource alone, each reports what that one proves."""

import posixpath
from collections.abc import Iterator
from typing import Any

from novapool.base.data import grouped, is_true
from novapool.base.words import name_some
from novapool.readback.conf import find_credentials, read_libvirt_conf
from novapool.readback.nova_conf import NovaConf
from novapool.readback.objects import LIBVIRT, NOVA_COMPUTE, UNKNOWN, FoundWorkload, dig, listed
from novapool.readback.stack import Stack
from novapool.rules.model import Found, rule

_STATE = "/var/lib/nova"
_VOLATILE = ("/run", "/var/run", "/tmp", "/dev", "/sys", "/proc")


@rule(
    "configmap-credential",
    "error",
    remedy="Move it to a Secret, and change it: it has been readable.",
    policy="mandatory",
)
def configmap_credential(stack: Stack) -> Iterator[Found]:
    """A ConfigMap is readable by many more people than a Secret, and shows in previews and in
    Pulumi's state."""
    for config_map in stack.of_kind("ConfigMap"):
        found = [
            f"{kind} at {key}:{line}"
            for key, text in config_map.files.items()
            if isinstance(text, str)
            for line, kind in find_credentials(key, text)
        ]
        if found:
            message = f"{config_map} holds {name_some(sorted(found), 6)}"
            yield Found(message, config_map.location, stack.hosts_using(config_map))


@rule(
    "libvirt-update-strategy",
    "error",
    remedy="Set `updateStrategy: {type: OnDelete}`.",
    policy="mandatory",
)
def libvirt_update_strategy(stack: Stack) -> Iterator[Found]:
    """A rolling update restarts libvirt under running guests and migrations, on every host, at
    any change to the pod."""
    for workload in stack.daemon_sets(LIBVIRT):
        if workload.resource.get("spec", "updateStrategy", "type") not in ("OnDelete", UNKNOWN):
            yield on_workload(stack, workload, " runs libvirt and does not update `OnDelete`")


@rule(
    "nova-state",
    "error",
    remedy="Mount a hostPath at Nova's `state_path` and `instances_path`.",
    policy="mandatory",
)
def nova_state(stack: Stack) -> Iterator[Found]:
    """Nova keeps the host's identity and its guests' disks in its state folder. In the pod's own
    storage, they are lost at the next restart."""
    for workload, conf in stack.computes.items():
        if workload.has_unknown_parts:
            continue
        mounts = _mounts(workload)
        if conf.settings:
            state = conf.options.get(("DEFAULT", "state_path")) or _STATE
            instances = conf.options.get(("DEFAULT", "instances_path")) or f"{state}/instances"
            instances = instances.replace("${state_path}", state).replace("$state_path", state)
            shared = {"nfs", "cephfs", "persistentVolumeClaim"} & set(_volume_at(instances, mounts))
            kept = _on_node(_volume_at(state, mounts))
            kept = kept and bool(shared or _on_node(_volume_at(instances, mounts)))
        else:
            kept = any(map(_on_node, mounts.values()))
        if not kept:
            fault = " keeps Nova's state in no lasting folder of the node"
            yield on_workload(stack, workload, fault)


@rule(
    "migration-insecure",
    "error",
    remedy="Use `libvirt.transport: tls`; by hand, `live_migration_scheme = tls`, "
    "`live_migration_with_native_tls = true` and a libvirt that verifies certificates.",
    policy="mandatory",
)
def migration_insecure(stack: Stack) -> Iterator[Found]:
    """Whoever reaches an unauthenticated libvirt port is root on that host, and an unencrypted
    migration shows a guest's memory to the network."""
    for store in stack.of_kind("ConfigMap", "Secret"):
        for key, text in store.files.items():
            if isinstance(text, str) and (faults := _libvirt_faults(text)):
                message = f"{store}: under {key}, {' and '.join(faults)}"
                yield Found(message, store.location, stack.hosts_using(store))
    for workload, conf in stack.computes.items():
        if conf.settings and (faults := _nova_faults(conf)):
            yield on_workload(stack, workload, f": {' and '.join(faults)}")


@rule(
    "zone-conflict",
    "error",
    remedy="Keep each host in the aggregates of one zone.",
    policy="mandatory",
)
def zone_conflict(stack: Stack) -> Iterator[Found]:
    """Nova refuses a second zone for a host, unless the two additions race. Then the host is in
    both, and its guests' zone is undefined."""
    zones = grouped((host, zone) for zone, members in stack.zones.items() for host in members)
    torn = grouped((" and ".join(own), host) for host, own in zones.items() if len(own) > 1)
    for several in sorted(torn):
        yield Found(f"hosts are in the zones {several}", None, torn[several])


def on_workload(stack: Stack, workload: FoundWorkload, text: str, remedy: str = "") -> Found:
    """The text follows the workload's name."""
    resource = workload.resource
    return Found(f"{resource}{text}", resource.location, stack.hosts_of(workload), remedy=remedy)


def _mounts(workload: FoundWorkload) -> dict[str, Any]:
    """nova-compute's writable volumes, by where it sees them."""
    volumes = {dig(volume, "name"): volume for volume in listed(dig(workload.pod, "volumes"))}
    return {
        str(dig(mount, "mountPath")): {}
        if dig(mount, "readOnly")
        else volumes.get(dig(mount, "name"), {})
        for mount in listed(dig(workload.roles[NOVA_COMPUTE], "volumeMounts"))
    }


def _volume_at(path: str, mounts: dict[str, Any]) -> Any:
    holding = [folder for folder in mounts if _is_below(path, folder)]
    return mounts[max(holding, key=len)] if holding else {}


def _on_node(volume: Any) -> bool:
    path = dig(volume, "hostPath", "path")
    return isinstance(path, str) and not any(_is_below(path, folder) for folder in _VOLATILE)


def _is_below(path: str, folder: str) -> bool:
    return f"{posixpath.normpath(path)}/".startswith(f"{folder.rstrip('/')}/")


def _libvirt_faults(text: str) -> list[str]:
    conf = read_libvirt_conf(text)
    verify = conf.get("migrate_tls_x509_verify", conf.get("default_tls_x509_verify"))
    faults = {
        # Under socket activation, libvirt listens without `listen_tcp = 1`.
        "libvirt accepts anyone over TCP": conf.get("auth_tcp") == "none"
        and conf.get("listen_tcp") != "0",
        "libvirt accepts any TLS client": conf.get("tls_no_verify_certificate") == "1"
        and conf.get("auth_tls") != "sasl"
        and conf.get("listen_tls") != "0",
        "QEMU accepts a migration from any TLS client": verify == "0",
    }
    return [fault for fault, holds in faults.items() if holds]


def _nova_faults(conf: NovaConf) -> list[str]:
    scheme = conf.libvirt("live_migration_scheme", "tcp")
    if uri := conf.libvirt("live_migration_uri"):
        scheme = uri.partition("://")[0].partition("+")[2] or "tls"  # libvirt's default.
    faults = []
    if scheme not in ("tls", "ssh", "libssh", "libssh2"):
        faults.append("Nova reaches other hosts' libvirt without TLS or SSH")
    ways = ("live_migration_with_native_tls", "live_migration_tunnelled")
    if not any(is_true(conf.libvirt(way)) for way in ways):
        faults.append("guests' memory and disks migrate unencrypted")
    return faults
