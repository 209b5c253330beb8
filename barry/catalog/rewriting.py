"""Rewrites a YAML file, keeping its comments, quotes, order, indentation, encoding and line ends."""

import io
import json
import re
from collections import Counter
from collections.abc import Callable
from difflib import SequenceMatcher
from itertools import pairwise
from typing import Any

import yaml as pyyaml
from ruamel.yaml import YAML
from ruamel.yaml.comments import CommentedMap
from ruamel.yaml.error import YAMLError

from barry.manifests.convert import plain
from barry.manifests.reader import ManifestError, parse

_NO_KEYS = "{}\n"  # since an empty file is refused as damaged
_DOCUMENT_START = re.compile(r"\A(?:(?:[ \t]*(?:#.*)?|%.*)\n)*---[ \t]*(?:#.*)?\n")
_TOP_LEVEL_DASH = re.compile(r"^\w+:[ \t]*(?:#.*)?\n(?:[ \t]*(?:#.*)?\n)*( *)- ", re.MULTILINE)
_TOP_LEVEL_KEY = re.compile(r"^\w+:[ \t]*(?:#.*)?\n(?:[ \t]*(?:#.*)?\n)*( +)\w", re.MULTILINE)


def _yaml(like: str = "") -> YAML:
    dash, key = (len(match[1]) if (match := it.search(like)) else 2 for it in (_TOP_LEVEL_DASH, _TOP_LEVEL_KEY))
    yaml = YAML()
    yaml.preserve_quotes, yaml.width = True, 1 << 20
    yaml.indent(mapping=key, sequence=dash + 2, offset=dash)
    return yaml


def render(document: Any, like: str = "") -> bytes:
    output = io.BytesIO()
    _yaml(like).dump(document, output)
    return output.getvalue()


def rewritten(data: bytes, file: str, change: Callable[[CommentedMap], None]) -> bytes:
    encoding = json.detect_encoding(data)  # YAML and JSON mark their encodings alike
    text = data.decode(encoding)
    unix = text.replace("\r\n", "\n")
    header = match[0] if (match := _DOCUMENT_START.match(unix)) else ""
    body = unix.removeprefix(header)
    document, before = _load(body, file)
    if not document:
        header, body = header + "".join(f"{comment}\n" for comment in _comments(body).elements()), ""
    change(document)
    result = _with_comments_in_place(before, render(document, body).decode()) if document else _NO_KEYS
    # ruamel drops a comment along with the key or entry beside it, so such comments are put back at the end.
    result += "".join(f"{comment}\n" for comment in (_comments(body) - _comments(result)).elements())
    return (header + result).replace("\n", "\r\n" if "\r\n" in text else "\n").encode(encoding)


def _load(text: str, file: str) -> tuple[CommentedMap, str]:
    """Returns the document, and its text if written back unchanged. Refuses a file whose meaning that would alter."""
    try:
        document = _yaml().load(text) or CommentedMap()
        unchanged = render(document, text)
        if (plain(parse(unchanged, file)) or {}) == (plain(parse(text.encode(), file)) or {}):
            return document, unchanged.decode() if document else ""
    except (YAMLError, ValueError, ManifestError):
        pass
    raise ManifestError(file, "Barry can't rewrite this file's YAML safely; make the change in an editor.")


def _with_comments_in_place(before: str, after: str) -> str:
    """Moves new entries above the comments that head the next key, which ruamel ties to the previous entry."""
    old, new = before.splitlines(keepends=True), after.splitlines(keepends=True)
    for action, _, _, start, end in SequenceMatcher(None, old, new).get_opcodes():
        if action == "insert" and new[start].startswith((" ", "-")):
            top = start
            while top and new[top - 1].startswith(("\n", "#")):
                top -= 1
            nested = next((at for at in range(start, end) if not new[at].startswith((" ", "-"))), end)
            new[top:nested] = new[start:nested] + new[top:start]
    return "".join(new)


def _comments(text: str) -> Counter[str]:
    """Finds a file's comments in the gaps between its tokens, which hold nothing else but white space."""
    tokens: list[Any] = list(pyyaml.scan(text, Loader=pyyaml.CSafeLoader))  # the stubs let a token lack its marks
    gaps = (text[before.end_mark.index : after.start_mark.index] for before, after in pairwise(tokens))
    return Counter(comment.rstrip() for gap in gaps for comment in re.findall("#.*", gap))
