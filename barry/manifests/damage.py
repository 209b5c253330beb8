"""Recognises a manifest that lost its text. An empty or cut-off file is valid YAML, and would only have fewer rules."""

from barry.manifests.reader import RESTORE, ManifestError, Node

_KEYS_THAT_RESTRICT = frozenset(("bounds", "bound", "enforce", "hooks", "files", "shell", "network"))


def check_complete(data: bytes, document: Node, file: str, *, if_meant: str) -> None:
    """Refuses an empty or cut-off manifest, which is valid YAML and would only have fewer rules."""
    if document.value is None:
        raise ManifestError(file, f"the file is empty, or holds only comments. {RESTORE}, or {if_meant}.")
    last_key, last = "", document
    while isinstance(last.value, dict | list) and last.value:
        last_key, last = [*last.value.items()][-1] if isinstance(last.value, dict) else ("", last.value[-1])
    ends_at_key = last.value is None and data.rstrip().endswith(f"{last_key}:".encode())
    if ends_at_key and (last_key in _KEYS_THAT_RESTRICT or not data.endswith(b"\n")):
        problem = f"the file ends at `{last_key}:`, as if it was cut off. {RESTORE}, or remove that line."
        raise ManifestError(file, problem)
