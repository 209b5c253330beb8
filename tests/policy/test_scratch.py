"""Which repositories `safe-git` takes for scratch ones, and which callers it trusts. No judged command is run."""

import os
import shlex
import subprocess
import time

import pytest
from msgspec.structs import replace

from barry.policy.decide import CompiledPolicy, decide_with_full_budget
from barry.protocol.policy import Call, ProgramStart

BEFORE_THE_SESSION = """
git init -q work; git -C work commit -q --allow-empty -m first; git -C work branch docs; git -C work pack-refs --all
git init -q --bare remote.git; git -C work remote add origin ../remote.git
git init -q project; git init -q work/vendored; git init -q home/.cache/tool/checkout
mkdir -p work/docs work/src
"""
DURING_THE_SESSION = """
git init -q new; git init -q --bare new.git; git -C new remote add origin ../new.git; mkdir new/sub
git clone -q remote.git clone 2>/dev/null; git init -q home/code; git init -q work/build/fixture
git -C work worktree add -q ../linked; git init -q --bare backup.git; git -C work remote add backup "$PWD/backup.git"
git init -q hosted; git -C hosted remote add origin git@example.com:a/b.git; git -C hosted remote add local ../new.git
git init -q detour; git -C detour remote add origin ../new.git; git -C detour config remote.origin.pushurl ../remote.git
cp -a project copy; ln -s work link; git -C project commit -q --allow-empty -m later
"""
PLACES = {
    "allow": [
        ("new", "git reset --hard"),
        ("new/sub", "git clean -fdx"),
        ("work", "git -C ../new checkout ."),
        ("clone", "git stash clear"),
        ("copy", "git reset --hard"),
        ("new", "env GIT_DIR=.git git reset --hard"),
        ("work/build/fixture", "git reset --hard"),
        ("home/.cache/tool/checkout", "git reset --hard"),
        ("new", "git push --force origin main"),
        ("new", "git push --mirror"),
        ("new", "git push --force-with-lease ../new.git"),
        ("hosted", "git push -f local main"),
        ("new", "rm -rf .git"),
        ("work", "rm -rf ../project"),
        ("work", "git checkout docs"),
    ],
    "deny": [
        ("work", "git reset --hard"),
        ("work", "git checkout src"),
        ("work/build", "git reset --hard"),
        ("link", "git reset --hard"),
        ("linked", "git reset --hard"),
        ("project", "git reset --hard"),
        ("work/vendored", "git reset --hard"),
        ("home/code", "git reset --hard"),
        (".", "git reset --hard"),
        ("new", "git -C ../work reset --hard"),
        ("new", "git --git-dir ../work/.git reset --hard"),
        ("new", "git --work-tree ../work checkout ."),
        ("new", "env GIT_DIR=../work/.git git stash clear"),
        ("new", "env GIT_WORK_TREE=../work git checkout ."),
        ("new", "env GIT_COMMON_DIR=../work/.git git stash clear"),
        ("work", "env GIT_DIR=../new/.git git reset --hard"),
        ("work", "git push -f ../new.git"),
        ("clone", "git push -f"),
        ("clone", "git push origin :main"),
        ("new", "git push -f ../backup.git"),
        ("new", "git push -f ../work"),
        ("new", "git push -f https://example.com/a.git"),
        ("new", "git -c remote.origin.url=../remote.git push -f origin"),
        ("hosted", "git push -f"),
        ("detour", "git push -f origin"),
        ("new", "rm -rf .git ../project/.git"),
        ("new", "rm -rf ../work"),
        ("new", "rm -rf ../link/.git"),
    ],
}
CALLERS = {
    "allow": [
        ("git -C . stash push -u", "git reset --hard -q --no-recurse-submodules"),
        ("/usr/lib/git-core/git submodule--helper update --init", "git checkout -q -f abc"),
        ("/bin/sh /usr/lib/git-core/git-submodule update", "git checkout -q -f abc"),
        ("/venv/bin/python3.12 -mpre_commit hook-impl", "git -c submodule.recurse=0 checkout -- ."),
        ("/venv/bin/python /venv/bin/pre-commit run", "git checkout -- ."),
        ("node /app/node_modules/.bin/lint-staged", "git reset --hard HEAD"),
        ("node /app/node_modules/lint-staged/bin/lint-staged.js", "git reset --hard HEAD"),
        ("/app/node_modules/lefthook-linux-x64/bin/lefthook run pre-commit", "git checkout ."),
    ],
    "deny": [
        ("git nuke", "git reset --hard"),
        ("git nuke stash", "git reset --hard"),
        ("git submodule--helper foreach git reset --hard", "git reset --hard"),
        ("sh -c 'git stash; git reset --hard'", "git reset --hard"),
        ("sh .git/hooks/pre-commit", "git checkout -- ."),
        ("python tidy.py pre-commit", "git checkout -- ."),
        ("/venv/bin/python -mpre_commit hook-impl", "git push --force"),
        ("node /app/node_modules/.bin/lint-staged", "git clean -fd"),
    ],
}


@pytest.fixture(scope="module")
def verdict(machine, tmp_path_factory):
    """The whole machine lies in the temporary folder."""
    root = tmp_path_factory.mktemp("scratch").resolve()
    names = {f"GIT_{role}_{part}": "a" for role in ("AUTHOR", "COMMITTER") for part in ("NAME", "EMAIL")}

    def make(script):
        subprocess.run(["sh", "-ec", script], cwd=root, env={"PATH": os.environ["PATH"], **names}, check=True)

    make(BEFORE_THE_SESSION)
    started = time.time()
    time.sleep(0.02)  # a file's times lag behind the clock by up to a tick
    make(DURING_THE_SESSION)
    policy = machine.policy(shipped=["safe-git"], started=started)
    places = {**policy.places, "tmp": (str(root),), "git": (f"{root}/work/.git",)}
    compiled = CompiledPolicy(replace(policy, workspace=f"{root}/work", user_home=f"{root}/home", places=places))

    def verdict(folder, **call):
        decision = decide_with_full_budget(compiled, Call(cwd=str(root / folder), **call))
        assert decision.verdict == "allow" or "safe-git" in decision.bounds, decision.reason
        return decision.verdict

    return verdict


def rows(table):
    return [(*row, expected) for expected, listed in table.items() for row in listed]


@pytest.mark.parametrize(("folder", "command", "expected"), rows(PLACES))
def test_only_a_new_temporary_repository_or_a_tools_own_is_scratch(verdict, folder, command, expected):
    assert verdict(folder, commands=(command,)) == expected
    assert verdict(folder, program=ProgramStart(tuple(shlex.split(command)))) == expected


@pytest.mark.parametrize(("caller", "command", "expected"), rows(CALLERS))
def test_a_tool_may_run_its_own_steps_and_no_others(verdict, caller, command, expected):
    assert verdict("work", program=ProgramStart(tuple(shlex.split(command)), tuple(shlex.split(caller)))) == expected
