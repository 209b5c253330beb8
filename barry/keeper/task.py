"""A task's keeper: the parent of one process or agent of a run.

It holds the time limit and writes down how the task ended, so a task that finishes while the daemon is away is never
run again.
"""

import math
import os
import signal
import socket
import subprocess
from collections.abc import Mapping, Sequence
from contextlib import suppress
from functools import partial
from typing import Any

import psutil
import trio

from barry.harnesses import exec_adapter
from barry.harnesses.adapter import SandboxNeeds
from barry.home import SESSION_TOKEN, Home
from barry.ipc.client import Client
from barry.keeper.agent import open_agent
from barry.keeper.journal import once_there_is_room, summary_of
from barry.keeper.processes import open_child, send_and_close
from barry.keeper.session import Keeper
from barry.keeper.task_log import Capture, TaskLog
from barry.launch.request import SessionSpec
from barry.policy.decide import is_restricted
from barry.protocol.messages import Refusal, Unavailable, first_of
from barry.protocol.sessions import Outcome
from barry.protocol.transcript import Prompted, TranscriptEvent
from barry.runs.progress import TaskResult
from barry.runs.tasks import TASK, CommandWork, PromptWork, Task, TaskFiles
from barry.sandbox.choice import choose, probe
from barry.sandbox.start import SandboxRequest
from barry.secrets.masking import Mask
from barry.system.leftover_processes import kill_marked

_DRAIN_SECONDS = 1
_SHORT_SECONDS = 1
# As a shell or a sandbox reports them. Not SIGHUP, whose 129 is also git's status for bad usage.
_DEATHS = {128 + it: it for it in (signal.SIGKILL, signal.SIGTERM, signal.SIGSEGV, signal.SIGABRT)}


async def keep(task: Task, listener: socket.socket) -> None:
    home = Home.from_environment()
    files = TaskFiles(home, task.id)
    os.environ.clear()
    os.environ.update(task.environment)
    bystanders, began = psutil.pids(), trio.current_time()
    try:
        await _TaskKeeper(home, task, files).run(listener)
    finally:
        # Last, since the next task need not wait for this search. In a short while no number is used again.
        kill_marked(TASK, task.id, bystanders if trio.current_time() < began + _SHORT_SECONDS else ())


class _TaskKeeper:
    def __init__(self, home: Home, task: Task, files: TaskFiles) -> None:
        self._home, self._task, self._files = home, task, files
        self._log = TaskLog(files.log, Mask(task.secrets, _own_secret(home)), task.room, self._ring)
        self._followers: set[trio.SocketStream] = set()
        self._news = trio.Event()
        self._work, self._is_stopped = trio.CancelScope(), False

    async def run(self, listener: socket.socket) -> None:
        listeners = [trio.SocketListener(trio.socket.socket(fileno=listener.detach()))]
        async with trio.open_nursery() as nursery:
            nursery.start_soon(trio.serve_listeners, self._serve_follower, listeners)
            nursery.start_soon(self._pass_news_on)
            with self._stoppable():
                await once_there_is_room(partial(self._files.folder.mkdir, parents=True))
                await once_there_is_room(partial(self._files.pid.write_text, str(os.getpid())))
            if not self._is_stopped:
                await self._leave_word(self._log.mask.value(await self._ending()))
            nursery.cancel_scope.cancel()

    def _stoppable(self) -> trio.CancelScope:
        self._work = trio.CancelScope(deadline=-math.inf if self._is_stopped else math.inf)
        return self._work

    async def _leave_word(self, ending: TaskResult) -> None:
        """It waits out a full disk, since without this word a step that has finished would run again."""
        with self._stoppable():
            await once_there_is_room(self._log.flush)
            await once_there_is_room(partial(self._files.write_ending, ending))

    async def _ending(self) -> TaskResult:
        work, seconds = self._task.work, self._task.seconds
        ending = TaskResult("interrupted", "it was stopped")
        try:
            with self._stoppable(), trio.move_on_after(seconds) as limit:
                ending = await (self._prompt(work) if isinstance(work, PromptWork) else self._command(work))
            if limit.cancelled_caught:
                ending = TaskResult("overdue", f"it timed out after {seconds:.0f} s")
        except* (Refusal, OSError, ValueError) as errors:
            cause = first_of(errors)
            is_away = isinstance(cause, Unavailable)
            ending = TaskResult("unstarted", "the daemon was away") if is_away else TaskResult("failed", str(cause))
        return ending

    async def _command(self, work: CommandWork) -> TaskResult:
        """With nothing to enforce and no token to hold, it needs no session, which would cost more than it does."""
        task, policy = self._task, self._task.granted.resolved.policy
        choice = choose(policy, task.launch.sandbox, probe)
        owners = {"BARRY_SECRET": self._home.secret()} if work.wants_credential else {}
        if not (choice.sandboxed or is_restricted(policy) or task.granted.starter):
            return await self._process(work, work.program.words, task.environment | work.variables | owners)
        if choice.wanted and not choice.sandboxed:
            self._log.write("warning", f"there is no sandbox, so only the command line is checked: {choice.why_not}")
        needs = SandboxNeeds(programs=(*filter(os.path.isabs, work.program.words[:1]), *work.program.needs))
        keeper = Keeper(self._home, self._session_spec(), lambda text: self._log.write("warning", text))
        with await Client.connect(self._home) as client:
            async with keeper.open_session(
                client, task.environment, SandboxRequest(needs) if choice.sandboxed else None
            ):
                self._log.mask = Mask(task.secrets, owners, {SESSION_TOKEN: keeper.environment[SESSION_TOKEN]})
                ending = await self._judged_process(work, keeper, owners)
                keeper.outcome = Outcome("succeeded") if ending.how == "finished" else Outcome("failed", ending.detail)
        return ending

    async def _judged_process(self, work: CommandWork, keeper: Keeper, owners: Mapping[str, str]) -> TaskResult:
        decision = await exec_adapter.rule_on(work.line, keeper.gate_command, keeper.environment)
        if decision.verdict != "allow":
            return TaskResult("failed", decision.reason)
        environment = {name: it for name, it in keeper.environment.items() if name not in keeper.secrets}
        if owners and self._task.granted.starter:
            environment["BARRY_SECRET"] = environment[SESSION_TOKEN]
        elif owners:  # with a token beside it, the bus would take it for a session's
            del environment[SESSION_TOKEN]
            environment |= owners
        return await self._process(work, keeper.confined(work.program.words), environment | work.variables)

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
            with suppress(ProcessLookupError, PermissionError):
                os.killpg(process.pid, signal.SIGKILL)
            nursery.cancel_scope.relative_deadline = _DRAIN_SECONDS
        if not status:
            return TaskResult("finished", stdout.text() if work.gives_output else "")
        said = stderr.last_words() or stdout.last_words()
        return _death(status) or TaskResult("failed", f"it exited with status {status}" + (f": {said}" if said else ""))

    async def _prompt(self, work: PromptWork) -> TaskResult:
        """It never ends as `finished`: only the agent's own report, which goes to the runtime, says that."""
        spec = self._session_spec()
        with await Client.connect(self._home) as client:
            async with open_agent(client, spec, None) as agent:
                agent.keeper.witness = self._witness
                plan = await agent.plan(work.text)
                summary = agent.summary(plan)
                self._log.write("barry", f"{spec.launch.harness}, in session {spec.id}; sandbox: {summary['sandbox']}")
                turn = await agent.take_turn(Prompted(work.text), plan)
        if turn.succeeded:
            said = f" It said: {turn.text[:1000]}" if turn.text else ""
            return TaskResult("failed", f"the agent ended without calling complete_action.{said}")
        return _death(agent.status) or TaskResult("failed", f"the agent failed: {turn.text[:2000]}")

    def _session_spec(self) -> SessionSpec:
        task = self._task
        return SessionSpec(selection=task.selection, granted=task.granted, launch=task.launch, title=task.title)

    def _witness(self, event: TranscriptEvent) -> None:
        if glimpse := summary_of(event):
            self._log.write("agent", glimpse)

    def _ring(self) -> None:
        self._news.set()

    async def _pass_news_on(self) -> None:
        while True:
            await self._news.wait()
            self._news = trio.Event()
            await once_there_is_room(self._log.flush)
            for follower in tuple(self._followers):
                with suppress(trio.BrokenResourceError, trio.ClosedResourceError):
                    await follower.send_all(b"\0")

    async def _serve_follower(self, follower: trio.SocketStream) -> None:
        self._followers.add(follower)
        self._ring()
        with suppress(trio.BrokenResourceError):
            async for _ in follower:
                self._is_stopped = True
                self._work.cancel()
        self._followers.discard(follower)


def _own_secret(home: Home) -> dict[str, str]:
    """A worker's home may never have had a daemon."""
    return {"BARRY_SECRET": home.secret()} if home.secret_file.exists() else {}


def _death(status: int) -> TaskResult | None:
    number = -status if status < 0 else _DEATHS.get(status)
    return TaskResult("interrupted", f"it was killed by signal {number:d}") if number else None
