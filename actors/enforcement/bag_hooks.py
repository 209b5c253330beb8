"""Runs the hooks of a session's bags. A hook can deny, and never grant."""

import fnmatch
import logging
import os
import subprocess
from collections.abc import Mapping
from contextlib import suppress
from typing import Any

import msgspec
import trio

from barry.actors.runtime.process import describe_exit, log_lines, open_process
from barry.bags.programs import check_hook_scripts, script_command, variables_of
from barry.protocol.messages import Refusal
from barry.protocol.policy import Hook, HookEvent, PackedBag, Policy, Tool
from barry.secrets.masking import Mask

_LONGEST_REASON = 2000


class BagHooks:
    def __init__(self, session: str, policy: Policy, secrets: Mapping[str, str]) -> None:
        self._hooks = [(bag, hook) for bag in policy.bags for hook in bag.hooks]
        self._session_fields = {"session": session, "identity": policy.identity, "workspace": policy.workspace}
        self._secrets, self._mask = secrets, Mask(secrets)

    def __bool__(self) -> bool:
        return bool(self._hooks)

    async def before_tool(self, tool: Tool, arguments: Mapping[str, Any]) -> str | None:
        return await self.run("before-tool", tool, arguments=arguments)

    async def after_tool(self, tool: Tool, arguments: Mapping[str, Any], result: object) -> None:
        await self.run("after-tool", tool, arguments=arguments, result=result)

    async def run(self, event: HookEvent, tool: Tool | None = None, **details: object) -> str | None:
        """Runs the hooks for an event concurrently. Returns the first objection, in the order of the bags."""
        matching = [(bag, hook) for bag, hook in self._hooks if hook.event == event and _covers(hook, tool)]
        if not matching:
            return None
        named = {"tool": tool.name, "bag": tool.namespace} if tool else {}
        payload = msgspec.json.encode({"event": event, **self._session_fields, **named, **details}, enc_hook=str)
        objections: dict[int, str] = {}

        async def run_one(position: int, bag: PackedBag, hook: Hook) -> None:
            if cause := await self._objection_of(bag, hook, payload):
                objections[position] = self._mask.text(f"the {event} hook of `{bag.name}` ({hook.origin}) {cause}")
                logging.getLogger("hooks").info("%s", objections[position])

        async with trio.open_nursery() as nursery:
            for position, (bag, hook) in enumerate(matching):
                nursery.start_soon(run_one, position, bag, hook)
        return objections[min(objections)] if objections else None

    async def _objection_of(self, bag: PackedBag, hook: Hook, payload: bytes) -> str | None:
        output = bytearray()
        try:
            check_hook_scripts(bag.folder, hook.event, hook.run)
            command, variables = script_command(bag, hook.run), variables_of(bag, os.environ, self._secrets)
            streams: dict[str, Any] = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "stderr": subprocess.STDOUT}
            variables |= {f"BARRY_{name.upper()}": value for name, value in self._session_fields.items()}
            async with open_process(command, shutdown_seconds=0.2, cwd=bag.folder, env=variables, **streams) as process:
                with trio.move_on_after(hook.timeout):
                    await self._communicate(process, payload, output, bag.name)
                status = process.returncode
        except (OSError, Refusal) as error:
            return f"can't be run: {str(error).rstrip('.')}."
        if status is None:
            return f"did not finish within {hook.timeout} s."
        words = output.decode().strip()[:_LONGEST_REASON]
        return (f"says: {words}" if words else f"{describe_exit(status)}.") if status else None

    async def _communicate(self, process: trio.Process, payload: bytes, output: bytearray, name: str) -> None:
        async def send(stdin: trio.abc.SendStream) -> None:
            with suppress(trio.BrokenResourceError):
                async with stdin:
                    await stdin.send_all(payload)

        def keep(line: str) -> None:
            output.extend(f"{self._mask.text(line)}\n".encode() if len(output) < _LONGEST_REASON else b"")

        assert process.stdin
        assert process.stdout
        async with trio.open_nursery() as nursery:
            nursery.start_soon(send, process.stdin)
            nursery.start_soon(log_lines, process.stdout, name, keep)
            await process.wait()
            nursery.cancel_scope.relative_deadline = 0.2  # something that it started may hold its output open


def _covers(hook: Hook, tool: Tool | None) -> bool:
    if not (hook.tools and tool):
        return True
    names = [name.lower() for name in (tool.name, f"{tool.namespace}:{tool.name}", *tool.kinds)]
    return any(fnmatch.fnmatchcase(name, pattern.lower()) for pattern in hook.tools for name in names)
