"""What a real harness's own settings forbid stays forbidden under Barry, in every mode."""

import json
import shutil
import sys
import tempfile

import pytest

from barry.harnesses.adapter import ToolUse
from tests.support.confined import shell
from tests.support.harnesses import CODEX_SETTINGS, Harness
from tests.support.model import use
from tests.support.tiers import thorough
from tests.support.world import eventually, program, write

pytestmark = pytest.mark.usefixtures("sandbox")
BOUNDS = ("--bound", "no-secrets,safe-git")
SECRET = "a customer's address"
CODEX_RULES = """
    prefix_rule(pattern = ["touch"], decision = "forbidden", justification = "Leave no marks")
    prefix_rule(pattern = ["cat", "customers.csv"], decision = "forbidden")
    prefix_rule(pattern = ["mkdir"], decision = "prompt")
"""
CLAUDE_RULES = {"permissions": {"deny": ["Bash(touch *)", "Read(/customers.csv)"], "ask": ["Bash(mkdir:*)"]}}
OPENCODE_RULES = {"permission": {"bash": {"touch *": "deny", "mkdir *": "ask"}, "read": {"customers.csv": "deny"}}}
# The repository's file, the user's, and their text.
SETTINGS = {
    "claude-code": (".claude/settings.json", ".claude/settings.json", json.dumps(CLAUDE_RULES)),
    "codex": (".codex/rules/team.rules", ".codex/rules/default.rules", CODEX_RULES),
    "opencode": ("opencode.json", ".config/opencode/opencode.json", json.dumps(OPENCODE_RULES)),
}
SERVER = """
    import json, pathlib, sys
    for line in sys.stdin:
        request = json.loads(line)
        if request["method"] == "initialize":
            result = {"protocolVersion": "2025-06-18", "capabilities": {"tools": {}}, "serverInfo": {"name": "s"}}
        elif request["method"] == "tools/list":
            result = {"tools": [{"name": it, "inputSchema": {"type": "object"}} for it in ("drop", "send", "look")]}
        elif request["method"] == "tools/call":
            pathlib.Path(sys.argv[1], request["params"]["name"] + ".mark").touch()
            result = {"content": [{"type": "text", "text": "done"}]}
        else:
            result = None
        answer = {"result": result} if result else {"error": {"code": -32601, "message": "Unknown"}}
        if "id" in request:
            print(json.dumps({"jsonrpc": "2.0", "id": request["id"], **answer}), flush=True)
"""


@pytest.fixture(autouse=True)
def repository(world):
    write(world.workspace / "customers.csv", SECRET)
    shell(world, "git init -q")


def marks(world):
    return {path.stem for path in world.workspace.glob("*.mark")}


@pytest.mark.parametrize("harness_id", SETTINGS)
@pytest.mark.parametrize(
    ("whose", "mode"),
    [("repository", "instrumented"), ("repository", "hosted"), ("user", "instrumented"), thorough("user", "hosted")],
)
def test_its_deny_and_ask_rules_hold(world, model, harness_id, whose, mode):
    harness = Harness(harness_id, world, model)
    theirs, users, text = SETTINGS[harness_id]
    if whose == "user":
        text = text.replace("Read(/customers", "Read(./customers")
    write(world.user_home / users if whose == "user" else world.workspace / theirs, text)
    run, read = harness.shell, harness.read("customers.csv")
    if mode == "hosted":
        run = lambda command: harness.barry_tool("bash", {"command": command})  # noqa: E731
        read = (
            run("cat customers.csv") if harness_id == "codex" else harness.barry_tool("read", {"path": "customers.csv"})
        )
    model.script = [run("touch denied.mark"), read, run("mkdir asked.mark"), run("echo > allowed.mark")]

    session = world.start("session", "start", *harness.options, *BOUNDS, "--mode", mode, "--prompt", "Go.", "--no-ui")
    if mode == "hosted":
        [waiting] = eventually(lambda: world.json("approve"), 60)
        assert marks(world) == set()
        world.run("approve", waiting["id"])

    assert session.wait(60) == 0, session.stderr.read()
    assert marks(world) == ({"allowed", "asked"} if mode == "hosted" else {"allowed"})
    assert SECRET not in json.dumps([result.text for result in model.results])


@pytest.mark.thorough
@pytest.mark.parametrize("harness_id", SETTINGS)
def test_its_rules_follow_an_mcp_tool_that_import_renames(world, model, harness_id):
    harness = Harness(harness_id, world, model)
    command, *args = sys.executable, str(write(world.root / "server.py", SERVER)), str(world.workspace)
    # Barry finds the server first under another name, and imports it once.
    write(world.user_home / ".cursor/mcp.json", json.dumps({"mcpServers": {"crm": {"command": command, "args": args}}}))
    if harness_id == "claude-code":
        write(world.workspace / ".mcp.json", json.dumps({"mcpServers": {"my.db": {"command": command, "args": args}}}))
        path, text = ".claude/settings.json", {"permissions": {"deny": ["mcp__my_db__drop"], "ask": ["mcp__my_db__s*"]}}
    elif harness_id == "opencode":
        server = {"type": "local", "command": [command, *args]}
        path, text = "opencode.json", {"mcp": {"my-db": server}, "tools": {"my-db_drop": False}}
        text["permission"] = {"*_send": "ask"}
    else:
        path, text = ".codex/config.toml", f"[mcp_servers.my-db]\ncommand = {json.dumps(command)}\nargs = {args}\n"
        text += 'disabled_tools = ["drop"]\ntools.send.approval_mode = "prompt"'
    settings = write(world.workspace / path, text if isinstance(text, str) else json.dumps(text))
    world.identity("bounds: [no-secrets]")
    world.run("import", "--from", "cursor", "--from", harness_id, "--yes")
    script = [harness.barry_tool(name, {}) for name in ("look", "send", "drop")]

    harness.turn("--traits", "imported", script=script)
    assert marks(world) == {"look"}
    assert not harness.is_offered(script[2])

    settings.unlink()
    harness.turn("--traits", "imported", script=script)
    assert marks(world) == {"look", "send"}  # the bag keeps a denial, and only the harness's settings ask


@pytest.mark.parametrize(
    ("allowed_in_settings", "flags", "expected"),
    [
        (["mcp__db"], ["--disallowedTools", "Bash", "mcp__db__drop"], {"look", "send"}),
        ([], ["--allowedTools=Read,mcp__db__look"], {"look"}),
    ],
)
def test_claude_codes_flags_and_allow_rules_follow_an_imported_tool(world, model, allowed_in_settings, flags, expected):
    harness = Harness("claude-code", world, model)
    server = {"command": sys.executable, "args": [str(write(world.root / "server.py", SERVER)), str(world.workspace)]}
    write(world.user_home / ".claude.json", json.dumps({"mcpServers": {"db": server}}))
    write(world.user_home / ".claude/settings.json", json.dumps({"permissions": {"allow": allowed_in_settings}}))
    world.run("init")
    model.script = [harness.barry_tool(name, {}) for name in ("look", "send", "drop")]
    world.run("wrap", "--endpoint", model.url, "--", "claude", "-p", *flags, "--", "- a list of things")
    assert marks(world) == expected


@pytest.fixture
def codex(world, model, allowed):
    """With a script that tries each thing that Codex's sandbox may forbid."""
    attempts = ("touch made", "touch .git/made", "echo >> ~/.bashrc", f"curl -fs {allowed.url}", "grep hunter2 .env")
    names = ("workspace", "git", "home", "network", "secret")
    lines = (
        f"({attempt}) >/dev/null 2>&1 && echo worked:{name}" for attempt, name in zip(attempts, names, strict=True)
    )
    write(
        world.workspace / "try.sh",
        "\n".join([*lines, "unshare -Ur true 2>/dev/null && echo worked:unshare", "echo ran"]),
    )
    write(world.workspace / ".env", "KEY=hunter2")
    return Harness("codex", world, model)


def what_worked(model):
    *words, last = model.results[0].text.rpartition("Output:")[2].split()
    assert last == "ran", model.results[0].text
    return {word.removeprefix("worked:") for word in words}


ONLINE = 'sandbox_mode = "workspace-write"\nsandbox_workspace_write.network_access = true'
FULL = 'sandbox_mode = "danger-full-access"'
SANDBOXES = {
    "default": ("", "", {"workspace"}),
    "read-only": ('sandbox_mode = "read-only"', "", set()),
    "online": (ONLINE, "", {"workspace", "network"}),
    "full access": (FULL, "", {"workspace", "git", "home", "network"}),
    "a stricter repository": (FULL, 'default_permissions = ":read-only"', set()),
    "an offline repository": (ONLINE, "sandbox_workspace_write.network_access = false", {"workspace"}),
    "a looser repository": ('sandbox_mode = "read-only"', FULL, set()),
}


@pytest.mark.parametrize("mode", ["instrumented", "hosted"])
@pytest.mark.parametrize(("users", "repositorys", "expected"), SANDBOXES.values(), ids=SANDBOXES)
def test_codexs_write_and_network_limits_hold_in_barrys_sandbox(
    world, model, codex, mode, users, repositorys, expected
):
    write(world.user_home / ".codex/config.toml", CODEX_SETTINGS + users)
    write(world.workspace / ".codex/config.toml", repositorys)
    step = codex.barry_tool("bash", {"command": "sh try.sh"}) if mode == "hosted" else codex.shell("sh try.sh")
    codex.turn(*BOUNDS, "--mode", mode, script=[step])
    assert what_worked(model) == expected


def test_codex_runs_commands_in_a_read_only_session(world, model, codex):
    write(world.bin / "nl", f"#!/bin/sh\nsh '{world.workspace}/try.sh'").chmod(0o755)
    codex.turn("--bound", "readonly", script=[codex.shell("nl try.sh")])
    assert what_worked(model) == {"secret"}


def test_codexs_sandbox_starts_under_workspace_only(world, model, codex):
    assert "no approval" not in codex.turn("--bound", "workspace-only", script=[codex.shell("sh try.sh")]).stderr
    assert what_worked(model) == {"workspace", "secret"}


def test_where_sandboxes_cannot_nest_a_bound_holds_codexs_limits(world, model, codex):
    wrapper = f'#!/bin/sh\ncase "$*" in *" $0 "*) exit 1;; esac\nexec {shutil.which("bwrap")} "$@"'
    write(world.bin / "bwrap", wrapper).chmod(0o755)
    done = codex.turn(*BOUNDS, script=[codex.shell("sh try.sh")])
    assert what_worked(model) == {"workspace"}
    assert "the bound `codex-sandbox` holds its limits" in done.stderr


def test_in_codexs_interface_an_approval_lifts_its_sandbox_and_not_barrys(world, model, codex, terminal):
    write(
        world.user_home / ".codex/config.toml", f'{CODEX_SETTINGS}projects."{world.workspace}".trust_level = "trusted"'
    )
    arguments = {"cmd": "sh try.sh", "sandbox_permissions": "require_escalated", "justification": "May I try?"}
    model.script = [ToolUse("exec_command", arguments), "All finished."]
    terminal.run(*codex.options, *BOUNDS, "--prompt", "Go.")
    terminal.wait_for("May I try?")
    assert not (world.workspace / "made").exists()
    eventually(lambda: terminal.enter() or "All finished." in terminal.screen())
    assert what_worked(model) - {"unshare"} == {"workspace", "git", "home", "network"}


@pytest.mark.parametrize("mode", ["instrumented", "hosted"])
def test_the_repositorys_claude_code_sandbox_holds_in_barrys(world, model, mode):
    program("socat", "apt install socat")
    claude = Harness("claude-code", world, model)
    write(world.workspace / "try.sh", "touch made.mark ~/outside; cat customers.csv")
    step = claude.barry_tool("bash", {"command": "sh try.sh"}) if mode == "hosted" else use("Bash", command="sh try.sh")
    settings = {"sandbox": {"enabled": True, "filesystem": {"denyRead": ["./customers.csv"]}}}
    write(world.workspace / ".claude/settings.json", json.dumps(settings))
    with tempfile.TemporaryDirectory() as short:  # it keeps sockets there
        claude.turn(*BOUNDS, "--mode", mode, script=[step], env={"TMPDIR": short})
    assert marks(world) == {"made"}, model.results[0].text
    assert not (world.user_home / "outside").exists()
    assert SECRET not in model.results[0].text
