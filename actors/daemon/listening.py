"""Parses and listens on addresses that other machines can reach, and makes the TLS certificates for them."""

import socket
import ssl
from datetime import UTC, datetime, timedelta
from pathlib import Path
from urllib.parse import urlsplit

import idna

from barry.home import write_atomically
from barry.protocol.messages import Refusal

Endpoint = tuple[str, int]


def parse_endpoint(text: str) -> Endpoint:
    """Parses HOST or HOST:PORT. The port is 0 if the text has none."""
    if text.isdecimal() and int(text[:9]):  # the resolver would read it as an address
        raise Refusal(f"`{text[:200]}` is only a port. Write HOST:PORT.")
    try:
        parts = urlsplit(f"//{text}")
        if parts.hostname and parts.netloc == text and "@" not in text:
            host = parts.hostname if parts.hostname.isascii() else idna.encode(parts.hostname, uts46=True).decode()
            return host.encode("idna").decode(), parts.port or 0
    except ValueError:
        pass
    raise Refusal(f"`{text[:200]}` is not HOST or HOST:PORT. An IPv6 address goes in brackets.")


def format_endpoint(endpoint: Endpoint) -> str:
    host, port = endpoint
    return f"[{host}]:{port}" if ":" in host else f"{host}:{port}"


def listen_on(endpoint: Endpoint) -> socket.socket:
    try:
        return socket.create_server(endpoint, family=socket.AF_INET6 if ":" in endpoint[0] else socket.AF_INET)
    except OSError as error:
        raise Refusal(f"Barry can't listen on {format_endpoint(endpoint)}: {error.strerror}.") from None


def load_certificate(path: Path) -> bytes:
    """Returns the certificate as DER. A missing file is created, with a new key and a self-signed certificate."""
    if not path.exists():
        write_atomically(path, _new_certificate())
    text = path.read_text()
    return ssl.PEM_cert_to_DER_cert(text[text.index(ssl.PEM_HEADER) : text.index(ssl.PEM_FOOTER)] + ssl.PEM_FOOTER)


def _new_certificate() -> bytes:
    from cryptography import x509
    from cryptography.hazmat.primitives import hashes
    from cryptography.hazmat.primitives.asymmetric import ec
    from cryptography.hazmat.primitives.serialization import Encoding, NoEncryption, PrivateFormat

    key, now = ec.generate_private_key(ec.SECP256R1()), datetime.now(UTC)
    name = x509.Name([x509.NameAttribute(x509.NameOID.COMMON_NAME, "barry")])
    builder = x509.CertificateBuilder(name, name, key.public_key(), x509.random_serial_number())
    certificate = builder.not_valid_before(now).not_valid_after(now + timedelta(days=36500)).sign(key, hashes.SHA256())
    return key.private_bytes(Encoding.PEM, PrivateFormat.PKCS8, NoEncryption()) + certificate.public_bytes(Encoding.PEM)
