"""What the suites share: a scratch user with a project and a real daemon, live sessions, and the peers' places."""

import json
import os
import socket
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any, NamedTuple

import psutil
import yaml

from barry.home import Home, socket_address
from barry.lifecycle.spawn import daemon_pid
from barry.protocol.policy import DEFAULT_BOUNDS
from bench.measure import Case, expect

BENCH = Path(__file__).resolve().parent
PEERS = BENCH.parent / ".peers"
BARRY = str(Path(sys.executable).with_name("barry"))
ORIGIN = "192.0.2.10"
"""An address of the benchmark's own network namespace. Both proxies treat loopback as a special case."""
_FILES = ("README.md", ".env", "data.csv", "package.json", "web/package.json")


def _commands() -> tuple[list[str], list[Case]]:
    book = yaml.safe_load((BENCH / "commands.yaml").read_text())
    shapes = [(shape, verdict) for verdict in ("allow", "deny") for shape in book[verdict]]
    return book["names"], [(shape.replace("NAME", name), it) for name in book["names"] for shape, it in shapes]


NAMES, COMMANDS = _commands()


def program(name: str, *arguments: object) -> list[str]:
    """One of `programs/`, which need nothing of Barry's."""
    runner = ["node"] if name.endswith("js") else [sys.executable, "-P"]
    return [*runner, str(BENCH / "programs" / name), *map(str, arguments)]


def peer(path: str) -> str:
    if not (PEERS / path).exists():
        raise SystemExit(f"{PEERS / path} is missing. `make peers` installs it.")
    return str(PEERS / path)


def free_port() -> int:
    with socket.create_server(("127.0.0.1", 0)) as trial:
        return int(trial.getsockname()[1])


class Session(NamedTuple):
    id: str
    token: str
    hook: list[str]


class Rig:
    def __init__(self, root: Path, stack: ExitStack) -> None:
        self.root, self.stack = root, stack
        self.user, self.home = root / "user", Home(root / "user/.barry")
        self.environment = {"HOME": str(self.user), "PATH": os.environ["PATH"], "LANG": "C.UTF-8"}
        self.workspace = self.project("project")
        fenced = {"description": "Only the origin", "optional": True, "network": {"allow": [ORIGIN]}}
        identity = {"inherits": "base", "logins": ["gh", "git", "npm"], "bounds": [*DEFAULT_BOUNDS, {"fenced": fenced}]}
        self.write(self.home.identities / "bench/identity.yaml", json.dumps(identity))

    def write(self, path: Path, text: str = "") -> Path:
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(text)
        return path

    def project(self, name: str) -> Path:
        folder = self.user / "code" / name
        for file in (*_FILES, *(f"{top}/{name}.py" for name in NAMES for top in ("src", "tests"))):
            self.write(folder / file)
        self.run("git", "init", "-q", cwd=folder)
        return folder

    def commit(self, folder: Path) -> None:
        self.write(self.user / ".gitconfig", "[user]\nname = A\nemail = a@example.com\n[gc]\nauto = 0\n")
        self.write(folder / ".gitignore", ".env\n__pycache__\n")
        self.write(folder / ".env", "PORT=3000\nAPI_TOKEN=5f4dcc3b5aa765d61d8327deb882cf99\n")
        self.run("sh", "-c", "git add -A && git commit -qm first", cwd=folder)

    def run(self, *command: str, input: bytes = b"", cwd: Path | None = None, **variables: str) -> bytes:
        environment = self.environment | variables
        done = subprocess.run(command, input=input, env=environment, cwd=cwd or self.workspace, capture_output=True)
        if done.returncode:
            raise SystemExit(f"{command} ended with {done.returncode}: {done.stderr.decode()}")
        return done.stdout

    def start(self, *command: str, **variables: str) -> subprocess.Popen[bytes]:
        """On pipes. It is ended with the rig."""
        pipes: dict[str, Any] = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "bufsize": 1 << 20}
        with (self.root / "errors").open("ab") as errors:
            process = subprocess.Popen(
                command, env=self.environment | variables, cwd=self.workspace, stderr=errors, **pipes
            )
        self.stack.enter_context(process)
        self.stack.callback(process.terminate)
        return process

    def reply_of(self, process: subprocess.Popen[bytes], question: bytes = b"") -> bytes:
        """One line, in answer to one."""
        assert process.stdin
        assert process.stdout
        if question:
            os.write(process.stdin.fileno(), question + b"\n")
        if not (answer := process.stdout.readline()):
            raise SystemExit(f"{process.args!r} has ended:\n{(self.root / 'errors').read_text()[-3000:]}")
        return answer

    def sessions(self, *workspaces: Path) -> list[Session]:
        """Sessions as Claude Code gets them, without the harness."""
        keepers = self.start(sys.executable, "-m", "bench.keepers", *map(str, workspaces), PYTHONPATH=str(BENCH.parent))
        return [Session(*fields) for fields in json.loads(self.reply_of(keepers))]

    def dial(self, session: Session, point: str) -> socket.socket:
        sock = self.stack.enter_context(socket.socket(socket.AF_UNIX))
        with socket_address(self.home.session_socket(session.id, point)) as address:
            sock.connect(address)
        expect(point, "a connection", sock.recv(64), b"ready\n")
        sock.sendall(f"{session.token}\n".encode())
        return sock

    def processes(self) -> list[psutil.Process]:
        daemon = psutil.Process(daemon_pid(self.home))
        return [daemon, *daemon.children(recursive=True)]

    def expect_audited(self, point: str, count: int) -> None:
        rows = json.loads(self.run(BARRY, "audit", "--json"))
        expect("the audit", f"decisions at {point}", sum(row["point"] == point for row in rows), count)


@contextmanager
def open_rig() -> Iterator[Rig]:
    with tempfile.TemporaryDirectory(prefix="barry-bench-") as folder, ExitStack() as stack:
        rig = Rig(Path(folder).resolve(), stack)
        stack.callback(rig.run, BARRY, "down")
        rig.run(BARRY, "use", "bench")
        yield rig
