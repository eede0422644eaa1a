"""Nova's own driver gives a resize up, while the guest runs, when the pod's ssh refuses it."""

import shlex

import pytest

from lab.tools.python import openstack_python, zed_python
from novapool.node import layout
from tests.node import conftest, test_ssh
from tests.node.authority import ADDRESS
from tests.node.guests import GUEST, install_libvirt
from tests.node.test_ssh import BACKENDS, CA, dial, node

box, peer = conftest.box, test_ssh.peer

RESIZE = f"""
import sys
from unittest import mock
import nova.conf
from nova import exception, objects
objects.register_all()
from nova.virt.libvirt import driver
from nova.virt.libvirt.volume import remotefs

nova.conf.CONF([])
nova.conf.CONF.set_override("images_type", sys.argv[1], "libvirt")
kind, own = driver.LibvirtDriver, mock.MagicMock(_remotefs=remotefs.RemoteFilesystem())
own._is_path_shared_with = kind._is_path_shared_with.__get__(own)
flavor = mock.Mock(root_gb=1, ephemeral_gb=0)
guest = mock.Mock(uuid="{GUEST}", flavor=flavor)
try:
    kind.migrate_disk_and_power_off(own, None, guest, "{ADDRESS}", flavor, None)
except exception.InstanceFaultRollback as refusal:
    sys.exit(f"rolled back; powered off: {{own.power_off.called}} {{refusal.inner_exception}}")
"""


@pytest.mark.parametrize(
    ("python", "images_type", "source", "destination"),
    [
        (openstack_python, "qcow2", "qcow2", "ceph"),
        (openstack_python, "rbd", "ceph", "qcow2"),
        (zed_python, "rbd", "ceph", "other pool"),
    ],
)
def test_the_guest_runs_on(box, peer, python, images_type, source, destination):
    install_libvirt(box, source)
    path = f"PATH={box.path(layout.HOST_TOOLS)}:{box.environment['PATH']}"
    resize = shlex.join(["env", path, str(python()), "-c", RESIZE, images_type])
    hosts = node(box, CA.files(), BACKENDS[source]), node(peer, CA.files(), BACKENDS[destination])
    printed = dial(*hosts, resize)
    assert "rolled back; powered off: False" in printed
    assert "so it would lose them" in printed
