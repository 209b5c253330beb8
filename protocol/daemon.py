"""Messages for `daemon.control`, which speaks for the supervision tree."""

from protocol.messages import OWNER_OR_SESSION, Request
from protocol.policy import Value

ADDRESS = "daemon.control"


class Service(Value):
    name: str
    state: str
    pid: int | None
    restarts: int
    last_failure: str = ""


class Status(Value):
    pid: int
    http: str | None
    isolated: bool
    services: list[Service]


class GetStatus(Request[Status], tag="daemon.status"):
    to = ADDRESS
    open_to = OWNER_OR_SESSION


class KillService(Request[None], tag="daemon.kill_service"):
    """Crash a service, to see its supervisor bring it back."""

    to = ADDRESS
    name: str
