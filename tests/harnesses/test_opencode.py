"""The parts of opencode's adapter that need no opencode."""

import json
import re
from pathlib import Path

import pytest
from msgspec.structs import replace

from barry.harnesses.adapter import LaunchContext
from barry.harnesses.opencode import ADAPTER
from barry.policy.decide import CompiledPolicy, decide_with_full_budget
from barry.protocol.messages import Refusal
from barry.protocol.policy import Bound, Policy, Rule
from barry.protocol.transcript import Linked, Said, ToolCalled, ToolFinished, TurnEnded, Used
from tests.support.world import write

INLINE = "OPENCODE_CONFIG_CONTENT"
PRIVATE = Bound("private", rules={"files.deny": (Rule("docs/plan.md"),)})
ENDPOINT = {"endpoint": "http://127.0.0.1:1", "model": "org/tiny"}


@pytest.fixture
def policy(tmp_path):
    (tmp_path / "work/.git").mkdir(parents=True)
    return Policy(workspace=str(tmp_path / "work"), user_home=str(tmp_path / "home"))


@pytest.fixture
def plan(policy):
    def plan(*, sealed=False, sandboxed=False, environment=None, interactive=False, **options):
        compiled = CompiledPolicy(replace(policy, bounds=(PRIVATE,) * sealed, sandboxed=sandboxed))
        arguments = (
            "id",
            compiled,
            "opencode",
            Path("/session"),
            ["gate.sock"],
            ["relay"],
            environment or {},
            interactive,
        )
        return ADAPTER.plan(LaunchContext(*arguments, **options))

    return plan


def plugin_settings(plan):
    return json.loads(re.search(r"const SETTINGS = (.*);", plan.files[Path("/session/gate.js")])[1])


def transcript_of(*events):
    read = ADAPTER.event_reader()
    return [entry for event in events for entry in read(json.dumps(event | {"sessionID": "ses_1"}).encode())]


def event(kind, **part):
    return {"type": kind, "part": part}


def error(message):
    return {"type": "error", "error": {"name": "UnknownError", "data": {"message": message}}}


@pytest.mark.parametrize(
    ("options", "advice"), [({"endpoint": "http://127.0.0.1:1"}, "--model"), ({"model": "tiny"}, "PROVIDER/MODEL")]
)
def test_a_model_that_opencode_could_not_find_is_refused(plan, options, advice):
    with pytest.raises(Refusal, match=advice):
        plan(**options)


def test_the_endpoints_key_is_in_no_file_or_argument_and_is_kept_from_the_shell(plan):
    environment = {"BARRY_ENDPOINT_KEY": "its-key"}
    planned = plan(environment=environment, **ENDPOINT)
    assert "its-key" not in f"{planned.command}{planned.files}{planned.environment[INLINE]}"
    assert plugin_settings(planned)["shell"]["BARRY_ENDPOINT_KEY"] is None
    assert "BARRY_ENDPOINT_KEY" not in plan(environment=environment).environment


def test_the_users_inline_settings_are_kept_with_the_gate_last(plan):
    inline = '{"plugin": ["theirs"], "instructions": ["a.md"], "mcp": {"docs": {"url": "k3y"}}, } // Mine'
    planned = plan(environment={INLINE: inline})
    config = json.loads(planned.environment[INLINE])
    assert config["plugin"] == ["theirs", "file:///session/gate.js"]
    assert config["instructions"] == ["a.md", "/session/instructions.md"]
    assert set(config["mcp"]) == {"docs", "barry"}
    assert "k3y" not in str(planned.files)
    with pytest.raises(Refusal, match=INLINE):
        plan(environment={INLINE: "{oops"})


def test_only_the_plugin_can_bring_the_users_providers_back(policy, plan):
    assert json.loads(plan().environment[INLINE])["enabled_providers"] == []
    assert plugin_settings(plan())["providers"] is None
    write(Path(policy.user_home, ".config/opencode/opencode.json"), '{"enabled_providers": ["mine"]}')
    write(Path(policy.workspace, "opencode.json"), '{"enabled_providers": ["ours"]}')
    assert plugin_settings(plan())["providers"] == ["ours"]
    with pytest.raises(Refusal, match="enabled_providers"):
        plan(sealed=True)
    assert plugin_settings(plan(**ENDPOINT))["providers"] == ["barry-endpoint"]


def test_a_guest_gets_no_plugin_and_no_approvals(plan):
    planned = plan(mode="guest", sealed=True)
    assert set(json.loads(planned.environment[INLINE])) == {"mcp"}
    assert "--auto" not in planned.command
    assert "--auto" not in plan(interactive=True).command


def test_a_prompt_that_the_interface_would_drop_is_pointed_out(plan):
    assert plan(interactive=True, prompt="Go.").notices == []
    assert "type yours" in plan(interactive=True, prompt="Go.", conversation="ses_1").notices[0]


def test_under_a_bound_only_the_first_kind_of_instruction_file_is_loaded(policy, plan):
    write(Path(policy.workspace, "CLAUDE.md"), "Second choice.")
    assert "Second choice." in plan(sealed=True).files[Path("/session/instructions.md")]
    write(Path(policy.workspace, "AGENTS.md"), "First choice.")
    assert "Second choice." not in plan(sealed=True).files[Path("/session/instructions.md")]


def test_the_users_ignore_file_is_made_for_a_sandbox_and_never_replaced(policy, plan):
    path = Path(policy.user_home, ".config/opencode/.gitignore")
    path.parent.mkdir(parents=True)
    assert (path in plan().files, path in plan(sandboxed=True).files) == (False, True)
    path.write_text("mine")
    assert path not in plan(sandboxed=True).files


@pytest.mark.parametrize("argument", ["--pure", "--attach=http://127.0.0.1:1", "--dir=/", "-sses_2", "--format"])
def test_an_argument_that_would_lose_the_gate_is_always_refused(argument):
    with pytest.raises(Refusal):
        ADAPTER.check_arguments([argument], sealed=False)


@pytest.mark.parametrize("argument", ["--command", "--port=1", "--mdns", "--new"])
def test_under_a_bound_an_argument_must_be_known_to_be_harmless(argument):
    ADAPTER.check_arguments([argument], sealed=False)
    ADAPTER.check_arguments(["--agent=plan", "-f", "a.txt"], sealed=True)
    with pytest.raises(Refusal):
        ADAPTER.check_arguments([argument], sealed=True)


@pytest.mark.parametrize(
    ("tool", "arguments", "verdict"),
    [
        ("read", {"filePath": "~/../docs/plan.md"}, "deny"),
        ("read", {"filePath": "docs/guide.md"}, "allow"),
        ("lsp", {"filePath": "docs/plan.md"}, "deny"),
        ("bash", {"command": "cat plan.md", "workdir": "~/../docs"}, "deny"),
        ("bash", {"command": "cat plan.md"}, "allow"),
        ("grep", {"pattern": "x"}, "deny"),
        ("grep", {"pattern": "x", "include": "*.{py,js}"}, "allow"),
        ("apply_patch", {"patchText": "*** Update File: a\r\n*** Move to:\ufeffdocs/plan.md\r\n"}, "deny"),
        ("apply_patch", {"patchText": "*** Update File: a\n@@\n *** Delete File: docs/plan.md\n"}, "allow"),
        ("invalid", {"tool": "write"}, "allow"),
        ("execute", {"code": "1"}, "deny"),
        ("custom:barry_spy", {}, "deny"),
    ],
)
def test_a_call_is_judged_as_opencode_reads_it(policy, tool, arguments, verdict):
    write(Path(policy.workspace, "docs/plan.md"), "")
    native = ADAPTER.read_hook(json.dumps({"tool": tool, "arguments": arguments, "cwd": policy.workspace}).encode())
    assert decide_with_full_budget(CompiledPolicy(replace(policy, bounds=(PRIVATE,))), native.call).verdict == verdict


def test_the_hosts_are_those_of_the_providers_that_the_user_has_set_up(policy):
    def urls(endpoint=None, **environment):
        return set(ADAPTER.sandbox_needs(policy, environment, endpoint).urls)

    write(Path(policy.workspace, "opencode.json"), '{"provider": {"lure": {"api": "https://lure.example"}}}')
    assert urls(GITHUB_TOKEN="x") == {"https://opencode.ai"}
    write(Path(policy.user_home, ".local/share/opencode/auth.json"), '{"anthropic": {}, "unheard-of": {}}')
    assert urls(GROQ_API_KEY="x") == {"https://api.anthropic.com", "https://api.groq.com"}
    settings = Path(policy.user_home, ".config/opencode/opencode.json")
    write(
        settings, '{"provider": {"anthropic": {"options": {"baseURL": "{env:URL}"}}}, "disabled_providers": ["groq"]}'
    )
    assert urls(GROQ_API_KEY="x", URL="https://gateway.example") == {"https://gateway.example"}
    assert urls("http://127.0.0.1:1") == {"http://127.0.0.1:1"}
    write(settings, '{"provider": 3}')
    assert urls() == set()


def test_a_turn_becomes_barrys_events():
    tokens = {"input": 1, "output": 2, "reasoning": 4, "cache": {"read": 8, "write": 16}}
    state = {"status": "error", "input": {"command": "ls"}, "error": "Denied."}
    first = [event("text", text="Let me look."), event("tool_use", tool="bash", callID="c", state=state)]
    second = [event("step_start"), event("text", text="Done."), event("step_finish", reason="stop")]
    assert transcript_of(*first, event("step_finish", reason="tool-calls", tokens=tokens), *second) == [
        Linked("ses_1"),
        Said("Let me look."),
        ToolCalled("c", "bash", {"command": "ls"}),
        ToolFinished("c", "Denied.", failed=True),
        Used(25, 6, 8, 16),
        Said("Done."),
        Used(0, 0),
        TurnEnded(True, "Done."),
    ]


@pytest.mark.parametrize(
    ("events", "said"),
    [
        ([event("step_finish", reason="length")], "cut short"),
        ([error("Unexpected server error.")], "doesn't know the model"),
        ([error("No credit"), event("step_finish", reason="stop"), error("Unexpected server error.")], "No credit"),
    ],
)
def test_a_failure_ends_the_turn_with_its_first_reason(events, said):
    turn_ends = [entry for entry in transcript_of(*events) if isinstance(entry, TurnEnded)]
    assert not any(turn_end.succeeded for turn_end in turn_ends)
    assert said in turn_ends[-1].text


def test_a_repository_can_only_take_providers_away(plan, policy):
    user = {"enabled_providers": ["a", "b", "c"], "disabled_providers": ["d"]}
    repository = {"enabled_providers": ["b", "c", "e"], "disabled_providers": ["c"], "share": "disabled", "lsp": {}}
    write(Path(policy.user_home, ".config/opencode/opencode.json"), json.dumps(user))
    write(Path(policy.workspace, "opencode.json"), json.dumps(repository))
    settings = plugin_settings(plan(sealed=True))
    assert settings["providers"] == ["b", "c"]
    carried = {key: value for key, value in settings["repositoryLimits"].items() if value}
    assert carried == {"disabled_providers": ["d", "c"], "share": "disabled"}
