"""Tier C: a node is an emulated machine with systemd, AppArmor, cgroup v2 and its own CPU.

QEMU emulates AMD's SVM, so KVM works inside without any help from this machine.
"""

import shutil
from pathlib import Path

from lab import tools
from lab.nodes import trees
from lab.nodes.addresses import NETWORKS, NODES, port
from lab.nodes.hub import Hub
from lab.nodes.image import image_store
from lab.nodes.layers import name_of
from lab.nodes.sandbox import ENVIRONMENT, FILES, sandboxed, script
from lab.nodes.seed import Additions
from lab.processes import Processes
from lab.tools.cache import cached, digest, run

VOLUMES = "iscsi"
DEFAULTS: dict[str, object] = {
    "virt_type": "kvm",
    "volumes": {"iscsi": True},
    # An emulated CPU encrypts 1 MB a second, too little for a busy guest and Nova's 50 ms.
    "live_migration": {"downtime_ms": 30_000},
}
CPUS = dict(zip(NODES, ["EPYC,+svm,+npt", "EPYC,+svm,+npt,-avx2,-aes"], strict=True))

_CONTAINERD = """[plugins."io.containerd.grpc.v1.cri".containerd.runtimes.runc]
runtime_type = "io.containerd.runc.v2"
options = { SystemdCgroup = true }"""
# Go's runtime, polling and probes could take the whole of an emulated CPU.
_MODEST = "CPUWeight=20\nEnvironment=GOGC=400 GODEBUG=asyncpreemptoff=1"
_UNITS = {
    "lab-setup.service": "[Unit]\nAfter=openvswitch-switch.service\nBefore=network.target\n"
    "[Service]\nType=oneshot\nRemainAfterExit=yes\nExecStart=sh /etc/lab/setup",
    "lab-shell.service": "[Service]\nExecStart=sh /etc/lab/shell",
    "kubelet.service": "[Unit]\nAfter=containerd.service lab-setup.service\n"
    f"[Service]\nExecStart=sh /etc/lab/kubelet\nRestart=always\n{_MODEST}\n"
    "StandardOutput=append:/var/log/kubelet.log",
    # The limit of open files is that of containerd 2.
    "containerd.service.d/lab.conf": f"[Service]\nLimitNOFILE=1024:524288\n{_MODEST}",
    "multi-user.target.d/lab.conf": "[Unit]\n"
    "Wants=lab-setup.service lab-shell.service kubelet.service",
}


def prepare() -> None:
    _disks()


def additions(node: str) -> Additions:
    files = {
        **{f"systemd/system/{name}": text for name, text in _UNITS.items()},
        "systemd/system.conf.d/lab.conf": "[Manager]\nDefaultTimeoutStartSec=600",
        "iscsi/initiatorname.iscsi": f"InitiatorName=iqn.2026-01.net.example:{node}",
        "lab/setup": (FILES / "machine_setup.sh").read_text(),
    }
    return Additions(_CONTAINERD, {"cgroupDriver": "systemd"}, files)


def start_node(directory: Path, hub: Hub, processes: Processes) -> None:
    """`directory` is named after the node, and holds its seed."""
    name = directory.name
    hub.add_taps(name)
    options = ["-cpu", CPUS[name]]
    for number, each in enumerate(NETWORKS):
        mac = f"52:54:00:00:{NODES.index(name):02x}:{number:02x}"
        options += ["-netdev", f"tap,id={each},ifname={port(name, each)},script=no,downscript=no"]
        options += ["-device", f"virtio-net-pci,netdev={each},mac={mac},romfile="]
    binds = {"/node": directory, "/disks": _disks()}
    machine = sandboxed(trees.hub(), directory / "root", binds, script("machine.sh", *options))
    processes.start(name, [*hub.enter(), *machine], directory, ENVIRONMENT)


def _disks() -> Path:
    tree, store, kubernetes = trees.machine(), image_store(), tools.kubernetes_bin()

    def install(entry: Path) -> None:
        entry.mkdir()
        shutil.copy(FILES / "machine_init.sh", entry / "init")
        binds = {"/out": entry, "/store": store, "/kubernetes": kubernetes}
        build = sandboxed(tree, entry / "scratch", binds, script("build_disks.sh"))
        run(entry, build, environment=ENVIRONMENT)
        shutil.rmtree(entry / "scratch")

    scripts = (FILES / "machine_init.sh", FILES / "build_disks.sh")
    key = f"machine-{digest(name_of(tree), store.parent.name, kubernetes.parent.name, *scripts)}"
    return cached(key, "making the disks of a tier C node", install)
