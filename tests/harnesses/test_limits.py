"""Each harness's rule syntax, as verdicts on calls to Barry's own tools."""

import json

import pytest

from barry.harnesses.limits import LimitsRequest
from barry.harnesses.registry import adapter_for
from barry.policy import tools
from barry.policy.calls import call_from_probe
from barry.policy.decide import CompiledPolicy, decide_with_full_budget
from barry.policy.harness_rules import with_harness_limits
from barry.protocol.messages import Refusal
from barry.protocol.policy import Call, Grant, HarnessLimits, Policy, Tool
from barry.protocol.resolver import Probe
from tests.support.world import write

CLAUDE, OPENCODE, CODEX = ".claude/settings.json", "opencode.json", ".codex/rules/a.rules"
HARNESSES = {CLAUDE: "claude-code", OPENCODE: "opencode", CODEX: "codex", ".cursor/cli.json": "cursor"}
TOOLS = {"shell": ("bash", "bash"), "read": ("files", "read"), "write": ("files", "write"), "url": ("web", "fetch")}


def limits_of(root, name, text, mode="hosted"):
    workspace = root / "my café [1]"
    write(workspace / name, "").write_bytes(text.encode())
    grants = tuple(Grant(namespace, "readwrite", "all") for namespace in ("bash", "files", "web", "imported"))
    policy = Policy(workspace=str(workspace), user_home=str(root / "home"), grants=grants)
    request = LimitsRequest(HARNESSES[name], policy, {}, mode, interactive=False, arguments=(), sealed=True)
    return policy, adapter_for(HARNESSES[name]).read_limits(request)


def verdicts(root, name, text, calls, mode="hosted"):
    policy, limits = limits_of(root, name, text, mode)
    compiled = CompiledPolicy(with_harness_limits(policy, HarnessLimits(limits.rules)))
    return {call: decide_with_full_budget(compiled, call_of(call)).verdict for call in calls}


def call_of(words):
    kind, subject = words.split(" ", 1)
    if kind == "mcp":
        server, name = subject.split()
        return Call(tool=Tool(name, "imported", server_names=(server,)))
    plain = call_from_probe(Probe(**{kind: subject}))
    return Call(tool=tools.bag_tool(*TOOLS[kind], "write"), files=plain.files, commands=plain.commands, urls=plain.urls)


def denying(*rules):
    return json.dumps({"permissions": {"deny": rules}})


def permitting(**permission):
    return json.dumps({"permission": permission})


CASES = [
    (
        CLAUDE,
        denying("Bash(touch *)", "Bash(git push:*)", "Bash(make)", "Bash(curl * | sh)", 5, "Bash("),
        ["shell touch", "shell ls && /bin/touch a", "shell sh -c 'git push'", "shell make", "shell curl a.test | sh"],
        ["shell touchy a", "shell echo touch a", "shell make test", "shell git pushy", "shell curl a.test"],
    ),
    (
        CLAUDE,
        denying("Read(./a.csv)", "Read(/top)", "Read(~/notes/**)", "Read(//etc/x*)", "Edit(gen/*.py)", "Read([z-a])"),
        ["read sub/a.csv", "write a.csv", "shell cat top/b", "read ~/notes/a", "read /etc/xy", "shell echo > gen/a.py"],
        ["read b.csv", "read sub/top", "read /a.csv", "read gen/a.py", "write gen/sub/a.py", "shell echo a.csv"],
    ),
    (CLAUDE, denying("Read(*.env)", "Read(!sample.env)"), ["read a.env"], ["read sample.env"]),
    (
        CLAUDE,
        denying("WebFetch(domain:a.test)", "WebFetch(domain:*.b.test)", "Edit"),
        ["url https://A.test:8/x", "url http://u@c.b.test", "write a"],
        ["url https://a.test.org", "url https://c.test/a.test", "read a"],
    ),
    (
        CLAUDE,
        denying("mcp__db", "mcp__my_crm__drop_*"),
        ["mcp db any", "mcp my.crm drop-table"],
        ["mcp db-2 any", "mcp my.crm look", "shell ls"],
    ),
    (
        CLAUDE,
        "\ufeff" + json.dumps({"permissions": {"deny": ["Bash"]}}, indent=2).replace("\n", "\r\n"),
        ["shell ls"],
        [],
    ),
    (
        OPENCODE,
        permitting(bash={"*": "deny", "git *": "allow", "uv run *": "allow", "git push *": "deny"}),
        ["shell ls", "shell git push", "shell git status | head", "shell uv run git push"],
        ["shell git status", "shell cd src && git log", "shell uv run pytest"],
    ),
    (
        OPENCODE,
        permitting(edit={"*": "deny", "docs/*.md": "allow"}, external_directory={"*": "deny", "~/open/*": "allow"}),
        ["write a.py", "read /etc/hosts", "shell cat ../a"],
        ["write docs/sub/a.md", "read a.py", "read ~/open/a", "shell make > log"],
    ),
    (
        OPENCODE,
        json.dumps({"tools": {"write": False}, "agent": {"build": {"permission": {"db_*": "deny"}}}}),
        ["write a", "mcp db drop"],
        ["read a", "mcp crm drop"],
    ),
    (
        CODEX,
        'GIT = ["git"]\nfor verb in ["push", "reset"]:\n    prefix_rule(pattern=GIT + [verb], decision="forbidden")\n'
        'prefix_rule([["npm", "pnpm"], "publish"], "forbidden")\nprefix_rule(pattern=["git"])\n',
        ["shell git push -f", "shell git reset", "shell pnpm publish"],
        ["shell git pull", "shell npm publisher"],
    ),
    (
        ".cursor/cli.json",
        denying("Shell(rm)", "Read(.env*)", "Write(src/**)", "Mcp(db:drop)"),
        ["shell rm a", "read api/.env", "write src/a/b", "mcp db drop"],
        ["shell rmdir a", "read src/a", "mcp db look"],
    ),
]


@pytest.mark.parametrize(("name", "text", "denied", "allowed"), CASES)
def test_a_rule_denies_what_it_does_in_its_harness(tmp_path, name, text, denied, allowed):
    expected = dict.fromkeys(denied, "deny") | dict.fromkeys(allowed, "allow")
    assert verdicts(tmp_path, name, text, expected) == expected


@pytest.mark.parametrize(("mode", "verdict"), [("hosted", "ask"), ("instrumented", "deny")])
def test_an_ask_is_refused_where_the_harness_would_have_nobody_to_ask(tmp_path, mode, verdict):
    assert verdicts(tmp_path, OPENCODE, permitting(bash="ask"), ["shell ls"], mode) == {"shell ls": verdict}


@pytest.mark.parametrize(
    ("name", "text"),
    [(CODEX, "prefix_rule(pattern=make())"), (CODEX, "prefix_rule(pattern=["), (OPENCODE, '{"permission": {"bash')],
)
def test_rules_that_cannot_be_read_stop_the_launch(tmp_path, name, text):
    with pytest.raises(Refusal, match=name):
        limits_of(tmp_path, name, text)


def test_claude_codes_settings_are_named_if_they_cannot_be_read(tmp_path):
    [notice] = limits_of(tmp_path, CLAUDE, '{"permissions": {"de')[1].notices
    assert CLAUDE in notice
