"""Slack's `chat.postMessage`."""

import html
import time

import httpx

from barry import Context, ToolError, tool
from barry.system.tls import trusted_context

MOST_SECONDS_WAITED = 45  # a notice that Barry itself sends has a minute


@tool(access="write")
def send_slack_message(target: str, text: str, context: Context, thread: str | None = None) -> str:
    """Post to a channel, such as `#builds`, or to a user's id. `thread` is the timestamp of a message to reply to."""
    url = f"{context.secrets.get('SLACK_API_URL', 'https://slack.com/api').rstrip('/')}/chat.postMessage"
    if context.session and not (decision := context.check({"send": url})):
        raise ToolError(decision.reason)
    # Escaped, so that text such as `<!channel>` stays text.
    message = {"channel": target, "text": html.escape(text, quote=False), **({"thread_ts": thread} if thread else {})}
    headers = {"authorization": f"Bearer {context.secrets['SLACK_BOT_TOKEN']}"}
    try:
        answer = _post(url, message, headers).raise_for_status().json()
    except (httpx.HTTPError, ValueError) as error:
        raise ToolError(f"Slack can't be reached: {error}") from None
    if not answer.get("ok"):
        raise ToolError(f"Slack refused the message: {answer.get('error')}")
    return f"Posted to {target}, at {answer.get('ts')}."


def _post(url: str, message: dict[str, str], headers: dict[str, str]) -> httpx.Response:
    """Slack takes about a message a second in a channel. It posts none that it answers with 429."""
    waited = 0
    while True:
        response = httpx.post(url, json=message, headers=headers, timeout=30, verify=trusted_context())
        if response.status_code != httpx.codes.TOO_MANY_REQUESTS:
            return response
        asked = response.headers.get("retry-after", "")
        seconds = max(int(asked), 1) if asked.isdecimal() else 1
        if (waited := waited + seconds) > MOST_SECONDS_WAITED:
            raise ToolError(
                f"Slack is limiting the rate of messages, and this was not posted. Try again in {seconds} s."
            )
        time.sleep(seconds)
