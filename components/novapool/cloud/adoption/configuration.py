"""The settings of another deployment's nova-compute, from the files that its pod mounts."""

import copy
import json
import re
from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from typing import Any

from novapool.cloud.adoption.carry import carry
from novapool.cloud.adoption.control_plane import OPTIONS, control_plane
from novapool.cloud.adoption.options import stated_options
from novapool.cloud.cluster import Cluster, Json
from novapool.cloud.connections import CloudError
from novapool.cloud.foreign_pods import ForeignPod
from novapool.fleet.nova_conf import spelt
from novapool.fleet.nova_options.owners import owner_of, presets
from novapool.fleet.nova_options.registry import registry
from novapool.fleet.releases import Release
from novapool.policy.conf import is_true, read_ceph_conf
from novapool.policy.nova_conf import NovaConf, read_nova_conf
from novapool.policy.resource import Resource, dig
from novapool.policy.workloads import NOVA_COMPUTE, Workload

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
    notes: list[str] = field(default_factory=list)
    """They name files and options, and never quote a value."""


def configurations(
    cluster: Cluster, pods: Iterable[ForeignPod], release: Release
) -> list[Configuration]:
    """One for each set of pods that start in the same way from the same files."""
    found: dict[tuple[str, str], Configuration] = {}
    for pod in pods:
        spec = _expanded(pod.pod["spec"])
        parts = json.dumps([spec.get(key) for key in ("volumes", "initContainers", "containers")])
        # Each pod has its own name for the volume with its token.
        key = pod.owner, re.sub(r"kube-api-access-\w+", "", parts)
        if key not in found:
            found[key] = _read(cluster, pod, {**pod.pod, "spec": spec}, release)
        found[key].nodes.append(pod.node)
    return [found[key] for key in sorted(found)]


def _expanded(spec: Json) -> Json:
    """With each `subPathExpr` worked out, by which a pod can mount its own Node's file."""
    spec = copy.deepcopy(spec)
    for container in (*spec.get("initContainers", ()), *spec["containers"]):
        for mount in container.get("volumeMounts", ()):
            if path := mount.pop("subPathExpr", None):
                for each in container.get("env", ()):
                    is_node = dig(each, "valueFrom", "fieldRef", "fieldPath") == "spec.nodeName"
                    if value := spec["nodeName"] if is_node else each.get("value"):
                        path = path.replace(f"$({each['name']})", value)
                mount["subPath"] = path
    return spec


def _mounted(pod: Json) -> Iterator[tuple[str, str]]:
    for volume in pod["spec"].get("volumes", ()):
        for source in (volume, *volume.get("projected", {}).get("sources", ())):
            if "configMap" in source:
                yield "ConfigMap", source["configMap"]["name"]
            if secret := source.get("secret"):
                yield "Secret", secret.get("secretName") or secret["name"]


def _read(cluster: Cluster, pod: ForeignPod, manifest: Json, release: Release) -> Configuration:
    stores = defaultdict(list)
    try:
        for kind, name in set(_mounted(manifest)):
            if data := cluster.get(f"/api/v1/namespaces/{pod.namespace}/{kind.lower()}s/{name}"):
                stores[kind, name].append(Resource(f"kubernetes:core/v1:{kind}", name, data))
    except CloudError as error:
        return Configuration(pod.owner, notes=[f"its nova.conf was not read: {error}"])
    workload = Workload(Resource("kubernetes:core/v1:Pod", pod.owner, manifest), stores)
    conf = read_nova_conf(workload) if NOVA_COMPUTE in workload.roles else NovaConf()
    if conf.settings is None:
        return Configuration(
            pod.owner, notes=["its nova.conf is in no ConfigMap or Secret, or cannot be understood"]
        )
    known = registry(release.nova)
    stated = stated_options(workload, known)
    result = Configuration(pod.owner, control_plane=control_plane(stated))
    basics = (*_BASICS, *_BY_BACKEND.get(conf.settings.images.kind, ()))
    taken = [place for place in stated if (o := owner_of(known, place)) and o.setting in basics]
    taken += (place for key in result.control_plane for place in OPTIONS[key])
    carried, left_out = carry(stated, taken, release)
    result.settings = _basics(conf, workload, result.notes) | carried
    result.notes += left_out
    if chosen := sorted(presets(conf.settings) - stated.keys()):
        names = ", ".join(map(spelt, chosen))
        result.notes.append(f"novapool's own choice replaces Nova's default for {names}")
    return result


def _basics(conf: NovaConf, workload: Workload, notes: list[str]) -> dict[str, Any]:
    assert conf.settings
    settings = conf.settings.model_dump(mode="json", exclude_defaults=True)
    settings["vcpu_type"] = ", ".join(conf.settings.vcpu_type)
    if conf.libvirt("cpu_mode") == "none":
        notes.append("a fleet file has no `cpu_mode` of `none`; QEMU's default model stands in")
    settings["images"] = _images(conf, workload, notes)
    if is_true(conf.libvirt("volume_use_multipath")):
        settings["volumes"] = {"multipath": True}
    return settings


def _images(conf: NovaConf, workload: Workload, notes: list[str]) -> dict[str, Any]:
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
    path = conf.libvirt("images_rbd_ceph_conf", "/etc/ceph/ceph.conf")
    named = (file for file in workload.files if file.name == path.rpartition("/")[2])
    texts = (file.text for file in sorted(named, key=lambda file: file.path != path))
    cluster = read_ceph_conf(next((text for text in texts if isinstance(text, str)), ""))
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
