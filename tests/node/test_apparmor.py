"""AppArmor for guests, with stand-ins for the kernel's files and for the node's parser."""

import shutil

import pytest

from tests.node.libvirt_pod import install, node_program, start_pod

IMAGE, SHARED = "/etc/apparmor.d", "/run/novapool/apparmor"
ENABLED = "/sys/module/apparmor/parameters/enabled"
PARSER = 'echo "$*" >>calls; case $* in *--replace | *--remove) cat >>calls ;; esac'


def new_container(box):
    shutil.rmtree(box.path(IMAGE), ignore_errors=True)
    box.write(f"{IMAGE}/libvirt/TEMPLATE.qemu", "template")
    box.write(f"{IMAGE}/abstractions/libvirt-qemu", "  /dev/kvm rw,\n")
    box.write("/usr/lib/libvirt/virt-aa-helper", mode=0o755)


@pytest.fixture(autouse=True)
def _node(box):
    install(box)
    new_container(box)
    box.write(ENABLED, "Y\n")
    box.write("/loaded-profiles", "cri-containerd.apparmor.d (enforce)\n")
    box.program(
        "mount", f'mkdir -p "$4/apparmor"; cp {box.root}/loaded-profiles "$4/apparmor/profiles"'
    )
    node_program(box, "apparmor_parser", PARSER)


def test_guests_are_confined_and_may_read_their_certificates(box):
    box.write(f"{IMAGE}/local/abstractions/libvirt-qemu", "/srv/** r,")
    start_pod(box)
    assert 'security_driver = "apparmor"\n' in box.read("/etc/libvirt/qemu.conf")
    assert "profile libvirtd flags=" in box.read("/calls")
    rules = box.read(f"{SHARED}/abstractions/libvirt-qemu")
    for rule in ("/dev/kvm rw,", "/run/novapool/qemu-pki/{,*} r,", "/run/novapool/vnc-pki/{,*} r,"):
        assert rule in rules
    assert "/run/novapool/pki" not in rules
    assert box.read(f"{SHARED}/local/abstractions/libvirt-qemu") == "/srv/** r,"


def test_a_guests_profile_outlasts_the_container_and_reaches_the_nodes_parser(box):
    box.succeeds(box.script("apparmor.sh"))
    box.write(f"{IMAGE}/libvirt/libvirt-1", "profile")
    new_container(box)
    box.succeeds(box.script("apparmor.sh"))
    assert box.read(f"{IMAGE}/libvirt/libvirt-1") == "profile"

    box.environment["PATH"] = "/sbin:/usr/sbin"
    box.succeeds([str(box.path("/sbin/apparmor_parser")), "-r", f"{IMAGE}/libvirt/libvirt-1"])
    shared = box.path(SHARED)
    assert box.read("/calls").endswith(f"--Include {shared} -r {shared}/libvirt/libvirt-1\n")


def test_only_the_profiles_that_would_attach_to_libvirts_programs_are_unloaded(box):
    leftovers = ["virt-aa-helper", "/usr/sbin/libvirtd", "/usr/{lib,lib64}/libvirt/virt-aa-helper"]
    others = ["libvirt-1", "libvirtd", "/usr/sbin/libvirtd//qemu_bridge_helper", "/usr/bin/man"]
    box.write("/loaded-profiles", "".join(f"{name} (enforce)\n" for name in leftovers + others))
    box.succeeds(box.script("apparmor.sh"))
    removed = [line for line in box.read("/calls").splitlines() if line.endswith("{}")]
    assert removed == [f'profile "{name}" {{}}' for name in leftovers]


@pytest.mark.parametrize(
    ("change", "reason"),
    [
        (lambda box: box.write(ENABLED, "N\n"), "kernel has no AppArmor"),
        (lambda box: box.path("/node/apparmor_parser").unlink(), "install the package apparmor"),
        (lambda box: install(box, apparmor=False), "libvirt.apparmor is false"),
    ],
)
def test_a_node_without_apparmor_runs_guests_and_says_so(box, change, reason):
    change(box)
    result = box.run(box.script("apparmor.sh"))
    assert (result.returncode, result.stdout) == (0, "none\n")
    assert reason in result.stderr


@pytest.mark.parametrize(
    ("change", "reason"),
    [
        (lambda box: shutil.rmtree(box.path(IMAGE)), "use an Ubuntu or Debian image"),
        (lambda box: box.program("nsenter", "exit 1"), "through nsenter"),
        (lambda box: box.program("mount", "exit 32"), "cannot mount securityfs"),
        (lambda box: node_program(box, "apparmor_parser", '[ "$1" = --version ]'), "refuses"),
    ],
)
def test_a_pod_that_cannot_confine_guests_on_such_a_node_does_not_start(box, change, reason):
    change(box)
    refusal = box.refusal(box.script("libvirtd.sh"))
    assert reason in refusal
    assert "or set libvirt.apparmor to false" in refusal
