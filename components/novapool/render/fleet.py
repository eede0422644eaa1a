"""All of a fleet's Kubernetes objects: the namespace, accounts, workloads and Nodes."""

from collections.abc import Iterator

from novapool.fleet import Fleet
from novapool.node import layout
from novapool.plan import HostPlan, Plan
from novapool.plan.names import group_trait
from novapool.render import labels
from novapool.render.authority import GROUP, render_guest_ca, render_own_ca
from novapool.render.labels import FLEET_LABEL, libvirt_name, nova_compute_name
from novapool.render.libvirt import render_libvirt
from novapool.render.objects import Manifest, manifest
from novapool.render.pool import render_pool

_RBAC = "rbac.authorization.k8s.io"
_PRIVILEGED = {
    f"pod-security.kubernetes.io/{mode}": "privileged" for mode in ("enforce", "audit", "warn")
}


def render_fleet(plan: Plan) -> Iterator[Manifest]:
    """Each object after those that it needs. Secrets have no values."""
    if not plan.fleet.manages_pods:
        return
    yield from render_base(plan)
    yield render_guest_ca(plan.fleet)
    for workload in (render_libvirt(plan), *(render_pool(plan, pool) for pool in plan.pools)):
        yield workload.config_map
        if workload.secret:
            yield workload.secret.manifest
        yield workload.daemon_set
    for host in plan.hosts.values():
        if host.managed:
            yield render_node(plan, host)


def render_base(plan: Plan) -> list[Manifest]:
    fleet = plan.fleet
    namespace, labels = fleet.namespace, {FLEET_LABEL: fleet.name}
    objects = []
    if fleet.spec.kubernetes.create_namespace:
        objects.append(manifest("v1", "Namespace", namespace, None, labels | _PRIVILEGED))
    for account in (libvirt_name(fleet.name), nova_compute_name(fleet.name)):
        objects.append(manifest("v1", "ServiceAccount", account, namespace, labels))
    objects += _grant(fleet, None, "", "nodes", "get")
    if issued := fleet.spec.libvirt.certificates.cert_manager:
        # Requests hold public keys only. The pods get no right to any Secret.
        objects += _grant(fleet, namespace, GROUP, "certificaterequests", "create", "get", "delete")
        if not issued.issuer:
            objects += render_own_ca(fleet)
    return objects


def _grant(
    fleet: Fleet, namespace: str | None, group: str, resource: str, *verbs: str
) -> list[Manifest]:
    """A role for nova-compute's account, in a namespace or in the whole cluster."""
    name, kind = nova_compute_name(fleet.name), "Role" if namespace else "ClusterRole"
    about = (name, namespace, {FLEET_LABEL: fleet.name})
    rules = [{"apiGroups": [group], "resources": [resource], "verbs": list(verbs)}]
    role = {"apiGroup": _RBAC, "kind": kind, "name": name}
    account = {"kind": "ServiceAccount", "name": name, "namespace": fleet.namespace}
    return [
        manifest(f"{_RBAC}/v1", kind, *about, rules=rules),
        manifest(f"{_RBAC}/v1", f"{kind}Binding", *about, roleRef=role, subjects=[account]),
    ]


def render_node(plan: Plan, host: HostPlan) -> Manifest:
    fleet = plan.fleet.name
    placement = {labels.FLEET_LABEL: fleet}
    if host.runs_compute:
        placement[labels.pool_label(fleet)] = plan.pools[host.pool].id
    annotations = {labels.HOST_ANNOTATION: host.name, layout.SERVICE_ANNOTATION: host.service}
    if host.facts.compute_id:
        annotations[layout.COMPUTE_ID_ANNOTATION] = host.facts.compute_id
    if host.group:
        annotations[layout.GROUP_TRAIT_ANNOTATION] = group_trait(host.group)
    if host.runs_compute and (earlier := _acknowledged_backends(plan, host)):
        annotations[layout.ACKNOWLEDGED_ANNOTATION] = " ".join(earlier)
    metadata = {"name": host.node, "labels": placement, "annotations": annotations}
    return {"apiVersion": "v1", "kind": "Node", "metadata": metadata}


def _acknowledged_backends(plan: Plan, host: HostPlan) -> list[str]:
    """Where guests' disks may be, although the host's pool keeps them elsewhere."""
    entries = (e for e in plan.fleet.spec.acknowledge if e.change == "backend")
    own = plan.pools[host.pool].settings.images.identity
    return sorted({e.old for e in entries if e.old and e.new == own and host.name in e.hosts})
