"""Messages for `daemon.control`, which reports on the daemon's services and controls them."""

from typing import Literal

from barry.protocol.messages import OWNER_OR_SESSION, Request
from barry.protocol.policy import Value

ADDRESS = "daemon.control"
ServiceCommand = Literal["start", "stop", "restart", "enable", "disable"]


class Service(Value):
    name: str
    state: str
    pid: int | None
    restarts: int
    last_failure: str = ""
    port: int | None = None
    health: str = "ok"
    """`ok`, or what is wrong."""
    enabled: bool = True
    supervisor: str = "root"


class Status(Value):
    pid: int
    http: str | None
    isolated: bool
    services: list[Service]
    notes: list[str] = []


class GetStatus(Request[Status], tag="daemon.status"):
    open_to = OWNER_OR_SESSION | {"read"}
    timeout = 20


class FindDamage(Request[list[str]], tag="daemon.find_damage"):
    """The files that Barry would refuse, each with its repair. `workspace` is where to look for a `.barry` file."""

    timeout = 60
    workspace: str


class KillService(Request[None], tag="daemon.kill_service"):
    """Crash a service, to see its supervisor bring it back."""

    name: str


class ControlService(Request[None], tag="daemon.steer_service"):
    timeout = 90
    name: str
    order: ServiceCommand


class CheckHealth(Request[list[str]], tag="daemon.check_health"):
    """Every actor answers this, with a list of its own problems."""

    timeout = 3
    address: str

    @property
    def to(self) -> str:  # type: ignore[override]
        return self.address
