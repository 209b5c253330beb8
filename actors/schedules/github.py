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
from barry.manifests.identity import BASE
from barry.manifests.reader import ManifestError
from barry.protocol.messages import Refusal
from barry.protocol.secrets import RevealSecrets

SECRET = "GITHUB_WEBHOOK_SECRET"


class _Installation(msgspec.Struct):
    id: int


class _Heading(msgspec.Struct):
    action: str | None = None
    installation: _Installation | None = None


class VerifiedDelivery(NamedTuple):
    identity: str | None
    """None for an event of no installation, such as a ping."""
    action: str | None
    payload: bytes


async def verify(router: Router, home: Home, body: bytes, signature: str) -> VerifiedDelivery | None:
    """Only the installation's id is read before the signature is checked, since that says whose secret applies."""
    payload, heading = body, _Heading()
    with suppress(ValueError, KeyError, RecursionError):
        payload = parse_qs(body.decode())["payload"][0].encode() if body.startswith(b"payload=") else body
        heading = msgspec.json.decode(payload, type=_Heading)
    installation = heading.installation.id if heading.installation else None
    for identity in await with_library(home, lambda library: _answering_for(library, installation)):
        if secret := (await router.call(RevealSecrets(identity, (SECRET,)))).values.get(SECRET):
            expected = f"sha256={hmac.new(secret.encode(errors='replace'), body, hashlib.sha256).hexdigest()}"
            if hmac.compare_digest(expected.encode(), signature.encode()):
                return VerifiedDelivery(identity if installation else None, heading.action, payload)
    return None


def _answering_for(library: Library, installation: int | None) -> list[str]:
    """One that names the installation itself comes before its heirs."""
    found, is_any_broken = [], False
    for name in (BASE, *(it.name for it in library.identities)):
        try:
            identity = library.identity(name)
        except ManifestError:
            is_any_broken = True
            continue
        if identity.github and installation in (None, identity.github.installation_id):
            found.append((len(identity.lineage), str(name)))
    if is_any_broken and not found:  # the sender is a stranger so far, and is told no more
        raise Refusal("an identity's file has a mistake, so the event can't be checked. `barry doctor` names it.")
    return [name for _, name in sorted(found)]
