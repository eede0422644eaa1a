"""Who this host is to Cinder, and the node's own daemons through which it attaches volumes."""

from novapool.fleet import Fleet
from novapool.fleet.nova_conf import section_of
from novapool.plan import PoolPlan
from novapool.render.mounts import Mount, from_node
from novapool.render.part import Part, address_step, step


def part(fleet: Fleet, pool: PoolPlan) -> Part:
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
        options={"libvirt": {"volume_use_multipath": volumes.multipath or None}},
        mounts=mounts,
        prepare=[address_step(settings, "volumes.interface", volumes.interface, options)],
        start=start,
    )
