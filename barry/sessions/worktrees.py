"""A fresh git worktree for a session, so that it never works in the user's checkout."""

import os
import subprocess
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from barry.home import Home
from protocol.messages import Refusal


class Worktree(NamedTuple):
    top: str
    workspace: str
    """The same folder of it as the original workspace is of its checkout."""
    checkout: str


def make(home: Home, workspace: str, id: str) -> Worktree:
    """On a new branch, from the checkout's last commit."""
    checkout = Path(_git(workspace, "rev-parse", "--show-toplevel"))
    home.worktrees.mkdir(mode=0o700, exist_ok=True)
    top = home.worktrees.resolve() / f"{checkout.name}-{id[:8]}"
    _git(workspace, "worktree", "add", "--quiet", "-b", f"barry/{id[:8]}", str(top), "HEAD")
    inner = top / Path(workspace).relative_to(checkout)
    inner.mkdir(parents=True, exist_ok=True)
    return Worktree(str(top), str(inner), str(checkout))


def remove(top: str) -> None:
    """Git refuses if it holds work that isn't committed. Its branch stays unless that is merged."""
    repository = _git(top, "rev-parse", "--path-format=absolute", "--git-common-dir")
    _git(repository, "worktree", "remove", top)
    with suppress(Refusal):
        _git(repository, "branch", "--delete", f"barry/{top[-8:]}")


def _git(folder: str, *arguments: str) -> str:
    """This runs outside any sandbox, so it runs none of the repository's hooks."""
    command = ["git", "-C", folder, "-c", "core.hooksPath=/dev/null", "-c", "core.fsmonitor=false", *arguments]
    done = subprocess.run(command, input=b"", capture_output=True)
    if done.returncode:
        said = done.stderr.decode(errors="replace").strip().partition("\n")[0]
        raise Refusal(f"a worktree needs a git repository with a commit, and git says of {folder}: {said}")
    return os.fsdecode(done.stdout).removesuffix("\n")
