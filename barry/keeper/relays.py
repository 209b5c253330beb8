"""Serves what a sandboxed session may use but not hold: gpg's agent, git's credential helpers, and a cloud's login."""

import json
import os
import secrets
import socket
import subprocess
from collections.abc import AsyncIterator, Awaitable, Callable, Iterator, Mapping
from contextlib import ExitStack, asynccontextmanager, contextmanager, suppress
from pathlib import Path

import msgspec
import trio

from barry.harnesses.adapter import OutsideLogin
from barry.ipc import sockets
from barry.ipc.wire import listen
from barry.lifecycle import PYTHON
from barry.protocol.framing import LineReader
from barry.protocol.messages import Refusal
from barry.sandbox import gnupg
from barry.sandbox.git import credentials
from barry.sandbox.git.credentials import Credential
from barry.sandbox.secret_files import SecretFiles
from barry.sandbox.start import Sandbox
from barry.sandbox.watcher.late_masks import Cover


@asynccontextmanager
async def serve_relays(
    sandbox: Sandbox,
    folder: Path,
    user_environment: Mapping[str, str],
    for_the_session: Callable[[Credential], Awaitable[Credential | None]],
    announce_swaps: Callable[[], Awaitable[None]],
) -> AsyncIterator[None]:
    with ExitStack() as stack:
        async with trio.open_nursery() as nursery:
            if sandbox.has_gpg:
                listener = stack.enter_context(listen(folder / gnupg.SOCKET))
                nursery.start_soon(gnupg.serve_agent, listener, user_environment)
            if helpers := sandbox.git_helpers:
                listener = stack.enter_context(listen(folder / credentials.SOCKET))
                nursery.start_soon(credentials.serve_credentials, listener, helpers, user_environment, for_the_session)
            if sandbox.masks_listener:
                nursery.start_soon(_answer_for_new_files, sandbox.masks_listener, sandbox.secret_files, announce_swaps)
            yield
            nursery.cancel_scope.cancel()


async def _answer_for_new_files(
    listener: socket.socket, secret_files: SecretFiles, announce_swaps: Callable[[], Awaitable[None]]
) -> None:
    """`barry/sandbox/watcher/late_masks.py` asks."""
    questions = LineReader()
    with await sockets.accept(listener) as watcher, suppress(OSError):
        while data := await sockets.receive(watcher, 1 << 16):
            questions.feed(data)
            while (question := questions.take()) is not None:
                path, was_masked = json.loads(question)
                cover = Cover("keep")
                with suppress(OSError, Refusal):  # the file has gone again
                    cover = secret_files.cover_for(path, was_masked=was_masked)
                await announce_swaps()
                await sockets.send_all(watcher, json.dumps(cover).encode() + b"\n")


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
