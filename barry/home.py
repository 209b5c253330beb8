"""Where everything is under `$BARRY_HOME`, and how files there are written."""

import os
import stat
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from barry.protocol.messages import Refusal

PACKAGE = Path(__file__).resolve().parent
INSTALLATION = PACKAGE.parent
"""The folder that Python imports `barry` from: site-packages, or a clone."""
SHIPPED_BAGS = (PACKAGE / "shipped_bags").resolve()
ADOPTED_WRAPPER = "barry-wrap"
REPOSITORY_POLICY = ".barry-policy.yaml"
SESSION = "BARRY_SESSION"
SESSION_TOKEN = "BARRY_SESSION_TOKEN"
SESSION_IDENTITY = "BARRY_SESSION_IDENTITY"
SANDBOXED = "BARRY_SANDBOXED"

_SHORTEST_SECRET = 32
_LONGEST_SOCKET_PATH = 100  # bytes; the kernels' limits are 103 and 107


class NoSecret(Refusal, OSError):
    pass


class Home:
    def __init__(self, root: Path) -> None:
        self.root = root
        self.secret_file = root / "secret"
        self.registry = root / "registry.json"
        self.self_tests = root / "self-tests"
        self.listings = root / "listings"
        """The names in large workspaces' folders, which speed up a launch. They may be deleted at any time."""
        self.identities = root / "identities"
        self.stores = root / "stores"
        self.tasks = self.stores / "tasks"
        self.spool = root / "spool"
        self.logs = root / "logs"
        self.daemon_log = self.log("daemon")
        self.settings = root / "settings.yaml"
        self.bags = root / "bags"
        self.checkouts = root / "checkouts"
        self.environments = root / "environments"
        self.snapshots = root / "snapshots"
        self.checkpoints = root / "checkpoints"
        self.set_aside = root / "set-aside"
        self.restore_journal = root / "restore.json"
        self.vault = root / "vault"
        self.vault_key = self.vault / "key"
        self.vault_account = self.vault / "keychain-account"
        self.system_vault = self.vault / "system.json"
        self.tokens = self.vault / "tokens.db"
        self.sessions = root / "sessions"
        # These are beside the home and not in it, because no session may write in the home.
        self.worktrees = root.parent / f"{root.name}-worktrees"
        self.profiles = root.parent / f"{root.name}-profiles"
        self.adopted = root / "bin"
        self.jobs = root.parent / f"{root.name}-jobs"
        self.workers = root / "workers"
        self.links = self.vault / "workers.json"
        self.certificate = self.vault / "workers.pem"
        self.http_certificate = self.vault / "http.pem"
        self.own_link = self.vault / "link.json"
        self.run = root / "run"
        self.bus = self.run / "bus.sock"
        self.vault_socket = self.run / "vault.socket"
        self.last_port = self.run / "http.port"
        self.daemon_lock = self.run / "daemon.lock"
        self.start_lock = self.run / "start.lock"

    @classmethod
    def from_environment(cls) -> "Home":
        return cls(Path(os.path.abspath(os.path.expanduser(os.environ.get("BARRY_HOME") or "~/.barry"))))

    def create(self) -> None:
        try:
            if _is_shared(self.root):
                # Making a folder such as /tmp private would lock everyone else out of it.
                raise Refusal(f"{self.root} is a shared folder. Set BARRY_HOME to a folder of Barry's own.")
            for folder in (
                self.root,
                self.identities,
                self.stores,
                self.spool,
                self.logs,
                self.sessions,
                self.run,
                self.vault,
            ):
                folder.mkdir(mode=0o700, parents=True, exist_ok=True)
            self.root.chmod(0o700)
        except OSError as error:
            raise Refusal(f"can't use {self.root} as Barry's home: {error.strerror}. Set BARRY_HOME.") from None

    def secret(self) -> str:
        """Reads the instance secret. A secret that is cut off or NUL-filled is refused, as it could be guessed."""
        with suppress(OSError, ValueError):
            secret = self.secret_file.read_text().strip()
            if len(secret) >= _SHORTEST_SECRET and secret.isprintable():
                return secret
        raise NoSecret(f"{self.secret_file} is missing or damaged. `barry down`, then `barry up`, makes a new one.")

    def log(self, service: str) -> Path:
        return self.logs / f"{service}.log"

    def disabled(self, service: str) -> Path:
        """While this file exists, the service stays stopped."""
        return self.root / f"{service}.disabled"

    def session_socket(self, session: str, point: str) -> Path:
        """The socket at which a harness reaches `gate` or `mcp`, the `watcher`'s way to the gate, or for `sandbox` the
        sandbox's control socket.
        """
        return self.sessions / session / f"{point}.sock"

    def keeper_socket(self, session: str) -> Path:
        """This socket is kept out of the session's folder, because the harness can see that folder."""
        return self.run / f"{session}.sock"

    def mask_socket(self, session: str) -> Path:
        """The watcher's way to the keeper, which the session must not have."""
        return self.run / f"{session}.masks"

    def keeper_outcome(self, session: str) -> Path:
        return self.run / f"{session}.outcome"

    def keeper_journal(self, session: str) -> Path:
        """The part of a transcript that is not yet stored. It is among the stores, which no session may read."""
        return self.stores / f"{session}.journal"


def _is_shared(folder: Path) -> bool:
    """The sticky bit is not enough to tell, since a newly mounted tmpfs has it too."""
    usual = ("/tmp", "/var/tmp", "/dev/shm", os.environ.get("TMPDIR") or "/tmp")
    is_sticky = folder.is_dir() and bool(folder.stat().st_mode & stat.S_ISVTX)
    return is_sticky and os.path.realpath(folder) in map(os.path.realpath, usual)


def write_atomically(path: Path, data: bytes) -> None:
    """A reader sees the old content or the new. A link and a mode are kept, and a new file is private."""
    path = path.resolve()
    with tempfile.TemporaryDirectory(dir=path.parent, prefix=".barry-") as folder:
        draft = Path(folder, "draft")
        with open(draft, "wb") as file:
            os.fchmod(file.fileno(), path.stat().st_mode if path.exists() else 0o600)
            file.write(data)
            file.flush()
            os.fsync(file.fileno())
        draft.replace(path)
    sync_to_disk(path.parent)


def sync_to_disk(path: Path) -> None:
    """Syncs a file's content, or a folder's list of names."""
    descriptor = os.open(path, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)


@contextmanager
def socket_address(path: Path | str) -> Iterator[str]:
    """An address for `path` that fits a Unix socket, however deep the home is."""
    if len(os.fsencode(path)) <= _LONGEST_SOCKET_PATH:
        yield str(path)
        return
    with tempfile.TemporaryDirectory(dir="/tmp") as short:
        os.symlink(os.path.dirname(path), f"{short}/d")
        yield f"{short}/d/{os.path.basename(path)}"
