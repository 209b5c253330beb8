"""Finds the files that Barry would refuse, for `status` and `doctor`. It needs no daemon, and changes nothing."""

import sqlite3
from collections.abc import Callable, Iterator
from contextlib import closing
from functools import partial
from pathlib import Path

import msgspec

from barry.bags.programs import check_hook_scripts
from barry.catalog.choice import choose_identity
from barry.catalog.library import Library
from barry.catalog.policies import required_bounds
from barry.home import Home
from barry.maintenance.inventory import StoreInfo, inspect_store, stores_in
from barry.protocol.messages import Refusal
from barry.secrets.vault import SystemVault, read_key_file
from barry.settings import read_settings
from barry.stores import schemas
from barry.stores.store import check_length, is_damage

Check = Callable[[], object]


def find_damage(home: Home, workspace: Path) -> list[str]:
    """Each problem names its file and the way to repair it."""
    problems = []
    for check in _checks(home, workspace):
        try:
            check()
        except Refusal as error:
            problems.append(str(error))
        except OSError as error:
            problems.append(f"{error.filename}: {error.strerror}.")
    return list(dict.fromkeys(problems))


def _checks(home: Home, workspace: Path) -> Iterator[Check]:
    yield partial(read_settings, home)
    yield partial(SystemVault.of, home)
    yield partial(read_key_file, home.vault_key)
    yield partial(read_key_file, home.vault_account)
    yield partial(_check_database, home.tokens, "Delete it, and create your tokens again.")
    yield partial(
        _check_database, home.vault / "vault.db", "Restore it from a backup, or delete it and set each item again."
    )
    yield partial(_check_links, home.links)
    yield partial(Library, home)
    try:
        library, stores = Library(home), stores_in(home)
    except (Refusal, OSError):  # the check above has already reported the registry's damage
        core = ((home.stores / f"{name}.db") for name in schemas.CORE)
        yield from (partial(_check_store, StoreInfo(name="", scope="", path=str(db))) for db in core if db.exists())
        return
    yield from (partial(_check_store, info) for info, _ in stores)
    yield from (partial(_check_identity, library, name) for name in library.identity_names)
    yield from (partial(_check_bag, library, name) for name in library.registry.bags)
    yield partial(choose_identity, library, None, workspace)


def _check_store(info: StoreInfo) -> None:
    if problem := inspect_store(info, None, thoroughly=False).problem:
        raise Refusal(problem)


def _check_database(path: Path, repair: str) -> None:
    try:
        if path.exists():
            check_length(path)
            with closing(sqlite3.connect(path)) as database:
                database.execute("SELECT 1 FROM sqlite_schema")
    except sqlite3.DatabaseError as error:
        raise Refusal(f"{path} is damaged. {repair}" if is_damage(error) else f"{path}: {error}.") from None


def _check_links(path: Path) -> None:
    try:
        if path.exists():
            msgspec.json.decode(path.read_bytes())
    except ValueError:
        raise Refusal(f"{path} is damaged. Delete it, and link your workers again.") from None


def _check_identity(library: Library, name: str) -> None:
    required_bounds(library, library.identity(name))


def _check_bag(library: Library, name: str) -> None:
    bag = library.bag(name)
    extensions = (library.extension(bag, path.parent.name) for path in bag.folder.glob("extensions/*/bag.yaml"))
    for member in (bag, *extensions):
        for hook in member.file.hooks:
            check_hook_scripts(member.folder, hook.event, hook.run)
