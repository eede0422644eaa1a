"""The settings of another deployment's nova-compute, from the files that its pod mounts."""

import json
import re
from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from typing import Any
from urllib.parse import unquote

from pydantic import BaseModel, ValidationError

from novapool.cloud.cluster import Cluster, Json
from novapool.cloud.connections import CloudError
from novapool.cloud.foreign_pods import ForeignPod
from novapool.fleet.control_plane import Keystone, MessageBus
from novapool.policy.conf import Options, is_true, read_ceph_conf
from novapool.policy.nova_conf import NovaConf, read_nova_conf
from novapool.policy.resource import Resource
from novapool.policy.workloads import NOVA_COMPUTE, Workload

# The sections that say how guests run. The others are about the way to the control plane.
_GUEST_SECTIONS = ("libvirt", "compute", "pci", "devices", "workarounds", "vnc", "spice")
_CARRIED = {
    *("cpu_mode", "cpu_model", "cpu_models", "cpu_model_extra_flags", "virt_type"),
    *("hw_machine_type", "skip_cpu_compare_on_dest", "images_type", "images_volume_group"),
    *("images_rbd_pool", "images_rbd_ceph_conf", "rbd_user", "rbd_secret_uuid"),
    "volume_use_multipath",
}


@dataclass
class Configuration:
    owner: str
    nodes: list[str] = field(default_factory=list)
    settings: dict[str, Any] | None = None
    """As a fleet file writes them. None if they could not be read."""
    control_plane: dict[str, Any] = field(default_factory=dict)
    notes: list[str] = field(default_factory=list)
    """They name files and options, and never quote a value."""


def configurations(cluster: Cluster, pods: Iterable[ForeignPod]) -> list[Configuration]:
    """One for each set of pods that mount the same files."""
    found: dict[tuple[str, str], Configuration] = {}
    for pod in pods:
        key = pod.owner, json.dumps(sorted(set(_mounted(pod.pod))))
        if key not in found:
            found[key] = _read(cluster, pod)
        found[key].nodes.append(pod.node)
    return [found[key] for key in sorted(found)]


def _mounted(pod: Json) -> Iterator[tuple[str, str]]:
    for volume in pod["spec"].get("volumes", ()):
        for source in (volume, *volume.get("projected", {}).get("sources", ())):
            if "configMap" in source:
                yield "ConfigMap", source["configMap"]["name"]
            if secret := source.get("secret"):
                yield "Secret", secret.get("secretName") or secret["name"]


def _read(cluster: Cluster, pod: ForeignPod) -> Configuration:
    stores = defaultdict(list)
    try:
        for kind, name in set(_mounted(pod.pod)):
            if data := cluster.get(f"/api/v1/namespaces/{pod.namespace}/{kind.lower()}s/{name}"):
                stores[kind, name].append(Resource(f"kubernetes:core/v1:{kind}", name, data))
    except CloudError as error:
        return Configuration(pod.owner, notes=[f"its nova.conf was not read: {error}"])
    workload = Workload(Resource("kubernetes:core/v1:Pod", pod.owner, pod.pod), stores)
    conf = read_nova_conf(workload) if NOVA_COMPUTE in workload.roles else NovaConf()
    if conf.settings is None:
        return Configuration(
            pod.owner, notes=["its nova.conf is in no ConfigMap or Secret, or cannot be understood"]
        )
    result = Configuration(pod.owner, control_plane=_control_plane(conf.options))
    result.settings = conf.settings.model_dump(mode="json", exclude_defaults=True)
    result.settings["vcpu_type"] = ", ".join(conf.settings.vcpu_type)
    result.settings["images"] = _images(conf, workload, result.notes)
    if is_true(conf.libvirt("volume_use_multipath")):
        result.settings["volumes"] = {"multipath": True}
    carried = _CARRIED - (
        {"rbd_user", "rbd_secret_uuid"} if conf.settings.images.kind != "ceph" else set()
    )
    if left := [
        f"[{section}] {name}"
        for section, name in sorted(conf.options)
        if (section in _GUEST_SECTIONS and name not in carried)
        or (section == "default" and re.search("allocation_ratio|^reserved_|_path$", name))
    ]:
        result.notes.append(f"not carried over: {', '.join(left)}")
    return result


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
    name = conf.libvirt("images_rbd_ceph_conf", "ceph.conf").rpartition("/")[2]
    texts = (file.text for file in workload.files if file.name == name)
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


def _control_plane(options: Options) -> dict[str, Any]:
    """Everything but the passwords."""
    url = options.get(("default", "transport_url"), "")
    nodes, _, virtual_host = url.removeprefix("rabbit://").partition("?")[0].partition("/")
    logins = [each.rpartition("@") for each in nodes.split(",")]
    bus = {
        # Without an `@` in each part, the URL was cut inside a password.
        "hosts": [host for _, _, host in logins] if all(at for _, at, _ in logins) else [],
        "user": unquote(logins[0][0].partition(":")[0]),
        "virtual_host": unquote(virtual_host),
        "tls": is_true(options.get(("oslo_messaging_rabbit", "ssl"))),
        "quorum_queues": is_true(options.get(("oslo_messaging_rabbit", "rabbit_quorum_queue"))),
    }
    keystone = {
        key: options.get(("placement", name))
        for key, name in (
            ("auth_url", "auth_url"),
            ("user", "username"),
            ("project", "project_name"),
            ("user_domain", "user_domain_name"),
            ("project_domain", "project_domain_name"),
            ("region", "region_name"),
        )
    }
    found = {"message_bus": _valid(MessageBus, bus), "keystone": _valid(Keystone, keystone)}
    return {key: value for key, value in found.items() if value}


def _valid(model: type[BaseModel], values: dict[str, Any]) -> dict[str, Any] | None:
    try:
        valid = model.model_validate({key: value for key, value in values.items() if value})
    except ValidationError:
        return None
    return valid.model_dump(mode="json", exclude_defaults=True)
