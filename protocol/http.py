"""Messages for `http.api`."""

from barry.protocol.messages import Request
from barry.protocol.policy import Value

ADDRESS = "http.api"


class GetBaseUrl(Request[str], tag="http.base_url"):
    timeout = 2


class ExternalListener(Value):
    url: str
    fingerprint: str
    """The SHA-256 of the listener's certificate."""


class GetExternalListener(Request[ExternalListener | None], tag="http.outside"):
    """Where other machines reach Barry, if `http.listen` is set."""
