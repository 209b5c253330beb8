"""A certificate authority for one session, which can vouch only for the hosts whose TLS the proxy opens."""

import ipaddress
from collections.abc import Iterable
from datetime import UTC, datetime, timedelta

from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec
from cryptography.x509.oid import ExtendedKeyUsageOID, NameOID

from barry.policy.hosts import Host, parse_rule
from barry.protocol.keeper import Authority

_LIFETIME = timedelta(days=365)
_ALL_ADDRESSES = [x509.IPAddress(ipaddress.ip_network(it)) for it in ("0.0.0.0/0", "::/0")]


def make_authority(session: str, hosts: Iterable[str] | None) -> Authority:
    """`hosts` are written as in a network rule. None stands for every host, which a rehearsal needs."""
    covered = [key for host in hosts or () for key in parse_rule(host)[0]]
    names = {key.removeprefix("*.") for key in covered if isinstance(key, str)}
    networks = {key for key in covered if not isinstance(key, str)}
    names |= {"localhost"} if any(network.is_loopback for network in networks) else set()
    # A kind of name that a constraint doesn't mention is unconstrained.
    permitted = [*map(x509.DNSName, sorted(names) or ["invalid"]), *map(x509.IPAddress, networks)]
    key, subject = ec.generate_private_key(ec.SECP256R1()), _named(f"Barry session {session[:8]}")
    builder = (
        _builder(subject, subject, key, key)
        .add_extension(x509.BasicConstraints(ca=True, path_length=0), critical=True)
        .add_extension(x509.KeyUsage(False, False, False, False, False, True, True, False, False), critical=True)
    )
    if hosts is not None:
        builder = builder.add_extension(
            x509.NameConstraints(permitted, None if networks else _ALL_ADDRESSES), critical=True
        )
    certificate = builder.sign(key, hashes.SHA256())
    return Authority(_as_pem(key), certificate.public_bytes(serialization.Encoding.PEM))


def issue(authority: Authority, host: Host) -> bytes:
    """A new key and its certificate for one host, as PEM."""
    signer = serialization.load_pem_private_key(authority.key, None)
    assert isinstance(signer, ec.EllipticCurvePrivateKey)
    key, issuer = ec.generate_private_key(ec.SECP256R1()), x509.load_pem_x509_certificate(authority.certificate).subject
    name = x509.DNSName(host.name) if host.name else x509.IPAddress(host.addresses[0])
    certificate = (
        _builder(_named("Barry's proxy"), issuer, key, signer)
        .add_extension(x509.BasicConstraints(ca=False, path_length=None), critical=True)
        .add_extension(x509.KeyUsage(True, False, False, False, False, False, False, False, False), critical=True)
        .add_extension(x509.ExtendedKeyUsage([ExtendedKeyUsageOID.SERVER_AUTH]), critical=False)
        .add_extension(x509.SubjectAlternativeName([name]), critical=False)
        .sign(signer, hashes.SHA256())
    )
    return _as_pem(key) + certificate.public_bytes(serialization.Encoding.PEM)


def _builder(
    subject: x509.Name, issuer: x509.Name, key: ec.EllipticCurvePrivateKey, signer: ec.EllipticCurvePrivateKey
) -> x509.CertificateBuilder:
    now = datetime.now(UTC)
    return (
        x509.CertificateBuilder(issuer, subject, key.public_key(), x509.random_serial_number())
        .not_valid_before(now - timedelta(days=1))
        .not_valid_after(now + _LIFETIME)
        .add_extension(x509.SubjectKeyIdentifier.from_public_key(key.public_key()), critical=False)
        .add_extension(x509.AuthorityKeyIdentifier.from_issuer_public_key(signer.public_key()), critical=False)
    )


def _named(name: str) -> x509.Name:
    return x509.Name(
        [x509.NameAttribute(NameOID.ORGANIZATION_NAME, "Barry"), x509.NameAttribute(NameOID.COMMON_NAME, name)]
    )


def _as_pem(key: ec.EllipticCurvePrivateKey) -> bytes:
    return key.private_bytes(
        serialization.Encoding.PEM, serialization.PrivateFormat.PKCS8, serialization.NoEncryption()
    )
