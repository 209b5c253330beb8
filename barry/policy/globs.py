"""Globs as regular expressions, matched many at a time and in linear time."""

import re
import string
import unicodedata
from collections.abc import Iterable, Iterator, Sequence
from fnmatch import fnmatchcase

import re2

from barry.protocol.policy import NameFilter, Rule

_TOKEN = re.compile(r"[^\\*?\[{]+|\\.|\*+|\[[!^]?\]?(?:\[:\w+:\]|[^\]/])*\]|\{[^{}/,]*,[^{}/]*\}|.", re.DOTALL)
_NAME = re.compile(r"[^/]{1,1024}")  # no file's is longer
_CLASS_ITEM = re.compile(r"\[:\w+:\]|\\?.", re.DOTALL)
_CLASS_OR_REST = re.compile(r"\[!?+\]?+[^\]]*+\]|(?P<rest>\[.*)", re.DOTALL)
_QUOTED = {ord(mark): f"\\{mark}" for mark in f" {string.punctuation}" if mark != "_"}
_PER_SET = 20_000
LONGEST_FNMATCH = 1024


def has_wildcards(glob: str) -> bool:
    return any(mark in glob for mark in "*?[{\\")


def composed(text: str) -> str:
    """In Unicode's NFC. That takes quadratic time on a run of accents, and no other thread runs meanwhile."""
    return text if text.isascii() else _NAME.sub(lambda name: unicodedata.normalize("NFC", name[0]), text)


def literal(text: str) -> str:
    return composed(text).translate(_QUOTED)


def name_regex(glob: str) -> str:
    """The regex for a glob on one name: `*`, `?`, `[a-z]`, `{a,b}`, and a backslash to quote."""
    return "".join(map(_token_regex, _tokens(composed(glob))))


def _tokens(glob: str) -> Iterator[str]:
    """A `[` that is never closed is taken as it is, or each would search all the rest."""
    at, last_closer = 0, glob.rfind("]")
    while match := _TOKEN.match(glob, at, at + 1 if at > last_closer and glob.startswith("[", at) else len(glob)):
        yield match[0]
        at = match.end()


def _token_regex(token: str) -> str:
    if token[0] == "*":
        return "[^/]*"
    if token == "?":
        return "[^/]"
    if token[0] == "\\":
        return literal(token[-1])
    if len(token) == 1 or token[0] not in "[{":
        return literal(token)
    if token[0] == "{":
        return f"(?:{'|'.join(map(name_regex, token[1:-1].split(',')))})"
    negated = token[1] in "!^"
    items = _CLASS_ITEM.findall(token[1 + negated : -1])
    body = "".join(item if item == "-" or item.startswith("[:") else literal(item[-1]) for item in items)
    # Ignoring case must only ever widen a match, and would narrow a negated class.
    return f"(?-i:[^/{body}])" if negated else f"[{body}]"


def fits(name: str, glob: str) -> bool:
    """`fnmatchcase`, which would search all the rest for the end of each `[` that has none."""
    if "[" in glob:
        glob = _CLASS_OR_REST.sub(lambda it: it["rest"].replace("[", "[[]") if it["rest"] else it[0], glob)
    return fnmatchcase(name, glob)


def fits_any(name: str, globs: Iterable[str], *, if_too_long: bool) -> bool:
    """For a command's own globs, such as `--include`. The caller says which answer errs towards a denial."""
    return any(if_too_long if len(glob) > LONGEST_FNMATCH else fits(name, glob) for glob in globs)


def selects(name: str, names: NameFilter) -> bool:
    if names.only and not fits_any(name, names.only, if_too_long=True):
        return False
    return not fits_any(name, names.skip, if_too_long=False)


def enters(name: str, names: NameFilter) -> bool:
    return not fits_any(name, names.skip_folders, if_too_long=False)


def options(*, ignore_case: bool = False) -> re2.Options:
    chosen = re2.Options()
    chosen.dot_nl, chosen.log_errors, chosen.never_capture = True, False, True
    chosen.case_sensitive = not ignore_case
    chosen.max_mem = 256 << 20  # a ceiling: memory is taken as needed
    return chosen


def subject(text: str) -> bytes:
    """Text as the engine wants it. Bytes that aren't UTF-8 must still match a wildcard."""
    return composed(text).encode(errors="replace")


def check_regex(regex: str) -> None:
    try:
        re2.compile(regex, options())
    except re2.error:
        raise ValueError("its `[...]` is not a valid set of characters") from None


class RegexSet:
    """Finds which of many regexes occur in a text, in one pass."""

    def __init__(self, regexes: Sequence[str], *, ignore_case: bool = False) -> None:
        self._sets = []
        for offset in range(0, len(regexes), _PER_SET):
            compiled = re2.Set.SearchSet(options(ignore_case=ignore_case))
            # RE2 reports running out of memory as "no match". A pattern that always matches tells them apart.
            for regex in ("^", *regexes[offset : offset + _PER_SET]):
                compiled.Add(regex)
            compiled.Compile()
            self._sets.append((offset - 1, compiled))

    def search(self, text: bytes) -> list[int]:
        found: list[int] = []
        for offset, compiled in self._sets:
            hits = compiled.Match(text)
            if not hits:
                raise MemoryError("the patterns are too intricate to evaluate")
            if len(hits) > 1:
                found += sorted(offset + hit for hit in hits if hit)
        return found


class NameRules:
    """A list of globs on whole names, such as those of tools or variables."""

    def __init__(self, rules: Sequence[Rule]) -> None:
        self._rules = rules
        self._set = RegexSet([f"^{name_regex(rule.text.replace('/', '?'))}$" for rule in rules])

    def matching(self, name: str) -> Rule | None:
        hits = self._set.search(subject(name.replace("/", "_")))
        return self._rules[hits[0]] if hits else None
