"""KVM guests on nodes with systemd and AppArmor, through all that happens to such a node."""

import json
from contextlib import suppress

import pytest

from lab.nodes import image
from tests.nodes.c.unlike import POOR, RICH, fleet
from tests.nodes.checks import carrying_on, cgroups_of_qemu, migrate_over, qemu_pid
from tests.nodes.patience import eventually
from tests.nodes.volume import volume

WITNESSES = "/var/lib/witnesses"
WITNESS = f"""
note() {{ grep -ls ^qemu-system /proc/[0-9]*/comm | wc -l >{WITNESSES}/$1; sync; exit; }}
trap "note $1" TERM
echo waiting >{WITNESSES}/$1
sleep 100000 & wait
"""


@pytest.fixture(scope="module")
def disk(site):
    with volume(site.lab) as disk:
        yield disk


@pytest.fixture(scope="module")
def guest(site, disk):
    site.deploy(**fleet())
    with site.guest(POOR, port=True) as guest:
        yield guest


def sessions(site, node):
    return site.on(node, "ls /sys/class/iscsi_session || true").split()


def assert_confined(site, guest):
    def of_qemu(file):
        return site.on(guest.host, f"cat /proc/{qemu_pid(site, guest)}/{file}").strip()

    assert of_qemu("attr/current") == f"libvirt-{guest.id} (enforce)"
    assert of_qemu("oom_score_adj") == "0"
    # libvirt adds one to `max_files`.
    assert "Max open files 32769 32769" in " ".join(of_qemu("limits").split())
    (cgroup,) = cgroups_of_qemu(site, guest)
    assert cgroup.startswith("0::/machine.slice/machine-qemu")


def test_a_guest_runs_under_kvm_and_apparmor_in_a_scope_of_its_own(site, guest):
    assert "<domain type='kvm'" in site.run(POOR, "libvirt", "virsh", "dumpxml", guest.domain)
    assert "kubepods.slice" in site.on(POOR, "systemctl list-units --type=slice")
    assert_confined(site, guest)


def test_it_outlives_its_libvirt_pod_a_reload_of_systemd_and_a_restart_of_containerd(site, guest):
    with carrying_on(guest) as check:
        site.replace_pod(POOR, "libvirt")
        check()
        for command in ("daemon-reload", "restart containerd", "restart novapool-guests"):
            site.on(POOR, f"systemctl {command}")
            check()
    assert_confined(site, guest)
    site.wait_until_enabled(POOR)


def test_it_takes_an_iscsi_volume_and_migrates_with_it(site, guest, disk):
    with carrying_on(guest):
        guest.attach(disk)
        assert len(sessions(site, POOR)) == 1

        migrate_over(site, guest, RICH, "eth1")

        eventually(lambda: not sessions(site, POOR), "the source to log out")
        assert len(sessions(site, RICH)) == 1
    assert_confined(site, guest)


def start_witnesses(site, node):
    """Stand-ins for a switch. Each writes down how many guests ran when it was told to stop."""
    site.on(node, f"mkdir -p {WITNESSES} && echo '{WITNESS}' >{WITNESSES}/run")
    for name in ("crio-witness", "unordered-witness"):
        site.on(node, f"setsid -f systemd-run --scope -u {name} sh {WITNESSES}/run {name} >&- 2>&-")
    container = {
        "name": "witness",
        "image": image.LIBVIRT,
        "command": ["sh", f"{WITNESSES}/run", "pod"],
        "volumeMounts": [{"name": "notes", "mountPath": WITNESSES}],
    }
    spec = {
        "nodeName": node,
        "hostPID": True,
        "hostNetwork": True,
        "restartPolicy": "Never",
        "containers": [container],
        "volumes": [{"name": "notes", "hostPath": {"path": WITNESSES}}],
    }
    pod = {"apiVersion": "v1", "kind": "Pod", "metadata": {"name": "witness"}, "spec": spec}
    (site.folder / "witness.json").write_text(json.dumps(pod))
    site.live.kubectl("create", "-f", str(site.folder / "witness.json"))
    eventually(lambda: len(site.on(node, f"ls {WITNESSES}").split()) == 4, "the witnesses to start")


def test_it_is_shut_down_before_any_pod_and_resumed_across_a_reboot(site, guest):
    node, before = guest.host, guest.last
    start_witnesses(site, node)

    def node_boot():
        with suppress(OSError):
            return site.on(node, "cat /proc/sys/kernel/random/boot_id")

    first = node_boot()
    site.on(node, "systemd-run --on-active=1 systemctl reboot")

    eventually(lambda: node_boot() not in (None, first), f"{node} to boot")
    eventually(lambda: guest.boot_id() not in (None, before.boot), "the guest to resume")
    guest.wait_for_boot()
    # It writes this to its last disk, the volume, when its power button is pressed.
    assert f"last shut down as {before.boot} end" in guest.console()
    assert len(guest.last.disks) == len(before.disks)
    guest.assert_never_restarted()
    site.live.kubectl("delete", "pod", "witness", "--wait=false")
    seen = site.on(node, f"cd {WITNESSES}; cat pod crio-witness unordered-witness; rm -r $PWD")
    assert seen.split() == ["0", "0", "1"]
