"""A pool's nova-compute workload, put together from what each part contributes."""

import json
from collections.abc import Mapping, Sequence
from dataclasses import replace

from novapool.fleet import Fleet
from novapool.fleet.images import nova_compute_image
from novapool.fleet.pod import PodSettings
from novapool.fleet.settings import Settings
from novapool.node import layout
from novapool.plan import Plan
from novapool.render import labels
from novapool.render.ini import merge, to_ini, value_lines
from novapool.render.objects import GENERATED, Mount, api_access, manifest, one_per_node
from novapool.render.parts import Part, network, run_phase, service, step, storage
from novapool.render.workload import (
    SECRET_VOLUME,
    ContainerSpec,
    SecretTemplate,
    Workload,
    probe,
    render_programs,
    workload,
)

# Steps run in this order. Ceph's steps need libvirt, which the hypervisor's steps wait for, and the
# check of the backend needs Ceph's keys.
PARTS = (
    service.service,
    service.identity,
    service.hypervisor,
    service.guest_defaults,
    service.nova_conf,
    network.certificate,
    network.ssh,
    storage.image_backend,
    storage.ceph,
    storage.backend_check,
    storage.volumes,
    network.message_bus,
    network.control_plane_ca,
    network.switch,
    service.optional_features,
)


def render_pool(plan: Plan, pool_name: str) -> Workload:
    fleet, pool = plan.fleet, plan.pools[pool_name]
    name = labels.pool_object_name(fleet.name, pool.id)
    own_labels = {
        labels.FLEET_LABEL: fleet.name,
        labels.COMPONENT_LABEL: labels.NOVA_COMPUTE,
        labels.POOL_OBJECT_LABEL: pool.id,
    }
    parts = [make(fleet, pool) for make in PARTS]
    options = merge(part.options for part in parts)
    secret = _secret(fleet, name, own_labels, parts)
    mounts = [GENERATED, *(mount for part in parts for mount in part.mounts)]
    if secret:
        source = {"secretName": name, "defaultMode": 0o400}
        mounts.append(Mount(SECRET_VOLUME, layout.SECRET, "secret", source, read_only=True))
    rendered = workload(
        fleet,
        name=name,
        labels=own_labels,
        image=nova_compute_image(fleet, pool.settings),
        files={"nova.conf": to_ini(options), **_files(parts)},
        prepare=[_prepare()],
        main=_nova_compute(mounts),
        settings=_pod_settings(fleet, pool.settings),
        sidecars=[sidecar.container for part in parts for sidecar in part.sidecars],
        pod_fields={
            "nodeSelector": {labels.pool_label(fleet.name): pool.id},
            "affinity": one_per_node(labels.NOVA_COMPUTE),
            "serviceAccountName": labels.nova_compute_name(fleet.name),
            "terminationGracePeriodSeconds": pool.settings.rollout.grace_seconds,
        },
        daemon_set_fields={"updateStrategy": {"type": "OnDelete"}},
        secret=secret,
        programs=render_programs(fleet),
    )
    by_hand = pool.settings.rollout.strategy == "OnDelete"
    rendered.daemon_set["metadata"]["annotations"] = {
        labels.STORAGE_ANNOTATION: pool.settings.images.identity,
        labels.REPLACED_BY_ANNOTATION: "rollout" if by_hand else "up",
    }
    return replace(rendered, nova_conf=value_lines(options))


def _secret(
    fleet: Fleet, name: str, own_labels: Mapping[str, str], parts: Sequence[Part]
) -> SecretTemplate | None:
    options = {place: value for part in parts for place, value in part.secret_options.items()}
    files = {key: secret for part in parts for key, secret in part.secret_files.items()}
    if not (options or files):
        return None
    empty = manifest("v1", "Secret", name, fleet.namespace, own_labels, type="Opaque")
    return SecretTemplate(empty, options, files)


def _files(parts: Sequence[Part]) -> dict[str, str]:
    credentials = [step("credentials")] if any(part.secret_options for part in parts) else []
    start = [call for part in parts for call in part.start]
    asking = [step("guest_folders"), step("enrol")]  # They need the bus as Nova will use it.
    phases = {
        "prepare": [call for part in parts for call in part.prepare],
        "start": [step("host_lock"), *credentials, *start, *asking, step("launch")],
        "ready": [*(call for part in parts for call in part.ready), step("health", probe="ready")],
        "alive": [*(call for part in parts for call in part.alive), step("health", probe="alive")],
        **{container.name: list(steps) for part in parts for container, steps in part.sidecars},
    }
    return {
        "steps.json": json.dumps(phases, indent=2) + "\n",
        **{name: text for part in parts for name, text in part.files.items()},
    }


def _pod_settings(fleet: Fleet, settings: Settings) -> PodSettings:
    if settings.pod.dns_policy or not fleet.spec.control_plane.names_a_service(settings.cell):
        return settings.pod
    return settings.pod.model_copy(update={"dns_policy": "ClusterFirstWithHostNet"})


def _prepare() -> ContainerSpec:
    mounts, facts = [GENERATED, api_access()], {"NODE_IP": "status.hostIP"}
    return ContainerSpec("prepare", run_phase("prepare"), mounts, pod_facts=facts)


def _nova_compute(mounts: Sequence[Mount]) -> ContainerSpec:
    fields = {
        # No limit: image conversions run in this container, and an OOM kill would break them.
        "resources": {"requests": {"cpu": "100m", "memory": "256Mi"}},
        "readinessProbe": probe(run_phase("ready"), period=15, timeout=150, failures=3),
        # A probe that times out has failed, so this one has room for two slow pings.
        "livenessProbe": probe(run_phase("alive"), period=120, timeout=300, failures=5),
    }
    return ContainerSpec(
        labels.NOVA_COMPUTE, run_phase("start"), mounts, privileged=True, fields=fields
    )
