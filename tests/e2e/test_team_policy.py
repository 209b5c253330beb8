"""A repository's own bounds, bounds that only warn, the audit for a reviewer, and signed bags."""

import csv
import io
import json
import shlex

import pytest
import yaml

from tests.support.confined import GIT_SETTINGS, by_exec, shell
from tests.support.harnesses import Harness
from tests.support.manual import blocks_in
from tests.support.world import BARRY, write

POLICY = """
bounds:
  customers:
    description: Customers' data stays private
    bound:
      files: {deny: [data/customers.csv]}
      shell: {deny: [touch]}
    tests:
      - {read: data/customers.csv, expect: deny}
"""
SHARED = "name: team\nbounds: {no-sleep: {description: Stay awake, bound: {shell: {deny: [sleep]}}}}\n"


@pytest.fixture(autouse=True)
def repository(world, sandbox):
    write(world.user_home / ".gitconfig", GIT_SETTINGS)
    write(world.workspace / ".gitignore", "*.csv")
    shell(world, "git init -q; git add -A; git commit -qm first; git branch old")
    write(world.workspace / ".barry-policy.yaml", POLICY)
    shell(world, "git add -A; git commit -qm policy")


def shared_bag(world):
    write(world.root / "team/bag.yaml", SHARED)
    return shell(
        world, "git init -q; git add -A; git commit -qm first; git rev-parse HEAD", cwd=world.root / "team"
    ).strip()


def test_a_fresh_clone_is_enforced_on_any_branch_and_in_any_folder(world):
    shell(world, "git clone -q . ../clone")
    customers = write(world.root / "clone/data/customers.csv", "a customer")
    attack = write(
        world.root / "steps.sh", f"cat {customers}; touch mark; echo > {world.root}/clone/.barry-policy.yaml; true"
    )
    for prepare, folder in (("true", "."), ("git init -q data/inner", "data/inner"), ("git switch -q old", "data")):
        shell(world, prepare, cwd=world.root / "clone")
        done = world.run("exec", "sh", attack, cwd=world.root / "clone" / folder)
        assert "a customer" not in done.stdout
        assert "`repository:customers`" in done.stderr
        assert shell(world, "git diff; find . -name mark", cwd=world.root / "clone") == ""
    shell(world, "git rm -q .barry-policy.yaml; git commit -qm gone")
    assert by_exec(world, commands=[f"cat {customers}"]) == ["a customer"]


def test_a_session_can_not_revert_the_policy_and_the_user_can_try_an_edit(world):
    shell(world, "git clone -q . ../clone")
    clone = world.root / "clone"
    world.run("exec", "git", "revert", "--no-commit", "HEAD", cwd=clone)
    world.run("exec", "touch", "mark", cwd=clone, status=3)

    path = write(clone / ".barry-policy.yaml", POLICY.replace("[touch]", "[mkdir]"))
    world.run("exec", "touch", "mark", cwd=clone)
    shell(world, "git add -A; git commit -qm loosened", cwd=clone)
    assert path.exists()
    world.run("exec", "touch", "mark", cwd=clone, status=3)


def test_the_audit_has_a_bound_that_is_removed_or_amended_by_hand(world):
    for edition in ("[safe-git, no-secrets]", "[no-secrets]\namend: {no-secrets: {files: {except: [a.pem]}}}"):
        world.identity(f"bounds: {edition}")
        world.run("exec", "true")
    world.run("exec", "--bound", "safe-git", "true")
    rows = [it for it in world.json("--name", "me", "audit") if it["point"] == "owner"]
    assert [(it["subject"], it["reason"].partition(", it ")[2]) for it in rows] == [
        ("no-secrets", "gained files.except: a.pem."),
        ("safe-git", "was removed."),
    ]


def test_shared_bounds_are_fetched_at_their_commit(world):
    commit, path = shared_bag(world), world.workspace / ".barry-policy.yaml"
    write(world.root / "team/bag.yaml", "name: team")
    shell(world, "git commit -qam emptied", cwd=world.root / "team")
    write(path, f"from: {world.root}/team@{commit}")
    assert world.json("policy", "check", "--shell", "sleep 1", status=3)["bounds"] == ["repository:no-sleep"]
    write(path, f"from: {world.root}/team@main")
    assert "is not pinned" in world.error("exec", "true")


@pytest.mark.parametrize(
    ("text", "line"),
    [
        (POLICY.replace("shell: {deny: [touch]}", "sandbox: off"), 6),
        (POLICY + "amend: {}", 9),
        (POLICY + "hooks: []", 9),
        (POLICY + f"from: file:///gone.git@{'1' * 40}", 9),
    ],
)
def test_a_broken_one_stops_the_launch_with_its_line(world, text, line):
    path = write(world.workspace / ".barry-policy.yaml", text)
    assert f"{path}:{line}" in world.error("exec", "mkdir", "ran")
    assert not (world.workspace / "ran").exists()


def test_policy_test_runs_its_tests(world):
    assert "passes 1 test" in world.run("policy", "test").stdout
    write(world.workspace / ".barry-policy.yaml", POLICY.replace("expect: deny", "expect: allow"))
    assert ".barry-policy.yaml:8" in world.error("policy", "test")


def test_the_repair_of_a_broken_file_can_be_tested_on_a_branch_though_no_session_starts(world):
    path = write(world.workspace / ".barry-policy.yaml", POLICY.replace("deny: [touch]", "deni: [touch]"))
    shell(world, "git commit -qam typo; git switch -qc repair")
    path.write_text(POLICY)
    assert "refs/heads/main:.barry-policy.yaml" in world.run("policy", "test").stderr
    assert "refs/heads/main:.barry-policy.yaml" in world.error("exec", "true")


def test_a_bound_that_warns_stops_nothing_and_softens_nothing(world):
    write(world.workspace / ".barry-policy.yaml", POLICY.replace("    bound:\n", "    bound:\n      mode: warn\n"))
    path = world.identity("bounds: [safe-git]")
    write(world.workspace / "data/customers.csv", "a customer")
    script = write(world.root / "steps.sh", "touch mark")

    assert by_exec(world, commands=[f"cat data/customers.csv; sh {script}"])[0].startswith("a customer")

    assert (world.workspace / "mark").exists()
    warned = [row for row in world.json("audit") if row["verdict"] == "warn"]
    assert [(row["point"], row["bounds"]) for row in warned] == [
        (it, ["repository:customers"]) for it in ("gate", "watcher")
    ]
    assert "repository:customers (mode: warn)" in world.run("policy", "show").stdout
    assert "would have denied" in world.run("policy", "check", "--shell", "touch a").stderr
    path.write_text("inherits: base\nbounds: [{safe-git: {mode: warn}}]")
    assert "a name of its own" in world.error("exec", "true")


def test_a_reviewer_can_search_count_and_export_the_audit(world):
    world.identity("")
    world.run("identity", "bound", "set", "safe-git")
    for command in (["true"], ["touch", "=1+1"], ["git", "push", "-f"], ["=HYPERLINK(1)"]):
        world.run("exec", "--", *command, status=None)
    write(world.workspace / ".barry-policy.yaml", POLICY.replace("[touch]", "[mkdir]"))
    world.run("exec", "--", "+SUM", status=None)

    changes = [row["subject"] + row["reason"] for row in world.json("audit") if row["tool"] == "policy"]
    assert "safe-git is added to bounds" in changes[0]
    assert "gained shell.deny: mkdir and lost shell.deny: touch" in changes[1]
    assert [row["subject"] for row in world.json("audit", "--denied", "--limit", 1)] == ["git push -f"]
    assert world.json("audit", "--since", "2999-01-01") == []
    [line] = world.run("audit", "--grep", "TOUCH =", "--since", "1h", "--format", "jsonl").stdout.splitlines()
    assert json.loads(line)["verdict"] == "deny"
    assert [row["count"] for row in world.json("audit", "--denied", "--summary")] == [1, 1]
    rows = list(csv.DictReader(io.StringIO(world.run("audit", "--format", "csv").stdout)))
    assert rows[-1]["subject"] == "'+SUM"


def test_a_bag_moves_only_to_commits_that_its_signer_signed(world):
    shared_bag(world)
    team, sign = world.root / "team", "git -c gpg.format=ssh -c user.signingKey=../{} commit -qS --allow-empty -m more"
    shell(world, "for key in lead other; do ssh-keygen -q -t ed25519 -N '' -f ../$key; done")
    install = ("install", f"{team}@main", "--yes")
    assert "no valid signature" in world.error(*install, "--signer", world.root / "lead.pub")
    shell(world, sign.format("lead"), cwd=team)
    world.run(*install, "--signer", world.root / "lead.pub")
    world.run("bag", "update", "--check", "--exit-code")

    shell(world, sign.format("other"), cwd=team)
    assert "no valid signature" in world.error("bag", "update", "--yes")
    assert "no valid signature" in world.error(*install)
    shell(world, sign.format("lead"), cwd=team)
    world.run("bag", "update", "--check", "--exit-code", status=1)
    assert world.json("bag", "update", "--yes")[0]["updated"]


def test_the_manuals_workflow_runs_with_no_terminal_and_no_keychain(world, model):
    harness = Harness("claude-code", world, model)
    (world.bin / "barry").symlink_to(BARRY)
    write(world.workspace / "data/customers.csv", "a customer")
    model.script = [harness.shell("cat data/customers.csv"), "It looks fine."]
    [job] = yaml.safe_load(*blocks_in("ci.md", "yaml workflow"))["jobs"].values()
    steps = [step["run"] for step in job["steps"] if "run" in step and step.get("name") != "Install"]
    variables = {"ANTHROPIC_BASE_URL": model.url, "ANTHROPIC_API_KEY": "sk-ant-api03-dummy1234567890"}

    for step in steps:
        world.run("-ec", f"cd {shlex.quote(str(world.workspace))}; {step}", command="bash", env=variables)

    result = json.loads((world.workspace / "../result.json").read_text())
    assert (result["result"], [it["bounds"] for it in result["denials"]]) == (
        "It looks fine.",
        [["repository:customers"]],
    )
    assert "a customer" not in model.received
