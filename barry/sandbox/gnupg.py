"""Lets a session sign with gpg while its keys stay outside.

The session gets a copy of the public part of GnuPG's home, in which the agent's socket leads to `serve_agent`. That
passes on what listing keys and signing need. The agent's own socket would also export a key, or decrypt with it.
"""

import base64
import hashlib
import os
import shutil
import socket
import subprocess
import sys
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

import trio
from msgspec.structs import replace

from barry.harnesses.adapter import SandboxNeeds
from barry.ipc import sockets
from barry.policy.disk import Disk
from barry.protocol.framing import LineReader, ProtocolError
from barry.protocol.policy import Policy
from barry.sandbox.rights import Right, Rights

SOCKET = "gpg-agent.sock"
_AGENT = "S.gpg-agent"
_PUBLIC = "pubring.kbx pubring.gpg trustdb.gpg tofu.db gpg.conf common.conf public-keys.d/pubring.db".split()
_PASSED = tuple(
    b"%b " % command.strip()
    for command in b"""
        RESET, NOP, BYE, AGENT_ID, GETINFO, HAVEKEY, KEYINFO, READKEY, SIGKEY, SETKEYDESC, SETHASH, PKSIGN, D, END, CAN,
        SCD SERIALNO, SCD GETINFO, SCD GETATTR, SCD KEYINFO, SCD READKEY,
        OPTION allow-pinentry-notify
    """.split(b",")
)
_TERMINAL_OPTIONS = {"ttyname": "GPG_TTY", "ttytype": "TERM", "display": "DISPLAY", "xauthority": "XAUTHORITY"}
_REFUSAL = b"ERR 67109115 Forbidden <GPG Agent>\n"
_TO_Z_BASE_32 = bytes.maketrans(b"ABCDEFGHIJKLMNOPQRSTUVWXYZ234567", b"ybndrfg8ejkmcpqxot1uwisza345h769")
_LONGEST_LINE = 4096


class GnupgCopy(NamedTuple):
    home: str
    copy: str
    links: dict[str, str]
    """gpg looks for its agent under /run first."""


def copy_public_part(policy: Policy, environment: Mapping[str, str], folder: Path) -> GnupgCopy | None:
    """None if there is no such home, if the session may have the real one, or if a rule of the user's denies it."""
    home = _home_of(policy, environment)
    if not os.path.isdir(home):
        return None
    users_own = replace(policy, bounds=tuple(bound for bound in policy.bounds if bound.name != "no-secrets"))
    if _right_to(home, policy) == Right.WRITE or _right_to(home, users_own) == Right.NONE:
        return None
    (copy := folder / "gnupg").mkdir(mode=0o700)
    for name in (name for name in _PUBLIC if os.path.isfile(f"{home}/{name}")):
        (copy / name).parent.mkdir(mode=0o700, exist_ok=True)
        shutil.copy(f"{home}/{name}", copy / name)
    (copy / _AGENT).symlink_to(folder / SOCKET)
    return GnupgCopy(home, str(copy), dict.fromkeys(_sockets_under_run(home), str(folder / SOCKET)))


def own_agent_sockets(policy: Policy, environment: Mapping[str, str]) -> list[str]:
    """For a session that may have the real home, keys and all."""
    home = _home_of(policy, environment)
    if not os.path.isdir(home) or _right_to(home, policy) != Right.WRITE:
        return []
    return [f"{home}/{_AGENT}", *_sockets_under_run(home)]


def _sockets_under_run(home: str) -> list[str]:
    """That of the usual home, and the one that gpg names after a digest of any other."""
    digest = base64.b32encode(hashlib.sha1(os.fsencode(home), usedforsecurity=False).digest()[:15])
    folder = f"/run/user/{os.getuid()}/gnupg"
    return [f"{folder}/{_AGENT}", f"{folder}/d.{digest.translate(_TO_Z_BASE_32).decode()}/{_AGENT}"]


def _home_of(policy: Policy, environment: Mapping[str, str]) -> str:
    return os.path.realpath(environment.get("GNUPGHOME") or f"{policy.user_home}/.gnupg")


def _right_to(path: str, policy: Policy) -> Right:
    return Rights(policy, SandboxNeeds(), Disk(sys.maxsize)).to(path)


def command_for_the_agent(line: bytes, environment: Mapping[str, str]) -> bytes | None:
    """None if it is refused. An option reaches the passphrase prompt, which runs outside, so it must be the user's."""
    if (line + b" ").startswith(_PASSED):
        return line
    if not line.startswith(b"OPTION "):
        return None
    name, _, value = os.fsdecode(line.removeprefix(b"OPTION ").removeprefix(b"putenv=")).partition("=")
    is_the_users = environment.get(_TERMINAL_OPTIONS.get(name, name)) == value
    return line if is_the_users or name == "agent-awareness" else b"NOP"


async def serve_agent(listener: socket.socket, environment: Mapping[str, str]) -> None:
    """`environment` is the user's."""

    async def serve(client: socket.socket) -> None:
        with client, suppress(OSError, subprocess.CalledProcessError), await _dial_agent(environment) as agent:
            async with trio.open_nursery() as nursery:
                nursery.start_soon(pass_answers, agent, client, nursery.cancel_scope)
                with suppress(OSError, ProtocolError):
                    await pass_commands(client, agent)
                nursery.cancel_scope.cancel()

    async def pass_commands(client: socket.socket, agent: socket.socket) -> None:
        lines = LineReader(_LONGEST_LINE)
        while data := await sockets.receive(client, _LONGEST_LINE):
            lines.feed(data)
            while (line := lines.take()) is not None:
                command = command_for_the_agent(line, environment)
                await (sockets.send_all(agent, command + b"\n") if command else sockets.send_all(client, _REFUSAL))

    async def pass_answers(agent: socket.socket, client: socket.socket, scope: trio.CancelScope) -> None:
        with suppress(OSError):
            while data := await sockets.receive(agent, _LONGEST_LINE):
                await sockets.send_all(client, data)
        scope.cancel()

    async with trio.open_nursery() as nursery:
        while True:
            nursery.start_soon(serve, await sockets.accept(listener))


async def _dial_agent(environment: Mapping[str, str]) -> socket.socket:
    """It is started if need be, as gpg would start it."""
    quiet = subprocess.DEVNULL
    await trio.run_process(["gpgconf", "--launch", "gpg-agent"], env=environment, cwd="/", stdout=quiet, stderr=quiet)
    found = await trio.run_process(["gpgconf", "--list-dirs", "agent-socket"], env=environment, capture_stdout=True)
    return await sockets.connect(socket.socket(socket.AF_UNIX), os.fsdecode(found.stdout.rstrip(b"\n")))
