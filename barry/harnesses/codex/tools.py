"""Codex's own tools, by the names that its hooks give them, the settings that remove each, and how a call is denied."""

import shlex
from collections.abc import Sequence
from functools import partial

import msgspec

from barry.harnesses import native_tools
from barry.harnesses.adapter import SERVER, LaunchContext, NativeCall
from barry.harnesses.codex.settings import Settings
from barry.harnesses.hooks import note_on_result, read_command_hook
from barry.harnesses.native_tools import Arguments, NativeTool, NativeTools, text_argument
from barry.policy import tools
from barry.policy.decide import decide_with_full_budget
from barry.protocol.policy import Call, Decision, FileUse, Tool

# Codex's web tool opens pages as well as searching.
_WEB = Tool("", access="read", kinds=(*tools.SEARCH.kinds, *tools.FETCH.kinds))
# A hook gets a tool's namespace and its name with nothing between them.
_SUBAGENTS = """
    spawn_agent list_agent_models multi_agent_v1send_input multi_agent_v1wait_agent multi_agent_v1resume_agent
    multi_agent_v1close_agent collaborationspawn_agent collaborationfollowup_task collaborationsend_message
    collaborationwait_agent collaborationinterrupt_agent collaborationlist_agents
""".split()
_CONVERSATION_TOOLS = """
    update_plan create_goal get_goal update_goal clocksleep clockcurr_time tool_search request_user_input
    request_user_input_async send_message_to_user_async list_mcp_resources list_mcp_resource_templates
""".split()
_PATCH_HEADINGS = ("*** Add File:", "*** Update File:", "*** Delete File:", "*** Move to:")


def _patch(arguments: Arguments) -> Call:
    # Codex forgives white space around a heading, so a line of context that looks like a heading counts too.
    lines = map(str.strip, text_argument(arguments, "command").split("\n"))
    paths = [line.partition(":")[2].strip() for line in lines if line.startswith(_PATCH_HEADINGS)]
    return Call(files=tuple(FileUse(path, "write") for path in dict.fromkeys(paths)))


TOOLS = NativeTools(
    {
        "Bash": NativeTool(tools.SHELL, native_tools.runs("command")),
        "apply_patch": NativeTool(native_tools.PATCH, _patch),
        "view_image": NativeTool(tools.READ, native_tools.opens("path", "read")),
        "webrun": NativeTool(_WEB),
        "read_mcp_resource": NativeTool(native_tools.CONVERSATION_ONLY, native_tools.reads_resource("uri")),
        **dict.fromkeys(_SUBAGENTS, NativeTool(native_tools.SUBAGENT)),
        **dict.fromkeys(_CONVERSATION_TOOLS, NativeTool(native_tools.CONVERSATION_ONLY)),
    }
)
STAYS_OFFERED = ("apply_patch", "read_mcp_resource")

_SWITCHES = {"Bash": "features.shell_tool", "view_image": "features.view_image", "spawn_agent": "agents.enabled"}


def ceiling(context: LaunchContext) -> Settings:
    settings: Settings = {switch: False for name, switch in _SWITCHES.items() if not context.offers(TOOLS[name])}
    return settings if _may_search(context) else settings | {"web_search": "disabled"}


def _may_search(context: LaunchContext) -> bool:
    """A search can run at the provider, past the gate and the proxy, so any rule that might apply switches it off."""
    compiled = context.compiled
    if any(field.startswith("network") for bound in compiled.policy.bounds for field in bound.rules):
        return False
    return decide_with_full_budget(compiled, Call(tool=TOOLS["webrun"])).verdict == "allow"


SPARE_SERVER = f"{SERVER}_session"
"""The name of Barry's MCP server if the user has one called `barry`, whose settings Codex would mix into it."""
BARRY_PREFIXES = (f"mcp__{SERVER}__", f"mcp__{SPARE_SERVER}__")

read_hook = partial(read_command_hook, TOOLS, BARRY_PREFIXES)


def answer_hook(native: NativeCall, decision: Decision, interactive: bool) -> bytes:
    """Before a call, for `gate_script`: the reason for a denial, if any, between braces and escaped for `printf %b`."""
    if native.is_masked:  # Codex can replace a result only by calling it a failure
        text = native.result if isinstance(native.result, str) else msgspec.json.encode(native.result).decode()
        return msgspec.json.encode(
            {"decision": "block", "reason": f"The call ran. Barry masked a secret in its output:\n{text}"}
        )
    if native.finished:
        return note_on_result(native, decision)
    if decision.verdict == "allow":
        return b"{}"
    reason = (decision.reason or "Denied by Barry.").replace("\\", r"\\").replace("\n", r"\n")
    return b"{%b}" % reason.encode(errors="replace")


def gate_script(gate: Sequence[str]) -> str:
    """Denies by exit status, since a denial on standard output can be lost.

    Codex starts a hook through the user's shell. If a file such as `.zshenv` prints a word first, Codex takes the
    whole output for chatter, and runs the call.
    """
    return f"""\
answer=$({shlex.join(gate)}) || exit 2
[ "$answer" = '{{}}' ] && exit 0
answer=${{answer#?}}
printf %b "${{answer%?}}" >&2
exit 2
"""
