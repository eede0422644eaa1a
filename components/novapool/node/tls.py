"""A node's TLS identity, for either end of a connection."""

from __future__ import annotations

import contextlib
import ssl
from dataclasses import dataclass
from pathlib import Path

from . import layout
from .pod import Pod

# ssl.VERIFY_X509_PARTIAL_CHAIN from Python 3.10 on. libvirt trusts an intermediate CA by itself.
_PARTIAL_CHAIN = 0x80000


@dataclass(frozen=True)
class Identity:
    authorities: Path
    certificate: Path
    key: Path

    @classmethod
    def installed(cls, pod: Pod, place: str = layout.PKI) -> Identity:
        """By default the node's, which libvirtd and ssh use."""
        folder = pod.path(place)
        return cls(folder / "ca-cert.pem", folder / "server-cert.pem", folder / "server-key.pem")

    def context(self, *, server: bool) -> ssl.SSLContext:
        """From the files as they are now. The other end needs a certificate of the same CA."""
        context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER if server else ssl.PROTOCOL_TLS_CLIENT)
        context.minimum_version = ssl.TLSVersion.TLSv1_2
        context.verify_mode = ssl.CERT_REQUIRED
        context.verify_flags |= _PARTIAL_CHAIN
        context.load_verify_locations(self.authorities)
        context.load_cert_chain(self.certificate, self.key, password="")
        return context

    def fault(self, name: str) -> str | None:
        """Why a peer that dials this name or address would refuse, or be refused by, this node.

        A handshake with itself, in memory, checks the dates, the chain, the key and both usages.
        """
        up, down = ssl.MemoryBIO(), ssl.MemoryBIO()
        try:
            client = self.context(server=False).wrap_bio(down, up, server_hostname=name)
            server = self.context(server=True).wrap_bio(up, down, server_side=True)
            for end in (client, server) * 2:
                with contextlib.suppress(ssl.SSLWantReadError):
                    end.do_handshake()
            client.do_handshake()
            server.do_handshake()
        except ssl.SSLCertVerificationError as error:
            return error.verify_message.rstrip(".")
        except ssl.SSLError as error:
            return (error.reason or "unreadable PEM file").lower().replace("_", " ")
        except FileNotFoundError:
            return "its files are missing"
        return None
