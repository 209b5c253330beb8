"""Holds each program as it starts. One that a shell rule may name is put to the gate, and the rest go on at once."""

import errno
import json
import os
import signal
import stat
import threading
import time
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from functools import cached_property
from typing import Any, NamedTuple

from barry.sandbox.watcher.gate_connection import SOCKET, GateConnection, as_text
from barry.sandbox.watcher.housekeeping import Housekeeping, Role
from barry.sandbox.watcher.kernel import HeldCall, Listener, Memory, Processes
from barry.sandbox.watcher.plan import ProgramPlan, first_word, words_in
from barry.sandbox.watcher.renames import CURRENT_FOLDER

CALLS = ("execve", "execveat")
_ANSWER_SECONDS = 240  # longer than a checkpoint and an approval together
_MOST_IDLE_CONNECTIONS = 8
_LONGEST_CALLER = 32  # words
_MOST_REMEMBERED = 256
_DENIED = errno.ECANCELED
"""Not `EPERM`: Codex takes that error's text for its own sandbox's doing, and reruns the whole command outside it."""
_GIT_FOLDERS = (b"GIT_DIR=", b"GIT_WORK_TREE=", b"GIT_COMMON_DIR=")
_SHELLS = frozenset(b"sh bash dash zsh ksh ash fish env xargs timeout".split())


class Start(NamedTuple):
    """A program that is being held."""

    pid: int
    folder: bytes
    argv: list[bytes]
    caller: list[bytes]
    variables: list[bytes]
    is_waiting: Callable[[], bool]

    @property
    def question(self) -> dict[str, Any]:
        """A `ProgramQuestion`."""
        return {
            "type": "question",
            "cwd": as_text(self.folder),
            "argv": [*map(as_text, self.argv)],
            "caller": [*map(as_text, self.caller[:_LONGEST_CALLER])],
            "variables": [as_text(entry).split("=", 1) for entry in self.variables],
        }


class ProgramWatcher:
    def __init__(self, plan: ProgramPlan, listener: Listener, processes: Processes) -> None:
        self._plan, self._listener, self._processes = plan, listener, processes
        self.housekeeping = Housekeeping(plan, processes)
        self._idle_connections: list[GateConnection] = []
        self._denied: dict[int, tuple[int, list[bytes]]] = {}
        """By pid, the process's start and the arguments last denied to it."""

    def on_call(self, call: HeldCall) -> None:
        """Answers the call, at once or from a thread, since an answer may wait for a person."""
        try:
            memory = Memory(call.pid)
            argv = self._arguments_to_judge(call, memory)
            environment = memory.strings(call.arguments[3 if call.name == "execveat" else 2])
            start = argv and self._start_of(call.pid, argv, environment, lambda: self._listener.is_waiting(call.id))
            if not start:
                self._listener.let_through(call.id)
            elif self._was_just_denied(start):  # a search of PATH has gone on to the next folder
                self._listener.refuse(call.id, _DENIED)
            else:
                self._ask(call, start)
        except PermissionError:
            threading.Thread(target=self._judge_once_started, args=(call,), daemon=True).start()
        except OSError as error:  # the caller is gone, or has passed what the kernel too would refuse
            self._listener.refuse(call.id, error.errno or errno.EPERM)

    def _ask(self, call: HeldCall, start: Start) -> None:
        """Most questions get a prompt `allow`, and starting a thread for each would take as long as the answer."""
        gate = self._idle_connections.pop() if self._idle_connections else None
        if gate and not gate.try_to_send(start.question):
            gate = None
        if gate and gate.takes_prompt_allow():
            self._listener.let_through(call.id)
            self._idle_connections.append(gate)
        else:
            threading.Thread(target=self._judge_held, args=(call, start, gate), daemon=True).start()

    def _arguments_to_judge(self, call: HeldCall, memory: Memory) -> list[bytes] | None:
        pid = call.pid
        folder, path_at, argv_at = (
            call.arguments[:3] if call.name == "execveat" else (CURRENT_FOLDER, *call.arguments[:2])
        )
        path, folder = memory.string(path_at), folder % 2**32
        start = "root" if path.startswith(b"/") else "cwd" if folder == CURRENT_FOLDER else f"fd/{folder}"
        if not path or path.startswith((b"/proc/self/fd/", b"/dev/fd/", b"/proc/self/exe")):
            link = os.fsdecode(path.removeprefix(b"/proc/self/").removeprefix(b"/dev/")) or start
            path, start = os.fsencode(self._processes.link(pid, link)), ""
        word, status = first_word(path), self._processes.status(pid)
        role = self.housekeeping.caller_role(pid, status)
        if role == "agent" and not (word in self._plan.named or word in self._plan.launchers):
            return None
        if start and self._is_missing(pid, start, path):
            return None
        argv = [path, *list(memory.strings(argv_at))[1:]]
        if role != "agent":
            self.housekeeping.note_start(pid, status, role, argv)
        return argv if self._is_judged(role, argv) else None

    def _is_judged(self, caller: Role, argv: list[bytes]) -> bool:
        is_the_agents = caller == "agent" or self.housekeeping.may_be_the_repositorys(caller, argv)
        return is_the_agents and self._may_match_a_rule(argv)

    def _is_missing(self, pid: int, start: str, path: bytes) -> bool:
        """As most of the paths are that a search of PATH tries. Such a call is left to fail by itself."""
        try:
            return not stat.S_ISREG(self._processes.stat(pid, f"{start}/{os.fsdecode(path)}").st_mode)
        except (FileNotFoundError, NotADirectoryError):
            return True
        except OSError:
            return False

    def _may_match_a_rule(self, argv: list[bytes]) -> bool:
        word, named = first_word(argv[0]), self._plan.named
        if word in _SHELLS and argv[1:2] in ([b"-c"], [b"-lc"]):  # each program in the code will be held in its turn
            return word in named
        return word in named or (
            word in self._plan.launchers and not named.isdisjoint([b"", *words_in(b" ".join(argv))])
        )

    def _start_of(
        self,
        pid: int,
        argv: list[bytes],
        environment: Iterable[bytes],
        is_waiting: Callable[[], bool],
        caller: list[bytes] | None = None,
    ) -> Start | None:
        """None if it is housekeeping after all."""
        if self.housekeeping.is_within_housekeeping(pid):
            return None
        folder = os.fsencode(self._processes.link(pid, "cwd"))
        variables = [it for it in environment if it.startswith(_GIT_FOLDERS)] if first_word(argv[0]) == b"git" else []
        return Start(pid, folder, argv, caller or self._processes.command_line(pid), variables, is_waiting)

    def _judge_held(self, call: HeldCall, start: Start, asked: GateConnection | None) -> None:
        is_allowed = False
        try:
            with suppress(OSError):  # the process was killed meanwhile
                is_allowed = self._allows(start, asked)
        finally:
            if is_allowed:
                self._listener.let_through(call.id)
            else:
                self._listener.refuse(call.id, _DENIED)

    def _judge_once_started(self, call: HeldCall) -> None:
        """For a caller that keeps others from reading its memory, as Codex and ssh-agent do.

        A stop that is sent now takes effect when the call returns, before the new program's first instruction.
        """
        pid, processes = call.pid, self._processes
        if not self._listener.holds_signals:
            self._listener.refuse(call.id)
            return
        with suppress(OSError):
            caller, status, ending = processes.command_line(pid), processes.status(pid), signal.SIGKILL
            role = self.housekeeping.caller_role(pid, status)
            os.kill(pid, signal.SIGSTOP)
            self._listener.let_through(call.id)
            while (state := processes.status(pid).state) not in b"TtZ":
                time.sleep(0.0002)
            try:
                argv = processes.command_line(pid)
                has_started = state != b"Z" and argv != caller
                if has_started and role != "agent":
                    self.housekeeping.note_start(pid, status, role, argv)
                start = None
                if has_started and self._is_judged(role, argv):
                    environment = processes.read(pid, "environ").split(b"\0")
                    start = self._start_of(pid, argv, environment, lambda: self._is_stopped(pid), caller)
                if not start or self._allows(start):
                    ending = signal.SIGCONT
            finally:
                os.kill(pid, ending)
        self._listener.refuse(call.id)  # unless it has been answered

    def _is_stopped(self, pid: int) -> bool:
        return self._processes.status(pid).state in b"Tt"

    def _was_just_denied(self, start: Start) -> bool:
        denied = self._denied.get(start.pid)
        return denied is not None and denied == (self._processes.status(start.pid).started, start.argv[1:])

    def _allows(self, start: Start, asked: GateConnection | None = None) -> bool:
        """`asked` is a connection on which the question has been sent already."""
        if (denial := self._denial_of(start, asked)) is None:
            return True
        if len(self._denied) > _MOST_REMEMBERED:
            self._denied.clear()
        self._denied[start.pid] = self._processes.status(start.pid).started, start.argv[1:]
        if start.is_waiting():
            self._explain(start, denial)
        return False

    def _denial_of(self, start: Start, asked: GateConnection | None) -> str | None:
        try:
            if asked:
                with suppress(ConnectionError):  # the gate has restarted since that connection was last used
                    return self._await_answer(asked, start)
            return self._await_answer(GateConnection(self._plan.token, start.question), start)
        except (OSError, ValueError) as error:
            if self._plan.policy and not os.path.exists(SOCKET):
                return self._judge_without_gate(start.question)
            return (
                f"Denied by Barry: its gate can't be reached ({error}), so no program that a rule names may start.\n"
                "Ask the user to run `barry up`, then try again."
            )

    def _await_answer(self, gate: GateConnection, start: Start) -> str | None:
        try:
            while True:
                kind, _, text = gate.receive(_ANSWER_SECONDS, start.is_waiting).partition(b" ")
                if kind == b"ancestors":
                    gate.send([*self._ancestors(start.pid)])
                elif kind == b"wait":
                    self._processes.write_error(start.pid, f"barry: {json.loads(text)}")
                else:
                    break
            denial = None if kind == b"allow" else str(json.loads(text))
        except BaseException:
            gate.close()  # which withdraws a question that waits for approval
            raise
        if len(self._idle_connections) < _MOST_IDLE_CONNECTIONS:
            self._idle_connections.append(gate)
        else:
            gate.close()
        return denial

    def _ancestors(self, pid: int) -> Iterator[tuple[int, float, str]]:
        """The process itself first. Each with its start, in seconds since the machine's, and its command line."""
        with suppress(OSError):
            while pid not in (0, 1, os.getpid(), self._plan.outside_parent):
                status, line = self._processes.status(pid), b" ".join(self._processes.command_line(pid))
                yield pid, status.started / os.sysconf("SC_CLK_TCK"), as_text(line)
                pid = status.parent

    def _explain(self, start: Start, denial: str) -> None:
        """When a start fails, Python, Node and the like throw away the pipe that was to take the program's errors."""
        processes, pid = self._processes, start.pid
        processes.write_error(pid, denial)
        with suppress(OSError):
            parent, stderr = processes.status(pid).parent, processes.stat(pid, "fd/2")
            is_captured = stat.S_ISFIFO(stderr.st_mode) or stat.S_ISSOCK(stderr.st_mode)
            has_not_started = processes.command_line(pid) == processes.command_line(parent)
            is_thrown_away = is_captured and has_not_started and first_word(start.caller[0]) not in _SHELLS
            if is_thrown_away and not os.path.samestat(stderr, processes.stat(parent, "fd/2")):
                processes.write_error(parent, denial)

    @cached_property
    def _judge_without_gate(self) -> Callable[[dict[str, Any]], str | None]:
        from barry.sandbox.watcher.after_session import judge_by  # it loads the guards, which few watchers need

        return judge_by(self._plan.policy or b"")
