"""Messages for `http.api`."""

from barry.protocol.messages import Request
from barry.protocol.policy import Value

ADDRESS = "http.api"


class GetBaseUrl(Request[str], tag="http.base_url"):
    to = ADDRESS
    timeout = 2


class Outside(Value):
    url: str
    fingerprint: str
    """The SHA-256 of its certificate."""


class GetOutside(Request[Outside | None], tag="http.outside"):
    """Where other machines reach Barry, if it has been told to listen for them."""

    to = ADDRESS
