"""Two identities on one machine: each commits and calls GitHub as itself, and keeps out of the other's folders."""

import json

import pytest

from tests.support.confined import GIT_SETTINGS, by_exec, shell
from tests.support.harnesses import REAL, Harness
from tests.support.internet import Internet
from tests.support.runs import add_script
from tests.support.servers import ssh_service
from tests.support.tiers import thorough
from tests.support.world import program, write

BOUNDS = "bounds: [no-secrets, workspace-only]\n"


@pytest.fixture
def projects(world, sandbox):
    write(world.user_home / ".gitconfig", GIT_SETTINGS)
    for name in ("acme", "own"):
        git = f"git: {{name: Zoë at {name}, email: zoe@{name}.example}}\nvariables: {{STAGE: 1.10}}\n"
        path = world.identity(f"{BOUNDS}{git}folders: [~/{name} work]\nsecrets: {{GH_TOKEN: {{in: .env}}}}", name)
        write(path.with_name(".env"), f"GH_TOKEN=ghp_{name}1234567890abc")
        write(world.user_home / f"{name} work/app/plan.txt", f"the plan of {name}")
        shell(world, "git init -q; git config user.email stale@example.com", cwd=world.user_home / f"{name} work/app")
    return {name: world.user_home / f"{name} work/app" for name in ("acme", "own")}


def test_each_commits_and_calls_github_as_itself_and_reads_only_its_own_folder(world, projects):
    program("gh", "apt install gh")
    steps = "git commit -q --allow-empty -m work; gh api user >/dev/null; echo $STAGE; cat ~/*work/app/plan.txt"
    with Internet(world.root) as internet:
        for name, folder in projects.items():
            done = world.run("exec", "sh", write(world.root / "steps.sh", steps), cwd=folder, env=internet.variables)
            assert done.stdout == f"1.10\nthe plan of {name}"
            assert (
                shell(world, "git log --format='%an %ae %ce'", cwd=folder)
                == f"Zoë at {name}{f' zoe@{name}.example' * 2}\n"
            )
            assert internet.seen[-1].login == f"token ghp_{name}1234567890abc"
    assert (world.user_home / ".gitconfig").read_text() == GIT_SETTINGS
    assert world.verdict("--read", projects["acme"] / "plan.txt") == "deny"
    assert world.verdict("--name", "base", "--read", projects["acme"] / "plan.txt") == "allow"
    assert "to another identity" in world.error("exec", "--name", "own", "true", cwd=projects["acme"])


def test_whoami_says_who_and_why(world, projects):
    write(projects["acme"] / ".barry", "own")
    write(world.user_home / ".claude.json", '{"oauthAccount": {"emailAddress": "zoe@private.example"}}')
    here = world.json("whoami", cwd=projects["acme"])
    assert (here["identity"], here["git"]["email"], here["account"]) == (
        "acme",
        "zoe@acme.example",
        "zoe@private.example",
    )
    assert "acme work is among its `folders`" in world.run("whoami", cwd=projects["acme"]).stdout


@pytest.mark.needs_mounts
def test_its_worktrees_are_closed_to_the_others_too(world, projects):
    shell(world, "git add -A; git commit -qm first", cwd=projects["acme"])
    add_script(world.bag("ops"), "fail", "exit 1", "worktree: true")
    world.run("--name", "acme", "pack", "ops")
    worktree = world.json("action", "run", "fail", cwd=projects["acme"], status=1)["worktree"]
    steps = write(world.root / "steps.sh", f"cat {worktree}/plan.txt; true")
    outputs = [world.run("exec", "sh", steps, cwd=folder).stdout for folder in projects.values()]
    assert outputs == ["the plan of acme", ""]


def test_an_overlap_names_both_and_a_broken_file_opens_no_folder(world, projects):
    path = world.identity("'folders' : [~/acme work/app]", "third")
    assert all(name in world.error("whoami") for name in ("`third`", "`acme`", "overlaps"))
    path.write_text("folders: [~/third]\nbouns: []")
    assert f"{path}:2" in world.error("exec", "--name", "own", "true")


def test_it_signs_and_logs_in_with_its_own_keys(world, sandbox):
    with ssh_service(world) as port:
        git = {
            "name": "Zoë",
            "email": "z@example.com",
            "signing_key": "~/.ssh/id_ed25519.pub",
            "ssh_key": "~/.ssh/id_ed25519",
        }
        world.identity(f"{BOUNDS}git: {json.dumps(git)}")
        world.environment["GIT_SSH_COMMAND"] = world.environment["GIT_SSH_COMMAND"].replace("IdentityFile", "SendEnv")
        shell(
            world,
            f"git init -q; git init -q --bare ../origin; git remote add origin ssh://127.0.0.1:{port}{world.root}/origin",
        )
        by_exec(world, commands=["git commit -q --allow-empty -m signed && git push -q origin HEAD:main"])
    assert "BEGIN SSH SIGNATURE" in shell(world, "git -C ../origin cat-file commit main")


@pytest.mark.parametrize("id", [REAL[0], *map(thorough, REAL[1:])])
def test_its_own_profile_keeps_its_history_apart(world, model, sandbox, id):
    harness = Harness(id, world, model)
    world.identity(f"{BOUNDS}adapters: {{{id}: {{profile: own}}}}", "acme")
    harness.turn(script=[harness.shell("echo data in ${XDG_DATA_HOME:-~/.local/share}")], prompt="A quagga.")
    holding = [path for path in world.files_holding("A quagga.") if not path.startswith(".barry/")]
    assert {path.split("/")[0] for path in holding} == {".barry-profiles"}
    assert f"data in {world.user_home}/.local/share" in model.results[0].text
    world.identity(BOUNDS, "own")
    assert world.verdict("--read", world.user_home / holding[0]) == "deny"


def test_a_new_identity_says_that_it_has_no_bounds(world):
    assert "add `bounds: [no-secrets, " in world.run("identity", "create", "acme").stderr
    assert world.json("whoami", "--name", "acme")["bounds"] == ["barry-self"]


def test_a_variable_that_is_meant_to_be_extended_is_refused(world):
    world.identity("").write_text("inherits: base\nvariables: {MANPATH: '~/man:$MANPATH'}")
    assert "`$MANPATH` would stay as it is" in world.error("whoami")
