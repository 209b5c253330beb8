"""Tools, grants, the wording of a decision, and its limits."""

import pytest
from msgspec.structs import replace

from barry.policy import tools
from barry.policy.decide import CompiledPolicy, decide, decide_with_full_budget, is_listed, without_denied_secrets
from barry.policy.disk import Disk, OverBudget
from barry.protocol.policy import Call, FileUse, Grant, NameFilter, Tool

DELETE = Tool("delete_repo", "github")
GET = Tool("get_issue", "github", "read")
OWN_SHELL = tools.bag_tool("bash", "bash", "write")
GRANTS = (Grant("github", "readwrite", "github"), Grant("bash", "readwrite", "coding"))
TOOL_CASES = {
    "by name": ({"deniedTools": ["delete_repo"]}, DELETE, "deny"),
    "by namespace and glob": ({"deniedTools": ["github:delete_*"]}, DELETE, "deny"),
    "a part of a name is no match": ({"deniedTools": ["delete", "git:*"]}, DELETE, "allow"),
    "asks": ({"askTools": ["github:*"]}, GET, "ask"),
    "a denial beats asking": ({"askTools": ["*"], "deniedTools": ["get_*"]}, GET, "deny"),
    "Barry's shell is a Bash": ({"deniedTools": ["Bash"]}, OWN_SHELL, "deny"),
    "so is a harness's": ({"deniedTools": ["Bash"]}, replace(tools.SHELL, name="exec"), "deny"),
    "an unlabelled tool writes": ({"deniedAccess": ["write"]}, DELETE, "deny"),
    "a read tool doesn't": ({"deniedAccess": ["write"]}, GET, "allow"),
    "the shell stays under readonly": ({"deniedAccess": ["write"]}, OWN_SHELL, "allow"),
    "an unknown native tool, under a bound": ({"shell": {"deny": ["rm"]}}, Tool("New", access="unknown"), "deny"),
    "an unknown native tool, under none": (None, Tool("New", access="unknown"), "allow"),
    "no grant": (None, Tool("get", "jira", "read"), "deny"),
}


def shell(command):
    return Call(tool=tools.SHELL, commands=(command,))


@pytest.mark.parametrize(("rules", "tool", "verdict"), TOOL_CASES.values(), ids=list(TOOL_CASES))
def test_a_tool_is_listed_unless_it_is_denied(machine, rules, tool, verdict):
    compiled = CompiledPolicy(replace(machine.compiled(rules).policy, grants=GRANTS))
    assert decide_with_full_budget(compiled, Call(tool=tool)).verdict == verdict
    assert is_listed(compiled, tool) == (verdict != "deny")


def test_a_read_grant_gives_read_tools_and_read_only_commands(machine):
    compiled = CompiledPolicy(
        replace(machine.policy(), grants=tuple(replace(grant, access="read") for grant in GRANTS))
    )
    calls = [Call(tool=GET), Call(tool=DELETE), *(Call(tool=OWN_SHELL, commands=(c,)) for c in ("ls", "rm a"))]
    assert [decide_with_full_budget(compiled, call).verdict for call in calls] == ["allow", "deny", "allow", "deny"]


def test_a_decision_names_the_bound_the_rule_its_line_and_the_match(machine):
    compiled = machine.compiled({"shell": {"deny": ["ls", "rm -rf"]}})
    assert decide_with_full_budget(compiled, shell("cd src && rm -fr a")).reason == (
        "Denied by bound `case` (shell.deny: rm -rf, at identity.yaml:4): the call runs `rm -fr a`."
    )


def test_a_native_search_is_denied_until_it_is_narrowed(machine):
    compiled = machine.compiled(shipped=["no-secrets"])
    whole, narrow = (Call(files=(FileUse(".", "read", NameFilter(only)),)) for only in [(), ("*.py",)])
    assert "narrow it" in decide_with_full_budget(compiled, whole).reason
    assert decide_with_full_budget(compiled, narrow).verdict == "allow"


def test_a_new_link_changes_the_next_verdict(own_machine):
    compiled, call = own_machine.compiled(shipped=["no-secrets"]), shell("cat later")
    assert decide_with_full_budget(compiled, call).verdict == "allow"
    (own_machine.workspace / "later").symlink_to(".env")
    assert decide_with_full_budget(compiled, call).verdict == "deny"


@pytest.mark.parametrize(("ignores_case", "verdict"), [(True, "deny"), (False, "allow")])
def test_case_is_ignored_where_the_file_system_ignores_it(machine, ignores_case, verdict):
    disk = Disk()
    disk.ignores_case = lambda path: ignores_case
    assert decide(machine.compiled(shipped=["no-secrets"]), shell("cat .ENV"), disk).verdict == verdict


@pytest.mark.parametrize(("path", "verdict"), [("../scratch", "allow"), ("~/a", "deny"), ("~", "deny")])
def test_a_home_in_the_temporary_folder_is_not_temporary(machine, path, verdict):
    policy = machine.policy(shipped=["workspace-only"])
    compiled = CompiledPolicy(replace(policy, places={**policy.places, "tmp": (str(machine.root),)}))
    assert decide_with_full_budget(compiled, Call(files=(FileUse(path, "write"),))).verdict == verdict


def test_denied_secrets_are_withheld(machine):
    policy = machine.compiled({"secrets": {"deny": ["AWS_*"]}}).policy
    assert without_denied_secrets(policy, {"AWS_KEY": "a", "NOT_AWS_KEY": "b"}) == {"NOT_AWS_KEY": "b"}


@pytest.mark.parametrize(
    "call",
    [
        shell("ls;" * 300_000),
        shell("cat {a..z}{a..z}{a..f}"),
        Call(files=(FileUse("a/" * 500_000, "read"),)),
        Call(urls=("https://" + "a." * 500_000,)),
    ],
    ids=["a long command", "braces", "a long path", "a long URL"],
)
def test_a_small_budget_is_not_overspent(machine, call):
    with pytest.raises(OverBudget):
        decide(machine.compiled(shipped=["no-secrets"]), call, Disk(1_500))


def test_a_command_past_a_limit_is_refused_under_any_policy(machine):
    assert "1 MiB" in decide(machine.compiled(), shell("a" * (2 << 20)), Disk(1_500)).reason


def test_a_path_too_deep_to_follow_is_refused(machine):
    assert "too many" in decide_with_full_budget(machine.compiled(), shell("cat " + "a/" * 400_000)).reason
