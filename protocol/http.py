"""Messages for `http.api`."""

from protocol.messages import Request

ADDRESS = "http.api"


class GetBaseUrl(Request[str], tag="http.base_url"):
    to = ADDRESS
    timeout = 2
