"""A pod's `pod` settings as Kubernetes spells them. Their order in the file restarts nothing."""

from collections.abc import Mapping

from novapool.fleet.pod import ExtraMount, PodSettings, Toleration, amount
from novapool.render.mounts import Mount
from novapool.render.objects import Manifest


def scheduling_fields(pod: PodSettings) -> Manifest:
    # By default, neither a taint nor pressure on the node takes the hypervisor from its guests.
    tolerations = (Toleration(),) if pod.tolerations is None else set(pod.tolerations)
    fields = {
        "priorityClassName": pod.priority_class,
        "tolerations": sorted(map(_toleration, tolerations), key=str),
        "imagePullSecrets": [{"name": name} for name in sorted(set(pod.pull_secrets))],
    }
    return {key: value for key, value in fields.items() if value}


def resources(pod: PodSettings, usual_requests: Mapping[str, str]) -> Manifest:
    limits = pod.resources.limits.model_dump(exclude_none=True)
    requests = {k: min(v, limits.get(k, v), key=amount) for k, v in usual_requests.items()}
    requests |= pod.resources.requests.model_dump(exclude_none=True)
    return {"requests": requests, **({"limits": limits} if limits else {})}


def extra_mounts(pod: PodSettings) -> list[Mount]:
    ordered = sorted(pod.mounts, key=lambda mount: mount.path)
    return [
        Mount(f"extra-{number}", each.path, *_source(each), each.read_only, each.propagation)
        for number, each in enumerate(ordered)
    ]


def _source(mount: ExtraMount) -> tuple[str, Manifest]:
    if mount.config_map:
        return "configMap", {"name": mount.config_map}
    if mount.secret:
        return "secret", {"secretName": mount.secret}
    return "hostPath", {"path": mount.host_path, "type": mount.type}


def _toleration(given: Toleration) -> Manifest:
    fields = {
        "key": given.key,
        "operator": "Equal" if given.compares else "Exists",
        "value": given.value,
        "effect": given.effect,
    }
    return {key: value for key, value in fields.items() if value}
