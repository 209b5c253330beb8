"""The instruction files that pi would load, less any that could carry a denied file to the model."""

from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from barry.harnesses.instructions import read_if_allowed
from barry.policy.decide import CompiledPolicy

_NAMES = ("AGENTS.override.md", "AGENTS.md", "AGENTS.MD", "CLAUDE.md", "CLAUDE.MD")


def context_files(compiled: CompiledPolicy, own_folder: Path) -> Iterator[dict[str, str]]:
    """In pi's own shape and order: the first of the names in each folder, from the user's down to the workspace."""
    workspace = Path(compiled.policy.workspace)
    for folder in dict.fromkeys((own_folder, *reversed(workspace.parents), workspace)):
        with suppress(OSError):
            path = next((folder / name for name in _NAMES if (folder / name).is_file()), None)
            # Barry reads it from outside the sandbox, so a repository's link may not lead out of the repository.
            if not path or not (folder == own_folder or path.resolve().is_relative_to(folder.resolve())):
                continue
            if (content := read_if_allowed(compiled, path)) is not None:
                yield {"path": str(path), "content": content}
