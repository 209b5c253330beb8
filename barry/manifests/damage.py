"""Recognises a manifest that lost its text. An empty or cut-off file is valid YAML, and would only have fewer rules."""

from barry.manifests.reader import RESTORE, ManifestError, Node

_HEADINGS_OF_LIMITS = frozenset(("bounds", "bound", "enforce", "hooks", "files", "shell", "network"))


def check_complete(data: bytes, document: Node, file: str, *, if_meant: str) -> None:
    """`if_meant` says what to do if the user emptied the file on purpose."""
    if document.value is None:
        raise ManifestError(file, f"the file is empty, or holds only comments. {RESTORE}, or {if_meant}.")
    heading, last = "", document
    while isinstance(last.value, dict | list) and last.value:
        heading, last = [*last.value.items()][-1] if isinstance(last.value, dict) else ("", last.value[-1])
    ends_at_heading = last.value is None and data.rstrip().endswith(f"{heading}:".encode())
    if ends_at_heading and (heading in _HEADINGS_OF_LIMITS or not data.endswith(b"\n")):
        problem = f"the file ends at `{heading}:`, as if it was cut off. {RESTORE}, or remove that line."
        raise ManifestError(file, problem)
