"""Whether what a step's work gave, and left behind, counts."""

from contextlib import suppress
from typing import Any

from barry.protocol.actions import LONGEST_OUTPUT, Action, Json
from barry.runs.contracts import as_json, mismatch, parse
from barry.runs.paths import expected_file
from barry.runs.progress import TaskResult
from barry.runs.tasks import CUT
from barry.secrets.masking import Mask
from barry.wording import in_bytes

_LONGEST_AS_JSON = 24 << 20  # so that it fits in a frame, however much of it must be escaped


def as_text(text: str) -> TaskResult:
    """A process's standard output, where no schema asks for more."""
    while len((output := as_json(text.removesuffix("\n"))).encode()) > _LONGEST_AS_JSON:
        text = text[: len(text) // 2] + CUT
    return TaskResult("finished", output)


def printed(schema: Json | None, text: str, mask: Mask) -> TaskResult:
    """Standard output that must be JSON."""
    if text.endswith(CUT):
        return TaskResult("failed", f"its output is over the limit of {in_bytes(LONGEST_OUTPUT)}")
    try:
        return _held_to(schema, parse(text), mask)
    except ValueError as error:
        return TaskResult("failed", f"it has an `output_schema`, and what it printed is not JSON: {error}")


def reported(schema: Json | None, output: Json, mask: Mask) -> TaskResult:
    """An agent's. Models often send an object as a string of JSON, which counts too."""
    if len(output.encode()) > LONGEST_OUTPUT:
        return TaskResult("failed", f"the output is over the limit of {in_bytes(LONGEST_OUTPUT)}")
    try:
        value = parse(output)
    except ValueError as error:
        return TaskResult("failed", f"the output is not JSON: {error}")
    if isinstance(value, str) and mismatch(schema, value):
        with suppress(ValueError):
            value = parse(value)
    return _held_to(schema, value, mask)


def files_checked(action: Action, workspace: str) -> TaskResult | None:
    """How `validate` ends, or None if its command must still be run."""
    assert action.validate
    for written in action.validate.files:
        if not expected_file(written, action.folder, workspace).exists():
            return TaskResult("failed", f"`{written}` does not exist")
    return None if action.validate.command else TaskResult("finished")


def _held_to(schema: Json | None, value: Any, mask: Mask) -> TaskResult:
    """Masked once it is decoded, since JSON can spell a secret in many ways."""
    if wrong := mismatch(schema, value):
        return TaskResult("failed", mask.text(f"the output doesn't fit the action's schema, {wrong}"))
    return TaskResult("finished", as_json(mask.value(value)))
