"""What certificate a node holds, and which one its libvirtd shows."""

import ssl

from lab.nodes.addresses import address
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
