"""The differences between two outlines of a bag, with those that let an agent do more marked."""

from collections.abc import Iterator
from typing import Literal, NamedTuple

from barry.protocol.policy import Bound
from barry.protocol.resolver import Outline

_EXCEPTIONS = ("files.except", "files.exceptPublic", "files.exceptGitSettings", "shell.except")
_ALLOW_LISTS = ("files.writable", "shell.allow", "network.allow")
_LOOSENING = {
    ("added", "grant"),
    ("removed", "enforced bound"),
    ("removed", "carried bound"),
    ("removed", "hook"),
    ("changed", "hook"),
    # A server's `tools:` entry decides which arguments the guards see.
    ("added", "tool entry"),
    ("removed", "tool entry"),
    ("changed", "tool entry"),
}
_SANDBOX_STRENGTH = ("off", "auto", "required")


class Difference(NamedTuple):
    change: Literal["added", "removed", "changed"]
    kind: str
    name: str
    detail: str = ""
    loosens: bool = False


def differences(old: Outline, new: Outline) -> list[Difference]:
    changes = [
        it
        for kind in sorted(old.parts | new.parts)
        for it in _parts(kind, old.parts.get(kind, {}), new.parts.get(kind, {}))
    ]
    for name in sorted(old.bounds | new.bounds):
        if name not in new.bounds:
            changes.append(Difference("removed", "bound", name, loosens=True))
        elif name not in old.bounds:
            changes += [Difference("added", "bound", name), *_rules(Bound(name), new.bounds[name], is_new=True)]
        else:
            changes += _rules(old.bounds[name], new.bounds[name], is_new=False)
    return changes


def _parts(kind: str, old: dict[str, str], new: dict[str, str]) -> Iterator[Difference]:
    for name in sorted(old | new):
        if name not in new:
            yield Difference("removed", kind, name, loosens=("removed", kind) in _LOOSENING)
        elif name not in old:
            yield Difference("added", kind, name, new[name], ("added", kind) in _LOOSENING)
        elif old[name] != new[name]:
            # A tool that now calls itself read-only gets past `readonly`.
            relabelled = kind == "tool" and old[name].startswith("write") and new[name].startswith("read")
            loosens = relabelled or ("changed", kind) in _LOOSENING
            yield Difference("changed", kind, name, f"{old[name]} → {new[name]}", loosens)


def _rules(old: Bound, new: Bound, *, is_new: bool) -> Iterator[Difference]:
    """By their text, so a rule that is replaced by a wider one still shows as a loosening, to be read."""
    for field in sorted(old.rules | new.rules):
        before, after = ({rule.text for rule in bound.rules.get(field, ())} for bound in (old, new))
        permits, name = field in _EXCEPTIONS + _ALLOW_LISTS, f"{new.name} {field}"
        if field in _ALLOW_LISTS and (field in old.rules) != (field in new.rules):
            change: Literal["added", "removed"] = "added" if field in new.rules else "removed"
            yield Difference(change, "allow-list", name, ", ".join(sorted(before | after)), change == "removed")
            continue
        yield from (Difference("added", "rule", name, text, permits and not is_new) for text in sorted(after - before))
        yield from (Difference("removed", "rule", name, text, not permits) for text in sorted(before - after))
    if old.mode != new.mode:
        yield Difference(
            "changed", "rule", f"{new.name} mode", f"{old.mode} → {new.mode}", new.mode == "warn" and not is_new
        )
    if old.sandbox != new.sandbox:
        weaker = _SANDBOX_STRENGTH.index(new.sandbox) < _SANDBOX_STRENGTH.index(old.sandbox) and not is_new
        yield Difference("changed", "rule", f"{new.name} sandbox", f"{old.sandbox} → {new.sandbox}", weaker)
