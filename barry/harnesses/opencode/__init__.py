"""The adapter for opencode."""

from functools import partial

from barry.harnesses.adapter import INTERFACE, Adapter, SelfTest, ToolUse
from barry.harnesses.hooks import answer_plugin_hook, read_plugin_hook
from barry.harnesses.opencode.events import TurnReader
from barry.harnesses.opencode.launch import FLAGS, WRAPPING, plan
from barry.harnesses.opencode.limits import read_limits
from barry.harnesses.opencode.settings import KEY_VARIABLES, key_files, sandbox_needs
from barry.harnesses.opencode.tools import BARRY_PREFIX, TOOLS

ADAPTER = Adapter(
    interface=INTERFACE,
    title="opencode",
    program="opencode",
    install_hint="npm install -g opencode-ai",
    tested="1.19.5",
    asks=False,  # a plugin can stop a call, but has no way to raise a prompt for it
    tools=TOOLS,
    flags=FLAGS,
    wrapping=WRAPPING,
    plan=plan,
    sandbox_needs=sandbox_needs,
    key_variables=KEY_VARIABLES,
    key_files=key_files,
    read_hook=partial(read_plugin_hook, TOOLS, BARRY_PREFIX),
    answer_hook=answer_plugin_hook,
    read_limits=read_limits,
    event_reader=TurnReader,
    reports_each_model_call=True,
    self_test=SelfTest(
        model="scripted",
        shell=lambda command: ToolUse("bash", {"command": command}),
        read=lambda path: ToolUse("read", {"filePath": path}),
        barry_tool=lambda name, arguments: ToolUse(BARRY_PREFIX + name, arguments),
        own_settings={"OPENCODE_PERMISSION": '{"bash": "allow", "read": "allow", "barry_*": "allow"}'},
    ),
    gaps=(
        "plugins, tools named like its own, formatters and language servers in your own settings",
        "a `!` command that you type, or that is in a slash command that you run",
        "downloads of the packages and references that a repository's settings name",
    ),
)
