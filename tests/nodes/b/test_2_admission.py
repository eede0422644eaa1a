"""Who may talk to libvirtd."""

from lab.nodes import authority
from tests.nodes.certificates import admission, client_of, qemus_files
from tests.nodes.checks import LIBVIRT_TLS_PORT


def test_libvirtd_lets_in_only_clients_with_a_certificate_of_its_ca(site, tmp_path):
    site.deploy()
    ours, theirs = site.lab.directory / "ca", tmp_path / "another-ca"
    authority.create(theirs)
    node = client_of(ours, tmp_path / "node")

    assert admission(site, "node-1", LIBVIRT_TLS_PORT, node) == "accepted"
    assert admission(site, "node-1", LIBVIRT_TLS_PORT) == "refused"
    for other in (client_of(theirs, tmp_path / "other"), qemus_files(site, "node-2", tmp_path)):
        assert admission(site, "node-1", LIBVIRT_TLS_PORT, other) == "refused"
    assert admission(site, "node-1", 16509) == "closed"
    assert admission(site, "node-1", LIBVIRT_TLS_PORT, node, "eth0") == "closed"
