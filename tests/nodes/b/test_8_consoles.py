"""VNC with TLS, and a CA of the console proxy's own."""

from xml.etree import ElementTree

import pytest

from lab.nodes import authority
from tests.nodes.certificates import admission, client_of, qemus_files
from tests.nodes.checks import LIBVIRT_TLS_PORT, migrate_over

pytestmark = pytest.mark.slow

VNC = {"vnc": {"enabled": True, "proxy_url": "https://console.example.net/vnc_auto.html"}}


def roll(site, **keys):
    site.deploy(**keys)
    done = site.novapool("rollout", site.fleet_file)
    assert done.returncode == 0, done.stdout + done.stderr


def console_port(site, guest):
    domain = site.run(guest.host, "libvirt", "virsh", "dumpxml", guest.domain)
    return ElementTree.fromstring(domain).find("devices/graphics").get("port")


def test_the_proxys_certificate_opens_a_console_and_not_libvirt(site, tmp_path):
    proxy = tmp_path / "proxy-ca"
    authority.create(proxy, "proxy-ca")
    site.deploy()
    site.live.kubectl("create", "configmap", "console-ca", f"--from-file={proxy / 'ca.crt'}")
    roll(site, defaults=VNC, libvirt={"vnc_tls": True, "vnc_ca_config_map": "console-ca"})
    client, qemu = client_of(proxy, tmp_path / "proxy"), qemus_files(site, "node-2", tmp_path)

    def console(client):
        return admission(site, guest.host, console_port(site, guest), client, trusting=qemu)

    with site.guest("node-1") as guest:
        assert [console(each) for each in (client, None, qemu)] == [
            "accepted",
            "refused",
            "refused",
        ]
        assert admission(site, "node-1", LIBVIRT_TLS_PORT, client) == "refused"

        migrate_over(site, guest, "node-2", "eth1")
        assert console(client) == "accepted"

    roll(site)
