"""What each edit does to an `identity.yaml`. `rewriting` keeps the rest of the file as its author left it."""

from collections.abc import Container, MutableMapping
from pathlib import Path
from typing import Any, NamedTuple

from ruamel.yaml.comments import CommentedMap, CommentedSeq

from barry.catalog.rewriting import rewritten
from barry.manifests import legacy
from barry.manifests.harnesses import harness_id
from barry.manifests.identity import IdentityFile
from barry.protocol.identities import (
    AddEntry,
    AssignVault,
    DeclareSecrets,
    Edit,
    Modernise,
    RemoveEntry,
    SetAdapter,
    SetKeys,
)
from barry.protocol.messages import Refusal


class Original(NamedTuple):
    """The identity as it is before the edit."""

    path: Path
    file: IdentityFile
    name: str
    harness: str | None
    """The identity's default harness, which may be inherited."""
    installed_bags: Container[str]


def apply_edit(data: bytes, original: Original, edit: Edit) -> bytes:
    return rewritten(data, str(original.path), lambda document: _apply(document, original, edit))


def _apply(document: CommentedMap, original: Original, edit: Edit) -> None:
    match edit:
        case AddEntry("bags", bag) if "/" in bag:
            parent, _, extension = bag.partition("/")
            _add(_list(_settings_of(_list(document, "bags"), parent), "extensions"), extension)
        case AddEntry(key, entry):
            _add(_list(document, key), entry)
        case RemoveEntry("bags", bag) if "/" in bag:
            parent, _, extension = bag.partition("/")
            _remove(_settings_of(_list(document, "bags"), parent), "extensions", extension)
        case RemoveEntry(key, entry):
            _remove(document, key, entry)
        case SetKeys(key, values):
            _mapping(document, key).update(values)
        case SetAdapter(harness, settings):
            _set_adapter(document, harness_id(harness), settings, original.harness)
        case AssignVault(vault):
            document["vault"] = vault
        case DeclareSecrets(names, bags_only):
            for secret in names:
                _mapping(document, "secrets")[secret] = {"in": ".env"} | ({"bags_only": True} if bags_only else {})
        case Modernise():
            _modernise(document, original)


def _list(document: MutableMapping[str, Any], key: str) -> CommentedSeq:
    if document.get(key) is None:
        document[key] = CommentedSeq()
    entries: CommentedSeq = document[key]
    return entries


def _mapping(document: MutableMapping[str, Any], key: str) -> CommentedMap:
    if document.get(key) is None:
        document[key] = CommentedMap()
    mapping: CommentedMap = document[key]
    return mapping


def _position(entries: CommentedSeq, name: str) -> int | None:
    names = list(map(_name_of, entries))
    return names.index(name) if name in names else None


def _name_of(entry: Any) -> str:
    return str(next(iter(entry), "") if isinstance(entry, dict) else entry)


def _settings_of(entries: CommentedSeq, name: str) -> CommentedMap:
    """The settings of a list's entry. A bare name is first turned into `name: {}`."""
    _add(entries, name)
    position = _position(entries, name)
    if not isinstance(entries[position], dict):
        entries[position] = CommentedMap({name: None})
    return _mapping(entries[position], name)


def _add(entries: CommentedSeq, name: str) -> None:
    position = _position(entries, name)
    if position is None:
        entries.append(name)
    elif isinstance(entry := entries[position], dict) and (entry.get(name) or {}).get("optional"):
        entry[name]["optional"] = False


def _remove(document: MutableMapping[str, Any], key: str, name: str) -> None:
    entries = _list(document, key)
    if (position := _position(entries, name)) is None:
        raise Refusal(
            f"`{name}` is not under `{key}` in this identity's own file; if it is inherited, edit the parent."
        )
    if isinstance(entry := entries[position], dict) and (entry.get(name) or {}).get("description"):
        entry[name]["optional"] = True  # the user's definition stays, switched off
        return
    del entries[position]
    if not entries:
        del document[key]


def _set_adapter(document: CommentedMap, harness: str, settings: dict[str, Any], default: str | None) -> None:
    adapters = _mapping(document, "adapters")
    key = next((written for written in adapters if harness_id(written) == harness), harness)
    for other in [written for written in adapters if written != key]:
        if settings.get("default"):
            (adapters[other] or {}).pop("default", None)
        elif key not in adapters and harness_id(other) == default:
            _mapping(adapters, other)["default"] = True  # it may have been the default only as the sole adapter
    _mapping(adapters, key).update(settings)


def _modernise(document: CommentedMap, original: Original) -> None:
    file = original.file
    for harness, adapter in legacy.adapters_of(file, original.harness).items():
        settings = {key: str(it) if isinstance(it, str) else it for key, it in legacy.settings_of(adapter).items()}
        _set_adapter(document, harness, settings, original.harness)
    bound_name = legacy.inline_bound_name(original.name)
    for key in ("bound", "scope"):
        if rules := document.get(key):
            rules.insert(0, "description", legacy.INLINE_DESCRIPTION)
            if key == "scope" and file.bound:
                rules.insert(1, "optional", True)  # beside `bound`, `scope` was not in force
            while _position(_list(document, "bounds"), bound_name) is not None:
                bound_name += "-old"
            document["bounds"].append(CommentedMap({bound_name: rules}))
    _move_blocks(document, original.installed_bags)
    for key in legacy.RETIRED:
        if key != "blocks" or not document.get(key):
            document.pop(key, None)


def _move_blocks(document: CommentedMap, installed: Container[str]) -> None:
    """Moves `blocks` to `bags`. A bag that isn't installed stays, since packing it would break the identity."""
    blocks = document.get("blocks")
    for entry in list(blocks) if isinstance(blocks, list) else ():
        if _name_of(entry) in installed:
            document["blocks"].remove(entry)
            if _position(_list(document, "bags"), _name_of(entry)) is None:
                document["bags"].append(entry)
