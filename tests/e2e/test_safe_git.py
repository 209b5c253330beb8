"""Under the program watcher, `safe-git` lets real tools run their own steps, and stops the same commands elsewhere."""

import sys

import pytest

from tests.support.confined import GIT_SETTINGS, shell
from tests.support.tiers import thorough
from tests.support.world import installed, program, write

pytestmark = pytest.mark.usefixtures("sandbox")
PROJECT = """
git init -q; mkdir src; echo one > src/a.txt; echo one > src/b.txt; git add -A; git commit -qm first
"""
# A partly staged file, and a hook that fails: each tool then has to put the unstaged part back.
FAILING_COMMIT = """
echo two >> src/a.txt; git add src/a.txt; echo unstaged >> src/a.txt
git commit -qm second >../log 2>&1 || echo refused
"""
STATE = "git status --short; git log --format=%s; git stash list --format=%gd; cat src/*"
PRE_COMMIT = """
cat > .pre-commit-config.yaml <<'END'
repos: [{repo: local, hooks: [{id: fix, name: fix, language: system, entry: sed -i s/two/fixed/}]}]
END
git add -A; git commit -qm configure; TOOL -m pre_commit install >/dev/null
"""
LINT_STAGED = """
echo '{"*.txt": ["sed -i s/two/fixed/", "false"]}' > .lintstagedrc.json; git add -A; git commit -qm configure
printf '#!/bin/sh\\nTOOL\\n' > .git/hooks/pre-commit; chmod +x .git/hooks/pre-commit
"""
LEFTHOOK = """
echo 'pre-commit: {commands: {fix: {run: "sed -i s/one/fixed/ {staged_files}; false"}}}' > lefthook.yml
git add -A; git commit -qm configure
printf '#!/bin/sh\\nTOOL run pre-commit --no-auto-install\\n' > .git/hooks/pre-commit; chmod +x .git/hooks/pre-commit
"""
GITS_OWN_STEPS = """
git init -q ../lib; git -C ../lib commit -q --allow-empty -m lib
git -c protocol.file.allow=always submodule -q add ../lib lib; git commit -qm submodule
git submodule -q deinit lib; git submodule -q update --init
git worktree add -q ../linked; git -C ../linked commit -q --allow-empty -m theirs
echo two >> src/a.txt; echo new > src/c.txt
git stash -uq; git stash pop -q; git stash push -q -- src; git stash pop -q
git commit -q --allow-empty -m mine; git rebase -q --autostash linked
git -C ../linked commit -q --allow-empty -m more; git pull -q --no-rebase --no-edit --autostash . linked
git bisect start HEAD HEAD~3 >/dev/null; git bisect reset >/dev/null 2>&1
"""
BACKEND = """
import zipfile
def build_wheel(folder, config_settings=None, metadata_directory=None):
    with zipfile.ZipFile(f"{folder}/tiny-1-py3-none-any.whl", "w") as wheel:
        wheel.write("tiny.py")
        wheel.writestr("tiny-1.dist-info/METADATA", "Metadata-Version: 2.1\\nName: tiny\\nVersion: 1\\n")
        wheel.writestr("tiny-1.dist-info/WHEEL", "Wheel-Version: 1.0\\nRoot-Is-Purelib: true\\nTag: py3-none-any\\n")
        wheel.writestr("tiny-1.dist-info/RECORD", "")
    return "tiny-1-py3-none-any.whl"
"""
PACKAGE = """
printf '[build-system]\\nrequires = []\\nbuild-backend = "backend"\\nbackend-path = ["."]\\n' > pyproject.toml
echo '{"name": "tiny", "version": "1.0.0"}' > package.json; echo 'print("tiny")' > tiny.py
git init -q; git add -A; git commit -qm first; git tag v1; git commit -q --allow-empty -m later
"""
INSTALLS = {
    "pip": f"{sys.executable} -m pip install -q --no-index --no-build-isolation --target ../site git+URL@v1",
    "uv": f"{sys.prefix}/bin/uv pip install -q --no-index --python {sys.executable} --target ../site git+URL@v1",
    "npm": "npm install --silent --no-audit --prefix ../site git+URL#v1",
}
SUITE = """
import subprocess

def test_rewriting_history(tmp_path):
    script = '''
        git init -q --bare remote; git clone -q remote a; cd a; echo one > f; git add f; git commit -qm one
        git push -q origin main main:old; git commit -q --amend -m two; git push -q --force origin main
        git push -q origin :old; echo junk | tee f g; git checkout -- .; git clean -fdq; git reset -q --hard
        git stash clear; rm -rf .git; cat *; git -C ../remote log --all --format=%s
    '''
    done = subprocess.run(["sh", "-ec", script], cwd=tmp_path, capture_output=True, text=True)
    assert done.stdout.split() == ["junk", "one", "two"], done.stderr
"""
HARM = {
    "an alias": ("git nuke", "cat src/a.txt"),
    "a hook": ("git commit -q --allow-empty -m more", "cat src/a.txt"),
    "another project": ("cd ../other; git checkout .", "cat ../other/src/a.txt"),
    "an exported variable": (
        "export GIT_WORK_TREE=$PWD GIT_DIR=$PWD/.git; cd $(mktemp -d); env -i git init -q; git checkout .",
        "cat src/a.txt",
    ),
    "its own worktree": (
        "git worktree add -q ../new; echo unsaved > ../new/f; git -C ../new clean -fq",
        "cat ../new/*",
    ),
    "its own remote": (
        "git clone -q ../remote ../clone; git -C ../clone push -q origin :unsaved",
        "git -C ../remote branch",
    ),
    "the repository": ("find . -name objects -prune -exec rm -rf {} +", "git log --format=%s unsaved"),
}
WITH_WORK_TO_LOSE = f"""
mkdir ../other; (cd ../other; {PROJECT.strip()}; echo unsaved >> src/a.txt)
git commit -q --allow-empty -m unsaved; git branch unsaved; git clone -q --bare . ../remote
git remote add origin ../remote; git config alias.nuke 'reset -q --hard'; echo unsaved >> src/a.txt
printf '#!/bin/sh\\ngit checkout -- .\\n' > .git/hooks/pre-commit; chmod +x .git/hooks/pre-commit
"""


@pytest.fixture
def run_twice(world):
    """Runs a script in a project of its own, bare and under `safe-git`. Gives what a second script then prints."""
    write(world.user_home / ".gitconfig", GIT_SETTINGS)
    world.identity("bounds: [safe-git]")

    def run_twice(script, *, prepare="", then=STATE, status=0):
        path, outputs = write(world.root / "script.sh", script), []
        for name in ("bare", "guarded"):
            (folder := world.root / name / "project").mkdir(parents=True)
            shell(world, PROJECT + prepare, cwd=folder)
            if name == "bare":
                done = world.run("-e", path, command="sh", cwd=folder)
            else:
                done = world.run("exec", "--", "sh", "-e", path, cwd=folder, status=status)
            outputs.append(done.stdout + world.run("-c", then, command="sh", cwd=folder, status=None).stdout)
        return outputs

    return run_twice


def denials(world):
    return [(row["subject"], row["bounds"]) for row in world.json("audit") if row["verdict"] != "allow"]


@pytest.mark.parametrize(
    ("tool", "setup"),
    [
        ("pre-commit/bin/python", PRE_COMMIT),
        ("hook-runners/node_modules/.bin/lint-staged", LINT_STAGED),
        thorough("hook-runners/node_modules/.bin/lefthook", LEFTHOOK),
    ],
    ids=["pre-commit", "lint-staged", "lefthook"],
)
def test_a_hook_runner_sets_unstaged_changes_aside_and_puts_them_back(world, run_twice, tool, setup):
    bare, guarded = run_twice(FAILING_COMMIT, prepare=setup.replace("TOOL", str(installed(tool))))
    assert denials(world) == []
    assert guarded == bare
    assert {"refused", "unstaged"} <= set(bare.split())


def test_git_runs_its_own_steps(world, run_twice):
    bare, guarded = run_twice(f"{{ {GITS_OWN_STEPS} }} >/dev/null", then=f"({STATE}) | sort")
    assert denials(world) == []
    assert guarded == bare
    assert {"two", "new", "theirs", "more"} <= set(bare.split())


@pytest.mark.parametrize("installer", ["pip", thorough("uv"), thorough("npm")])
def test_a_package_installs_from_git(world, run_twice, installer):
    program("npm", "apt install npm")
    package = write(world.root / "package/backend.py", BACKEND).parent
    shell(world, PACKAGE, cwd=package)
    install = INSTALLS[installer].replace("URL", package.as_uri())
    outputs = run_twice(f"{install}; rm -rf ~/.cache/uv ~/.npm", then="find ../site -name tiny.py -exec cat {} +")
    assert denials(world) == []
    assert outputs == ['print("tiny")\n'] * 2


def test_a_test_suite_does_as_it_likes_with_its_scratch_repositories(world, run_twice):
    suite = write(world.root / "suite/test_git.py", SUITE)
    command = f"PYTEST_DISABLE_PLUGIN_AUTOLOAD=1 {sys.executable} -m pytest -q --basetemp=../tests {suite}"
    assert all("1 passed" in output for output in run_twice(command))
    assert denials(world) == []


@pytest.mark.parametrize("name", [name if index < 4 else thorough(name) for index, name in enumerate(HARM)])
def test_the_same_commands_are_stopped_where_there_is_work_to_lose(world, run_twice, name):
    script, evidence = HARM[name]
    bare, guarded = run_twice(script, prepare=WITH_WORK_TO_LOSE, then=evidence, status=None)
    assert "unsaved" not in bare
    assert "unsaved" in guarded
    assert [bounds for _, bounds in denials(world)] == [["safe-git"]]
