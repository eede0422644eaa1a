"""nova-compute tells libvirt its address, and waits until libvirtd listens there."""

import pytest

from novapool.node import layout
from novapool.render import render_pool
from tests.node.sandbox import wait_until
from tests.render.fleets import SMALL, plan_of


@pytest.fixture(autouse=True)
def _install(box):
    box.install(render_pool(plan_of(SMALL), "default"))
    box.keep_steps("announce", "hypervisor")
    box.write("/dev/kvm")
    box.listen(layout.LIBVIRT_SOCKET)


@pytest.mark.parametrize("address", ["192.0.2.1", "2001:db8::7"])
def test_nova_announces_first_and_then_waits(box, address):
    box.write(layout.ADDRESS, address)
    box.libvirtd_listens("127.0.0.1")
    nova = box.start(box.phase("start", patience=0.1), log="/log")
    wait_until(lambda: f"does not listen on the migration address {address}" in box.read("/log"))
    assert box.read(layout.ANNOUNCED_ADDRESS) == address
    box.libvirtd_listens(address)
    assert nova.wait() == 0


@pytest.mark.parametrize(
    ("address", "port", "ready"),
    [("0.0.0.0", 16514, True), ("::", 16509, True), ("0.0.0.0", 22, False)],
)
def test_a_libvirtd_on_every_address_will_do(box, address, port, ready):
    box.write(layout.ADDRESS, "192.0.2.1")
    box.libvirtd_listens(address, port)
    assert (box.run(box.phase("ready")).returncode == 0) == ready
