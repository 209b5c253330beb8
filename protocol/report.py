"""The report of a period's runs, which `workflows.runtime` gathers."""

from typing import Annotated

from msgspec import Meta

from barry.protocol import runs
from barry.protocol.gate import Waiting
from barry.protocol.messages import Request
from barry.protocol.policy import Value
from barry.protocol.schedules import MissedSlots

ADDRESS = runs.ADDRESS


class ReportedRun(Value):
    id: str
    action: str
    schedule: str | None
    status: runs.Status
    error: str | None
    branch: str | None
    pull_requests: list[str]
    files_changed: int | None
    cost_usd: float | None


class Denials(Value):
    bounds: list[str]
    count: int
    latest: str


class Report(Value, kw_only=True):
    since: str
    counts: dict[runs.Status, int]
    failed: list[ReportedRun]
    """The latest. `counts` says how many there are."""
    missed: list[MissedSlots] = []
    waiting: list[Waiting] = []
    done: list[ReportedRun]
    """The latest of the other ended runs that changed a file, opened a pull request or cost something."""
    denials: list[Denials] = []
    tokens: int
    cost_usd: float
    """Of the runs whose cost is known."""
    runs_of_unknown_cost: int
    problems: list[str] = []
    """What the report lacks."""


class ReadReport(Request[Report], tag="runs.report"):
    open_to = frozenset({"owner", "read"})
    timeout = 60
    since: Annotated[float, Meta(ge=0, le=1e11)]


class Mark(Value):
    """The runs of one lane and status that began at about one time. `run` is the last of them."""

    lane: str
    status: runs.Status
    count: int
    run: str
    created: str
    ended: str | None


class ReadTimeline(Request[list[Mark]], tag="runs.timeline"):
    open_to = frozenset({"owner", "read"})
    timeout = 60
    since: Annotated[float, Meta(ge=0, le=1e11)]
