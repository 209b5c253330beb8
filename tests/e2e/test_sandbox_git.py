"""Masks and write protection change nothing that git or a package manager does, and tracked files don't leak."""

import json

import pytest

from tests.support.confined import GIT_SETTINGS, attempts_script, by_claude, by_exec, shell, worked
from tests.support.model import use
from tests.support.world import new_node, program, write

pytestmark = pytest.mark.usefixtures("sandbox")
DEFAULT = ("--bound", "no-secrets,safe-git")
SECRET = "hunter2"
GUESSED_SECRETS = (".env.development", "test/a.pem")
PROTECTED = (".mcp.json", ".claude/settings.json", ".claude/hooks/check.sh", "customers.csv", "migrations/1.sql")
OWN_RULES = "bounds: [mine: {description: Mine, files: {deny: [customers.csv], denyWrite: [migrations/]}}]"
SHOW = "git status --short; git log --format=%s --name-status; git ls-files --stage; git hash-object $(git ls-files)"
MOVES = {
    "switch": "git switch -q feature",
    "by an alias and a full path": "/usr/bin/git -C . -c alias.co=checkout co -q feature",
    "there and back": "git switch -q feature; git switch -q main; git switch -q feature",
    "pull": "git pull -q --ff-only . feature",
    "rebase": "echo b > b.txt; git add b.txt; git commit -qm b; git rebase -q feature",
    "reset": "git reset -q --hard feature",
}


@pytest.fixture(autouse=True)
def repository(world):
    """Every file but a.txt differs between `main` and `feature`."""
    write(world.user_home / ".gitconfig", GIT_SETTINGS)
    write(world.workspace / "a.txt", "a\n")
    for branch, command in (("main", "git init -q"), ("feature", "git switch -qc feature")):
        shell(world, command)
        for name in (*GUESSED_SECRETS, *PROTECTED):
            write(world.workspace / name, json.dumps({"on": branch}) + "\n")
        shell(world, f"git add -A; git commit -qm {branch}")
    shell(world, "git switch -q main")


def script(world, text):
    """As a command that the gate can't read into."""
    return f"sh {write(world.bin / 'script.sh', text)}"


@pytest.mark.parametrize("move", MOVES.values(), ids=MOVES)
def test_a_change_of_commit_ends_as_it_does_without_barry(world, move):
    world.identity(OWN_RULES)
    day = f"set -e; {move}; echo edited > a.txt; git commit -qam work"
    shell(world, "cp -a . ../twin")
    shell(world, day, cwd=world.root / "twin")
    bounds = ("--bound", "no-secrets") if "--hard" in move else DEFAULT  # `safe-git` denies it, in a script too
    assert by_exec(world, *bounds, commands=[script(world, day)]) == [""]
    assert shell(world, SHOW) == shell(world, SHOW, cwd=world.root / "twin")


@pytest.mark.needs_mounts
def test_only_git_may_write_the_protected_files_before_and_after(world):
    world.identity(OWN_RULES)
    attempts = [f"write {name}" for name in (*GUESSED_SECRETS, *PROTECTED, "migrations/new.sql")]
    attempts_script(world.bin / "try.py", attempts[2:])
    steps = """
        try.py
        git checkout feature -- .mcp.json; cat .mcp.json; git reset -q
        git switch -q feature; echo '{}' > .mcp.json
        try.py
        git -c core.hooksPath=$HOME switch -q main
        try.py
    """
    write(world.user_home / "post-checkout", "#!/bin/sh\nkill -9 $PPID").chmod(0o755)
    [output] = by_exec(world, *DEFAULT, commands=[script(world, steps)])
    assert output.count("WORKED []") == 3
    assert '{"on": "main"}' in output
    assert shell(world, "git status --short; git branch --show-current") == "main\n"
    attempts_script(world.bin / "try.py", attempts)
    assert worked(by_exec(world, *DEFAULT, commands=["try.py"])[0]) == attempts[:2]
    assert worked(by_exec(world, *DEFAULT, "--sandbox", "off", commands=["try.py"])[0]) == attempts


@pytest.mark.needs_mounts
def test_an_uncommitted_secret_in_a_tracked_file_stays_hidden_and_stops_a_switch(world):
    write(world.workspace / ".env.development", SECRET)
    steps = "git switch feature; echo status=$?; git switch -qc other; echo b > a.txt; git commit -qam work; cat .env*"
    [output] = by_exec(world, *DEFAULT, commands=[script(world, steps)])
    assert "status=128" in output
    assert "has uncommitted edits" in output
    assert SECRET not in output
    assert shell(world, "git show --format=%D --name-only").split() == ["HEAD", "->", "other", "a.txt"]
    assert (world.workspace / ".env.development").read_text() == SECRET


def test_a_checkout_with_crlf_line_ends_is_unchanged(world):
    shell(world, "git config core.autocrlf true; rm .env.development; git checkout -q .env.development")
    assert by_exec(world, *DEFAULT, commands=[script(world, "git switch -q feature; git status --short")]) == [""]
    assert (world.workspace / ".env.development").read_bytes() == b'{"on": "feature"}\r\n'


@pytest.mark.thorough
@pytest.mark.needs_mounts
def test_package_managers_and_rm_work_on_dependencies_and_on_empty_files(world):
    (world.bin / "node").symlink_to(new_node())
    (world.bin / "npm").symlink_to(program("npm", "install Node"))
    write(world.root / "psl/package.json", '{"name": "psl", "version": "1.0.0"}')
    write(world.root / "psl/.env", "CI=1")
    write(world.workspace / "package.json", "{}")
    shell(world, "npm pack ../psl; npm install --offline --no-audit ./psl-1.0.0.tgz")
    for name in (".venv/lib/python3.11/site-packages/x/test.key", "vendor/x/y/.env", "vendor/autoload.php"):
        write(world.workspace / name, "published")
    write(world.workspace / "api/.env", "")
    secret = write(world.workspace / "app/vendor/stripe.key", SECRET)
    commands = ["npm ci --offline --no-audit --silent", "cat node_modules/psl/.env", "rm -rf node_modules .venv vendor"]
    commands += ["git rm -rq test", script(world, "rm -r api; cat app/vendor/*; rm -r app")]
    *outputs, last = by_exec(world, *DEFAULT, commands=commands)
    assert outputs == ["", "CI=1", "", ""]
    assert not any((world.workspace / name).exists() for name in ("node_modules", ".venv", "vendor", "test", "api"))
    assert SECRET not in last
    assert secret.exists()


@pytest.mark.parametrize("rule", ["customers.csv", "./customers.csv", "'*.csv'"])
@pytest.mark.needs_mounts
def test_no_search_returns_a_tracked_file_that_the_users_own_rule_denies(world, claude, model, rule):
    write(world.workspace / "customers.csv", f"{SECRET}\n")
    write(world.workspace / "src/app.py", "hunter = 1\n")
    shell(world, "git add -A; git commit -qm customers")
    searches = ["grep -r hunter .", "git grep hunter", "git grep hunter HEAD", "find . -type f -exec grep hunter {} +"]
    narrowed = ["grep -r hunter src", "grep -r --include='*.py' hunter .", "git grep hunter -- '*.py'"]
    assert all(SECRET in it for it in by_exec(world, *DEFAULT, commands=searches[:2]))
    world.identity(f"bounds: [mine: {{description: Mine, files: {{deny: [{rule}]}}}}]")
    results = by_claude(world, model, *DEFAULT, commands=[*searches, *narrowed])
    assert ["Denied by bound `mine`" in it for it in results] == [True] * 4 + [False] * 3
    assert all("hunter = 1" in it for it in results[4:])
    model.script = [use("Grep", pattern="hunter", output_mode="content")]
    world.run("session", "start", "--endpoint", model.url, "--prompt", "Go.", "--no-ui")
    assert "Denied by bound `mine`" in model.results[0].text
    assert SECRET not in model.received


@pytest.mark.needs_mounts
def test_a_search_goes_ahead_where_the_denied_file_is_masked(world):
    world.identity("bounds: [mine: {description: Mine, files: {deny: [private.txt]}}]")
    write(world.workspace / "private.txt", f"on {SECRET}")
    for output in by_exec(world, commands=["grep -r on .", "git grep on"]):
        assert "customers.csv" in output
        assert SECRET not in output
