"""Codex's own tools, by the names that its hooks give them, and the settings that take each away."""

from barry.harnesses import native_tools
from barry.harnesses.adapter import LaunchContext
from barry.harnesses.codex.settings import Settings
from barry.harnesses.native_tools import NativeTool, NativeTools
from barry.policy import tools
from barry.policy.decide import decide_patiently
from barry.protocol.policy import Call, Tool

# It opens pages as well as searching.
_WEB = Tool("", access="read", kinds=(*tools.SEARCH.kinds, *tools.FETCH.kinds))
# A hook gets a tool's namespace and its name with nothing between them.
_SUBAGENTS = (
    *("spawn_agent", "list_agent_models"),
    *(f"multi_agent_v1{name}" for name in ("send_input", "wait_agent", "resume_agent", "close_agent")),
    *(f"collaboration{name}" for name in ("spawn_agent", "followup_task", "send_message")),
    *(f"collaboration{name}" for name in ("wait_agent", "interrupt_agent", "list_agents")),
)
_STEERING = (
    *("update_plan", "create_goal", "get_goal", "update_goal", "clocksleep", "clockcurr_time", "tool_search"),
    *("request_user_input", "request_user_input_async", "send_message_to_user_async"),
    # Under a bound, the only server that these can reach is Barry's.
    *("list_mcp_resources", "list_mcp_resource_templates", "read_mcp_resource"),
)

TOOLS = NativeTools(
    {
        "Bash": NativeTool(tools.SHELL, native_tools.runs("command")),
        "apply_patch": NativeTool(native_tools.PATCH, native_tools.patches("command")),
        "view_image": NativeTool(tools.READ, native_tools.opens("path", "read")),
        "webrun": NativeTool(_WEB),
        **dict.fromkeys(_SUBAGENTS, NativeTool(native_tools.SUBAGENT)),
        **dict.fromkeys(_STEERING, NativeTool(native_tools.STEERING)),
    }
)
STAYS_OFFERED = ("apply_patch", "read_mcp_resource")

_SWITCHES = {"Bash": "features.shell_tool", "view_image": "features.view_image", "spawn_agent": "agents.enabled"}


def ceiling(request: LaunchContext) -> Settings:
    settings: Settings = {switch: False for name, switch in _SWITCHES.items() if not request.offers(TOOLS[name])}
    return settings if _may_search(request) else settings | {"web_search": "disabled"}


def _may_search(request: LaunchContext) -> bool:
    """It can run at the provider, past the gate and the proxy, so a rule that might apply to it takes it away."""
    compiled = request.compiled
    if any(field.startswith("network") for bound in compiled.policy.bounds for field in bound.rules):
        return False
    return decide_patiently(compiled, Call(tool=TOOLS["webrun"])).verdict == "allow"
