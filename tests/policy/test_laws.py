"""The laws of judging, on generated bounds and calls, beside a reference evaluator small enough to trust."""

from fnmatch import fnmatchcase

from hypothesis import given, settings
from hypothesis import strategies as st

from barry.policy.calls import call_from_probe
from barry.policy.decide import CompiledPolicy, decide_with_full_budget, is_listed
from barry.protocol.policy import Bound, Call, Grant, Policy, Rule, Tool
from barry.protocol.resolver import Probe

WORKSPACE = "/nonexistent/work"
STRICTNESS = ["allow", "ask", "deny"]

PATHS = ["a.pem", "src/a.pem", "src/b.py", "docs/src/c.md", "docs/d.md"]
COMMANDS = ["git push", "git push --force", "git status", "ls", "npm test"]
READ_ONLY = ["git status", "ls"]
HOSTS = ["example.com", "a.example.com", "b.a.example.com", "example.org"]
TOOLS = [Tool(name, space, access) for space in "xy" for name, access in [("get", "read"), ("drop", "write")]]
ENTRIES = {
    **dict.fromkeys(["files.deny", "files.denyWrite"], ("*.pem", "src", "docs/**", "src/*.py")),
    **dict.fromkeys(["files.except", "files.writable"], ("a.pem", "src", "docs/**", "*.md")),
    **dict.fromkeys(["shell.deny", "shell.ask", "shell.except", "shell.allow"], ("git", *COMMANDS)),
    **dict.fromkeys(["network.deny", "network.allow"], ("*", "*.example.com", *HOSTS)),
    **dict.fromkeys(["deniedTools", "askTools"], ("drop", "x:*", "y:g*")),
    "deniedAccess": ("write",),
}
MAY_BE_EMPTY = ("files.writable", "shell.allow", "network.allow")
CALLS = [
    *((kind, path) for kind in ("read", "write") for path in PATHS),
    *(("shell", command) for command in COMMANDS),
    *(("url", host) for host in HOSTS),
    *(("tool", tool) for tool in TOOLS),
]

deterministic = settings(derandomize=True, max_examples=80, deadline=None, database=None)
lists = {f: st.lists(st.sampled_from(e), min_size=f not in MAY_BE_EMPTY, max_size=2) for f, e in ENTRIES.items()}
bounds = st.fixed_dictionaries({}, optional=lists)
policies = st.lists(bounds, max_size=3)
grants = st.builds(Grant, st.sampled_from("xy"), st.sampled_from(["read", "readwrite"]), st.sampled_from("abc"))
EVERY_GRANT = (Grant("x", "readwrite", "all"), Grant("y", "readwrite", "all"))


def covers(kind, subject, entry):
    if kind == "tool":
        return fnmatchcase(subject.name, entry) or fnmatchcase(f"{subject.namespace}:{subject.name}", entry)
    if kind == "shell":
        return f"{subject} ".startswith(f"{entry} ")
    if kind == "url" or "/" in entry:
        return fnmatchcase(subject, entry)
    return any(fnmatchcase(name, entry) for name in subject.split("/"))


def reference(rules, kind, subject):
    """One bound's verdict."""

    def hit(field):
        return any(covers(kind, subject, entry) for entry in rules.get(field, ()))

    def outside(field):
        return field in rules and not hit(field)

    read_only, asks = "deniedAccess" in rules, False
    if kind == "read":
        denies = hit("files.deny") and not hit("files.except")
    elif kind == "write":
        listed = (hit("files.deny") or hit("files.denyWrite")) and not hit("files.except")
        denies = read_only or listed or outside("files.writable")
    elif kind == "url":
        denies = hit("network.deny") or outside("network.allow")
    elif kind == "tool":
        denies, asks = hit("deniedTools") or (read_only and subject.access == "write"), hit("askTools")
    else:
        # A push connects to a host that it does not name.
        has_host_rule = "*" in rules.get("network.deny", ()) or "*" not in rules.get("network.allow", ["*"])
        applies = not hit("shell.except")
        denies = (applies and hit("shell.deny")) or outside("shell.allow") or (read_only and subject not in READ_ONLY)
        denies, asks = denies or ("push" in subject and has_host_rule), applies and hit("shell.ask")
    return "deny" if denies else "ask" if asks else "allow"


def compiled(policy, granted=EVERY_GRANT):
    bounds = [Bound(repr(rules), rules={f: tuple(map(Rule, texts)) for f, texts in rules.items()}) for rules in policy]
    return CompiledPolicy(
        Policy(workspace=WORKSPACE, user_home="/nonexistent", bounds=tuple(bounds), grants=tuple(granted))
    )


def decisions(policy):
    compiled_policy = compiled(policy)
    calls = [
        Call(tool=subject) if kind == "tool" else call_from_probe(Probe(**{kind: subject})) for kind, subject in CALLS
    ]
    return [decide_with_full_budget(compiled_policy, call) for call in calls]


def strictness(policy):
    return [STRICTNESS.index(decision.verdict) for decision in decisions(policy)]


def denied(policy):
    return {call for call, level in zip(CALLS, strictness(policy), strict=True) if STRICTNESS[level] == "deny"}


@deterministic
@given(policies)
def test_the_strictest_of_the_references_verdicts_wins(policy):
    for call, decision in zip(CALLS, decisions(policy), strict=True):
        alone = [reference(rules, *call) for rules in policy]
        assert decision.verdict == max(alone, key=STRICTNESS.index, default="allow"), call


@deterministic
@given(policies, st.data())
def test_order_and_repeats_change_neither_verdict_nor_reason(policy, data):
    assert decisions(data.draw(st.permutations(policy + policy[:2]))) == decisions(policy)


@deterministic
@given(policies, bounds)
def test_another_bound_never_loosens_a_verdict(policy, extra):
    assert all(after >= before for before, after in zip(strictness(policy), strictness([*policy, extra]), strict=True))


@deterministic
@given(st.sampled_from(MAY_BE_EMPTY), st.data())
def test_allow_lists_intersect(field, data):
    first, second = ({field: data.draw(lists[field])} for _ in range(2))
    assert denied([first, second]) == denied([first]) | denied([second])


@deterministic
@given(policies, lists["files.except"])
def test_except_cannot_weaken_another_bound(policy, excepted):
    assert strictness([*policy, {"files.except": excepted}]) == strictness(policy)


@deterministic
@given(policies, lists["shell.except"])
def test_nor_can_an_exception_to_shell_rules(policy, excepted):
    assert strictness([*policy, {"shell.except": excepted}]) == strictness(policy)


@deterministic
@given(policies, st.lists(grants, max_size=3), grants, st.lists(bounds, max_size=1))
def test_another_trait_removes_a_tool_only_by_a_bound_that_it_carries(policy, granted, extra, carried):
    before, after = compiled(policy, granted), compiled(policy + carried, [*granted, extra])
    for tool in TOOLS:
        is_taken = any(reference(rules, "tool", tool) == "deny" for rules in carried)
        if is_listed(before, tool):
            assert is_listed(after, tool) != is_taken, tool
