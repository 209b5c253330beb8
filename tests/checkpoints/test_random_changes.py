"""Whatever a session does to the files and to git, an undo gives back each checkpoint's state exactly."""

import os
import random
import shutil
from contextlib import suppress

import pytest

from tests.support.tiers import thorough
from tests.support.workspaces import take

NAMES = ["a", "b.txt", "sp ace", "é", "-dash", ":colon", "*", "new\nline", os.fsdecode(b"\xff")]
GIT_COMMANDS = [
    "git add -A",
    "git add -A; git commit -qm $N",
    "git commit -q --amend --allow-empty -m $N",
    "git branch b$((N % 3))",
    "git branch -D b$((N % 3))",
    "git switch -q b$((N % 3))",
    "git switch -q --detach",
    "git tag -f t$((N % 2))",
    "git stash -q -u -m $N",
    "git stash -q -u -m $N",
    "git stash drop -q stash@{$((N % 2))}",
    "git stash clear",
    "git reset -q --hard HEAD~",
    "git clean -qfd",
    "git rm -q -r --cached .",
    "git reflog expire --expire=now HEAD; git gc -q --prune=now",
]


def change_a_path(top, chance):
    path = top.joinpath(*chance.choices(NAMES, k=chance.randint(1, 3)))
    if any(folder.is_symlink() for folder in path.parents):
        return
    kind = chance.choice(["write", "write", "write", "same size", "remove", "link", "folder", "mode", "move"])
    with suppress(OSError):
        if kind == "same size" and not path.is_symlink():
            times = path.stat()
            path.write_bytes(chance.randbytes(times.st_size))
            os.utime(path, ns=(times.st_atime_ns, times.st_mtime_ns))
        elif kind == "mode" and not path.is_symlink():
            path.chmod(chance.choice([0o700, 0o755] if path.is_dir() else [0o600, 0o644, 0o755, 0o640]))
        elif kind == "move":
            path.rename(top / chance.choice(NAMES))
        elif kind in ("write", "remove", "link", "folder"):
            shutil.rmtree(path) if path.is_dir() and not path.is_symlink() else path.unlink(missing_ok=True)
            path.parent.mkdir(parents=True, exist_ok=True)
            if kind == "write":
                path.write_bytes(chance.choice([b"", b"x\r\ny\n", chance.randbytes(chance.randint(1, 3000))]))
            elif kind == "link":
                path.symlink_to(chance.choice(NAMES))
            elif kind == "folder":
                path.mkdir()


def change_some(workspace, chance, *, uses_git):
    for _ in range(chance.randint(1, 14)):
        change_a_path(workspace.path, chance)
    for command in chance.choices(GIT_COMMANDS, k=2 * uses_git):
        workspace.shell(f"N={chance.randrange(1000)}; ({command}) || :")


@pytest.mark.parametrize("seed", [*range(6), *(thorough(seed) for seed in range(6, 120))])
def test_an_undo_reaches_any_checkpoint_from_any_other(request, seed):
    chance, uses_git = random.Random(seed), seed % 3 != 0
    workspace = request.getfixturevalue("repository" if uses_git else "folder")
    for _ in range(4):
        change_some(workspace, chance, uses_git=uses_git)
    states = [workspace.state()]
    with workspace.open_session() as recorder:
        for _ in range(4):
            change_some(workspace, chance, uses_git=uses_git)
            states.append(workspace.state())
            take(recorder, "call", always=True)

    workspace.undo(recorder.session)
    assert workspace.state() == states[0]
    workspace.undo(recorder.session, workspace.redo_number)
    assert workspace.state() == states[-1]
    for number in chance.choices(range(1, 5), k=2):
        workspace.undo(recorder.session, number)
        assert workspace.state() == states[number - 1]
