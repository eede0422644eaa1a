"""The check that the pool's backend works, and holds the disks of the host's guests."""

from novapool.fleet import Fleet
from novapool.fleet.nova_conf import section_of
from novapool.plan import PoolPlan
from novapool.render.features.ceph import conf_path, monitors
from novapool.render.part import Part, step


def part(fleet: Fleet, pool: PoolPlan) -> Part:
    images = pool.settings.images
    formats = [images.kind] if images.kind in ("qcow2", "raw") else []
    # Without it, Nova's flat backend keeps an image's own format.
    if images.kind == "raw" and "force_raw_images" in section_of(
        pool.settings.nova_conf, "DEFAULT"
    ):
        formats.append("qcow2")
    ceph = {
        "conf": conf_path(images.ceph),
        "user": images.ceph.user,
        "pool": images.ceph.pool,
        "monitors": monitors(images.ceph),
    }
    on_ceph = ceph if images.kind == "ceph" else None
    return Part(start=[step("backend", identity=images.identity, formats=formats, ceph=on_ceph)])
