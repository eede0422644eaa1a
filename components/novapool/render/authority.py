"""The fleet's own CAs: the one with which cert-manager signs nodes' keys, and that for guests."""

from novapool.fleet import Fleet
from novapool.fleet.runtime import Issuer
from novapool.render.labels import FLEET_LABEL, guest_ca_name
from novapool.render.objects import Manifest, manifest

GROUP = "cert-manager.io"
API_VERSION = f"{GROUP}/v1"


def own_issuer(fleet: Fleet) -> Issuer:
    return Issuer(name=f"{fleet.name}-migration-ca")


def render_guest_ca(fleet: Fleet) -> Manifest:
    """The Secret without its `ca.crt` and `ca.key`, which the first `up` makes."""
    name, labels = guest_ca_name(fleet.name), {FLEET_LABEL: fleet.name}
    return manifest("v1", "Secret", name, fleet.namespace, labels, type="Opaque")


def render_own_ca(fleet: Fleet) -> list[Manifest]:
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
