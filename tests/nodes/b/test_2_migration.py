"""Live migration, and who may talk to libvirtd."""

from lab.nodes import authority
from tests.nodes.certificates import admission
from tests.nodes.checks import LIBVIRT_TLS_PORT, migrate_over


def test_a_guest_migrates_both_ways_over_the_chosen_interface_under_tls(site):
    site.deploy()

    with site.guest("node-1") as guest:
        for host in ("node-2", "node-1"):
            streams = migrate_over(site, guest, host, "eth1")
            assert len(streams) == 2, "one for the memory and one for the disk"


def test_libvirtd_lets_in_only_clients_with_a_certificate_of_its_ca(site, tmp_path):
    site.deploy()
    ours, theirs = site.lab.directory / "ca", tmp_path / "another-ca"
    authority.create(theirs)

    assert admission(site, "node-1", LIBVIRT_TLS_PORT, ours) == "accepted"
    assert admission(site, "node-1", LIBVIRT_TLS_PORT) == "refused"
    assert admission(site, "node-1", LIBVIRT_TLS_PORT, theirs) == "refused"
    assert admission(site, "node-1", 16509) == "closed"
