"""The steps before nova-compute, with small programs in place of Nova, LVM and libvirt."""

import base64
import os
import pwd
import resource
import signal

import pytest

from novapool.node import layout
from novapool.render import render_pool
from tests.node.guests import install_ceph, install_libvirt
from tests.node.sandbox import Sandbox, wait_until
from tests.render.fleets import CINDER_FSID, EVERYTHING, plan_of, sections

KEY = base64.b64encode(b"the raw key").decode()

needs_root = pytest.mark.skipif(os.getuid() != 0, reason="only root can change users")


def install(box: Sandbox, pool: str, **changes: object) -> None:
    workload = render_pool(plan_of(EVERYTHING, changes), pool)
    box.install(workload)
    box.drop_steps("bus", "switch", "initiator", "guest_folders")
    assert workload.secret
    for name, text in workload.secret.fill(dict.fromkeys(workload.secret.needs, KEY)).items():
        box.write(f"{layout.SECRET}/{name}", text)
    box.write(layout.PINNED_ID)
    box.write(layout.REGISTERS)
    box.write(layout.ADDRESS, "192.0.2.1")
    box.write("/dev/kvm")
    box.write("/etc/machine-id", "0123456789abcdef" * 2)
    install_libvirt(box)
    install_ceph(box)
    box.program("nova-compute", 'echo "$$ $(id -u) $*" >launched.new; mv launched.new launched')
    for tool in ("sudo", "privsep-helper", "vgs", "cryptsetup"):
        box.program(tool, "true")


@pytest.fixture
def libvirt(box: Sandbox) -> None:
    box.listen(layout.LIBVIRT_SOCKET)
    box.libvirtd_listens()


@pytest.mark.usefixtures("libvirt")
def test_nova_replaces_the_launcher_and_holds_the_lock_until_it_ends(box: Sandbox) -> None:
    install(box, "default")
    box.program("nova-compute", "touch running; exec sleep 60")
    first = box.start(box.phase("start"))
    wait_until(box.path("/var/lib/nova/running").exists)
    assert f"another nova-compute (pid {first.pid})" in box.refusal(box.phase("start"))

    box.program("nova-compute", "true")
    second = box.start(box.phase("start", patience=0.1))
    first.terminate()
    assert (first.wait(), second.wait()) == (-signal.SIGTERM, 0)


@pytest.mark.usefixtures("libvirt")
def test_nova_does_not_start_beside_another_deployments(box: Sandbox) -> None:
    install(box, "default")
    box.write("/proc/2/cmdline")
    box.write("/proc/6/cmdline", "less\0/var/lib/kolla/venv/bin/nova-compute\0")
    box.succeeds(box.phase("start"))

    box.write("/proc/7/cmdline", "/usr/bin/python3\0/var/lib/kolla/venv/bin/nova-compute\0")
    assert "another deployment's nova-compute (pid 7)" in box.refusal(box.phase("start"))


@pytest.mark.usefixtures("libvirt")
def test_keys_reach_libvirt_and_private_files_but_no_log(box: Sandbox) -> None:
    install(box, "lvm")
    result = box.run(box.phase("start"))
    assert result.returncode == 0, result.stderr
    assert KEY not in result.stdout + result.stderr + box.read("/var/lib/nova/launched")
    assert box.read("/value") == "the raw key"
    assert "private='yes'" in box.read(f"/{CINDER_FSID}.xml")
    keyring = f"{layout.GENERATED}/ceph-{CINDER_FSID}.keyring"
    assert box.read(keyring) == f"[client.cinder]\nkey = {KEY}\n"
    for private in (keyring, f"{layout.FRAGMENTS}/credentials.conf"):
        assert box.path(private).stat().st_mode & 0o777 == 0o400


@pytest.mark.usefixtures("libvirt")
def test_an_adopted_ceph_secret_keeps_its_definition(box: Sandbox) -> None:
    install(box, "lvm")
    box.write(f"/{CINDER_FSID}.xml", "earlier")
    box.succeeds(box.phase("start"))
    assert (box.read(f"/{CINDER_FSID}.xml"), box.read("/value")) == ("earlier", "the raw key")


@pytest.mark.usefixtures("libvirt")
def test_a_malformed_ceph_key_is_not_shown(box: Sandbox) -> None:
    install(box, "ceph")
    for file in box.path(layout.SECRET).glob("*.key"):
        file.write_text("key = hush")
    reason = box.refusal(box.phase("start"))
    assert "client.nova is not base64" in reason
    assert "hush" not in reason


@pytest.mark.usefixtures("libvirt")
def test_a_missing_volume_group_is_named(box: Sandbox) -> None:
    install(box, "lvm")
    box.program("vgs", 'echo "$1 not found" >&2; exit 5')
    assert "nova-vol not found" in box.refusal(box.phase("start"))


@pytest.mark.usefixtures("libvirt")
def test_iscsiadm_is_the_nodes(box: Sandbox) -> None:
    install(box, "lvm")
    box.program("nsenter", "printf '%s|' \"$@\"")
    box.program("nova-compute", "iscsiadm -m 'a b'")
    called = box.run(box.phase("start")).stdout
    assert called.startswith("--target|1|--mount|")
    assert called.endswith("|iscsiadm|-m|a b|")


@pytest.mark.usefixtures("libvirt")
def test_a_kvm_pool_needs_the_device(box: Sandbox) -> None:
    install(box, "default")
    box.path("/dev/kvm").unlink()
    assert "no /dev/kvm" in box.refusal(box.phase("start"))


@pytest.mark.usefixtures("libvirt")
def test_the_network_agent_is_waited_for(box: Sandbox) -> None:
    install(box, "raw")
    box.path("/dev/kvm").unlink()
    assert "/run/openvswitch/db.sock" in box.refusal(box.phase("start"))
    box.write("/run/openvswitch/db.sock")
    box.succeeds(box.phase("start"))


def test_a_stale_libvirt_socket_does_not_count(box: Sandbox) -> None:
    install(box, "default")
    box.listen(layout.LIBVIRT_SOCKET).close()
    box.libvirtd_listens()
    assert "see this node's libvirt pod" in box.refusal(box.phase("start"))


@pytest.mark.usefixtures("libvirt")
def test_the_bus_is_verified_with_the_images_ca_bundle(box: Sandbox) -> None:
    install(box, "default", **{"control_plane/ca_config_map": None})
    assert "no CA bundle" in box.refusal(box.phase("start"))
    box.write("/etc/pki/tls/certs/ca-bundle.crt", "bundle")
    box.succeeds(box.phase("start"))
    assert box.read(layout.SYSTEM_CA) == "bundle"


@needs_root
@pytest.mark.usefixtures("libvirt")
def test_nova_runs_as_the_images_user_and_guests_files_keep_their_owner(box: Sandbox) -> None:
    install(box, "default")
    box.root.chmod(0o755)
    disk = box.write("/var/lib/nova/instances/guest/disk")
    box.succeeds(box.phase("start", user="nobody"))
    nobody = pwd.getpwnam("nobody").pw_uid
    assert box.read("/var/lib/nova/launched").split()[1] == str(nobody)
    assert (disk.parents[1].stat().st_uid, disk.stat().st_uid) == (nobody, 0)


@needs_root
def test_an_image_with_another_uid_does_not_take_over_guests(box: Sandbox) -> None:
    install(box, "default")
    os.chown(box.write("/var/lib/nova/instances/disk").parent, 42424, 42424)
    assert "belongs to uid 42424" in box.refusal(box.phase("start", user="nobody"))


@pytest.mark.usefixtures("libvirt")
def test_a_sudo_that_fails_is_found_before_the_first_build(box: Sandbox) -> None:
    install(box, "default")
    box.program("sudo", "echo 'sudo: PAM account management error' >&2; exit 1")
    assert "the AppArmor profile unix-chkpwd" in box.refusal(box.phase("start"))


@needs_root
@pytest.mark.usefixtures("libvirt")
def test_a_folder_that_nova_cannot_write_is_named(box: Sandbox) -> None:
    install(box, "default")
    box.root.chmod(0o755)
    box.path(layout.INSTANCES).mkdir(0o555, parents=True)
    assert "cannot write in /var/lib/nova/instances" in box.refusal(
        box.phase("start", user="nobody")
    )


def test_a_link_to_a_folder_that_the_pod_lacks_is_named(box: Sandbox) -> None:
    install(box, "default")
    box.path(layout.STATE).mkdir(parents=True, exist_ok=True)
    box.path(layout.INSTANCES).symlink_to(box.path("/data/instances"))
    assert "replace the link with a bind mount" in box.refusal(box.phase("start"))


@pytest.mark.usefixtures("libvirt")
def test_nova_may_open_enough_files_for_ceph(box: Sandbox) -> None:
    install(box, "default")
    box.program("nova-compute", "ulimit -Sn")
    result = box.run(["sh", "-c", 'ulimit -Sn 1024; exec "$@"', "sh", *box.phase("start")])
    assert int(result.stdout) >= min(65_536, resource.getrlimit(resource.RLIMIT_NOFILE)[1])


@pytest.mark.usefixtures("libvirt")
def test_nova_knows_the_account_that_libvirt_runs_swtpm_as(box: Sandbox) -> None:
    install(box, "default", **{"defaults/vtpm/enabled": True})
    box.write("/etc/passwd", "root:x:0:0::/root:/bin/sh\n")
    box.write("/etc/group", "root:x:0:\n")
    box.succeeds(box.phase("start"))
    options = sections(box.read(layout.NOVA_CONF))["libvirt"]
    assert f"\n{options['swtpm_user']}:x:42499:42499:" in box.read("/etc/passwd")
    assert box.read("/etc/group") == f"root:x:0:\n{options['swtpm_group']}:x:42499:\n"
