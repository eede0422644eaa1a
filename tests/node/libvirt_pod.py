"""A libvirt pod in a sandbox, with stand-ins for its daemons and for the node's programs."""

import contextlib
import os
import shutil
import signal
import sys
from pathlib import Path

from novapool.node import layout
from novapool.render import render_libvirt
from tests.node.sandbox import wait_until
from tests.render.fleets import SMALL, plan_of

CGROUPS = "/sys/fs/cgroup"
RECORD = "/run/novapool/libvirtd.owner"

_VIRTLOGD = """
cp "$NOVAPOOL_ROOT/sys/fs/cgroup/novapool-libvirt/cgroup.procs" "$NOVAPOOL_ROOT/virtlogd-cgroup"
mkdir -p "$NOVAPOOL_ROOT/run/libvirt"
rm -f "$NOVAPOOL_ROOT/run/libvirt/virtlogd-sock"
exec {python} -c 'import socket, sys, time
server = socket.socket(socket.AF_UNIX)
server.bind(sys.argv[1])
server.listen()
time.sleep(60)' "$NOVAPOOL_ROOT/run/libvirt/virtlogd-sock"
"""
# Runs the program from the sandbox's /node, and never this machine's.
_NSENTER = """
echo "$2" >>{root}/entered
shift 7
program={root}/node/$1
shift
exec "$program" "$@"
"""


def install(box, **settings):
    """A new pod's containers, on the node as it is."""
    for folder in (layout.FROZEN, layout.CONFIG_MAP):
        shutil.rmtree(box.path(folder), ignore_errors=True)
    box.install(render_libvirt(plan_of(SMALL, {"libvirt": settings})))
    box.write("/proc/cpuinfo", "flags : fpu svm\n")
    box.write("/etc/passwd")
    box.write("/etc/group")
    box.program("modprobe", 'echo "$1" >"$NOVAPOOL_ROOT/loaded"')
    box.program("virtlogd", _VIRTLOGD.format(python=sys.executable))
    box.program("nsenter", _NSENTER.format(root=box.root))
    for name in ("systemctl", "busctl", "mount"):
        box.program(name, 'echo "$0 is not for the container" >&2; exit 1')
    box.cleanup.callback(_end_daemons, box)


def node_program(box, name, script):
    box.write(f"/node/{name}", f"#!/bin/sh\ncd {box.root}\n{script}\n", 0o755)


def running(pid):
    try:
        return Path(f"/proc/{pid}/stat").read_text().rpartition(") ")[2][0] != "Z"
    except (FileNotFoundError, ProcessLookupError):
        return False


def recorded(box, daemon):
    path = box.path(f"{layout.RUN}/{daemon}.owner")
    words = path.read_text().split() if path.exists() else []
    return int(words[0]) if words else None


def start_pod(box, first="", prefix=(), log=None):
    """The container's process, and the pids of its libvirtd and of a guest."""
    if not box.path(CGROUPS).exists():
        box.write(f"{CGROUPS}/cgroup.procs")
    started = 'echo "$$ $!" >>started; echo "$$ $!" >new; mv new pids'
    box.program("libvirtd", f"{first}\nsleep 60 &\n{started}; exec sleep 60")
    pids = box.path(f"{layout.WORK}/pids")
    pids.unlink(missing_ok=True)
    pod = box.start([*prefix, *box.script("libvirtd.sh")], log)
    wait_until(pids.exists)
    daemon, guest = map(int, pids.read_text().split())
    wait_until(lambda: recorded(box, "libvirtd") == daemon)
    return pod, daemon, guest


def end(box, pid):
    """Only if the pid still is that of a process which this sandbox started."""
    with contextlib.suppress(OSError):
        if f"NOVAPOOL_ROOT={box.root}\0".encode() in Path(f"/proc/{pid}/environ").read_bytes():
            os.kill(pid, signal.SIGKILL)


def _end_daemons(box):
    started = box.path(f"{layout.WORK}/started")
    for pid in (
        recorded(box, "virtlogd"),
        *(started.read_text() if started.exists() else "").split(),
    ):
        if pid:
            end(box, int(pid))
