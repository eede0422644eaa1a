"""What certificate a node holds, which one its libvirtd shows, and which ones it lets in."""

import ssl
import subprocess
import sys

from lab.nodes import authority
from lab.nodes.addresses import address
from tests.nodes import tls_client
from tests.nodes.checks import LIBVIRT_TLS_PORT
from tests.nodes.patience import eventually


def on_node(site, node, *command):
    return site.run(node, "libvirt", "nsenter", "--target=1", "--mount", *command)


def served(site, node, interface):
    connect = f"openssl s_client -connect {address(node, interface)}:{LIBVIRT_TLS_PORT}"
    return site.run(node, "libvirt", "sh", "-c", f"{connect} </dev/null 2>&1 | openssl x509")


def wait_until_served(site, node, interface, certificate):
    wanted = ssl.PEM_cert_to_DER_cert(certificate)
    eventually(
        lambda: ssl.PEM_cert_to_DER_cert(served(site, node, interface)) == wanted,
        f"libvirtd on {node} to load its certificate",
    )


def admission(site, node, port, signer=None):
    """What a port of the node does with a client whose certificate is of this CA, or has none."""
    arguments = [address(node, "eth1"), str(port), site.lab.directory / "ca/ca.crt"]
    if signer:
        own = site.lab.directory / "client"
        authority.issue(signer, "node-2", own)
        arguments += [own / "tls.crt", own / "tls.key"]
    client = [*site.lab.hub.enter(), sys.executable, "-P", tls_client.__file__]
    return subprocess.check_output([*client, *arguments], text=True).strip()
