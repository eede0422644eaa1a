"""Puts a fleet file and its report together. Hosts with equal settings become one pool."""

import json
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from novapool.base.data import grouped, without_empty
from novapool.fleet.errors import FleetError, Location
from novapool.fleet.hosts import Host
from novapool.fleet.releases import Release, find_release
from novapool.fleet.schema import DEFAULT_POOL, FleetFile
from novapool.fleet.validation import validate
from novapool.importers.conversion import Conversion, some
from novapool.importers.inventory import read_inventory
from novapool.importers.layers import (
    NODE_CERTIFICATE,
    POOL_LABEL,
    Layer,
    beyond,
    free_name,
    shared_by,
    slug,
)
from novapool.importers.options.conf_files import HostNames, conf_sources
from novapool.importers.options.helm import Chart
from novapool.importers.options.inputs import Source, read_inputs
from novapool.readback.carry import carry_libvirt_conf, open_consoles
from novapool.readback.host import (
    HOST,
    Imported,
    import_options,
    is_address,
    migrates_by_tls,
    without_identity,
)
from novapool.readback.notes import Note, NoteKind, difference, gap
from novapool.readback.settings import UnreadableOptions

_INTERFACE = "live_migration_interface"


@dataclass
class _Pool:
    settings: Layer
    sources: list[Source] = field(default_factory=list)
    notes: list[Note] = field(default_factory=list)

    @property
    def hosts(self) -> list[str]:
        return [name for source in self.sources for name in source.hosts]


def convert(
    files: Sequence[Path],
    inventory: Path,
    release_name: str,
    name: str | None = None,
    interface: str | None = None,
) -> Conversion:
    """Raises FleetError unless the result is a fleet file that loads."""
    head = without_empty({"version": 1, "name": name}) | {"openstack_release": release_name}
    given = {**head, "defaults": without_empty({_INTERFACE: interface}), "hosts": {}}
    release = find_release(
        validate(FleetFile, given, lambda _: Location("options")).openstack_release
    )
    inputs, notes = read_inputs(files, release), list[Note]()
    libvirt_files: dict[str, Any] = dict(inputs.libvirt)
    if inputs.values:
        chart = Chart(inputs.values, interface)
        hosts = read_inventory(inventory, chart.label_keys, notes)
        sources = chart.sources(hosts, release)
        for source in sources:
            source.ceph_conf = "\n".join(file.text for file in inputs.ceph)
        notes += chart.notes
        libvirt_files = chart.libvirt_files | libvirt_files
    else:
        hosts = read_inventory(inventory, (), notes)
        sources = conf_sources(inputs, hosts, release, notes)
        for source in sources:
            source.variables = {"migration_interface": [interface]} if interface else {}
        notes.append(
            gap("`volumes.ceph` and `volumes.iscsi`: nova.conf does not say what Cinder uses")
        )

    _take_services(sources, hosts, notes)
    plane, alike = _import_all(sources, release)
    pools = _named(alike, hosts, notes)
    defaults = shared_by([pool.settings for pool in pools.values()], or_first=True)
    entries = {name: _entry(name, pool, defaults, hosts) for name, pool in pools.items()}
    notes += _of_pools(pools)
    notes += _gaps(pools, plane, bool(inputs.ceph))
    libvirt = _libvirt(libvirt_files, list(pools.values()), notes)
    keys = {"defaults": defaults, "pools": without_empty(entries), "control_plane": plane}
    settings = head | without_empty({**keys, "libvirt": libvirt})
    validate(FleetFile, {**settings, "hosts": {}}, lambda _: Location(str(files[0])))
    origin = "the chart" if inputs.values else "nova.conf"
    return Conversion(origin, "import", settings, hosts, list(dict.fromkeys(notes)))


def _take_services(sources: Sequence[Source], hosts: dict[str, Host], notes: list[Note]) -> None:
    """Moves `[DEFAULT] host` from the options to the entry of the host that it names."""
    names, unnamed = HostNames(hosts), list[str]()
    for source in sources:
        service = source.options.pop(HOST, None)
        owner = None
        if is_address(service):
            owner = source.hosts[0] if source.name in source.hosts else names.find(service)
        if owner and owner in source.hosts:
            hosts[owner] = _known_as(service, owner, hosts[owner], source.title)
        unnamed += (name for name in source.hosts if name != owner and not hosts[name].service)
    if unnamed:
        message = "each pod sets [DEFAULT] host to its host's name; set `service` where"
        notes.append(difference(f"{message} `openstack compute service list` shows another"))


def _known_as(service: str, name: str, host: Host, title: str) -> Host:
    validate(Host, {"service": service}, lambda _: Location(title))
    return host.model_copy(update={"service": None if service == name else service})


def _import_all(sources: Sequence[Source], release: Release) -> tuple[Layer, list[_Pool]]:
    """The fleet's `control_plane`, and the sources by their settings."""
    done: dict[str, Imported] = {}
    pools: dict[str, _Pool] = {}
    plane = None
    for source in sources:
        options = without_identity(source.options)
        kind = repr((options, source.ceph_conf, source.variables))
        if kind not in done:
            try:
                done[kind] = import_options(options, release, source.ceph_conf, source.variables)
            except UnreadableOptions as error:
                raise FleetError.at(source.title, None, str(error)) from None
        settings, own_plane, notes = done[kind]
        if own_plane != (plane := own_plane if plane is None else plane):
            message = f"has another message bus or other logins than {sources[0].title}"
            raise FleetError.at(source.title, None, f"{message}; import each cell on its own")
        settings = settings | {k: settings.get(k, {}) | v for k, v in source.settings.items()}
        pool = pools.setdefault(json.dumps(settings, sort_keys=True), _Pool(settings))
        pool.sources.append(source)
        pool.notes = list(dict.fromkeys([*pool.notes, *notes]))
    return plane or {}, list(pools.values())


def _named(
    pools: Sequence[_Pool], hosts: Mapping[str, Host], notes: list[Note]
) -> dict[str, _Pool]:
    """The default is what hosts have without an override, or else what most of them have."""
    default = max(pools, key=lambda pool: (any(not s.name for s in pool.sources), len(pool.hosts)))
    named = {DEFAULT_POOL: default}
    for pool in pools:
        if pool is default:
            continue
        if pool.hosts or _own_label(pool, hosts):
            named[free_name(slug(pool.sources[0].name) or "pool", named)] = pool
        else:
            for source in pool.sources:
                notes.append(Note(NoteKind.LEFT_OUT, f"{source.title}: it applies to no host"))
    return named


def _own_label(pool: _Pool, hosts: Mapping[str, Host]) -> dict[str, str] | None:
    """A label by which the source picks exactly this pool's hosts."""
    for match in filter(None, (source.match for source in pool.sources)):
        having = {name for name, host in hosts.items() if match.items() <= host.labels.items()}
        if having == set(pool.hosts):
            return match
    return None


def _entry(name: str, pool: _Pool, defaults: Layer, hosts: dict[str, Host]) -> Layer:
    """The pool as the fleet file writes it. Its hosts get a label if they need one."""
    match = None if name == DEFAULT_POOL else _own_label(pool, hosts) or {POOL_LABEL: name}
    for host in pool.hosts:
        # One from an earlier import could put the host into a second pool.
        labels = {key: value for key, value in hosts[host].labels.items() if key != POOL_LABEL}
        hosts[host] = hosts[host].model_copy(update={"labels": labels | (match or {})})
    return without_empty({"match": match}) | beyond(defaults, pool.settings)


def _of_pools(pools: Mapping[str, _Pool]) -> Iterator[Note]:
    """Each note once, with its pools unless it is true of all."""
    by_note = grouped((note, name) for name, pool in pools.items() for note in pool.notes)
    for note, names in by_note.items():
        start = "" if len(names) == len(pools) else f"pool {some(names)}: "
        yield note._replace(message=start + note.message)


def _gaps(pools: Mapping[str, _Pool], plane: Layer, has_ceph_conf: bool) -> Iterator[Note]:
    layers = [pool.settings for pool in pools.values()]
    if any(_INTERFACE not in layer for layer in layers):
        yield gap(
            f"no {_INTERFACE} is named; pass --live-migration-interface or set it in `defaults`"
        )
    if not has_ceph_conf and any("ceph" in layer["images"] for layer in layers):
        yield gap("give Nova's ceph.conf as a further FILE: it has the cluster's id and monitors")
    if lacking := [
        f"`control_plane.{key}`" for key in ("message_bus", "keystone") if key not in plane
    ]:
        yield gap(f"{' and '.join(lacking)}, which `pulumi up` needs")
    yield gap("libvirt's TLS certificates: see `libvirt.certificates`")
    yield gap("`aggregates` and `zones`: only Nova's API has them, and `novapool adopt` reads them")


def _libvirt(files: Mapping[str, Any], pools: Sequence[_Pool], notes: list[Note]) -> Layer:
    settings: Layer = {}
    for key, given in files.items():
        settings |= carry_libvirt_conf(key, given, notes)
    if any(migrates_by_tls(source.options) for pool in pools for source in pool.sources):
        settings["qemu_certificate"] = "node"
        notes.append(gap(NODE_CERTIFICATE))
    else:
        message = "these hosts migrate without TLS and ours with it (`libvirt.transport`)"
        notes.append(difference(f"{message}, so guests cannot live-migrate between the two"))
    layers = [pool.settings for pool in pools]
    if "vnc_tls" not in settings and any(layer.get("vnc", {}).get("enabled") for layer in layers):
        settings["vnc_tls"] = True
        message = "give the VNC proxy a certificate: our hosts' consoles open for no other"
        notes.append(gap(f"{message} (`libvirt.vnc_tls` and `libvirt.vnc_ca_config_map`)"))
    if note := open_consoles(layers, vnc_tls=True):
        notes.append(gap(note))
    return settings
