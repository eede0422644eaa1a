"""Supplied certificates are replaced under a running guest."""

from lab.nodes import authority
from lab.nodes.addresses import NODES
from tests.nodes.certificates import wait_until_served
from tests.nodes.checks import migrate_over


def supply(site, signer, scratch):
    for node in NODES:
        authority.issue(signer, node, scratch / node)
        for file in (scratch / node).iterdir():
            site.on(node, f"printf %s '{file.read_text()}' >/etc/novapool/pki/{file.name}")
    for node in NODES:
        wait_until_served(site, node, "eth1", (scratch / node / "tls.crt").read_text())


def test_a_guest_from_before_a_renewal_migrates_after_it(site, tmp_path):
    site.deploy()
    # Of another CA, so that nothing that holds on to the old files can migrate.
    authority.create(tmp_path / "next-ca")

    with site.guest("node-1") as guest:
        before = site.live.pods(), site.on("node-1", "cat /run/novapool/libvirtd.owner")
        try:
            supply(site, tmp_path / "next-ca", tmp_path)

            migrate_over(site, guest, "node-2", "eth1")
        finally:
            supply(site, site.lab.directory / "ca", tmp_path)
        after = site.live.pods(), site.on("node-1", "cat /run/novapool/libvirtd.owner")
        assert after == before, "no pod and no libvirtd has restarted"
