"""What the runtime and a task's keeper tell each other. Most of it goes through files, which outlast them both."""

import re
import shlex
from contextlib import suppress
from pathlib import Path

import msgspec

from barry.home import Home, sync_to_disk
from barry.protocol.actions import LONGEST_OUTPUT, Program
from barry.protocol.framing import encode
from barry.protocol.policy import Value
from barry.protocol.resolver import Selection
from barry.protocol.sessions import Launch, SessionGrant
from barry.runs.progress import TaskResult
from barry.wording import in_bytes

RUN_ID = "BARRY_RUN_ID"
TASK = "BARRY_TASK"
"""In the environment of each of a task's processes, by which any that it leaves behind are found."""

CUT = f"[the rest was cut, at the limit of {in_bytes(LONGEST_OUTPUT)}]"

OF_A_WORKER = "w-"
"""Starts the names of a worker's tasks, which its home's own daemon leaves alone."""

_SHELL_TOKEN = re.compile(r"""\\.|\$\{ACTION_DIR\}|\$\(|['")]""", re.DOTALL)


class CommandWork(Value, tag="command"):
    program: Program
    line: str
    """As the guards read it."""
    stdin: str
    variables: dict[str, str]
    wants_credential: bool = False
    """Whether it asked for BARRY_SECRET."""
    gives_output: bool = False
    is_last: bool = False


class PromptWork(Value, tag="prompt"):
    text: str


class Task(Value, kw_only=True):
    id: str
    title: str
    work: CommandWork | PromptWork
    seconds: float
    selection: Selection
    granted: SessionGrant
    launch: Launch
    environment: dict[str, str]
    secrets: dict[str, str]
    """All of the identity's, to be masked."""
    room: int
    """How many more bytes the run's log takes."""
    tethered: bool = False
    """Whether it dies with whoever sent it, since nobody would take it over."""


class TaskFiles:
    def __init__(self, home: Home, task: str) -> None:
        self.socket = home.run / f"{task}.task"
        """Its keeper listens here for as long as it lives. It rings with a byte, and any byte stops it."""
        self.folder = home.tasks / task
        self.pid, self.log, self.ending = (Path(self.folder, name) for name in ("pid", "log", "ending"))

    def write_ending(self, ending: TaskResult) -> None:
        """Synced, or a power cut could have a finished step run again."""
        draft = self.folder / "draft"
        draft.write_bytes(encode(ending))
        sync_to_disk(draft)
        draft.replace(self.ending)
        with suppress(FileNotFoundError):  # the runtime has stored it already
            sync_to_disk(self.folder)
            sync_to_disk(self.folder.parent)

    def read_ending(self) -> TaskResult | None:
        try:
            return msgspec.msgpack.decode(self.ending.read_bytes(), type=TaskResult)
        except FileNotFoundError:
            return None


def with_folder(command: str, folder: str) -> str:
    """Fills in `${ACTION_DIR}`, quoted as each place in the command needs, since a path may hold any character."""
    spellings = {
        "'": folder.replace("'", "'\\''"),
        '"': re.sub(r'(["$`\\])', r"\\\1", folder),
        ")": shlex.quote(folder),
    }
    closers = [")"]

    def fill(found: re.Match[str]) -> str:
        token, closer = found[0], closers[-1]
        if token == "${ACTION_DIR}":
            return spellings[closer]
        if closer == "'":
            token = token[-1]  # a backslash escapes nothing there
        if token == closer and len(closers) > 1:
            closers.pop()
        elif (closer, token) in ((")", "'"), (")", '"'), (")", "$("), ('"', "$(")):
            closers.append(")" if token == "$(" else token)
        return found[0]

    return _SHELL_TOKEN.sub(fill, command)
