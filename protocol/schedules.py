"""Messages for `schedules.scheduler`, which fires every schedule."""

from typing import Annotated, Literal

from msgspec import Meta

from barry.protocol.actions import Json
from barry.protocol.messages import OWNER_OR_SESSION, Request
from barry.protocol.policy import Value
from barry.protocol.runs import Status

ADDRESS = "schedules.scheduler"

_READERS = OWNER_OR_SESSION | {"read"}


class Schedule(Value):
    id: str
    action: str
    trigger: str
    timezone: str | None
    identity: str
    state: Literal["active", "paused", "done", "broken"]
    next: str | None
    last: str | None
    """The time of its latest slot."""
    last_status: str | None
    description: str
    problem: str | None


class PastSlot(Value):
    time: str
    status: Status | Literal["missed", "skipped", "started"]
    """`started` if its run is no longer kept."""
    run: str | None
    since: str | None
    """Consecutive missed slots share one row, which covers `since` to `time`."""
    count: int | None
    """None if too many slots were missed to count."""


class ScheduleDetail(Value):
    schedule: Schedule
    missed: str
    overlap: str
    workspace: str | None
    traits: tuple[str, ...]
    bounds: tuple[str, ...]
    slots: list[PastSlot]
    """The newest first."""


class ListSchedules(Request[list[Schedule]], tag="schedules.list"):
    """In this request and the following ones, a session sees only the schedules that run as its identity."""

    open_to = _READERS
    timeout = 60


class ShowSchedule(Request[ScheduleDetail], tag="schedules.show"):
    """In this request and the following ones, `schedule` is `bag/name`, or a name that only one bag has."""

    open_to = _READERS
    timeout = 60
    schedule: str


class NextSlots(Request[list[str]], tag="schedules.next"):
    open_to = _READERS
    timeout = 60
    schedule: str
    after: str | None = None
    """ISO-8601, in the schedule's zone unless it says otherwise. Now, by default."""
    count: Annotated[int, Meta(ge=1, le=1000)] = 5


class RunSchedule(Request[str], tag="schedules.run"):
    """Starts a run as a slot would, and answers with its id."""

    timeout = 120
    schedule: str
    event: Json | None = None
    """For a `github` schedule: the payload to run with."""
    rehearse: bool = False


class MissedSlots(Value):
    schedule: str
    outcome: Literal["missed", "skipped"]
    count: int


class ListMissedSlots(Request[list[MissedSlots]], tag="schedules.list_missed"):
    timeout = 60
    since: float


class EventReceipt(Value):
    outcome: Literal["accepted", "repeat", "unsigned", "malformed"]
    runs: list[str] = []


class ReceiveEvent(Request[EventReceipt], tag="schedules.receive_event"):
    """A webhook's delivery, whose signature is not checked yet. Answers once its slots are stored."""

    timeout = 9  # GitHub waits for 10 s
    name: str
    delivery: str
    signature: str
    body: bytes


class PauseSchedule(Request[Schedule], tag="schedules.pause"):
    timeout = 60
    schedule: str
    paused: bool


class MovedSchedules(Value):
    moved: list[str]
    left: list[str]
    """The schedules that stay with `base`, because the identity doesn't have their bag."""


class MoveFromBase(Request[MovedSchedules], tag="schedules.move_from_base"):
    """Assigns to `identity` each schedule that runs as `base` only because the user packed its bag there."""

    timeout = 60
    identity: str


class AssignSchedule(Request[Schedule], tag="schedules.assign"):
    timeout = 60
    schedule: str
    identity: str
