"""The files that another deployment's pods get from ConfigMaps and Secrets."""

import copy
import json
import re
from collections import defaultdict
from collections.abc import Iterable, Iterator

from novapool.cloud.cluster import Cluster, Json
from novapool.cloud.foreign_pods import ForeignPod
from novapool.readback.objects import FoundWorkload, Resource, dig


def alike(pods: Iterable[ForeignPod]) -> list[list[ForeignPod]]:
    """The sets of pods that start in the same way from the same files."""
    found = defaultdict(list)
    for pod in pods:
        spec = _expanded(pod.pod["spec"])
        parts = json.dumps([spec.get(key) for key in ("volumes", "initContainers", "containers")])
        # Each pod has its own name for the volume with its token.
        found[pod.owner, re.sub(r"kube-api-access-\w+", "", parts)].append(pod)
    return [found[key] for key in sorted(found)]


def workload_of(cluster: Cluster, pod: ForeignPod) -> FoundWorkload:
    """Raises CloudError."""
    manifest = {**pod.pod, "spec": _expanded(pod.pod["spec"])}
    stores = defaultdict(list)
    for kind, name in set(_mounted(manifest)):
        if data := cluster.get(f"/api/v1/namespaces/{pod.namespace}/{kind.lower()}s/{name}"):
            stores[kind, name].append(Resource(f"kubernetes:core/v1:{kind}", name, data))
    return FoundWorkload(Resource("kubernetes:core/v1:Pod", pod.owner, manifest), stores)


def text_of(workload: FoundWorkload, path: str) -> str:
    """Of the file at this path, or else of one with its name, which a script may put there."""
    named = (file for file in workload.files if file.name == path.rpartition("/")[2])
    texts = (file.text for file in sorted(named, key=lambda file: file.path != path))
    return next((text for text in texts if isinstance(text, str)), "")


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
