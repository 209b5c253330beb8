"""The text of a call that waits, and which calls a harness's own prompt may answer."""

import json
import sys

import pytest

from barry.approvals.prompts import text_for_prompt
from barry.approvals.text import LARGEST_CALL, describe_call, visible
from barry.protocol.framing import encode
from barry.protocol.policy import Call, Policy
from barry.secrets.masking import Mask

POLICY = Policy(workspace="/srv/my café", user_home="/home/ada", identity="me")
HEADINGS = "Identity: me\nProject: /srv/my café\nTool: Bash"
MASK = Mask({"TOKEN": "hunter2-hunter2", "PIN": "90210417"})


def whole(tool="Bash", cwd=None, **arguments):
    return describe_call(tool, Call(cwd=cwd), arguments, POLICY, MASK)


SPELLINGS = {
    "an escape": ("a\x1b[2Kb", "a⟨U+001B⟩[2Kb"),
    "a carriage return": ("rm x\r\nls", "rm x⟨U+000D⟩\nls"),
    "a one-byte escape": ("\x9b2J", "⟨U+009B⟩2J"),
    "a change of direction": ("a\u202eb", "a⟨U+202E⟩b"),
    "a space that a shell takes for a letter": ("a\u00a0#b", "a⟨U+00A0⟩#b"),
    "a line separator": ("a\u2028b", "a⟨U+2028⟩b"),
    "a tag character": ("a\U000e0041", "a⟨U+E0041⟩"),
    "a variation selector": ("a\U000e0100", "a⟨U+E0100⟩"),
    "a filler": ("a\u3164b", "a⟨U+3164⟩b"),
    "a stack of accents": ("a" + "\u0301" * 4, "a" + "⟨U+0301⟩" * 4),
    "an imitation of a code": ("⟨U+001B⟩", "⟨U+27E8⟩U+001B⟩"),
    "ordinary text": ("café cafe\u0301 日本語 हिन्दी\t\\x1b 🙂\n", "café cafe\u0301 日本語 हिन्दी\t\\x1b 🙂\n"),
}


@pytest.mark.parametrize(("text", "shown"), SPELLINGS.values(), ids=list(SPELLINGS))
def test_a_hidden_character_is_spelled_out(text, shown):
    assert visible(text) == shown


def test_no_unprintable_character_is_left():
    shown = visible("".join(map(chr, range(sys.maxunicode + 1))))
    assert shown.replace("\n", "").replace("\t", "").isprintable()


def test_every_argument_is_shown_and_none_can_pass_for_a_heading():
    arguments = {"sql": "SELECT 1\nIdentity: other", "dry": False, "word": "false", "x\nTool": " a", "ids": [1]}
    assert whole(cwd="/srv/else", **arguments).text.split("\n") == [
        "Identity: me",
        "Project: /srv/my café",
        "Folder: /srv/else",
        "Tool: Bash",
        "  sql:",
        "    | SELECT 1",
        "    | Identity: other",
        "  dry = false",
        "  word: false",
        "  x⟨U+000A⟩Tool:",
        "    |  a",
        "  ids =",
        "    | [",
        "    |   1",
        "    | ]",
    ]


def test_secrets_are_masked_at_any_depth_and_any_number_can_be_sent():
    found = whole(headers={"hunter2-hunter2": ["Bearer hunter2-hunter2"]}, pin=90210417, count=7, huge=10**30)
    assert found.arguments == {
        "headers": {"[secret:TOKEN]": ["Bearer [secret:TOKEN]"]},
        "pin": "[secret:PIN]",
        "count": 7,
        "huge": str(10**30),
    }
    assert b"hunter2" not in encode(found) + found.text.encode()


def test_a_call_that_cannot_be_shown_has_no_description():
    assert whole(content="x" * (LARGEST_CALL - 100)).text.count("x") == LARGEST_CALL - 100
    assert whole(content="x" * LARGEST_CALL) is None
    assert whole(nested=json.loads("[" * 900 + "]" * 900)) is None


PROMPTS = {
    "the prompt shows a command itself": ("claude-code", {"command": "ls\n" * 300}, HEADINGS),
    "other arguments are added": ("claude-code", {"command": "ls", "timeout": 5}, f"{HEADINGS}\n  timeout = 5"),
    "a hidden character is added": ("claude-code", {"command": "a\u200b"}, f"{HEADINGS}\n  command: a⟨U+200B⟩"),
    "a control character": ("pi", {"command": "rm x\rls  "}, None),
    "a line that the prompt would cut": ("claude-code", {"command": "x" * 1001}, None),
    "too many lines": ("claude-code", {"command": "ls\n" * 400}, None),
    "too many rows of other arguments": ("claude-code", {"command": "ls", "description": "a\n" * 6}, None),
    "wide characters fill more rows": ("claude-code", {"command": "ls", "description": "語" * 250}, None),
    "an unknown harness shows nothing itself": ("fork", {"command": "ls"}, f"{HEADINGS}\n  command: ls"),
}


@pytest.mark.parametrize(("harness", "arguments", "added"), PROMPTS.values(), ids=list(PROMPTS))
def test_a_prompt_gets_only_a_call_that_it_can_show(harness, arguments, added):
    assert text_for_prompt(harness, whole(**arguments)) == added
