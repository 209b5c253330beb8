"""Checks the steps on denied files. No checkpoint has their content, so an undo relies on the user's repository."""

from collections.abc import Sequence

from barry.checkpoints import history
from barry.checkpoints.git import Git, as_lines
from barry.checkpoints.plan import Step, UndoPlan, set_aside, why_no_copy
from barry.checkpoints.repository import RepositoryState, git_in
from barry.checkpoints.values import LeftOut


def set_aside_what_git_lacks(plan: UndoPlan, state: RepositoryState, workspace: bytes, user_home: str) -> None:
    """The repository must have what a step puts back, and a commit that outlasts the undo what it takes away."""
    steps = [it for it in plan.steps if isinstance(it.current, LeftOut) or isinstance(it.target, LeftOut)]
    git = git_in(state.repository, user_home)._replace(folder=workspace) if state.repository else None
    tips = _tips_after(plan.steps, state) if steps else set()
    for step in steps:
        key, current, target = step
        if isinstance(target, LeftOut) and not (git and history.described(git, [target.blob])):
            set_aside(plan, {key}, plan.lost, why_no_copy(step, target))
        elif isinstance(current, LeftOut) and not (git and _is_committed(git, key.name, current.blob, tips)):
            set_aside(plan, {key}, plan.lost, why_no_copy(step, current))


def _tips_after(steps: Sequence[Step], state: RepositoryState) -> set[str]:
    refs = {**state.refs, **{step.key.name: step.target for step in steps if step.key.kind == "ref"}}
    return {commit for ref in refs.values() for commit in history.commits_in(ref)}


def _is_committed(git: Git, path: bytes, blob: str, tips: set[str]) -> bool:
    if not (present := history.described(git, tips)):  # git would search from HEAD
        return False
    search = ("log", "--stdin", "-1", "-m", "--root", "--no-patch", "--format=%H", f"--find-object={blob}")
    return bool(git.run(*search, "--full-history", "--", b":(literal)" + path, input=as_lines(present)))
