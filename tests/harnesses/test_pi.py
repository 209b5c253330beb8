"""The parts of pi's adapter that need no pi."""

import json
from pathlib import Path

import pytest

from barry.harnesses.adapter import LaunchContext
from barry.harnesses.pi import ADAPTER
from barry.harnesses.pi.launch import context_files
from barry.policy.decide import CompiledPolicy
from barry.protocol.messages import Refusal
from barry.protocol.policy import Bound, FileUse, NameFilter, Policy
from barry.protocol.transcript import Linked, Noticed, Said, ToolCalled, ToolFinished, TurnEnded, Used
from tests.support.world import write


@pytest.fixture
def policy(tmp_path):
    return Policy(workspace=str(tmp_path / "work"), user_home=str(tmp_path / "home"))


@pytest.fixture
def plan(policy):
    def plan(*, sealed=False, environment=None, interactive=False, **options):
        bounds = (Bound(name="any", description="", rules={}),) if sealed else ()
        compiled = CompiledPolicy(Policy(workspace=policy.workspace, user_home=policy.user_home, bounds=bounds))
        arguments = ("id", compiled, "pi", Path("/session"), ["gate.sock"], ["relay"], environment or {}, interactive)
        return ADAPTER.plan(LaunchContext(*arguments, **options))

    return plan


def transcript_of(*events):
    read = ADAPTER.event_reader()
    return [entry for event in events for entry in read(json.dumps(event).encode())]


def answer(text="", **fields):
    content = [{"type": "thinking", "thinking": "Hm."}, {"type": "text", "text": text}]
    return {"type": "message_end", "message": {"role": "assistant", "content": content, **fields}}


def test_an_endpoint_needs_a_models_name(plan):
    with pytest.raises(Refusal, match="--model"):
        plan(endpoint="http://127.0.0.1:1")


def test_the_endpoints_key_is_in_no_file_or_argument_and_goes_nowhere_without_an_endpoint(plan):
    environment = {"BARRY_ENDPOINT_KEY": "its-key"}
    planned = plan(endpoint="http://127.0.0.1:1", model="m", environment=environment)
    assert "its-key" not in f"{planned.command}{planned.files}"
    assert "its-key" not in repr(plan(environment=environment))


def test_a_file_is_attached_only_without_a_bound(plan):
    assert plan(arguments=["@.env"]).command[-1] == "@.env"
    with pytest.raises(Refusal, match=r"@\.env"):
        plan(sealed=True, arguments=["@.env"])


def test_a_guest_gets_no_gate_and_no_ceiling(plan):
    planned = plan(sealed=True, mode="guest")
    assert planned.required_points == {"mcp"}
    assert not {"--exclude-tools", "--no-extensions"} & set(planned.command)


@pytest.mark.parametrize("flag", ["--mode", "-p", "--no-mcp", "--session", "--agent-dir=x"])
def test_some_arguments_are_always_refused(flag):
    with pytest.raises(Refusal):
        ADAPTER.check_arguments([flag], sealed=False)


@pytest.mark.parametrize("flag", ["-e", "-a", "--approve", "-xt", "--skill", "--system-prompt", "--fork", "--new"])
def test_others_are_refused_under_a_bound(flag):
    ADAPTER.check_arguments([flag], sealed=False)
    with pytest.raises(Refusal):
        ADAPTER.check_arguments([flag], sealed=True)


def test_harmless_arguments_pass():
    ADAPTER.check_arguments(["--thinking", "high", "-np", "-nc", "--tools", "read"], sealed=True)


def test_a_glob_narrows_a_search_and_powershell_is_unknown():
    def call(tool, **arguments):
        return ADAPTER.read_hook(json.dumps({"tool": tool, "arguments": arguments}).encode()).call

    assert call("grep", glob="*.py").files == (FileUse(".", "read", NameFilter(only=("*.py",))),)
    assert call("powershell", command="ls").tool.access == "unknown"
    assert call("mcp__barry__read") is None


def test_a_repositorys_instructions_cannot_link_out_of_it_but_the_users_can(tmp_path, policy):
    for folder in ("work", "own"):
        (tmp_path / folder).mkdir()
        (tmp_path / folder / "AGENTS.md").symlink_to(write(tmp_path / "elsewhere", folder))
    result = context_files(CompiledPolicy(policy), tmp_path / "own")
    assert [file["path"] for file in result if str(tmp_path) in file["path"]] == [str(tmp_path / "own/AGENTS.md")]


def test_a_turn_that_recovers_from_an_error_succeeds_and_counts_cached_tokens():
    assert transcript_of(
        {"type": "session", "id": "c"},
        {"type": "message_end", "message": {"role": "user", "content": "Go."}},
        answer(stopReason="error", errorMessage="529"),
        {"type": "auto_retry_start", "errorMessage": "529"},
        {"type": "tool_execution_start", "toolCallId": "1", "toolName": "ls", "args": {"path": "x"}},
        {"type": "tool_execution_end", "toolCallId": "1", "result": answer("No.")["message"], "isError": True},
        {"type": "compaction_end", "result": {"summary": "", "usage": {"input": 5, "output": 6}}},
        answer("Done.", stopReason="stop", usage={"input": 1, "cacheRead": 10, "cacheWrite": 100, "output": 2}),
        {"type": "agent_settled"},
    ) == [
        Linked("c"),
        Noticed("pi is trying again after: 529"),
        ToolCalled("1", "ls", {"path": "x"}),
        ToolFinished("1", "No.", failed=True),
        Used(5, 6),
        Said("Done."),
        Used(111, 2, 10, 100),
        TurnEnded(True, "Done."),
    ]


@pytest.mark.parametrize("reason", ["error", "aborted", "length"])
def test_a_turn_fails_with_its_last_request(reason):
    assert not transcript_of(answer("Half", stopReason=reason), {"type": "agent_settled"})[-1].succeeded


def test_the_sandbox_opens_only_the_providers_that_the_user_has_set_up(policy):
    folder = Path(policy.user_home, "moved")
    write(folder / "auth.json", json.dumps({"anthropic": {}, "llama.cpp": {"env": {"LLAMA_BASE_URL": "http://l:1"}}}))
    write(folder / "settings.json", json.dumps({"defaultProvider": "amazon-bedrock", "sessionDir": "~/talks"}))
    write(folder / "models.json", '{"providers": {"a": {"models": [{"baseUrl": "http://m/v1"},]}}} // mine')
    environment = {"PI_CODING_AGENT_DIR": "~/moved", "GROQ_API_KEY": "k", "XAI_API_KEY": "", "AWS_REGION": "eu-west-1"}

    result = ADAPTER.sandbox_needs(policy, environment, None)

    assert set(result.urls) == {
        "https://api.anthropic.com",
        "https://platform.claude.com",
        "https://api.groq.com",
        "https://bedrock-runtime.eu-west-1.amazonaws.com",
        "http://m/v1",
    }
    assert result.state == (str(folder), f"{policy.user_home}/talks")
    assert ADAPTER.sandbox_needs(policy, environment, "http://e").urls == ("http://e",)


@pytest.mark.parametrize("content", ["", "[1]", "{broken", '{"mcpServers": 1, "x": {"env": 2}}'])
def test_a_broken_file_of_the_users_is_left_for_pi_to_report(policy, plan, content):
    for name in ("auth", "settings", "models", "mcp"):
        write(Path(policy.user_home, f".pi/agent/{name}.json"), content)
    assert ADAPTER.sandbox_needs(policy, {}, None).urls == ()
    assert plan().notices == []
