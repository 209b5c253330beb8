"""The linked workers, and the certificate that they pin. Both are beside the vault, where no restore revives one."""

import ssl
from datetime import UTC, datetime, timedelta
from urllib.parse import urlsplit

import msgspec

from barry.home import Home, write_atomically
from protocol.messages import Refusal

Endpoint = tuple[str, int]


class Linked(msgspec.Struct):
    token_hash: str
    time: float
    listen: Endpoint


def read_links(home: Home) -> dict[str, Linked]:
    try:
        return msgspec.json.decode(home.links.read_bytes(), type=dict[str, Linked])
    except FileNotFoundError:
        return {}
    except msgspec.DecodeError:
        raise Refusal(f"{home.links} is damaged. Delete it, and link your workers again.") from None


def save_links(home: Home, links: dict[str, Linked]) -> None:
    try:
        write_atomically(home.links, msgspec.json.encode(links))
    except OSError as error:
        raise Refusal(f"{home.links} can't be written: {error.strerror}.") from None


def endpoint_of(text: str) -> Endpoint:
    """Its port is 0 if it has none."""
    try:
        parts = urlsplit(f"//{text}")
        if parts.hostname and parts.netloc == text and "@" not in text:
            return parts.hostname.encode("idna").decode(), parts.port or 0
    except ValueError:
        pass
    raise Refusal(f"`{text[:200]}` is not HOST or HOST:PORT. An IPv6 address goes in brackets.")


def spelled(endpoint: Endpoint) -> str:
    host, port = endpoint
    return f"[{host}]:{port}" if ":" in host else f"{host}:{port}"


def certificate_of(home: Home) -> bytes:
    """As DER. It is made on first use."""
    if not home.certificate.exists():
        write_atomically(home.certificate, _new_certificate())
    text = home.certificate.read_text()
    return ssl.PEM_cert_to_DER_cert(text[text.index(ssl.PEM_HEADER) :])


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
