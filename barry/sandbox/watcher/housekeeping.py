"""Tells a harness's housekeeping, such as its own `git status`, from the programs that an agent starts.

What a harness starts itself is either housekeeping or the shell of a call that the gate has judged, so it isn't judged
again. All that such a program goes on to start is judged, unless the tables here say that it is housekeeping too.

In a trusted repository, a harness also starts that repository's hooks and servers, and runs its plugins. So there a
program that the harness starts itself is judged too, unless it is a shell or is known to be housekeeping.
"""

import os
import re
from contextlib import suppress
from typing import Literal

from barry.sandbox.watcher.kernel import Processes, Status
from barry.sandbox.watcher.plan import ProgramPlan, first_word, words_in

# By their first word. No harness runs an agent's command through one of these.
_PROGRAMS = frozenset(b"git tmux xdg lsb gsettings getconf ssh".split())
_OWN_GIT_WORDS = (b"--git-dir", b"worktree")  # opencode's snapshots, and Claude Code's worktrees
_SCRIPT_RUNNERS = (b"node", b"bun")
_SHELL_CODE = (
    rb"\s*\\builtin echo '--- claude-code-snapshot-started",  # Claude Code copies the user's shell set-up
    rb"\{ 'eval' 'case \":\$\{LD_LIBRARY_PATH.*[;&] *(exec )?(command )?(/usr/bin/)?env( -0)?\Z",  # and its variables
    rb"tmux (display-message|show)[^;&|\n]*\Z",
)
_BARRYS_HOOKS = rb"(/bin/sh |cat |'?/)[^\n]*/%b/(gate\.sh|gate\.sock|instructions\.md)'?\Z"
_INIT = b"/sandbox_init.py"
_MOST_REMEMBERED = 4096

Role = Literal["first", "harness", "housekeeping", "agent"]
"""`first` is a process that the sandbox init has started: a harness, one of Barry's tools, or Barry's own git."""


class Housekeeping:
    def __init__(self, plan: ProgramPlan, processes: Processes) -> None:
        """Without a harness, the first process is the user's own command, and all that it starts is judged."""
        self._harness = first_word(os.fsencode(plan.harness_program)) if plan.harness_program is not None else None
        self._loads_repository = plan.loads_repository
        self._code = re.compile(b"|".join((*_SHELL_CODE, _BARRYS_HOOKS % plan.session.encode())), re.DOTALL)
        self._processes = processes
        self._roles: dict[int, tuple[int, Role]] = {}
        """By pid, with the process's start, since pids are reused."""
        self._init: int | None = None

    def caller_role(self, pid: int, status: Status) -> Role:
        """The role of the process that is starting a program. One that has only been forked has its parent's."""
        self._init = self._init or status.parent
        if role := self._recorded_role(pid, status):
            return role
        if status.parent == self._init:  # or an orphan that the sandbox init has adopted
            return "first" if any(word.endswith(_INIT) for word in self._processes.command_line(pid)[:3]) else "agent"
        if status.parent not in self._roles:
            return "agent"
        role = self._recorded_role(status.parent, self._processes.status(status.parent))
        return "harness" if role == "first" else role or "agent"

    def is_the_harness(self, thread: int) -> bool:
        """Whether the thread is one of the harness's own process, and not of a program that the harness has started."""
        pid = int(self._processes.read(thread, "status").partition(b"\nTgid:")[2].split()[0])
        return bool(self._harness) and self._recorded_role(pid, self._processes.status(pid)) in ("first", "harness")

    def is_within_housekeeping(self, pid: int) -> bool:
        """Slower than `caller_role`, which misses a process beneath subshells, since those start no program."""
        with suppress(OSError):
            while self._harness is not None and pid not in (0, self._init):
                status = self._processes.status(pid)
                if role := self._recorded_role(pid, status):
                    return role == "housekeeping"
                pid = status.parent
        return False

    def _recorded_role(self, pid: int, status: Status) -> Role | None:
        started, role = self._roles.get(pid, (None, None))
        return role if started == status.started else None

    def note_start(self, pid: int, status: Status, caller: Role, argv: list[bytes]) -> None:
        """For a program that exists, and whose caller is not the agent's."""
        if len(self._roles) > _MOST_REMEMBERED:
            self._roles = {pid: it for pid, it in self._roles.items() if self._processes.is_alive(pid, it[0])}
        role = "agent" if self._harness is None else self._role_of(argv) if caller == "harness" else caller
        self._roles[pid] = status.started, role

    def may_be_the_repositorys(self, caller: Role, argv: list[bytes]) -> bool:
        """Whether a program that the harness starts itself must be judged."""
        is_a_shell = not {b"-c", b"-lc"}.isdisjoint(argv) and first_word(argv[0]) != b"git"
        return self._loads_repository and caller == "harness" and not is_a_shell and self._role_of(argv) == "agent"

    def _role_of(self, argv: list[bytes]) -> Role:
        word = first_word(argv[0])
        if word == self._harness or (word in _SCRIPT_RUNNERS and self._harness in words_in(b"".join(argv[1:2]))):
            return "harness"
        if word == b"git" and self._loads_repository and not any(it.startswith(_OWN_GIT_WORDS) for it in argv):
            return "agent"
        return "housekeeping" if word in _PROGRAMS or (len(argv) > 1 and self._code.match(argv[-1])) else "agent"
