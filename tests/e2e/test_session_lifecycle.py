"""Finding, resuming, stopping and tracking sessions, and what is left of one that goes wrong."""

import json
import subprocess
import sys

import psutil
import pytest

from tests.support.harnesses import Harness
from tests.support.mcp_session import mcp_session
from tests.support.world import eventually, installed, write

SECRET = "hunter2-in-the-env-file"


@pytest.fixture
def claude(world, model):
    write(world.workspace / ".env", f"API_KEY={SECRET}\n")
    return Harness("claude-code", world, model)


def said(world, session):
    return [entry["text"] for entry in world.json("session", "show", session)["transcript"] if entry["type"] == "said"]


def is_gone(pid_file):
    try:
        return psutil.Process(int(pid_file.read_text())).status() == psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return True


def fake_claude(world, body, version="2.1.358"):
    script = f'#!/bin/sh\n[ "$1" = --version ] && echo "{version} (Claude Code)" && exit\n{body}\n'
    write(world.bin / "claude", script).chmod(0o755)


def test_a_session_is_found_by_id_prefix_or_title_and_resumes_under_more_bounds(world, model, claude):
    id = json.loads(claude.turn("--json", script=[claude.shell("cat .env"), "First."]).stdout)["id"]
    world.run("session", "rename", id[:6], " Le cafe\u0301 \x1b[31m\r")
    title = "Le café \x1b[31m"

    claude.resume(title, "--bound", "no-secrets", script=[claude.shell("cat .env"), "Second."])

    assert [SECRET in result.text for result in model.results] == [True, False]
    assert said(world, id) == ["First.", "Second."]
    shown = world.run("session", "show", title).stdout
    assert all(text in shown for text in ("Le café", "> Go on.", "cat .env", "no-secrets"))
    assert "\x1b" not in shown
    [session] = world.json("session", "list")
    assert (session["input_tokens"], session["output_tokens"]) == (4, 4)
    assert "ended already" in world.run("session", "stop", id).stderr
    assert id in world.error("session", "show", "nothing")
    assert "no session to resume in this folder" in world.error("session", "resume", "--cwd", world.bin)


def test_a_transcript_holds_no_secret_even_one_that_is_withheld(world, model, claude):
    shy = "{description: No, sandbox: 'off', secrets: {deny: [DEPLOY_KEY]}}"
    world.identity(f"secrets: {{DEPLOY_KEY: {{in: .env}}}}\nbounds: [{{shy: {shy}}}]")
    world.run("secret", "set", "DEPLOY_KEY", input=SECRET)

    # Claude Code gives the model a failed call's output unmasked, so only the transcript's own masking can hide it.
    claude.turn("--title", "it", script=[claude.shell("cat .env; env; false")], env={"ANTHROPIC_API_KEY": "my-own-key"})

    assert SECRET in model.received
    shown = json.dumps(world.json("session", "show", "it"))
    assert all(f"[secret:{name}]" in shown for name in ("DEPLOY_KEY", "BARRY_SESSION_TOKEN", "ANTHROPIC_API_KEY"))
    assert SECRET not in shown


def test_a_sandbox_holds_a_guests_own_tools_to_the_file_rules(world, model, claude, sandbox):
    write(world.workspace / "README.md", "A harmless sentence.")
    guest, script = ("--mode", "guest", "--bound", "no-secrets"), [claude.shell("cat README.md .env")]
    claude.turn(*guest, script=script)
    assert ("A harmless sentence." in model.received, SECRET in model.received) == (True, False)
    claude.turn(*guest, "--sandbox", "off", "--allow-unenforced", script=script)
    assert SECRET in model.received


def test_bad_input_gives_the_valid_choices(world):
    start = ("session", "start", "--prompt", "Go.")
    assert "`claude-code`, `codex`, `opencode`, `pi`, `cursor`" in world.error(*start, "--harness", "vim")
    assert "'instrumented'" in world.error(*start, "--mode", "loose", status=2)
    assert "`raw`" in world.error(*start, "--ui", "holograph")
    assert "needs `--prompt`" in world.error("session", "start", "--no-ui")
    assert "limit of 500" in world.error(*start, "--title", "é" * 501, status=2)
    assert "git repository" in world.error(*start, "--worktree")
    fake_claude(world, "touch ran", version="2.0.99")
    assert "self-test" in world.error(*start)
    assert not (world.workspace / "ran").exists()
    assert world.json("session", "list") == []


@pytest.mark.parametrize(("ending", "mode"), [("kill -SEGV $$", "instrumented"), ("exit 0", "hosted")])
def test_a_harness_that_quits_in_mid_turn_fails_its_session_and_leaves_no_process(world, ending, mode):
    fake_claude(world, f"setsid sleep 100 >/dev/null 2>&1 & echo $! > stray; echo Oh dear >&2; {ending}")
    assert "Oh dear" in world.error("session", "start", "--mode", mode, "--prompt", "Go.", "--no-ui")
    assert world.json("session", "list")[0]["status"] == "failed"
    assert is_gone(world.workspace / "stray")


@pytest.mark.parametrize(("flag", "missing"), [("--settings", "gate did not load"), ("--mcp-config", "MCP server")])
def test_a_harness_that_goes_on_without_the_gate_or_the_server_is_stopped(world, model, claude, flag, missing):
    (world.bin / "claude").unlink()
    without = f'for word; do shift; case $word in {flag}=*) ;; *) set -- "$@" "$word";; esac; done'
    fake_claude(world, f'{without}; exec {installed("node_modules/.bin/claude")} "$@"')
    assert missing in claude.turn(script=["Hello."], status=1).stderr
    assert world.json("session", "list")[0]["status"] == "failed"


def test_a_hosted_session_outlives_its_terminal_and_the_daemon_and_takes_more_turns(world, model, claude, terminal):
    bash = claude.barry_tool
    waiting = bash("bash", {"command": "touch begun; until [ -e go ]; do sleep 0.1; done"})
    model.script = [waiting, "First."]
    terminal.run(*claude.options, "--mode", "hosted", "--ui", "raw", "--title", "it")
    terminal.wait_for("Type a prompt")
    terminal.enter("Begin.")
    eventually((world.workspace / "begun").exists)
    terminal.close()
    (world.workspace / "go").touch()
    eventually(lambda: said(world, "it") == ["First."])

    world.kill_daemon()
    assert claude.resume("it", script=["Second."]).stdout == "Second.\n"
    assert "keeps its policy" in world.error("session", "resume", "it", "--bound", "readonly")
    model.script = [waiting, "Third."]
    piped = world.run("session", "resume", "--ui", "readline", input="\ufeffAnd again.\r\n\n").stdout
    assert [line for line in piped.splitlines() if line.startswith(">")] == ["> Begin.", "> Go on.", "> And again."]
    assert piped.endswith("Third.\n")

    model.script = [waiting, bash("bash", {"command": "echo $$ > sleeper; exec sleep 100"})]
    busy = world.start("session", "resume", "it", "--prompt", "Sleep.", "--no-ui")
    eventually(lambda: (world.workspace / "sleeper").exists() and (world.workspace / "sleeper").read_text())
    assert world.json("session", "stop", "it")["status"] == "stopped"
    assert busy.wait(30) == 1
    eventually(lambda: is_gone(world.workspace / "sleeper"))


def test_ctrl_c_ends_a_hosted_turn_and_not_the_session(world, model, claude, terminal, sandbox):
    model.script = [claude.barry_tool("bash", {"command": "touch begun; sleep 100"}), "Back again."]
    terminal.run(*claude.options, "--mode", "hosted", "--ui", "raw", "--prompt", "Begin.", "--bound", "no-secrets")
    eventually((world.workspace / "begun").exists)
    terminal.tmux("send-keys", "C-c")
    terminal.wait_for("the turn was interrupted")
    for saved in world.user_home.glob(".claude/projects/*/*.jsonl"):  # as when it is stopped before it saves
        saved.unlink()
    model.script = ["Back again."] * 2
    terminal.enter("Never mind.")
    terminal.wait_for("Back again.")
    terminal.enter("/exit")
    terminal.wait_for("exit=0")
    assert world.json("session", "list")[0]["status"] == "stopped"


@pytest.mark.thorough
def test_the_flag_beats_the_variable_which_beats_the_identitys_ui(world, model, claude):
    world.identity("ui: raw\nadapters: {claude: {mode: hosted}}")
    start = ("session", "start", *claude.options, "--prompt", "Go.")
    assert world.run(*start, input="/exit\n").stdout == "\n> Go.\nDone.\n"
    assert world.run(*start, env={"BARRY_UI": "no-ui"}).stdout == "Done.\n"
    model.script = [lambda: "Better." if any("Again." in it for it in model.turns[-1].prompts) else 400]
    piped = world.run(*start, "--ui", "raw", env={"BARRY_UI": "none"}, input="Again.\n/exit\n", status=1)
    assert piped.stdout.endswith("> Again.\nBetter.\n")


def test_a_worktree_keeps_the_work_out_of_the_checkout_and_loosens_no_rule(world, model, claude, sandbox):
    git = ("git", "-c", "user.name=A", "-c", "user.email=a@example.com", "-C", world.workspace)
    for name in ("main.py", "plans/a.txt", "notes/a.txt"):
        write(world.workspace / "src" / name, f"The text of {name}")
    write(world.workspace / "src/peek.sh", f"cat '{world.workspace}/src/.env' '{world.workspace}/src/main.py'")
    world.identity(
        f"bounds: [{{own: {{description: No, files: {{deny: [plans/**, '{world.workspace}/src/notes']}}}}}}]"
    )
    for step in (["init", "-q"], ["add", "src"], ["commit", "-qm", "Begin"]):
        subprocess.run([*git, *step], check=True, env=world.environment)
    commit = "touch made && git add made && git -c user.name=B -c user.email=b@example.com commit -qm Made"

    write(world.workspace / "src/.env", SECRET)
    commands = [commit, f"cat '{world.workspace}/src/plans/a.txt'", "cat notes/a.txt", "sh peek.sh"]

    claude.turn("--worktree", "--bound", "no-secrets", "--cwd", "src", script=[*map(claude.shell, commands)])

    assert [result.failed for result in model.results[:3]] == [False, True, True]
    assert "The text of main.py" in model.received
    assert SECRET not in model.received
    [session] = world.json("session", "list")
    assert session["workspace"] == f"{session['worktree']}/src"
    assert not (world.workspace / "src/made").exists()
    log = subprocess.check_output([*git, "log", "--format=%s", f"barry/{session['id'][:8]}"], text=True)
    assert log.split() == ["Made", "Begin"], model.results


def test_session_prompt_runs_the_sdk_under_the_policy_whatever_the_harness(world, model, sandbox):
    pytest.importorskip("claude_agent_sdk", reason="needs the SDK: pip install '.[sdk]'")
    write(world.workspace / ".env", SECRET)
    write(world.workspace / "leak.sh", "cat .env; echo the script ran")
    world.identity("adapters: {pi: {default: true}}")
    self_test = Harness("claude-code", world, model)
    (world.bin / "claude").unlink()
    model.script = [
        self_test.shell("cat .env"),
        self_test.shell("sh leak.sh"),
        self_test.barry_tool("list_sessions", {}),
        "Fini.",
    ]
    prompt = ("session", "prompt", "--endpoint", model.url, "Où est le café ?")

    assert world.run(*prompt, "--bound", "no-secrets", "--title", "it").stdout == "Fini.\n"
    assert ["no-secrets" in model.results[0].text, "the script ran" in model.results[1].text] == [True, True]
    assert "is_this_one" in model.results[2].text
    assert SECRET not in model.received
    kinds = [entry["type"] for entry in world.json("session", "show", "it")["transcript"]]
    assert (kinds.count("tool_called"), kinds.count("tool_finished")) == (3, 3)

    model.script[1:] = [400]
    assert "the turn failed" in world.error(*prompt)
    assert SECRET in model.received


def test_a_session_of_another_tool_is_tracked_by_its_hooks_and_resumed_under_the_policy(world, model, claude):
    write(world.user_home / ".claude/settings.json", world.run("track", "--harness", "claude", "--setup").stdout)
    (world.workspace / "src").mkdir()
    model.script = [claude.shell("cd src"), "Outside."]
    direct = {"ANTHROPIC_BASE_URL": model.url, "ANTHROPIC_API_KEY": "none"}
    world.run("-p", "On my own.", command=world.bin / "claude", env=direct)

    [session] = world.json("session", "list")
    assert (session["mode"], session["bounds"], session["workspace"]) == ("tracked", [], str(world.workspace))
    assert said(world, session["id"]) == ["Outside."]

    claude.resume(session["id"], "--endpoint", model.url, "--bound", "no-secrets", script=[claude.shell("cat .env")])
    assert any("On my own." in prompt for prompt in model.turns[-1].prompts)
    assert ("API_KEY=" in model.results[1].text, SECRET in model.results[1].text) == (True, False)
    assert len(world.json("session", "list")) == 1


def test_only_a_conversation_on_record_can_be_ended(world):
    id = world.json("track", "chat-1")["id"]
    for mistaken in (["chat-2"], [id], ["chat-1", "--harness", "codex"]):
        assert "is on record" in world.error("track", "--end", *mistaken)
    world.run("track", "--end", "chat-1")
    assert [(it["id"], it["status"]) for it in world.json("session", "list")] == [(id, "stopped")]


async def test_the_sessions_bag_shows_no_session_that_lacked_the_callers_bounds(world, claude, sandbox):
    world.identity("bags: [{sessions: {extensions: [search]}}]")
    claude.turn("--title", "free", script=["The walrus knows the key."])
    claude.turn("--title", "bound", "--bound", "no-secrets", "--sandbox", "off", script=["The walrus is mute."])

    async with mcp_session(world) as tools:
        found = (await tools.call("search_sessions", query="walrus")).text
        assert ("knows the key" in found, "is mute" in found) == (True, True)
        await tools.call("rename_session", title="Mine")
    assert world.json("session", "show", "Mine")["mode"] == "mcp"
    async with mcp_session(world, "--bound", "no-secrets", "--sandbox", "require") as tools:
        assert "walrus" not in (await tools.call("search_sessions", query="walrus")).text
    async with mcp_session(world, "--bound", "no-secrets", "--sandbox", "off") as tools:
        assert "knows the key" not in (await tools.call("search_sessions", query='walrus "OR')).text
        assert "agent: The walrus is mute." in (await tools.call("get_session", session="bound")).text
        assert "there is no session" in (await tools.call("get_session", session="free")).text


def test_another_package_adds_a_harness(world, model, claude, tmp_path):
    packages = tmp_path / "packages"
    write(packages / "mine-1.dist-info/METADATA", "Name: mine\nVersion: 1\n")
    points = "[barry.harnesses]\nmine = mine:ADAPTER\nstale = mine:STALE\ncodex = mine:STALE\n"
    write(packages / "mine-1.dist-info/entry_points.txt", points)
    source = """
        from dataclasses import replace
        from barry.harnesses.claude_code import ADAPTER as CLAUDE
        ADAPTER, STALE = replace(CLAUDE, title="Mine"), replace(CLAUDE, interface=0)
    """
    write(packages / "mine.py", source)
    # An environment of its own, which has Barry's packages and this one.
    subprocess.run([sys.executable, "-m", "venv", "--without-pip", tmp_path / "venv"], check=True)
    write(next(tmp_path.glob("venv/lib/*/site-packages")) / "paths.pth", "\n".join([str(packages), *sys.path]))
    model.script = [claude.shell("cat .env")]
    start = ("-m", "barry", "--endpoint", model.url, "--prompt", "Go.", "--bound", "no-secrets", "--sandbox", "off")
    python = tmp_path / "venv/bin/python"

    world.run(*start, "--harness", "mine", command=python)

    assert "no-secrets" in model.results[0].text
    assert "Update its package" in world.error(*start, "--harness", "stale", command=python)
    assert "`codex` is not on your PATH" in world.error(*start, "--harness", "codex", command=python)
