"""What the owner has opened with `barry allow`, for one repository or for all, and how that widens a policy."""

import os
import time
from contextlib import closing, suppress
from pathlib import Path

from msgspec.structs import replace

from barry.catalog.library import Library
from barry.protocol.audit import Record
from barry.protocol.identities import Allowance, ChangeAllowances
from barry.protocol.messages import Refusal
from barry.protocol.policy import Bound, Rule
from barry.stores.spool import SpoolWriter
from barry.system.repositories import main_checkout

_ORIGIN = "barry allow"


def allowances_in(library: Library, workspace: str) -> list[Allowance]:
    if not (allowances := library.registry.allowances):
        return []
    repository = _repository_of(workspace)
    return [allowance for allowance in allowances if allowance.repository in (None, repository)]


def change_allowances(library: Library, request: ChangeAllowances) -> list[Allowance]:
    """Returns those that were named. The audit is written first, so that no change goes unrecorded."""
    repository = None if request.everywhere else _repository_of(request.workspace)
    named = [Allowance("write", folder, repository) for folder in dict.fromkeys(request.write)]
    for allowance in named:
        (_check_is_given if request.remove else _make_folder)(library, allowance)
    with closing(SpoolWriter(library.home.spool, "owner")) as spool:
        for allowance in named:
            spool.append(_record_of(allowance, request))
    kept = [allowance for allowance in library.registry.allowances if allowance not in named]
    library.registry.allowances = kept if request.remove else kept + named
    library.registry.save(library.home)
    return named


def with_allowed_folders(bound: Bound) -> Bound:
    """A bound that lets the whole workspace be written does the same for the allowed folders.

    What it says of the workspace's git folder then goes for theirs. No other rule changes, so every denial holds.
    """
    if not bound.opens_the_workspace:
        return bound
    rules = {**bound.rules, "files.writable": (*bound.rules["files.writable"], Rule("${allowed}", _ORIGIN))}
    for field in ("files.deny", "files.denyWrite", "files.except"):
        if on_git := [rule for rule in rules.get(field, ()) if rule.text.startswith("${git}")]:
            rules[field] += tuple(replace(it, text=it.text.replace("${git}", "${allowed-git}", 1)) for it in on_git)
    return replace(bound, rules=rules)


def _repository_of(workspace: str) -> str:
    return os.path.realpath(main_checkout(Path(workspace)) or workspace)


def _make_folder(library: Library, allowance: Allowance) -> None:
    """A sandbox can open only a folder that exists."""
    if (folder := Path(allowance.value)) == folder.parent:
        raise Refusal("`/` would leave nothing closed. `barry identity bound unset workspace-only` lifts the bound.")
    if folder.is_relative_to(library.home.root.resolve()):
        raise Refusal(f"{folder} is in Barry's home, where no session may write.")
    with suppress(FileExistsError):
        folder.mkdir(parents=True)
    if not folder.is_dir():
        raise Refusal(f"{folder} is not a folder. Name the folder that holds it.")


def _check_is_given(library: Library, allowance: Allowance) -> None:
    if allowance not in library.registry.allowances:
        raise Refusal(f"{allowance.value} is not allowed {allowance.where}. `barry allow` lists what is, and where.")


def _record_of(allowance: Allowance, request: ChangeAllowances) -> Record:
    subject = f"{'--remove ' if request.remove else ''}--{allowance.kind} {allowance.value}"
    reason = f"The owner {'took this back' if request.remove else 'allowed this'} {allowance.where}."
    return Record(time.time(), "", request.workspace, "owner", "barry allow", subject, "allow", reason, [], None)
