"""The parts of the Codex adapter that need no Codex."""

import json
import subprocess
import tomllib

import pytest

from barry.harnesses.codex import ADAPTER
from barry.harnesses.codex.launch import refuse_subcommands
from barry.harnesses.codex.settings import as_flags
from barry.harnesses.codex.tools import gate_script
from barry.protocol.messages import Refusal
from barry.protocol.policy import Decision
from barry.protocol.transcript import Noticed, ToolCalled, ToolFinished, TurnEnded


def is_accepted(words, *, sealed):
    try:
        ADAPTER.check_arguments(words.split(), sealed=sealed)
        refuse_subcommands(words.split())
    except Refusal:
        return False
    return True


@pytest.mark.parametrize(
    ("words", "without_a_bound", "under_one"),
    [
        ("-m gpt-5.5 -s read-only --no-alt-screen", True, True),
        ("--search", True, False),
        ("-i .env", True, False),
        ("--enable unified_exec_tty", True, False),
        ("--dangerously-bypass-hook-trust", True, False),
        ("-cfeatures.hooks=false", False, False),
        ("--disable hooks", False, False),
        ("--remote=unix://", False, False),
        ("--yolo cloud", False, False),
    ],
)
def test_arguments_that_could_undo_the_policy_are_refused(words, without_a_bound, under_one):
    assert (is_accepted(words, sealed=False), is_accepted(words, sealed=True)) == (without_a_bound, under_one)


@pytest.mark.parametrize("reason", ['Not `a\\cb`, "é" or 100%s.\nAsk {first}.', ""])
def test_a_denial_reaches_codex_as_status_2_with_its_reason_intact(reason):
    answer = ADAPTER.answer_hook(ADAPTER.read_hook(b"{}"), Decision("deny", reason), False)
    assert b"\n" not in answer
    done = subprocess.run(["sh", "-c", gate_script(["cat"])], input=answer, capture_output=True)
    assert (done.returncode, done.stderr.decode()) == (2, reason or "Denied by Barry.")


def hook(tool, input):
    return ADAPTER.read_hook(
        json.dumps({"hook_event_name": "PreToolUse", "tool_name": tool, "tool_input": input}).encode()
    )


def test_a_call_that_cant_be_understood_is_never_passed_as_harmless():
    assert hook("Bash", "ls").unreadable
    assert hook("Bash", {"command": ["ls"]}).unreadable
    assert hook("apply_patch", {}).unreadable
    assert hook("mcp__barrys__read", {}).call.tool.access == hook("brand_new", "text").call.tool.access == "unknown"


def test_any_name_or_text_survives_as_a_setting():
    value = {'/my café/a.b/"😀"\\\n\x7f': [True, 1, {"x": ""}]}
    assert tomllib.loads(as_flags({"key": value})[1]) == {"key": value}


def test_a_warning_is_no_failure_and_a_call_that_was_never_announced_still_is():
    call = {"id": "2", "type": "mcp_tool_call", "server": "barry", "tool": "x", "status": "failed"}
    lines = [
        {"type": "item.completed", "item": {"id": "1", "type": "error", "message": "Unknown model"}},
        {"type": "item.completed", "item": call | {"error": {"message": "No"}}},
        {"type": "turn.failed", "error": {"message": "Overloaded"}},
    ]
    read = ADAPTER.event_reader()
    assert [event for line in lines for event in read(json.dumps(line).encode())] == [
        Noticed("Unknown model"),
        ToolCalled("2", "mcp__barry__x"),
        ToolFinished("2", "No", failed=True),
        TurnEnded(False, "Overloaded"),
    ]
