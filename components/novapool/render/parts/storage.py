"""The parts for guests' ephemeral disks and for Cinder's volumes."""

from novapool.fleet import Fleet
from novapool.fleet.backends import CephImages, ceph_file
from novapool.fleet.raw_conf import ceph_conf_text, section_of
from novapool.fleet.storage import CephVolumes
from novapool.node import layout
from novapool.plan import PoolPlan
from novapool.render.objects import Mount, from_node
from novapool.render.parts import Part, address_step, step

CephClient = CephImages | CephVolumes
_Monitors = dict[str | None, str]
"""By the cluster's id."""
_DEFAULT_CEPH_CONF = "ceph-default.conf"


def image_backend(fleet: Fleet, pool: PoolPlan) -> Part:
    """What the pool's image backend needs of the node."""
    images, backend = pool.settings.images, pool.settings.images.chosen
    return Part(
        mounts=[from_node(folder) for folder in backend.node_folders],
        start=list(backend.start_steps(encrypted=images.encryption.enabled)),
    )


def ceph(fleet: Fleet, pool: PoolPlan) -> Part:
    """Ceph, for ephemeral disks and for Cinder's volumes. Either works without the other."""
    # By libvirt secret: where Nova and Cinder share one, it is set once.
    clients: dict[str, CephClient] = {
        cluster.libvirt_secret: cluster for cluster in pool.settings.volumes.ceph
    }
    if for_images := pool.settings.images.chosen.ceph_client:
        clients[for_images.libvirt_secret] = for_images
    ordered = [clients[uuid] for uuid in sorted(clients)]
    raw = pool.settings.ceph_conf
    everyone = [*pool.settings.volumes.ceph, *ordered]
    known = {client.fsid: _monitors(client) for client in everyone if client.monitors}
    files = {
        _file(client, "conf"): ceph_conf_text({"global": _connection(client, known)}, raw)
        for client in ordered
    }
    start = [
        step(
            "ceph",
            uuid=client.libvirt_secret,
            user=client.user,
            key_file=_file(client, "key"),
            keyring=_keyring(client),
            conf=f"{layout.FROZEN}/{_file(client, 'conf')}",
            has_monitors=client.fsid in known,
        )
        for client in ordered
    ]
    default = _by_user(everyone, known)
    if default and not pool.settings.pod.mounts_at("/etc/ceph/ceph.conf"):
        files[_DEFAULT_CEPH_CONF] = ceph_conf_text(default, raw)
        start.append(step("ceph_default", file=f"{layout.FROZEN}/{_DEFAULT_CEPH_CONF}"))
    return Part(
        files=files,
        secret_files={_file(client, "key"): client.key_secret for client in ordered},
        start=start,
    )


def _monitors(client: CephClient) -> str:
    return ",".join(map(_bracketed, client.monitors))


def _file(client: CephClient, extension: str) -> str:
    return ceph_file(client.libvirt_secret, extension)


def _keyring(client: CephClient) -> str:
    return f"{layout.GENERATED}/{_file(client, 'keyring')}"


def _connection(client: CephClient, known: _Monitors) -> dict[str, str | None]:
    """A user without monitors of its own has those of another user of its cluster."""
    monitors = _monitors(client) or known.get(client.fsid)
    return {"fsid": client.fsid, "mon_host": monitors, "keyring": _keyring(client)}


def _by_user(clients: list[CephClient], known: _Monitors) -> dict[str, dict[str, str | None]]:
    """Each user's cluster and key. Of two users with one name, the first."""
    sections: dict[str, dict[str, str | None]] = {}
    for client in clients:
        if client.fsid in known:
            sections.setdefault(f"client.{client.user}", _connection(client, known))
    return sections


def _bracketed(monitor: str) -> str:
    bare_ipv6 = monitor.count(":") > 1 and not monitor.startswith(("[", "v1:", "v2:"))
    return f"[{monitor}]" if bare_ipv6 else monitor


def backend_check(fleet: Fleet, pool: PoolPlan) -> Part:
    """The check that the pool's backend works, and holds the disks of the host's guests."""
    images, ceph = pool.settings.images, None
    if client := images.chosen.ceph_client:
        ceph = {
            "conf": f"{layout.FROZEN}/{_file(client, 'conf')}",
            "user": client.user,
            "pool": client.pool,
            "monitors": _monitors(client),
        }
    formats = list(images.chosen.file_formats)
    return Part(start=[step("backend", identity=images.identity, formats=formats, ceph=ceph)])


def volumes(fleet: Fleet, pool: PoolPlan) -> Part:
    """Who this host is to Cinder, and the node's own daemons through which it attaches volumes."""
    settings, volumes = pool.settings, pool.settings.volumes
    # os-brick reports the names in these folders. The image's own are the same on every host.
    no_initiator = Mount("no-initiator", "/etc/iscsi", "emptyDir", {}, read_only=True)
    mounts = [from_node("/etc/iscsi", read_only=True) if volumes.iscsi else no_initiator]
    start = [step("statd")]
    if not settings.pod.mounts_at("/etc/nvme"):
        mounts.append(from_node("/etc/nvme"))
        start.append(step("nvme"))
    tools = ["iscsiadm"] * volumes.iscsi + ["multipath", "multipathd"] * volumes.multipath
    if tools:
        start.append(step("host_tools", tools=tools))
        start.append(step("initiator", iscsi=volumes.iscsi, multipath=volumes.multipath))

    names = {"my_block_storage_ip"}
    # Manila's access rules of running guests hold this address, so it moves only when asked to.
    if volumes.interface and fleet.release.nova >= 31:
        names.add("my_shared_fs_storage_ip")
    options = {"DEFAULT": sorted(names - section_of(settings.nova_conf, "DEFAULT").keys())}
    return Part(
        mounts=mounts,
        prepare=[address_step(settings, "volumes.interface", volumes.interface, options)],
        start=start,
    )
