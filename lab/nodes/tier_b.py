"""Tier B: a node is a set of namespaces on this machine's kernel, with cgroup v1 and no KVM."""

import shlex
from pathlib import Path

from lab import tools
from lab.nodes import ceph, cgroups, trees
from lab.nodes.hub import Hub
from lab.nodes.image import copy_store, image_store
from lab.nodes.sandbox import ENVIRONMENT, sandboxed, script
from lab.nodes.seed import Additions
from lab.processes import Processes

VOLUMES = "ceph"
DEFAULTS: dict[str, object] = {
    "virt_type": "qemu",
    "volumes": ceph.VOLUMES,
    # Before 9.0, QEMU's emulator can miss a guest's writes between two passes of a migration, which
    # corrupts its memory. With this much downtime allowed, it pauses the guest during the first.
    "live_migration": {"downtime_ms": 600_000},
}

# containerd cannot stack its overlays on the root's, and QEMU opens disks with O_DIRECT.
_REAL_FOLDERS = ("/var/lib/containerd", "/var/lib/kubelet", "/var/lib/nova", "/var/log")
_CONTAINERD = """disable_apparmor = true
restrict_oom_score_adj = true
[plugins."io.containerd.grpc.v1.cri".containerd.runtimes.runc]
runtime_type = "io.containerd.runc.v2"
base_runtime_spec = "/etc/containerd/base.json"
"""


def prepare() -> None:
    cgroups.require_version_1()
    image_store()


def additions(node: str) -> Additions:
    # Lowering the score needs CAP_SYS_RESOURCE, which a sandboxed machine may lack.
    return Additions(_CONTAINERD, {"cgroupDriver": "cgroupfs"}, {})


def start_node(directory: Path, hub: Hub, processes: Processes) -> None:
    """`directory` is named after the node, and holds its seed."""
    name = directory.name
    binds = {folder: directory / Path(folder).name for folder in _REAL_FOLDERS}
    binds |= {"/seed": directory / "seed", "/opt/kubernetes": tools.kubernetes_bin()}
    if not binds["/var/lib/containerd"].exists():
        copy_store(binds["/var/lib/containerd"])

    joins = (
        f"echo $$ >{shlex.quote(f'{each}/cgroup.procs')}" for each in cgroups.create(directory)
    )
    node = script("namespace_node.sh", *cgroups.hierarchies())
    own = ["--net", "--uts", "--ipc", "--cgroup"]
    sandbox = sandboxed(trees.node(), directory / "root", binds, node, own)
    command = ["sh", "-ec", "; ".join([*joins, 'exec "$@"']), "join", *sandbox]
    processes.start(name, command, directory, ENVIRONMENT)

    pid = processes.pid(name) or 0
    outside = Path("/proc/self/ns/net").readlink()
    processes.wait(name, lambda: Path(f"/proc/{pid}/ns/net").readlink() != outside)
    hub.add_veths(name, pid)


def stop_node(directory: Path, hub: Hub, processes: Processes) -> None:
    """As a loss of power would. Its files stay for the next start."""
    hub.remove_veths(directory.name)
    processes.stop(directory.name)
    cgroups.remove(directory)
