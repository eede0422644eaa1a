"""Guests' ephemeral disks in files or on LVM. Those on Ceph are in ceph.py."""

from novapool.fleet import Fleet
from novapool.fleet.storage import Images
from novapool.plan import PoolPlan
from novapool.render.mounts import from_node
from novapool.render.part import Part, step


def part(fleet: Fleet, pool: PoolPlan) -> Part:
    images = pool.settings.images
    match images.kind:
        case "qcow2":
            return Part(options={"libvirt": {"images_type": "qcow2"}})
        case "raw":
            return Part(
                options={
                    "DEFAULT": {"force_raw_images": True, "use_cow_images": False},
                    "libvirt": {"images_type": "raw"},
                }
            )
        case "lvm":
            return _lvm(images)
        case "ceph":
            return Part()


def _lvm(images: Images) -> Part:
    group, encryption = images.lvm.volume_group, images.encryption
    return Part(
        options={
            "libvirt": {"images_type": "lvm", "images_volume_group": group},
            "ephemeral_storage_encryption": encryption.model_dump() if encryption.enabled else {},
        },
        mounts=[from_node("/etc/lvm")],
        start=[step("lvm", volume_group=group, encrypted=encryption.enabled)],
    )
