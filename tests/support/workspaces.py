"""A scratch workspace whose checkpoints are taken and undone in the test's own process, with the real git."""

import os
import stat
import subprocess
import uuid
from contextlib import closing, contextmanager

from barry.checkpoints.recorder import Recorder
from barry.checkpoints.review import open_review
from barry.home import Home
from barry.protocol.policy import Bound, Policy, Rule
from barry.settings import CheckpointSettings
from tests.support.confined import GIT_SETTINGS
from tests.support.world import write

GIT_STATE = """
git for-each-ref refs/heads refs/tags; git symbolic-ref -q HEAD || git rev-parse HEAD
git stash list --format='%H %gs'; git ls-files --stage
"""


def tree_of(top, skip=(".git",)):
    """Every path with its mode, and with its content or its target."""
    found = {}
    for folder, folders, files in os.walk(top):
        folders[:] = [name for name in folders if not (folder == str(top) and name in skip)]
        for path in (os.path.join(folder, name) for name in folders + files):
            mode = os.lstat(path).st_mode
            if stat.S_ISREG(mode):
                with open(path, "rb") as file:
                    content = file.read()
            else:
                content = stat.S_ISLNK(mode) and os.readlink(path)
            found[os.path.relpath(path, top)] = (oct(mode), content)
    return found


class Workspace:
    def __init__(self, root):
        self.user_home, self.path = root / "user", root / "Zoë's: project"
        self.home = Home(self.user_home / ".barry")
        self.home.create()
        self.path.mkdir()
        write(self.user_home / ".gitconfig", GIT_SETTINGS)
        self.settings = CheckpointSettings()
        self.denied = ()

    def shell(self, script):
        environment = {"HOME": str(self.user_home), "PATH": os.environ["PATH"]}
        done = subprocess.run(["sh", "-ec", script], env=environment, cwd=self.path, capture_output=True)
        assert done.returncode == 0, done.stderr
        return done.stdout.decode(errors="replace")

    def state(self):
        return tree_of(self.path), self.shell(GIT_STATE) if (self.path / ".git").exists() else None

    @contextmanager
    def open_session(self, id=None, *, acts=True):
        bounds = (Bound("private", rules={"files.deny": tuple(map(Rule, self.denied))}),) if self.denied else ()
        policy = Policy(workspace=str(self.path), user_home=str(self.user_home), bounds=bounds)
        recorder = Recorder(self.home, id or str(uuid.uuid4()), policy, self.settings)
        with closing(recorder.store):
            recorder.start(acts=acts)
            yield recorder
            take(recorder, "end")

    def session(self, *scripts, id=None):
        """Runs each script as one call of a session, and returns the session's id."""
        with self.open_session(id) as recorder:
            for script in scripts:
                take(recorder, "call", always=True)
                self.shell(script)
        return recorder.session

    def review(self, id):
        return open_review(self.home, str(self.path), id)

    def changes(self, id, since=1):
        with self.review(id) as review:
            return {it.path: it.change for it in review.files(since)}

    def undo(self, id, to=1, paths=(), *, force=False):
        """Returns the plan, which has been carried out without a failure."""
        with self.review(id) as review:
            plan = review.plan(to, paths, force=force)
            result, self.redo_number = review.undo(plan, to, paths, force=force)
        assert not result.failures
        self.notes = result.notes
        return plan

    def stored_bytes(self):
        """The contents of every object in the store."""
        [git_folder] = self.home.checkpoints.glob("*/git")
        return subprocess.check_output(["git", "--git-dir", git_folder, "cat-file", "--batch", "--batch-all-objects"])


def take(recorder, kind, **options):
    with recorder.locked():
        recorder.record(kind, kind, **options)


def names(keys):
    return sorted(os.fsdecode(key.name) or key.kind for key in keys)
