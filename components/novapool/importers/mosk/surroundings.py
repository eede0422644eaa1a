"""An OpenStackDeployment's networks, switch, message bus, and libvirt's and Ceph's own files."""

from collections.abc import Sequence
from typing import Any

from novapool.fleet.releases import Release
from novapool.fleet.runtime import LibvirtSettings
from novapool.fleet.settings import Settings
from novapool.importers.mosk.notes import Kind
from novapool.importers.mosk.options import raw_conf
from novapool.importers.mosk.pools import Layers, levels
from novapool.importers.mosk.spec import Keys, Spec
from novapool.readback import carried

_LIBVIRT = ("services", "compute", "libvirt", "values")
_SECTIONS = {"libvirtd_conf": "libvirt", "qemu_conf": "qemu"}
_CONSOLES = (
    ("novnc", "compute", "vncserver_proxyclient_interface"),
    ("spice", "compute", "server_proxyclient_interface"),
    ("serial", "compute", "server_proxyclient_interface"),
)


def add_surroundings(spec: Spec, layers: Layers) -> None:
    """Call it once each layer has its migration interface, which is the consoles' default."""
    backend = spec.peek("features", "neutron", "backend")
    if backend == "tungstenfabric" or (not backend and spec.peek("preset") == "compute-tf"):
        layers.defaults["network_agent"] = {"ovsdb": "none"}
    for level, layer in levels(spec, layers):
        conf = raw_conf(level)
        # MOSK puts the consoles and `my_ip`, which Cinder is told, on the feature's interface.
        feature = (*level, "features", "nova", "live_migration_interface")
        consoles = [(*conf[:-1], "console", *each) for each in _CONSOLES]
        _put(spec, layer, "console_interface", *consoles, feature)
        _put(spec, layer, "volumes.interface", (*conf, "hypervisor", "host_interface"), feature)
        _put(spec, layer, "network_agent.ovsdb", (*conf, "nova", *carried.OVSDB))
        _add_ceph_conf(spec, layer, conf)
        # In `nova_conf` these would contradict the settings.
        owners = dict.fromkeys(carried.BUS_KINDS if level else (), "control_plane.message_bus")
        for place, owner in (owners | {carried.STORAGE_ADDRESS: "volumes.interface"}).items():
            if spec.take(*conf, "nova", *place) is not None:
                spec.note(Kind.LEFT_OUT, f"belongs to `{owner}`", (*conf, "nova", *place))
        inherits = layer is not layers.defaults and "console_interface" in layers.defaults
        if not inherits and layer.get("console_interface") == layer.get("live_migration_interface"):
            layer.pop("console_interface", None)


def read_message_bus(spec: Spec, hosts: Sequence[str], release: Release) -> dict[str, Any]:
    """The fleet's `control_plane` key, if the bus's hosts are given."""
    conf = (*raw_conf(()), "nova")
    flags = {place: spec.flag(*conf, *place) for place in carried.BUS_KINDS}
    kinds, left = carried.bus_kinds({p: on for p, on in flags.items() if on is not None}, release)
    for place, why in left.items():
        spec.note(Kind.LEFT_OUT, why, (*conf, *place))
    if hosts:
        return {"control_plane": {"message_bus": {"hosts": list(hosts), **kinds}}}
    if kinds:
        lines = " and ".join(f"`{key}: {str(value).lower()}`" for key, value in kinds.items())
        message = f"`control_plane.message_bus` needs {lines}; --message-bus writes it so"
        spec.note(Kind.GAP, message)
    return {}


def read_libvirt(spec: Spec) -> dict[str, Any]:
    """The fleet's `libvirt` key. A label's values stay unread, since a fleet has one libvirt."""
    settings: dict[str, Any] = {}
    if spec.flag("features", "nova", "console", "novnc", "tls", "enabled"):
        settings["vnc_tls"] = True
    for key, section in _SECTIONS.items():
        at = (*_LIBVIRT, "conf", section)
        kept, left = carried.libvirt_options(key, _options(spec, at))
        settings |= {key: kept} if kept else {}
        for name, why in left.items():
            spec.note(Kind.LEFT_OUT, why, (*at, name))
    _add_ceph_conf(spec, settings, (*_LIBVIRT, "conf"))
    at = (*_LIBVIRT, "pod", "dns_policy")
    if policy := spec.take(*at):
        # On the host's network the kubelet takes the one for the other.
        policy = "Default" if policy == "ClusterFirst" else policy
        if refused := carried.put(settings, LibvirtSettings, "pod.dns_policy", policy):
            spec.note(Kind.LEFT_OUT, refused, at)
    return {"libvirt": settings} if settings else {}


def _put(spec: Spec, layer: dict[str, Any], key: str, *paths: Keys) -> None:
    """From the first of the paths that has a value."""
    stated = [(path, value) for path in paths if (value := spec.take(*path))]
    for path, value in stated[1:]:
        if value != stated[0][1] and "features" not in path:
            spec.note(Kind.LEFT_OUT, f"a pool has only one `{key}`", path)
    if stated and (why := carried.put(layer, Settings, key, stated[0][1])):
        spec.note(Kind.LEFT_OUT, why, stated[0][0])


def _add_ceph_conf(spec: Spec, layer: dict[str, Any], conf: Keys) -> None:
    at = (*conf, "ceph", "config")
    sections = spec.peek(*at)
    kept, left = carried.ceph_options(
        {
            (section, name): value
            for section in (sections if isinstance(sections, dict) else ())
            for name, value in _options(spec, (*at, section)).items()
        }
    )
    layer |= {"ceph_conf": kept} if kept else {}
    for place, why in left.items():
        spec.note(Kind.LEFT_OUT, why, (*at, *place))


def _options(spec: Spec, at: Keys) -> dict[str, Any]:
    options = spec.peek(*at)
    names = options if isinstance(options, dict) else ()
    return {name: value for name in names if (value := spec.take(*at, name)) is not None}
