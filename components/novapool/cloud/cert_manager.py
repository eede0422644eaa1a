"""Whether a cluster can issue the certificates that a fleet asks of cert-manager."""

from collections.abc import Iterator

from novapool.cloud.cluster import Cluster, is_ready
from novapool.fleet import Fleet
from novapool.plan import Finding, Severity
from novapool.render.authority import API_VERSION, GROUP


def cert_manager_findings(fleet: Fleet, cluster: Cluster) -> Iterator[Finding]:
    settings = fleet.spec.libvirt.certificates.cert_manager
    if settings is None:
        return
    at = fleet.locate("libvirt", "certificates", "cert_manager")
    if cluster.get(f"/apis/{API_VERSION}") is None:
        yield Finding(
            "cert-manager",
            Severity.ERROR,
            f"the fleet's certificates need cert-manager, and the cluster serves no {API_VERSION}",
            remedy="Install cert-manager, or supply certificates with `host_path` or `secret`.",
            location=at,
        )
        return
    issuer = settings.issuer
    # An external issuer's objects are its own business.
    if issuer is None or issuer.group != GROUP:
        return
    scope = f"/namespaces/{fleet.namespace}" if issuer.kind == "Issuer" else ""
    found = cluster.get(f"/apis/{API_VERSION}{scope}/{issuer.kind.lower()}s/{issuer.name}")
    subject = f"the {issuer.kind} {issuer.name}" + (f" in {fleet.namespace}" if scope else "")
    if found is None:
        remedy = "Create it, or leave `issuer` out for a CA of the fleet's own."
        message = f"{subject} does not exist"
        yield Finding("cert-manager", Severity.ERROR, message, remedy=remedy, location=at)
    elif not is_ready(found):
        remedy = f"See `kubectl describe {issuer.kind.lower()}`."
        message = f"{subject} is not ready, so no node can get or renew a certificate"
        yield Finding("cert-manager", Severity.WARNING, message, remedy=remedy, location=at)
