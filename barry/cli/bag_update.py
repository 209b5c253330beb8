"""`bag update`: what a newer commit changes, and moving to it."""

from pathlib import Path

import asyncclick as click

from barry.bags import git
from barry.bags.differences import Difference, differences
from barry.catalog.library import Library
from barry.cli import options
from barry.cli.context import call, confirm, selection_for
from barry.cli.output import FAILED, notice, show_json, show_table
from barry.cli.registering import build_dependencies, owners_home, register
from barry.home import Home
from barry.protocol.messages import Refusal
from barry.protocol.resolver import OutlineBag
from barry.wording import counted, suggest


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


async def check_reinstall(home: Home, name: str, folder: Path) -> None:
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
