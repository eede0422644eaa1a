"""Ceph, for guests' ephemeral disks and for Cinder's volumes. Either works without the other."""

from novapool.fleet import Fleet
from novapool.fleet.storage import CephImages, CephVolumes
from novapool.node import layout
from novapool.plan import PoolPlan
from novapool.render.ini import Value
from novapool.render.part import Part, step


def part(fleet: Fleet, pool: PoolPlan) -> Part:
    images = pool.settings.images
    # By libvirt secret: where Nova and Cinder share one, it is set once.
    clients: dict[str, CephImages | CephVolumes] = {
        cluster.libvirt_secret: cluster for cluster in pool.settings.volumes.ceph
    }
    options: dict[str, Value] = {}
    if images.kind == "ceph":
        clients[images.ceph.libvirt_secret] = images.ceph
        options = {
            "images_type": "rbd",
            "images_rbd_pool": images.ceph.pool,
            "images_rbd_ceph_conf": f"{layout.FROZEN}/{_file(images.ceph, 'conf')}",
            "rbd_user": images.ceph.user,
            "rbd_secret_uuid": images.ceph.libvirt_secret,
            "disk_cachemodes": "network=writeback",
            "hw_disk_discard": "unmap",
        }
    ordered = [clients[uuid] for uuid in sorted(clients)]
    return Part(
        options={"libvirt": options},
        files={_file(c, "conf"): _ceph_conf(c) for c in ordered if c.monitors},
        secret_files={_file(c, "key"): c.key_secret for c in ordered},
        start=[
            step(
                "ceph",
                uuid=c.libvirt_secret,
                user=c.user,
                key_file=_file(c, "key"),
                keyring=_keyring(c),
            )
            for c in ordered
        ],
    )


def _file(client: CephImages | CephVolumes, extension: str) -> str:
    return f"ceph-{client.libvirt_secret}.{extension}"


def _keyring(client: CephImages | CephVolumes) -> str:
    return f"{layout.GENERATED}/{_file(client, 'keyring')}"


def _ceph_conf(client: CephImages | CephVolumes) -> str:
    monitors = ",".join(map(_bracketed, client.monitors))
    settings = {"fsid": client.fsid, "mon_host": monitors, "keyring": _keyring(client)}
    return "[global]\n" + "".join(f"{key} = {value}\n" for key, value in settings.items() if value)


def _bracketed(monitor: str) -> str:
    bare_ipv6 = monitor.count(":") > 1 and not monitor.startswith(("[", "v1:", "v2:"))
    return f"[{monitor}]" if bare_ipv6 else monitor
