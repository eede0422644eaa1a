"""What the nova-compute and libvirt workloads share: a frozen ConfigMap and a pod on the node."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace

from novapool.fleet import Fleet
from novapool.fleet.pod import PodSettings
from novapool.node import layout
from novapool.render.labels import CONFIG_ANNOTATION, SECRET_LAYOUT_ANNOTATION
from novapool.render.mounts import Mount
from novapool.render.objects import Manifest, digest, manifest
from novapool.render.pod_settings import extra_mounts, resources, scheduling_fields
from novapool.render.programs import source
from novapool.render.secret import SecretTemplate

# On disk, not in memory, so that the copy outlasts a reboot as the pod does.
_WORK = Mount("work", layout.WORK, "emptyDir", {})


@dataclass(frozen=True)
class Workload:
    config_map: Manifest
    daemon_set: Manifest
    secret: SecretTemplate | None = None


@dataclass(frozen=True)
class Container:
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
    prepare: Sequence[Container],
    main: Container,
    sidecars: Sequence[Container] = (),
    settings: PodSettings,
    pod_fields: Manifest,
    daemon_set_fields: Manifest,
    secret: SecretTemplate | None = None,
) -> Workload:
    """`labels` become the selector, which can never change."""
    revision = digest(files)
    data = {**dict(sorted(files.items(), key=_configuration_first)), "digest": f"{revision}\n"}
    annotations = {CONFIG_ANNOTATION: revision}
    if secret:
        annotations[SECRET_LAYOUT_ANNOTATION] = secret.layout_digest()

    sized = {"resources": resources(settings, main.fields["resources"]["requests"])}
    main = replace(main, mounts=[*main.mounts, *extra_mounts(settings)], fields=main.fields | sized)
    frozen = replace(_WORK, read_only=True)
    first = [_freeze(name, revision), *(replace(c, mounts=[frozen, *c.mounts]) for c in prepare)]
    lasting = [replace(c, mounts=[frozen, *c.mounts]) for c in (main, *sidecars)]
    volumes = {mount.name: mount.volume() for each in first + lasting for mount in each.mounts}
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
        "initContainers": [_container(fleet, image, each) for each in first],
        "containers": [_container(fleet, image, each) for each in lasting],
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


def _configuration_first(file: tuple[str, str]) -> tuple[bool, str]:
    return file[0].endswith((".py", ".sh")), file[0]


def _freeze(config_map: str, revision: str) -> Container:
    # The script is part of the pod: one from the ConfigMap would change under it too.
    script = ["sh", "-c", source("freeze.sh"), "freeze"]
    mount = Mount("config-map", layout.CONFIG_MAP, "configMap", {"name": config_map}, True)
    arguments = [layout.CONFIG_MAP, layout.FROZEN, revision, "120"]
    return Container("freeze-config", [*script, *arguments], [mount, _WORK])


def _container(fleet: Fleet, image: str, container: Container) -> Manifest:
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
