"""Warnings about bounds that are valid, yet restrict less than they appear to."""

import functools
from collections.abc import Collection, Iterable, Iterator
from difflib import get_close_matches

from barry.harnesses.registry import all_adapters
from barry.policy.globs import has_wildcards
from barry.protocol.policy import Bound, Field, Tool

_ALLOW_LISTS: tuple[Field, ...] = ("files.writable", "shell.allow", "network.allow")
_EXCEPTIONS = {"files.except", "files.exceptPublic", "shell.except"}
_TOOL_LISTS: tuple[Field, ...] = ("deniedTools", "askTools")
_RULES_EXAMINED = 200  # finding near misses is slow, and a longer list is generated, so it has no typing mistakes


def warnings_about(bounds: Iterable[Bound], namespaces: Collection[str]) -> list[str]:
    return [warning for bound in bounds for warning in _warnings(bound, namespaces)]


def _warnings(bound: Bound, namespaces: Collection[str]) -> Iterator[str]:
    restricting = {field for field, rules in bound.rules.items() if rules or field in _ALLOW_LISTS} - _EXCEPTIONS
    if not restricting and bound.sandbox != "required" and bound.trust != "never":
        yield f"{bound.origin}: the bound `{bound.name}` restricts nothing; give it a rule, or remove it."
    elif (exceptions := bound.rules.get("files.except")) and restricting.isdisjoint(("files.deny", "files.denyWrite")):
        yield f"{exceptions[0].origin}: `files.except` lifts only its own bound's `deny` and `denyWrite`; add one."
    if restricting and (lifted := bound.rules.get("shell.except")) and not restricting & {"shell.deny", "shell.ask"}:
        yield f"{lifted[0].origin}: `shell.except` lifts only its own bound's `deny` and `ask`; add one."
    for field in _TOOL_LISTS:
        for rule in bound.rules.get(field, ())[:_RULES_EXAMINED]:
            if suggestion := _suggested_tool(rule.text, namespaces):
                yield f"{rule.origin}: `{rule.text}` in `{field}` may match no tool. Did you mean `{suggestion}`?"


def _suggested_tool(text: str, namespaces: Collection[str]) -> str | None:
    """The tool that a rule may have meant. Only namespaces and native tools are known before a bag has run."""
    namespace, _, name = text.rpartition(":")
    if namespace:
        near = [] if has_wildcards(namespace) else get_close_matches(namespace, namespaces, n=1, cutoff=0.75)
        return f"{near[0]}:{name}" if near and near[0] != namespace else None
    if has_wildcards(name) or name in _native_tools() or name.lower() in _kinds():
        return None
    if name in namespaces:
        return f"{name}:*"
    near = get_close_matches(name, _native_tools(), n=1, cutoff=0.75) if name[0].isupper() else []
    return near[0] if near else None


@functools.cache
def _native_tools() -> dict[str, Tool]:
    return {name: tool for adapter in all_adapters() for name, tool in adapter.tools.items()}


@functools.cache
def _kinds() -> set[str]:
    return {kind.lower() for tool in _native_tools().values() for kind in tool.kinds}
