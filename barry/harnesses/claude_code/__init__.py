"""The adapter for Claude Code."""

import re

from barry.harnesses.adapter import INTERFACE, SERVER, Adapter, SelfTest, ToolUse
from barry.harnesses.claude_code.events import TurnReader
from barry.harnesses.claude_code.launch import FLAGS, WRAPPING, plan
from barry.harnesses.claude_code.limits import read_limits
from barry.harnesses.claude_code.logins import outside_login
from barry.harnesses.claude_code.settings import key_files, sandbox_needs, settings_variables
from barry.harnesses.claude_code.tools import TOOLS, answer_hook, read_hook

ADAPTER = Adapter(
    interface=INTERFACE,
    title="Claude Code",
    program="claude",
    install_hint="npm install -g @anthropic-ai/claude-code",
    tested="2.1.358",
    asks=True,
    tools=TOOLS,
    flags=FLAGS,
    wrapping=WRAPPING,
    plan=plan,
    sandbox_needs=sandbox_needs,
    key_variables="ANTHROPIC_.*|CLAUDE_.*|AWS_.*|AZURE_.*",
    key_files=key_files,
    settings_variables=settings_variables,
    read_hook=read_hook,
    answer_hook=answer_hook,
    read_limits=read_limits,
    outside_login=outside_login,
    event_reader=TurnReader,
    reports_each_model_call=True,
    is_model_alias=re.compile(r"(default|best|opus|opusplan|sonnet|haiku)(\[1m\])?").fullmatch,
    self_test=SelfTest(
        model=None,
        shell=lambda command: ToolUse("Bash", {"command": command}),
        read=lambda path: ToolUse("Read", {"file_path": path}),
        barry_tool=lambda name, arguments: ToolUse(f"mcp__{SERVER}__{name}", arguments),
        own_settings={"CLAUDE_CONFIG_DIR": "{folder}"},
    ),
    gaps=("hooks in your own settings, which can rewrite an allowed call", "a `!` command that you type"),
)
