"""What a checkpoint holds, what it leaves out, and that it leaves the repository alone."""

import os
import shutil

import pytest

from barry.checkpoints import scan
from barry.checkpoints.git import Git
from barry.checkpoints.values import CheckpointFailed
from barry.settings import CheckpointSettings
from tests.support.workspaces import names, take

WITH_PROGRAMS = """
mark="touch '$HOME/ran'"
for hook in reference-transaction post-index-change post-checkout pre-auto-gc; do
    printf '#!/bin/sh\\n%s\\n' "$mark" > .git/hooks/$hook; chmod +x .git/hooks/$hook
done
git config filter.rot.clean "$mark; tr a-z n-za-m"; git config filter.rot.smudge "$mark; tr a-z n-za-m"
git config core.fsmonitor "$mark; false"; git config core.autocrlf true; git config diff.external "$mark"
echo '*.rot filter=rot' > .gitattributes; echo hello > b.rot; printf 'x\\r\\ny\\r\\n' > crlf.txt
git add -A; git commit -qm more; git branch spare
"""


def stamps(folder):
    return {path: (path.lstat().st_mtime_ns, path.lstat().st_ctime_ns) for path in (folder, *folder.rglob("*"))}


def test_no_hook_or_filter_runs_and_converted_files_come_back_byte_for_byte(repository):
    repository.shell(WITH_PROGRAMS)
    ran, before = repository.user_home / "ran", repository.state()
    ran.unlink()
    untouched = stamps(repository.path / ".git")
    with repository.open_session() as recorder:
        assert stamps(repository.path / ".git") == untouched
        assert not ran.exists()
        repository.shell("echo other > b.rot; echo z > crlf.txt; git commit -qam mine; git branch -D spare")
        ran.unlink()
        untouched = stamps(repository.path / ".git")
    with repository.review(recorder.session) as review:
        assert b"-hello\n+other\n" in review.patch()
    assert stamps(repository.path / ".git") == untouched

    repository.undo(recorder.session)

    assert not ran.exists()
    assert repository.state() == before


@pytest.mark.parametrize("options", ["--filter=blob:none --sparse", "--filter=tree:0"])
def test_a_partial_clone_is_saved_without_the_objects_that_it_lacks(folder, options):
    folder.shell(f"""
        git init -q ../source; mkdir ../source/deep; git -C ../source config uploadpack.allowFilter true
        for n in 1 2; do (cd ../source; echo $n | tee a > deep/b; git add -A; git commit -qm $n); done
        git clone -q {options} "file://$PWD/../source" .; git branch side HEAD~; echo mine > notes
    """)
    before = folder.state()
    folder.undo(folder.session("git branch -D side; git rm -q a; rm notes"))
    assert folder.state() == before


@pytest.mark.parametrize("object_format", ["sha1", "sha256"])
def test_a_branch_a_stash_and_staged_work_outlive_gc(folder, object_format):
    folder.shell(f"""
        git init -q --object-format={object_format}; echo 1 > a; git add a; git commit -qm 1
        git switch -qc side; echo 2 > a; git commit -qam 2; git switch -q main
        for n in 3 4 5; do echo $n > a; git stash -q -m $n; done
        echo staged > a; git add a; echo unstaged > a
    """)
    before = folder.state()
    id = folder.session("git branch -D side; git stash drop -q stash@{1}; git reset -q --hard")
    folder.shell("git reflog expire --expire=now HEAD main; git gc -q --prune=now")

    folder.undo(id)

    assert folder.state() == before
    assert folder.shell("git fsck --no-dangling; git show side:a :a stash@{1}:a") == "2\nstaged\n4\n"


def test_a_repository_that_the_session_deleted_comes_back_with_its_history(repository):
    repository.shell("echo two > a.txt; git commit -qam second; git remote add origin /nowhere; echo mine > new")
    before = repository.state()
    id = repository.session("rm -rf .git a.txt new")

    repository.undo(id)

    assert repository.state() == before
    assert repository.shell("git fsck; git log --format=%s; git remote") == "second\nfirst\norigin\n"


def test_a_workspace_that_was_deleted_afterwards_comes_back_only_by_force(repository):
    before = repository.state()
    id = repository.session("echo two > a.txt")
    shutil.rmtree(repository.path)

    assert names(repository.undo(id).left) == ["a.txt", "repository"]
    assert not repository.path.exists()
    repository.undo(id, force=True)
    assert repository.state() == before


def test_a_denied_file_is_never_copied_by_any_route(repository):
    repository.denied = ("*.env", "private", "~/key")
    repository.shell("""
        echo SECRET-1 > old.env; mkdir private docs; echo SECRET-2 > private/a; echo public > docs/key
        git add -A; git commit -qm 2; echo SECRET-3 > old.env; git stash -q
        echo SECRET-4 > staged.env; git add staged.env; echo SECRET-5 > loose.env; echo SECRET-6 > ~/key
    """)
    id = repository.session("echo SECRET-7 >> loose.env; ln -s ~/key link; rm -r docs; ln -s ~ docs")

    assert b"SECRET" not in repository.stored_bytes()
    assert names(repository.undo(id, force=True).lost) == ["loose.env"]
    assert b"SECRET" not in repository.stored_bytes()
    assert repository.shell("cat docs/key ~/key") == "public\nSECRET-6\n"
    repository.denied = ()
    repository.session(":")
    assert b"SECRET-5" in repository.stored_bytes()


def test_a_deleted_repository_comes_back_usable_though_it_tracks_a_denied_file(repository):
    repository.denied = ("*.env",)
    repository.shell("echo SECRET > dev.env; git add -A; git commit -qm 2")
    before = repository.state()

    repository.undo(repository.session("rm -rf .git"))

    assert repository.state() == before
    assert repository.shell("git fsck; git status --short") == ""


def test_ignored_and_large_files_are_left_out_and_never_deleted(repository):
    repository.settings = CheckpointSettings(largest_file_mib=0.001)
    repository.shell("""
        echo build/ >> .gitignore; mkdir build; echo IGNORED | tee build/out old.log gone.log
        echo held > build/tracked; git add -f build/tracked; yes LARGE | head -n 500 > large
    """)
    id = repository.session("echo IGNORED > new.log; yes LARGE | head -n 600 > made; rm gone.log large build/tracked")
    with repository.review(id) as review:
        assert review.left_out() == {"ignored": ["build/out", "new.log", "old.log"], "large": ["made"]}
    assert b"IGNORED" not in repository.stored_bytes()
    assert b"LARGE" not in repository.stored_bytes()
    assert repository.changes(id) == {"large": "deleted", "made": "added", "build/tracked": "deleted"}
    repository.home.settings.write_text("checkpoints: {largest_file_mib: 0.001}")

    plan = repository.undo(id, force=True)

    assert names(plan.lost) == ["gone.log", "large", "made"]
    assert repository.shell("ls . build").split() == ".: a.txt build made new.log old.log build: out tracked".split()


@pytest.mark.parametrize("later_session", [False, True])
def test_changing_the_ignore_rules_loses_no_file(repository, later_session):
    repository.shell("echo data/ >> .gitignore; mkdir data; echo mine > data/x; echo mine > old.log; echo mine > notes")
    before = repository.state()
    id = repository.session("echo notes > .gitignore", "echo lost > notes")
    if later_session:
        repository.session(":")

    repository.undo(id, force=True)

    assert repository.state() == before


def test_files_in_a_nested_repository_are_held(folder):
    folder.shell("git init -q one; cd one; echo 1 > a; git add a; git commit -qm 1; echo mine > a; echo mine > b")
    id = folder.session("cd one; git checkout -q a; git clean -qf")

    folder.undo(id)

    assert folder.shell("cat one/a one/b") == "mine\nmine\n"


def test_a_subfolder_of_a_repository_and_a_folder_that_it_ignores(repository):
    top = repository.path
    repository.shell("mkdir app scratch; echo scratch >> .gitignore; echo 1 > app/a; echo 1 > scratch/a; git add -A")
    for name in ("app", "scratch"):
        repository.path = top / name
        id = repository.session("rm a; echo x > x.log")
        assert repository.changes(id) == {"a": "deleted"} | ({"x.log": "added"} if name == "scratch" else {})
        repository.undo(id)
        assert (top / name / "a").read_text() == "1\n"


def test_a_workspace_past_a_limit_is_refused_before_any_file_is_copied(folder, monkeypatch):
    folder.shell("for n in 1 2 3 4 5; do yes $n | head -c 100000 > $n; done")
    folder.settings = CheckpointSettings(total_gib=0.0005)
    with pytest.raises(CheckpointFailed, match=r"it would take 488\.3 KiB"), folder.open_session():
        pass
    monkeypatch.setattr(scan, "MOST_FILES", 4)
    with pytest.raises(CheckpointFailed, match="over 4 files"), folder.open_session():
        pass
    assert folder.stored_bytes() == b""


@pytest.mark.skipif(not os.path.exists("/dev/full"), reason="needs /dev/full")
def test_a_full_disk_is_called_that():
    with open("/dev/full", "wb") as full, pytest.raises(CheckpointFailed, match=r"^the disk is full$"):
        Git("/", {}).run("version", stdout=full)


def test_a_checkpoint_that_finds_nothing_starts_no_process(repository, monkeypatch):
    monkeypatch.setattr("barry.system.stamps._CLOCK_TICK_NS", -1)
    with repository.open_session() as recorder:
        monkeypatch.setitem(os.environ, "PATH", "/nowhere")
        take(recorder, "call")
        (repository.path / "a.txt").write_text("changed")
        with pytest.raises(CheckpointFailed, match="git can't be run"):
            take(recorder, "call")
        monkeypatch.undo()
    assert repository.changes(recorder.session) == {"a.txt": "modified"}
