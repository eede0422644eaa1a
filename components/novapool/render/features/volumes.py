"""Cinder's volumes over iSCSI and multipath, through the node's own daemons."""

from novapool.fleet import Fleet
from novapool.plan import PoolPlan
from novapool.render.mounts import from_node
from novapool.render.part import Part, step


def part(fleet: Fleet, pool: PoolPlan) -> Part:
    volumes = pool.settings.volumes
    mounts, tools = [], []
    if volumes.iscsi:
        # os-brick reads the initiator's name there.
        mounts.append(from_node("/etc/iscsi", "Directory", read_only=True))
        tools.append("iscsiadm")
    if volumes.multipath:
        tools += ["multipath", "multipathd"]
    return Part(
        options={"libvirt": {"volume_use_multipath": volumes.multipath or None}},
        mounts=mounts,
        start=[step("host_tools", tools=tools)] if tools else [],
    )
