"""A Debian 12 tree in the cache: the nodes' root file system, and the base of their image."""

import os
import shutil
from pathlib import Path

from lab.errors import LabError
from lab.tools.cache import cached, digest, run

_IN_THE_IMAGE = (
    "libvirt-daemon-system libvirt-daemon-system-sysv libvirt-clients python3-libvirt "
    "qemu-system-x86 qemu-utils qemu-block-extra ceph-common python3-rados python3-rbd lvm2 "
    "openssh-client openssh-server rsync sudo ca-certificates openssl iproute2 kmod procps"
)
_FOR_THE_NODES = "containerd runc linux-image-cloud-amd64 udev e2fsprogs busybox-static"
_FOR_THE_GUEST = "syslinux mtools dosfstools"
_FOR_CEPH = "ceph-mon ceph-mgr ceph-osd"
_PACKAGES = f"{_IN_THE_IMAGE} {_FOR_THE_NODES} {_FOR_THE_GUEST} {_FOR_CEPH}".split()

_LEFT_OUT = (
    "/usr/share/doc/*",
    "/usr/share/man/*",
    "/usr/share/locale/*",
    # libvirt and Nova would each spend seconds on asking what it can do.
    "/usr/bin/qemu-system-i386",
)


def debian_tree() -> Path:
    def install(entry: Path) -> None:
        if not shutil.which("mmdebstrap"):
            raise LabError("The nodes' image is built with mmdebstrap. Install that package.")
        entry.mkdir()
        options = ["force-unsafe-io", *(f"path-exclude={pattern}" for pattern in _LEFT_OUT)]
        command = [
            # A mount namespace, so that an interrupted build leaves nothing mounted.
            *("unshare", "--mount", "mmdebstrap", "--mode=root", "--variant=apt"),
            f"--include={','.join(_PACKAGES)}",
            *(f"--dpkgopt={option}" for option in options),
            *("bookworm", str(entry / "root")),
        ]
        run(entry, command, environment=os.environ | {"INITRD": "No"})

    key = f"debian-12-{digest(*_PACKAGES, *_LEFT_OUT)}"
    return cached(key, "installing Debian 12 with libvirt, QEMU and Ceph", install) / "root"


def kernel_release() -> str:
    return next((debian_tree() / "usr/lib/modules").iterdir()).name
