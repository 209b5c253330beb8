"""Who a bus client is. No address earns trust: only a credential does."""

import os
import socket
import struct
import sys
from contextlib import suppress

import psutil

from actors.runtime.router import Router
from barry import tokens
from barry.home import SESSION_TOKEN, Home
from protocol.messages import OWNER, Refusal, Sender
from protocol.sessions import FindTokenHolder

# The level and option at which each kernel gives the peer's pid, as the first int of the answer.
_PEER_PID = (0, 2, 4) if sys.platform == "darwin" else (socket.SOL_SOCKET, socket.SO_PEERCRED, 12)


class Authority:
    def __init__(self, router: Router, home: Home) -> None:
        self._router, self._home = router, home

    async def authenticate(self, credential: str, peer: socket.socket) -> Sender:
        if tokens.matches(credential, tokens.token_hash(self._home.secret())):
            if self._runs_in_a_session(struct.unpack_from("i", peer.getsockopt(*_PEER_PID))[0]):
                raise Refusal("the instance secret is not accepted from inside a session")
            return OWNER
        if session := await self._router.call(FindTokenHolder(credential)):
            return Sender("session", session)
        raise Refusal("its credential is not valid, or its session has ended")

    def _runs_in_a_session(self, pid: int) -> bool:
        """A process can drop the token from its own environment, but not from its ancestors'."""
        with suppress(psutil.NoSuchProcess):
            process: psutil.Process | None = psutil.Process(pid)
            while process:
                with suppress(psutil.AccessDenied):
                    started_with = process.environ()
                    if started_with.get(SESSION_TOKEN) and self._is_this_home(started_with.get("BARRY_HOME")):
                        return True
                process = process.parent()
        return False

    def _is_this_home(self, path: str | None) -> bool:
        return path is not None and os.path.realpath(path) == os.path.realpath(self._home.root)
