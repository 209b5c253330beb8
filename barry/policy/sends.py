"""Finds what a call would send off the machine. A run must not repeat that, and a rehearsal must hold it back."""

import re
from functools import cache

from barry.policy.guards import Effects
from barry.policy.shell import CommandRun, Script
from barry.policy.shell.table import ProgramEntry, programs
from barry.protocol.policy import Bound

REHEARSAL = Bound(
    "rehearsal",
    "This is a rehearsal, so nothing leaves the machine. Carry on as if a call that is held back had succeeded",
    rules={"network.deny": ()},  # it denies no host, and sends every connection through the proxy
    sandbox="required",
)
_LOCAL_BAGS = (None, "actions", "bash", "events", "files", "memory", "sessions")
_SENDING_WORDS = re.compile(r"\b(?:sends|posts|has-body|method)\b")


def send_in(effects: Effects) -> str | None:
    """A push, a publish or a writing request. Where a watcher will see a program start, it is left to that watcher."""
    if effects.watched and effects.scripts and not effects.program:
        return None
    by_commands = {use for script in effects.scripts for use in script.network}
    sends = [it.spelled or it.host for it in effects.network if it.is_a_send and it not in by_commands]
    return next(filter(None, [*map(_send_in_script, effects.scripts), *sends]), None)


def is_an_outside_write(effects: Effects) -> bool:
    """Whether the call is to a write tool of a bag or a server, which may act anywhere."""
    tool = effects.tool
    return bool(tool and tool.access == "write" and (tool.namespace not in _LOCAL_BAGS or tool.server_names))


def _send_in_script(script: Script) -> str | None:
    if any(run.parsed and any("git-upload-pack" in word for word in run.parsed.argv) for run in script.runs):
        return None  # the ssh of a git fetch
    pushes = [run.text for run in script.runs if _is_a_push(run)]
    writers = [run.text for run in script.runs if not run.read_only]  # a GraphQL query is posted, yet read-only
    senders = pushes or (writers if any(use.writes for use in script.network) else [])
    return re.sub(r"\A/\S*/", "", senders[0]) if senders else None  # the watcher knows a program by its whole path


def _is_a_push(run: CommandRun) -> bool:
    """Even to a folder, since that may be a mounted server's."""
    parsed = run.parsed
    return bool(parsed and (parsed.program, *parsed.subcommands) == ("git", "push") and "dry-run" not in parsed.marks)


@cache
def sending_programs() -> list[str]:
    return [spelling for spelling, entry in programs().items() if _may_send(entry)]


def _may_send(entry: ProgramEntry) -> bool:
    is_marked = _SENDING_WORDS.search(f"{entry.spec.marks} {entry.spec.options} {entry.spec.operands}")
    return bool(is_marked) or any(map(_may_send, entry.subcommands.values()))
