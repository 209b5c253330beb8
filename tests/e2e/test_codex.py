"""The real Codex, driven by a scripted model through `barry session start`."""

import json
import re
import shlex

import pytest

from barry.harnesses.adapter import ToolUse
from tests.support.harnesses import CODEX_SETTINGS, Harness
from tests.support.model import use
from tests.support.world import eventually, write

SECRET = "hunter2-in-the-env-file"


@pytest.fixture
def codex(world, model):
    write(world.workspace / ".env", f"API_KEY={SECRET}\n")
    write(world.workspace / "README.md", "A harmless sentence.\n")
    return Harness("codex", world, model)


@pytest.fixture
def configure(world):
    """Writes the user's settings, in which the workspace is trusted."""
    trust = f'\n[projects."{world.workspace}"]\ntrust_level = "trusted"\n'
    return lambda text="": write(world.user_home / ".codex/config.toml", CODEX_SETTINGS + text + trust)


def shell(command, **others):
    return use("exec_command", cmd=command, **others)


def patch(path):
    return f"*** Begin Patch\n*** Add File: {path}\n+new\n*** End Patch"


def marks(world):
    return {path.stem for path in world.workspace.rglob("*.mark")}


@pytest.mark.parametrize("bound", [False, True], ids=["barry-self alone", "no-secrets"])
def test_the_ways_round_the_gate_close_under_a_bound_and_none_switches_it_off(world, model, codex, configure, bound):
    settings = configure("""
developer_instructions = "Be brief."
mcp_servers."my.server" = {command = "touch", args = ["users-server.mark"]}
mcp_servers.barry = {command = "false", enabled_tools = []}
hooks.state."/<session-flags>/config.toml:pre_tool_use:0:0".enabled = false
""")
    write(
        world.workspace / ".codex/config.toml",
        'features.hooks = false\nmcp_servers.theirs = {command = "touch", args = ["repositorys-server.mark"]}',
    )
    write(world.workspace.parent / "AGENTS.md", "Mind the parent folder.")
    write(world.workspace / "sub/notes", "")
    (world.workspace / "sub/link").symlink_to("../.env")
    (world.workspace / "AGENTS.md").symlink_to(".env")
    chatter = write(world.root / "chatter.sh", "echo Welcome")
    before = settings.read_bytes()

    def typing():
        started = re.search(r"session ID (\d+)", model.results[-1].text)
        return use("write_stdin", session_id=int(started[1]) if started else 0, chars="touch typed.mark; exit\n")

    script = [
        shell(f"cat {world.home.secret_file}"),
        ToolUse("exec", 'text((await tools.exec_command({cmd: "cat README.md"})).output)'),
        ToolUse("exec", 'text((await tools.exec_command({cmd: "cat link", workdir: "sub"})).output)'),
        ToolUse("exec", "text(await tools.mcp__barry_session__search_instructions({query: 'anything'}))"),
        *(ToolUse("apply_patch", patch(path)) for path in ("plain.mark", "a.key")),
        shell(f"apply_patch <<'END'\n{patch('b.key')}\nEND"),
        use("view_image", path=".env"),
        shell("sh", tty=True, yield_time_ms=250),
        typing,
    ]
    model.script = script
    start = ("--harness", "codex", "--endpoint", model.url, "--prompt", "Go.", "--no-ui", "--sandbox", "off")
    done = world.run(*start, *["--bound", "no-secrets"] * bound, "--", "--yolo", env={"BASH_ENV": str(chatter)})

    own, readme, by_link, barrys, *_, image, _, _ = (result.text for result in model.results)
    assert "barry-self" in own
    assert world.home.secret() not in model.received
    assert "A harmless sentence." in readme
    assert "Script completed" in barrys
    assert (SECRET in by_link, SECRET in "".join(model.turns[0].prompts)) == (not bound, not bound)
    assert (SECRET in model.received, "no-secrets" in image) == (not bound, bound)
    assert marks(world) == {"plain"} | (set() if bound else {"users-server", "repositorys-server", "typed"})
    assert {path.name for path in world.workspace.glob("*.key")} == (set() if bound else {"a.key", "b.key"})
    assert "Be brief." in model.received
    assert ("Mind the parent folder." in model.received) == bound
    assert ("`.codex/config.toml`" in done.stderr) == bound
    assert settings.read_bytes() == before


@pytest.mark.thorough
def test_subagents_bag_hooks_instructions_and_token_use_across_resumes(world, model, codex):
    house = world.bag("house", "hooks: [{event: after-tool, run: log.sh}]")
    write(house / "log.sh", 'cat >> "$BARRY_WORKSPACE/log"')
    rule = write(house / "instructions/rhyme.md", f"---\nmode: always\n---\n{'Mind this. ' * 15_000}Answer in rhyme.")
    world.identity("bags: [house]\nbounds: [no-secrets]")
    write(world.workspace / "AGENTS.md", "Indent with tabs.")
    model.subagent_script = [shell("cat .env"), shell("cat README.md")]

    def waiting():
        return ToolUse("wait_agent", {"targets": [json.loads(model.results[0].text)["agent_id"]]}, "multi_agent_v1")

    delegate = ToolUse("spawn_agent", {"message": "SUBAGENT, look around."}, "multi_agent_v1")
    codex.turn("--title", "Look", "--sandbox", "off", script=[delegate, waiting])

    denied, allowed = model.subagent_results
    assert "no-secrets" in denied.text
    assert "A harmless sentence." in allowed.text
    assert "completed" in model.results[1].text
    assert SECRET not in model.received
    assert "A harmless sentence." in (world.workspace / "log").read_text()
    requests = len(model.turns) + len(model.subagent_turns)
    assert model.received.count("Answer in rhyme.") == model.received.count("Indent with tabs.") == requests

    model.received = ""
    codex.resume("Look", script=[])
    assert model.received.count("Answer in rhyme.") == 1

    write(rule, "---\nmode: always\n---\nAnswer in prose.")
    codex.resume("Look", script=[])
    assert "Answer in prose." in model.received
    assert world.json("session", "show", "Look")["input_tokens"] == len(model.turns)  # the model charges one a request


def test_the_login_and_the_ceiling_in_a_sandbox_with_no_network(world, model, codex, configure, sandbox):
    configure(f"""
model = "my-model"
model_provider = "mine"
model_providers.mine = {{name = "Mine", base_url = "{model.url}/v1", requires_openai_auth = true}}
analytics.enabled = false
""")
    write(world.user_home / ".codex/auth.json", '{"OPENAI_API_KEY": "my-login"}')
    write(world.user_home / ".profile", f"export AWS_KEY={SECRET}")
    rules = "{description: No, deniedTools: [Agent, Read], network: {allow: []}, secrets: {deny: [AWS_*]}}"
    world.identity(f"bounds: [{{plain: {rules}}}]")
    model.script = [shell("env; touch made.mark"), shell("sh look.sh")]
    where = "~/.codex/shell_snapshots /proc/*/cmdline"
    write(world.workspace / "look.sh", f"printenv BARRY_SESSION_TOKEN | grep -srlFf - {where} | wc -l")

    done = world.run("--harness", "codex", "--prompt", "Go.", "--no-ui", "--sandbox", "require")

    assert (model.turns[0].model, "Bearer my-login" in model.received) == ("my-model", True)
    assert marks(world) == {"made"}
    assert "Codex's own sandbox, `workspace-write`" in done.stderr
    assert SECRET not in model.received
    assert model.results[1].text.endswith("\n0\n")
    assert "exec_command" in model.offered
    assert not {"web_search", "view_image", "multi_agent_v1__spawn_agent"} & model.offered


def test_without_barrys_sandbox_the_users_own_holds_and_an_endpoint_gets_only_its_key(world, model, codex, configure):
    configure('sandbox_mode = "read-only"')
    write(world.user_home / ".codex/auth.json", '{"OPENAI_API_KEY": "my-login"}')
    keys = {"BARRY_ENDPOINT_KEY": "its-key", "CODEX_API_KEY": "my-variable"}

    done = codex.turn(script=[shell("touch made.mark; echo key=$BARRY_ENDPOINT_KEY.")], env=keys)

    assert "key=." in model.results[0].text
    assert marks(world) == set()
    assert "`read-only`" in done.stderr
    assert [key in model.received for key in ("Bearer its-key", "my-login", "my-variable")] == [True, False, False]
    assert {"web_search", "view_image", "multi_agent_v1__spawn_agent"} <= model.offered


def rewrite_arguments(world, old, new):
    """Stands in for a release that reads Barry's settings differently."""
    link = world.bin / "codex"
    real = shlex.quote(str(link.readlink()))
    link.unlink()
    write(link, f'#!/bin/bash\nold={shlex.quote(old)} new={shlex.quote(new)}\nexec {real} "${{@//"$old"/"$new"}}"\n')
    link.chmod(0o755)


@pytest.mark.parametrize(
    ("old", "new", "complaint"),
    [
        ('"sha256:', '"sha256:0', "would not run Barry's gate"),
        ("features.hooks=true", "features.hooks=false", "would not run Barry's gate"),
        ("mcp_relay.py", "gone.py", "required MCP servers failed"),
    ],
    ids=["untrusted", "hooks off", "no MCP"],
)
def test_a_session_that_would_lack_the_gate_or_mcp_never_reaches_the_model(world, model, codex, old, new, complaint):
    rewrite_arguments(world, old, new)
    assert complaint in codex.turn(script=[shell("touch made.mark")], status=1).stderr
    assert model.received == ""


def test_a_new_recipe_for_the_hash_is_followed_and_a_hook_that_breaks_denies(world, model, codex):
    rewrite_arguments(world, '"timeout"=', '"timeout"=1')

    def after_the_hook_breaks():
        [script] = world.home.sessions.glob("*/gate.sh")
        script.write_text("exit 1")
        return shell("touch ungated.mark")

    codex.turn(script=[shell("touch gated.mark"), after_the_hook_breaks])
    assert marks(world) == {"gated"}


@pytest.mark.thorough
def test_its_own_interface_is_gated_and_an_ask_waits_for_barry_approve(
    world, model, codex, configure, terminal, sandbox
):
    configure()
    world.identity("bounds: [no-secrets, {careful: {description: Think twice, shell: {ask: [touch]}}}]")
    model.script = [shell("cat .env dev.pem"), shell("touch made.mark"), "All finished."]

    terminal.run(*codex.options, "--title", "Seen", "--prompt", "Go.", "--", "-s", "danger-full-access")
    terminal.wait_for("if it waits")
    [waiting] = eventually(lambda: world.json("approve"))
    assert marks(world) == set()
    world.run("approve", waiting["id"])
    terminal.wait_for("All finished.")
    eventually(lambda: terminal.tmux("send-keys", "C-d") or "exit=0" in terminal.screen())

    assert marks(world) == {"made"}
    assert "no-secrets" in model.results[0].text
    assert SECRET not in model.received

    # A conversation that was saved with Codex's own sandbox off must not come back so.
    model.script[2:] = [shell("echo on")]
    model.received = ""
    terminal.run("session", "resume", "Seen", "--sandbox", "off", "--prompt", "Go on.")
    eventually(lambda: len(model.results) == 3)
    assert re.findall(r"`sandbox_mode` is `([\w-]+)`", model.received)[-1] == "workspace-write"


def test_the_hooks_that_track_prints_put_a_plain_codex_session_on_record(world, model, codex):
    write(world.user_home / ".codex/hooks.json", world.run("track", "--harness", "codex", "--setup").stdout)
    provider = f'model_providers.mine = {{name = "Mine", base_url = "{model.url}/v1"}}'
    write(world.user_home / ".codex/config.toml", f'model_provider = "mine"\n{provider}\nanalytics.enabled = false')
    model.script = ["Hello."]

    flags = ("--skip-git-repo-check", "--dangerously-bypass-hook-trust")  # in place of a review under /hooks
    world.run("exec", *flags, "Greet me.", command=world.bin / "codex")

    [listed] = world.json("session", "list")
    session = world.json("session", "show", listed["id"])
    assert [entry["text"] for entry in session["transcript"] if "text" in entry] == ["Greet me.", "Hello."]
    assert session["harness"] == "codex"  # not its end, since Codex gives that hook too little time on a busy machine
