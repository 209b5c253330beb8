"""The adapter for pi."""

from functools import partial

from barry.harnesses.adapter import INTERFACE, Adapter, SelfTest, ToolUse
from barry.harnesses.hooks import answer_plugin_hook, read_plugin_hook
from barry.harnesses.pi.events import TurnReader
from barry.harnesses.pi.launch import FLAGS, WRAPPING, plan
from barry.harnesses.pi.settings import KEY_VARIABLES, key_files, sandbox_needs
from barry.harnesses.pi.tools import BARRY_PREFIX, TOOLS

ADAPTER = Adapter(
    interface=INTERFACE,
    title="pi",
    program="pi",
    install_hint="npm install -g @earendil-works/pi-coding-agent (with Node 22.19 or newer)",
    tested="1.10.0",
    asks=True,
    tools=TOOLS,
    flags=FLAGS,
    wrapping=WRAPPING,
    plan=plan,
    sandbox_needs=sandbox_needs,
    key_variables=KEY_VARIABLES,
    key_files=key_files,
    read_hook=partial(read_plugin_hook, TOOLS, BARRY_PREFIX),
    answer_hook=answer_plugin_hook,
    event_reader=TurnReader,
    reports_each_model_call=True,
    self_test=SelfTest(
        model="scripted",
        shell=lambda command: ToolUse("bash", {"command": command}),
        read=lambda path: ToolUse("read", {"path": path}),
        barry_tool=lambda name, arguments: ToolUse(BARRY_PREFIX + name, arguments),
        own_settings={"PI_CODING_AGENT_DIR": "{folder}"},
    ),
    gaps=(
        "a `!` command that you type",
        "commands in your own pi configuration, such as `shellCommandPrefix` or a key's `!command`",
    ),
)
