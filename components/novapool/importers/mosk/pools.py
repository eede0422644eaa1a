"""The defaults, pools and fleet-wide keys that stand for an OpenStackDeployment's settings."""

import re
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from typing import Any, NamedTuple

from novapool.base.data import is_true
from novapool.fleet.nova_options import normal, registry
from novapool.fleet.nova_options.written import owner_of
from novapool.fleet.raw_conf import Place
from novapool.fleet.releases import Release
from novapool.fleet.runtime import LibvirtSettings
from novapool.fleet.schema import DEFAULT_POOL
from novapool.fleet.settings import Settings
from novapool.importers.layers import free_name, slug
from novapool.importers.mosk.implied import has_tungsten, implied_options
from novapool.importers.mosk.options import (
    LevelFeatures,
    beyond,
    checked,
    note_inheritance,
    read_options,
    settings_of,
    unwrapped,
)
from novapool.importers.mosk.spec import Spec, raw_conf
from novapool.readback import carry
from novapool.readback.carry import read_features, unescaped, why_not_raw
from novapool.readback.objects import mapping
from novapool.readback.settings import Keys

_SAYS_NOTHING = re.compile(r"|true|false|yes|no|on|off|enabled|disabled|[0-9-]+")

_LIBVIRT = ("services", "compute", "libvirt", "values")
_LIBVIRT_SECTIONS = {"libvirtd_conf": "libvirt", "qemu_conf": "qemu"}
_CONSOLES = (
    ("novnc", "compute", "vncserver_proxyclient_interface"),
    ("spice", "compute", "server_proxyclient_interface"),
    ("serial", "compute", "server_proxyclient_interface"),
)


class Layers(NamedTuple):
    defaults: dict[str, Any]
    pools: dict[str, dict[str, Any]]
    by_level: dict[Keys, dict[str, Any]]
    """`()` with the defaults, then each `("nodes", LABEL)` with its pool."""


def read_layers(spec: Spec, release: Release) -> Layers:
    top = read_options(spec, ())
    defaults = settings_of(spec, top, DEFAULT_POOL)
    stated = list(top.values())
    used = {setting.path for setting in defaults.values()}
    features = read_features(LevelFeatures(spec, (), release))
    labels = _compute_labels(spec)
    names = pool_names(labels)
    pools = {}
    for label in labels:
        level, name = ("nodes", label), names[label]
        own = read_options(spec, level)
        values = settings_of(spec, top | own, name)
        note_inheritance(spec, level, top, own, values)
        stated += own.values()
        used |= {setting.path for setting in values.values()}
        changed = {key: setting for key, setting in values.items() if defaults.get(key) != setting}
        key, _, value = label.partition("::")
        pools[name] = {"match": {key.strip(): value.strip()}, **checked(spec, changed)}
        pools[name] |= beyond(features, read_features(LevelFeatures(spec, level, release)))
    for option in stated:
        if option.path not in used and option.value != "custom" and spec.was_read(*option.path):
            spec.leave_out("no pool's CPU mode or backend uses it", option.path)
    shared = checked(spec, defaults) | features
    by_label: dict[Keys, Any] = {("nodes", label): pools[names[label]] for label in labels}
    return Layers(shared, pools, {(): shared, **by_label})


def _compute_labels(spec: Spec) -> list[str]:
    """The entries of `spec.nodes` for which MOSK runs a nova-compute DaemonSet of their own."""
    nodes = spec.peek("nodes") or {}
    if not isinstance(nodes, dict):
        spec.refuse(("nodes",), "must be a mapping")
        return []
    labels = []
    for label in nodes:
        level = ("nodes", label)
        key, separator, _ = label.partition("::")
        if not (key.strip() and separator):
            spec.refuse(level, "must name one label as `key::value`")
            continue
        sriov = spec.peek(*level, "features", "neutron", "sriov", "enabled")
        if (
            spec.peek(*level, "features", "nova")
            or spec.peek(*level, "services", "compute", "nova", "nova_compute")
            or is_true(sriov)
        ):
            labels.append(label)
        else:
            spec.leave_out("sets nothing for nova-compute, so it is no pool", level)
    return labels


def pool_names(labels: Iterable[str]) -> dict[str, str]:
    """A valid name of its own for each `key::value`: the value, where that says enough."""
    short = {label: slug(label.partition("::")[2]) for label in sorted(labels)}
    uses = Counter([*short.values(), DEFAULT_POOL])
    names: dict[str, str] = {}
    taken = {DEFAULT_POOL}
    for label, wanted in short.items():
        if uses[wanted] > 1 or _SAYS_NOTHING.fullmatch(wanted):
            key, _, value = label.partition("::")
            wanted = slug(f"{key.rpartition('/')[2]}-{value}") or "pool"
        names[label] = free_name(wanted, taken)
        taken.add(names[label])
    return names


def add_raw_conf(spec: Spec, layers: Layers, release: Release) -> None:
    """Call it after all the typed settings have been read."""
    known = registry(release.nova)
    names: dict[Place, Place] = {}
    for level, layer in layers.by_level.items():
        conf = (*raw_conf(level), "nova")
        for place in _unread(spec, conf):
            path = (*conf, *place)
            value = unwrapped(spec.take(*path))
            if why := why_not_raw(place, value, release):
                spec.leave_out(why, path)
                continue
            # Under one name throughout, so that a pool's value replaces the global one.
            section, name = names.setdefault(known.current(normal(place)), place)
            layer.setdefault("nova_conf", {}).setdefault(section, {})[name] = unescaped(value)
    for place, value in implied_options(spec).items():
        if not owner_of(known, place):  # The features have taken the others.
            section, name = names.get(place, place)
            options = layers.defaults.setdefault("nova_conf", {}).setdefault(section, {})
            options.setdefault(name, value)


def _unread(spec: Spec, conf: Keys) -> Iterator[Place]:
    for section, options in mapping(spec.peek(*conf)).items():
        for name, value in mapping(options).items():
            if value is not None and not spec.was_read(*conf, section, name):
                yield section, name


def add_surroundings(spec: Spec, layers: Layers) -> None:
    """Call it once each layer has its migration interface, which is the consoles' default."""
    if has_tungsten(spec):
        layers.defaults["network_agent"] = {"ovsdb": "none"}
    for level, layer in layers.by_level.items():
        conf = raw_conf(level)
        # MOSK puts the consoles and `my_ip`, which Cinder is told, on the feature's interface.
        feature = (*level, "features", "nova", "live_migration_interface")
        consoles = [(*conf[:-1], "console", *keys) for keys in _CONSOLES]
        _put(spec, layer, "console_interface", *consoles, feature)
        _put(spec, layer, "volumes.interface", (*conf, "hypervisor", "host_interface"), feature)
        _put(spec, layer, "network_agent.ovsdb", (*conf, "nova", *carry.OVSDB))
        _add_ceph_conf(spec, layer, conf)
        # In `nova_conf` these would contradict the settings.
        owners = dict.fromkeys(carry.BUS_KINDS if level else (), "control_plane.message_bus")
        for place, owner in (owners | {carry.STORAGE_ADDRESS: "volumes.interface"}).items():
            if spec.take(*conf, "nova", *place) is not None:
                spec.leave_out(f"belongs to `{owner}`", (*conf, "nova", *place))
        inherits = layer is not layers.defaults and "console_interface" in layers.defaults
        if not inherits and layer.get("console_interface") == layer.get("live_migration_interface"):
            layer.pop("console_interface", None)


def read_message_bus(spec: Spec, hosts: Sequence[str], release: Release) -> dict[str, Any]:
    """The fleet's `control_plane` key, if the bus's hosts are given."""
    conf = (*raw_conf(()), "nova")
    flags = {place: spec.flag(*conf, *place) for place in carry.BUS_KINDS}
    kinds, left = carry.bus_kinds({p: on for p, on in flags.items() if on is not None}, release)
    for place, why in left.items():
        spec.leave_out(why, (*conf, *place))
    if hosts:
        return {"control_plane": {"message_bus": {"hosts": list(hosts), **kinds}}}
    if kinds:
        lines = " and ".join(f"`{key}: {str(value).lower()}`" for key, value in kinds.items())
        spec.gap(f"`control_plane.message_bus` needs {lines}; --message-bus writes it so")
    return {}


def read_libvirt(spec: Spec) -> dict[str, Any]:
    """The fleet's `libvirt` key. A label's values stay unread, since a fleet has one libvirt."""
    settings: dict[str, Any] = {}
    if spec.flag("features", "nova", "console", "novnc", "tls", "enabled"):
        settings["vnc_tls"] = True
    for key, section in _LIBVIRT_SECTIONS.items():
        at = (*_LIBVIRT, "conf", section)
        kept, left = carry.libvirt_options(key, _take_options(spec, at))
        settings |= {key: kept} if kept else {}
        for name, why in left.items():
            spec.leave_out(why, (*at, name))
    _add_ceph_conf(spec, settings, (*_LIBVIRT, "conf"))
    at = (*_LIBVIRT, "pod", "dns_policy")
    if policy := spec.take(*at):
        # On the host's network the kubelet takes the one for the other.
        policy = "Default" if policy == "ClusterFirst" else policy
        if refused := carry.put(settings, LibvirtSettings, "pod.dns_policy", policy):
            spec.leave_out(refused, at)
    return {"libvirt": settings} if settings else {}


def _put(spec: Spec, layer: dict[str, Any], key: str, *paths: Keys) -> None:
    """From the first of the paths that has a value."""
    stated = [(path, value) for path in paths if (value := spec.take(*path))]
    for path, value in stated[1:]:
        if value != stated[0][1] and "features" not in path:
            spec.leave_out(f"a pool has only one `{key}`", path)
    if stated and (why := carry.put(layer, Settings, key, stated[0][1])):
        spec.leave_out(why, stated[0][0])


def _add_ceph_conf(spec: Spec, layer: dict[str, Any], conf: Keys) -> None:
    at = (*conf, "ceph", "config")
    options = {
        (section, name): value
        for section in mapping(spec.peek(*at))
        for name, value in _take_options(spec, (*at, section)).items()
    }
    kept, left = carry.ceph_options(options)
    layer |= {"ceph_conf": kept} if kept else {}
    for place, why in left.items():
        spec.leave_out(why, (*at, *place))


def _take_options(spec: Spec, at: Keys) -> dict[str, Any]:
    names = mapping(spec.peek(*at))
    return {name: value for name in names if (value := spec.take(*at, name)) is not None}
