"""The instruction files that pi would load, less any that could carry a denied file to the model."""

from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from barry.policy.decide import Compiled, decide_patiently
from protocol.policy import Call, FileUse

_NAMES = ("AGENTS.override.md", "AGENTS.md", "AGENTS.MD", "CLAUDE.md", "CLAUDE.MD")
_MOST_CHARACTERS = 256 << 10


def context_files(compiled: Compiled, own_folder: Path) -> Iterator[dict[str, str]]:
    """In pi's own shape and order: the first of the names in each folder, from the user's down to the workspace."""
    workspace = Path(compiled.policy.workspace)
    for folder in dict.fromkeys((own_folder, *reversed(workspace.parents), workspace)):
        with suppress(OSError):
            path = next((folder / name for name in _NAMES if (folder / name).is_file()), None)
            # Barry reads it from outside the sandbox, so a repository's link may not lead out of the repository.
            if not path or not (folder == own_folder or path.resolve().is_relative_to(folder.resolve())):
                continue
            if decide_patiently(compiled, Call(files=(FileUse(str(path), "read"),))).verdict == "allow":
                with path.open(encoding="utf-8-sig", errors="replace") as file:
                    yield {"path": str(path), "content": file.read(_MOST_CHARACTERS)}
