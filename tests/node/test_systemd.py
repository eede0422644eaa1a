"""On a node with systemd, whose programs are stand-ins: scopes, and the guests' shutdown."""

import fcntl
import shutil
import signal
import subprocess

import pytest

from novapool.node import layout
from tests.node.libvirt_pod import CGROUPS, end, install, node_program, running, start_pod
from tests.node.sandbox import wait_until

UNITS = "/run/systemd/system"
BUSCTL = """
echo "$*" >>busctl.log
case $* in
*StartTransientUnit*)
    for hierarchy in $(cat managed); do
        mkdir -p "sys/fs/cgroup/$hierarchy/system.slice/$7"
        echo "${16}" >"sys/fs/cgroup/$hierarchy/system.slice/$7/cgroup.procs"
    done ;;
*ListActivatableNames) cat activatable ;;
*PreparingForShutdown) cat preparing ;;
esac
"""
# A guest goes off at the press that its file names.
VIRSH = """
case $4 in
list) ls guests ;;
shutdown)
    flock -n run/novapool/nova-compute.lock echo "$7 pressed beside Nova" >>presses
    echo "$7" >>presses
    [ "$(grep -cx "$7" presses)" -lt "$(cat "guests/$7")" ] || rm "guests/$7" ;;
esac
"""


@pytest.fixture(autouse=True)
def _node(box):
    install(box)
    box.path(UNITS).mkdir(parents=True)
    box.write("/managed", ".")
    box.write("/state", "running")
    box.write("/preparing", "b false")
    box.write("/activatable", 'as 1 "org.freedesktop.machine1"')
    node_program(box, "busctl", BUSCTL)
    node_program(box, "virsh", VIRSH)
    node_program(box, "systemctl", 'echo "$*" >>systemctl.log; cat state')


def places(box):
    """The cgroups that hold a process, by hierarchy."""
    top = box.path(CGROUPS)
    return {str(f.parent.relative_to(top)) for f in top.rglob("cgroup.procs") if f.read_text()}


def test_both_daemons_get_a_scope_that_outlasts_the_guests_shutdown(box):
    _, daemon, _ = start_pod(box)
    kinds = {place.rsplit("-", 2)[0] for place in places(box)}
    assert kinds == {"system.slice/novapool-libvirtd", "system.slice/novapool-virtlogd"}
    call = box.read("/busctl.log").splitlines()[-1]
    for stated in (f"PIDs au 1 {daemon}", "Delegate b true", "Before as 1 novapool-guests.service"):
        assert stated in call


def test_the_version_1_hierarchies_that_systemd_ignores_are_left_too(box):
    for name in ("freezer", "pids", "systemd"):
        box.write(f"{CGROUPS}/{name}/cgroup.procs")
    box.write("/managed", "pids systemd")
    box.succeeds(box.script("leave_cgroups.sh", "true"))
    assert {place.split("/novapool-true")[0] for place in places(box)} == {
        "freezer/novapool-libvirt",
        "pids/system.slice",
        "systemd/system.slice",
    }


@pytest.mark.parametrize("busctl", ["echo no bus; exit 1", "true"])
def test_the_pods_cgroup_is_left_even_if_systemd_gives_no_scope(box, busctl):
    box.write(f"{CGROUPS}/cgroup.procs")
    node_program(box, "busctl", busctl)
    assert "systemd gave true no scope" in box.run(box.script("leave_cgroups.sh", "true")).stderr
    assert places(box) == {"novapool-libvirt"}


def test_the_unit_is_loaded_once_and_a_missing_machined_is_named(box):
    assert "machined" not in box.run(box.script("systemd.sh")).stderr
    box.write("/activatable", "as 0")
    assert "install the package systemd-container" in box.run(box.script("systemd.sh")).stderr
    start = "start --no-block novapool-guests.service"
    assert box.read("/systemctl.log").splitlines() == ["daemon-reload", start, start]


def test_a_failed_reload_is_reported_and_tried_again_by_the_next_pod(box):
    node_program(box, "systemctl", "echo timed out; exit 1")
    result = box.run(box.script("systemd.sh"))
    assert (result.returncode, "cut the guests' power" in result.stderr) == (0, True)
    node_program(box, "systemctl", 'echo "$*" >>systemctl.log')
    box.succeeds(box.script("systemd.sh"))
    assert box.read("/systemctl.log").startswith("daemon-reload\n")


def test_the_unit_is_valid_and_stops_before_what_guests_need(box):
    box.succeeds(box.script("systemd.sh"))
    unit = box.path(f"{UNITS}/novapool-guests.service")
    lines = unit.read_text().splitlines()
    after = {name for line in lines if line.startswith("After=") for name in line[6:].split()}
    assert after >= {"virt-guest-shutdown.target", "network.target", "remote-fs.target"}
    assert after >= {"iscsid.service", "multipathd.service", "ovs-vswitchd.service", "dbus.service"}
    assert after >= {"kubelet.service", "containerd.service", "crio.service"}
    for runtime in ("cri-containerd", "crio", "docker"):
        order = box.read(f"{UNITS}/{runtime}-.scope.d/novapool-guests.conf")
        assert f"Before={unit.name}" in order
    if not shutil.which("systemd-analyze"):
        pytest.skip("this machine has no systemd-analyze")
    verdict = subprocess.run(["systemd-analyze", "verify", unit], capture_output=True, text=True)
    assert (verdict.returncode, unit.name in verdict.stderr) == (0, False), verdict.stderr


@pytest.mark.parametrize(
    ("file", "text", "stays"),
    [("/state", "degraded", False), ("/state", "stopping", True), ("/preparing", "b true", True)],
)
def test_libvirtd_stays_only_if_the_node_is_going_down(box, file, text, stays):
    pod, daemon, _ = start_pod(box)
    box.write(file, text)
    pod.terminate()
    assert (pod.wait(), running(daemon)) == (0, stays)
    if stays:
        assert "the node is going down" in box.refusal(box.script("libvirtd.sh"))
        assert running(daemon)


def stop_unit(box):
    """As systemd would, when the pod's volumes are gone."""
    shutil.rmtree(box.path(layout.FROZEN))
    box.program("systemctl", f"cat {box.root}/state")
    unit = box.read(f"{UNITS}/novapool-guests.service")
    shell, script = unit.split("ExecStop=")[1].splitlines()[0].split()
    result = box.run([shell, str(box.path(script))])
    if box.path(layout.LOCK).exists():
        box.cleanup.callback(end, box, int(box.read(layout.LOCK)))
    assert result.returncode == 0, result.stderr
    return result.stderr


def start_nova(box):
    lock = box.path(layout.LOCK)
    script = f"trap '' TERM; exec 3>>{lock}; flock 3; echo $$ >{lock}; exec sleep 60"
    nova = box.start(["sh", "-c", script])
    box.cleanup.callback(nova.kill)
    wait_until(lambda: lock.exists() and lock.read_text())
    return nova


def test_nova_is_ended_and_kept_out_before_the_buttons_are_pressed(box):
    _, daemon, _ = start_pod(box)
    nova = start_nova(box)
    box.write("/guests/quick", "1")
    box.write("/guests/booting", "2")
    box.write("/state", "stopping")

    assert "no guest is running any more" in stop_unit(box)

    assert nova.wait() == -signal.SIGKILL
    assert sorted(box.read("/presses").splitlines()) == ["booting", "booting", "quick"]
    assert box.read("/entered").splitlines()[-1] == str(daemon)
    with box.path(layout.LOCK).open() as lock, pytest.raises(BlockingIOError):
        fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)


def test_a_deaf_guest_is_given_up_and_the_owner_of_a_stale_pid_is_left_alone(box):
    install(box, shutdown_seconds=2)
    start_pod(box)
    stranger = box.start(["sleep", "60"])
    box.write(layout.LOCK, f"{stranger.pid}\n")
    box.write("/guests/deaf", "99")
    box.write("/state", "stopping")
    assert "lose their power: deaf" in stop_unit(box)
    assert stranger.poll() is None


def test_stopping_the_unit_by_hand_touches_nothing(box):
    start_pod(box)
    nova = start_nova(box)
    box.write("/guests/one", "1")
    stop_unit(box)
    assert (nova.poll(), box.path("/presses").exists()) == (None, False)
