"""`install`, `uninstall`, `bag update` and `bag login`.

Fetching, building and signing in happen here and not in the daemon, since they need the user's agent, package index
and browser.
"""

import os
import re
import shutil
from pathlib import Path
from urllib.parse import urlsplit

import asyncclick as click

from barry.bags import environment, git, node
from barry.bags.differences import Difference, differences
from barry.catalog.changes import name_for
from barry.catalog.library import Library
from barry.catalog.rewriting import render
from barry.cli import options
from barry.cli.context import absolute, call, confirm, current_selection, selection_for
from barry.cli.output import FAILED, notice, show_json, show_table, warn
from barry.home import SHIPPED_BAGS, Home, write_atomically
from barry.lifecycle import refuse_in_a_session
from barry.wording import counted, suggest
from protocol.identities import BagInfo, GitSource, InstallBag, UninstallBag
from protocol.messages import Refusal
from protocol.resolver import OutlineBag, Resolve
from protocol.secrets import FindLogin

_REMOTE = re.compile(r"[a-z+]+://|[\w.-]+@[\w.-]+:|[\w.-]+:.*\.git\b")  # the last is a host from ~/.ssh/config


def _home() -> Home:
    refuse_in_a_session("install or change bags")
    home = Home.from_environment()
    home.create()
    return home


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
    home = _home()
    if _is_mcp_url(source):
        info = await _install_server(home, source, alias)
    elif _REMOTE.match(source) or _is_local_repository(source):
        folder, pinned = git.fetch(home, git.parse_address(source))
        name = alias or Library(home).bag_at(folder).name
        if name in Library(home).registry.sources:
            await _check_reinstall(home, name, folder)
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


async def register(home: Home, folder: Path, name: str | None = None, source: GitSource | None = None) -> BagInfo:
    build_dependencies(home, folder)
    return await call(InstallBag(str(folder), name, source))


def build_dependencies(home: Home, folder: Path) -> None:
    library = Library(home)
    for member in (folder, *(path.parent for path in folder.glob("extensions/*/bag.yaml"))):
        dependencies = library.bag_at(member).file.dependencies
        if (place := environment.environment_of(home, member, dependencies)) and not environment.is_built(place):
            notice(f"Installing {', '.join(dependencies)}.")
            environment.build(place, member, dependencies)
        if packages := node.missing_packages(member):
            notice(f"Installing {', '.join(packages)}, with npm.")
            try:
                node.install_packages(member)
            except Refusal as error:  # only the actions that need them are broken, and they say so
                warn([str(error)])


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


async def write_and_register(home: Home, name: str, manifest: dict[str, object]) -> BagInfo:
    """A bag that Barry writes is an ordinary one, which the user may go on to edit."""
    folder = home.bags / name
    if folder.exists() or name in Library(home).bag_folders:
        raise Refusal(
            f"there is a bag named `{name}` already, or its folder {folder}. Choose another with `--as NAME`."
        )
    folder.mkdir(parents=True)
    try:
        write_atomically(folder / "bag.yaml", render({"name": name} | manifest))
        return await register(home, folder)
    except Refusal:
        shutil.rmtree(folder)
        raise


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


@click.command()
@click.argument("names", metavar="[NAME]...", nargs=-1, shell_complete=options.names("installed bags"))
@click.option("--check", "only_check", is_flag=True, help="Only show what would change.")
@options.yes
@options.as_json
async def update(names: tuple[str, ...], only_check: bool) -> int:
    """Move bags to the newest commit of their ref, and build their dependencies. With no name, every bag.

    It shows what changes, and refuses an update that fails `bag check` or removes a name that is in use. To list the
    new tools it loads their code, with no secrets, even under --check.

    \b
      barry bag update team-policy --check
    """
    home = _home()
    installed, reports = Library(home).registry.bags, []
    for name in (name for name in names if name not in installed):
        raise Refusal(f"no bag named `{name}` is installed.{suggest(name, installed)}")
    for name in names or sorted(installed):
        report: dict[str, object] = {"name": name, "updated": False, "changes": [], "problem": None}
        try:
            await _update(home, name, only_check, report)
        except Refusal as error:
            report["problem"] = str(error)
            notice(f"barry: {error}")
        reports.append(report)
    if options.given().json:
        show_json(reports)
    return FAILED if any(report["problem"] for report in reports) else 0


async def _update(home: Home, name: str, only_check: bool, report: dict[str, object]) -> None:
    registry = Library(home).registry
    folder, pinned = Path(registry.bags[name]), registry.sources.get(name)
    if pinned:
        newest, source = git.fetch(home, git.Address(pinned.url, pinned.ref, pinned.subfolder))
        report |= {"from": pinned.commit, "to": source.commit}
    if not pinned or source == pinned:
        notice(f"`{name}` is up to date." if pinned else f"`{name}` is used in place, from {folder}.")
        if not only_check:
            await register(home, folder, name, pinned)
        return
    notice(f"`{name}`: {pinned.commit[:12]} → {source.commit[:12]}")
    await _review(home, name, newest, report, ask=not only_check)
    if not only_check:
        await register(home, newest, name, source)
        report["updated"] = True
        notice(f"Updated `{name}`. New sessions get it.")


async def _check_reinstall(home: Home, name: str, folder: Path) -> None:
    """Installing another ref of a bag is an update like any other."""
    if str(folder) != Library(home).registry.bags[name]:
        await _review(home, name, folder, {}, ask=True)


async def _review(home: Home, name: str, newest: Path, report: dict[str, object], *, ask: bool) -> None:
    build_dependencies(home, newest)
    folders = (Library(home).registry.bags[name], str(newest))
    old, new = [await call(OutlineBag(name, folder, selection_for("base"))) for folder in folders]
    changes = differences(old, new)
    report["changes"] = [change._asdict() for change in changes]
    if not options.given().json:
        _show(changes)
    if new.problems:
        raise Refusal("\n".join([f"the update of `{name}` is refused.", *new.problems]))
    if loosened := sum(change.loosens for change in changes):
        notice(f"warning: {counted(loosened, 'change')} may loosen the policy.")
    if ask:
        confirm(f"Update `{name}`?")


def _show(changes: list[Difference]) -> None:
    rows = [("LOOSENS" * it.loosens, it.change, it.kind, it.name, it.detail) for it in changes]
    show_table(("", "change", "kind", "name", "detail"), rows, if_empty="Nothing that Barry looks at changes.")


@click.command()
@click.argument("which", metavar="NAME", shell_complete=options.names("packed bags"))
@options.identity
async def login(which: str) -> None:
    """Sign in to a packed bag's OAuth servers, in your browser. The tokens are this identity's alone.

    \b
      barry --name work bag login docs
    """
    from mcp.client.oauth import OAuthError, authorize_in_browser  # over a second to import

    from barry.bags.remote import signed_in

    home, selection = _home(), await current_selection()
    bags = [bag for bag in (await call(Resolve(selection))).policy.bags if bag.namespace == which]
    if not bags:
        raise Refusal(f"`{which}` is not packed on `{selection.identity}`. `barry pack {which}` does that.")
    if not (urls := [server.url for bag in bags for server in bag.servers if server.oauth and server.url]):
        raise Refusal(f"`{which}` has no server with `oauth: true`.")
    for url in urls:
        try:
            await authorize_in_browser(signed_in(url, await call(FindLogin(selection.identity, which))))
        except OAuthError as error:
            raise Refusal(f"signing in to {url} failed: {error}") from None
        notice(f"`{selection.identity}` is signed in to {url}.")
    # So that a server that failed for want of a login is tried again at once.
    registry = Library(home).registry
    await call(InstallBag(registry.bags[which], which, registry.sources.get(which)))
