"""Asks Codex, before a launch, what it makes of its files together with Barry's settings."""

import subprocess
import tempfile
import threading
from contextlib import suppress
from typing import IO, Any, NamedTuple

import msgspec

from barry.harnesses.adapter import SERVER, LaunchContext
from barry.harnesses.codex.settings import Settings, as_flags
from barry.protocol.messages import Refusal

_ANSWER_SECONDS = 30
_COMPLAINT_LINES = 5
_NO_ERRANDS = {"analytics.enabled": False, "features.plugins": False}


class CodexHook(msgspec.Struct, rename="camel"):
    key: str
    source: str
    enabled: bool
    current_hash: str
    trust_status: str


class Config(msgspec.Struct):
    mcp_servers: dict[str, Any] = {}
    sandbox_mode: str | None = None
    default_permissions: str | None = None
    approval_policy: Any = None


class _Source(msgspec.Struct):
    type: str


class ConfigLayer(msgspec.Struct, rename="camel"):
    name: _Source
    config: dict[str, Any]
    disabled_reason: str | None = None


class CodexReport(NamedTuple):
    config: Config
    layers: list[ConfigLayer]
    hooks: list[CodexHook]


class _Read(msgspec.Struct):
    config: Config
    layers: list[ConfigLayer]


class _Folder(msgspec.Struct):
    hooks: list[CodexHook]


class _Listed(msgspec.Struct):
    data: tuple[_Folder]


class _Error(msgspec.Struct):
    message: str


class _Reply(msgspec.Struct):
    id: int | str | None = None
    result: Any = None
    error: _Error | None = None


def inquire(request: LaunchContext, settings: Settings) -> CodexReport:
    """It starts no thread, so no hook or MCP server runs, and no setting is saved."""
    workspace = request.compiled.policy.workspace
    command = request.confine([request.program, "app-server", *as_flags(settings | _NO_ERRANDS)])
    questions = {"config/read": {"cwd": workspace, "includeLayers": True}, "hooks/list": {"cwds": [workspace]}}
    pipes: dict[str, Any] = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "start_new_session": True}
    with tempfile.TemporaryFile() as complaints:
        try:
            with subprocess.Popen(command, env=request.environment, cwd=workspace, stderr=complaints, **pipes) as codex:
                read, listed = _converse(codex, questions)
            found = msgspec.convert(read, _Read)
            return CodexReport(found.config, found.layers, msgspec.convert(listed, _Listed).data[0].hooks)
        except (OSError, ValueError) as error:
            complaints.seek(0)
            said = complaints.read().decode(errors="replace").strip().splitlines()[-_COMPLAINT_LINES:]
            raise Refusal(
                "\n".join([f"Codex did not report its settings ({error}), so it was not started.", *said])
            ) from None


def _converse(codex: subprocess.Popen[bytes], questions: dict[str, Any]) -> list[Any]:
    assert codex.stdin
    assert codex.stdout
    greeting = {"id": 0, "method": "initialize", "params": {"clientInfo": {"name": SERVER, "version": "1"}}}
    asked = ({"id": method, "method": method, "params": params} for method, params in questions.items())
    patience = threading.Timer(_ANSWER_SECONDS, codex.kill)
    patience.start()
    try:
        with codex.stdin:  # it drops what it has yet to answer when this closes
            codex.stdin.write(msgspec.json.Encoder().encode_lines([greeting, {"method": "initialized"}, *asked]))
            codex.stdin.flush()
            return _answers(codex.stdout, list(questions))
    finally:
        codex.stdout.read()
        codex.wait()
        patience.cancel()


def _answers(output: IO[bytes], ids: list[str]) -> list[Any]:
    results = {}
    for line in output:
        reply = _Reply()
        with suppress(ValueError):  # a wrapper script may have its say
            reply = msgspec.json.decode(line, type=_Reply)
        if reply.error:
            raise ValueError(reply.error.message)
        results[reply.id] = reply.result
        if all(id in results for id in ids):
            return [results[id] for id in ids]
    raise ValueError("it ended without an answer")
