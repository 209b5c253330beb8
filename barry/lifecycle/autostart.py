"""Starting a program at login or at boot: a systemd unit on Linux, a launchd job on macOS."""

import hashlib
import html
import os
import plistlib
import subprocess
import sys
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

from barry.home import Home, write_atomically
from barry.lifecycle import DAEMON_MODULE, DAEMON_MODULE_IN_0_1, PYTHON

_RECORDED_VARIABLES = ("PATH", "LANG")
_THROUGH_A_SHELL = ("/bin/sh", "-c", 'exec "$@"', "sh")


class Unit(NamedTuple):
    name: str
    description: str
    command: Sequence[str]
    environment: Mapping[str, str] = {}
    user: str | None = None
    """Set for a system unit, which starts at boot as this user."""


def daemon_unit(home: Home, *, isolate: bool = False) -> Unit:
    is_default = home.root == Path.home() / ".barry"
    name = "barry" if is_default else f"barry-{hashlib.sha256(os.fsencode(home.root)).hexdigest()[:8]}"
    recorded = {name: os.environ[name] for name in _RECORDED_VARIABLES if name in os.environ}
    command = [*PYTHON, "-m", DAEMON_MODULE, *(["--isolate"] if isolate else [])]
    return Unit(name, "Barry's daemon", command, recorded | {"BARRY_HOME": str(home.root)})


def systemd_unit(unit: Unit) -> bytes:
    """The program is restarted after a crash, but not after `barry down`, which is a clean exit."""
    lines = ["[Unit]", f"Description={unit.description}", "", "[Service]", f"ExecStart={_exec_start(unit.command)}"]
    lines += [f"Environment={_quoted(f'{name}={value}')}" for name, value in unit.environment.items()]
    lines += [f"User={unit.user}", "NoNewPrivileges=yes"] if unit.user else ["KillMode=process"]  # runs outlive it
    lines += ["Restart=on-failure", "RestartSec=2", "", "[Install]"]
    return os.fsencode("\n".join([*lines, f"WantedBy={'multi-user' if unit.user else 'default'}.target", ""]))


def _exec_start(command: Sequence[str]) -> str:
    # systemd refuses a quote or a backslash in the program's path, however it is escaped, as in /home/o'neil.
    program, *arguments = (*_THROUGH_A_SHELL, *command) if {*command[0]} & {*"'\"\\"} else command
    return " ".join([_quoted(program), *(_quoted(word).replace("$", "$$") for word in arguments)])


def _quoted(word: str) -> str:
    return '"' + word.translate(str.maketrans({"\\": "\\\\", '"': '\\"', "%": "%%", "\n": "\\n"})) + '"'


def launchd_plist(unit: Unit) -> bytes:
    keys = {
        "Label": unit.name,
        "ProgramArguments": list(unit.command),
        "EnvironmentVariables": dict(unit.environment),
        "RunAtLoad": True,
        "KeepAlive": {"SuccessfulExit": False},
    }
    return plistlib.dumps(keys | ({"UserName": unit.user} if unit.user else {}))


def file_of(unit: Unit) -> Path:
    if sys.platform == "darwin":
        folder = Path("/Library/LaunchDaemons") if unit.user else Path.home() / "Library/LaunchAgents"
        return folder / f"{unit.name}.plist"
    user_folder = Path(os.environ.get("XDG_CONFIG_HOME") or Path.home() / ".config", "systemd/user")
    return (Path("/etc/systemd/system") if unit.user else user_folder) / f"{unit.name}.service"


def runs_the_same_program(unit: Unit) -> bool:
    """Whether the unit's file, which must exist, names this unit's program."""
    program = unit.command[:1]
    escaped = html.escape(program[0], quote=False) if sys.platform == "darwin" else _exec_start(program)
    return os.fsencode(escaped) in file_of(unit).read_bytes()


def migrate_daemon_unit(home: Home) -> None:
    """Points this installation's login unit from 0.1.0 at today's module, and keeps the rest as the user left it."""
    unit = daemon_unit(home)
    spelling = "<string>{}</string>" if sys.platform == "darwin" else '"-m" "{}"'
    old, new = (spelling.format(module).encode() for module in (DAEMON_MODULE_IN_0_1, DAEMON_MODULE))
    path = file_of(unit)
    try:
        if path.exists() and old in (text := path.read_bytes()) and runs_the_same_program(unit):
            write_atomically(path, text.replace(old, new))
            if sys.platform != "darwin":  # launchd reads the file again at the next login
                _systemctl(unit, "daemon-reload")
    except OSError as error:
        print(f"warning: {path} can't be updated ({error.strerror}). Run `barry up --install`.", file=sys.stderr)


def install(unit: Unit) -> str | None:
    """Writes the unit's file, and starts the unit. Returns the service manager's error, if there is one."""
    path = file_of(unit)
    path.parent.mkdir(parents=True, exist_ok=True)
    write_atomically(path, (launchd_plist if sys.platform == "darwin" else systemd_unit)(unit))
    path.chmod(0o644)
    if sys.platform == "darwin":
        _run(["launchctl", "bootout", _domain(unit), str(path)])
        return _run(["launchctl", "bootstrap", _domain(unit), str(path)])
    steps = (["enable", path.name], ["daemon-reload"], ["restart", path.name])
    return next(filter(None, (_systemctl(unit, *step) for step in steps)), None)


def uninstall(unit: Unit) -> bool:
    """Returns whether the unit was installed."""
    if not (path := file_of(unit)).exists():
        return False
    if sys.platform == "darwin":
        _run(["launchctl", "bootout", _domain(unit), str(path)])
    else:
        _systemctl(unit, "disable", path.name)
    path.unlink()
    return True


def _domain(unit: Unit) -> str:
    return "system" if unit.user else f"gui/{os.getuid()}"


def _systemctl(unit: Unit, *arguments: str) -> str | None:
    return _run(["systemctl", "--system" if unit.user else "--user", *arguments])


def _run(command: list[str]) -> str | None:
    try:
        result = subprocess.run(command, capture_output=True, text=True, timeout=60)
    except (OSError, subprocess.TimeoutExpired) as error:
        return f"`{command[0]}` can't be run: {error}"
    return (result.stderr.strip().partition("\n")[0] or f"`{command[0]}` failed") if result.returncode else None
