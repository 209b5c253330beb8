"""Asks Codex, before a launch, what it makes of its files together with Barry's settings.

Codex skips in silence any hook whose hash it doesn't trust. So Barry marks its own hooks trusted, and checks here that
Codex will run them.
"""

import hashlib
import json
import subprocess
import tempfile
import threading
from contextlib import suppress
from typing import IO, Any, NamedTuple

import msgspec

from barry.harnesses.adapter import SERVER, LaunchContext
from barry.harnesses.codex.settings import Settings, as_flags
from barry.protocol.messages import Refusal
from barry.wording import snake_case

_ANSWER_SECONDS = 30
_STDERR_LINES = 5
_NO_BACKGROUND_TRAFFIC = {"analytics.enabled": False, "features.plugins": False}

Hooks = dict[str, list[dict[str, Any]]]
"""The handlers of each event."""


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


class _ConfigReply(msgspec.Struct):
    config: Config
    layers: list[ConfigLayer]


class _FolderHooks(msgspec.Struct):
    hooks: list[CodexHook]


class _HooksReply(msgspec.Struct):
    data: tuple[_FolderHooks]


class _Error(msgspec.Struct):
    message: str


class _Reply(msgspec.Struct):
    id: int | str | None = None
    result: Any = None
    error: _Error | None = None


def with_trusted_hooks(context: LaunchContext, hooks: Hooks, settings: Settings) -> tuple[Settings, CodexReport]:
    """The settings with `hooks` added, once Codex has said that it will run every one."""
    settings = settings | {f"hooks.{event}": [{"hooks": [it]} for it in handlers] for event, handlers in hooks.items()}
    hashes = {
        f"/<session-flags>/config.toml:{snake_case(event)}:{index}:0": _hash(event, handler)
        for event, handlers in hooks.items()
        for index, handler in enumerate(handlers)
    }
    expected = len(hashes)
    # `_hash` only saves a second inquiry. If a release hashes differently, the hashes that Codex reports are used.
    for _ in range(2):
        state = {key: {"enabled": True, "trusted_hash": hash} for key, hash in hashes.items()}
        trusting = settings | {"features.hooks": True, "hooks.state": state}
        report = inquire(context, trusting)
        barry_hooks = [hook for hook in report.hooks if hook.source == "sessionFlags"]
        if sum(hook.enabled and hook.trust_status == "trusted" for hook in barry_hooks) == expected:
            # The owner has read the repository's hooks in `barry trust`, which lapses if they change.
            repositorys = (it for it in report.hooks if context.trusted and it.source == "project" and it.enabled)
            state |= {hook.key: {"trusted_hash": hook.current_hash} for hook in repositorys}
            return trusting, report
        hashes = {hook.key: hook.current_hash for hook in barry_hooks}
    raise Refusal(
        "Codex would not run Barry's gate, so it was not started. Update Barry, and check Codex's managed settings."
    )


def _hash(event: str, handler: dict[str, Any]) -> str:
    described = {"event_name": snake_case(event), "hooks": [handler | {"async": False}]}
    text = json.dumps(described, sort_keys=True, separators=(",", ":"), ensure_ascii=False)
    return f"sha256:{hashlib.sha256(text.encode(errors='replace')).hexdigest()}"


def inquire(context: LaunchContext, settings: Settings) -> CodexReport:
    """The inquiry starts no conversation, so no hook or MCP server runs, and no setting is saved."""
    workspace = context.compiled.policy.workspace
    command = context.wrap_in_sandbox([context.program, "app-server", *as_flags(settings | _NO_BACKGROUND_TRAFFIC)])
    questions = {"config/read": {"cwd": workspace, "includeLayers": True}, "hooks/list": {"cwds": [workspace]}}
    pipes: dict[str, Any] = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "start_new_session": True}
    with tempfile.TemporaryFile() as stderr:
        try:
            with subprocess.Popen(command, env=context.environment, cwd=workspace, stderr=stderr, **pipes) as codex:
                config_reply, hooks_reply = _ask(codex, questions)
            config = msgspec.convert(config_reply, _ConfigReply)
            return CodexReport(config.config, config.layers, msgspec.convert(hooks_reply, _HooksReply).data[0].hooks)
        except (OSError, ValueError) as error:
            stderr.seek(0)
            last_lines = stderr.read().decode(errors="replace").strip().splitlines()[-_STDERR_LINES:]
            raise Refusal(
                "\n".join([f"Codex did not report its settings ({error}), so it was not started.", *last_lines])
            ) from None


def _ask(codex: subprocess.Popen[bytes], questions: dict[str, Any]) -> list[Any]:
    assert codex.stdin
    assert codex.stdout
    greeting = {"id": 0, "method": "initialize", "params": {"clientInfo": {"name": SERVER, "version": "1"}}}
    requests = ({"id": method, "method": method, "params": params} for method, params in questions.items())
    watchdog = threading.Timer(_ANSWER_SECONDS, codex.kill)
    watchdog.start()
    try:
        with codex.stdin:  # once its input closes, Codex drops the questions that it has yet to answer
            codex.stdin.write(msgspec.json.Encoder().encode_lines([greeting, {"method": "initialized"}, *requests]))
            codex.stdin.flush()
            return _answers(codex.stdout, list(questions))
    finally:
        codex.stdout.read()
        codex.wait()
        watchdog.cancel()


def _answers(output: IO[bytes], ids: list[str]) -> list[Any]:
    results = {}
    for line in output:
        reply = _Reply()
        with suppress(ValueError):  # a wrapper script may print lines of its own
            reply = msgspec.json.decode(line, type=_Reply)
        if reply.error:
            raise ValueError(reply.error.message)
        results[reply.id] = reply.result
        if all(id in results for id in ids):
            return [results[id] for id in ids]
    raise ValueError("it ended without an answer")
