"""Messages for `workers.hub`, and those that a linked worker sends to `workflows.runtime` about an attempt."""

from typing import Annotated, Literal

from msgspec import Meta

from barry.protocol import runs
from barry.protocol.actions import Action, Json
from barry.protocol.messages import Event, Request
from barry.protocol.policy import Bound, Value

ADDRESS = "workers.hub"
MOST_PLACES = 200

LEASE_SECONDS = 6
"""A worker kills a job once the hub has not answered a report on it for this long."""
OFFER_SECONDS = 10
"""A run goes back to the queue if no worker has claimed it within this time."""

_WORKERS = frozenset({"worker"})


class HubLink(Value):
    """All that a worker needs in order to reach its hub."""

    url: str
    pin: str
    """The SHA-256 of the hub's certificate."""
    token: str


class LinkWorker(Request[HubLink], tag="workers.link"):
    name: str
    listen: str | None = None
    """`HOST` or `HOST:PORT`. Loopback, by default."""
    address: str | None = None
    """`HOST` or `HOST:PORT` as the worker reaches it, if that differs from `listen`."""


class UnlinkWorker(Request[None], tag="workers.unlink"):
    name: str


class Worker(Value):
    name: str
    health: Literal["ok", "starting", "away", "not seen"]
    running: int
    slots: int
    seen: str | None
    linked: str
    listen: str


class WorkerList(Value):
    workers: list[Worker]
    troubles: list[str]


class ListWorkers(Request[WorkerList], tag="workers.list"):
    open_to = frozenset({"owner", "read"})


class TemporalAddress(Value, kw_only=True):
    queue: str
    namespace: str = "default"
    address: str | None = None
    """None for the Temporal that Barry supervises, which a worker reaches through a tunnel to the hub."""
    api_key: str | None = None
    tls: bool = False
    authority: bytes | None = None
    certificate: bytes | None = None
    key: bytes | None = None


class Heartbeat(Request[TemporalAddress], tag="workers.greet"):
    """Sent every second, so that the hub knows its capacity. `slots` is 0 until the worker is polling Temporal."""

    open_to = _WORKERS
    timeout = LEASE_SECONDS
    slots: Annotated[int, Meta(ge=0, le=MOST_PLACES)]
    running: Annotated[int, Meta(ge=0, le=1_000_000)]


class Capacity(Event, tag="workers.places"):
    """How many jobs the workers can have at once: none, while Temporal is unreachable."""

    topic = "workers"
    count: int


class Dispatch(Request[None], tag="workers.dispatch"):
    """Puts a task in Temporal's queue. Sending it again changes nothing."""

    timeout = 30
    task: str
    seconds: float


class Withdraw(Request[None], tag="workers.withdraw"):
    timeout = 2
    task: str


class File(Value):
    path: str
    digest: str | None = None
    """Its SHA-256. None for a folder, and for a link, which has a `target`."""
    executable: bool = False
    target: str | None = None


class WorkerJob(Value, kw_only=True):
    """One attempt. Its paths are the hub's, beneath `folder`."""

    run: str
    attempt: int
    action: Action
    inputs: Json
    folder: str
    files: tuple[File, ...]
    dependencies: tuple[str, ...]
    secrets: dict[str, str]
    bounds: tuple[Bound, ...]
    sandbox: str
    room: int


class ClaimTask(Request[WorkerJob], tag="workers.claim"):
    """The first worker to claim a task holds it until it ends. Only the holder may send requests about the task."""

    to = runs.ADDRESS
    open_to = _WORKERS
    timeout = LEASE_SECONDS
    task: str


class FetchFile(Request[bytes], tag="workers.fetch"):
    """The next part of one of the task's files. An empty one is the end."""

    to = runs.ADDRESS
    open_to = _WORKERS
    timeout = 120
    task: str
    digest: str
    offset: Annotated[int, Meta(ge=0, le=2**40)]


class TaskReport(Value):
    how: Literal["finished", "failed", "overdue", "interrupted", "unstarted"]
    """`unstarted` if the job's files could not be fetched. The run then stays on the hub."""
    detail: str


class ReportTask(Request[None], tag="workers.report"):
    """Sent every second while a job runs. The answer renews the lease, and confirms that the report is stored."""

    to = runs.ADDRESS
    open_to = _WORKERS
    timeout = 60
    task: str
    first: Annotated[int, Meta(ge=0, le=2**40)]
    """The index of the first of these lines in the attempt's log, so that no line is stored twice."""
    lines: list[runs.Line]
    result: TaskReport | None = None
