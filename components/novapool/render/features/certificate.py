"""The node's certificate. Only this pod knows the address that it must cover, so it asks for it."""

from novapool.fleet import Fleet
from novapool.fleet.runtime import CertManager
from novapool.node import layout
from novapool.plan import PoolPlan
from novapool.render.authority import own_issuer
from novapool.render.mounts import GENERATED, Mount, api_access, from_node
from novapool.render.part import Part, Sidecar, run_phase, step
from novapool.render.workload import Container, sidecar_fields

_NAME = "renew-certificate"


def part(fleet: Fleet, pool: PoolPlan) -> Part:
    libvirt = fleet.spec.libvirt
    issued = libvirt.certificates.cert_manager
    # Probes and not start steps: without a certificate, Nova can still look after its guests.
    ready = [step("renewed")] if issued else []
    return Part(
        ready=[*ready, step("covered")] if libvirt.transport == "tls" else ready,
        sidecars=[_renewal(fleet, issued)] if issued else [],
    )


def _renewal(fleet: Fleet, settings: CertManager) -> Sidecar:
    mounts = [GENERATED, api_access(), from_node(layout.RUN)]
    if settings.ca_config_map:
        source = {"name": settings.ca_config_map, "items": [{"key": "ca.crt", "path": "ca.crt"}]}
        mounts.append(Mount("trusted", layout.TRUSTED, "configMap", source, read_only=True))
    container = Container(
        _NAME,
        run_phase(_NAME),
        mounts,
        fields=sidecar_fields(),
        pod_facts={f"POD_{key.upper()}": f"metadata.{key}" for key in ("name", "namespace", "uid")},
    )
    renewal = step(
        "renewal",
        issuer=(settings.issuer or own_issuer(fleet)).model_dump(),
        seconds=settings.lifetime_hours * 3600,
        api_server=fleet.spec.kubernetes.api_server,
    )
    return Sidecar(container, [renewal])
