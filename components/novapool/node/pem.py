"""Keys, signing requests and certificates, with the `cryptography` that Nova depends on."""

from __future__ import annotations

import calendar
import ipaddress
import re

from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import rsa

_PEM = serialization.Encoding.PEM
_CERTIFICATE = re.compile(r"-----BEGIN CERTIFICATE-----[^-]+-----END CERTIFICATE-----")


def new_request(names: list[str], address: str) -> tuple[str, bytes]:
    """A new private key, and the request to sign it."""
    # RSA, because libvirt and QEMU ask for key encipherment, which some issuers deny to EC keys.
    key = rsa.generate_private_key(65537, 3072)
    alternatives: list[x509.GeneralName] = [x509.DNSName(name) for name in names]
    alternatives.append(x509.IPAddress(ipaddress.ip_address(address)))
    request = (
        x509.CertificateSigningRequestBuilder()
        .subject_name(x509.Name([x509.NameAttribute(x509.NameOID.COMMON_NAME, names[0][:64])]))
        .add_extension(x509.SubjectAlternativeName(alternatives), critical=False)
        .sign(key, hashes.SHA256())
    )
    plain = key.private_bytes(_PEM, serialization.PrivateFormat.PKCS8, serialization.NoEncryption())
    return plain.decode(), request.public_bytes(_PEM)


def certificates_in(*texts: str) -> list[str]:
    """Each certificate once, in order."""
    found = (f"{each}\n" for text in texts for each in _CERTIFICATE.findall(text))
    return list(dict.fromkeys(found))


def expiry(certificate: str) -> float:
    parsed = x509.load_pem_x509_certificate(certificate.encode())
    # Before cryptography 42 there is only the date without a zone.
    end = getattr(parsed, "not_valid_after_utc", None) or parsed.not_valid_after
    return float(calendar.timegm(end.utctimetuple()))
