"""The lab's certificate authority for libvirt and QEMU. Its key never reaches a node."""

import datetime
import ipaddress
from pathlib import Path

from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec
from cryptography.x509.oid import ExtendedKeyUsageOID

from lab.nodes.addresses import NETWORKS, address

_PEM = serialization.Encoding.PEM
_ROLES = [ExtendedKeyUsageOID.SERVER_AUTH, ExtendedKeyUsageOID.CLIENT_AUTH]


def create(directory: Path, name: str = "lab-ca") -> None:
    """Write ca.crt and ca.key."""
    key = ec.generate_private_key(ec.SECP256R1())
    certificate = _draft(name, _name(name), key, authority=True).sign(key, hashes.SHA256())
    _write(directory, "ca", certificate, key)


def issue(directory: Path, node: str, target: Path) -> None:
    """Write ca.crt, tls.crt and tls.key for all of a node's addresses."""
    issuer = (directory / "ca.crt").read_bytes()
    signer = serialization.load_pem_private_key((directory / "ca.key").read_bytes(), None)
    assert isinstance(signer, ec.EllipticCurvePrivateKey)
    key = ec.generate_private_key(ec.SECP256R1())
    addresses = [x509.IPAddress(ipaddress.ip_address(address(node, each))) for each in NETWORKS]
    certificate = (
        _draft(node, x509.load_pem_x509_certificate(issuer).subject, key, authority=False)
        .add_extension(x509.SubjectAlternativeName([x509.DNSName(node), *addresses]), False)
        .add_extension(x509.ExtendedKeyUsage(_ROLES), False)
        .sign(signer, hashes.SHA256())
    )
    _write(target, "tls", certificate, key)
    (target / "ca.crt").write_bytes(issuer)


def _name(text: str) -> x509.Name:
    return x509.Name([x509.NameAttribute(x509.NameOID.COMMON_NAME, text)])


def _draft(
    subject: str, issuer: x509.Name, key: ec.EllipticCurvePrivateKey, *, authority: bool
) -> x509.CertificateBuilder:
    now = datetime.datetime.now(datetime.UTC)
    return (
        x509.CertificateBuilder()
        .subject_name(_name(subject))
        .issuer_name(issuer)
        .public_key(key.public_key())
        .serial_number(x509.random_serial_number())
        .not_valid_before(now - datetime.timedelta(days=1))
        .not_valid_after(now + datetime.timedelta(days=365))
        .add_extension(x509.BasicConstraints(ca=authority, path_length=None), True)
    )


def _write(
    directory: Path, stem: str, certificate: x509.Certificate, key: ec.EllipticCurvePrivateKey
) -> None:
    directory.mkdir(parents=True, exist_ok=True)
    (directory / f"{stem}.crt").write_bytes(certificate.public_bytes(_PEM))
    private = key.private_bytes(
        _PEM, serialization.PrivateFormat.PKCS8, serialization.NoEncryption()
    )
    (directory / f"{stem}.key").touch(0o600)
    (directory / f"{stem}.key").write_bytes(private)
