"""`barry install`: registers a bag from a folder, a git repository or the URL of an MCP server.

Fetching happens here and not in the daemon, since it needs the user's SSH agent.
"""

import os
import re
from pathlib import Path
from urllib.parse import urlsplit

import asyncclick as click

from barry.bags import git
from barry.bags.signatures import read_signer
from barry.catalog.changes import name_for
from barry.catalog.library import Library
from barry.cli.shared import options
from barry.cli.shared.bags import owners_home, register, review_update, write_and_register
from barry.cli.shared.context import absolute_path, confirm
from barry.cli.shared.output import notice, show_json, warn
from barry.home import SHIPPED_BAGS, Home
from barry.protocol.identities import BagInfo
from barry.protocol.messages import Refusal

_MCP_CONTENT_TYPES = ("application/json", "text/event-stream")
_REMOTE = re.compile(r"[a-z+]+://|[\w.-]+@[\w.-]+:|[\w.-]+:.*\.git\b")  # the last is a host from ~/.ssh/config


@click.command()
@click.argument("source", metavar="PATH|GIT-URL[@REF][#SUBFOLDER]|MCP-URL", type=options.PATH)
@click.option("--as", "alias", metavar="NAME", help="Install it under this name.")
@click.option("--signer", metavar="KEY", help="An ssh public key or a gpg fingerprint, which must sign each commit.")
@options.yes
@options.as_json
async def install(source: str, alias: str | None, signer: str | None) -> None:
    """Install a bag from a folder, git or an MCP URL.

    Its dependencies are built. A folder is used in place, so edits take effect. A git bag is pinned to a commit until
    `barry bag update`.

    \b
      barry install ~/repos/review-policy
      barry install git@git.example.com:team/bags.git@v2#policy
      barry install https://docs.example.com/mcp --as docs
    """
    home = owners_home()
    is_server = _is_mcp_url(source)
    is_in_git = not is_server and (_REMOTE.match(source) or _is_local_repository(source))
    if signer is not None and not is_in_git:
        raise click.UsageError("--signer is for a bag in git. For a local repository, add a ref, as in PATH@main.")
    if is_server:
        info = await _install_server(home, source, alias)
    elif is_in_git:
        folder, pinned = git.fetch(home, git.parse_address(source), None if signer is None else read_signer(signer))
        library = Library(home)
        name = alias or library.bag_at(folder).name
        if (earlier := library.registry.sources.get(name)) and earlier.signer and not pinned.signer:
            folder, pinned = git.fetch(home, git.parse_address(source), earlier.signer)
        if name in library.registry.sources and str(folder) != library.registry.bags[name]:
            await review_update(home, name, folder, {})  # installing another ref of a bag is an update
            confirm(f"Update `{name}`?")
        info = await register(home, folder, alias, pinned)
    else:
        path = Path(absolute_path(source))
        info = await register(home, path.parent if path.name == "bag.yaml" else path, alias)
    origin = f"{info.source}, at {info.commit[:12]}" if info.commit else info.path
    notice(f"Installed `{info.name}` from {origin}.\n`barry pack {info.name}` puts it on your identity.")
    if (SHIPPED_BAGS / info.name / "bag.yaml").exists():
        warn([f"it replaces the shipped `{info.name}` everywhere. To keep both, uninstall it and use `--as`."])
    if options.current().json:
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
    """Whether `source` is a bare repository, or any local repository that is given with a ref or a subfolder."""
    if os.path.exists(source):
        return Path(source, "HEAD").is_file() and not Path(source, "bag.yaml").exists()
    return bool(re.search("[@#]|//", source)) and os.path.isdir(git.parse_address(source).url)


async def _install_server(home: Home, url: str, name: str | None) -> BagInfo:
    import httpx2  # with the MCP SDK, it takes over a second to import

    from barry.bags.oauth import http_client

    parts = urlsplit(url)
    if parts.password or re.search("token|key|secret", parts.query, re.IGNORECASE):
        raise Refusal("that URL holds a credential. Run `barry new bag`, and write it there as `${secret:NAME}`.")
    labels = [label for label in (parts.hostname or "").split(".") if label not in ("www", "mcp", "api")]
    name = name_for(name or (labels[0] if labels and not labels[0].isdigit() else "remote"))
    try:
        async with http_client(url) as client:
            ping = {"jsonrpc": "2.0", "id": 0, "method": "ping"}
            headers = {"accept": ", ".join(_MCP_CONTENT_TYPES)}
            async with client.stream("POST", url, json=ping, headers=headers, timeout=15) as response:
                speaks_mcp = response.headers.get("content-type", "").startswith(_MCP_CONTENT_TYPES)
            if response.status_code != 401 and not speaks_mcp:  # a server on the older transport takes only a GET
                async with client.stream("GET", url, headers=headers, timeout=15) as stream:
                    speaks_mcp = stream.headers.get("content-type", "").startswith("text/event-stream")
    except (httpx2.HTTPError, httpx2.InvalidURL) as error:
        raise Refusal(f"{url} can't be reached: {str(error) or type(error).__name__}.") from None
    if response.status_code != 401 and not speaks_mcp:
        raise Refusal(
            f"{url} is neither a git repository that you can read nor an MCP server ({response.status_code})."
        )
    server = {"url": url, **({"oauth": True} if response.status_code == 401 else {})}
    info = await write_and_register(
        home, name, {"description": f"The MCP server at {parts.hostname}", "mcp": {name: server}}
    )
    if "oauth" in server:
        notice(f"It wants a login. After packing it, run `barry bag login {name}`.")
    return info
