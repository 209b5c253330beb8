"""The git watcher: holds each git command as it starts. It runs in the watcher's process, inside the sandbox's mounts.

A command that would change a path that git can't change in this sandbox is refused before it changes anything. For
any other, the mounts are eased as far as it needs, until it exits.

Git is held at its first `getcwd`, which it calls to find the repository. At `execve` would be too early: a parent may
wait for that call to return before it writes the patch that the preview has to read.
"""

import marshal
import os
import socket
import stat
import threading
from collections.abc import Container
from contextlib import suppress
from typing import BinaryIO, NamedTuple

from barry.sandbox.git.mounts import Easing, Mounts
from barry.sandbox.git.preview import PREVIEWS, GitCommand, Preview, parse
from barry.sandbox.watcher.gate_connection import record_refusal
from barry.sandbox.watcher.kernel import HeldCall, Listener, Processes
from barry.wording import first_few

CALLS = ("exit_group", "getcwd")
"""It also takes note of each program that starts."""
_CONTROL_SOCKET = "sandbox.sock"  # in the session's folder, which is the watcher's working directory
# Like the subcommands that have a preview, these compare the work tree with the index, and so read the substitutes.
_COMPARING = "add stage commit status describe diff diff-files diff-index update-index pull".split()
_PATHS_NAMED = 5
_PREVIEW_SECONDS = 120
# For a git that a harness runs in a sandbox of its own: a repository's settings can make the preview start programs.
_READ_ONLY_SANDBOX = "bwrap --unshare-user --unshare-net --disable-userns --cap-drop ALL --ro-bind / / --dev /dev"


class _Refusal(NamedTuple):
    reason: str
    paths: list[str]


class GitProcess:
    """A git command, from its first `getcwd` until it exits."""

    def __init__(self, processes: Processes, listener: Listener, pid: int, folder: str, command: GitCommand) -> None:
        self._processes, self._listener, self._pid = processes, listener, pid
        self.folder, self.command = folder, command
        variables = (entry.partition(b"=") for entry in processes.read(pid, "environ").split(b"\0") if entry)
        self._environment = {name: value for name, _, value in variables} | {b"LC_ALL": b"C"}
        self.parent = processes.status(pid).parent
        self.is_nested = processes.link(pid, "ns/mnt") != processes.link("self", "ns/mnt")
        """Whether it runs in a harness's own sandbox, which has its own copies of the mounts."""
        self.pidfd = os.pidfd_open(pid)
        """Shows when it is killed, and so never calls `exit_group`."""
        self.easing = Easing(unlock=command.subcommand != "push")
        self.notification: int | None = None
        """The call that it is held in, until its preview ends."""
        self.is_refused = False

    def run_beside(self, argv: list[str], stdin: bytes = b"") -> str | None:
        """The sandbox init runs it, as for `clients/enter.py`, so that it has only the session's own authority."""
        words, environment = [*map(os.fsencode, argv)], self._environment
        if self.is_nested:
            assignments = map(b"=".join, environment.items())
            words = [*_READ_ONLY_SANDBOX.encode().split(), b"env", b"-i", *assignments, *words]
            environment = {b"PATH": os.environb[b"PATH"]}
        request = marshal.dumps((words, environment, os.fsencode(self.folder), True))
        with socket.socket(socket.AF_UNIX) as init, _in_memory(stdin) as source, _in_memory() as output:
            init.settimeout(_PREVIEW_SECONDS)
            init.connect(_CONTROL_SOCKET)
            with _in_memory() as errors:
                socket.send_fds(init, [b"r"], [source.fileno(), output.fileno(), errors.fileno()])
            init.sendall(len(request).to_bytes(4) + request)
            succeeded = init.recv(1) == b"\0"
            output.seek(0)
            return os.fsdecode(output.read()) if succeeded else None

    def indexed_content(self, path: str) -> bytes | None:
        """What the index of the file's own repository holds, whichever index this command is using."""
        unset = ("env", "-u", "GIT_DIR", "-u", "GIT_WORK_TREE", "-u", "GIT_INDEX_FILE")
        folder, name = os.path.split(path)
        content = self.run_beside([*unset, self.command.prefix[0], "-C", folder, "cat-file", "blob", f":./{name}"])
        return None if content is None else os.fsencode(content)

    def peek(self, descriptor: int) -> bytes:
        with open(self._processes.borrow(self._pid, descriptor), "rb", buffering=0) as stream:
            if stream.isatty():
                return b""
            if stat.S_ISREG((status := os.fstat(stream.fileno())).st_mode):
                return os.pread(stream.fileno(), status.st_size, stream.tell())
            content = stream.readall() or b""
        self._replace(descriptor, content)
        return content

    def command_line(self) -> list[bytes]:
        return self._processes.command_line(self._pid)

    def notify(self, message: str) -> None:
        self._processes.write_error(self._pid, f"barry: {message}")

    def refuse(self, message: str) -> None:
        """Git exits with 128 when `getcwd` fails. What it says of that would mislead, and so is thrown away."""
        self.is_refused = True
        self._processes.write_error(self._pid, message)
        self._replace(2, b"")

    def _replace(self, descriptor: int, content: bytes) -> None:
        with _in_memory(content) as file:
            self._listener.give_descriptor(self.notification or 0, file.fileno(), descriptor)


def _in_memory(content: bytes = b"") -> BinaryIO:
    file = open(os.memfd_create("barry"), "w+b")  # noqa: SIM115 (the caller closes it)
    file.write(content)
    file.seek(0)
    return file


class GitWatcher:
    def __init__(self, listener: Listener, processes: Processes, mounts: Mounts, token: str) -> None:
        self._listener, self._processes, self._mounts, self._token = listener, processes, mounts, token
        self._start_folders: dict[int, str] = {}
        """By pid. Some versions of git have followed `-C` by the time that they call `getcwd`, and some have not."""
        self._running: dict[int, GitProcess] = {}
        self._lock = threading.RLock()
        self._ease()

    def exit_signals(self) -> list[int]:
        """Descriptors that become readable when a git command has been killed."""
        return [git.pidfd for git in self._running.values()]

    def on_killed(self, exit_signals: Container[int]) -> None:
        for pid in [pid for pid, git in self._running.items() if git.pidfd in exit_signals]:
            self._on_exit(pid)

    def on_call(self, call: HeldCall) -> bool:
        """True if the git watcher answers the call. Otherwise it has only taken note."""
        pid = call.pid
        with suppress(OSError):
            if call.name == "exit_group":
                self._on_exit(pid)
            elif call.name != "getcwd":
                self._start_folders[pid] = self._processes.link(pid, "cwd")
            elif pid in self._running:
                self._answer_again(self._running[pid], call.id)
                return True
            elif (git := self._on_start(pid)) and (self._needs_a_preview(git) or self._hidden_edits()):
                git.notification = call.id
                # In a thread, since the preview's own commands wait for the watcher too.
                threading.Thread(target=self._admit, args=(git,), daemon=True).start()
                return True
        return False

    def _answer(self, notification: int, *, refused: bool) -> None:
        (self._listener.refuse if refused else self._listener.let_through)(notification)

    def _answer_again(self, git: GitProcess, notification: int) -> None:
        with self._lock:
            if git.notification is None:
                self._answer(notification, refused=git.is_refused)
            else:  # a signal restarted the call that is being held
                git.notification = notification

    def _on_start(self, pid: int) -> GitProcess | None:
        """None unless the process is a git command that reads or changes the work tree."""
        folder = self._start_folders.pop(pid, None)
        if not folder or os.path.basename(program := self._processes.link(pid, "exe")) != "git":
            return None
        name, *arguments = os.fsdecode(self._processes.read(pid, "cmdline")).split("\0")[:-1]
        dashed = os.path.basename(name).split("-", 1)[1:]  # as in `git-apply`
        command = parse([program, *dashed, *arguments])
        lists_changes = command.subcommand == "ls-files" and command.has("-m", "--modified")
        if not (command.subcommand in _COMPARING or command.subcommand in PREVIEWS or lists_changes):
            return None
        with self._lock:
            git = self._running[pid] = GitProcess(self._processes, self._listener, pid, folder, command)
            self._ease()
        return git

    def _on_exit(self, pid: int) -> None:
        self._start_folders.pop(pid, None)
        with self._lock:
            if git := self._running.pop(pid, None):
                os.close(git.pidfd)
                self._ease()

    def _needs_a_preview(self, git: GitProcess) -> bool:
        """A step of a command that was admitted, such as the `git reset` in `git stash`, must not stop it halfway."""
        parent = self._running.get(git.parent)
        is_a_step = parent is not None and parent.command.subcommand in ("stash", "rebase", "merge", "am")
        return git.command.subcommand in PREVIEWS and not is_a_step

    def _hidden_edits(self) -> list[str]:
        with self._lock:
            return self._mounts.hidden_edits()

    def _ease(self, git: GitProcess | None = None, **needs: bool) -> None:
        with self._lock, suppress(OSError):
            if git:
                git.easing = git.easing._replace(**needs)
            easings = [it.easing for it in self._running.values()]
            self._mounts.ease(Easing(*map(any, zip(*easings, strict=True))))

    def _admit(self, git: GitProcess) -> None:
        try:
            refusal = self._prepare_for(git)
        except Exception as error:  # to let git go on unprepared could lose work
            reason = f"`git {git.command.subcommand}` was refused, since its effect can't be previewed ({error!r})."
            refusal = _Refusal(reason, [])
        with suppress(OSError):  # git was killed meanwhile
            if refusal:
                bounds = record_refusal(self._token, git.command_line(), refusal.paths, refusal.reason)
                git.refuse(f"Denied by bound `{bounds[0]}`: {refusal.reason}" if bounds else f"barry: {refusal.reason}")
        with self._lock, suppress(OSError):
            notification, git.notification = git.notification, None
            self._answer(notification or 0, refused=git.is_refused)

    def _prepare_for(self, git: GitProcess) -> _Refusal | None:
        """Eases the mounts for the command, or returns the reason to refuse it."""
        for path in self._hidden_edits():
            # If the user has committed the edit since, an old substitute would look like a change that reverts it.
            if (content := git.indexed_content(path)) is not None:
                with self._lock:
                    self._mounts.update_substitute(path, content)
        preview = Preview(git.command, git)
        if not (self._needs_a_preview(git) and preview.top):
            return None
        if git.command.subcommand not in ("push", "worktree") and not self._mounts.affects(preview.top):
            return None
        left_out = self._leave_out_of_stash(git, preview) if preview.saves_a_stash else []
        changes = preview.changes()
        lifting = changes.from_commits and not git.is_nested
        saved = () if git.is_nested else self._mounts.plan.settings.files  # by `settings.py`
        with self._lock:
            blocked = {self._mounts.blocked_path(path, lifting=lifting) for path in changes.paths if path not in saved}
        if paths := sorted(filter(None, blocked)):
            return self._explain(preview, paths)
        if left_out and not changes.paths and not preview.store_empty_stash():
            return self._explain(preview, left_out)
        self._ease(git, lift=lifting)
        if left_out and not git.command.has("-q", "--quiet"):
            entry = "" if changes.paths else " An empty entry is saved, for `git stash pop` to take."
            git.notify(f"the stash leaves out {_named(left_out, preview.top)}, which the bounds protect.{entry}")
        return None

    def _leave_out_of_stash(self, git: GitProcess, preview: Preview) -> list[str]:
        """Returns the paths that a bare `git stash` would take, and this one won't."""
        untracked = preview.would_stash(self._mounts.plan.untracked, tracked=False)
        self._ease(git, ignore_untracked=True)
        return preview.would_stash(self._hidden_edits(), tracked=True) + untracked

    def _explain(self, preview: Preview, paths: list[str]) -> _Refusal:
        subcommand = preview.command.subcommand
        if edited := [path for path in self._hidden_edits() if path in paths]:
            paths, reason = edited, "has uncommitted edits that this session can't see"
            advice = "Ask the user to commit or stash those edits outside the session; a stash in here leaves them."
        else:
            reason = "this session's bounds protect"
            advice = {
                "push": "Push without `-u`, and name the remote and the branch each time",
                "clean": "Leave that out with `-e PATTERN`",
                "apply": "Leave that out with `--exclude=PATH`",
                "am": "Leave that out with `--exclude=PATH`",
            }.get(subcommand, "Use a command that leaves that alone")
            advice += ", or ask the user to run this outside the session."
        return _Refusal(
            f"`git {subcommand}` was refused and changed nothing: it would change {_named(paths, preview.top)}, "
            f"which {reason}.\n{advice}",
            paths,
        )


def _named(paths: list[str], top: str) -> str:
    return first_few([os.path.relpath(path, top) for path in paths], _PATHS_NAMED)
