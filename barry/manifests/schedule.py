"""A schedule in `bag.yaml`. What its trigger means is judged apart, so that a mistake there hides no other."""

from typing import Annotated, Any, Literal

from barry.manifests.action import ActionName, Duration, InlineAction, Retries
from barry.manifests.bounds import Reference
from barry.manifests.convert import Section, matching


class ScheduleEntry(Section, kw_only=True):
    # `barry.schedules.triggers` checks the trigger later, so that a mistake in one schedule hides no other.
    action: ActionName | InlineAction
    """An action's name, or the action itself."""
    description: str = ""
    """What it is for."""
    every: Duration | None = None
    """An interval of real time: seconds, or a number with `s`, `m`, `h` or `d`."""
    cron: str | None = None
    """Five fields, or a name such as `@daily`."""
    at: str | None = None
    """One ISO-8601 time, or `login`."""
    github: (
        Annotated[str, matching(r"[a-z_]+(\.[a-z_]+)?", "an event, such as `push` or `pull_request.opened`")] | None
    ) = None
    """A GitHub event, with or without its action."""
    timezone: str | None = None
    """An IANA name such as `Europe/Paris`, if not the machine's zone."""
    inputs: dict[str, Any] = {}
    """The action's inputs."""
    workspace: Annotated[str, matching(r"[^\x00]+", "a folder's path")] | None = None
    """The folder that it works in, if not the bag's."""
    worktree: bool = False
    """Work in a fresh git worktree of the workspace."""
    traits: list[Reference] = []
    """Added to the identity's defaults."""
    bounds: list[Reference] = []
    """Added to the identity's."""
    harness: str | None = None
    """The agent, if not the action's or the identity's."""
    model: str | None = None
    """The model, if not the action's or the identity's."""
    endpoint: str | None = None
    """A model server, if not the identity's."""
    missed: Literal["once", "skip"] = "once"
    """Whether the last slot that fell during sleep or downtime is made up."""
    overlap: Literal["skip", "queue"] | None = None
    """What becomes of a slot while an earlier run goes on. By default a time is skipped, and an event is queued."""
    retries: Retries | None = None
    """How many more attempts each step gets after a failure or an interruption."""

    def __post_init__(self) -> None:
        if [self.every, self.cron, self.at, self.github].count(None) != 3:
            raise ValueError("needs exactly one of `every`, `cron`, `at` and `github`")
        if self.worktree and not self.workspace:
            raise ValueError("has `worktree: true`, so it needs a `workspace` in a git repository")
