"""Whose changes an undo takes back, and what it leaves."""

import os
import time

import pytest

from barry.checkpoints import undo
from barry.settings import CheckpointSettings
from tests.support.workspaces import names, take


def test_what_changed_after_the_session_is_left_unless_forced_and_the_forced_undo_can_be_undone(repository):
    id = repository.session("echo agent > a.txt; echo agent > b; echo agent > c; git branch made")
    repository.shell(
        "echo user > a.txt; echo user > b; echo user > unrelated; git commit -qam later; git branch -f made"
    )

    plan = repository.undo(id)
    assert names(plan.left) == ["a.txt", "b", "refs/heads/made"]
    assert set(plan.left.values()) == {"it was changed after the session"}
    assert repository.shell("cat a.txt b unrelated; ls") == "user\n" * 3 + "a.txt\nb\nunrelated\n"
    assert names(repository.undo(id).left) == names(plan.left)

    before = repository.state()
    repository.undo(id, force=True)
    assert repository.shell("cat a.txt unrelated; ls; git log --format=%s -1") == "one\nuser\na.txt\nunrelated\nlater\n"
    repository.undo(id, repository.redo_number)
    assert repository.state() == before
    assert names(repository.undo(id).left) == names(plan.left)


def test_a_path_narrows_the_undo(repository):
    repository.shell("mkdir -p src/deep; chmod 700 src; echo 1 > src/deep/x; echo 1 > src/y; echo 1 > src2")
    id = repository.session("rm -r src src2; echo two > a.txt; git branch made")

    repository.undo(id, paths=[b"src/deep"])

    assert repository.shell("find src* a.txt; cat a.txt; stat -c %a src; git branch --list made").split() == (
        "src src/deep src/deep/x a.txt two 700 made".split()
    )


def test_the_users_edits_between_turns_and_before_a_resume_are_not_the_sessions(repository):
    with repository.open_session(acts=False) as recorder:
        repository.shell("echo user > before")
        take(recorder, "turn")
        repository.shell("echo agent > both; echo agent > agents")
        take(recorder, "idle")
        repository.shell("echo user >> both; echo user > between")
        take(recorder, "turn")
        repository.shell("echo agent >> both")
    repository.shell("echo user > a.txt")
    id = repository.session("echo agent >> a.txt", id=recorder.session)

    assert repository.changes(id) == {"a.txt": "modified", "agents": "added", "both": "added"}
    plan = repository.undo(id)
    assert names(plan.left) == ["before", "between", "both"]
    assert repository.shell("cat a.txt before between both") == "user\nuser\nuser\nagent\nuser\nagent\n"
    assert not (repository.path / "agents").exists()


def test_two_sessions_never_undo_each_other_in_silence(repository):
    with repository.open_session() as first:
        repository.shell("echo 1 > firsts")
        second = repository.session("echo 2 > seconds")
        repository.shell("echo 1 > firsts-later")

    assert repository.changes(first.session) == {"firsts": "added", "firsts-later": "added"}
    plan = repository.undo(first.session)
    assert list(plan.left.values()) == [f"it was changed while the session {second[:8]} was at work"]
    assert repository.shell("ls").split() == ["a.txt", "seconds"]
    assert names(repository.undo(second).shared[first.session]) == ["seconds"]


def test_stashes_that_others_made_or_dropped_stay_so(repository):
    repository.shell("for n in 1 2 3; do echo $n > a.txt; git stash -q -m $n; done")
    id = repository.session("git stash drop -q stash@{2}; echo agent > a.txt; git stash -q -m agent")
    repository.shell("git stash drop -q stash@{1}; echo user > a.txt; git stash -q -m user")

    repository.undo(id)

    assert repository.shell("git stash list --format=%gs") == "On main: user\nOn main: 2\nOn main: 1\n"


def test_a_branch_that_another_worktree_is_on_is_not_the_sessions(repository):
    repository.shell("git worktree add -q -b other ../other")
    id = repository.session("rm a.txt; git -C ../other commit -q --allow-empty -m theirs")

    assert names(step.key for step in repository.undo(id).steps) == ["a.txt"]


def test_an_undo_deletes_no_repository(folder):
    id = folder.session("echo 1 > a; git init -q; git add a; git commit -qm 1")

    assert names(folder.undo(id).lost) == ["repository"]
    assert folder.shell("ls; git log --format=%s") == "1\n"


def test_an_undo_writes_through_no_link(repository):
    repository.shell("mkdir docs; echo inside > docs/x; mkdir ../outside; echo outside > ../outside/x")
    id = repository.session("rm docs/x")
    repository.shell("rmdir docs; ln -s ../outside docs")

    with repository.review(id) as review:
        result, _ = review.undo(review.plan(1, (), force=False), 1, (), force=False)

    assert list(result.failures.values()) == ["a link is in its way"]
    assert repository.shell("cat ../outside/x") == "outside\n"


def test_a_file_that_changes_while_the_user_reads_the_plan_is_left(repository):
    id = repository.session("echo agent > a.txt")
    with repository.review(id) as review:
        plan = review.plan(1, (), force=True)
        repository.shell("echo user > a.txt")
        result, _ = review.undo(plan, 1, (), force=True)

    assert names(result.failures) == ["a.txt"]
    assert repository.shell("cat a.txt") == "user\n"


@pytest.mark.parametrize("renames", range(4))
def test_an_undo_that_is_cut_off_can_be_run_again_or_taken_back(repository, monkeypatch, renames):
    repository.shell("mkdir d; echo 1 > d/x; echo 1 > e; echo 1 > f; git branch spare")
    start = repository.state()
    id = repository.session("rm -r d e f; echo 2 > d; mkdir e; echo 2 > e/y; echo 2 > a.txt; git branch -D spare")
    end, replace, done = repository.state(), os.replace, []

    def replace_until_cut_off(*paths):
        if len(done) == renames:
            raise KeyboardInterrupt
        done.append(replace(*paths))

    monkeypatch.setattr(undo.os, "replace", replace_until_cut_off)
    with pytest.raises(KeyboardInterrupt):
        repository.undo(id)
    monkeypatch.undo()
    assert repository.state() not in (start, end)

    assert not repository.undo(id).left
    assert repository.state() == start
    repository.undo(id, to=4)
    assert repository.state() == end


def test_what_the_session_moved_out_of_an_ignored_place_is_left(repository):
    repository.shell("mkdir data.log; echo mine > data.log/x; touch -t 202001010000 data.log/x a.txt")
    id = repository.session("mv data.log data; mv a.txt b.txt; echo new > c")

    plan = repository.undo(id)

    assert (names(plan.left), names(plan.lost)) == (["data/x"], ["data.log"])
    assert names(step.key for step in plan.steps) == ["a.txt", "b.txt", "c"]
    assert repository.shell("cat data/x") == "mine\n"


def test_a_file_moved_out_of_an_ignored_folder_is_left_and_an_unpacked_one_is_not(repository):
    repository.shell("mkdir data.log; echo mine > data.log/x; echo 1 > data.log/y; touch -t 202001010000 data.log/*")
    time.sleep(3.1)  # a file's birth can't be set back
    id = repository.session("mv data.log/x x; cp -p data.log/y y")

    plan = repository.undo(id)

    assert (names(plan.left), names(step.key for step in plan.steps)) == (["x"], ["y"])


@pytest.mark.parametrize(
    ("script", "content"),
    [("tar czf a.tgz data.log; rm -r data.log", "tar xzOf a.tgz"), ("git stash -qa", "git show stash^3:data.log/x")],
)
def test_an_archive_or_a_stash_of_what_has_no_copy_is_left(repository, script, content):
    repository.shell("mkdir data.log; echo mine > data.log/x")

    repository.undo(repository.session(f"{script}; echo new > c"))

    assert repository.shell(f"{content}; test ! -e c") == "mine\n"


def test_a_popped_stash_comes_back_though_an_ignored_folder_is_gone(repository):
    repository.shell("mkdir data.log; touch data.log/x; echo mine >> a.txt; git stash -q")

    repository.undo(repository.session("git stash pop -q; rm -r data.log"))

    assert "+mine" in repository.shell("git stash show -p")


def test_git_sees_no_change_in_a_restored_file_whose_line_ends_it_converts(repository):
    repository.shell("git config core.autocrlf true")

    repository.undo(repository.session("echo 1 >> a.txt; git restore a.txt"))

    assert repository.shell("git status --short 2>/dev/null") == ""


def test_a_session_that_wrote_more_than_fits_can_still_be_undone(repository):
    repository.settings = CheckpointSettings(total_gib=0.0001)
    repository.home.settings.write_text("checkpoints: {total_gib: 0.0001}")
    id = repository.session("echo two > a.txt; for n in 1 2; do yes $n | head -c 50000 > out$n; done")

    with repository.review(id) as review:
        assert review.notes() == ["Added, with no copy to show (too large): out1, out2."]
    assert names(repository.undo(id).lost) == ["out1", "out2"]
    assert repository.shell("cat a.txt") == "one\n"
