"""The steps that the commands about bags have in common: building, registering, and reviewing an update.

Dependencies are built here and not in the daemon, since building needs the user's package index.
"""

import shutil
from pathlib import Path

from barry.bags import environment
from barry.bags.differences import differences
from barry.catalog.library import Library
from barry.catalog.rewriting import render
from barry.cli.shared import options
from barry.cli.shared.context import call, selection_for
from barry.cli.shared.output import notice, show_table, warn
from barry.home import Home, write_atomically
from barry.lifecycle.daemon import refuse_in_a_session
from barry.protocol.identities import BagInfo, GitSource, InstallBag
from barry.protocol.messages import Refusal
from barry.protocol.resolver import OutlineBag
from barry.wording import counted


def owners_home() -> Home:
    refuse_in_a_session("install or change bags")
    home = Home.from_environment()
    home.create()
    return home


async def register(home: Home, folder: Path, name: str | None = None, source: GitSource | None = None) -> BagInfo:
    build_dependencies(home, folder)
    return await call(InstallBag(str(folder), name, source))


def build_dependencies(home: Home, folder: Path) -> None:
    library = Library(home)
    for member in (folder, *(path.parent for path in folder.glob("extensions/*/bag.yaml"))):
        dependencies = library.bag_at(member).file.dependencies
        if (venv := environment.environment_of(home, member, dependencies)) and not environment.is_built(venv):
            notice(f"Installing {', '.join(dependencies)}.")
            environment.build(venv, member, dependencies)
        if packages := environment.missing_packages(member):
            notice(f"Installing {', '.join(packages)}, with npm.")
            try:
                environment.install_packages(member)
            except Refusal as error:  # only the actions that need them are broken, and they report it
                warn([str(error)])


async def write_and_register(home: Home, name: str, manifest: dict[str, object]) -> BagInfo:
    """Writes a bag in the home and registers it. It is an ordinary bag, which the user may edit."""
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


async def review_update(home: Home, name: str, newest: Path, report: dict[str, object]) -> None:
    """Shows what moving a bag to the folder `newest` would change, and refuses a move that would break something."""
    build_dependencies(home, newest)
    folders = (Library(home).registry.bags[name], str(newest))
    old, new = [await call(OutlineBag(name, folder, selection_for("base"))) for folder in folders]
    changes = differences(old, new)
    report["changes"] = [change._asdict() for change in changes]
    if not options.current().json:
        rows = [("LOOSENS" * it.loosens, it.change, it.kind, it.name, it.detail) for it in changes]
        show_table(("", "change", "kind", "name", "detail"), rows, if_empty="Nothing that Barry looks at changes.")
    if new.problems:
        raise Refusal("\n".join([f"the update of `{name}` is refused.", *new.problems]))
    if loosened := sum(change.loosens for change in changes):
        notice(f"warning: {counted(loosened, 'change')} may loosen the policy.")
