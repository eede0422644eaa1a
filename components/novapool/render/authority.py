"""What cert-manager needs to sign the nodes' keys: a CA of the fleet's own, and leave to ask."""

from novapool.fleet import Fleet
from novapool.fleet.certificates import Issuer
from novapool.render.labels import FLEET_LABEL, nova_compute_name
from novapool.render.objects import Manifest, manifest

GROUP = "cert-manager.io"
API_VERSION = f"{GROUP}/v1"
_RBAC = "rbac.authorization.k8s.io"


def own_issuer(fleet: Fleet) -> Issuer:
    return Issuer(name=f"{fleet.name}-migration-ca")


def render_authority(fleet: Fleet) -> list[Manifest]:
    settings = fleet.spec.libvirt.certificates.cert_manager
    if settings is None:
        return []
    return [*_leave_to_ask(fleet), *(() if settings.issuer else _own_ca(fleet))]


def _leave_to_ask(fleet: Fleet) -> list[Manifest]:
    """Requests hold public keys only. The pods get no right to any Secret."""
    name = nova_compute_name(fleet.name)
    about = (name, fleet.namespace, {FLEET_LABEL: fleet.name})
    verbs = ["create", "get", "delete"]
    rules = [{"apiGroups": [GROUP], "resources": ["certificaterequests"], "verbs": verbs}]
    binding: Manifest = {
        "roleRef": {"apiGroup": _RBAC, "kind": "Role", "name": name},
        "subjects": [{"kind": "ServiceAccount", "name": name, "namespace": fleet.namespace}],
    }
    return [
        manifest(f"{_RBAC}/v1", "Role", *about, rules=rules),
        manifest(f"{_RBAC}/v1", "RoleBinding", *about, **binding),
    ]


def _own_ca(fleet: Fleet) -> list[Manifest]:
    """Issuers in the namespace: a ClusterIssuer would sign for every tenant of the cluster."""
    name = own_issuer(fleet).name
    root, place = f"{name}-root", (fleet.namespace, {FLEET_LABEL: fleet.name})
    certificate = {
        "isCA": True,
        "commonName": name,
        "secretName": name,
        "duration": "87600h0m0s",
        # With the same key, the CA's own renewal leaves every node's certificate valid.
        "privateKey": {"algorithm": "ECDSA", "size": 256, "rotationPolicy": "Never"},
        "issuerRef": Issuer(name=root).model_dump(),
    }
    return [
        manifest(API_VERSION, "Issuer", root, *place, spec={"selfSigned": {}}),
        manifest(API_VERSION, "Certificate", name, *place, spec=certificate),
        manifest(API_VERSION, "Issuer", name, *place, spec={"ca": {"secretName": name}}),
    ]
