"""What the workloads need before they can start: their namespace, accounts and issuer."""

from novapool.plan import Plan
from novapool.render.authority import render_authority
from novapool.render.labels import FLEET_LABEL, libvirt_name, nova_compute_name
from novapool.render.objects import Manifest, manifest

_RBAC = "rbac.authorization.k8s.io"
_PRIVILEGED = {
    f"pod-security.kubernetes.io/{mode}": "privileged" for mode in ("enforce", "audit", "warn")
}


def render_base(plan: Plan) -> list[Manifest]:
    fleet = plan.fleet
    namespace, labels = fleet.namespace, {FLEET_LABEL: fleet.name}
    nova = nova_compute_name(fleet.name)
    objects = []
    if fleet.spec.kubernetes.create_namespace:
        objects.append(manifest("v1", "Namespace", namespace, None, labels | _PRIVILEGED))
    for account in (libvirt_name(fleet.name), nova):
        objects.append(manifest("v1", "ServiceAccount", account, namespace, labels))
    rules = [{"apiGroups": [""], "resources": ["nodes"], "verbs": ["get"]}]
    binding = {
        "roleRef": {"apiGroup": _RBAC, "kind": "ClusterRole", "name": nova},
        "subjects": [{"kind": "ServiceAccount", "name": nova, "namespace": namespace}],
    }
    return [
        *objects,
        manifest(f"{_RBAC}/v1", "ClusterRole", nova, None, labels, rules=rules),
        manifest(f"{_RBAC}/v1", "ClusterRoleBinding", nova, None, labels, **binding),
        *render_authority(fleet),
    ]
