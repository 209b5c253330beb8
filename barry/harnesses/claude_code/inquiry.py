"""Checks, before a launch, that Claude Code runs the hooks in Barry's settings.

It drops in silence a settings file with one bad value, and managed settings can forbid all hooks but their own. It
would then act on a prompt before Barry had noticed.
"""

import json
import subprocess
from collections.abc import Mapping

from barry.harnesses.adapter import LaunchContext
from barry.harnesses.hooks import SESSION_START
from barry.protocol.messages import Refusal

NO_INTERFACE = ("--print", "--input-format=stream-json", "--output-format=stream-json", "--verbose")

_PROOF = "the-gate-would-load"
_ANSWER_SECONDS = 60


def check_hooks_run(context: LaunchContext, settings_text: str, environment: Mapping[str, str]) -> None:
    """With no prompt, and none of the user's settings, so the model isn't asked and no hook of theirs runs twice."""
    settings, path = json.loads(settings_text), context.folder / "inquiry.json"
    settings["hooks"][SESSION_START][0]["hooks"][0] |= {"command": "/bin/sh", "args": ["-c", f"echo {_PROOF}"]}
    path.write_text(json.dumps(settings), encoding="utf-8")
    flags = [
        *NO_INTERFACE,
        f"--settings={path}",
        "--setting-sources=",
        "--strict-mcp-config",
        "--no-session-persistence",
    ]
    try:
        output = subprocess.run(
            context.wrap_in_sandbox([context.program, *flags]),
            env={**environment, "CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC": "1"},
            cwd=context.folder,
            input=b"",
            capture_output=True,
            timeout=_ANSWER_SECONDS,
            start_new_session=True,
        ).stdout
    except (OSError, subprocess.TimeoutExpired):
        output = b""
    if f'"{_PROOF}'.encode() not in output:
        raise Refusal(
            "Barry's gate did not load in Claude Code, so it wasn't started. Update it, and check its managed settings."
        )
