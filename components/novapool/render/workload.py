"""What the nova-compute and libvirt workloads share: a ConfigMap, a Secret and a pod."""

import base64
import copy
import importlib.resources
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cache

from novapool.base.data import nested, without_empty
from novapool.fleet import Fleet
from novapool.fleet.nova_options.written import FromSecret
from novapool.fleet.pod import PodSettings, Toleration, amount
from novapool.fleet.raw_conf import Place
from novapool.node import layout
from novapool.render.ini import can_write, to_ini
from novapool.render.labels import (
    COMPONENT_LABEL,
    CONFIG_ANNOTATION,
    FLEET_LABEL,
    PROGRAMS,
    SECRET_LAYOUT_ANNOTATION,
)
from novapool.render.objects import Manifest, Mount, digest, manifest

# On disk, not in memory, so that the copy outlasts a reboot as the pod does.
_WORK = Mount("work", layout.WORK, "emptyDir", {})

SECRET_VOLUME = "secret"

_NODE = importlib.resources.files("novapool.node")


@dataclass(frozen=True)
class SecretTemplate:
    manifest: Manifest
    """The Secret without data."""
    options: Mapping[Place, FromSecret]
    files: Mapping[str, str]
    """The Secret's keys that hold one Ceph key as it is, and that secret's name."""

    @property
    def needs(self) -> tuple[str, ...]:
        """The names of the secrets that `fill` reads."""
        for_options = (value.secret for value in self.options.values())
        return tuple(sorted({*for_options, *self.files.values()}))

    def fill(self, values: Mapping[str, str]) -> dict[str, str]:
        """The Secret's stringData. A ValueError names the secret and never shows its value."""
        clean = {name: _clean(name, values.get(name)) for name in self.needs}
        for name in self.files.values():
            if not _is_base64(clean[name]):
                raise ValueError(
                    f"the secret {name} is not base64; store only what `ceph auth get-key` prints"
                )
        return self._data(clean)

    def _data(self, clean: Mapping[str, str]) -> dict[str, str]:
        data = {key: clean[name] for key, name in self.files.items()}
        if self.options:
            options = {at: value.build(clean[value.secret]) for at, value in self.options.items()}
            data[layout.CREDENTIALS_KEY] = to_ini(nested(options))
        return dict(sorted(data.items()))

    def layout_digest(self) -> str:
        """Changes with all but the values: the message bus's hosts appear nowhere else."""
        return digest(self._data({name: name for name in self.needs}))


def _clean(name: str, value: str | None) -> str:
    if value is None:
        raise ValueError(f"the secret {name} is not set")
    value = value.removesuffix("\n")
    if not value:
        raise ValueError(f"the secret {name} is empty")
    if not can_write(value):
        raise ValueError(f"the secret {name} must be one line of UTF-8 text")
    return value


def _is_base64(value: str) -> bool:
    """As the pod reads it, which drops the space around it."""
    try:
        return bool(base64.b64decode(value.encode().strip(), validate=True))
    except ValueError:
        return False


@dataclass(frozen=True)
class Workload:
    config_map: Manifest
    daemon_set: Manifest
    secret: SecretTemplate | None = None
    nova_conf: Mapping[Place, Sequence[str]] = field(default_factory=dict)
    """Each option's values as the ConfigMap has them, one for each line."""


@dataclass(frozen=True)
class ContainerSpec:
    name: str
    command: Sequence[str]
    mounts: Sequence[Mount]
    privileged: bool = False
    fields: Manifest = field(default_factory=dict)
    """Further fields of the container, as Kubernetes spells them."""
    image: str | None = None
    """Instead of the workload's."""
    pod_facts: Mapping[str, str] = field(default_factory=dict)
    """Further environment variables, and the field of the pod that each holds."""


def probe(command: Sequence[str], *, period: int, timeout: int, failures: int) -> Manifest:
    return {
        "exec": {"command": list(command)},
        "periodSeconds": period,
        "timeoutSeconds": timeout,
        "failureThreshold": failures,
    }


def sidecar_fields(*capabilities: str) -> Manifest:
    """For a small container that works on a few of the node's files, with no other privilege."""
    rights = {
        "runAsUser": 0,
        "runAsGroup": 0,
        "allowPrivilegeEscalation": False,
        "capabilities": {"drop": ["ALL"], **({"add": list(capabilities)} if capabilities else {})},
        # An SELinux policy would keep the usual type out of the node's folders.
        "seLinuxOptions": {"type": "spc_t"},
    }
    return {"resources": {"requests": {"cpu": "5m", "memory": "16Mi"}}, "securityContext": rights}


def workload(
    fleet: Fleet,
    *,
    name: str,
    labels: Mapping[str, str],
    image: str,
    files: Mapping[str, str],
    prepare: Sequence[ContainerSpec],
    main: ContainerSpec,
    sidecars: Sequence[ContainerSpec] = (),
    settings: PodSettings,
    pod_fields: Manifest,
    daemon_set_fields: Manifest,
    secret: SecretTemplate | None = None,
    programs: Manifest | None = None,
) -> Workload:
    """`labels` become the selector, which can never change. `programs` is a further ConfigMap."""
    shared = [programs["metadata"]["name"]] if programs else []
    revision = digest({**files, **dict.fromkeys(shared, "")})
    data = {**dict(sorted(files.items(), key=_configuration_first)), "digest": f"{revision}\n"}
    annotations = {CONFIG_ANNOTATION: revision}
    if secret:
        annotations[SECRET_LAYOUT_ANNOTATION] = secret.layout_digest()

    sized = {"resources": resources(settings, main.fields["resources"]["requests"])}
    main = replace(main, mounts=[*main.mounts, *extra_mounts(settings)], fields=main.fields | sized)
    frozen = replace(_WORK, read_only=True)
    first = [replace(c, mounts=[frozen, *c.mounts]) for c in prepare]
    first.insert(0, _freeze(name, shared, revision))
    lasting = [replace(c, mounts=[frozen, *c.mounts]) for c in (main, *sidecars)]
    volumes = {
        mount.name: mount.volume() for container in first + lasting for mount in container.mounts
    }
    # The cluster's DNS is a Service, and `api_server` is for nodes that cannot reach Services.
    usual_dns = "Default" if fleet.spec.kubernetes.api_server else "ClusterFirstWithHostNet"
    pod = {
        **pod_fields,
        "automountServiceAccountToken": False,
        "enableServiceLinks": False,
        "hostNetwork": True,
        "hostPID": True,
        "hostIPC": True,
        "dnsPolicy": settings.dns_policy or usual_dns,
        **scheduling_fields(settings),
        "initContainers": [_container(fleet, image, container) for container in first],
        "containers": [_container(fleet, image, container) for container in lasting],
        "volumes": list(volumes.values()),
    }
    spec = {
        "selector": {"matchLabels": dict(labels)},
        **daemon_set_fields,
        "template": {"metadata": {"labels": dict(labels), "annotations": annotations}, "spec": pod},
    }
    return Workload(
        manifest("v1", "ConfigMap", name, fleet.namespace, labels, data=data),
        manifest("apps/v1", "DaemonSet", name, fleet.namespace, labels, spec=spec),
        secret,
    )


def mounted_secret(pod: Manifest) -> str | None:
    """The name of the pool's Secret, in a pod or its template."""
    volumes = (volume for volume in pod["spec"]["volumes"] if volume["name"] == SECRET_VOLUME)
    return next((volume["secret"]["secretName"] for volume in volumes), None)


def with_secret(workload: Workload, name: str) -> Workload:
    """The workload, whose pods mount the Secret of that name."""
    daemon_set = copy.deepcopy(workload.daemon_set)
    for volume in daemon_set["spec"]["template"]["spec"]["volumes"]:
        if volume["name"] == SECRET_VOLUME:
            volume["secret"]["secretName"] = name
    return replace(workload, daemon_set=daemon_set)


def _configuration_first(file: tuple[str, str]) -> tuple[bool, str]:
    return file[0].endswith(".sh"), file[0]


def _freeze(config_map: str, shared: Sequence[str], revision: str) -> ContainerSpec:
    # The script is part of the pod: one from the ConfigMap would change under it too.
    script = ["sh", "-c", source("freeze.sh"), "freeze"]
    mount = Mount("config-map", layout.CONFIG_MAP, "configMap", {"name": config_map}, True)
    if shared:
        # An outdated pod has its copy, and must start again after the original has been deleted.
        sources = [mount.source, *({"name": name, "optional": True} for name in shared)]
        projected = {"sources": [{"configMap": source} for source in sources]}
        mount = replace(mount, kind="projected", source=projected)
    arguments = [layout.CONFIG_MAP, layout.FROZEN, revision, "120"]
    return ContainerSpec("freeze-config", [*script, *arguments], [mount, _WORK])


def _container(fleet: Fleet, image: str, container: ContainerSpec) -> Manifest:
    rights = {"privileged": True} if container.privileged else {"allowPrivilegeEscalation": False}
    facts = {"NODE_NAME": "spec.nodeName", **container.pod_facts}
    return {
        "name": container.name,
        "image": container.image or image,
        "imagePullPolicy": fleet.spec.kubernetes.images.pull_policy,
        "command": list(container.command),
        "workingDir": layout.WORK,
        "env": [
            *({"name": k, "valueFrom": {"fieldRef": {"fieldPath": v}}} for k, v in facts.items()),
            {"name": "LANG", "value": "C.UTF-8"},
        ],
        "securityContext": {"runAsUser": 0, "runAsGroup": 0, **rights},
        "terminationMessagePath": layout.TERMINATION_LOG,
        "terminationMessagePolicy": "FallbackToLogsOnError",
        **container.fields,
        "volumeMounts": [mount.volume_mount() for mount in container.mounts],
    }


def scheduling_fields(pod: PodSettings) -> Manifest:
    # By default, neither a taint nor pressure on the node takes the hypervisor from its guests.
    tolerations = (Toleration(),) if pod.tolerations is None else set(pod.tolerations)
    fields = {
        "priorityClassName": pod.priority_class,
        "tolerations": sorted(map(_toleration, tolerations), key=str),
        "imagePullSecrets": [{"name": name} for name in sorted(set(pod.pull_secrets))],
    }
    return without_empty(fields)


def resources(pod: PodSettings, usual_requests: Mapping[str, str]) -> Manifest:
    limits = pod.resources.limits.model_dump(exclude_none=True)
    requests = {k: min(v, limits.get(k, v), key=amount) for k, v in usual_requests.items()}
    requests |= pod.resources.requests.model_dump(exclude_none=True)
    return {"requests": requests, **({"limits": limits} if limits else {})}


def extra_mounts(pod: PodSettings) -> Iterator[Mount]:
    for number, mount in enumerate(sorted(pod.mounts, key=lambda mount: mount.path)):
        kind, volume = "hostPath", {"path": mount.host_path, "type": mount.type}
        if mount.config_map:
            kind, volume = "configMap", {"name": mount.config_map}
        elif mount.secret:
            kind, volume = "secret", {"secretName": mount.secret}
        yield Mount(f"extra-{number}", mount.path, kind, volume, mount.read_only, mount.propagation)


def _toleration(given: Toleration) -> Manifest:
    operator = "Equal" if given.compares else "Exists"
    return without_empty(given.model_dump() | {"operator": operator})


@cache
def source(name: str) -> str:
    return _NODE.joinpath(name).read_text(encoding="utf-8")


def shell_scripts() -> dict[str, str]:
    """Those of the libvirt pod, by file name. freeze.sh is in each pod's command instead."""
    names = (file.name for file in _NODE.iterdir() if file.name.endswith(".sh"))
    return {name: source(name) for name in names if name != "freeze.sh"}


def render_programs(fleet: Fleet) -> Manifest:
    """The ConfigMap with the Python programs that all pools share. Other programs get another
    name, so that a pool can go back to its earlier pod."""
    files, revision = _programs()
    marks = {FLEET_LABEL: fleet.name, COMPONENT_LABEL: PROGRAMS}
    name = f"{fleet.name}-{PROGRAMS}-{revision[:10]}"
    return manifest("v1", "ConfigMap", name, fleet.namespace, marks, data=files)


@cache
def _programs() -> tuple[dict[str, str], str]:
    names = sorted(file.name for file in _NODE.iterdir() if file.name.endswith(".py"))
    files = {name: source(name) for name in names}
    return files, digest(files)
