"""Tier C: a node is an emulated machine with a CPU of its own, cgroup v2 and a volume group.

QEMU emulates AMD's SVM, so KVM works inside without any help from this machine.
"""

import shutil
from pathlib import Path

from lab import tools
from lab.nodes.addresses import NETWORKS, NODES, port
from lab.nodes.hub import Hub
from lab.nodes.image import image_store
from lab.nodes.sandbox import ENVIRONMENT, FILES, sandboxed, script
from lab.processes import Processes
from lab.tools.cache import cached, digest, run

VIRT_TYPE = "kvm"
CPUS = dict(zip(NODES, ["EPYC,+svm,+npt", "EPYC,+svm,+npt,-avx2,-aes"], strict=True))


def prepare() -> None:
    _disks()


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
    machine = sandboxed(directory / "root", binds, script("machine.sh", *options))
    processes.start(name, [*hub.enter(), *machine], directory, ENVIRONMENT)


def _disks() -> Path:
    store, kubernetes = image_store(), tools.kubernetes_bin()

    def install(entry: Path) -> None:
        entry.mkdir()
        shutil.copy(FILES / "machine_init.sh", entry / "init")
        binds = {"/out": entry, "/store": store, "/kubernetes": kubernetes}
        build = sandboxed(entry / "scratch", binds, script("build_disks.sh"))
        run(entry, build, environment=ENVIRONMENT)
        shutil.rmtree(entry / "scratch")

    scripts = (FILES / "machine_init.sh", FILES / "build_disks.sh")
    key = f"machine-{digest(store.parent.name, kubernetes.parent.name, *scripts)}"
    return cached(key, "making the disks of a tier C node", install)
