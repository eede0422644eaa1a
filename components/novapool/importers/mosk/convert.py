"""Puts a fleet file and its report together from a deployment, its hosts and the options."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from novapool.base.data import grouped
from novapool.fleet.backends import CephImages
from novapool.fleet.errors import FleetError, Location
from novapool.fleet.hosts import Host
from novapool.fleet.releases import RELEASES, find_release
from novapool.fleet.schema import DEFAULT_POOL, FleetFile
from novapool.fleet.validation import validate
from novapool.importers.conversion import Conversion, some
from novapool.importers.inventory import read_inventory
from novapool.importers.mosk.implied import note_implied
from novapool.importers.mosk.pools import (
    Layers,
    add_raw_conf,
    add_surroundings,
    read_layers,
    read_libvirt,
    read_message_bus,
)
from novapool.importers.mosk.spec import Spec, read_deployment
from novapool.readback.carry import open_consoles

ASSUMED_RELEASE = "2025.1"
_OLDER_RELEASES = "queens rocky stein train ussuri victoria wallaby xena yoga"


@dataclass(frozen=True)
class Given:
    """What the person converting adds. Each value beats the deployment's."""

    name: str | None = None
    release: str | None = None
    live_migration_interface: str | None = None
    ceph: Mapping[str, Any] = field(default_factory=dict)
    """Keys of `images.ceph`."""
    message_bus: Sequence[str] = ()


def convert(deployment: Path, inventory: Path, given: Given) -> Conversion:
    """Raises FleetError unless the result is a fleet file that loads."""
    spec = read_deployment(deployment)
    release = _release(spec, given.release)
    try:
        known = find_release(release)
    except ValueError:  # A bad --release is reported below.
        known = find_release(ASSUMED_RELEASE)
    layers = read_layers(spec, known)
    add_surroundings(spec, layers)
    _add_interface(spec, layers, given.live_migration_interface)
    _add_ceph(spec, layers, given.ceph)
    shared = read_message_bus(spec, given.message_bus, known) | read_libvirt(spec)
    add_raw_conf(spec, layers, known)
    _note_fleet_wide(spec, layers, "vnc_tls" in shared.get("libvirt", ()))
    note_implied(spec)
    spec.note_unread()
    matched = {key for pool in layers.pools.values() for key in pool["match"]}
    hosts = {}
    try:
        hosts = read_inventory(inventory, matched, spec.notes)
    except FleetError as error:
        spec.problems += error.problems
    if spec.problems:
        raise FleetError(dict.fromkeys(spec.problems))
    _note_overlaps(spec, layers, hosts)
    settings = {
        "version": 1,
        **({"name": given.name} if given.name else {}),
        "openstack_release": release,
        "defaults": layers.defaults,
        "pools": layers.pools,
        **shared,
    }
    # All that came from the files is checked by now, so what fails here is in `given`.
    validate(FleetFile, {**settings, "hosts": {}}, lambda _: Location("options"))
    return Conversion("MOSK", "import-mosk", settings, hosts, list(dict.fromkeys(spec.notes)))


def _release(spec: Spec, given: str | None) -> str:
    at = ("openstack_version",)
    stated = spec.take(*at)
    if given:
        if stated:
            spec.leave_out("--release stands in its place", at)
        return given
    if not stated:
        spec.gap(f"no release is named, so {ASSUMED_RELEASE} is assumed; pass --release")
        return ASSUMED_RELEASE
    word = stated.strip().lower() if isinstance(stated, str) else ""
    if word in _OLDER_RELEASES.split():
        oldest = RELEASES[0].name
        message = f"{word} is older than any release that novapool deploys, so {oldest} is written"
        spec.gap(f"{message}; upgrade the control plane first", at)
        return oldest
    try:
        return find_release(word).name
    except ValueError as error:
        spec.refuse(at, str(error))
        return ASSUMED_RELEASE


def _add_interface(spec: Spec, layers: Layers, given: str | None) -> None:
    key = "live_migration_interface"
    if given:
        if key in layers.defaults:
            spec.leave_out(f"the global {key}: --live-migration-interface replaces it")
        layers.defaults[key] = given
    elif key not in layers.defaults:
        spec.gap(
            f"no global {key} is named; pass --live-migration-interface or set it in `defaults`"
        )


def _add_ceph(spec: Spec, layers: Layers, given: Mapping[str, Any]) -> None:
    images = {
        name: layer["images"]
        for name, layer in {DEFAULT_POOL: layers.defaults, **layers.pools}.items()
        if layer.get("images", {}).get("backend") == CephImages.kind
    }
    if given and not images:
        spec.leave_out("the --ceph options: no pool has the backend `ceph`")
    lacking = defaultdict(list)
    for name, layer in images.items():
        if given:
            layer["ceph"] = {**layer.get("ceph", {}), **given}
        known = {**images.get(DEFAULT_POOL, {}).get("ceph", {}), **layer.get("ceph", {})}
        for key in ("fsid", "monitors", "pool", "user", "secret_uuid"):
            if key not in known:
                lacking[key].append(name)
    consequences = {
        "fsid": "`check` reports an error until it is set (`ceph fsid`)",
        "monitors": "`check` reports an error until they are set (`ceph mon dump`)",
        "pool": "`vms` applies; compare images_rbd_pool on a running host",
        "user": "`nova` applies; compare rbd_user on a running host",
        "secret_uuid": "running guests need the rbd_secret_uuid that they were started with",
    }
    for key, names in lacking.items():
        option = f"--ceph-{key.replace('_', '-')}"
        spec.gap(f"pool {some(names)} has no images.ceph.{key} ({option}): {consequences[key]}")


def _note_fleet_wide(spec: Spec, layers: Layers, vnc_tls: bool) -> None:
    spec.gap(
        "`control_plane` (needed for `pulumi up`), `volumes` for Cinder and `zones`: "
        "MOSK keeps these outside the OpenStackDeployment"
    )
    spec.gap("libvirt's TLS certificates: see `libvirt.certificates`")
    if spec.flag("features", "nova", "libvirt", "tls", "enabled"):
        spec.differs(
            "QEMU has a certificate of its own here; guests migrate to and from MOSK's pods only "
            "with `libvirt.qemu_certificate: node`"
        )
    else:
        spec.differs(
            "libvirt TLS is off in this deployment (features.nova.libvirt.tls.enabled) and on "
            "here, so guests cannot migrate between the two; the unauthenticated choice of "
            "`libvirt.transport` matches MOSK, and gives root on each host to its whole network"
        )
    if "skip_cpu_compare_on_dest" not in layers.defaults:
        spec.differs(
            "Nova's own CPU check before a migration is skipped; "
            "`skip_cpu_compare_on_dest: false` matches MOSK"
        )
    if "num_pcie_ports" not in layers.defaults.get("nova_conf", {}).get("libvirt", {}):
        spec.differs("novapool sets [libvirt] num_pcie_ports, so that q35 guests can add devices")
    vnc = layers.defaults.get("vnc", {})
    if vnc.get("enabled", True) and "proxy_url" not in vnc:
        spec.gap("`vnc.enabled` and `vnc.proxy_url`: MOSK derives its proxy's address")
    # MOSK has VNC on unless it is told otherwise.
    defaults = layers.defaults | {"vnc": {"enabled": True} | vnc}
    if note := open_consoles([defaults, *layers.pools.values()], vnc_tls):
        spec.gap(note)
    if "enabled" not in layers.defaults.get("vtpm", {}):
        message = "MOSK offers vTPM from Antelope on; set `vtpm.enabled` if the images have swtpm"
        spec.gap(f"{message}, or hosts whose guests have a TPM will not start")
    spec.leave_out("MOSK's container images")


def _note_overlaps(spec: Spec, layers: Layers, hosts: Mapping[str, Host]) -> None:
    pools = grouped((next(iter(pool["match"].items())), n) for n, pool in layers.pools.items())
    overlaps = defaultdict(list)
    for name, host in hosts.items():
        found = sorted(pool for label in host.labels.items() for pool in pools.get(label, ()))
        if len(found) > 1:
            overlaps[" and ".join(found)].append(name)
    for both, names in overlaps.items():
        message = f"the pools {both} both match {some(names)}, where MOSK runs no nova-compute"
        spec.gap(f"{message}; `check` reports an error until you relabel them")
