import pytest

from novapool.fleet import FleetError, Versions
from novapool.fleet.load import fleet_from_data

VIRSH = """Compiled against library: libvirt 9.0.0
Using library: libvirt 9.1.0
Using API: QEMU 9.1.0
Running hypervisor: QEMU 7.2.15
"""


def versions(**given):
    data = {"version": "1", "openstack_release": "2025.1", "hosts": {"a": {"versions": given}}}
    return fleet_from_data(data).hosts["a"].versions


@pytest.mark.parametrize(
    ("key", "copied", "kept"),
    [
        ("libvirt", VIRSH, "9.1.0"),
        ("libvirt", f"{VIRSH}Running against daemon: 10.0.0\n", "10.0.0"),
        ("libvirt", "/usr/sbin/libvirtd (libvirt) 10.0.0\n", "10.0.0"),
        ("libvirt", "libvirt-daemon-driver-qemu-10.5.0-7.el9.x86_64", "10.5.0-7.el9.x86_64"),
        ("libvirt", "v10.0.0", "10.0.0"),
        ("libvirt", "10000000", "10000000"),
        ("qemu", VIRSH, "7.2.15"),
        ("qemu", "1:8.2.2+ds-0ubuntu1.4", "8.2.2+ds-0ubuntu1.4"),
        ("qemu", "qemu-kvm-17:9.0.0-10.el9", "9.0.0-10.el9"),
        ("qemu", "ii  qemu-system-x86  1:7.2+dfsg-7  amd64  QEMU binaries", "7.2+dfsg-7"),
        (
            "qemu",
            "QEMU emulator version 8.2.2 (Debian 1:8.2.2+ds-0ubuntu1)\nCopyright (c) 2003-2023\n",
            "8.2.2 (Debian 1:8.2.2+ds-0ubuntu1)",
        ),
        ("qemu", "QEMU emulator version 2.11.1(Debian 1:2.11)", "2.11.1 (Debian 1:2.11)"),
        ("kernel", "Linux n-1.2 6.8.0-45-generic #45~22.04.1 SMP GNU/Linux\n", "6.8.0-45-generic"),
        ("kernel", "Linux version 6.1.0-18-amd64 (gcc 12.2.0) #1 6.1.76-1", "6.1.0-18-amd64"),
        ("kernel", "Kernel Version:  5.14.0-427.el9.x86_64", "5.14.0-427.el9.x86_64"),
        ("kernel", "linux-image-6.8.0-45-generic", "6.8.0-45-generic"),
        ("kernel", "6.8.0-45 #45 SMP", "6.8.0-45"),
        ("kernel", "our own build", "our own build"),
        ("microcode", "830107a", "0x830107a"),
        ("microcode", "5003604", "0x5003604"),
        ("microcode", "08301055", "0x8301055"),
        ("microcode", "microcode\t: 0xb000040\n", "0xb000040"),
        ("microcode", "<microcode version='184549440'/>", "184549440"),
        ("microcode", "240", "240"),
        ("microcode", "0x0830107A", "0x0830107A"),
    ],
)
def test_a_version_can_be_given_as_its_tool_prints_it(key, copied, kept):
    assert versions(**{key: copied}) == Versions(**{key: kept})
    assert getattr(versions(**{key: copied}), key) == kept


@pytest.mark.parametrize(
    ("key", "copied", "cause"),
    [
        ("qemu", "libvirtd (libvirt) 10.0.0", "is the version of libvirt"),
        ("libvirt", "QEMU emulator version 8.2.2", "is the version of QEMU"),
        ("qemu", VIRSH.partition("Running")[0], "lacks `Running hypervisor`"),
        ("qemu", "qemu-kvm-8.2.0-1\nqemu-kvm-9.0.0-1", "several versions"),
        ("qemu", "latest", "a version such as"),
        ("microcode", "unknown", "a revision such as 0x830107a"),
    ],
)
def test_another_tools_version_is_refused(key, copied, cause):
    with pytest.raises(FleetError, match=cause):
        versions(**{key: copied})
