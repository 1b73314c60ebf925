"""X.509 certificates, as PEM."""

from datetime import datetime, timedelta
from ipaddress import ip_address
from typing import NamedTuple

from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec
from cryptography.x509.oid import ExtendedKeyUsageOID

# Longer than any installation, so that nobody has to replace it.
AUTHORITY_LIFE = timedelta(days=36525)
SERVER_LIFE = timedelta(days=1)
LOOPBACK_LIFE = timedelta(days=30)
# A client's clock may be this far behind.
BACKDATING = timedelta(hours=12)
PEM = serialization.Encoding.PEM


class Pair(NamedTuple):
    certificate: bytes
    key: bytes


def new_authority(name: str, now: datetime) -> Pair:
    key = ec.generate_private_key(ec.SECP256R1())
    only_certificates = x509.KeyUsage(
        digital_signature=False,
        content_commitment=False,
        key_encipherment=False,
        data_encipherment=False,
        key_agreement=False,
        key_cert_sign=True,
        crl_sign=False,
        encipher_only=False,
        decipher_only=False,
    )
    subject = x509.Name([x509.NameAttribute(x509.NameOID.COMMON_NAME, name)])
    builder = (
        _builder(subject, subject, key, now, AUTHORITY_LIFE)
        .add_extension(x509.BasicConstraints(ca=True, path_length=0), critical=True)
        .add_extension(only_certificates, critical=True)
        .add_extension(x509.SubjectKeyIdentifier.from_public_key(key.public_key()), critical=False)
    )
    return _pair(builder.sign(key, hashes.SHA256()), key)


def new_server_certificate(authority: Pair, host: str, now: datetime) -> Pair:
    issuer = x509.load_pem_x509_certificate(authority.certificate)
    signer = serialization.load_pem_private_key(authority.key, password=None)
    if not isinstance(signer, ec.EllipticCurvePrivateKey) or signer.public_key() != issuer.public_key():
        raise ValueError("the CA's key is not the elliptic-curve key of its certificate")
    key = ec.generate_private_key(ec.SECP256R1())
    # A Service's name can be too long for a subject. Without a subject, the alternative name must be critical.
    builder = (
        _builder(issuer.subject, x509.Name([]), key, now, SERVER_LIFE)
        .add_extension(x509.SubjectAlternativeName([_name_of(host)]), critical=True)
        .add_extension(x509.ExtendedKeyUsage([ExtendedKeyUsageOID.SERVER_AUTH]), critical=False)
        .add_extension(x509.AuthorityKeyIdentifier.from_issuer_public_key(signer.public_key()), critical=False)
    )
    return _pair(builder.sign(signer, hashes.SHA256()), key)


def new_loopback_certificate(now: datetime) -> Pair:
    """Engines refuse a mirror over plain HTTP, so a runner fronts it on 127.0.0.1. Only that runner trusts this."""
    key = ec.generate_private_key(ec.SECP256R1())
    name = x509.Name([x509.NameAttribute(x509.NameOID.COMMON_NAME, "Terrace runner")])
    addresses = x509.SubjectAlternativeName([x509.IPAddress(ip_address("127.0.0.1"))])
    builder = _builder(name, name, key, now, LOOPBACK_LIFE).add_extension(addresses, critical=False)
    return _pair(builder.sign(key, hashes.SHA256()), key)


def only_certificates_of(pem: bytes) -> str:
    """Leaves out whatever else the text holds, such as a key."""
    return b"".join(item.public_bytes(PEM) for item in x509.load_pem_x509_certificates(pem)).decode()


def _name_of(host: str) -> x509.GeneralName:
    try:
        return x509.IPAddress(ip_address(host))
    except ValueError:
        return x509.DNSName(host)


def _builder(
    issuer: x509.Name, subject: x509.Name, key: ec.EllipticCurvePrivateKey, now: datetime, life: timedelta
) -> x509.CertificateBuilder:
    serial = x509.random_serial_number()
    return x509.CertificateBuilder(issuer, subject, key.public_key(), serial, now - BACKDATING, now + life)


def _pair(certificate: x509.Certificate, key: ec.EllipticCurvePrivateKey) -> Pair:
    private = key.private_bytes(PEM, serialization.PrivateFormat.PKCS8, serialization.NoEncryption())
    return Pair(certificate.public_bytes(PEM), private)
