"""The settings of another deployment's nova-compute, from the files that its pod mounts."""

import re
from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Any

from novapool.cloud.cluster import Cluster
from novapool.cloud.connections import CloudError
from novapool.cloud.foreign_pods import ForeignPod
from novapool.fleet.nova_options import registry
from novapool.fleet.nova_options.written import owner_of, presets
from novapool.fleet.raw_conf import spelt
from novapool.fleet.releases import Release
from novapool.fleet.settings import Settings
from novapool.importers.adoption.carry import carry
from novapool.importers.adoption.control_plane import OPTIONS, control_plane
from novapool.importers.adoption.mounted import alike, text_of, workload_of
from novapool.importers.adoption.options import Stated, stated_options
from novapool.importers.adoption.surroundings import ceph_conf, dns_policy, networks
from novapool.readback.carry import OVSDB, STORAGE_ADDRESS
from novapool.readback.conf import is_true, read_ceph_conf
from novapool.readback.nova_conf import NovaConf, read_nova_conf
from novapool.readback.objects import NOVA_COMPUTE, FoundWorkload

# The settings that `_basics` gives. The features and `nova_conf` get the other options.
_BASICS = (
    *("vcpu_type", "cpu_extra_flags", "skip_cpu_compare_on_dest", "virt_type", "machine_type"),
    *("images.backend", "volumes.multipath"),
)
_BY_BACKEND = {"ceph": ("images.ceph",), "lvm": ("images.lvm.volume_group", "images.encryption")}


@dataclass
class Configuration:
    owner: str
    nodes: list[str] = field(default_factory=list)
    settings: dict[str, Any] | None = None
    """As a fleet file writes them. None if they could not be read."""
    control_plane: dict[str, Any] = field(default_factory=dict)
    migrates_by_tls: bool = False
    notes: list[str] = field(default_factory=list)
    """They name files and options, and never quote a value."""


def configurations(
    cluster: Cluster, pods: Iterable[ForeignPod], release: Release
) -> list[Configuration]:
    """One for each set of pods that start in the same way from the same files."""
    found = []
    for members in alike(pods):
        found.append(_read(cluster, members[0], release))
        found[-1].nodes += (pod.node for pod in members)
    return found


def _read(cluster: Cluster, pod: ForeignPod, release: Release) -> Configuration:
    try:
        workload = workload_of(cluster, pod)
    except CloudError as error:
        return Configuration(pod.owner, notes=[f"its nova.conf was not read: {error}"])
    conf = read_nova_conf(workload) if NOVA_COMPUTE in workload.roles else NovaConf()
    if conf.settings is None:
        return Configuration(
            pod.owner, notes=["its nova.conf is in no ConfigMap or Secret, or cannot be understood"]
        )
    known = registry(release.nova)
    stated = stated_options(workload, known)
    result = Configuration(pod.owner, migrates_by_tls=_migrates_by_tls(stated))
    result.control_plane = control_plane(stated, release, result.notes)
    basics = (*_BASICS, *_BY_BACKEND.get(conf.settings.images.kind, ()))
    taken = [place for place in stated if (o := owner_of(known, place)) and o.setting in basics]
    taken += (place for key in result.control_plane for place in OPTIONS[key])
    carried, left_out = carry(stated, [*taken, OVSDB, STORAGE_ADDRESS], release)
    result.settings = _basics(conf, workload, result.notes) | carried
    for key, value in (
        networks(workload, stated, result.notes)
        | dns_policy(workload, Settings, result.notes)
        | ceph_conf(_ceph_text(conf, workload), result.notes)
    ).items():
        result.settings[key] = result.settings[key] | value if key in result.settings else value
    result.notes += left_out
    if chosen := sorted(presets(conf.settings) - stated.keys()):
        names = ", ".join(map(spelt, chosen))
        result.notes.append(f"novapool's own choice replaces Nova's default for {names}")
    return result


def _migrates_by_tls(stated: Stated) -> bool:
    scheme, uri, native = (
        str(stated.get(("libvirt", f"live_migration_{name}")))
        for name in ("scheme", "uri", "with_native_tls")
    )
    return scheme == "tls" or uri.startswith("qemu+tls:") or is_true(native)


def _ceph_text(conf: NovaConf, workload: FoundWorkload) -> str:
    return text_of(workload, conf.libvirt("images_rbd_ceph_conf", "/etc/ceph/ceph.conf"))


def _basics(conf: NovaConf, workload: FoundWorkload, notes: list[str]) -> dict[str, Any]:
    assert conf.settings
    settings = conf.settings.model_dump(mode="json", exclude_defaults=True)
    settings["vcpu_type"] = ", ".join(conf.settings.vcpu_type)
    if conf.libvirt("cpu_mode") == "none":
        notes.append("a fleet file has no `cpu_mode` of `none`; QEMU's default model stands in")
    settings["images"] = _images(conf, workload, notes)
    if is_true(conf.libvirt("volume_use_multipath")):
        settings["volumes"] = {"multipath": True}
    return settings


def _images(conf: NovaConf, workload: FoundWorkload, notes: list[str]) -> dict[str, Any]:
    assert conf.settings
    images = conf.settings.images
    if images.kind == "lvm":
        encryption = {
            name: value
            for (section, name), value in conf.options.items()
            if section == "ephemeral_storage_encryption" and name in ("cipher", "key_size")
        }
        found: dict[str, Any] = {"backend": "lvm", "lvm": images.lvm.model_dump()}
        if is_true(conf.options.get(("ephemeral_storage_encryption", "enabled"))):
            # Nova's default key is longer than ours.
            found["encryption"] = {"enabled": True, "key_size": 512, **encryption}
        return found
    if images.kind != "ceph":
        return {"backend": images.kind}
    cluster = read_ceph_conf(_ceph_text(conf, workload))
    ceph = {
        "fsid": cluster.get("fsid"),
        "monitors": re.findall(
            r"(?:v[12]:)?(?:\[[0-9A-Fa-f:.]+\]|[\w.-]+)(?::\d+)?",
            re.sub(r"/\d+", "", cluster.get("mon_host", "")),
        ),
        "pool": images.ceph.pool,
        "user": conf.libvirt("rbd_user"),
        "secret_uuid": images.ceph.secret_uuid,
    }
    notes += (f"fill in `images.ceph.{key}`" for key, value in ceph.items() if not value)
    return {"backend": "ceph", "ceph": {key: value for key, value in ceph.items() if value}}
