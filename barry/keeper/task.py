"""A task's keeper: the parent of one process or agent of a run.

It holds the time limit and writes down how the task ended, so a task that finishes while the daemon is away is never
run again.
"""

import math
import os
import re
import signal
import socket
import subprocess
import time
from collections.abc import AsyncIterator, Callable, Mapping, Sequence
from contextlib import asynccontextmanager, nullcontext, suppress
from functools import partial
from pathlib import Path
from typing import Any

import psutil
import trio

from barry.harnesses import exec_adapter
from barry.harnesses.adapter import SandboxNeeds
from barry.home import SESSION_TOKEN, Home
from barry.ipc.client import Client
from barry.keeper import journal
from barry.keeper.agent import open_agent
from barry.keeper.checkpoints import Checkpoints
from barry.keeper.identity_variables import identity_variables
from barry.keeper.journal import retry_while_disk_is_full, summary_of
from barry.keeper.meter import BudgetReached
from barry.keeper.processes import kill_group, open_child, send_and_close
from barry.keeper.session import Keeper
from barry.launch.request import SessionSpec
from barry.policy.decide import is_restricted
from barry.protocol.actions import LONGEST_OUTPUT
from barry.protocol.messages import Refusal, Unavailable, first_error
from barry.protocol.runs import Line, Source, TaskResult
from barry.protocol.sessions import Outcome
from barry.protocol.transcript import Prompted, TranscriptEvent
from barry.runs.contracts import CUT
from barry.runs.tasks import TASK, CommandWork, PromptWork, Task, TaskFiles
from barry.sandbox.choice import choose, probe
from barry.sandbox.start import request_for
from barry.secrets.masking import Mask
from barry.system.leftover_processes import kill_marked

_DRAIN_SECONDS = 1
_SHORT_SECONDS = 1
# As a shell or a sandbox reports them. Not SIGHUP, whose 129 is also git's status for bad usage.
_SIGNAL_BY_STATUS = {128 + it: it for it in (signal.SIGKILL, signal.SIGTERM, signal.SIGSEGV, signal.SIGABRT)}
_LONGEST_ENTRY = 64 << 10
_TERMINAL_CODE = re.compile(r"\x1b(?:\[[0-9;:?]*[A-Za-z]|\(B|\]8;[^\x07\x1b]*(?:\x07|\x1b\\))")
_TAIL_CHARACTERS = 1000


class TaskLog:
    """Masks secrets, and keeps within the limit on the run's log."""

    def __init__(self, path: Path, mask: Mask, bytes_left: int, on_write: Callable[[], None]) -> None:
        self.mask = mask
        self._journal, self._bytes_left, self._on_write = journal.Writer(path), bytes_left, on_write

    def write(self, source: Source, text: str) -> None:
        if self._bytes_left < 0 or not text:
            return
        data = self.mask.text(text).encode(errors="replace")
        text, self._bytes_left = data[: self._bytes_left].decode(errors="ignore"), self._bytes_left - len(data)
        for start in range(0, len(text), _LONGEST_ENTRY):
            self._journal.append(Line(time.time(), source, text[start : start + _LONGEST_ENTRY]))
        if self._bytes_left < 0:
            self._journal.append(Line(time.time(), "warning", CUT))
        self._on_write()

    def write_notice(self, text: str) -> None:
        self.write("warning" if text.startswith("warning: ") else "barry", text.removeprefix("warning: "))

    def flush(self) -> None:
        self._journal.flush()


class Capture:
    """One stream of a process. It is read to its end whatever the limit, or the process would block."""

    def __init__(self, log: TaskLog, source: Source) -> None:
        self.is_cut = False
        self._log, self._source = log, source
        self._kept, self._logged = bytearray(), 0

    async def read(self, stream: trio.abc.ReceiveStream) -> None:
        try:
            async with stream:
                async for chunk in stream:
                    self._take(chunk)
        finally:
            self._log.write(self._source, self._text_from(self._logged))

    def text(self) -> str:
        return self._log.mask.text(self._text_from(0))

    def tail(self) -> str:
        """It goes into an error's text, where no colour can be shown."""
        return _TERMINAL_CODE.sub("", self.text()).strip()[-_TAIL_CHARACTERS:]

    def _take(self, chunk: bytes | bytearray) -> None:
        start, bytes_left = len(self._kept), LONGEST_OUTPUT - len(self._kept)
        self._kept += chunk[:bytes_left]
        self.is_cut |= len(chunk) > bytes_left
        # A secret never straddles a line's end, unless it has lines of its own, which are masked one by one.
        if end := max(self._kept.rfind(b"\n", start), self._kept.rfind(b"\r", start)) + 1:
            self._log.write(self._source, self._kept[self._logged : end].decode(errors="replace"))
            self._logged = end

    def _text_from(self, start: int) -> str:
        """The ellipsis lets the mask recognise a secret that the limit cut short."""
        return self._kept[start:].decode(errors="replace") + (f"…{CUT}" if self.is_cut else "")


async def keep_task(task: Task, listener: socket.socket) -> None:
    home = Home.from_environment()
    files = TaskFiles(home, task.id)
    os.environ.clear()
    os.environ.update(task.environment)
    earlier_pids, began = psutil.pids(), trio.current_time()
    try:
        await _TaskKeeper(home, task, files).run(listener)
    finally:
        # After the result is saved, so that the run needn't wait. No pid is reused during a short task.
        kill_marked(TASK, task.id, earlier_pids if trio.current_time() < began + _SHORT_SECONDS else ())


class _TaskKeeper:
    def __init__(self, home: Home, task: Task, files: TaskFiles) -> None:
        self._home, self._task, self._files = home, task, files
        self._log = TaskLog(
            files.log, Mask(task.secrets, _instance_secret(home)), task.room, lambda: self._log_grew.set()
        )
        self._followers: set[trio.SocketStream] = set()
        self._log_grew = trio.Event()
        self._work, self._is_stopped = trio.CancelScope(), False

    async def run(self, listener: socket.socket) -> None:
        listeners = [trio.SocketListener(trio.socket.socket(fileno=listener.detach()))]
        async with trio.open_nursery() as nursery:
            nursery.start_soon(trio.serve_listeners, self._serve_follower, listeners)
            nursery.start_soon(self._notify_followers)
            with self._stoppable():
                await retry_while_disk_is_full(partial(self._files.folder.mkdir, parents=True))
                await retry_while_disk_is_full(partial(self._files.pid.write_text, str(os.getpid())))
            if not self._is_stopped:
                await self._save_result(self._log.mask.value(await self._perform()))
            nursery.cancel_scope.cancel()

    def _stoppable(self) -> trio.CancelScope:
        self._work = trio.CancelScope(deadline=-math.inf if self._is_stopped else math.inf)
        return self._work

    async def _save_result(self, result: TaskResult) -> None:
        """Waits while the disk is full, since without a saved result a finished step would run again."""
        with self._stoppable():
            await retry_while_disk_is_full(self._log.flush)
            await retry_while_disk_is_full(partial(self._files.write_result, result))

    async def _perform(self) -> TaskResult:
        work, seconds = self._task.work, self._task.seconds
        result = TaskResult("interrupted", "it was stopped")
        try:
            with self._stoppable(), trio.move_on_after(seconds) as limit:
                result = await (self._prompt(work) if isinstance(work, PromptWork) else self._command(work))
            if limit.cancelled_caught:
                result = TaskResult("overdue", f"it timed out after {seconds:.0f} s")
        except* (Refusal, OSError, ValueError) as errors:
            cause = first_error(errors)
            is_away = isinstance(cause, Unavailable)
            failure = TaskResult("hopeless" if isinstance(cause, BudgetReached) else "failed", str(cause))
            result = TaskResult("unstarted", "the daemon was away") if is_away else failure
        return result

    async def _command(self, work: CommandWork) -> TaskResult:
        """A command with no rules to enforce and no token to hold gets no session, which would cost more than it."""
        task, policy = self._task, self._task.granted.resolved.policy
        choice = choose(policy, task.launch.sandbox, probe)
        instance_secret = {"BARRY_SECRET": self._home.secret()} if work.wants_credential else {}
        if not (choice.sandboxed or is_restricted(policy) or task.granted.starter):
            async with self._with_checkpoints() if policy.checkpoints else nullcontext():
                return await self._process(
                    work,
                    work.program.words,
                    task.environment | identity_variables(policy, task.environment) | work.variables | instance_secret,
                )
        needs = SandboxNeeds(programs=(*filter(os.path.isabs, work.program.words[:1]), *work.program.needs))
        keeper = Keeper(self._home, self._session_spec(), self._log.write_notice)
        with await Client.connect(self._home) as client:
            async with keeper.open_session(client, task.environment, request_for(choice, needs)):
                self._log.mask = Mask(task.secrets, instance_secret, {SESSION_TOKEN: keeper.environment[SESSION_TOKEN]})
                for warning in keeper.warnings_for_a_command(choice):
                    self._log.write("warning", warning)
                result = await self._judged_process(work, keeper, instance_secret)
                keeper.outcome = Outcome("succeeded") if result.how == "finished" else Outcome("failed", result.detail)
        return result

    @asynccontextmanager
    async def _with_checkpoints(self) -> AsyncIterator[None]:
        """For a command that has no session, whose keeper would take them."""
        policy = self._task.granted.resolved.policy
        checkpoints = Checkpoints(self._home, self._task.id, policy, self._log.write_notice)
        async with checkpoints.around_session(waits_for_a_prompt=False):
            await checkpoints.start_is_saved.wait()
            yield

    async def _judged_process(
        self, work: CommandWork, keeper: Keeper, instance_secret: Mapping[str, str]
    ) -> TaskResult:
        decision = await exec_adapter.authorize_command(work.line, keeper.gate_command, keeper.environment)
        if decision.verdict != "allow":
            return TaskResult("failed", decision.reason)
        environment = {name: it for name, it in keeper.environment.items() if name not in keeper.secrets}
        stand_ins = keeper.session_secrets.replaced_variables if work.has_agents_secrets else ()
        variables = work.variables | {name: keeper.environment[name] for name in stand_ins if name in work.variables}
        if instance_secret and self._task.granted.starter:
            environment["BARRY_SECRET"] = environment[SESSION_TOKEN]
        elif instance_secret:  # beside a session's token, the bus would treat the command as that session
            del environment[SESSION_TOKEN]
            environment |= instance_secret
        return await self._process(work, keeper.wrap_in_sandbox(work.program.words), environment | variables)

    async def _process(self, work: CommandWork, words: Sequence[str], environment: Mapping[str, str]) -> TaskResult:
        stdout, stderr = Capture(self._log, "stdout" if work.is_last else "step"), Capture(self._log, "stderr")
        options: dict[str, Any] = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
        options |= {"env": environment, "cwd": work.program.folder}
        async with open_child(words, shares_terminal=False, **options) as process, trio.open_nursery() as nursery:
            assert process.stdin
            assert process.stdout
            assert process.stderr
            nursery.start_soon(send_and_close, process.stdin, work.stdin)
            nursery.start_soon(stdout.read, process.stdout)
            nursery.start_soon(stderr.read, process.stderr)
            status = await process.wait()
            kill_group(process)
            nursery.cancel_scope.relative_deadline = _DRAIN_SECONDS
        if not status:
            return TaskResult("finished", stdout.text() if work.gives_output else "")
        text = stderr.tail() or stdout.tail()
        return _killed_result(status) or TaskResult(
            "failed", f"it exited with status {status}" + (f": {text}" if text else "")
        )

    async def _prompt(self, work: PromptWork) -> TaskResult:
        """Never returns `finished`: only the agent's own report, which goes to the runtime, can finish a prompt."""
        spec = self._session_spec()
        with await Client.connect(self._home) as client:
            async with open_agent(client, spec, None) as agent:
                agent.keeper.on_event = self._log_event
                plan = await agent.plan(work.text)
                summary = agent.summary(plan)
                self._log.write("barry", f"{spec.launch.harness}, in session {spec.id}; sandbox: {summary['sandbox']}")
                turn = await agent.take_turn(Prompted(work.text), plan)
        if agent.has_reached_budget:
            return TaskResult("hopeless", turn.text)
        if turn.succeeded:
            text = f" It said: {turn.text[:1000]}" if turn.text else ""
            return TaskResult("failed", f"the agent ended without calling complete_action.{text}")
        return _killed_result(agent.status) or TaskResult("failed", f"the agent failed: {turn.text[:2000]}")

    def _session_spec(self) -> SessionSpec:
        task = self._task
        return SessionSpec(selection=task.selection, granted=task.granted, launch=task.launch, title=task.title)

    def _log_event(self, event: TranscriptEvent) -> None:
        if summary := summary_of(event):
            self._log.write("agent", summary)

    async def _notify_followers(self) -> None:
        while True:
            await self._log_grew.wait()
            self._log_grew = trio.Event()
            await retry_while_disk_is_full(self._log.flush)
            for follower in tuple(self._followers):
                with suppress(trio.BrokenResourceError, trio.ClosedResourceError):
                    await follower.send_all(b"\0")

    async def _serve_follower(self, follower: trio.SocketStream) -> None:
        self._followers.add(follower)
        self._log_grew.set()
        with suppress(trio.BrokenResourceError):
            async for _ in follower:
                self._is_stopped = True
                self._work.cancel()
        self._followers.discard(follower)


def _instance_secret(home: Home) -> dict[str, str]:
    """A worker's home may never have had a daemon."""
    return {"BARRY_SECRET": home.secret()} if home.secret_file.exists() else {}


def _killed_result(status: int) -> TaskResult | None:
    number = -status if status < 0 else _SIGNAL_BY_STATUS.get(status)
    return TaskResult("interrupted", f"it was killed by signal {number:d}") if number else None
