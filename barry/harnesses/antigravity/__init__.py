"""The adapter for Antigravity's CLI. It follows the documentation, and has never been run with the real program."""

from barry.harnesses.adapter import INTERFACE, Adapter
from barry.harnesses.antigravity.events import TurnReader
from barry.harnesses.antigravity.launch import FLAGS, TITLE, plan
from barry.harnesses.antigravity.settings import sandbox_needs
from barry.harnesses.antigravity.tools import TOOLS, answer_hook, read_hook

ADAPTER = Adapter(
    interface=INTERFACE,
    title=TITLE,
    program="agy",
    install_hint="the installer at https://antigravity.google",
    tested=None,
    asks=False,
    tools=TOOLS,
    flags=FLAGS,
    plan=plan,
    sandbox_needs=sandbox_needs,
    key_variables="GEMINI_.*|GOOGLE_.*",
    read_hook=read_hook,
    answer_hook=answer_hook,
    event_reader=TurnReader,
    stays_offered=("find_by_name", "grep_search", "invoke_subagent", "list_dir", "search_web"),
    gaps=(
        "your own and the repository's hooks and MCP servers, which can't be switched off",
        "subagents, which a hook is reported not to stop",
    ),
)
