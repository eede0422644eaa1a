"""Ceph, for guests' ephemeral disks and for Cinder's volumes. Either works without the other."""

from novapool.fleet import Fleet
from novapool.fleet.raw_conf import ceph_conf_text
from novapool.fleet.storage import CephImages, CephVolumes
from novapool.node import layout
from novapool.plan import PoolPlan
from novapool.render.ini import Value
from novapool.render.part import Part, step

Client = CephImages | CephVolumes
_DEFAULT = "ceph-default.conf"


def part(fleet: Fleet, pool: PoolPlan) -> Part:
    images = pool.settings.images
    # By libvirt secret: where Nova and Cinder share one, it is set once.
    clients: dict[str, Client] = {
        cluster.libvirt_secret: cluster for cluster in pool.settings.volumes.ceph
    }
    options: dict[str, Value] = {}
    if images.kind == "ceph":
        clients[images.ceph.libvirt_secret] = images.ceph
        options = {
            "images_type": "rbd",
            "images_rbd_pool": images.ceph.pool,
            "images_rbd_ceph_conf": conf_path(images.ceph),
            "rbd_user": images.ceph.user,
            "rbd_secret_uuid": images.ceph.libvirt_secret,
            "disk_cachemodes": "network=writeback",
            "hw_disk_discard": "unmap",
        }
    ordered = [clients[uuid] for uuid in sorted(clients)]
    raw = pool.settings.ceph_conf
    files = {
        _file(c, "conf"): ceph_conf_text({"global": _way(c)}, raw) for c in ordered if c.monitors
    }
    start = [
        step(
            "ceph",
            uuid=c.libvirt_secret,
            user=c.user,
            key_file=_file(c, "key"),
            keyring=_keyring(c),
        )
        for c in ordered
    ]
    default = _by_user([*pool.settings.volumes.ceph, *ordered])
    if default and not pool.settings.pod.mounts_at("/etc/ceph/ceph.conf"):
        files[_DEFAULT] = ceph_conf_text(default, raw)
        start.append(step("ceph_default", file=f"{layout.FROZEN}/{_DEFAULT}"))
    return Part(
        options={"libvirt": options},
        files=files,
        secret_files={_file(c, "key"): c.key_secret for c in ordered},
        start=start,
    )


def conf_path(client: Client) -> str:
    return f"{layout.FROZEN}/{_file(client, 'conf')}"


def monitors(client: Client) -> str:
    return ",".join(map(_bracketed, client.monitors))


def _file(client: Client, extension: str) -> str:
    return f"ceph-{client.libvirt_secret}.{extension}"


def _keyring(client: Client) -> str:
    return f"{layout.GENERATED}/{_file(client, 'keyring')}"


def _way(client: Client) -> dict[str, str | None]:
    return {"fsid": client.fsid, "mon_host": monitors(client), "keyring": _keyring(client)}


def _by_user(clients: list[Client]) -> dict[str, dict[str, str | None]]:
    """Each user's cluster and key. Of two users with one name, the first."""
    known = {client.fsid: monitors(client) for client in clients if client.monitors}
    sections: dict[str, dict[str, str | None]] = {}
    for client in clients:
        if client.fsid in known:
            way = _way(client) | {"mon_host": monitors(client) or known[client.fsid]}
            sections.setdefault(f"client.{client.user}", way)
    return sections


def _bracketed(monitor: str) -> str:
    bare_ipv6 = monitor.count(":") > 1 and not monitor.startswith(("[", "v1:", "v2:"))
    return f"[{monitor}]" if bare_ipv6 else monitor
