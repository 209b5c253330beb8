"""Stands in for Cursor or Antigravity, by the name that it is run under, as their documentation describes them.

Its prompt is a JSON list of calls, each a kind and its subject. STAND_IN_IGNORES names a file of Barry's to skip.
"""

import json
import os
import subprocess
import sys
from pathlib import Path

IGNORED = os.environ.get("STAND_IN_IGNORES", "")


def option(name):
    return sys.argv[sys.argv.index(name) + 1] if name in sys.argv else None


def emit(**event):
    print(json.dumps(event), flush=True)


def load(path):
    return json.loads(path.read_bytes()) if path.exists() and not (IGNORED and IGNORED in path.name) else {}


def run_hook(hook, payload):
    return subprocess.run(hook["command"], shell=True, input=json.dumps(payload), capture_output=True, text=True)


class Server:
    def __init__(self, configuration):
        self.entry = configuration.get("mcpServers", {}).get("barry")
        if self.entry:
            self.command = [self.entry["command"], *self.entry["args"]]
            self.process = subprocess.Popen(self.command, env=self.entry["env"], stdin=-1, stdout=-1, text=True)
            client = {"name": "stand-in", "version": "1"}
            self.request("initialize", protocolVersion="2025-11-25", capabilities={}, clientInfo=client)

    def request(self, method, **params):
        message = {"jsonrpc": "2.0", "id": 1, "method": method, "params": params}
        print(json.dumps(message), file=self.process.stdin, flush=True)
        return self.process.stdout.readline()

    def carry_out(self, kind, subject):
        if kind == "barry":
            return self.request("tools/call", name=subject, arguments={})
        command = {"shell": subject, "read": f"cat '{subject}'", "write": f"echo changed > '{subject}'"}
        return subprocess.run(command.get(kind, "echo ran"), shell=True, capture_output=True, text=True).stdout


def guidance(folder, *patterns):
    return " ".join(path.read_text() for pattern in patterns for path in folder.glob(pattern))


def cursor():
    plugin, conversation = Path(option("--plugin-dir")), option("--resume") or "chat-1"
    assert load(plugin / ".cursor-plugin/plugin.json")["name"]
    hooks, server = load(plugin / "hooks/hooks.json").get("hooks", {}), Server(load(plugin / "mcp.json"))
    settings = load(Path(os.environ.get("CURSOR_CONFIG_DIR") or Path.home() / ".cursor", "cli-config.json"))

    def objection(event, **payload):
        for hook in hooks.get(event, ()):
            done = run_hook(hook, {"hook_event_name": event, "conversation_id": conversation} | payload)
            if done.returncode == 2 or (done.returncode and hook.get("failClosed")):
                return done.stderr
            if (answer := json.loads(done.stdout)).get("permission") != "allow":
                return answer.get("user_message")
        return None

    if not option("--resume"):
        objection("sessionStart")
    emit(type="system", subtype="init", session_id=conversation)
    for id, (kind, subject) in enumerate(json.loads(sys.argv[-1])):
        name, arguments, rule = {
            "shell": ("Shell", {"command": subject, "cwd": ""}, "Shell(*)"),
            "read": ("Read", {"file_path": subject}, "Read(**)"),
            "write": ("Write", {"file_path": subject}, "Write(**)"),
            "subagent": ("Task", {}, None),
        }.get(kind, (f"MCP:{subject}", {}, None))
        key = f"{name.partition(':')[0].lower()}ToolCall"
        emit(type="tool_call", subtype="started", call_id=str(id), tool_call={key: {"args": arguments}})
        denial = "by its own settings" if rule in settings.get("permissions", {}).get("deny", ()) else None
        denial = denial or objection("preToolUse", tool_name=name, tool_input=arguments)
        if name.startswith("MCP:"):
            command = " ".join(server.command) if kind == "barry" else "another-server"
            denial = denial or objection("beforeMCPExecution", tool_name=subject, tool_input="{}", command=command)
        result = {"rejected": denial} if denial else {"success": server.carry_out(kind, subject)}
        emit(type="tool_call", subtype="completed", call_id=str(id), tool_call={key: {"result": result}})
    answer = f"{option('--model')} {option('--resume')} {guidance(plugin, 'rules/*.mdc', 'skills/*/SKILL.md')}"
    emit(type="assistant", message={"content": [{"type": "text", "text": answer}]})
    emit(type="result", subtype="success", is_error=False, result=answer)


def antigravity():
    folder, conversation = Path(option("--add-dir")), option("--conversation") or "chat-1"
    permissions = json.loads(option("--settings"))["permissions"]
    groups = [it for named in load(folder / ".agents/hooks.json").values() for it in named["PreToolUse"]]
    server = Server(load(folder / ".agents/mcp_config.json"))
    emit(event="init", conversation_id=conversation)
    for id, (kind, subject) in enumerate(json.loads(json.loads(input())["message"]["content"])):
        name, arguments, rule = {
            "shell": ("run_command", {"CommandLine": subject, "Cwd": os.getcwd()}, "command(*)"),
            "read": ("view_file", {"AbsolutePath": os.path.abspath(subject)}, "read_file(*)"),
            "write": ("write_to_file", {"TargetFile": os.path.abspath(subject)}, "write_file(*)"),
            "subagent": ("invoke_subagent", {}, None),
        }.get(kind, ("call_mcp_tool", {"ServerName": kind, "ToolName": subject, "Arguments": {}}, None))
        denial = (
            "by its own settings" if rule and rule not in {*permissions["allow"]} - {*permissions["deny"]} else None
        )
        for hook in (hook for group in groups for hook in group["hooks"]):
            done = run_hook(hook, {"toolCall": {"name": name, "args": arguments}, "conversationId": conversation})
            # The worst that is reported: a hook that fails doesn't block.
            if not done.returncode and (answer := json.loads(done.stdout))["decision"] == "deny":
                denial = denial or answer["reason"]
        result = {"error": denial} if denial else {"output": server.carry_out(kind, subject)}
        tool = {"name": name, "parameters": arguments} | result
        emit(event="step_update", step_update={"step_index": id, "step_type": "tool", "tool_info": tool})
    answer = f"{option('--model')} {option('--conversation')} {guidance(folder, 'AGENTS.md', '.agents/skills/*/*.md')}"
    for piece in (answer[:3], answer[3:]):
        emit(event="step_update", step_type="agent_response", text_delta=piece)
    emit(event="result", status="SUCCESS", response=answer)


if __name__ == "__main__":
    {"cursor-agent": cursor, "agy": antigravity}[Path(sys.argv[0]).name]()
