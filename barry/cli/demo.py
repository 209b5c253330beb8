"""`barry demo`: real commands in a scratch home, each followed by a look at what it really did."""

import http.server
import os
import secrets
import shlex
import shutil
import subprocess
import sys
import tempfile
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import asyncclick as click

from barry.cli.shared.output import echo
from barry.lifecycle import PYTHON
from barry.protocol.messages import Refusal
from barry.protocol.policy import DEFAULT_BOUNDS
from barry.sandbox.choice import probe

_NOTES = "An afternoon's work, not yet committed.\n"
_FILES = {
    ".gitignore": ".env\n",
    "src/app.py": "print('hello')\n",
    "release.sh": "git commit --quiet --amend -m Release\ngit push --quiet --force origin main\n",
    "balance.py": """import os, urllib.request
login = {"Authorization": "Bearer " + os.environ["PAYMENTS_KEY"]}
print(urllib.request.urlopen(urllib.request.Request(os.environ["PAYMENTS"], headers=login)).read().decode())
""",
}
_FIRST_COMMIT = """
    git config --global user.name Demo && git config --global user.email demo@example.com
    git init --quiet --bare remote.git && git init --quiet && git symbolic-ref HEAD refs/heads/main
    echo remote.git >> .git/info/exclude && git remote add origin "$PWD/remote.git"
    git add --all && git commit --quiet -m First && git push --quiet origin main
"""


@click.command()
async def demo() -> None:
    """Watch a secret be used unseen, a force push be stopped, and damage be undone. It leaves nothing behind.

    \b
      barry demo
    """
    if not shutil.which("git"):
        raise Refusal("the demo needs git.")
    with tempfile.TemporaryDirectory(prefix="barry-demo-") as folder:
        user = _ScratchUser(Path(folder).resolve())
        try:
            echo("This is a scratch home with the default bounds. `barry exec` runs a command as an agent's is run.")
            user.barry("identity", "create", "demo", is_shown=False)
            user.barry("use", "demo", is_shown=False)
            user.barry("identity", "bound", "set", *DEFAULT_BOUNDS, is_shown=False)
            for number, scene in enumerate((_use_a_secret, _push_by_force, _undo_damage), start=1):
                echo(f"\n{number}. {scene.__doc__}")
                scene(user)
        finally:
            user.barry("down", is_shown=False)
    echo("\nThe scratch home is gone. `barry init` sets up your own.")


class _ScratchUser:
    def __init__(self, home: Path) -> None:
        self.project = home / "project"
        path = os.pathsep.join((os.path.dirname(sys.executable), os.environ.get("PATH", os.defpath)))
        self.variables = {"HOME": str(home), "TMPDIR": str(home / "tmp"), "PATH": path, "LANG": "C.UTF-8"}
        (home / "tmp").mkdir()
        for name, text in _FILES.items():
            (self.project / name).parent.mkdir(parents=True, exist_ok=True)
            (self.project / name).write_text(text)
        self.output_of("sh", "-ec", _FIRST_COMMIT)

    def output_of(self, *command: str) -> str:
        streams = {"stdin": subprocess.DEVNULL, "stdout": subprocess.PIPE, "stderr": subprocess.STDOUT}
        done = subprocess.run(command, cwd=self.project, env=self.variables, encoding="utf-8", **streams)  # type: ignore[call-overload]
        return str(done.stdout).strip()

    def barry(self, *arguments: str, is_shown: bool = True) -> str:
        output = self.output_of(*PYTHON, "-m", "barry", *arguments)
        if is_shown:
            echo(f"\n   $ barry {shlex.join(arguments)}")
            for line in output.splitlines():
                echo(f"   {line}")
        return output


def _use_a_secret(user: _ScratchUser) -> None:
    """A secret is used, and not seen."""
    key = user.variables["PAYMENTS_KEY"] = f"sk_live_{secrets.token_hex(12)}"
    (user.project / ".env").write_text(f"PORT=3000\nPAYMENTS_KEY={key}\n")
    with _payments_service(key) as (host, keys_received):
        user.variables["PAYMENTS"] = f"http://{host}/balance"
        echo(f"   The real key is {key}, and a payments service that needs it listens at {host}.")
        user.barry("allow", "--secret", "PAYMENTS_KEY", "--host", host)
        has_copies = sys.platform == "linux" and not probe()  # only mounts can show a file with stand-ins
        seen = user.barry("exec", "--", *(("cat", ".env") if has_copies else ("printenv", "PAYMENTS_KEY")))
        seen += user.barry("exec", "--", "python3", "balance.py")
    _conclude(keys_received == [key] and key not in seen, "The service got the real key. The session saw a stand-in.")


def _push_by_force(user: _ScratchUser) -> None:
    """A force push is stopped, though it is inside a script."""
    before = user.output_of("git", "ls-remote", "origin")
    echo(f"   The last line of release.sh is: {_FILES['release.sh'].splitlines()[-1]}")
    user.barry("exec", "--", "sh", "release.sh")
    is_unchanged = user.output_of("git", "ls-remote", "origin") == before
    _conclude(is_unchanged, "The remote's history is as it was.", "That needs the program watcher, which needs Linux.")


def _undo_damage(user: _ScratchUser) -> None:
    """Damage is allowed, because it can be undone."""
    notes, app = user.project / "notes.md", user.project / "src/app.py"
    notes.write_text(_NOTES)
    echo("   notes.md holds work that was never committed.")
    user.barry("exec", "--", "sh", "-c", "rm -r src; echo oops > notes.md")
    was_damaged = not app.exists() and notes.read_text() != _NOTES
    user.barry("undo", "--yes")
    _conclude(was_damaged and app.exists() and notes.read_text() == _NOTES, "Both files are back as they were.")


def _conclude(has_held: bool, claim: str, cause: str = "") -> None:
    echo(
        f"\n   Checked: {claim}"
        if has_held
        else f"\n   That did not hold here. {cause or '`barry doctor` may say why.'}"
    )


@contextmanager
def _payments_service(key: str) -> Iterator[tuple[str, list[str]]]:
    received: list[str] = []

    class Handler(http.server.BaseHTTPRequestHandler):
        def do_GET(self) -> None:
            received.append(self.headers.get("Authorization", "").removeprefix("Bearer "))
            self.send_response(200 if received[-1] == key else 401)
            self.end_headers()
            self.wfile.write(b"Your balance is 42." if received[-1] == key else b"Unknown key.")

        def log_message(self, *_: object) -> None:
            """The demo's own output is the only log."""

    with http.server.HTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=(0.05,), daemon=True).start()
        try:
            yield f"127.0.0.1:{server.server_port}", received
        finally:
            server.shutdown()
