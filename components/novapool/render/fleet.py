"""All of a fleet's Kubernetes objects: the namespace, accounts, workloads and Nodes."""

from collections.abc import Iterator

from novapool.fleet import Fleet
from novapool.plan import Plan
from novapool.render.authority import GROUP, render_guest_ca, render_own_ca
from novapool.render.labels import FLEET_LABEL, libvirt_name, nova_compute_name
from novapool.render.libvirt import render_libvirts
from novapool.render.objects import Manifest, manifest
from novapool.render.pool import render_pool
from novapool.render.roster import render_node, render_roster
from novapool.render.workload import render_programs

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
    pools = (render_pool(plan, pool) for pool in plan.pools)
    for workload in (*render_libvirts(plan).values(), *pools):
        yield workload.config_map
        if workload.secret:
            yield workload.secret.manifest
        yield workload.daemon_set
    yield from (render_roster(plan, pool) for pool in plan.pools)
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
    objects.append(render_programs(fleet))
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
