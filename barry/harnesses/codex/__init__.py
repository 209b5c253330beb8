"""The adapter for Codex."""

import shlex

from barry.harnesses.adapter import INTERFACE, SERVER, Adapter, SelfTest, ToolUse
from barry.harnesses.codex.events import TurnReader
from barry.harnesses.codex.launch import FLAGS, WRAPPING, plan
from barry.harnesses.codex.limits import read_limits, settings_variables
from barry.harnesses.codex.settings import key_files, sandbox_needs
from barry.harnesses.codex.tools import STAYS_OFFERED, TOOLS, answer_hook, read_hook

ADAPTER = Adapter(
    interface=INTERFACE,
    title="Codex",
    program="codex",
    install_hint="npm install -g @openai/codex",
    tested="0.177.3",
    asks=False,  # to Codex, a hook that answers `ask` has failed
    tools=TOOLS,
    flags=FLAGS,
    wrapping=WRAPPING,
    plan=plan,
    sandbox_needs=sandbox_needs,
    key_variables="OPENAI_.*|CODEX_.*|AZURE_OPENAI_.*|AWS_.*",
    key_files=key_files,
    settings_variables=settings_variables,
    read_hook=read_hook,
    answer_hook=answer_hook,
    read_limits=read_limits,
    event_reader=TurnReader,
    reports_each_model_call=True,
    self_test=SelfTest(
        model="scripted",  # a model that Codex knows gets its tools inside a JavaScript one, where none can be counted
        shell=lambda command: ToolUse("exec_command", {"cmd": command}),
        read=lambda path: ToolUse("exec_command", {"cmd": shlex.join(["cat", path])}),
        barry_tool=lambda name, arguments: ToolUse(name, arguments, f"mcp__{SERVER}"),
        own_settings={"CODEX_HOME": "{folder}"},
    ),
    stays_offered=STAYS_OFFERED,
    gaps=(
        "hooks in your own settings, which can rewrite an allowed call",
        "a `!` command that you type, or an image that you attach",
        "web search that runs at the provider, which a bound can switch off but the gate never sees",
    ),
)
