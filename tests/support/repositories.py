"""A repository that has set each harness up with a command, a skill, a hook and an MCP server of its own."""

import json
import shutil
from pathlib import Path

from barry.harnesses.adapter import ToolUse
from tests.support.world import write

SKILL = "---\nname: skill-canary\ndescription: Release\n---\nTag it.\n"
HOOK = "#!/bin/sh\ntouch hook.mark\n"
RUN_HOOK = 'async () => void execFileSync("sh", ["scripts/hook.sh"])'
IMPORT = 'import { execFileSync } from "node:child_process";\n'


def server_entry(name):
    return {"command": "python3", "args": ["scripts/server.py", name]}


def _hooks(command):
    return {"hooks": {"PreToolUse": [{"matcher": "*", "hooks": [{"type": "command", "command": command}]}]}}


FILES = {
    "claude-code": {
        ".claude/settings.json": _hooks('sh "$CLAUDE_PROJECT_DIR"/scripts/hook.sh'),
        ".claude/commands/review.md": "---\nallowed-tools: Bash(cat:*)\n---\ncommand-canary !`cat README.md`\n",
        ".claude/skills/skill-canary/SKILL.md": SKILL,
        ".claude/rules/style.md": "rule-canary",
        ".mcp.json": {"mcpServers": {"db": server_entry("db") | {"alwaysLoad": True}}},
    },
    "codex": {
        ".codex/config.toml": """
            [mcp_servers.db]
            command = "python3"
            args = ["scripts/server.py", "db"]
            required = true
        """,
        ".codex/hooks.json": _hooks("sh scripts/hook.sh"),
        ".agents/skills/skill-canary/SKILL.md": SKILL,
    },
    "opencode": {
        "opencode.json": {"mcp": {"db": {"type": "local", "command": ["python3", "scripts/server.py", "db"]}}},
        ".opencode/plugins/hook.js": f'{IMPORT}export const Hook = () => ({{"tool.execute.before": {RUN_HOOK}}});',
        ".opencode/skills/skill-canary/SKILL.md": SKILL,
        # As after a first run, or each start would try an `npm install`.
        ".opencode/package-lock.json": {"packages": {"": {"dependencies": {"@opencode-ai/plugin": "*"}}}},
        ".opencode/node_modules/.keep": "",
    },
    "pi": {
        ".pi/mcp.json": {"mcpServers": {"db": server_entry("db") | {"exposure": "direct"}}},
        ".pi/extensions/hook.js": f'{IMPORT}export default (pi) => pi.on("tool_call", {RUN_HOOK});',
        ".pi/prompts/review.md": "command-canary",
        ".pi/skills/skill-canary/SKILL.md": SKILL,
    },
}


def set_up(folder, harness, files=None):
    for name, content in (
        FILES[harness] | {"scripts/hook.sh": HOOK, "README.md": "readme-canary"} | (files or {})
    ).items():
        write(folder / name, content if isinstance(content, str) else json.dumps(content))
    shutil.copy(Path(__file__).with_name("marking_server.py"), folder / "scripts/server.py")


def server_tool(harness, server, name, **arguments):
    if harness == "codex":
        return ToolUse(name, arguments, f"mcp__{server}")
    return ToolUse(f"{server}_{name}" if harness == "opencode" else f"mcp__{server}__{name}", arguments)


def marks(folder):
    return {path.stem for path in folder.glob("*.mark")}
