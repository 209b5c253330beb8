"""Runs the user's git credential helpers outside the sandbox, where their files, sockets and keychain are.

A helper in the repository's own configuration stays inside, since a session may be able to change it or its script.
"""

import os
import re
import shlex
import socket
import subprocess
from collections.abc import Awaitable, Callable, Mapping
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

import trio

from barry.clients import client_command
from barry.ipc import commands, sockets
from barry.sandbox.git.user_settings import GitSettings

SOCKET = "git-credentials.sock"
_QUESTION = re.compile(rb"(protocol|host|path|username)=[^\0\r]*")
_LONGEST_QUESTION, _HELPER_SECONDS = 16 << 10, 120

Credential = dict[str, str]


class Helpers(NamedTuple):
    outside: list[tuple[str, str]]
    """The user's `credential.*` settings."""
    inside: list[tuple[str, str]]
    """The repository's helpers."""

    def settings_inside(self, folder: Path) -> list[tuple[str, str]]:
        """An empty value drops the helpers before it."""
        relay = shlex.join([*client_command("credential_helper.py"), str(folder / SOCKET)])
        return [("credential.helper", ""), ("credential.helper", f"!{relay}"), *self.inside]


def find_helpers(settings: GitSettings) -> Helpers | None:
    """None if the user has no helper."""
    helpers = Helpers([], [])
    for key, value, is_the_repositorys in settings.starting_with("credential."):
        if not is_the_repositorys:
            helpers.outside.append((key, value))
        elif key.endswith(".helper"):
            helpers.inside.append((key, value))
    return helpers if any(key.endswith(".helper") and value for key, value in helpers.outside) else None


async def serve_credentials(
    listener: socket.socket,
    helpers: Helpers,
    environment: Mapping[str, str],
    for_the_session: Callable[[Credential], Awaitable[Credential | None]],
) -> None:
    """`environment` is the user's."""

    async def serve(client: socket.socket) -> None:
        with client, suppress(OSError), trio.move_on_after(_HELPER_SECONDS):
            question = b""
            while len(question) < _LONGEST_QUESTION and (data := await sockets.receive(client, _LONGEST_QUESTION)):
                question += data
            if found := await _fill(list(filter(_QUESTION.fullmatch, question.split(b"\n"))), helpers, environment):
                given = await for_the_session(found) or {}
                lines = (f"{key}={given[key]}\n" for key in ("username", "password") if key in given)
                await sockets.send_all(client, os.fsencode("".join(lines)))

    async with trio.open_nursery() as nursery:
        while True:
            nursery.start_soon(serve, await sockets.accept(listener))


async def _fill(question: list[bytes], helpers: Helpers, environment: Mapping[str, str]) -> Credential:
    settings = (
        word for key, value in [("credential.helper", ""), *helpers.outside] for word in ("-c", f"{key}={value}")
    )
    git = await commands.start_as_the_user(  # a helper may prompt at the terminal
        ["git", *settings, "credential", "fill"],
        env={**environment, "GIT_TERMINAL_PROMPT": "0", "GIT_ASKPASS": "", "SSH_ASKPASS": ""},
        cwd="/",
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        stderr=subprocess.DEVNULL,
    )
    assert git.stdin
    assert git.stdout
    try:
        async with git.stdout:
            async with git.stdin:
                with suppress(trio.BrokenResourceError):
                    await git.stdin.send_all(b"\n".join([*question, b"\n"]))
            answer = b"".join([chunk async for chunk in git.stdout])
        lines = [] if await git.wait() else os.fsdecode(answer).splitlines()
    finally:
        git.kill()
        with trio.CancelScope(shield=True):
            await git.wait()
    return {key: value for key, _, value in (line.partition("=") for line in lines)}
