"""Slack's `chat.postMessage`."""

import html

import httpx

from barry import Context, ToolError, tool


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
        answer = httpx.post(url, json=message, headers=headers, timeout=30).raise_for_status().json()
    except (httpx.HTTPError, ValueError) as error:
        raise ToolError(f"Slack can't be reached: {error}") from None
    if not answer.get("ok"):
        raise ToolError(f"Slack refused the message: {answer.get('error')}")
    return f"Posted to {target}, at {answer.get('ts')}."
