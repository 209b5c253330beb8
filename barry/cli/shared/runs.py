"""Shows a run of an action. The run itself is in the daemon, and continues if this command is killed."""

import json
import re
import sys
from collections.abc import Awaitable, Callable
from contextlib import suppress
from typing import Any

import msgspec

from barry.cli.shared import options
from barry.cli.shared.context import call_directly, call_retrying
from barry.cli.shared.output import FAILED, echo, notice, show_json
from barry.protocol.actions import LONGEST_INPUTS
from barry.protocol.audit import timestamp
from barry.protocol.messages import Refusal
from barry.protocol.runs import UNFINISHED, CancelRun, Line, ReadLog, Run
from barry.wording import printable


def decode_inputs(inputs: bytes, limit: int = LONGEST_INPUTS) -> str:
    """Decodes a run's inputs. Overlong inputs may end inside a character, and the daemon refuses them anyway."""
    try:
        return inputs.decode(errors="strict" if len(inputs) <= limit else "replace")
    except UnicodeDecodeError:
        raise Refusal("the inputs are not UTF-8 text.") from None


def run_json(run: Run) -> dict[str, Any]:
    return msgspec.structs.asdict(run) | {"output": json.loads(run.output or "null")}


def show_started(run: Run) -> int:
    if options.current().json:
        show_json(run_json(run))
    else:
        echo(run.id)
        notice(f"Started `{run.action}`. `barry action logs {run.id[:8]} --follow` shows it.")
    return 0


async def watch(id: str, review: Callable[[Run], Awaitable[dict[str, Any]]] | None = None) -> int:
    """Shows a run until it ends: its result on stdout, and all else on stderr. Ctrl-C cancels the run.

    `review` may show more at the end, and returns further fields for `--json`.
    """
    as_json, has_printed, has_named_worktree, cursor = options.current().json, False, False, 0
    try:
        while (page := await call_retrying(ReadLog(id, cursor, wait=True))).lines or page.run.status in UNFINISHED:
            cursor = page.cursor
            for line in page.lines:
                is_result = line.source == "stdout" and not as_json
                has_printed |= is_result
                has_named_worktree |= line.source == "barry" and str(page.run.worktree) in line.text
                _print(_progress_text(line), to_stdout=is_result)
    except KeyboardInterrupt:
        notice("Cancelling the run.")
        with suppress(Refusal):
            await call_directly(CancelRun(id))
        raise
    run = page.run
    if not as_json and not has_printed and (output := run_json(run)["output"]) not in (None, ""):
        _print(f"{output if isinstance(output, str) else json.dumps(output, indent=2, ensure_ascii=False)}\n")
    if run.worktree and not has_named_worktree:
        notice(f"Its worktree is kept, in {run.worktree}.")
    more = await review(run) if review else {}
    if as_json:
        show_json(run_json(run) | more)
    return 0 if run.status == "succeeded" else FAILED


def show_line(line: Line) -> None:
    for text in line.text.splitlines():
        echo(f"{timestamp(line.time)}  {line.source:<7}  {text}")


def _progress_text(line: Line) -> str:
    if line.source in ("barry", "warning"):
        return f"{line.source}: {line.text}\n"
    return f"{line.text}\n" if line.source == "agent" else line.text


def _print(text: str, *, to_stdout: bool = True) -> None:
    """Escapes control characters, except in a result that goes to a pipe."""
    stream = sys.stdout if to_stdout else sys.stderr
    is_data = to_stdout and not stream.isatty()
    print(text if is_data else printable(re.sub(r"\r\n?", "\n", text)), end="", file=stream, flush=True)
