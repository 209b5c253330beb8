"""`sudo barry setup --system`: moves one user's vault to an OS account of its own.

That account owns the store, and root owns a copy of the code, so the user's own processes can alter neither.
"""

import importlib.util
import os
import pwd
import shutil
import signal
import socket
import stat
import struct
import subprocess
import sys
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

import msgspec

from barry.home import PACKAGE, Home, sync_to_disk, write_atomically
from barry.lifecycle import autostart
from barry.protocol.messages import Refusal
from barry.secrets.vault import SystemVault

ACCOUNT = "_barry-vault" if sys.platform == "darwin" else "barry-vault"
_CODE = Path("/usr/local/lib/barry-vault")
_STORES = Path("/var/db/barry-vault" if sys.platform == "darwin" else "/var/lib/barry-vault")
_LIBRARIES = ("cryptography", "_cffi_backend")


@contextmanager
def acting_as(user: pwd.struct_passwd) -> Iterator[None]:
    """Root must not follow a link that the user has put in their home."""
    groups = os.getgroups()
    os.setgroups([])
    os.setegid(user.pw_gid)
    os.seteuid(user.pw_uid)
    try:
        yield
    finally:
        os.seteuid(0)
        os.setegid(0)
        os.setgroups(groups)


def prepare(owner: pwd.struct_passwd) -> autostart.Unit:
    """Does the steps that are safe while the old vault still runs. A second call refreshes the copy of the code."""
    os.umask(0o022)
    account = _account()
    folder, code = _STORES / str(owner.pw_uid), _CODE / str(owner.pw_uid)
    _STORES.mkdir(exist_ok=True)
    folder.mkdir(mode=0o711, exist_ok=True)
    os.chown(folder, account.pw_uid, account.pw_gid)
    _copy_code(code)
    python = _interpreter(account, code)
    command = [python, "-ESs", str(code / "server.py"), str(folder), str(_socket(owner)), str(owner.pw_uid)]
    return autostart.Unit(f"barry-vault-{owner.pw_uid}", "Barry's vault", command, user=ACCOUNT)


def switch_over(unit: autostart.Unit, owner: pwd.struct_passwd, home: Home) -> str | None:
    """The daemon must be down. Returns why the vault won't start at boot, if it won't."""
    account, old, new = _account(), home.vault / "vault.db", _STORES / str(owner.pw_uid) / "vault.db"
    with acting_as(owner):
        items = old.read_bytes() if old.exists() and not SystemVault.of(home) else None
    with acting_as(account):
        if items is not None and new.exists() and new.read_bytes() != items:
            raise Refusal(f"{new} holds another home's vault. A user can have one system vault.")
        if items is not None:
            write_atomically(new, items)
            sync_to_disk(new.parent)
    if failure := autostart.install(unit):
        _start_directly(unit, account, owner)
    with acting_as(owner):
        write_atomically(home.system_vault, msgspec.json.encode(SystemVault(str(_socket(owner)), ACCOUNT)))
        old.unlink(missing_ok=True)
    return failure


def _socket(owner: pwd.struct_passwd) -> Path:
    return _STORES / str(owner.pw_uid) / "vault.sock"


def _account() -> pwd.struct_passwd:
    with suppress(KeyError):
        return pwd.getpwnam(ACCOUNT)
    if sys.platform == "darwin":
        free = min(set(range(450, 500)) - {user.pw_uid for user in pwd.getpwall()})
        command = ["/usr/sbin/sysadminctl", "-addUser", ACCOUNT, "-UID", str(free), "-roleAccount"]
    else:
        command = ["/usr/sbin/useradd", "--system", "--home-dir", str(_STORES), "--shell", "/bin/false", ACCOUNT]
    if (result := subprocess.run(command, capture_output=True, text=True)).returncode:
        raise Refusal(f"the account `{ACCOUNT}` could not be made: {result.stderr.strip()}")
    return pwd.getpwnam(ACCOUNT)


def _copy_code(code: Path) -> None:
    shutil.rmtree(code, ignore_errors=True)
    code.mkdir(parents=True)
    specs = filter(None, map(importlib.util.find_spec, _LIBRARIES))
    sources = [
        Path(str(spec.origin)).parent if spec.submodule_search_locations else Path(str(spec.origin)) for spec in specs
    ]
    for source in (PACKAGE / "actors/vault/server.py", *sources):
        for file in filter(Path.is_file, source.rglob("*") if source.is_dir() else [source]):
            copy = code / file.relative_to(source.parent)
            copy.parent.mkdir(parents=True, exist_ok=True)
            shutil.copyfile(file, copy)


def _interpreter(account: pwd.struct_passwd, code: Path) -> str:
    """Finds a Python that only root can change, and that the vault's account can run."""
    name = f"python{sys.version_info.major}.{sys.version_info.minor}"
    for python in (Path(folder, name).resolve() for folder in ("/usr/bin", "/usr/local/bin", f"{sys.base_prefix}/bin")):
        with suppress(OSError, subprocess.CalledProcessError):
            if all(map(_only_root_can_change, (python, *python.parents))):
                trial = [str(python), "-ESs", "-c", "import server"]
                subprocess.run(trial, cwd=code, capture_output=True, check=True, **_run_as_options(account))
                return str(python)
    raise Refusal(f"the vault needs a {name} that only root can change. Install one in /usr/bin or /usr/local/bin.")


def _only_root_can_change(path: Path) -> bool:
    status = path.stat()
    return status.st_uid == 0 and not status.st_mode & (stat.S_IWGRP | stat.S_IWOTH)


def _run_as_options(account: pwd.struct_passwd) -> dict[str, Any]:
    return {"user": account.pw_uid, "group": account.pw_gid, "extra_groups": [], "env": {}}


def _start_directly(unit: autostart.Unit, account: pwd.struct_passwd, owner: pwd.struct_passwd) -> None:
    """For a machine with no service manager. Replaces any vault that an earlier set-up started."""
    with acting_as(account), suppress(OSError, AttributeError), socket.socket(socket.AF_UNIX) as earlier:
        earlier.connect(str(_socket(owner)))
        pid, uid, _ = struct.unpack("iII", earlier.getsockopt(socket.SOL_SOCKET, socket.SO_PEERCRED, 12))
        if uid == account.pw_uid:
            os.kill(pid, signal.SIGTERM)
    streams: dict[str, Any] = {"stdin": subprocess.DEVNULL, "stdout": subprocess.PIPE, "stderr": subprocess.DEVNULL}
    vault = subprocess.Popen(unit.command, cwd="/", start_new_session=True, **streams, **_run_as_options(account))
    assert vault.stdout
    with vault.stdout:
        if not vault.stdout.readline():
            raise Refusal(f"the vault did not start. Run this to see why: sudo -u {ACCOUNT} {' '.join(unit.command)}")
