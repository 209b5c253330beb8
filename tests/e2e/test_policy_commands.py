"""Bags of policy, and the commands that explain a policy."""

import json

import pytest

from tests.support.world import EXAMPLES, write


@pytest.fixture
def reviewer(world):
    world.identity("")
    for bag in ("octo", "review-policy"):
        world.run("install", EXAMPLES / bag)
    return world.run("pack", "octo", "review-policy")


def by_name(rows):
    return {row["name"]: row for row in rows}


def test_the_review_policy_example(world, reviewer):
    assert "`review-policy:reviewer`" in reviewer.stderr
    trait = by_name(world.json("trait", "list"))["review-policy:reviewer"]
    assert (trait["namespaces"], trait["access"]) == (["octo"], "read")
    assert trait["bounds"] == ["review-policy:no-credentials", "readonly"]
    bound = by_name(world.json("bound", "list"))["review-policy:no-credentials"]
    assert bound["rules"] == {"files.deny": ["*.env", "*.pem", "~/.ssh/**"]}
    assert "*.env, *.pem, ~/.ssh/**" in world.run("bound", "list").stdout
    assert "passes 2 tests" in world.run("bag", "check", "review-policy").stdout

    selection = ("--traits", "review-policy:reviewer")
    assert world.verdict("--tool", "list_issues") == "deny"
    assert world.verdict(*selection, "--tool", "list_issues") == "allow"
    assert world.verdict(*selection, "--tool", "octo:create_issue", "--args", '{"title": "x"}') == "deny"


def test_show_gives_grants_origins_and_what_enforces_them(world, reviewer):
    selection = ("--no-traits", "--traits", "review-policy:reviewer")
    shown = world.json("policy", "show", "--sandbox", "off", *selection)
    assert shown["tools"] == ["octo:list_issues"]
    bound = by_name(shown["bounds"])["review-policy:no-credentials"]
    assert bound["origin"] == f"{EXAMPLES}/review-policy/bag.yaml:8"
    assert "review-policy:reviewer" in bound["source"]
    assert bound["enforcement"] == {"files": {"barry_tools": "guards", "native_tools": "gate", "child_processes": None}}
    as_guest = world.run("policy", "show", "--sandbox", "off", *selection, "--mode", "guest").stdout
    assert "review-policy:no-credentials\tfiles\tguards\tnothing\tnothing" in as_guest


def test_check_exits_by_verdict_and_says_where_the_rule_is(world):
    path = world.identity("bounds:\n  - mine:\n      description: Use make clean\n      shell: {deny: [rm -rf]}\n")
    assert world.run("policy", "check", "--shell", "rm x").stdout.startswith("allow")
    world.run("--bound", "ask-push", "policy", "check", "--shell", "git push", status=4)
    answer = world.json("policy", "check", "--shell", "ls && rm -fr build", status=3)
    assert (answer["verdict"], answer["bounds"]) == ("deny", ["mine"])
    for part in ("shell.deny: rm -rf", f"{path}:5", "rm -fr build", "Use make clean"):
        assert part in answer["reason"]
    assert world.json("audit") == world.json("session", "list") == []


def test_check_takes_the_workspace_and_the_sandbox_into_account(world):
    write(world.root / "other/.env", "")
    search = ("--bound", "no-secrets", "--shell", "grep -r KEY .")
    assert world.verdict(*search) == "allow"
    assert world.verdict(*search, "--cwd", world.root / "other") == "deny"
    assert world.verdict(*search, "--cwd", world.root / "other", "--sandboxed") == "allow"


def test_a_batch_gets_one_answer_a_line(world):
    lines = [
        '\ufeff{"read": ".env"}',
        "",
        '{"shell": "ls"}',
        "nonsense",
        '{"tool": "Read", "args": {"file_path": "a.pem"}}',
    ]
    lines += ['{"url": "https://example.com"}'] * 3000
    answers = world.run("policy", "check", "--bound", "no-secrets", "--batch", input="\r\n".join(lines)).stdout
    verdicts = [json.loads(line)["verdict"] for line in answers.splitlines()]
    assert verdicts == ["deny", "allow", "deny", "deny", *["allow"] * 3000]


def test_an_edited_bag_applies_at_once_and_sync_reports_it(world):
    manifest = "enforce: [guard]\nbounds: {guard: {description: No, bound: {shell: {deny: [%s]}}}}"
    folder = world.bag("team", manifest % "curl")
    assert "now carries `team:guard`" in world.run("pack", "team").stderr
    assert world.verdict("--no-traits", "--shell", "curl x") == "deny"
    write(folder / "bag.yaml", "name: team\n" + manifest % "wget")
    assert (world.verdict("--shell", "curl x"), world.verdict("--shell", "wget x")) == ("allow", "deny")
    assert world.json("bag", "sync-traits", "team") == [{"name": "team", "traits": [], "bounds": ["team:guard"]}]
    assert "in use by `base`" in world.error("uninstall", "team")
    world.run("unpack", "team")
    world.run("uninstall", "team")
    assert "team" not in by_name(world.json("bag", "list"))


def test_bag_check_runs_a_bounds_tests_and_follows_its_references(world):
    manifest = """
        name: team
        traits:
          dev: {description: Dev, bounds: [gaurd]}
        bounds:
          guard:
            description: No
            bound: {shell: {deny: [git push --force]}}
            tests:
              - {shell: git push -f, expect: deny}
              - {shell: git push, expect: deny}
    """
    path = write(world.workspace / "bag.yaml", manifest)
    problems = world.error("bag", "check")
    assert f"{path}:3:" in problems
    assert "Did you mean `team:guard`?" in problems
    assert f"{path}:10: `team:guard` must deny `git push`, but gives allow" in problems
    assert ":9:" not in problems


def test_outside_a_bag_every_installed_one_is_checked(world):
    assert "you have installed no bag" in world.error("bag", "check")
    action = write(world.bag("first") / "actions/greet/action.yaml", "name: greet\ndescription: Greets\npromt: Hello")
    world.bag("second")

    done = world.run("bag", "check", status=1)

    assert f"{action}:3: unknown key `promt`" in done.stderr
    assert done.stdout == "ok: `second` is sound.\n"
    write(action, action.read_text().replace("promt", "prompt"))
    assert [(it["subject"], it["problems"]) for it in world.json("bag", "check")] == [("first", []), ("second", [])]


def test_a_broken_bag_is_not_installed(world):
    path = write(world.root / "bad/bag.yaml", "name: bad\nbounds:\n  keys:\n    bound: {files: {deny: [*.pem]}}\n")
    assert f"{path}:4:" in world.error("install", path.parent)
    assert "bad" not in by_name(world.json("bag", "list"))


MISTAKES = [
    (["polcy"], 2, "Did you mean `policy`?"),
    (["policy", "check"], 2, "exactly one of"),
    (["policy", "check", "--tool", "x", "--args", "[1]"], 2, "JSON object"),
    (["policy", "check", "--shell", "ls", "--cwd", "nowhere"], 2, "does not exist"),
    (["policy", "check", "--shell", "ls", "--bound", "redonly"], 1, "Did you mean `readonly`?"),
    (["policy", "check", "--shell", "ls", "--traits", "codin"], 1, "Did you mean `coding`?"),
    (["policy", "check", "--shell", "ls \udcff"], 1, "UTF-8"),
    (["--bound", "readonly"], 1, "needs `--prompt`"),
    (["--no-ui", "hello"], 2, "unexpected extra argument"),
    (["--prompt", "x", "--harness", "cladue"], 1, "there is no harness"),
    (["--prompt", "x", "--endpoint", "http://me:pw@localhost"], 1, "BARRY_ENDPOINT_KEY"),
    (["identity", "adapters", "set", "claude", "--endpoint", "http://me:pw@localhost"], 1, "BARRY_ENDPOINT_KEY"),
    (["use"], 2, "name an identity"),
    (["pack", "nothing"], 1, "barry install"),
]


def test_a_mistake_gets_a_short_message(world):
    for arguments, status, advice in MISTAKES:
        message = world.error(*arguments, status=status)
        assert advice in message, arguments
        assert len(message.splitlines()) <= 2, arguments


def test_an_empty_bound_or_identity_is_not_ignored(world):
    for flag in ("--bound", "--name"):
        assert f"{flag} needs a name" in world.error("policy", "check", flag, "", "--shell", "ls", status=2)
