"""A fresh git worktree for a session or a run, so that it never works in the user's checkout."""

import os
import shutil
import subprocess
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from barry.home import Home
from protocol.messages import Refusal

_GITLINK = "160000 "
_COMMITTER = ("-c", "user.name=Barry", "-c", "user.email=barry@localhost", "-c", "commit.gpgSign=false")


class Worktree(NamedTuple):
    top: str
    workspace: str
    """The same folder of it as the original workspace is of its checkout."""
    checkout: str


def make(home: Home, workspace: str, id: str) -> Worktree:
    """On a new branch, from the checkout's last commit."""
    try:
        checkout = Path(_git(workspace, "rev-parse", "--show-toplevel"))
        home.worktrees.mkdir(mode=0o700, exist_ok=True)
        top = home.worktrees.resolve() / f"{checkout.name}-{id[:8]}"
        shutil.rmtree(top, ignore_errors=True)  # one that a crash left half made
        with suppress(Refusal):
            _git(workspace, "worktree", "remove", "--force", "--force", str(top))
        _git(workspace, "worktree", "add", "--quiet", "-B", _branch_of(str(top)), str(top), "HEAD")
    except Refusal as error:
        raise Refusal(f"a worktree needs a git repository with a commit, and {error}") from None
    except OSError as error:
        raise Refusal(f"a worktree can't be made: {error.filename}: {error.strerror}.") from None
    inner = top / Path(workspace).relative_to(checkout)
    inner.mkdir(parents=True, exist_ok=True)
    return Worktree(str(top), str(inner), str(checkout))


def remove(top: str, checkout: str, *, commits: bool = False) -> None:
    """Raises `Refusal` rather than lose work. If it `commits`, loose changes go to its branch first.

    The branch stays unless it is merged. Ignored files go.
    """
    common = _git(checkout, "rev-parse", "--path-format=absolute", "--git-common-dir")
    # An agent can point the worktree's `.git` at settings that run a program, so git is told where the real ones are.
    marks = (it for it in Path(common).glob("worktrees/*/gitdir") if _names(it) == Path(top, ".git").resolve())
    if not (own := next((mark.parent for mark in marks), None)):
        raise Refusal(f"it is no longer a worktree of {checkout}.")
    places = {"GIT_DIR": str(own), "GIT_COMMON_DIR": common, "GIT_WORK_TREE": top}

    def git(*arguments: str) -> str:
        return _git(top, *arguments, variables=places)

    linked = [it.partition("\t")[2] for it in git("ls-files", "-z", "--stage").split("\0") if it.startswith(_GITLINK)]
    linked += [it for it in git("ls-files", "-z", "--others", "--exclude-standard").split("\0") if it.endswith("/")]
    if inner := next((it for it in linked if os.path.lexists(Path(top, it, ".git"))), None):
        raise Refusal(f"it holds a repository of its own, in {inner}.")
    is_changed = git("status", "--porcelain", "--untracked-files=normal")
    if is_changed or not git("for-each-ref", "--count=1", "--contains=HEAD"):
        if not commits:
            raise Refusal("it holds work that is on no branch.")
        git("add", "--all")
        git(*_COMMITTER, "commit", "--quiet", "--allow-empty", "--message=Keep what was left in the worktree")
        if git("branch", "--show-current") == "":
            git("branch", f"{_branch_of(top)}-left")
    _git(checkout, "worktree", "remove", "--force", top)
    with suppress(Refusal):
        _git(checkout, "branch", "--delete", _branch_of(top))


def _names(mark: Path) -> Path:
    return (mark.parent / os.fsdecode(mark.read_bytes()).removesuffix("\n")).resolve()


def _branch_of(top: str) -> str:
    return f"barry/{top[-8:]}"


def _git(folder: str, *arguments: str, variables: dict[str, str] | None = None) -> str:
    """This runs outside any sandbox, so it runs none of the repository's hooks."""
    command = ["git", "-C", folder, "-c", "core.hooksPath=/dev/null", "-c", "core.fsmonitor=false", *arguments]
    done = subprocess.run(command, input=b"", capture_output=True, env=os.environ | (variables or {}))
    if done.returncode:
        said = done.stderr.decode(errors="replace").strip().partition("\n")[0]
        raise Refusal(f"git says of {folder}: {said}")
    return os.fsdecode(done.stdout).removesuffix("\n")
