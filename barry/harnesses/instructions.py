"""What Barry adds to an agent's system prompt."""

import re
from collections.abc import Iterator, Sequence
from pathlib import Path

from barry.policy.decide import CompiledPolicy, decide_with_full_budget, is_listed
from barry.policy.summaries import describe_limits
from barry.policy.tools import BEGIN_ACTION
from barry.protocol.policy import ActionEntry, Call, FileUse, Instruction, Tool

_IMPORT = re.compile(r"(?:^|(?<=\s))@([\w./-]*\w)", re.MULTILINE)
_MAX_FILES = 50
_MAX_INDEXED = 50
_MAX_CHARACTERS = 256 << 10


def standing_guidance(compiled: CompiledPolicy) -> str:
    """The session's limits, the `always` instructions, and an index of the other instructions and of the actions."""
    policy = compiled.policy
    parts = [describe_limits(policy)] if compiled.restricted else []
    parts += [instruction.body for instruction in policy.instructions if instruction.always]
    on_demand = [instruction for instruction in policy.instructions if not instruction.always]
    if on_demand and is_listed(compiled, Tool("get_instructions", "instructions", "read")):
        heading = "Before work that one of these covers, read it with get_instructions:"
        parts.append(_index(heading, on_demand, "search_instructions"))
    if policy.actions and is_listed(compiled, BEGIN_ACTION):
        heading = "When a request is what one of these actions does, start it with begin_action:"
        parts.append(_index(heading, policy.actions, "find_actions"))
    return "\n\n".join(parts)


def _index(heading: str, entries: Sequence[Instruction | ActionEntry], finder: str) -> str:
    lines = [f"- {entry.name}: {' '.join(entry.description.split())}" for entry in entries[:_MAX_INDEXED]]
    return "\n".join([heading, *lines, *[f"- and more, which {finder} finds"] * (len(entries) > _MAX_INDEXED)])


def repository_instructions(compiled: CompiledPolicy, names: Sequence[str]) -> str:
    """The files called `names`, from the top of the disk down to the workspace, with their `@path` imports."""
    workspace = Path(compiled.policy.workspace)
    seen: set[Path] = set()

    def load(path: Path, top: Path) -> Iterator[str]:
        real = path.resolve()
        if real in seen or len(seen) >= _MAX_FILES or not real.is_file() or not real.is_relative_to(top.resolve()):
            return
        seen.add(real)
        if (text := read_if_allowed(compiled, path)) is None:
            return
        yield f"Project instructions, from {path}:\n\n{text}"
        for imported in _IMPORT.findall(text):
            yield from load(path.parent / imported[:255], top)

    folders = [*reversed(workspace.parents), workspace]
    return "\n\n".join(text for folder in folders for name in names for text in load(folder / name, folder))


def read_if_allowed(compiled: CompiledPolicy, path: Path) -> str | None:
    """None if the policy denies the file, which a link or an import could otherwise carry to the model."""
    if decide_with_full_budget(compiled, Call(files=(FileUse(str(path), "read"),))).verdict != "allow":
        return None
    with path.open(encoding="utf-8-sig", errors="replace") as file:
        return file.read(_MAX_CHARACTERS)
