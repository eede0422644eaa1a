"""A TLS client for a node's libvirtd or a guest's console. It prints whether it was let in.

Arguments: the address, the port, the CA to trust, and optionally a certificate and its key.
"""

import socket
import ssl
import sys

_VNC_PORTS = range(5900, 6000)
# What a server sends and what the client answers, to choose VeNCrypt 0.2 and X509None.
_VENCRYPT = (
    (b"RFB 003.008\n", b"RFB 003.008\n"),
    (b"\1\x13", b"\x13"),
    (b"\0\2", b"\0\2"),
    (b"\0\1\0\0\1\4", b"\0\0\1\4"),
    (b"\1", b""),
)


def _try(host, port, authority, *own):
    context = ssl.create_default_context(cafile=authority)
    if own:
        context.load_cert_chain(*own)
    try:
        plain = socket.create_connection((host, int(port)), timeout=120)
    except ConnectionRefusedError:
        return "closed"
    console = int(port) in _VNC_PORTS
    for expected, answer in _VENCRYPT if console else ():
        assert b"".join(plain.recv(1) for _ in expected) == expected
        plain.sendall(answer)
    # What each sends once it has checked the client's certificate.
    welcome = b"\0\0\0\0" if console else b"\1"
    try:
        with context.wrap_socket(plain, server_hostname=host) as secured:
            return "accepted" if secured.recv(len(welcome)) == welcome else "refused"
    except ssl.SSLCertVerificationError:
        raise
    except (ssl.SSLError, ConnectionError):
        return "refused"


if __name__ == "__main__":
    print(_try(*sys.argv[1:]))
