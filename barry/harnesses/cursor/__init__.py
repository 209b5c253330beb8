"""The adapter for Cursor's CLI. It follows the documentation, and has never been run with the real program."""

from barry.harnesses.adapter import INTERFACE, Adapter
from barry.harnesses.cursor.events import read_event
from barry.harnesses.cursor.launch import FLAGS, TITLE, plan
from barry.harnesses.cursor.limits import read_limits
from barry.harnesses.cursor.settings import sandbox_needs
from barry.harnesses.cursor.tools import TOOLS, answer_hook, read_hook

ADAPTER = Adapter(
    interface=INTERFACE,
    title=TITLE,
    program="cursor-agent",
    install_hint="the installer at https://cursor.com/cli",
    tested=None,
    asks=False,
    tools=TOOLS,
    flags=FLAGS,
    plan=plan,
    sandbox_needs=sandbox_needs,
    key_variables="CURSOR_.*",
    read_hook=read_hook,
    answer_hook=answer_hook,
    read_limits=read_limits,
    event_reader=lambda: read_event,
    stays_offered=("Glob", "Grep", "Ls", "Task", "WebSearch"),
    gaps=(
        "your own and the repository's hooks and MCP servers, which can't be switched off",
        "web fetches and searches, which its hooks may not report",
    ),
)
