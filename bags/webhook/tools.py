"""A JSON post to the user's own URL, which is a secret, since such a URL is often its own credential."""

import httpx

from barry import Context, ToolError, tool
from barry.system.tls import trusted_context


@tool(access="write")
def send_webhook(text: str, context: Context) -> str:
    """Post a notice to the user's webhook, as `{"text": …}`."""
    url = context.secrets["WEBHOOK_URL"]
    if context.session and not (decision := context.check({"send": url})):
        raise ToolError(decision.reason)
    try:
        answer = httpx.post(url, json={"text": text}, timeout=30, verify=trusted_context())
    except (httpx.HTTPError, httpx.InvalidURL) as error:
        raise ToolError(f"The webhook can't be reached ({type(error).__name__}).") from None
    if not answer.is_success:
        raise ToolError(f"The webhook answered {answer.status_code}.")
    return "Posted."
