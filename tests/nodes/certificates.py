"""What certificate a node holds, which one its libvirtd shows, and which ones it lets in."""

import ssl
import subprocess
import sys

from lab.nodes import authority
from lab.nodes.addresses import address
from tests.nodes import tls_client
from tests.nodes.checks import LIBVIRT_TLS_PORT
from tests.nodes.patience import eventually


def served(site, node, interface):
    connect = f"openssl s_client -connect {address(node, interface)}:{LIBVIRT_TLS_PORT}"
    return site.run(node, "libvirt", "sh", "-c", f"{connect} </dev/null 2>&1 | openssl x509")


def wait_until_served(site, node, interface, certificate):
    wanted = ssl.PEM_cert_to_DER_cert(certificate)
    eventually(
        lambda: ssl.PEM_cert_to_DER_cert(served(site, node, interface)) == wanted,
        f"libvirtd on {node} to load its certificate",
    )


def client_of(signer, folder):
    """A folder with a certificate of this CA, and its key."""
    authority.issue(signer, "node-2", folder)
    return folder


def qemus_files(site, node, folder):
    """A folder with the certificate and key that the node's QEMU has, and with their CA."""
    for ours, theirs in (
        ("tls.crt", "client-cert"),
        ("tls.key", "client-key"),
        ("ca.crt", "ca-cert"),
    ):
        (folder / ours).write_text(site.on(node, f"cat /run/novapool/qemu-pki/{theirs}.pem"))
    return folder


def admission(site, node, port, client=None, interface="eth1", trusting=None):
    """What a port of the node does with a client that has this folder's certificate, or none."""
    trusted = (trusting or site.lab.directory / "ca") / "ca.crt"
    own = [client / "tls.crt", client / "tls.key"] if client else []
    program = [*site.lab.hub.enter(), sys.executable, "-P", tls_client.__file__]
    arguments = [address(node, interface), str(port), trusted, *own]
    return subprocess.check_output([*program, *arguments], text=True).strip()
