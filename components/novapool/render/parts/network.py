"""The parts through which the pod reaches other hosts, the control plane and the switch."""

import re

from novapool.fleet import Fleet
from novapool.fleet.control_plane import ALL_QUORUM_SINCE
from novapool.fleet.images import nova_compute_image, nova_ssh_image
from novapool.fleet.raw_conf import section_of
from novapool.fleet.runtime import CertManager
from novapool.node import layout
from novapool.node.bus import QUORUM, SECTION, companions
from novapool.plan import PoolPlan
from novapool.render.authority import own_issuer
from novapool.render.objects import GENERATED, Mount, api_access, from_node
from novapool.render.parts import Part, Sidecar, run_phase, step
from novapool.render.workload import ContainerSpec, sidecar_fields

_RENEWAL = "renew-certificate"

_SSH = "ssh"

_ONE_PLAIN_ENDPOINT = re.compile(r"unix:/[^,]+|tcp:[^,]+:[0-9]{1,5}")


def certificate(fleet: Fleet, pool: PoolPlan) -> Part:
    """The node's certificate. Only this pod knows the address that it must cover."""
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
        mounts.append(_ca_mount("trusted", layout.TRUSTED, settings.ca_config_map))
    container = ContainerSpec(
        _RENEWAL,
        run_phase(_RENEWAL),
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


def ssh(fleet: Fleet, pool: PoolPlan) -> Part:
    """The ssh over which Nova copies disks in a cold migration or a resize."""
    storage = pool.settings.images.identity
    if not fleet.spec.ssh.enabled:
        return Part(start=[step("ssh_client", port=None, storage=storage)])
    port, image = fleet.spec.ssh.port, nova_ssh_image(fleet, pool.settings)
    server = ContainerSpec(
        _SSH,
        run_phase(_SSH),
        [
            from_node(layout.INSTANCES, propagation="HostToContainer"),
            from_node(layout.PKI, read_only=True),
        ],
        fields=sidecar_fields("CHOWN", "SETGID", "SETUID"),
        image=image,
    )
    # An image that was chosen for nova-compute may lack sshd, and must not stop the pod for that.
    required = image != nova_compute_image(fleet, pool.settings)
    serve = step("ssh_server", port=port, required=required, storage=storage)
    return Part(
        start=[step("ssh_client", port=port, storage=storage)],
        sidecars=[Sidecar(server, [serve])],
    )


def message_bus(fleet: Fleet, pool: PoolPlan) -> Part:
    """The kinds of queue that the cell's RabbitMQ has, unless `nova_conf` states them."""
    bus = fleet.spec.control_plane.bus_of(pool.settings.cell)
    if bus is None:
        return Part()
    stated = bus.stated_options
    if fleet.release.nova < ALL_QUORUM_SINCE.nova:
        stated = {name: value for name, value in stated.items() if name == QUORUM}
    raw = section_of(pool.settings.nova_conf, SECTION).keys() - {QUORUM}
    # The first of the kinds belongs to the bus's settings, and is written with them.
    queues = {k: v for k, v in (stated | companions(stated)).items() if k not in {*raw, QUORUM}}
    plane = fleet.spec.control_plane
    trust = [step("system_ca")] if bus.tls and not plane.ca_config_map else []
    check = step("bus", setting=plane.key_of_bus(pool.settings.cell), raw=sorted(raw))
    return Part(options={SECTION: queues}, start=[*trust, check])


def control_plane_ca(fleet: Fleet, pool: PoolPlan) -> Part:
    """The CA of the control plane's APIs and message bus."""
    if not (name := fleet.spec.control_plane.ca_config_map):
        return Part()
    return Part(mounts=[_ca_mount("ca", layout.CONTROL_PLANE_CA, name)])


def _ca_mount(name: str, path: str, config_map: str) -> Mount:
    source = {"name": config_map, "items": [{"key": "ca.crt", "path": "ca.crt"}]}
    return Mount(name, path, "configMap", source, read_only=True)


def switch(fleet: Fleet, pool: PoolPlan) -> Part:
    """The way to Open vSwitch, and the optional wait for an agent. Something else deploys both."""
    agent, raw = pool.settings.network_agent, section_of(pool.settings.nova_conf, "os_vif_ovs")
    wait = [step("network_agent", path=agent.wait_for)] if agent.wait_for else []
    stated = None if agent.ovsdb else raw.get("ovsdb_connection")
    # The pod cannot try TLS or a list of endpoints, and `vsctl` does not connect as Nova's user.
    untried = stated and (
        not _ONE_PLAIN_ENDPOINT.fullmatch(str(stated)) or raw.get("ovsdb_interface") == "vsctl"
    )
    if agent.ovsdb == "none" or untried:
        return Part(start=wait)
    switch = step(
        "switch", endpoint=agent.ovsdb or stated, raw=bool(stated), isolate="isolate_vif" not in raw
    )
    return Part(
        start=[*wait, switch],
        ready=[step("switch_probe", probe="ready")],
        alive=[step("switch_probe", probe="alive")],
    )
