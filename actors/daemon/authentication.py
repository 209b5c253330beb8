"""Turns a credential into the sender that holds it. A caller's network address never earns trust."""

import os
import socket
import struct
import sys
from contextlib import suppress

import psutil

from barry.actors.runtime.router import Router
from barry.home import SESSION_TOKEN, Home, NoSecret
from barry.protocol.messages import OWNER, Event, Refusal, Sender
from barry.protocol.secrets import FindToken, Revoked
from barry.protocol.sessions import FindTokenHolder
from barry.secrets import tokens

# The level and option at which each kernel gives the peer's pid, as the first int of the answer.
_PEER_PID = (0, 2, 4) if sys.platform == "darwin" else (socket.SOL_SOCKET, socket.SO_PEERCRED, 12)


def _is_instance_secret(home: Home, credential: str) -> bool:
    """The secret is read each time, so that a rotation counts from the next request."""
    try:
        return tokens.matches(credential, tokens.token_hash(home.secret()))
    except NoSecret:
        return False


async def identify(router: Router, home: Home, credential: str) -> Sender:
    if _is_instance_secret(home, credential):
        return OWNER
    if credential and (session := await router.call(FindTokenHolder(credential))):
        return Sender("session", session)
    if credential and (holder := await router.call(FindToken(credential))):
        return holder
    raise Refusal("its credential is not valid, or its session has ended")


class Authenticator:
    """Authenticates the bus's clients. It subscribes to revocations, since a connection can outlive its credential."""

    def __init__(self, router: Router, home: Home) -> None:
        self._router, self._home = router, home
        self._valid_credentials: dict[str, set[str]] = {}
        """The valid credentials of each holder. A resumed session is the same holder with a new credential."""
        self._revocations = 0
        self._secret_file = os.fspath(home.secret_file)
        self._last_owner_check: tuple[object, ...] = ()
        """The credential that last matched the secret, and the state of its file then."""

    async def authenticate(self, credential: str, peer: socket.socket) -> Sender:
        revocations_seen = None
        while revocations_seen != self._revocations:  # repeat, in case the credential was revoked during the look-up
            revocations_seen = self._revocations
            sender = await identify(self._router, self._home, credential)
        if sender == OWNER and runs_in_a_session(peer, self._home):
            raise Refusal("the instance secret is not accepted from inside a session")
        if sender != OWNER:
            self._valid_credentials.setdefault(sender.id, set()).add(credential)
        return sender

    def is_still_valid(self, credential: str, sender: Sender) -> bool:
        """Called for each request, so the secret's file is read again only if it has changed."""
        if sender != OWNER:
            return credential in self._valid_credentials.get(sender.id, ())
        try:
            file = os.stat(self._secret_file)
        except OSError:
            return False
        check = (credential, file.st_ino, file.st_ctime_ns, file.st_size)
        if check != self._last_owner_check and not _is_instance_secret(self._home, credential):
            return False
        self._last_owner_check = check
        return True

    def notify(self, event: Event) -> None:
        if isinstance(event, Revoked):
            self._valid_credentials.pop(event.holder, None)
            self._revocations += 1


def runs_in_a_session(peer: socket.socket, home: Home) -> bool:
    """A process can drop the token from its own environment, but not from its ancestors'."""
    with suppress(psutil.NoSuchProcess):
        process: psutil.Process | None = psutil.Process(struct.unpack_from("i", peer.getsockopt(*_PEER_PID))[0])
        while process:
            with suppress(psutil.AccessDenied):
                environment = process.environ()
                its_home = environment.get("BARRY_HOME") if environment.get(SESSION_TOKEN) else None
                if its_home is not None and os.path.realpath(its_home) == os.path.realpath(home.root):
                    return True
            process = process.parent()
    return False
