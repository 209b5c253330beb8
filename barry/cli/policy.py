"""`policy check`, `policy replay`: questions about calls. `policy show` is in `policy_show`."""

import codecs
import os
import time
from collections.abc import Iterator
from typing import Any

import asyncclick as click
import msgspec

from barry.cli import options
from barry.cli.context import call, current_selection
from barry.cli.output import EXIT_STATUS, notice, say, show_json, show_table, warn
from barry.cli.policy_show import show
from barry.protocol.framing import LineReader, ProtocolError
from barry.protocol.messages import Refusal
from barry.protocol.policy import Decision
from barry.protocol.resolver import ChangedVerdict, CheckCalls, Probe, Replay, Resolve, Selection
from barry.wording import counted

_decode_probe = msgspec.json.Decoder(Probe).decode


@click.group(commands=[show])
def policy() -> None:
    """See what a policy grants, and what it says to a call.

    \b
      barry policy check --bound safe-git --shell 'git push -f'
    """


@policy.command()
@click.option("--shell", metavar="COMMAND", help="A shell command.")
@click.option("--read", metavar="PATH", help="A file to read.", type=options.PATH)
@click.option("--write", metavar="PATH", help="A file to write.", type=options.PATH)
@click.option("--url", metavar="URL", help="A page to fetch.")
@click.option("--tool", metavar="NAME", help="A tool: Barry's, or a harness's own.")
@click.option("--args", "arguments", metavar="JSON", help="The tool's arguments.")
@click.option("--batch", is_flag=True, help='Read lines such as {"shell": "ls"}, and answer each in JSON.')
@click.option("--sandboxed", is_flag=True, help="Answer as for a session in a sandbox.")
@options.selection
@options.as_json
async def check(arguments: str | None, batch: bool, sandboxed: bool, **subjects: str | None) -> int:
    """Judge a call, without running or recording it.

    Exits with 0 if it is allowed, 3 if it is denied, and 4 if Barry would ask.

    \b
      barry policy check --bound no-secrets --shell 'cat .env'
    """
    if batch + sum(subject is not None for subject in subjects.values()) != 1:
        raise click.UsageError("give exactly one of --shell, --read, --write, --url, --tool and --batch.")
    if arguments is not None and subjects["tool"] is None:
        raise click.UsageError("--args goes with --tool.")
    try:
        tool_arguments = msgspec.json.decode(arguments or "{}", type=dict[str, Any])
    except (ValueError, RecursionError) as error:
        raise click.UsageError(f"--args takes a JSON object: {error}.") from None
    selection = await current_selection()
    warn((await call(Resolve(selection))).warnings)
    if batch:
        await _check_batch(selection, sandboxed)
        return 0
    [decision] = await call(
        CheckCalls(selection, [msgspec.convert(subjects | {"args": tool_arguments}, Probe)], sandboxed)
    )
    if options.given().json:
        show_json(_answer(decision))
    else:
        say(decision.reason, label=decision.verdict)
    return EXIT_STATUS[decision.verdict]


def _answer(decision: Decision) -> dict[str, Any]:
    return {"verdict": decision.verdict, "reason": decision.reason, "bounds": decision.bounds}


async def _check_batch(selection: Selection, sandboxed: bool) -> None:
    """A line that can't be read is denied, so that answers stay in step with questions."""
    for lines in _lines_as_they_come():
        questions = [_read_probe(line) for line in lines if line.strip()]
        probes = [question for question in questions if isinstance(question, Probe)]
        decisions = iter(await call(CheckCalls(selection, probes, sandboxed)) if probes else ())
        for question in questions:
            show_json(_answer(next(decisions) if isinstance(question, Probe) else question), one_line=True)


def _lines_as_they_come() -> Iterator[list[bytes]]:
    """All that have arrived, so that a file goes quickly and a program that waits for each answer gets it."""
    reader = LineReader()
    try:
        while chunk := os.read(0, 1 << 16):
            reader.feed(chunk)
            yield list(iter(reader.take, None))
        reader.feed(b"\n")
        yield list(iter(reader.take, None))
    except ProtocolError as error:
        raise Refusal(f"the batch holds {error}.") from None


def _read_probe(line: bytes) -> Probe | Decision:
    try:
        return _decode_probe(line.removeprefix(codecs.BOM_UTF8))
    except (ValueError, RecursionError) as error:
        return Decision("deny", f"Denied by Barry: this line can't be read: {error}.")


@policy.command()
@click.option("--session", metavar="ID", help="Only this session's calls.")
@click.option("--days", type=click.FloatRange(0, min_open=True), help="Only the calls of the last few days.")
@options.selection
@options.as_json
async def replay(session: str | None, days: float | None) -> None:
    """List the recorded calls that would get another verdict under this selection.

    Each is judged in its own workspace, against the files as they are now.

    \b
      barry policy replay --bound workspace-only --days 7
    """
    selection, since = await current_selection(), time.time() - days * 86400 if days else 0
    changes: list[ChangedVerdict] = []
    calls = 0
    cursor: int | None = 0
    while cursor is not None:
        page = await call(Replay(selection, session, since, cursor))
        changes += page.changes
        calls, cursor = calls + page.calls, page.cursor
    if options.given().json:
        show_json(changes)
    else:
        rows = [(it.time, it.session[:8], it.tool, it.subject, it.was, it.verdict, it.bounds) for it in changes]
        show_table(("time", "session", "tool", "call", "was", "would be", "bounds"), rows)
    notice(f"{len(changes)} of {counted(calls, 'recorded call')} would change.")
