"""`barry demo`: a tour of a real daemon, session and verdicts, in a scratch home."""

import json
import os
import subprocess
import tempfile
from pathlib import Path
from typing import Any

import asyncclick as click
import trio

from barry.cli.shared.output import echo, show_table
from barry.cli.status import show_services
from barry.home import SESSION_TOKEN, Home
from barry.ipc.client import Client
from barry.keeper.session import Keeper
from barry.launch.request import SessionSpec
from barry.lifecycle.daemon import connect_or_start, stop_daemon
from barry.protocol.audit import ReadAudit
from barry.protocol.daemon import GetStatus, KillService
from barry.protocol.identities import CreateIdentity
from barry.protocol.resolver import Selection
from barry.protocol.sessions import Launch, Outcome, ResolveSession

_FILES = {"README.md": "A small project.\n", ".env": "API_KEY=not-for-agents\n"}
_BOUNDS = ("no-secrets", "safe-git")
_MCP_CALLS = (
    ("read", {"path": "README.md"}),
    ("read", {"path": ".env"}),
    ("bash", {"command": "wc -w README.md"}),
    ("bash", {"command": "F=.env; cat $F"}),
)
_GATE_COMMANDS = ("git commit -m 'Explain git push --force'", "git -C . push origin main -f")


@click.command()
async def demo() -> None:
    """Watch Barry allow and deny calls in a scratch home. The demo needs no account, and leaves nothing behind.

    \b
      barry demo
    """
    for name in (SESSION_TOKEN, "BARRY_SECRET"):  # these credentials are for the user's real home
        os.environ.pop(name, None)
    with tempfile.TemporaryDirectory(prefix="barry-demo-") as scratch:
        home, workspace = Home(Path(scratch, "home").resolve()), Path(scratch, "project").resolve()
        workspace.mkdir()
        for name, text in _FILES.items():
            (workspace / name).write_text(text)
        try:
            echo("1. Start the daemon in a scratch home, and open a session under `no-secrets` and `safe-git`.")
            with await connect_or_start(home) as client:
                await client.call(CreateIdentity("demo", bounds=_BOUNDS))
                selection = Selection(identity="demo", workspace=str(workspace), user_home=scratch)
                granted = await client.call(ResolveSession(selection))
                launch = Launch(harness="claude-code", mode="mcp")
                keeper = Keeper(home, SessionSpec(selection=selection, granted=granted, launch=launch), echo)
                async with keeper.open_session(client, os.environ):
                    await _tour(client, keeper)
                    keeper.outcome = Outcome("succeeded")
        finally:
            with trio.CancelScope(shield=True):
                await stop_daemon(home)
    echo("\nThe scratch home is gone. `barry init` sets up your own.")


async def _tour(client: Client, keeper: Keeper) -> None:
    import mcp  # slower to import than everything else that `barry --help` loads

    echo("\n2. Call Barry's tools through an MCP client.")
    program, *arguments = keeper.mcp_command
    async with mcp.Client(mcp.StdioServerParameters(command=program, args=arguments, env=keeper.environment)) as tools:
        echo(f"   offered: {', '.join(tool.name for tool in (await tools.list_tools()).tools)}")
        for name, tool_arguments in _MCP_CALLS:
            result = await tools.call_tool(name, tool_arguments)
            text = "".join(part.text for part in result.content if part.type == "text")
            _show(f"{name} {' '.join(tool_arguments.values())}", "deny" if result.is_error else "allow", text)

    echo("\n3. Ask the gate about a harness's own shell, through the hook that Claude Code runs.")
    for command in _GATE_COMMANDS:
        await _ask_gate(keeper, command)

    echo("\n4. Kill the gate. Its supervisor restarts it, and the session goes on under the same policy.")
    await client.call(KillService("policy.gate"))
    await _ask_gate(keeper, "git reset --hard")
    echo()
    show_services(await client.call(GetStatus()))

    echo("\n5. Read the audit.")
    rows = [(it.point, it.verdict, it.tool, it.subject, it.bounds) for it in (await client.call(ReadAudit())).records]
    show_table(("point", "verdict", "tool", "call", "bounds"), rows)


async def _ask_gate(keeper: Keeper, command: str) -> None:
    payload = {"hook_event_name": "PreToolUse", "tool_name": "Bash", "tool_input": {"command": command}}
    hook = await trio.run_process(
        keeper.gate_command,
        stdin=json.dumps(payload).encode(),
        env=keeper.environment,
        capture_stdout=True,
        stderr=subprocess.DEVNULL,
    )
    answer: dict[str, Any] = json.loads(hook.stdout)["hookSpecificOutput"]
    _show(f"Bash {command}", answer["permissionDecision"], answer["permissionDecisionReason"])


def _show(call: str, verdict: str, answer: str) -> None:
    echo(f"{call}\n   {answer.strip()}", label=verdict)
