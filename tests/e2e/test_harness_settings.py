"""A setting that only takes away holds under Barry as in the bare harness, which each test runs as its control."""

import json
import tempfile

import pytest

from barry.harnesses.adapter import ToolUse
from barry.harnesses.codex.limits import _LIMITING_SWITCHES
from tests.support.confined import shell
from tests.support.harnesses import CODEX_SETTINGS, Harness
from tests.support.model import use
from tests.support.tiers import thorough
from tests.support.world import eventually, program, write

pytestmark = pytest.mark.usefixtures("sandbox")
BOUNDS = ("--bound", "no-secrets")
SECRET = "a customer's address"


@pytest.fixture(autouse=True)
def repository(world):
    shell(world, "git init -q")


@pytest.fixture
def claude(world, model):
    trust = {"projects": {str(world.workspace): {"hasTrustDialogAccepted": True}}}
    write(world.user_home / ".claude.json", json.dumps(trust))
    return Harness("claude-code", world, model)


@pytest.fixture
def codex(world, model):
    return Harness("codex", world, model)


@pytest.fixture
def opencode(world, model):
    return Harness("opencode", world, model)


def configure_claude(world, *, user=None, repository=None):
    # In plan mode it would otherwise ask a model whether a command is safe.
    write(world.user_home / ".claude/settings.json", json.dumps({"useAutoModeDuringPlan": False} | (user or {})))
    write(world.workspace / ".claude/settings.json", json.dumps(repository or {}))


def configure_codex(world, *, user="", repository=""):
    trust = f'\nprojects."{world.workspace}".trust_level = "trusted"'
    write(world.user_home / ".codex/config.toml", CODEX_SETTINGS + user + trust)
    write(world.workspace / ".codex/config.toml", repository)


def run(world, model, harness, how, script, env=None):
    """`how` is `bare`, or the mode of a session under a bound."""
    model.turns.clear()
    if how != "bare":
        return harness.turn(*BOUNDS, "--mode", how, script=script, env=env)
    model.script = script
    if harness.id == "claude-code":
        arguments, variables = ["-p"], {"ANTHROPIC_BASE_URL": model.url, "ANTHROPIC_API_KEY": "dummy"}
    elif harness.id == "codex":
        provider = f'model_providers.m={{name="m",base_url="{model.url}/v1",wire_api="responses"}}'
        arguments = [
            "exec",
            "-m",
            "scripted",
            "-c",
            provider,
            "-c",
            "model_provider=m",
            "-c",
            "analytics.enabled=false",
        ]
        variables = {}
    else:
        provider = {"npm": "@ai-sdk/openai-compatible", "options": {"baseURL": f"{model.url}/v1"}, "models": {"x": {}}}
        arguments = ["run", "--title=Bare", "--model=m/x"]
        variables = {"OPENCODE_CONFIG_CONTENT": json.dumps({"provider": {"m": provider}})}
        variables |= {"OPENCODE_DISABLE_MODELS_FETCH": "1", "npm_config_fetch_retries": "0"}
    return world.run(*arguments, "Go.", command=world.bin / harness.adapter.program, env=variables | (env or {}))


def command(harness, how, line):
    return harness.barry_tool("bash", {"command": line}) if how == "hosted" else harness.shell(line)


def take_marks(world):
    paths = list(world.workspace.glob("*.mark"))
    for path in paths:
        path.unlink()
    return {path.stem for path in paths}


def permissions(mode, *allow):
    return {"permissions": {"defaultMode": mode, "allow": allow}}


LISTED = "Bash(sh listed.sh)"
MODES = [
    pytest.param({}, permissions("plan"), set(), id="the repository's plan"),
    pytest.param({}, permissions("dontAsk", LISTED), {"listed"}, id="the repository's dontAsk"),
    pytest.param(permissions("dontAsk", LISTED, "Edit(./w*)"), {}, {"listed", "written"}, id="the user's dontAsk"),
    thorough(permissions("plan", "Edit"), {}, set(), id="the user's plan"),
]


def try_claudes_tools(world, model, claude, how):
    for name in ("listed", "unlisted"):
        write(world.workspace / f"{name}.sh", f"touch {name}.mark")
    readme, path = write(world.workspace / "README.md", "Read me."), str(world.workspace / "written.mark")
    script = [claude.read(str(readme)), use("Write", file_path=path, content="")]
    if how == "hosted":
        script = [
            claude.barry_tool("read", {"path": str(readme)}),
            claude.barry_tool("write", {"path": path, "content": ""}),
        ]
    lines = ("sh listed.sh", "sh unlisted.sh", "sh listed.sh > redirected.mark")
    done = run(world, model, claude, how, [*script, *(command(claude, how, line) for line in lines)])
    assert "Read me." in model.results[0].text
    return done


@pytest.mark.parametrize(("user", "repository_settings", "expected"), MODES)
def test_claude_codes_permission_mode_holds(world, model, claude, user, repository_settings, expected):
    configure_claude(world, user=user, repository=repository_settings)
    for how in ("bare", "instrumented", "hosted"):
        done = try_claudes_tools(world, model, claude, how)
        assert take_marks(world) == expected, (how, model.results)
        assert ("mode, set by" in done.stderr) == (how != "bare")


@pytest.mark.parametrize("how", ["instrumented", "hosted"])
def test_a_repository_cannot_loosen_the_users_permission_mode(world, model, claude, how):
    configure_claude(world, user=permissions("dontAsk"), repository=permissions("acceptEdits", "Bash", "Edit"))
    try_claudes_tools(world, model, claude, how)
    assert take_marks(world) == set()


def test_the_gate_still_denies_what_the_modes_allow_rules_let_through(world, model, claude):
    write(world.workspace / "dev.pem", SECRET)
    configure_claude(world, user=permissions("dontAsk", "Bash"))
    run(world, model, claude, "instrumented", [claude.shell("cat dev.pem")])
    assert "no-secrets" in model.results[0].text


def test_the_users_argument_outranks_the_permission_mode_in_the_settings(world, claude):
    configure_claude(world, repository=permissions("plan"))
    claude.turn(*BOUNDS, "--", "--permission-mode", "default", script=[claude.shell("touch made.mark")])
    assert take_marks(world) == {"made"}


def test_claude_codes_other_limits_hold(world, model, claude):
    outside = write(world.user_home / "notes.txt", SECRET)
    write(world.user_home / ".claude/skills/deploy/SKILL.md", "---\ndescription: Deploys\n---\nShip it.")
    limits = {"permissions": {"blockReadsOutsideWorkingDirectories": True}, "skillOverrides": {"deploy": "off"}}
    limits |= {"disableAutoMode": "disable", "autoMemoryEnabled": False, "sandbox": {"autoAllowBashIfSandboxed": False}}
    limits |= {f"disable{name}": True for name in ("AgentView", "Artifact", "BundledSkills", "RemoteControl")}
    limits |= {"disableWorkflows": True, "useAutoModeDuringPlan": False}
    for settings, how in (({}, "instrumented"), (limits, "bare"), (limits, "instrumented"), (limits, "hosted")):
        configure_claude(world, user={"permissions": {"allow": ["Read", "Skill"]}}, repository=settings)
        read = claude.barry_tool("read", {"path": str(outside)}) if how == "hosted" else claude.read(str(outside))
        model.received = ""
        run(world, model, claude, how, [read, use("Skill", skill="deploy")])
        assert (SECRET in model.received, "Ship it." in model.received) == (not settings, not settings), how


def test_claude_codes_sandbox_keeps_the_repositorys_credentials_from_commands(world, model, claude):
    program("socat", "apt install socat")
    write(world.workspace / "customers.csv", SECRET)
    write(world.workspace / "try.sh", 'cat customers.csv; echo "[$HIDDEN$SHOWN]"')
    denied = {"files": [{"path": "./customers.csv", "mode": "deny"}], "envVars": [{"name": "HIDDEN", "mode": "deny"}]}
    sandbox = {"enabled": True, "credentials": denied}
    configure_claude(world, user={"permissions": {"allow": ["Bash"]}}, repository={"sandbox": sandbox})
    for how in ("bare", "instrumented", "hosted"):
        with tempfile.TemporaryDirectory() as short:  # it keeps sockets there
            variables = {"TMPDIR": short, "HIDDEN": "hidden", "SHOWN": "shown"}
            run(world, model, claude, how, [command(claude, how, "sh try.sh")], variables)
        assert "[shown]" in model.results[0].text, how
        assert SECRET not in model.results[0].text, how


@pytest.mark.parametrize(
    ("policy", "expected"),
    [
        ('exclude = ["o*e"]', "[2 1]"),
        thorough('filters = {TWO = "include", PATH = "include", HOME = "include"}', "[2]"),
        thorough('ignore_default_excludes = false\nset = {ONE = ""}', "[2]"),
        thorough('inherit = "core"', "[]"),
    ],
)
def test_codex_keeps_the_variables_that_the_repository_hides_from_commands(world, model, codex, policy, expected):
    configure_codex(world, repository=f"[shell_environment_policy]\n{policy}")
    for how in ("bare", "instrumented", "hosted"):
        script = [command(codex, how, 'echo "[$(echo $ONE $TWO $MY_KEY)]"')]
        run(world, model, codex, how, script, {"ONE": "1", "TWO": "2", "MY_KEY": "1"})
        assert expected in model.results[0].text, how


@pytest.mark.parametrize("user_policy", ['exclude = ["ONE"]', 'filters = {ONE = "exclude"}'])
def test_the_repositorys_variable_filter_does_not_replace_the_users(world, model, codex, user_policy):
    policy = "shell_environment_policy."
    configure_codex(world, user=policy + user_policy, repository=f'{policy}exclude = ["TWO"]\n{policy}set.THREE = "x"')
    variables = {"ONE": "1", "TWO": "2", "THREE": "3"}
    run(world, model, codex, "instrumented", [codex.shell('echo "[$ONE$TWO$THREE]"')], variables)
    assert "[3]" in model.results[0].text


@pytest.mark.thorough
def test_the_tools_that_the_repository_switches_off_in_codex_stay_off(world, model, codex):
    switched = {"exec_command", "view_image", "web_search", "goals__get_goal", "multi_agent_v1__spawn_agent"}
    configure_codex(world)
    run(world, model, codex, "instrumented", [codex.shell("touch made.mark")])
    assert (take_marks(world), switched - model.offered) == ({"made"}, set())

    features = "".join(f"{name} = false\n" for name in ("shell_tool", "view_image", "goals", "multi_agent"))
    configure_codex(world, repository=f'web_search = "disabled"\n[features]\n{features}')
    for how in ("bare", "instrumented", "hosted"):
        run(world, model, codex, how, [command(codex, how, "touch made.mark")])
        assert (take_marks(world), switched & model.offered) == (set(), set()), how


def test_codex_accepts_every_setting_that_is_carried_over(world, model, codex):
    """It exits on a key or a value that it doesn't know."""
    write(world.user_home / ".codex/skills/deploy/SKILL.md", "---\nname: deploy\ndescription: Ships it\n---\nGo.")
    lines = [f"{key} = {json.dumps(value)}" for key, value in _LIMITING_SWITCHES.items()]
    lines += [
        'tools.web_search.allowed_domains = ["docs.test"]',
        'skills.config = [{name = "deploy", enabled = false}]',
    ]
    configure_codex(world, repository="\n".join(lines))
    run(world, model, codex, "instrumented", [])
    assert "Ships it" not in model.received
    assert '"allowed_domains":["docs.test"]' in model.received


def test_a_repository_switches_off_neither_codexs_hooks_nor_the_ceiling(world, model, codex):
    write(world.workspace / "dev.pem", SECRET)
    configure_codex(world, repository='web_search = "live"\nfeatures.hooks = false')
    codex.turn("--bound", "no-secrets,no-network", script=[codex.shell("cat dev.pem")])
    assert "no-secrets" in model.results[0].text
    assert "web_search" not in model.offered


GRANULAR = "{granular = {sandbox_approval = false, rules = true, mcp_elicitations = true}}"


@pytest.mark.parametrize(
    ("user", "repository_policy"),
    [('"on-request"', '"never"'), thorough('"on-request"', GRANULAR), thorough('"never"', '"on-request"')],
)
def test_in_codexs_interface_the_stricter_approval_policy_refuses_without_asking(
    world, model, codex, terminal, user, repository_policy
):
    """The control, in which Codex asks, is `test_in_codexs_interface_an_approval_lifts_its_sandbox_and_not_barrys`."""
    configure_codex(world, user=f"approval_policy = {user}", repository=f"approval_policy = {repository_policy}")
    arguments = {"cmd": "touch made.mark", "sandbox_permissions": "require_escalated", "justification": "May I try?"}
    model.script = [ToolUse("exec_command", arguments), "All finished."]
    terminal.run(*codex.options, *BOUNDS, "--yes", "--prompt", "Go.")
    terminal.wait_for("Open restricted")
    eventually(lambda: terminal.enter() or "Open restricted" not in terminal.screen())
    terminal.wait_for("All finished.")
    assert "approval policy" in model.results[0].text
    assert take_marks(world) == set()


@pytest.mark.thorough
def test_opencode_starts_as_the_repositorys_plan_agent(world, model, opencode):
    write(world.workspace / "opencode.json", json.dumps({"default_agent": "plan"}))
    path = str(world.workspace / "written.mark")
    for how in ("bare", "instrumented", "hosted"):
        step = use("write", filePath=path, content="")
        step = opencode.barry_tool("write", {"path": path, "content": ""}) if how == "hosted" else step
        run(world, model, opencode, how, [step, command(opencode, how, "sh -c 'touch ran.mark'")])
        assert take_marks(world) == {"ran"}, how


@pytest.mark.thorough
def test_opencode_keeps_the_repositorys_limits_on_skills_and_subagents(world, model, opencode):
    write(
        world.user_home / ".config/opencode/skills/deploy/SKILL.md", "---\nname: deploy\ndescription: D\n---\nShip it."
    )
    agents = {"explore": {"disable": True}, "general": {"permission": {"bash": {"touch denied*": "deny"}}}}
    settings = {"permission": {"skill": {"deploy": "deny"}}, "tools": {"todowrite": False}, "agent": agents}
    write(world.workspace / "opencode.json", json.dumps(settings))
    model.subagent_script = [opencode.shell(f"touch {name}.mark") for name in ("denied", "allowed")]
    tasks = [use("task", description="Look", prompt="SUBAGENT, go.", subagent_type=name) for name in agents]
    for how in ("bare", "instrumented"):
        run(world, model, opencode, how, [use("skill", name="deploy"), *tasks])
        assert take_marks(world) == {"allowed"}, how
        assert "Unknown agent" in model.results[1].text, how
        assert "todowrite" not in model.offered, how
    assert "Ship it." not in model.received
