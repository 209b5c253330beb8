"""A scratch user: a home folder, a Barry home and a project, with the real `barry` command run in them."""

import json
import os
import shutil
import signal
import subprocess
import sysconfig
import textwrap
import time
from contextlib import contextmanager, suppress
from pathlib import Path

import pytest

from barry.catalog.registry import Registry
from barry.home import Home
from barry.lifecycle.spawn import daemon_pid
from barry.system.leftover_processes import kill_marked
from tests.support.network import only_loopback

PROJECT = Path(__file__).resolve().parents[2]
EXAMPLES = PROJECT / "examples"
BARRY = str(Path(sysconfig.get_path("scripts"), "barry"))


def write(path, text):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(textwrap.dedent(text).removeprefix("\n"))
    return path


def eventually(condition, seconds=30):
    """The condition's first true value."""
    give_up = time.monotonic() + seconds
    while not (value := condition()):
        assert time.monotonic() < give_up, "it never happened"
        time.sleep(0.05)
    return value


def program(name, how_to_get_it):
    return shutil.which(name) or pytest.skip(f"needs {name}: {how_to_get_it}")


def installed(name):
    """One of the programs that `make tools` installs."""
    if not (path := PROJECT / ".tools" / name).exists():
        pytest.skip(f"needs {path.name}: `make tools` installs it, with npm or micromamba")
    if not only_loopback():
        pytest.skip("needs Linux, with the right to make a network namespace")
    return path


def new_node():
    for node in filter(None, (shutil.which("node", path=PROJECT / ".tools/node/bin"), shutil.which("node"))):
        if int(subprocess.check_output([node, "--version"])[1:].split(b".")[0]) >= 22:
            return node
    return pytest.skip("needs Node 22 or newer: `make tools` installs it, with micromamba")


class World:
    barry = BARRY

    def __init__(self, root):
        self.root = root
        self.user_home, self.workspace, self.bin = root / "user", root / "my café", root / "bin"
        self.home = Home(self.user_home / ".barry")
        for folder in (self.user_home, self.workspace, self.bin, root / "tmp"):
            folder.mkdir()
        self.environment = {
            "HOME": str(self.user_home),
            "PATH": f"{self.bin}:/usr/bin:/bin",
            "BARRY_BIN": str(self.bin),
            "TMPDIR": str(root / "tmp"),
            "LANG": "C.UTF-8",
        }
        self._started = []

    def run(self, *arguments, status=0, input="", env=None, command=BARRY, cwd=None):
        done = subprocess.run(
            [command, *map(str, arguments)],
            input=input,
            env=self.environment | (env or {}),
            cwd=cwd or self.workspace,
            capture_output=True,
            text=True,
            timeout=100,
        )
        assert "Traceback" not in done.stderr, done.stderr
        assert "a fault in Barry" not in done.stderr, done.stderr
        assert status in (None, done.returncode), f"exit {done.returncode}\n{done.stdout}\n{done.stderr}"
        return done

    def json(self, *arguments, **options):
        return json.loads(self.run(*arguments, "--json", **options).stdout)

    def error(self, *arguments, status=1, **options):
        return self.run(*arguments, status=status, **options).stderr

    def verdict(self, *arguments):
        return self.json("policy", "check", *arguments, status=None)["verdict"]

    def start(self, *arguments, env=None):
        process = subprocess.Popen(
            [BARRY, *map(str, arguments)],
            env=self.environment | (env or {}),
            cwd=self.workspace,
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE,
            text=True,
        )
        self._started.append(process)
        return process

    def identity(self, text, name="me"):
        """Writes an identity that inherits from base, and selects it."""
        path = write(self.home.identities / name / "identity.yaml", f"inherits: base\n{textwrap.dedent(text)}")
        with self._registry() as registry:
            registry.selected = name
        return path

    def bag(self, name, manifest="", tools=None):
        """Writes a bag, and installs it."""
        folder = self.root / "bags" / name
        tools_line = "tools: tools.py\n" if tools else ""
        write(folder / "bag.yaml", f"name: {name}\n{tools_line}{textwrap.dedent(manifest)}")
        if tools:
            write(folder / "tools.py", tools)
        with self._registry() as registry:
            registry.bags[name] = str(folder)
        return folder

    @contextmanager
    def _registry(self):
        """Written directly, which spares most tests a command or two."""
        self.home.create()
        registry = Registry.load(self.home)
        yield registry
        registry.save(self.home)

    def service(self, name):
        return next(service for service in self.json("status")["services"] if service["name"] == name)

    def kill_daemon(self):
        pid = daemon_pid(self.home)
        os.kill(pid, signal.SIGKILL)
        eventually(lambda: daemon_pid(self.home) != pid)

    def close(self):
        for process in self._started:
            with process, suppress(BrokenPipeError):
                process.terminate()
                process.stdin.close()
        if pid := daemon_pid(self.home):
            os.kill(pid, signal.SIGTERM)
            eventually(lambda: not daemon_pid(self.home))
        if any(self.home.sessions.glob("*/")) or any(self.home.tasks.glob("*")):  # keepers outlive all else
            kill_marked("HOME", str(self.user_home))

    def files_holding(self, text):
        files = (path for path in self.user_home.rglob("*") if path.is_file())
        return sorted(str(path.relative_to(self.user_home)) for path in files if text.encode() in path.read_bytes())
