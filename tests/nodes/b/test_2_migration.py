"""Live migration, and who may talk to libvirtd."""

import subprocess
import sys

from lab.nodes import authority
from lab.nodes.addresses import address
from tests.nodes import libvirt_client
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

    def answer(signer=None, port=LIBVIRT_TLS_PORT):
        arguments = [address("node-1", "eth1"), str(port), ours / "ca.crt"]
        if signer:
            authority.issue(signer, "node-2", tmp_path)
            arguments += [tmp_path / "tls.crt", tmp_path / "tls.key"]
        client = [*site.lab.hub.enter(), sys.executable, "-P", libvirt_client.__file__]
        return subprocess.check_output([*client, *arguments], text=True).strip()

    assert answer(ours) == "accepted"
    assert answer() == "refused"
    assert answer(theirs) == "refused"
    assert answer(port=16509) == "closed"
