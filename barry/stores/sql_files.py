"""A bag's migrations: a folder of `.sql` files, applied in the order of their numbers."""

import re
import sqlite3
from collections.abc import Iterator
from pathlib import Path

from barry.protocol.messages import Refusal
from barry.stores.store import Migrations

_ENDS_TRANSACTION = re.compile(r"(?>(?:\s|--[^\n]*\n|/\*.*?\*/)*)(BEGIN|COMMIT|END|ROLLBACK)\b", re.I | re.S)


def read_migrations(folder: str | None) -> Migrations:
    """A bag's migrations: a folder of `.sql` files, in the order of their numbers."""
    if folder is None:
        return []
    if not Path(folder).is_dir():
        raise Refusal(f"{folder}: there is no such folder of migrations.")
    files = sorted(Path(folder).glob("[!.]*.sql"), key=lambda path: re.sub(r"\d+", lambda n: n[0].zfill(20), path.name))
    return [list(_split_statements(path)) for path in files]


def _split_statements(path: Path) -> Iterator[str]:
    """Statements run one by one, since `executescript` would commit, and so leave a failed migration half applied."""
    try:
        pieces = path.read_text(encoding="utf-8-sig").split(";")
    except UnicodeDecodeError:
        raise Refusal(f"{path} is not UTF-8 text; save it as that.") from None
    statement = ""
    for position, piece in enumerate(pieces, 1):
        statement += f"{piece};"
        if sqlite3.complete_statement(statement) or position == len(pieces):
            if keyword := _ENDS_TRANSACTION.match(statement):
                raise Refusal(f"{path}: remove `{keyword[1]}`; Barry runs all pending migrations in one transaction.")
            yield statement
            statement = ""
