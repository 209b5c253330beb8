"""A fresh git worktree for a session or a run, so that it never works in the user's checkout."""

import os
import re
import shutil
import subprocess
from collections.abc import Sequence
from contextlib import suppress
from functools import partial
from itertools import product
from pathlib import Path
from typing import NamedTuple

from barry.launch.repository_copy import copy_repository
from barry.launch.worktree_files import DEPENDENCY_FOLDERS, Contents, delete_all_but_output, sort_contents
from barry.protocol.messages import Refusal
from barry.system.repositories import REHEARSALS
from barry.system.worktree_copies import copy_files, delete_unchanged_copies
from barry.wording import first_few, listed, printable

_GITLINK = "160000 "
_COMMITTER = ("-c", "user.name=Barry", "-c", "user.email=barry@localhost", "-c", "commit.gpgSign=false")
_PRUNED_MARK = ".barry-pruned"
_LEFT_DETACHED = re.compile(r"^checkout: moving from ([0-9a-f]{40}|[0-9a-f]{64}) to ", re.MULTILINE)
_NAMES_SHOWN = 10
# Each key is a name in git's own folder for the worktree. Removing the worktree would delete that state too.
_REASONS_TO_KEEP = {
    "locked": "it is locked.",
    "modules": "it holds the repository of a submodule.",
    "rebase-merge": "a rebase is under way in it.",
    "rebase-apply": "a rebase is under way in it.",
}


class Worktree(NamedTuple):
    top: str
    workspace: str
    """The folder in the worktree that corresponds to the original workspace."""
    checkout: str


def make(folder: Path, workspace: str, id: str, copy: Sequence[str] = (), *, is_rehearsal: bool = False) -> Worktree:
    """In `folder`, on a new branch from the checkout's last commit. It gets the untracked files that match `copy`."""
    try:
        checkout = Path(_git(workspace, "rev-parse", "--show-toplevel"))
        for each in (folder.parent, folder):  # an identity's own is inside the usual one
            each.mkdir(mode=0o700, exist_ok=True)
        top = folder.resolve() / f"{checkout.name}-{id[:8]}"
        shutil.rmtree(top, ignore_errors=True)  # one that a crash left half made
        with suppress(Refusal):
            _git(workspace, "worktree", "remove", "--force", "--force", str(top))
        if is_rehearsal:
            _check_out_a_copy(workspace, top)
        else:
            _git(workspace, "worktree", "add", "--quiet", "-B", _branch_of(str(top)), str(top), "HEAD")
        own = Path(_git(str(top), "rev-parse", "--absolute-git-dir"))
        if copy:
            copy_files(_untracked_matching(str(checkout), copy), str(checkout), str(top), own)
    except Refusal as error:
        raise Refusal(f"a worktree needs a git repository with a commit, and {error}") from None
    except OSError as error:
        raise Refusal(f"a worktree can't be made: {error.filename}: {error.strerror}.") from None
    inner = top / Path(workspace).relative_to(checkout)
    inner.mkdir(parents=True, exist_ok=True)
    return Worktree(str(top), str(inner), str(checkout))


def _check_out_a_copy(workspace: str, top: Path) -> None:
    commit, copy = _git(workspace, "rev-parse", "--verify", "HEAD"), _copy_for(top, workspace)
    shutil.rmtree(copy, ignore_errors=True)
    common = copy.parent.parent
    copy_repository(common, Path(_git(workspace, "rev-parse", "--absolute-git-dir")), copy, top)
    configure = partial(_git, workspace, "config", "--file")
    for file, key in product(("config", "config.worktree"), ("core.bare", "core.worktree")):
        with suppress(Refusal):  # it isn't set
            configure(str(copy / file), "--unset", key)
    with suppress(Refusal):  # a relative path starts from the file that has it
        for entry in configure(str(copy / "config"), "-z", "--get-regexp", "^include").split("\0")[:-1]:
            key, _, path = entry.partition("\n")
            if not path.startswith(("/", "~", "%")):
                configure(str(copy / "config"), "--fixed-value", key, str(common / path), path)
    switch = ("checkout", "--quiet", "--force", "--no-recurse-submodules", "-B", _branch_of(str(top)), commit)
    _git(str(top), "-c", f"lfs.storage={common}/lfs", *switch)


def _copy_for(top: Path, checkout: str) -> Path:
    return Path(_common_folder(checkout), REHEARSALS, top.name)


def _common_folder(checkout: str) -> str:
    return _git(checkout, "rev-parse", "--path-format=absolute", "--git-common-dir")


def _untracked_matching(checkout: str, patterns: Sequence[str]) -> list[str]:
    """A dependency folder is searched only if a pattern names it."""
    names = _git(
        checkout, "ls-files", "-z", "--others", "--ignored", *(f"--exclude={it.removeprefix('./')}" for it in patterns)
    )
    skipped = {folder for folder in DEPENDENCY_FOLDERS if not any(folder in pattern for pattern in patterns)}
    return [name for name in names.split("\0")[:-1] if skipped.isdisjoint(name.split("/"))]


def current_branch(folder: str) -> str | None:
    with suppress(Refusal, OSError):
        return printable(_git(folder, "symbolic-ref", "--short", "HEAD"))
    return None


def has_branch(checkout: str, branch: str) -> bool:
    return bool(_git(checkout, "branch", "--list", "--", branch))


def discard(top: str, checkout: str) -> None:
    """With whatever it holds, and its branch."""
    if (copy := _copy_for(Path(top), checkout)).exists():
        for folder in (top, copy):
            shutil.rmtree(folder, ignore_errors=True)
        return
    _git(checkout, "worktree", "remove", "--force", "--force", top)
    with suppress(Refusal):  # git keeps one that another worktree is on
        _git(checkout, "branch", "--delete", "--force", "--", _branch_of(top))


def remove(top: str, checkout: str) -> str:
    """Raises `Refusal` unless all that it holds is on a branch or can be installed again. Says what was done."""
    repository = _Repository(top, checkout)
    repository.delete_copies()
    if repository.has_changes():
        raise Refusal("it holds changes that are not committed.")
    if repository.commits_on_no_branch():
        raise Refusal("it holds commits that are on no branch.")
    if (contents := repository.contents()).output:
        raise Refusal(f"it holds ignored files: {_first_few(contents.output)}.")
    return "; ".join(repository.remove(contents))


def prune(top: str, checkout: str, *, deletes_output: bool = False) -> str:
    """Puts its work on branches, and removes all but its ignored files. Says what was done.

    Raises `Refusal` if it holds work that no branch can keep.
    """
    if is_pruned(top):
        if not deletes_output:
            raise Refusal("only its ignored files remain.")
        shutil.rmtree(top)
        return "its ignored files were deleted"
    repository = _Repository(top, checkout)
    repository.delete_copies()
    branches = repository.save_work()
    saved = [f"its loose work is on {listed(branches)}"] if branches else []
    contents = repository.contents()
    if contents.output and not deletes_output:
        return "; ".join([*saved, *repository.remove_all_but_output(contents)])
    return "; ".join([*saved, *repository.remove(contents)])


def is_pruned(top: str) -> bool:
    """Whether it is now a plain folder, with only the ignored files that the worktree had."""
    return os.path.lexists(Path(top, _PRUNED_MARK)) and not os.path.lexists(Path(top, ".git"))


class _Repository:
    """Git's view of one worktree. Raises `Refusal` for a worktree that must be left as it is."""

    def __init__(self, top: str, checkout: str) -> None:
        self._top, self._checkout, self._branch = top, checkout, _branch_of(top)
        common = _common_folder(checkout)
        # An agent can point the worktree's `.git` at settings that run a program, so git is told of the real ones.
        links = (it for it in Path(common).glob("worktrees/*/gitdir") if _target_of(it) == Path(top, ".git").resolve())
        if not (own := next((link.parent for link in links), None)) or os.path.islink(top):
            raise Refusal(f"it is no longer a worktree of {checkout}.")
        self._own = own
        self._variables = {"GIT_DIR": str(own), "GIT_COMMON_DIR": common, "GIT_WORK_TREE": top}
        if reason := next((reason for name, reason in _REASONS_TO_KEEP.items() if (own / name).exists()), None):
            raise Refusal(reason)
        linked = [it.partition("\t")[2] for it in self._files("--stage") if it.startswith(_GITLINK)]
        linked += [it for it in self._files("--others", "--exclude-standard") if it.endswith("/")]
        if inner := next((it for it in linked if os.path.lexists(Path(top, it, ".git"))), None):
            raise Refusal(f"it holds a repository of its own, in {inner}.")

    def delete_copies(self) -> None:
        delete_unchanged_copies(self._top, self._own, self._files())

    def has_changes(self) -> bool:
        return bool(self._git("status", "--porcelain", "--untracked-files=normal"))

    def commits_on_no_branch(self) -> list[str]:
        """HEAD, and each detached HEAD that was left for another. The reflog that names them goes with the worktree."""
        left = _LEFT_DETACHED.findall(self._git("reflog", "show", "--format=%gs", "HEAD", "--"))
        tips = dict.fromkeys([self._git("rev-parse", "HEAD"), *left])
        lasting = ("--branches", "--tags", "--remotes")
        return [tip for tip in tips if self._git("rev-list", "-1", tip, "--not", *lasting, "--")]

    def contents(self) -> Contents:
        # Git reports no change to a file that is marked assume-unchanged or skip-worktree, so those count as output.
        return sort_contents(self._top, {it[2:] for it in self._files("-v") if it.startswith("H ")})

    def save_work(self) -> list[str]:
        """Returns the branches that it put work on."""
        branches = []
        if self.has_changes():
            if self._git("branch", "--show-current") == self._branch:
                branches.append(self._branch)
            else:  # any other branch is the user's
                self._git("update-ref", "--no-deref", "HEAD", "HEAD")
            if self._git("diff-index", "--cached", "--name-only", "HEAD", "--") and not self._files("--unmerged"):
                self._commit("Keep what was staged in the worktree")
            self._git("add", "--all")
            self._commit("Keep what was left in the worktree")
        for commit in self.commits_on_no_branch():
            branches.append(f"{self._branch}-left-{commit[:8]}")
            self._git("branch", branches[-1], commit)
        return branches

    def remove(self, contents: Contents) -> list[str]:
        _git(self._checkout, "worktree", "remove", "--force", self._top)
        deleted = [*contents.output, *contents.dependencies]
        return [
            f"it was removed, with {_first_few(deleted)}" if deleted else "it was removed",
            *self._delete_merged_branch(),
        ]

    def remove_all_but_output(self, contents: Contents) -> list[str]:
        # First, so that after a crash git can't take the missing files for changes. A rename needs no free space.
        Path(self._top, ".git").rename(Path(self._top, _PRUNED_MARK))
        shutil.rmtree(self._own)
        delete_all_but_output(self._top, contents)
        removed = _first_few(["its tracked files", *contents.dependencies])
        stays = f"only its ignored files remain: {_first_few(contents.output)}"
        return [f"{removed} were removed", stays, *self._delete_merged_branch()]

    def _delete_merged_branch(self) -> list[str]:
        """Returns a note if the branch stays."""
        with suppress(Refusal):
            _git(self._checkout, "branch", "--delete", self._branch)
        return [f"the branch `{self._branch}` stays"] if has_branch(self._checkout, self._branch) else []

    def _commit(self, message: str) -> None:
        self._git(*_COMMITTER, "commit", "--quiet", "--allow-empty", f"--message={message}")

    def _files(self, *options: str) -> list[str]:
        return self._git("ls-files", "-z", *options).split("\0")[:-1]

    def _git(self, *arguments: str) -> str:
        return _git(self._top, *arguments, variables=self._variables)


def _first_few(names: list[str]) -> str:
    return printable(first_few(names, _NAMES_SHOWN))


def _target_of(link: Path) -> Path:
    return (link.parent / os.fsdecode(link.read_bytes()).removesuffix("\n")).resolve()


def _branch_of(top: str) -> str:
    return f"barry/{top[-8:]}"


def _git(folder: str, *arguments: str, variables: dict[str, str] | None = None) -> str:
    """This runs outside any sandbox, so it runs none of the repository's hooks."""
    command = ["git", "-C", folder, "-c", "core.hooksPath=/dev/null", "-c", "core.fsmonitor=false", *arguments]
    done = subprocess.run(command, input=b"", capture_output=True, env=os.environ | (variables or {}))
    if done.returncode:
        message = done.stderr.decode(errors="replace").strip().partition("\n")[0]
        raise Refusal(f"git says of {folder}: {message}")
    return os.fsdecode(done.stdout).removesuffix("\n")
