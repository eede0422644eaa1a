"""The libvirt pod's scripts, on folders shaped like cgroups and with a stand-in for libvirtd."""

import os
import resource
import signal
from pathlib import Path

import pytest

from novapool.node import layout
from tests.node.libvirt_pod import CGROUPS, RECORD, install, recorded, running, start_pod
from tests.node.sandbox import Sandbox, in_own_network, wait_until


@pytest.fixture(autouse=True)
def _install(box: Sandbox) -> None:
    install(box)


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


@pytest.mark.skipif(os.getuid() != 0, reason="only root can give a file to any group")
def test_qemu_joins_the_nodes_kvm_group_but_never_novas(box: Sandbox) -> None:
    device = box.write("/dev/kvm", mode=0o660)
    os.chown(device, -1, 108)
    box.write("/etc/group")
    box.succeeds(box.script("kvm.sh"))
    assert box.read("/etc/group") == "novapool-kvm:x:108:novapool-qemu\n"

    box.write("/etc/group")
    box.program("id", "echo 108")
    box.succeeds(box.script("kvm.sh"))
    assert (box.read("/etc/group"), device.stat().st_gid) == ("", 42427)


def test_qemus_account_hides_the_images_and_its_groups(box: Sandbox) -> None:
    box.environment["NOVAPOOL_QEMU_ID"] = "42427"
    box.write("/etc/passwd", "qemu:x:42427:42436::/:/bin/sh\n")
    box.write("/etc/group", "nova:x:42436:qemu\n")
    box.program("chown", 'echo "$*" >chowned')
    for _ in range(2):
        box.succeeds(box.script("accounts.sh"))
    assert [line.split(":")[:4] for line in box.read("/etc/passwd").splitlines()] == [
        ["novapool-swtpm", "x", "42499", "42499"],
        ["novapool-qemu", "x", "42427", "42427"],
        ["qemu", "x", "42427", "42436"],
    ]
    groups = "novapool-swtpm:x:42499:\nnovapool-qemu:x:42427:\nnova:x:42436:qemu\n"
    assert box.read("/etc/group") == groups
    assert f"42499:42499 {box.root}/var/lib/swtpm-localca" in box.read(f"{layout.WORK}/chowned")


def test_qemu_may_pass_through_novas_folders(box: Sandbox) -> None:
    instances = box.path(layout.INSTANCES)
    instances.mkdir(parents=True, mode=0o750)
    box.succeeds(box.script("accounts.sh"))
    assert instances.stat().st_mode & 0o777 == 0o751


def test_virtlogd_outlives_the_pod_and_holds_nothing_of_it(box: Sandbox) -> None:
    pod, _, guest = start_pod(box, log="/log")
    logger = recorded(box, "virtlogd")
    held = {str(each.readlink()) for each in Path(f"/proc/{logger}/fd").iterdir()}
    assert not held & {str(box.path("/log")), str(box.path("/run/novapool/libvirtd.lock"))}
    assert os.getsid(logger) == logger
    assert box.read("/virtlogd-cgroup") == f"{logger}\n"
    box.write("/run/libvirt/qemu/guest.xml")
    box.write("/run/libvirt/qemu/guest.pid", str(guest))
    pod.terminate()
    pod.wait()

    start_pod(box)

    assert (recorded(box, "virtlogd"), running(logger)) == (logger, True)


def test_the_next_pod_replaces_a_virtlogd_that_serves_no_guest(box: Sandbox) -> None:
    pod, daemon, _ = start_pod(box)
    logger = recorded(box, "virtlogd")
    box.write("/run/libvirt/qemu/ended.xml")
    box.write("/run/libvirt/qemu/ended.pid", str(daemon))
    pod.terminate()
    pod.wait()
    start_pod(box)
    assert (running(logger), running(recorded(box, "virtlogd"))) == (False, True)


def test_a_dead_virtlogd_is_started_again_and_the_pod_is_unready_meanwhile(box: Sandbox) -> None:
    box.program("virsh", "true")
    assert "virtlogd is not running" in box.run(box.script("ready.sh")).stderr
    _, daemon, _ = start_pod(box)
    box.succeeds(box.script("ready.sh"))
    logger = recorded(box, "virtlogd")
    os.kill(logger, signal.SIGKILL)
    wait_until(lambda: recorded(box, "virtlogd") not in (logger, None))
    wait_until(lambda: box.run(box.script("ready.sh")).returncode == 0)
    assert running(daemon)


def test_an_earlier_libvirts_virtlogd_serves_on(box: Sandbox) -> None:
    box.listen("/run/libvirt/virtlogd-sock")
    start_pod(box)
    assert recorded(box, "virtlogd") is None


def test_a_broken_virtlogd_fails_the_start_with_its_reason(box: Sandbox) -> None:
    box.write(f"{CGROUPS}/cgroup.procs")
    box.program("virtlogd", "echo 'no such library' >&2")
    assert "no guest can without it: no such library" in box.refusal(box.script("libvirtd.sh"))


def conf(box: Sandbox, name: str) -> dict[str, str]:
    lines = box.read(f"/etc/libvirt/{name}.conf").splitlines()
    options = dict(line.split(" = ") for line in lines)
    assert len(options) == len(lines)
    return options


def give_addresses(box: Sandbox, *addresses: str) -> None:
    """The kernel's own tables, from a network namespace that has these."""
    added = [f"address add {each} dev lo{' nodad' * (':' in each)}" for each in addresses]
    for table in ("fib_trie", "if_inet6"):
        shown = box.run([*in_own_network("link set lo up", *added), "cat", f"/proc/net/{table}"])
        box.write(f"/proc/net/{table}", shown.stdout)


@pytest.mark.parametrize(
    "address", ["192.0.2.1", "2001:db8::a:7", "2001:db8:1:2:3:4:5:6", "fd00::"]
)
def test_libvirtd_moves_from_loopback_to_the_announced_address(box: Sandbox, address: str) -> None:
    give_addresses(box, address)
    pod, first, guest = start_pod(box)
    assert conf(box, "libvirtd")["listen_addr"] == '"127.0.0.1"'
    assert "migration_address" not in conf(box, "qemu")

    box.write(layout.ANNOUNCED_ADDRESS, address)

    wait_until(lambda: recorded(box, "libvirtd") not in (first, None))
    assert conf(box, "libvirtd")["listen_addr"] == f'"{address}"'
    assert conf(box, "qemu")["migration_address"] == f'"{address}"'
    assert (pod.poll(), running(first), running(guest)) == (None, False, True)
    second = recorded(box, "libvirtd")
    pod.terminate()
    assert (pod.wait(), running(second)) == (0, False)


def test_an_address_that_has_left_the_node_is_used_when_it_is_back(box: Sandbox) -> None:
    give_addresses(box, "192.0.2.10/24")
    box.write(layout.ANNOUNCED_ADDRESS, "192.0.2.1")
    start_pod(box, log="/log")
    assert conf(box, "libvirtd")["listen_addr"] == '"127.0.0.1"'
    assert "192.0.2.1 is not on this node" in box.read("/log")
    give_addresses(box, "192.0.2.1/24")
    wait_until(lambda: '"192.0.2.1"' in box.read("/etc/libvirt/libvirtd.conf"))


def test_guests_get_the_limits_that_the_container_can_give(box: Sandbox) -> None:
    drop = ["setpriv", "--bounding-set", "-sys_resource"] if os.getuid() == 0 else []
    most = resource.getrlimit(resource.RLIMIT_NPROC)[1]
    most = 20000 if most == resource.RLIM_INFINITY else min(most, 20000)
    limits = ["prlimit", "--nofile=256:2048", f"--nproc={most}"]
    _, daemon, _ = start_pod(box, prefix=[*limits, *drop])
    qemu = conf(box, "qemu")
    # libvirt asks the kernel for one file more.
    assert (qemu["max_files"], qemu["max_processes"]) == ("2047", str(most))
    assert resource.prlimit(daemon, resource.RLIMIT_NOFILE) == (2048, 2048)


def test_a_limit_that_can_be_given_is_kept(box: Sandbox) -> None:
    install(box, qemu_conf={"max_files": 1500})
    start_pod(box)
    assert conf(box, "qemu")["max_files"] == "1500"


def test_guests_do_not_inherit_the_pods_oom_score(box: Sandbox) -> None:
    if int(Path("/proc/self/oom_score_adj").read_text()) > 0:
        pytest.skip("this process may not have a score of 0")
    _, _, guest = start_pod(box, prefix=["choom", "-n", "500", "--"])
    assert Path(f"/proc/{guest}/oom_score_adj").read_text() == "0\n"


def test_qemus_ceph_conf_lies_on_the_node(box: Sandbox) -> None:
    install(box, ceph_conf={"client": {"rbd cache": False}})
    start_pod(box)
    assert box.read("/run/novapool/ceph/ceph.conf") == "[client]\nrbd_cache = false\n"
