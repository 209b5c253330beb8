"""Keeps the owner's answers to `barry trust`, and tells whether they cover a repository as it is now."""

from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path

from barry.catalog.library import Library
from barry.catalog.owner import audit_changes, repository_of
from barry.catalog.registry import TrustAnswers
from barry.harnesses.repository_parts import repository_parts
from barry.protocol.identities import ChangeTrust
from barry.protocol.messages import Refusal
from barry.protocol.policy import Bound, Trust
from barry.protocol.resolver import Selection

_MOST_DIGESTS = 1000
_PROMPT_HOOK = b"PermissionRequest"


def trust_in(library: Library, selection: Selection, bounds: Iterable[Bound]) -> Trust:
    if forbidding := tuple(bound.name for bound in bounds if bound.trust == "never"):
        return Trust("forbidden", forbidding)
    workspace, answers = selection.workspace, library.registry.trust
    if not (answers and (given := answers.get(repository_of(workspace)))):
        return Trust()
    try:
        parts = repository_parts(workspace, selection.user_home)
    except Refusal:  # `barry trust` gives the cause
        return Trust("declined")
    new = [part for part in parts if part.digest and part.digest not in given.trusted]
    if given.is_trusted and not new:
        return Trust(
            "trusted", answers_prompts=any(_has_prompt_hook(Path(workspace, it.path)) for it in parts if it.digest)
        )
    if all(part.digest in given.declined for part in new):
        return Trust("declined")
    return Trust("changed", tuple(part.path for part in new)) if given.is_trusted else Trust()


def change_trust(library: Library, request: ChangeTrust) -> str:
    repository, registry = repository_of(request.workspace), library.registry
    answers = registry.trust.get(repository, TrustAnswers())
    if request.answer == "remove":
        if not answers.is_trusted:
            raise Refusal(f"{repository} is not trusted.")
        answers = TrustAnswers(declined=_joined(answers.declined, answers.trusted))
    elif request.answer == "trust":
        answers = TrustAnswers(True, _joined(answers.trusted, request.digests), answers.declined)
    else:
        answers.declined = _joined(answers.declined, request.digests)
    if request.answer != "decline":
        subject, deed = ("--remove ", "took back trust in") if request.answer == "remove" else ("", "trusted")
        audit_changes(library.home, request.workspace, "barry trust", {subject + repository: f"The owner {deed} it."})
    registry.trust[repository] = answers
    registry.save(library.home)
    return repository


def _joined(earlier: list[str], later: list[str]) -> list[str]:
    return [*(digest for digest in earlier if digest not in later), *later][-_MOST_DIGESTS:]


def _has_prompt_hook(path: Path) -> bool:
    """A plugin that the settings switch on may bring such a hook too."""
    with suppress(OSError):
        files = filter(Path.is_file, (path, *path.rglob("*.md"), *path.rglob("*.json")))
        return any(word in file.read_bytes() for file in files for word in (_PROMPT_HOOK, b"enabledPlugins"))
    return True
