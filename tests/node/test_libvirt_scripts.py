"""The libvirt pod's scripts, on folders shaped like cgroups and with a stand-in for libvirtd."""

import contextlib
import os
import signal
import subprocess
from pathlib import Path

import pytest

from novapool.node import layout
from novapool.render import render_libvirt
from tests.node.sandbox import USER, Sandbox, wait_until
from tests.render.fleets import SMALL, plan_of

CGROUPS = "/sys/fs/cgroup"
RECORD = "/run/novapool/libvirtd.owner"


@pytest.fixture(autouse=True)
def _install(box: Sandbox) -> None:
    box.install(render_libvirt(plan_of(SMALL)))
    box.write("/proc/cpuinfo", "flags : fpu svm\n")
    box.program("modprobe", 'echo "$1" >"$NOVAPOOL_ROOT/loaded"')


def running(pid: int) -> bool:
    try:
        return Path(f"/proc/{pid}/stat").read_text().rpartition(") ")[2][0] != "Z"
    except (FileNotFoundError, ProcessLookupError):
        return False


def start_pod(box: Sandbox, first: str = "") -> tuple["subprocess.Popen[bytes]", int, int]:
    """The container's process, and the pids of its libvirtd and of a guest."""
    box.write(f"{CGROUPS}/cgroup.procs")
    box.program("libvirtd", f'{first}\nsleep 60 &\necho "$$ $!" >new; mv new pids; exec sleep 60')
    pids = box.path(f"{layout.WORK}/pids")
    pids.unlink(missing_ok=True)
    pod = box.start(box.script("libvirtd.sh"))
    wait_until(pids.exists)
    daemon, guest = map(int, pids.read_text().split())
    wait_until(lambda: box.read(RECORD).startswith(f"{daemon} "))
    for pid in (daemon, guest):
        box.cleanup.callback(kill, os.pidfd_open(pid))
    return pod, daemon, guest


def kill(descriptor: int) -> None:
    with contextlib.suppress(ProcessLookupError):
        signal.pidfd_send_signal(descriptor, signal.SIGKILL)
    os.close(descriptor)


@pytest.mark.parametrize("first", ["", "trap '' TERM"], ids=["obedient", "stuck"])
def test_deleting_the_pod_stops_libvirtd_and_not_the_guest(box: Sandbox, first: str) -> None:
    pod, daemon, guest = start_pod(box, first)
    assert box.read(f"{CGROUPS}/novapool-libvirt/cgroup.procs") == f"{daemon}\n"
    pod.terminate()
    assert (pod.wait(), running(daemon), running(guest)) == (0, False, True)


def test_the_container_ends_when_libvirtd_does(box: Sandbox) -> None:
    pod, daemon, _ = start_pod(box)
    os.kill(daemon, signal.SIGKILL)
    assert pod.wait() == 128 + signal.SIGKILL


def test_the_next_pod_stops_what_a_killed_one_left(box: Sandbox) -> None:
    pod, orphan, guest = start_pod(box)
    pod.kill()
    pod.wait()
    assert running(orphan)
    _, daemon, _ = start_pod(box)
    assert (running(orphan), running(daemon), running(guest)) == (False, True, True)


def test_a_living_pods_libvirtd_is_left_alone(box: Sandbox) -> None:
    _, daemon, _ = start_pod(box)
    assert "another libvirt pod" in box.refusal(box.script("libvirtd.sh"))
    assert running(daemon)


def test_a_reused_pid_is_left_alone(box: Sandbox) -> None:
    stranger = box.start(["sleep", "60"])
    boot = Path("/proc/sys/kernel/random/boot_id").read_text()
    box.write(RECORD, f"{stranger.pid} 1 {boot}")
    start_pod(box)
    assert stranger.poll() is None


@pytest.mark.parametrize("name", ["libvirt-sock", "virtqemud-sock"])
def test_a_foreign_libvirt_is_reported_until_it_stops(box: Sandbox, name: str) -> None:
    foreign = box.listen(f"/run/libvirt/{name}")
    assert "that novapool did not start" in box.refusal(box.script("libvirtd.sh"))
    foreign.close()
    assert running(start_pod(box)[1])


def test_every_version_1_hierarchy_is_left(box: Sandbox) -> None:
    hierarchies = ("cpu,cpuacct", "cpuset", "pids", "systemd", "unified")
    for name in hierarchies:
        box.write(f"{CGROUPS}/{name}/cgroup.procs")
    box.write(f"{CGROUPS}/cpuset/cpuset.cpus", "0-7\n")
    box.write(f"{CGROUPS}/cpuset/cpuset.mems", "0\n")
    pid = box.run(box.script("leave_cgroups.sh", "sh", "-c", "echo $$")).stdout
    assert {box.read(f"{CGROUPS}/{n}/novapool-libvirt/cgroup.procs") for n in hierarchies} == {pid}
    assert box.read(f"{CGROUPS}/cpuset/novapool-libvirt/cpuset.cpus") == "0-7\n"


def test_version_2_has_one_hierarchy(box: Sandbox) -> None:
    for name in ("cgroup.procs", "cgroup.controllers", "kubepods/cgroup.procs"):
        box.write(f"{CGROUPS}/{name}")
    box.succeeds(box.script("leave_cgroups.sh", "true"))
    made = list(box.path(CGROUPS).rglob("novapool-libvirt"))
    assert made == [box.path(f"{CGROUPS}/novapool-libvirt")]


def test_libvirtd_does_not_start_inside_the_pods_cgroups(box: Sandbox) -> None:
    command = box.script("leave_cgroups.sh", "true")
    assert "found no cgroup hierarchy" in box.refusal(command)
    box.write(f"{CGROUPS}/pids/cgroup.procs")
    box.write(f"{CGROUPS}/pids/novapool-libvirt", "in the way")
    assert "cannot leave the pod's cgroup" in box.refusal(command)


def test_the_cpus_module_is_loaded_and_no_kvm_is_no_error(box: Sandbox) -> None:
    box.succeeds(box.script("kvm.sh"))
    assert box.read("/loaded") == "kvm_amd\n"


@pytest.mark.parametrize(("before", "after"), [(0o666, 0o666), (0o600, 0o660)])
def test_qemu_may_open_kvm(box: Sandbox, before: int, after: int) -> None:
    device = box.write("/dev/kvm", mode=before)
    box.succeeds(box.script("kvm.sh"))
    assert device.stat().st_mode & 0o777 == after


def test_qemu_joins_the_nodes_kvm_group(box: Sandbox) -> None:
    device, gid = box.write("/dev/kvm", mode=0o660), os.getgid() or 108
    os.chown(device, -1, gid)
    box.write("/etc/group")
    box.succeeds(box.script("kvm.sh"))
    assert box.read("/etc/group") == f"novapool-kvm:x:{gid}:{USER}\n"
