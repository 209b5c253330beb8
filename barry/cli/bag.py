"""`barry bag`: lists, shows, checks and updates bags, and signs in to their servers."""

import os
from contextlib import suppress
from pathlib import Path

import asyncclick as click

from barry.bags import git
from barry.catalog.library import Library
from barry.cli.shared import options
from barry.cli.shared.bags import build_dependencies, owners_home, register, review_update
from barry.cli.shared.context import absolute_path, call, confirm, current_selection, identity_name
from barry.cli.shared.output import FAILED, aligned, echo, notice, show_json, show_json_or_text, show_list, warn
from barry.cli.shared.tools import describe_tools
from barry.home import SESSION_TOKEN, Home
from barry.manifests.bag import FILE_NAME
from barry.manifests.reader import ManifestError
from barry.protocol.identities import BagInfo, InstallBag, ListBags
from barry.protocol.messages import Refusal
from barry.protocol.resolver import CheckBag, CheckReport, DefinitionList, ListDefinitions, Resolve
from barry.protocol.secrets import FindLogin, RevealSecrets
from barry.wording import counted, suggest


@click.group()
def bag() -> None:
    """List, check and update bags.

    \b
      barry bag check .
    """


@bag.command("list")
@options.as_json
async def list_bags() -> None:
    """List the shipped and the installed bags.

    \b
      barry bag list --json
    """
    bags = await call(ListBags())
    warn(info.problem for info in bags if info.problem)
    rows = [
        (it.name, it.version, "shipped" if it.shipped else it.source or it.path, it.commit, it.description)
        for it in bags
    ]
    show_list(bags, ("name", "version", "from", "commit", "description"), rows)


@bag.command()
@click.argument("bag_name", metavar="NAME", shell_complete=options.names("bags"))
@options.identity
@options.as_json
async def show(bag_name: str) -> None:
    """Show a bag, with the traits and bounds that it declares, and its tools once it is packed.

    \b
      barry bag show coding
    """
    [info] = await _readable_bags(bag_name)
    declared = _declared_names(info, await call(ListDefinitions(await identity_name())))
    tools = await describe_tools((await call(Resolve(await current_selection()))).policy, namespace=bag_name)
    declared["tools"] = [it.spec.name for it in tools]
    fields = {name: getattr(info, name) for name in info.__struct_fields__} | declared
    show_json_or_text(fields, aligned(fields | {"shipped": "yes" * info.shipped}))


@bag.command("sync-traits")
@click.argument("bag_name", metavar="[NAME]", required=False, shell_complete=options.names("bags"))
@options.identity
@options.as_json
async def sync_traits(bag_name: str | None) -> None:
    """Read a bag's traits and bounds again, and report them. With no name, do so for every bag.

    New sessions see edits without this. A live session keeps the policy that it started with.

    \b
      barry bag sync-traits review-policy
    """
    definitions = await call(ListDefinitions(await identity_name()))
    warn(definitions.warnings)
    synced = {info.name: _declared_names(info, definitions) for info in await _readable_bags(bag_name)}
    show_list(
        [{"name": name} | declared for name, declared in synced.items()],
        ("bag", "traits", "bounds"),
        [(name, *declared.values()) for name, declared in synced.items()],
    )


async def _readable_bags(name: str | None) -> list[BagInfo]:
    bags = await call(ListBags())
    if not (matches := [info for info in bags if name in (None, info.name)]):
        raise Refusal(f"no bag named `{name}` is installed.{suggest(name or '', (info.name for info in bags))}")
    if problems := [info.problem for info in matches if info.problem]:
        raise Refusal("\n".join(problems))
    return matches


def _declared_names(info: BagInfo, definitions: DefinitionList) -> dict[str, list[str]]:
    return {
        "traits": [trait.name for trait, _ in definitions.traits if trait.bag == info.name],
        "bounds": [bound.name for bound, _ in definitions.bounds if bound.name.startswith(f"{info.name}:")],
    }


@bag.command()
@click.argument("name_or_path", metavar="[NAME|PATH]", required=False, type=options.PATH)
@options.identity
@options.as_json
async def check(name_or_path: str | None) -> int:
    """Check a bag's manifests, references and tools, and run the tests of its bounds.

    Exits with 1 on any problem. With no argument, it checks the bag in this folder, or else every installed bag.

    \b
      barry bag check ~/repos/review-policy
    """
    bags = await call(ListBags())
    checks_all = name_or_path is None and not os.path.lexists(FILE_NAME)
    if not checks_all:
        subjects = [_prepare_for_check("." if name_or_path is None else name_or_path, bags)]
    elif not (subjects := [info.name for info in bags if not info.shipped]):
        raise Refusal(f"this folder has no {FILE_NAME}, and you have installed no bag. Name one, or its path.")
    selection = await current_selection()
    reports = [await call(CheckBag(subject, selection)) for subject in subjects]
    for report in reports:
        warn(report.warnings)
        if not options.current().json:
            _show_report(report)
    if options.current().json:
        show_json(reports if checks_all else reports[0])
    return FAILED if any(report.problems for report in reports) else 0


def _prepare_for_check(name_or_path: str, bags: list[BagInfo]) -> str:
    """Returns a bag's name as it is. For a path, builds the bag's dependencies and returns the absolute path."""
    if any(info.name == name_or_path for info in bags) or not (os.sep in name_or_path or os.path.exists(name_or_path)):
        return name_or_path
    if SESSION_TOKEN not in os.environ:
        with suppress(ManifestError):  # the check itself reports a broken manifest
            build_dependencies(Home.from_environment(), Path(absolute_path(name_or_path)))
    return absolute_path(name_or_path)


def _show_report(report: CheckReport) -> None:
    for problem in report.problems:
        notice(f"barry: {problem}")
    if report.is_sound:
        tests = f", and passes {counted(report.tests, 'test')}" if report.tests else ""
        echo(f"`{report.subject}` is sound{tests}.", label="ok")
    elif report.servers_not_reached and not report.problems:
        servers = counted(report.servers_not_reached, "server")
        echo(f"`{report.subject}` is checked only in part, since {servers} didn't start.", label="warning")
    elif not report.problems:
        echo(f"`{report.subject}` works, but without {counted(report.tools_left_out, 'tool')}.", label="warning")


@bag.command()
@click.argument("names", metavar="[NAME]...", nargs=-1, shell_complete=options.names("installed bags"))
@click.option("--check", "only_check", is_flag=True, help="Only show what would change.")
@click.option("--exit-code", is_flag=True, help="With --check, exit with 1 if there is an update.")
@options.yes
@options.as_json
async def update(names: tuple[str, ...], only_check: bool, exit_code: bool) -> int:
    """Update bags to the newest commit of their ref, and build their dependencies. With no name, update every bag.

    It shows what changes, and refuses an update that fails `bag check` or removes a name that is in use. To list the
    new tools it loads their code, with no secrets, even under --check.

    \b
      barry bag update team-policy --check
    """
    if exit_code and not only_check:
        raise click.UsageError("--exit-code goes with --check.")
    home = owners_home()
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
    if options.current().json:
        show_json(reports)
    is_behind = exit_code and any(report.get("from") != report.get("to") for report in reports)
    return FAILED if is_behind or any(report["problem"] for report in reports) else 0


async def _update(home: Home, name: str, only_check: bool, report: dict[str, object]) -> None:
    registry = Library(home).registry
    folder, pinned = Path(registry.bags[name]), registry.sources.get(name)
    if pinned:
        newest, source = git.fetch(home, git.Address(pinned.url, pinned.ref, pinned.subfolder), pinned.signer)
        report |= {"from": pinned.commit, "to": source.commit}
    if not pinned or source == pinned:
        notice(f"`{name}` is up to date." if pinned else f"`{name}` is used in place, from {folder}.")
        if not only_check:
            await register(home, folder, name, pinned)
        return
    notice(f"`{name}`: {pinned.commit[:12]} → {source.commit[:12]}")
    await review_update(home, name, newest, report)
    if not only_check:
        confirm(f"Update `{name}`?")
        await register(home, newest, name, source)
        report["updated"] = True
        notice(f"Updated `{name}`. New sessions get it.")


@bag.command()
@click.argument("bag_name", metavar="NAME", shell_complete=options.names("packed bags"))
@options.identity
async def login(bag_name: str) -> None:
    """Sign in to a packed bag's OAuth servers, in your browser. The tokens are this identity's alone.

    \b
      barry --name work bag login docs
    """
    # Signing in happens here and not in the daemon, since it needs the user's browser.
    from mcp.client.oauth import OAuthError, authorize_in_browser  # over a second to import

    from barry.bags.oauth import oauth_for
    from barry.bags.programs import remote_of
    from barry.secrets.sources import undeclared

    home, selection = owners_home(), await current_selection()
    bags = [it for it in (await call(Resolve(selection))).policy.bags if it.namespace == bag_name]
    if not bags:
        raise Refusal(f"`{bag_name}` is not packed on `{selection.identity}`. `barry pack {bag_name}` does that.")
    if not (servers := [(bag, server) for bag in bags for server in bag.servers if server.oauth]):
        raise Refusal(f"`{bag_name}` has no server with `oauth`.")
    login = await call(FindLogin(selection.identity, bag_name))
    for bag, server in servers:
        secrets = await call(RevealSecrets(selection.identity, server.secrets))
        for name in (name for name in server.secrets if name not in secrets.values):
            raise Refusal(
                f"`{bag_name}` needs a secret: {secrets.problems.get(name) or undeclared(selection.identity, name)}"
            )
        remote = remote_of(bag, server, selection.workspace, secrets.values, login)
        try:
            await authorize_in_browser(await oauth_for(remote.url, login, remote.client))
        except OAuthError as error:
            advice = (
                "" if remote.client else " If the service registers no client itself, give one as `oauth.client_id`."
            )
            cause = ". ".join(it for it in str(error).split(". ") if "ServerSettings" not in it)  # advice on its code
            raise Refusal(f"signing in to {server.url} failed: {(cause or str(error)).rstrip('.')}.{advice}") from None
        notice(f"`{selection.identity}` is signed in to {server.url}.")
    # Installing the bag again makes the daemon retry at once any server that failed for lack of a login.
    registry = Library(home).registry
    await call(InstallBag(registry.bags[bag_name], bag_name, registry.sources.get(bag_name)))
