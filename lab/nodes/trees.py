"""The lab's trees. The images' are laid out as Kolla's are, and share no tool with the nodes'."""

from lab.environment import CHECKOUT
from lab.nodes.layers import debian, layer, python_packages
from lab.nodes.sandbox import Tree

_NOVA_PINS = CHECKOUT / "lab/hosted/requirements.txt"
_SERVICE_PINS = CHECKOUT / "lab/nodes/services/requirements.txt"
_PREVIOUS_NOVA = "nova==33.0.2"


def node() -> Tree:
    packages = "containerd runc openvswitch-switch ovn-host ethtool busybox-static"
    return layer("node", debian(), packages)


def machine() -> Tree:
    """A node that boots by itself."""
    packages = (
        "linux-image-cloud-amd64 systemd systemd-sysv systemd-container dbus udev apparmor "
        "e2fsprogs lvm2 open-iscsi"
    )
    return layer("machine", node(), packages)


def _base() -> Tree:
    packages = "sudo lvm2 open-iscsi dumb-init ca-certificates openssl"
    return layer("base", debian(), packages, "build_base.sh")


def nova_libvirt() -> Tree:
    packages = (
        "libvirt-daemon-system libvirt-daemon-system-sysv libvirt-clients qemu-system-x86 "
        "qemu-utils qemu-block-extra ceph-common openvswitch-switch swtpm swtpm-tools"
    )
    return layer("nova-libvirt", _base(), packages)


def _nova_base() -> Tree:
    nova = python_packages("nova-packages", "--constraints", _NOVA_PINS, "nova")
    packages = "python3-libvirt openssh-client openvswitch-switch"
    return layer("nova-base", _base(), packages, "build_venv.sh", nova)


def nova_compute() -> Tree:
    packages = (
        "qemu-utils ceph-common python3-rados python3-rbd multipath-tools nfs-common nvme-cli "
        "genisoimage"
    )
    return layer("nova-compute", _nova_base(), packages)


def previous_nova_compute() -> Tree:
    """The release before the control plane's, on the same libraries."""
    nova = python_packages("previous-nova-packages", "--no-deps", _PREVIOUS_NOVA)
    return layer("previous-nova", nova_compute(), "", "build_venv.sh", nova)


def nova_ssh() -> Tree:
    return layer("nova-ssh", _nova_base(), "openssh-server")


def hub() -> Tree:
    """What runs beside the nodes or builds their disks. It needs QEMU and Ceph's clients too."""
    services = python_packages("neutron-and-cinder", "--requirements", _SERVICE_PINS)
    packages = (
        "ceph-mon ceph-mgr ceph-osd ovn-central tgt ethtool "
        "linux-image-cloud-amd64 busybox-static syslinux mtools dosfstools"
    )
    return layer("hub", nova_libvirt(), packages, "build_venv.sh", services)
