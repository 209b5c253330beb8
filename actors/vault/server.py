"""The vault's process: `python server.py FOLDER SOCKET OWNER_UID`.

It is one file that needs only `cryptography`, so that a copy which root owns is small and complete. A connection
carries one line of JSON each way. No key is stored here: each vault's items are sealed with AES-256-GCM, under a
key derived from the token that comes with the request.
"""

import hashlib
import hmac
import json
import os
import socket
import socketserver
import sqlite3
import struct
import sys
import threading
from collections.abc import Callable
from contextlib import closing, suppress
from typing import Any

from cryptography.exceptions import InvalidTag
from cryptography.hazmat.primitives.ciphers.aead import AESGCM
from cryptography.hazmat.primitives.hashes import SHA256
from cryptography.hazmat.primitives.kdf.hkdf import HKDF

FORMAT = 1
FIELDS = ("username", "password", "notes", "uri")
MANAGER = "*"
LONGEST_REQUEST = 1 << 20
NONCE_BYTES = 12
SMALLEST_PAGE = 512
REPAIR = "Restore it from a backup, or delete it and set each item again."
CREATING = threading.Lock()
SCHEMA = (
    "CREATE TABLE vaults (name TEXT PRIMARY KEY, verifier TEXT NOT NULL)",
    """CREATE TABLE items (
        vault TEXT NOT NULL REFERENCES vaults ON DELETE CASCADE,
        name TEXT NOT NULL,
        sealed BLOB NOT NULL,
        PRIMARY KEY (vault, name)
    )""",
    f"PRAGMA user_version = {FORMAT}",
)


class VaultRefusal(Exception):
    pass


class Vault:
    """What one request may do: use the items of one vault or, with the manager's token, manage the vaults."""

    def __init__(self, database: sqlite3.Connection, name: str, token: str) -> None:
        self._database, self._name = database, name
        token_hash = hashlib.sha256(token.encode()).hexdigest()
        if name == MANAGER and not in_use(database):
            database.execute("INSERT INTO vaults VALUES (?, ?)", (MANAGER, token_hash))
        row = database.execute("SELECT verifier FROM vaults WHERE name = ?", (name,)).fetchone()
        if not (row and hmac.compare_digest(row[0], token_hash)):
            raise VaultRefusal("the vault refused the token: its items were stored under another key.")
        self._cipher = AESGCM(HKDF(SHA256(), 32, salt=None, info=b"barry vault items").derive(token.encode()))

    def operations(self) -> dict[str, Callable[..., Any]]:
        if self._name == MANAGER:
            return {"vaults": self._vaults, "create": self._create, "drop": self._drop}
        return {"items": self._items, "get": self._get, "set": self._set, "delete": self._delete}

    def _vaults(self) -> list[str]:
        return [name for (name,) in self._database.execute("SELECT name FROM vaults ORDER BY 1") if name != MANAGER]

    def _create(self, name: str, verifier: str) -> None:
        if not self._database.execute("INSERT OR IGNORE INTO vaults VALUES (?, ?)", (name, verifier)).rowcount:
            raise VaultRefusal(f"a vault named `{name}` exists already.")

    def _drop(self, name: str) -> None:
        self._database.execute("DELETE FROM vaults WHERE name = ? AND name != ?", (name, MANAGER))

    def _items(self) -> dict[str, list[str]]:
        names = self._database.execute("SELECT name FROM items WHERE vault = ? ORDER BY 1", (self._name,))
        return {name: sorted(self._decrypt(name)) for (name,) in names.fetchall()}

    def _get(self, item: str, field: str) -> str | None:
        return self._decrypt(item).get(field)

    def _set(self, item: str, field: str, value: str) -> None:
        if field not in FIELDS or not 0 < len(item) <= 256:
            raise VaultRefusal(f"an item's name has 1 to 256 characters, and its fields are {', '.join(FIELDS)}.")
        self._encrypt_and_store(item, self._decrypt(item) | {field: value})

    def _delete(self, item: str, field: str | None) -> None:
        # A whole item is deleted without being decrypted, so that a damaged item can be removed.
        fields = self._decrypt(item) if field else {}
        removed = self._database.execute("DELETE FROM items WHERE vault = ? AND name = ?", (self._name, item))
        if not removed.rowcount or (field and fields.pop(field, None) is None):
            raise VaultRefusal(f"the vault `{self._name}` has no {field or 'item'} for `{item}`.")
        if fields:
            self._encrypt_and_store(item, fields)

    def _decrypt(self, item: str) -> dict[str, str]:
        query = self._database.execute("SELECT sealed FROM items WHERE vault = ? AND name = ?", (self._name, item))
        for (sealed,) in query:
            try:
                return dict(json.loads(self._cipher.decrypt(sealed[:NONCE_BYTES], sealed[NONCE_BYTES:], item.encode())))
            except (InvalidTag, TypeError, ValueError):
                raise VaultRefusal(
                    f"the item `{item}` has been altered or damaged. Delete it, and set it again."
                ) from None
        return {}

    def _encrypt_and_store(self, item: str, fields: dict[str, str]) -> None:
        """The ciphertext is bound to the item's name, so that one item can't be passed off as another."""
        nonce = os.urandom(NONCE_BYTES)
        sealed = nonce + self._cipher.encrypt(nonce, json.dumps(fields).encode(), item.encode())
        self._database.execute("INSERT OR REPLACE INTO items VALUES (?, ?, ?)", (self._name, item, sealed))


def in_use(database: sqlite3.Connection) -> bool:
    return database.execute("SELECT 1 FROM vaults").fetchone() is not None


def prepare_file(path: str) -> None:
    """Creates or checks the file. A new file gets its name only once it is a database, so an empty file is damage."""
    with CREATING:
        if not os.path.exists(path):
            for leftover in (f"{path}-journal", f"{path}.creating", f"{path}.creating-journal"):
                with suppress(FileNotFoundError):
                    os.unlink(leftover)
            with closing(sqlite3.connect(f"{path}.creating")) as database:
                database.execute("PRAGMA user_version = 0")  # any write gives it its first page
            os.rename(f"{path}.creating", path)
    size = os.path.getsize(path)
    # Part of a page is no damage while a journal is there to roll it back.
    if size < SMALLEST_PAGE or (size % SMALLEST_PAGE and not os.path.exists(f"{path}-journal")):
        raise VaultRefusal(f"{path} is {'cut off' if size else 'empty'}. {REPAIR}")


def answer(path: str, op: str, vault: str = "", token: str = "", **arguments: Any) -> Any:
    """Each request is one transaction."""
    prepare_file(path)
    with closing(sqlite3.connect(path, isolation_level=None, timeout=8)) as database, database:
        for statement in ("PRAGMA foreign_keys = ON", "PRAGMA secure_delete = ON", "BEGIN IMMEDIATE"):
            database.execute(statement)
        [version] = database.execute("PRAGMA user_version").fetchone()
        if version > FORMAT:
            raise VaultRefusal(f"{path} was written by a newer Barry. `barry upgrade` says how to get it.")
        for statement in () if version else SCHEMA:
            database.execute(statement)
        if op == "ping":
            return {"pid": os.getpid(), "in_use": in_use(database)}
        return Vault(database, vault, token).operations()[op](**arguments)


def peer_uid(connection: socket.socket) -> int:
    level, option = (0, 1) if sys.platform == "darwin" else (socket.SOL_SOCKET, socket.SO_PEERCRED)
    return int(struct.unpack_from("iI", connection.getsockopt(level, option, 128))[1])


class VaultServer(socketserver.ThreadingUnixStreamServer):
    daemon_threads = True
    request_queue_size = socket.SOMAXCONN
    path: str
    owner: int

    def verify_request(self, request: Any, client_address: Any) -> bool:
        return peer_uid(request) == self.owner


class Handler(socketserver.StreamRequestHandler):
    timeout = 10
    server: VaultServer

    def handle(self) -> None:
        try:
            outcome = {"result": answer(self.server.path, **json.loads(self.rfile.readline(LONGEST_REQUEST)))}
        except VaultRefusal as error:
            outcome = {"refusal": str(error)}
        except sqlite3.Error as error:
            is_damage = type(error) is sqlite3.DatabaseError  # a full disk or a lock raises a subclass
            outcome = {"refusal": f"{self.server.path}: {error}." + f" {REPAIR}" * is_damage}
        except Exception as error:  # its text could quote a secret
            outcome = {"refusal": f"the vault can't use this request ({type(error).__name__})."}
        with suppress(OSError):
            self.wfile.write(json.dumps(outcome).encode())


def main(folder: str, address: str, owner: str, *flags: str) -> None:
    os.umask(0o077)
    os.chdir(os.path.dirname(address))  # the whole path may be too long for a socket
    name = os.path.basename(address)
    with suppress(FileNotFoundError):
        os.unlink(name)
    with VaultServer(name, Handler) as server:
        server.path, server.owner = os.path.join(folder, "vault.db"), int(owner)
        os.chmod(name, 0o666)  # the owner may be another user; `verify_request` checks the peer's uid
        print("ready", flush=True)
        if "--with-parent" in flags:
            threading.Thread(target=server.serve_forever, daemon=True).start()
            sys.stdin.read()
        else:
            server.serve_forever()


if __name__ == "__main__":
    main(*sys.argv[1:])
