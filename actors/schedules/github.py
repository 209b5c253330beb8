"""Finds out whom a GitHub delivery is for, and whether GitHub really sent it."""

import hashlib
import hmac
from contextlib import suppress
from typing import NamedTuple
from urllib.parse import parse_qs

import msgspec

from barry.actors.base import with_library
from barry.actors.runtime.router import Router
from barry.catalog.library import Library
from barry.home import Home
from barry.manifests.reader import ManifestError
from barry.protocol.messages import Refusal
from barry.protocol.secrets import RevealSecrets

SECRET = "GITHUB_WEBHOOK_SECRET"


class _Installation(msgspec.Struct):
    id: int


class _Envelope(msgspec.Struct):
    action: str | None = None
    installation: _Installation | None = None


class VerifiedDelivery(NamedTuple):
    identity: str | None
    """None for an event of no installation, such as a ping."""
    action: str | None
    payload: bytes


async def verify(router: Router, home: Home, body: bytes, signature: str) -> VerifiedDelivery | None:
    """Only the installation's id is used before the signature is checked, since it decides whose secret applies."""
    payload, envelope = body, _Envelope()
    with suppress(ValueError, KeyError, RecursionError):
        payload = parse_qs(body.decode())["payload"][0].encode() if body.startswith(b"payload=") else body
        envelope = msgspec.json.decode(payload, type=_Envelope)
    installation = envelope.installation.id if envelope.installation else None
    for identity in await with_library(home, lambda library: _identities_for(library, installation)):
        if secret := (await router.call(RevealSecrets(identity, (SECRET,)))).values.get(SECRET):
            expected = f"sha256={hmac.new(secret.encode(errors='replace'), body, hashlib.sha256).hexdigest()}"
            if hmac.compare_digest(expected.encode(), signature.encode()):
                return VerifiedDelivery(identity if installation else None, envelope.action, payload)
    return None


def _identities_for(library: Library, installation: int | None) -> list[str]:
    """An identity that names the installation itself comes before those that inherit it."""
    candidates, is_any_broken = [], False
    for name in library.identity_names:
        try:
            identity = library.identity(name)
        except ManifestError:
            is_any_broken = True
            continue
        if identity.github and installation in (None, identity.github.installation_id):
            candidates.append((len(identity.ancestors), str(name)))
    if is_any_broken and not candidates:  # the sender is not authenticated yet, so it gets no details
        raise Refusal("an identity's file has a mistake, so the event can't be checked. `barry doctor` names it.")
    return [name for _, name in sorted(candidates)]
