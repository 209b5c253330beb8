"""Undo in repositories that have worktrees, submodules, a sparse checkout, or a merge in progress."""

import pytest

from tests.support.workspaces import names


def warnings_of(workspace, id):
    with workspace.review(id) as review:
        return "\n".join(review.beyond_reach(review.plan(1, (), force=False), 1))


@pytest.mark.parametrize("then", [":", "git worktree remove ../other"])
def test_a_branch_that_was_taken_up_in_another_worktree_is_kept_even_by_force(repository, then):
    id = repository.session("git branch made")
    repository.shell("git worktree add -q ../other made; git -C ../other commit -q --allow-empty -m mine")
    repository.session(":")
    repository.shell(then)

    assert names(repository.undo(id, force=True).lost) == ["refs/heads/made"]
    assert repository.shell("git log -1 --format=%s made") == "mine\n"


def test_a_branch_that_is_deleted_along_with_its_worktree_comes_back(repository):
    repository.shell("git worktree add -q -b other ../other; git -C ../other commit -q --allow-empty -m mine")

    repository.undo(repository.session("git worktree remove ../other; git branch -D other"))

    assert repository.shell("git log -1 --format=%s other") == "mine\n"


def test_an_undo_warns_of_what_worktrees_share(repository):
    repository.shell("git worktree add -q -b other ../other")
    id = repository.session("git commit -q --allow-empty -m own; cd ../other; echo mine > a.txt; git stash -q")

    assert warnings_of(repository, id).endswith("another worktree may have changed the stash.")


def test_head_goes_back_to_a_branch_whose_name_is_not_text(repository):
    repository.shell(r"""git switch -qc "$(printf 'caf\351')" """)

    repository.undo(repository.session("git switch -q main"))

    assert (repository.path / ".git/HEAD").read_bytes() == b"ref: refs/heads/caf\xe9\n"


def test_the_index_comes_back_with_its_marks(repository):
    repository.shell("""
        mkdir docs; echo 1 > docs/x; git add -A; git commit -qm 2
        git switch -qc side; echo 2 > docs/x; git commit -qam 3; git switch -q main
        git sparse-checkout set src; git update-index --assume-unchanged a.txt
    """)

    repository.undo(repository.session("git merge -q side; git rm -q --cached a.txt"))

    assert repository.shell("git ls-files -v; git status --short") == "H .gitignore\nh a.txt\nS docs/x\n"


@pytest.mark.parametrize("damage", ["git reset -q", "git add -A", "git add -A; git commit -qm 2", "git rm -qf '[n]*'"])
def test_an_intent_to_add_comes_back_as_one(repository, damage):
    repository.shell("echo 1 > 'né w'; : > none; : > staged; git add -N 'né w' none; git add staged")
    before = repository.shell("git status --short")

    repository.undo(repository.session(damage))

    assert repository.shell("git status --short") == before
    assert [line[:2] for line in before.splitlines()] == [" A", " A", "A "]


@pytest.mark.parametrize("command", ["merge", "rebase", "cherry-pick"])
def test_an_undo_says_that_it_does_not_resume_what_the_session_aborted(repository, command):
    repository.shell(f"""
        git switch -qc side; echo 2 > a.txt; git commit -qam 2; git switch -q main; echo 3 > a.txt; git commit -qam 3
        git {command} side || echo half resolved >> a.txt
    """)
    before = repository.state()

    plan = repository.undo(repository.session(f"git {command} --abort"))

    assert [f"in the middle of a {command}" in reason for reason in plan.lost.values()] == [True]
    assert repository.state() == before


@pytest.mark.parametrize(
    "command", ["merge side", "rebase side", "rebase --apply side", "cherry-pick ..side", "revert @~"]
)
def test_an_undo_ends_what_the_session_left_in_conflict(repository, command):
    repository.shell("""
        git switch -qc side; for n in 2 3; do echo $n > a.txt; git commit -qam $n; done
        git switch -q main; for n in 4 5; do echo $n > a.txt; git commit -qam $n; done
    """)
    before = repository.state(), repository.shell("git status")

    repository.undo(repository.session(f"! git {command}"))

    assert (repository.state(), repository.shell("git status")) == before
    assert repository.shell("git commit -q --allow-empty -m next; git log -1 --format=%p").count(" ") == 0


def test_an_undo_leaves_a_merge_that_the_user_began_in_place_of_the_sessions(repository):
    repository.shell("for b in x y main; do git switch -qC $b main; echo $b > a.txt; git commit -qam $b; done")
    id = repository.session("! git merge x")
    repository.shell("git merge --abort; ! git merge y")

    assert "unfinished" in names(repository.undo(id).left)
    assert repository.shell("git log -1 --format=%s MERGE_HEAD") == "y\n"


def test_an_undo_says_that_a_pruned_worktree_comes_back_as_files_only(repository):
    repository.shell("git worktree add -q -b x wts/x; git worktree add -q -b y wts/y")
    id = repository.session("rm -rf wts/x; git worktree prune; git branch -D x; rm -rf wts")

    assert "forgotten the worktree `wts/x`" in warnings_of(repository, id)
    assert "wts/y" not in warnings_of(repository, id)


@pytest.fixture
def with_denied_files(repository):
    repository.denied = ("*.env",)
    repository.shell("""
        echo SECRET-1 | tee dev.env > old.env; git add -A; git commit -qm 2; git switch -qc feature
        echo SECRET-2 > dev.env; git rm -q old.env; echo SECRET-3 > new.env; git add -A; git commit -qm 3
        git switch -q main; chmod 600 dev.env
    """)
    return repository


@pytest.mark.parametrize("command", ["switch feature", "merge feature", "merge --no-ff --no-commit feature"])
def test_a_denied_file_that_git_changed_comes_back_from_the_repository(with_denied_files, command):
    repository, before = with_denied_files, with_denied_files.state()
    id = repository.session(f"git {command}")

    assert not repository.undo(id).lost
    assert repository.state() == before
    assert not any(repository.undo(id))
    assert b"SECRET" not in repository.stored_bytes()


@pytest.mark.parametrize("then", [":", "git add dev.env", "git commit -qam only"])
def test_a_denied_file_is_not_overwritten_if_no_lasting_commit_has_its_content(with_denied_files, then):
    id = with_denied_files.session(f"echo SECRET-4 > dev.env; {then}")

    assert names(with_denied_files.undo(id, force=True).lost) == ["dev.env"]
    assert with_denied_files.shell("cat dev.env") == "SECRET-4\n"


def test_an_undo_says_that_it_leaves_a_submodules_head(repository):
    repository.shell("""
        git clone -q . ../library; cd ../library; echo 2 > a.txt; git commit -qam 2; cd -
        git -c protocol.file.allow=always submodule -q add ../library lib
    """)
    id = repository.session("git -C lib checkout -q HEAD~")

    assert warnings_of(repository, id).endswith("not HEAD, branches or index: lib.")
