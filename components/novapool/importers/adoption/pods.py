"""The settings of another deployment's nova-compute and libvirt, from the files that they mount."""

import copy
import json
import re
from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass, field

from pydantic import BaseModel

from novapool.base.words import name_some
from novapool.cloud.cluster import Cluster, ForeignPod
from novapool.cloud.connections import CloudError
from novapool.fleet.releases import Release
from novapool.fleet.runtime import LibvirtSettings
from novapool.fleet.settings import Settings
from novapool.readback.carry import LIBVIRT_FILES, carry_ceph_conf, carry_libvirt_conf, put
from novapool.readback.conf import read_libvirt_conf
from novapool.readback.host import import_options, migrates_by_tls
from novapool.readback.notes import Note, NoteKind, left_out
from novapool.readback.nova_conf import NovaConf, nova_conf_of
from novapool.readback.objects import NOVA_COMPUTE, FoundWorkload, Resource, dig, stores_in
from novapool.snapshot.pods import Json


@dataclass
class Configuration:
    owner: str
    nodes: list[str]
    notes: list[str]
    settings: Json | None = None
    """As a fleet file writes them. None if they could not be read."""
    control_plane: Json = field(default_factory=dict)
    migrates_by_tls: bool = False


def configurations(
    cluster: Cluster, pods: Iterable[ForeignPod], release: Release
) -> list[Configuration]:
    """One for each set of pods that start in the same way from the same files."""
    return [_read_compute(cluster, members, release) for members in _alike(pods)]


def _read_compute(cluster: Cluster, pods: list[ForeignPod], release: Release) -> Configuration:
    owner, nodes = pods[0].owner, [pod.node for pod in pods]
    try:
        workload = _workload_of(cluster, pods[0])
    except CloudError as error:
        return Configuration(owner, nodes, [f"its nova.conf was not read: {error}"])
    conf = nova_conf_of(workload, release) if NOVA_COMPUTE in workload.roles else NovaConf()
    if conf.settings is None:
        note = "its nova.conf is in no ConfigMap or Secret, or cannot be understood"
        return Configuration(owner, nodes, [note])
    variables = _script_variables(workload)
    settings, plane, notes = import_options(conf.options, release, conf.ceph_conf, variables)
    settings |= _dns_policy(workload, Settings, notes)
    by_tls = migrates_by_tls(conf.options)
    return Configuration(owner, nodes, list(map(str, notes)), settings, plane, by_tls)


def libvirt_settings(cluster: Cluster, pods: Iterable[ForeignPod], notes: list[str]) -> Json:
    """Those that most hosts have, since a fleet has one libvirt."""
    kinds: dict[str, tuple[Json, list[Note], list[ForeignPod]]] = {}
    for members in _alike(pods):
        said: list[Note] = []
        try:
            settings = _read_libvirt(cluster, members[0], said)
        except CloudError as error:
            notes.append(f"{members[0].owner}: libvirt's files were not read: {error}")
            continue
        kind = kinds.setdefault(json.dumps(settings, sort_keys=True), (settings, [], []))
        kind[1].extend(said)
        kind[2].extend(members)
    if not kinds:
        return {}
    (settings, said, members), *others = sorted(kinds.values(), key=lambda kind: -len(kind[2]))
    notes += (f"{members[0].owner}: {note}" for note in dict.fromkeys(said))
    if nodes := sorted(pod.node for _, _, members in others for pod in members):
        notes.append(f"libvirt has other settings on {name_some(nodes)}; a fleet has only one set")
    return settings


def _read_libvirt(cluster: Cluster, pod: ForeignPod, notes: list[Note]) -> Json:
    workload = _workload_of(cluster, pod)
    settings = _dns_policy(workload, LibvirtSettings, notes)
    for key, name in LIBVIRT_FILES.items():
        settings |= carry_libvirt_conf(key, workload.text_of(f"/etc/libvirt/{name}"), notes)
    return settings | carry_ceph_conf(workload.text_of("/etc/ceph/ceph.conf"), notes)


def _dns_policy(workload: FoundWorkload, model: type[BaseModel], notes: list[Note]) -> Json:
    """The `pod` key of a pool or of `libvirt`."""
    settings: Json = {}
    policy = workload.pod.get("dnsPolicy")
    if policy == "ClusterFirst":  # On the host's network the kubelet takes it for `Default`.
        policy = "Default" if workload.pod.get("hostNetwork") else "ClusterFirstWithHostNet"
    if policy and (why := put(settings, model, "pod.dns_policy", policy)):
        notes += left_out([("its dnsPolicy", why)])
    if workload.pod.get("dnsConfig"):
        notes.append(Note(NoteKind.LEFT_OUT, "its dnsConfig"))
    return settings


def _script_variables(workload: FoundWorkload) -> dict[str, set[str]]:
    """The plain values that its scripts give to variables, which are spelt as libvirt's options."""
    found = defaultdict(set)
    for file in workload.files:
        is_script = isinstance(file.text, str) and file.name.endswith(".sh")
        for line in str(file.text).split("\n") if is_script else ():
            for name, value in read_libvirt_conf(line).items():
                if "$" not in value:
                    found[name].add(value)
    return found


def _alike(pods: Iterable[ForeignPod]) -> list[list[ForeignPod]]:
    """The sets of pods that start in the same way from the same files."""
    found = defaultdict(list)
    for pod in pods:
        spec = _expanded(pod.pod["spec"])
        parts = json.dumps([spec.get(key) for key in ("volumes", "initContainers", "containers")])
        # Each pod has its own name for the volume with its token.
        found[pod.owner, re.sub(r"kube-api-access-\w+", "", parts)].append(pod)
    return [found[key] for key in sorted(found)]


def _workload_of(cluster: Cluster, pod: ForeignPod) -> FoundWorkload:
    """Raises CloudError."""
    manifest = {**pod.pod, "spec": _expanded(pod.pod["spec"])}
    stores = defaultdict(list)
    volumes = manifest["spec"].get("volumes", ())
    for kind, name in {store[:2] for volume in volumes for store in stores_in(volume)}:
        if data := cluster.get(f"/api/v1/namespaces/{pod.namespace}/{kind.lower()}s/{name}"):
            stores[kind, name].append(Resource(f"kubernetes:core/v1:{kind}", name, data))
    return FoundWorkload(Resource("kubernetes:core/v1:Pod", pod.owner, manifest), stores)


def _expanded(spec: Json) -> Json:
    """With each `subPathExpr` worked out, by which a pod can mount its own Node's file."""
    spec = copy.deepcopy(spec)
    for container in (*spec.get("initContainers", ()), *spec["containers"]):
        for mount in container.get("volumeMounts", ()):
            if path := mount.pop("subPathExpr", None):
                for variable in container.get("env", ()):
                    is_node = dig(variable, "valueFrom", "fieldRef", "fieldPath") == "spec.nodeName"
                    if value := spec["nodeName"] if is_node else variable.get("value"):
                        path = path.replace(f"$({variable['name']})", value)
                mount["subPath"] = path
    return spec
