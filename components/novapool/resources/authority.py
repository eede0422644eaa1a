"""Makes the CA for guests."""

import datetime

from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec

_CA_LIFETIME = datetime.timedelta(days=30 * 365)
# For nodes whose clocks are behind that of the machine that runs `up`.
_CA_BACKDATED = datetime.timedelta(days=365)


def new_authority() -> dict[str, bytes]:
    """The CA that signs QEMU's certificates."""
    key = ec.generate_private_key(ec.SECP256R1())
    name = x509.Name.from_rfc4514_string("CN=novapool CA for guests")
    now = datetime.datetime.now(datetime.UTC)
    usage = x509.KeyUsage(
        key_cert_sign=True,
        crl_sign=False,
        digital_signature=False,
        content_commitment=False,
        key_encipherment=False,
        data_encipherment=False,
        key_agreement=False,
        encipher_only=False,
        decipher_only=False,
    )
    serial = x509.random_serial_number()
    certificate = (
        x509.CertificateBuilder(
            name, name, key.public_key(), serial, now - _CA_BACKDATED, now + _CA_LIFETIME
        )
        .add_extension(x509.BasicConstraints(ca=True, path_length=1), critical=True)
        .add_extension(usage, critical=True)
        .add_extension(x509.SubjectKeyIdentifier.from_public_key(key.public_key()), critical=False)
        .sign(key, hashes.SHA256())
    )
    pem, plain = serialization.Encoding.PEM, serialization.NoEncryption()
    return {
        "ca.crt": certificate.public_bytes(pem),
        "ca.key": key.private_bytes(pem, serialization.PrivateFormat.PKCS8, plain),
    }
