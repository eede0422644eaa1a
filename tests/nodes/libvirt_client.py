"""A TLS client for a node's libvirtd, to run in the hub. It prints whether it was let in.

Arguments: the address, the port, the CA to trust, and optionally a certificate and its key.
"""

import socket
import ssl
import sys


def _try(host, port, authority, *own):
    context = ssl.create_default_context(cafile=authority)
    if own:
        context.load_cert_chain(*own)
    try:
        plain = socket.create_connection((host, int(port)), timeout=120)
    except ConnectionRefusedError:
        return "closed"
    try:
        with context.wrap_socket(plain, server_hostname=host) as secured:
            # libvirtd sends this byte once it has checked the client's certificate.
            return "accepted" if secured.recv(1) == b"\1" else "refused"
    except ssl.SSLCertVerificationError:
        raise
    except (ssl.SSLError, ConnectionError):
        return "refused"


if __name__ == "__main__":
    print(_try(*sys.argv[1:]))
