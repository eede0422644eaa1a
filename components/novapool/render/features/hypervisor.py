"""The way to the node's libvirt, and the kind of machine that it starts."""

from novapool.fleet import Fleet
from novapool.plan import PoolPlan
from novapool.render.objects import from_node, hypervisor_mounts
from novapool.render.part import Part, step


def part(fleet: Fleet, pool: PoolPlan) -> Part:
    settings = pool.settings
    kvm = settings.virt_type == "kvm"
    native = [f"x86_64={settings.machine_type}"] if settings.machine_type else []
    return Part(
        options={
            "DEFAULT": {"compute_driver": "libvirt.LibvirtDriver"},
            "libvirt": {
                "virt_type": settings.virt_type,
                "hw_machine_type": (*native, *settings.emulation.machine_types),
            },
        },
        # Nova reads from the cgroup tree whether guests' CPU shares can be set.
        mounts=[*hypervisor_mounts(), from_node("/sys/fs/cgroup", "Directory", read_only=True)],
        start=[
            step("announce", issued=bool(fleet.spec.libvirt.certificates.cert_manager)),
            step("hypervisor", kvm=kvm, seconds=300),
        ],
        ready=[step("hypervisor", kvm=kvm, seconds=0)],
    )
