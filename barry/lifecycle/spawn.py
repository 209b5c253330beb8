"""Finds a home's daemon by its lock, and spawns one. A command runs this before its slow imports, so it has none."""

import fcntl
import os
import subprocess
import threading
from collections.abc import Mapping
from contextlib import suppress
from typing import IO

from barry.home import Home
from barry.lifecycle import DAEMON_MODULE, PYTHON
from barry.protocol.messages import Refusal

# Besides the basics, these lead to the keychain, and let bags work behind a proxy.
_KEPT_VARIABLES = """
    HOME PATH USER LOGNAME SHELL LANG LC_ALL LC_CTYPE TZ TMPDIR
    DBUS_SESSION_BUS_ADDRESS XDG_RUNTIME_DIR PYTHON_KEYRING_BACKEND
    HTTP_PROXY HTTPS_PROXY NO_PROXY http_proxy https_proxy no_proxy SSL_CERT_FILE SSL_CERT_DIR NODE_EXTRA_CA_CERTS
""".split()


def inherited_variables(environment: Mapping[str, str]) -> dict[str, str]:
    """What the daemon, and so all that it starts, inherits from the user."""
    return {name: environment[name] for name in _KEPT_VARIABLES if name in environment}


def try_lock(file: IO[str], mode: int = fcntl.LOCK_EX) -> bool:
    try:
        fcntl.flock(file, mode | fcntl.LOCK_NB)
    except BlockingIOError:
        return False
    return True


def daemon_pid(home: Home) -> int | None:
    """The pid is read only while the lock is held, so it is never a dead daemon's pid that has been reused."""
    with suppress(FileNotFoundError, ValueError), home.daemon_lock.open() as lock:
        return None if try_lock(lock, fcntl.LOCK_SH) else int(lock.read())
    return None


def spawn_daemon(home: Home, *, isolate: bool) -> None:
    """The daemon detaches, and closes its standard output once it is up, or after saying why it isn't."""
    with home.daemon_log.open("ab") as log:
        process = subprocess.Popen(
            [*PYTHON, "-m", DAEMON_MODULE, "--detach", *(["--isolate"] if isolate else [])],
            env=inherited_variables(os.environ) | {"BARRY_HOME": str(home.root)},
            cwd="/",
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=log,
            start_new_session=True,
        )
    from barry.lifecycle.autostart import migrate_daemon_unit  # while the daemon loads

    migrate_daemon_unit(home)
    if (output := process.communicate()[0].decode(errors="replace").strip()) != "up":
        raise Refusal(f"the daemon could not start: {output or 'it crashed'}\nIts log is {home.daemon_log}.")


def spawn_in_background() -> bool:
    """So that the daemon and a command load at the same time. Returns whether there was no daemon.

    The command's own connection waits for `start.lock`, and reports any failure.
    """

    def spawn(home: Home, start_lock: IO[str]) -> None:
        with start_lock, suppress(Refusal, OSError):
            if try_lock(start_lock) and not daemon_pid(home):
                spawn_daemon(home, isolate=False)

    with suppress(Refusal, OSError):
        if (home := Home.from_environment()).secret_file.exists() and not daemon_pid(home):
            home.create()
            threading.Thread(target=spawn, args=(home, home.start_lock.open("w"))).start()
            return True
    return False
