"""Cold migration and resize, and what else their ssh lets a node do."""

import subprocess

import pytest

from lab.nodes.addresses import address
from tests.nodes.patience import eventually
from tests.nodes.wiretap import connections

SSH_PORT = 8022
# A pattern, in the block after the one that the guest writes to.
MARK = f"-P 90 {6145 * 4096} 4096"


def move(site, guest, action, host):
    """The guest boots anew on that host, from the disk that it had."""
    before = guest.last

    def act(body):
        answer = guest.act(body)
        assert answer.ok, answer.text

    with connections(site.lab, before.boot) as seen:
        act(action)
        eventually(lambda: guest.server["OS-EXT-STS:task_state"] is None, "the move to end")
    assert (guest.server["status"], guest.host) == ("VERIFY_RESIZE", host), guest.server.get(
        "fault"
    )
    assert {(c.interface, c.target, c.port) for c in seen} == {
        ("eth1", address(host, "eth1"), SSH_PORT)
    }

    act({"confirmResize": None})
    eventually(lambda: guest.server["status"] == "ACTIVE", "the confirmation")
    guest.wait_for_boot()
    assert guest.last.boot != before.boot
    disk = f"/var/lib/nova/instances/{guest.id}/disk"
    site.run(host, "libvirt", "qemu-io", "--force-share", "-r", "-c", f"read {MARK}", disk)


def test_a_guest_cold_migrates_and_is_resized_back_with_its_disk(site):
    site.deploy()
    compute = site.live.cloud.compute
    larger = compute.find_flavor("larger") or compute.create_flavor(
        name="larger", vcpus=1, ram=192, disk=0
    )

    with site.guest("node-1") as guest:
        monitor = ("virsh", "qemu-monitor-command", "--hmp", guest.domain)
        write = f'qemu-io -d virtio-disk0/virtio-backend "write {MARK}"'
        site.run("node-1", "libvirt", *monitor, write)

        move(site, guest, {"migrate": None}, "node-2")
        move(site, guest, {"resize": {"flavorRef": larger.id}}, "node-1")

        assert "196608 KiB" in site.run("node-1", "libvirt", "virsh", "dominfo", guest.domain)


def test_ssh_serves_guests_folders_and_nothing_else(site):
    site.deploy()
    folder = "/var/lib/nova/instances/00000000-0000-4000-8000-000000000000"

    def ssh(host, *command):
        as_nova = ("runuser", "-u", "nova", "--", "/usr/local/lib/novapool/ssh")
        return site.run("node-1", "nova-compute", *as_nova, host, *command)

    # By name as well, which is how Nova fetches an image that Glance has lost.
    ssh("node-2", "mkdir", "-p", folder)
    assert site.run("node-2", "libvirt", "stat", "-c", "%U", folder) == "nova\n"
    ssh(address("node-2", "eth1"), "rm", "-rf", folder)
    for command in (["id"], ["touch", "/tmp/other"]):
        with pytest.raises(subprocess.CalledProcessError) as refusal:
            ssh("node-2", *command)
        assert b"only serves Nova's copies" in refusal.value.stderr
