"""Certificates from cert-manager's real controllers, under a CA of the fleet's own."""

import base64

import pytest
from cryptography import x509

from lab.cluster.cert_manager import cert_manager_kinds, cert_manager_running
from lab.nodes.addresses import NODES, address
from tests.nodes.certificates import served, wait_until_served
from tests.nodes.checks import migrate_over
from tests.nodes.patience import eventually

pytestmark = pytest.mark.slow

ISSUED = "/run/novapool/issued"
POOLS = {"fast": {"match": {"network": "fast"}, "live_migration_interface": "eth2"}}
MOVED = {"pools": POOLS, "hosts": {"node-1": {"labels": {"network": "fast"}}}}


def deploy(site, **keys):
    site.declare(**keys)
    with site.edit() as fleet:
        fleet["libvirt"] = {"certificates": {"cert_manager": {}}}
    site.up()


def issued(site, node):
    return site.on(node, f"cat {ISSUED}/tls.crt")


def covers(certificate):
    extensions = x509.load_pem_x509_certificate(certificate.encode()).extensions
    names = extensions.get_extension_for_class(x509.SubjectAlternativeName).value
    return [str(name.value) for name in names]


@pytest.fixture(scope="module", autouse=True)
def cert_manager(site):
    site.deploy()
    with cert_manager_kinds(site.lab.directory), cert_manager_running(site.lab.directory):
        try:
            deploy(site, pools=POOLS)
            yield
        finally:
            site.deploy()
            for node in NODES:
                site.replace_pod(node, "libvirt")
                site.wait_until_enabled(node)


def test_each_node_has_its_own_certificate_and_none_has_the_cas_key(site):
    secret = site.live.named("secrets")["nodes-migration-ca"]["data"]
    key_line = base64.b64decode(secret["tls.key"]).decode().splitlines()[1]
    search = f"grep -rlF -e '{key_line}' /run/novapool /var/lib/kubelet/pods /etc/novapool || true"

    for node in NODES:
        wait_until_served(site, node, "eth1", issued(site, node))
        assert covers(issued(site, node)) == [node, address(node, "eth1")]
        assert site.on(node, f"cat {ISSUED}/ca.crt").encode() == base64.b64decode(secret["tls.crt"])
        assert site.on(node, search) == ""


def test_libvirt_starts_before_its_node_has_a_certificate(site):
    # Until the next `up` repairs this, the pods may ask for no certificate.
    site.live.kubectl("delete", "rolebinding", "nodes-nova-compute")
    # As after a reboot.
    site.on("node-2", f"rm {ISSUED}/* /run/novapool/pki/*")

    site.replace_pod("node-2", "libvirt")

    assert (
        "placeholder"
        in x509.load_pem_x509_certificate(
            served(site, "node-2", "eth1").encode()
        ).subject.rfc4514_string()
    )
    site.up()
    eventually(lambda: "tls.crt" in site.on("node-2", f"ls {ISSUED}"), "a certificate")
    wait_until_served(site, "node-2", "eth1", issued(site, "node-2"))
    site.wait_until_enabled("node-2")


def test_a_guest_migrates_after_a_renewal_and_after_a_move_to_another_interface(site):
    with site.guest("node-1") as guest:
        pods, first = site.live.pods(), issued(site, "node-1")

        site.on("node-1", f"rm {ISSUED}/issued.json")

        eventually(lambda: issued(site, "node-1") != first, "a renewal")
        wait_until_served(site, "node-1", "eth1", issued(site, "node-1"))
        migrate_over(site, guest, "node-2", "eth1")
        assert site.live.pods() == pods

        deploy(site, **MOVED)

        assert covers(served(site, "node-1", "eth2")) == ["node-1", address("node-1", "eth2")]
        migrate_over(site, guest, "node-1", "eth2")
        after = site.live.pods()
        assert after["node-1"]["libvirt"] == pods["node-1"]["libvirt"]
        assert after["node-2"] == pods["node-2"]
