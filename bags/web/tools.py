"""Fetches a page. The guards judge the first URL before the tool runs, and it asks them about every redirect."""

import re
from html.parser import HTMLParser
from typing import Annotated
from urllib.parse import urljoin

import httpx
from msgspec import Meta

from barry import Context, ToolError, Url, tool

MOST_REDIRECTS = 10
MOST_BYTES = 5 << 20
PAGE_CHARACTERS = 50_000
TEXT_TYPES = re.compile(r"text/|json|xml|javascript|yaml|^$")
HIDDEN_TAGS = {"script", "style", "template", "svg"}
BLOCKS = {"p", "div", "br", "li", "tr", "pre", "title", "section", "article", "h1", "h2", "h3", "h4", "h5", "h6"}
NO_PROXY_FOR_LOOPBACK = {f"all://{host}": None for host in ("localhost", "127.0.0.1", "[::1]")}


class PageText(HTMLParser):
    """What a reader would see, with each link's address after it."""

    def __init__(self, base: str) -> None:
        super().__init__()
        self.parts: list[str] = []
        self._base, self._link, self._hidden_depth = base, "", 0

    def handle_starttag(self, tag: str, attrs: list[tuple[str, str | None]]) -> None:
        self._hidden_depth += tag in HIDDEN_TAGS
        self.parts.append("\n" * (tag in BLOCKS) + " " * (tag in ("td", "th")))
        if tag == "a":
            self._link = dict(attrs).get("href") or ""

    def handle_endtag(self, tag: str) -> None:
        self._hidden_depth -= tag in HIDDEN_TAGS and self._hidden_depth > 0
        self.parts.append("\n" * (tag in BLOCKS))
        if tag == "a" and re.match(r"https?://\w|/?[\w.]+(/|$)|/$", self._link):
            self.parts.append(f" ({urljoin(self._base, self._link)})")

    def handle_data(self, data: str) -> None:
        self.parts.append("" if self._hidden_depth else data)


@tool(access="read")
def fetch(url: Url, context: Context, offset: Annotated[int, Meta(ge=0)] = 0, raw: bool = False) -> str:
    """GET a web page, as text. `offset` continues a long one, and `raw` keeps its HTML."""
    try:
        with httpx.Client(timeout=30, mounts=NO_PROXY_FOR_LOOPBACK, headers={"user-agent": "Barry"}) as client:
            text = _follow(client, url.strip(), context, raw)
    except (httpx.HTTPError, httpx.InvalidURL) as error:
        raise ToolError(f"{url} can't be fetched: {str(error) or type(error).__name__}") from None
    end = offset + PAGE_CHARACTERS
    return text[offset:end] + (f"\n[{len(text) - end:,} more characters; continue at offset {end}]" * (len(text) > end))


def _follow(client: httpx.Client, url: str, context: Context, raw: bool) -> str:
    for _ in range(MOST_REDIRECTS + 1):
        # As httpx reads it, in case that differs from how it was written.
        request = client.build_request("GET", url)
        if not (decision := context.check({"url": str(request.url)})):
            raise ToolError(f"The page redirects to {request.url}. {decision.reason}")
        with client.stream("GET", request.url) as response:
            if not response.next_request:
                return _text_of(response, raw)
            url = str(response.next_request.url)
    raise ToolError(f"The page redirects more than {MOST_REDIRECTS} times.")


def _text_of(response: httpx.Response, raw: bool) -> str:
    kind, body = response.headers.get("content-type", ""), bytearray()
    if not TEXT_TYPES.search(kind):
        raise ToolError(f"{response.url} is {kind}, which is not text.")
    for chunk in response.iter_bytes():
        body += chunk
        if len(body) > MOST_BYTES:
            raise ToolError(f"{response.url} is over the limit of 5 MiB.")
    text = body.decode(response.encoding or "utf-8", errors="replace")
    if "html" in kind and not raw:
        page = PageText(str(response.url))
        page.feed(text)
        page.close()
        text = re.sub(r"\n\s*\n", "\n\n", "".join(page.parts)).strip()
    if response.is_error:
        raise ToolError(f"{response.url} answered {response.status_code}: {text[:2000]}")
    return text
