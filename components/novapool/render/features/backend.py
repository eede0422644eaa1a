"""The check that the pool's backend works, and holds the disks of the host's guests."""

from novapool.fleet import Fleet
from novapool.plan import PoolPlan
from novapool.render.features.ceph import conf_path, monitors
from novapool.render.part import Part, step

# Nova's flat backend takes a disk in the format that it has. Its qcow2 backend does not.
_FORMATS = {"qcow2": ["qcow2"], "raw": ["raw", "qcow2"]}


def part(fleet: Fleet, pool: PoolPlan) -> Part:
    images = pool.settings.images
    formats = _FORMATS.get(images.kind, [])
    ceph = {
        "conf": conf_path(images.ceph),
        "user": images.ceph.user,
        "pool": images.ceph.pool,
        "monitors": monitors(images.ceph),
    }
    on_ceph = ceph if images.kind == "ceph" else None
    return Part(start=[step("backend", identity=images.identity, formats=formats, ceph=on_ceph)])
