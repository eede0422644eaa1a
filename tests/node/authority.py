"""A CA for the tests, which can also sign badly."""

import datetime
import ipaddress

from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec
from cryptography.x509.oid import ExtendedKeyUsageOID

from novapool.node import layout
from novapool.resources.pods import new_authority

ADDRESS = "127.0.0.1"
PEM = serialization.Encoding.PEM
SERVER, CLIENT = ExtendedKeyUsageOID.SERVER_AUTH, ExtendedKeyUsageOID.CLIENT_AUTH


class Authority:
    def __init__(self, name="ca", parent=None, seconds=3600):
        self.key = ec.generate_private_key(ec.SECP256R1())
        self.name = x509.Name.from_rfc4514_string(f"CN={name}")
        constraints = x509.BasicConstraints(ca=True, path_length=None)
        self.pem = (parent or self).sign(self.name, self.key.public_key(), [constraints], seconds)

    def sign(self, subject, public_key, extensions, seconds=3600):
        now = datetime.datetime.now(datetime.UTC)
        draft = x509.CertificateBuilder(
            self.name,
            subject,
            public_key,
            x509.random_serial_number(),
            now - datetime.timedelta(days=1),
            now + datetime.timedelta(seconds=seconds),
        )
        for extension in extensions:
            draft = draft.add_extension(extension, isinstance(extension, x509.BasicConstraints))
        return draft.sign(self.key, hashes.SHA256()).public_bytes(PEM).decode()

    def files(self, address=ADDRESS, usages=(SERVER, CLIENT), seconds=3600, name="tls"):
        """What an operator supplies."""
        key = ec.generate_private_key(ec.SECP256R1())
        names = x509.SubjectAlternativeName([x509.IPAddress(ipaddress.ip_address(address))])
        subject = x509.Name.from_rfc4514_string("CN=node")
        extensions = [names, x509.ExtendedKeyUsage(usages)]
        plain = serialization.PrivateFormat.PKCS8, serialization.NoEncryption()
        return {
            "ca.crt": self.pem,
            f"{name}.crt": self.sign(subject, key.public_key(), extensions, seconds),
            f"{name}.key": key.private_bytes(PEM, *plain).decode(),
        }


def mount_guest_ca(box, files=None):
    files = files or new_authority()
    for name, text in files.items():
        box.write(f"{layout.GUEST_CA}/{name}", text.decode(), 0o600)
    return files


def install_certificate(box, files=None):
    """As the libvirt pod would, on a node whose migration address is ADDRESS."""
    files = files or Authority().files()
    box.write(layout.ADDRESS, ADDRESS)
    for name, source in (
        ("ca-cert", "ca.crt"),
        ("server-cert", "tls.crt"),
        ("server-key", "tls.key"),
    ):
        box.write(f"{layout.PKI}/{name}.pem", files[source])
