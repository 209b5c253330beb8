"""Serves what a sandboxed session may use but not hold: gpg's agent, git's credential helpers, and a cloud's login."""

import os
import secrets
import socket
import subprocess
from collections.abc import AsyncIterator, Awaitable, Callable, Iterator, Mapping
from contextlib import ExitStack, asynccontextmanager, contextmanager
from pathlib import Path

import msgspec
import trio

from barry.harnesses.adapter import OutsideLogin
from barry.ipc.wire import listen
from barry.lifecycle import PYTHON
from barry.sandbox import gnupg
from barry.sandbox.git import credentials
from barry.sandbox.git.credentials import Credential
from barry.sandbox.start import Sandbox


@asynccontextmanager
async def serve_relays(
    sandbox: Sandbox,
    folder: Path,
    user_environment: Mapping[str, str],
    for_the_session: Callable[[Credential], Awaitable[Credential]],
) -> AsyncIterator[None]:
    with ExitStack() as stack:
        async with trio.open_nursery() as nursery:
            if sandbox.has_gpg:
                listener = stack.enter_context(listen(folder / gnupg.SOCKET))
                nursery.start_soon(gnupg.serve_agent, listener, user_environment)
            if helpers := sandbox.git_helpers:
                listener = stack.enter_context(listen(folder / credentials.SOCKET))
                nursery.start_soon(credentials.serve_credentials, listener, helpers, user_environment, for_the_session)
            yield
            nursery.cancel_scope.cancel()


@contextmanager
def run_login_relay(login: OutsideLogin) -> Iterator[str]:
    """Yields the relay's URL, whose secret path keeps the machine's other users out."""
    secret = secrets.token_urlsafe(24)
    with socket.create_server(("127.0.0.1", 0)) as listener:
        url = f"http://127.0.0.1:{listener.getsockname()[1]}/{secret}"
        relay = subprocess.Popen(
            [*PYTHON, "-m", "barry.logins.relay", str(listener.fileno())],
            env=login.environment,
            cwd=os.path.expanduser("~"),
            stdin=subprocess.PIPE,
            stdout=subprocess.DEVNULL,
            stderr=subprocess.DEVNULL,
            pass_fds=[listener.fileno()],
            start_new_session=True,
        )
    with relay:
        assert relay.stdin
        relay.stdin.write(msgspec.json.encode([secret, login.kind, login.base_url, login.command]) + b"\n")
        relay.stdin.flush()
        try:
            yield url
        finally:
            relay.kill()
