"""Changes to an `identity.yaml` that keep its comments, quotes, order and line ends."""

import io
import json
import re
from collections import Counter
from collections.abc import MutableMapping
from itertools import pairwise
from typing import Any

import yaml as pyyaml
from ruamel.yaml import YAML
from ruamel.yaml.comments import CommentedMap, CommentedSeq

from barry.harnesses.names import harness_id
from barry.manifests import legacy
from barry.manifests.identity import IdentityFile
from protocol.identities import AddEntry, Edit, Modernise, RemoveEntry, SetAdapter, SetKeys
from protocol.messages import Refusal

Document = CommentedMap


def _yaml() -> YAML:
    yaml = YAML()
    yaml.preserve_quotes, yaml.width = True, 1 << 20
    yaml.indent(mapping=2, sequence=4, offset=2)
    return yaml


def render(document: Any) -> bytes:
    output = io.BytesIO()
    _yaml().dump(document, output)
    return output.getvalue()


def edited(data: bytes, file: IdentityFile, name: str, edit: Edit) -> bytes:
    """`file` is `data` as Barry reads it, and `name` is its identity's."""
    text = data.decode(json.detect_encoding(data))  # YAML and JSON mark their encodings alike
    unix = text.replace("\r\n", "\n")
    document = _yaml().load(unix) or Document()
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
            _set_adapter(document, harness_id(harness), settings)
        case Modernise():
            _modernise(document, file, name)
    result = render(document).decode() if document else ""
    # A comment goes with the key or entry that it sits beside. When that is removed, it moves to the end.
    result += "".join(f"{comment}\n" for comment in (_comments(unix) - _comments(result)).elements())
    return result.replace("\n", "\r\n" if "\r\n" in text else "\n").encode()


def _comments(text: str) -> Counter[str]:
    """All that lies between a file's tokens is white space or a comment."""
    tokens = list(pyyaml.scan(text))
    gaps = (text[before.end_mark.index : after.start_mark.index] for before, after in pairwise(tokens))
    return Counter(comment.rstrip() for gap in gaps for comment in re.findall("#.*", gap))


def _list(document: MutableMapping[str, Any], key: str) -> CommentedSeq:
    if document.get(key) is None:
        document[key] = CommentedSeq()
    entries: CommentedSeq = document[key]
    return entries


def _mapping(document: MutableMapping[str, Any], key: str) -> Document:
    if document.get(key) is None:
        document[key] = Document()
    mapping: Document = document[key]
    return mapping


def _position(entries: CommentedSeq, name: str) -> int | None:
    names = [str(next(iter(entry)) if isinstance(entry, dict) else entry) for entry in entries]
    return names.index(name) if name in names else None


def _settings_of(entries: CommentedSeq, name: str) -> Document:
    """An entry's settings, which turns a bare name into `name: {...}`."""
    _add(entries, name)
    position = _position(entries, name)
    if not isinstance(entries[position], dict):
        entries[position] = Document({name: None})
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


def _set_adapter(document: Document, harness: str, settings: dict[str, Any]) -> None:
    adapters = _mapping(document, "adapters")
    key = next((written for written in adapters if harness_id(written) == harness), harness)
    others = [_mapping(adapters, other) for other in adapters if other != key]
    if settings.get("default"):
        for other in others:
            other.pop("default", None)
    elif len(others) == 1 and key not in adapters:
        others[0]["default"] = True  # it was the default by being alone
    _mapping(adapters, key).update(settings)


def _modernise(document: Document, file: IdentityFile, name: str) -> None:
    for harness, adapter in legacy.adapters_of(file).items():
        _set_adapter(document, harness, {key: _bare(value) for key, value in legacy.settings_of(adapter).items()})
    bound_name = legacy.inline_bound_name(name)
    for key in ("bound", "scope"):
        if rules := document.get(key):
            rules.insert(0, "description", legacy.INLINE_DESCRIPTION)
            if key == "scope" and file.bound:
                rules.insert(1, "optional", True)  # it wasn't in force, and nothing is thrown away
            while _position(_list(document, "bounds"), bound_name) is not None:
                bound_name += "-old"
            document["bounds"].append(Document({bound_name: rules}))
    for entry in document.get("blocks") or ():
        if entry not in _list(document, "bags"):
            document["bags"].append(entry)
    for key in legacy.RETIRED:
        document.pop(key, None)


def _bare(value: Any) -> Any:
    return str(value) if isinstance(value, str) else value
