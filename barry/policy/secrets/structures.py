"""Finds the values in JSON, and in the lists and tables that YAML and TOML write on one line."""

import re
from collections.abc import Iterator
from typing import NamedTuple

from barry.policy.secrets.names import has_secret_name

_PIECE = re.compile(
    r"""(?:"(?P<double>(?>(?:[^"\\]|\\.)*))"|'(?P<single>[^']*+)'|(?P<word>[\w.-]++)(?=\s*+(?:=(?![=,\]}])|:(?!//)))"""
    r"|(?P<bare>[^\s\ufeff,\[\]{}]++))(?P<is_key>\s*+[:=])?|(?P<opens>[\[{])|[\]}]",
    re.DOTALL,
)
_NUMBER = re.compile(r"-?[\d.]+")


class Item(NamedTuple):
    start: int
    value: str
    key: str
    """Its own, or that of its list."""
    name: str
    """What to judge it by."""


def items_in(text: str, name: str = "") -> Iterator[Item]:
    """`name` is the whole text's. Inside something with a secret's name, any key that isn't a setting's is one too."""
    around, key, flag = [(name, has_secret_name(name))], None, None
    for piece in _PIECE.finditer(text):
        outer, is_secret = around[-1]
        group = next((it for it in ("double", "single", "word", "bare") if piece[it] is not None), None)
        if piece["opens"]:
            around.append((key or outer, is_secret or has_secret_name(key or "")))
        elif not group:
            del around[max(len(around) - 1, 1) :]
        elif piece["is_key"]:
            key = piece[group]
            if is_secret:  # a table may go from each token to its owner
                yield Item(piece.start(group), key, outer, "")
            continue
        else:
            own = key or flag or outer
            inherits = is_secret and not _NUMBER.fullmatch(piece["bare"] or "")
            yield Item(piece.start(group), piece[group], own, f"token_{own}" if inherits else own)
            flag = flag_in(piece[group])
        key = None


def flag_in(word: str) -> str | None:
    """In a list of arguments, an option such as `--token` names the word after it."""
    return word if re.fullmatch(r"--?[A-Za-z][\w-]*", word) else None


def unescaped(text: str) -> tuple[str, list[int]]:
    """JSON that was written between double quotes, and where in `text` each of its characters starts."""
    characters = list(re.finditer(r'\\["\\]|.', text, re.DOTALL))
    return "".join(it[0][-1] for it in characters), [*(it.start() for it in characters), len(text)]
