"""Fetches a page. The guards judge the first URL before the tool runs, and then every redirect and address."""

import re
import socket
from contextlib import closing
from html.parser import HTMLParser
from typing import Annotated
from urllib.parse import urljoin
from urllib.request import getproxies, proxy_bypass

import httpx
from msgspec import Meta

from barry import Context, ToolError, Url, tool
from barry.system.tls import trusted_context

MOST_REDIRECTS = 10
MOST_BYTES = 5 << 20
PAGE_CHARACTERS = 50_000
TEXT_TYPES = re.compile(r"text/|json|xml|javascript|yaml|^$")
HIDDEN_TAGS = {"script", "style", "template", "svg"}
BLOCKS = {"p", "div", "br", "li", "tr", "pre", "title", "section", "article", "h1", "h2", "h3", "h4", "h5", "h6"}
LOOPBACK = ("localhost", "127.0.0.1", "::1")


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
        text = _follow(httpx.URL(url.strip()), context, raw)
    except (httpx.HTTPError, httpx.InvalidURL) as error:
        raise ToolError(f"{url} can't be fetched: {str(error) or type(error).__name__}") from None
    end = offset + PAGE_CHARACTERS
    return text[offset:end] + (f"\n[{len(text) - end:,} more characters; continue at offset {end}]" * (len(text) > end))


def _follow(url: httpx.URL, context: Context, raw: bool) -> str:
    for _ in range(MOST_REDIRECTS + 1):
        # As httpx reads it, in case that differs from how it was written.
        if not (decision := context.check({"url": str(url)})):
            raise ToolError(f"The page redirects to {url}. {decision.reason}")
        if url.scheme not in ("http", "https") or not url.host:
            raise httpx.InvalidURL(f"{url} is not an http or https address")
        is_proxied = bool(
            {url.scheme, "all"} & {*getproxies()} and url.host not in LOOPBACK and not proxy_bypass(url.host)
        )
        addresses = _allowed_addresses(url, context, is_proxied=is_proxied)
        with (
            httpx.Client(timeout=30, trust_env=is_proxied, verify=trusted_context()) as client,
            closing(_get(client, url, [url.host] if is_proxied else addresses)) as response,
        ):
            if not response.has_redirect_location:
                return _text_of(url, response, raw)
            url = url.join(response.headers["location"])
    raise ToolError(f"The page redirects more than {MOST_REDIRECTS} times.")


def _allowed_addresses(url: httpx.URL, context: Context, *, is_proxied: bool) -> list[str]:
    """Whoever controls an allowed name could point it at this machine, or change it between two look-ups."""
    try:
        found = socket.getaddrinfo(url.raw_host, None, type=socket.SOCK_STREAM)
    except OSError:
        if is_proxied:  # behind a proxy, outside names often have no address that this machine can learn
            return []
        raise httpx.ConnectError("its name has no address") from None
    addresses = list(dict.fromkeys(str(it[4][0]) for it in found))
    decisions = context.check_all({"url": str(url), "address": address} for address in addresses)
    if not (all if is_proxied else any)(decisions):  # a proxy picks the address itself
        raise ToolError(next(decision.reason for decision in decisions if not decision))
    return [address for address, decision in zip(addresses, decisions, strict=True) if decision]


def _get(client: httpx.Client, url: httpx.URL, addresses: list[str]) -> httpx.Response:
    """From the first address that answers. The certificate is checked against the URL's own name."""
    headers, name = {"host": url.netloc.decode(), "user-agent": "Barry"}, {"sni_hostname": url.raw_host.decode()}
    request = client.build_request("GET", url.copy_with(host=addresses[0]), headers=headers, extensions=name)
    try:
        return client.send(request, stream=True)
    except (httpx.ConnectError, httpx.ConnectTimeout):
        if not addresses[1:]:
            raise
    return _get(client, url, addresses[1:])


def _text_of(url: httpx.URL, response: httpx.Response, raw: bool) -> str:
    kind, body = response.headers.get("content-type", "").lower(), bytearray()
    if not TEXT_TYPES.search(kind):
        raise ToolError(f"{url} is {kind}, which is not text.")
    for chunk in response.iter_bytes():
        body += chunk
        if len(body) > MOST_BYTES:
            raise ToolError(f"{url} is over the limit of 5 MiB.")
    text = body.decode(response.encoding or "utf-8", errors="replace")
    if "html" in kind and not raw:
        page = PageText(str(url))
        page.feed(text)
        page.close()
        text = re.sub(r"\n\s*\n", "\n\n", "".join(page.parts)).strip()
    if response.is_error:
        raise ToolError(f"{url} answered {response.status_code}: {text[:2000]}")
    return text
