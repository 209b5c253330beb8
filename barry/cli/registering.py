"""Putting a bag's folder in the registry.

Building happens here and not in the daemon, since it needs the user's package index.
"""

import shutil
from pathlib import Path

from barry.bags import environment, node
from barry.catalog.library import Library
from barry.catalog.rewriting import render
from barry.cli.context import call
from barry.cli.output import notice, warn
from barry.home import Home, write_atomically
from barry.lifecycle.daemon import refuse_in_a_session
from barry.protocol.identities import BagInfo, GitSource, InstallBag
from barry.protocol.messages import Refusal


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
        if (place := environment.environment_of(home, member, dependencies)) and not environment.is_built(place):
            notice(f"Installing {', '.join(dependencies)}.")
            environment.build(place, member, dependencies)
        if packages := node.missing_packages(member):
            notice(f"Installing {', '.join(packages)}, with npm.")
            try:
                node.install_packages(member)
            except Refusal as error:  # only the actions that need them are broken, and they say so
                warn([str(error)])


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
