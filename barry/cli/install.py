"""`install` and `uninstall`. Fetching happens here and not in the daemon, since it needs the user's SSH agent."""

import os
import re
from pathlib import Path
from urllib.parse import urlsplit

import asyncclick as click

from barry.bags import git
from barry.catalog.changes import name_for
from barry.catalog.library import Library
from barry.cli import options
from barry.cli.bag_update import check_reinstall
from barry.cli.context import absolute, call
from barry.cli.output import notice, show_json, warn
from barry.cli.registering import owners_home, register, write_and_register
from barry.home import SHIPPED_BAGS, Home
from barry.protocol.identities import BagInfo, UninstallBag
from barry.protocol.messages import Refusal

_REMOTE = re.compile(r"[a-z+]+://|[\w.-]+@[\w.-]+:|[\w.-]+:.*\.git\b")  # the last is a host from ~/.ssh/config


@click.command()
@click.argument("source", metavar="PATH|GIT-URL[@REF][#SUBFOLDER]|MCP-URL", type=options.PATH)
@click.option("--as", "alias", metavar="NAME", help="Install it under this name.")
@options.yes
@options.as_json
async def install(source: str, alias: str | None) -> None:
    """Register a bag, and build its dependencies.

    A folder is used in place, so edits take effect. A git bag is pinned to a commit until `barry bag update`.

    \b
      barry install ~/repos/review-policy
      barry install git@git.example.com:team/bags.git@v2#policy
      barry install https://docs.example.com/mcp --as docs
    """
    home = owners_home()
    if _is_mcp_url(source):
        info = await _install_server(home, source, alias)
    elif _REMOTE.match(source) or _is_local_repository(source):
        folder, pinned = git.fetch(home, git.parse_address(source))
        name = alias or Library(home).bag_at(folder).name
        if name in Library(home).registry.sources:
            await check_reinstall(home, name, folder)
        info = await register(home, folder, alias, pinned)
    else:
        path = Path(absolute(source))
        info = await register(home, path.parent if path.name == "bag.yaml" else path, alias)
    at = f"{info.source}, at {info.commit[:12]}" if info.commit else info.path
    notice(f"Installed `{info.name}` from {at}.\n`barry pack {info.name}` puts it on your identity.")
    if (SHIPPED_BAGS / info.name / "bag.yaml").exists():
        warn([f"it replaces the shipped `{info.name}` everywhere. To keep both, uninstall it and use `--as`."])
    if options.given().json:
        show_json(info)


def _is_mcp_url(source: str) -> bool:
    if not source.startswith(("http://", "https://")):
        return False
    try:
        parts = urlsplit(source)
    except ValueError as error:
        raise Refusal(f"`{source}` is not a URL: {error}.") from None
    if parts.fragment or re.search(r"\.git\b", parts.path):
        return False
    return parts.path.rstrip("/").endswith(("/mcp", "/sse")) or not git.is_repository(git.parse_address(source).url)


def _is_local_repository(source: str) -> bool:
    """A bare one, or any that is given with a ref or a subfolder."""
    if os.path.exists(source):
        return Path(source, "HEAD").is_file() and not Path(source, "bag.yaml").exists()
    return bool(re.search("[@#]|//", source)) and os.path.isdir(git.parse_address(source).url)


async def _install_server(home: Home, url: str, name: str | None) -> BagInfo:
    import httpx2  # with the SDK, over a second

    from barry.bags.remote import http_client

    parts = urlsplit(url)
    if parts.password or re.search("token|key|secret", parts.query, re.IGNORECASE):
        raise Refusal("that URL holds a credential. Run `barry new bag`, and write it there as `${secret:NAME}`.")
    labels = [label for label in (parts.hostname or "").split(".") if label not in ("www", "mcp", "api")]
    name = name_for(name or (labels[0] if labels and not labels[0].isdigit() else "remote"))
    try:
        async with http_client(url) as client:
            ping = {"jsonrpc": "2.0", "id": 0, "method": "ping"}
            async with client.stream(
                "POST", url, json=ping, headers={"accept": "application/json, text/event-stream"}, timeout=15
            ) as answer:
                speaks_mcp = answer.headers.get("content-type", "").startswith(
                    ("application/json", "text/event-stream")
                )
    except (httpx2.HTTPError, httpx2.InvalidURL) as error:
        raise Refusal(f"{url} can't be reached: {str(error) or type(error).__name__}.") from None
    if answer.status_code != 401 and not speaks_mcp:
        raise Refusal(f"{url} is neither a git repository that you can read nor an MCP server ({answer.status_code}).")
    server = {"url": url, **({"oauth": True} if answer.status_code == 401 else {})}
    info = await write_and_register(
        home, name, {"description": f"The MCP server at {parts.hostname}", "mcp": {name: server}}
    )
    if "oauth" in server:
        notice(f"It wants a login. After packing it, run `barry bag login {name}`.")
    return info


@click.command()
@click.argument("bag", shell_complete=options.names("installed bags"))
@options.yes
async def uninstall(bag: str) -> None:
    """Forget a bag that nothing uses. Its files and its stores stay.

    \b
      barry uninstall review-policy
    """
    await call(UninstallBag(bag))
    notice(f"Uninstalled `{bag}`.")
