"""Globs as regular expressions, matched many at a time and in linear time."""

import re
import string
import unicodedata
from collections.abc import Iterable, Iterator, Sequence
from fnmatch import fnmatchcase
from functools import lru_cache

import re2

from barry.protocol.policy import NameFilter, Rule

_TOKEN = re.compile(r"[^\\*?\[{]+|\\.|\*+|\[[!^]?\]?(?:\[:\w+:\]|[^\]/])*\]|\{[^{}/,]*,[^{}/]*\}|.", re.DOTALL)
_NAME = re.compile(r"[^/]{1,1024}")  # no file's name is longer
_CLASS_ITEM = re.compile(r"\[:\w+:\]|\\?.", re.DOTALL)
_CLASS_OR_REST = re.compile(r"\[!?+\]?+[^\]]*+\]|(?P<rest>\[.*)", re.DOTALL)
_ESCAPES = {ord(char): f"\\{char}" for char in f" {string.punctuation}" if char != "_"}
_MAX_REGEXES_PER_SET = 20_000
_LARGEST_SHARED_SET = 16 << 10  # characters
LONGEST_FNMATCH = 1024


def has_wildcards(glob: str) -> bool:
    return any(char in glob for char in "*?[{\\")


def to_nfc(text: str) -> str:
    """Normalises to NFC, a name at a time: a long run of accents would take quadratic time, and block all threads."""
    return text if text.isascii() else _NAME.sub(lambda name: unicodedata.normalize("NFC", name[0]), text)


def literal_regex(text: str) -> str:
    return to_nfc(text).translate(_ESCAPES)


@lru_cache(maxsize=2048)
def name_regex(glob: str) -> str:
    """The regex for a glob on one name: `*`, `?`, `[a-z]`, `{a,b}`, and a backslash to quote."""
    return "".join(map(_token_regex, _tokens(to_nfc(glob))))


def _tokens(glob: str) -> Iterator[str]:
    """A `[` after the last `]` is plain text. Searching for the end of each would take quadratic time."""
    pos, last_closer = 0, glob.rfind("]")
    while match := _TOKEN.match(glob, pos, pos + 1 if pos > last_closer and glob.startswith("[", pos) else len(glob)):
        yield match[0]
        pos = match.end()


def _token_regex(token: str) -> str:
    if token[0] == "*":
        return "[^/]*"
    if token == "?":
        return "[^/]"
    if token[0] == "\\":
        return literal_regex(token[-1])
    if len(token) == 1 or token[0] not in "[{":
        return literal_regex(token)
    if token[0] == "{":
        return f"(?:{'|'.join(map(name_regex, token[1:-1].split(',')))})"
    negated = token[1] in "!^"
    items = _CLASS_ITEM.findall(token[1 + negated : -1])
    body = "".join(item if item == "-" or item.startswith("[:") else literal_regex(item[-1]) for item in items)
    # Ignoring case must only ever widen a match, and would narrow a negated class.
    return f"(?-i:[^/{body}])" if negated else f"[{body}]"


def matches_glob(name: str, glob: str) -> bool:
    """`fnmatchcase`, without the quadratic time that it takes on many unclosed `[`."""
    if "[" in glob:
        glob = _CLASS_OR_REST.sub(lambda it: it["rest"].replace("[", "[[]") if it["rest"] else it[0], glob)
    return fnmatchcase(name, glob)


def matches_any_glob(name: str, globs: Iterable[str], *, if_too_long: bool) -> bool:
    """For a command's own globs, such as `--include`. `if_too_long` must be the answer that errs towards a denial."""
    return any(if_too_long if len(glob) > LONGEST_FNMATCH else matches_glob(name, glob) for glob in globs)


def includes_file(name: str, names: NameFilter) -> bool:
    if names.only and not matches_any_glob(name, names.only, if_too_long=True):
        return False
    return not matches_any_glob(name, names.skip, if_too_long=False)


def includes_folder(name: str, names: NameFilter) -> bool:
    return not matches_any_glob(name, names.skip_folders, if_too_long=False)


def re2_options(*, ignore_case: bool = False) -> re2.Options:
    settings = re2.Options()
    settings.dot_nl, settings.log_errors, settings.never_capture = True, False, True
    settings.case_sensitive = not ignore_case
    settings.max_mem = 256 << 20  # a ceiling: memory is taken as needed
    return settings


def to_re2_text(text: str) -> bytes:
    """Text as RE2 takes it. Bytes that aren't UTF-8 must still match a wildcard."""
    return to_nfc(text).encode(errors="replace")


def check_regex(regex: str) -> None:
    try:
        re2.compile(regex, re2_options())
    except re2.error:
        raise ValueError("its `[...]` is not a valid set of characters") from None


class RegexSet:
    """Finds which of many regexes occur in a text, in one pass."""

    def __init__(self, regexes: Sequence[str], *, ignore_case: bool = False) -> None:
        self._sets = []
        for offset in range(0, len(regexes), _MAX_REGEXES_PER_SET):
            compiled = re2.Set.SearchSet(re2_options(ignore_case=ignore_case))
            # RE2 reports running out of memory as "no match". A pattern that always matches tells them apart.
            for regex in ("^", *regexes[offset : offset + _MAX_REGEXES_PER_SET]):
                compiled.Add(regex)
            compiled.Compile()
            self._sets.append((offset - 1, compiled))

    def search(self, text: bytes) -> list[int]:
        indexes: list[int] = []
        for offset, compiled in self._sets:
            hits = compiled.Match(text)
            if not hits:
                raise MemoryError("the patterns are too intricate to evaluate")
            if len(hits) > 1:
                indexes += sorted(offset + hit for hit in hits if hit)
        return indexes


def regex_set(regexes: Sequence[str], *, ignore_case: bool = False) -> RegexSet:
    """A launch, and each enforcement point after it, needs the same few sets. One of any usual size is shared."""
    make = _shared_set if sum(map(len, regexes)) < _LARGEST_SHARED_SET else RegexSet
    return make(tuple(regexes), ignore_case=ignore_case)


_shared_set = lru_cache(maxsize=128)(RegexSet)


class NameRules:
    """A list of globs on whole names, such as those of tools or variables."""

    def __init__(self, rules: Sequence[Rule]) -> None:
        self._rules = rules
        self._set = regex_set([f"^{name_regex(rule.text.replace('/', '?'))}$" for rule in rules])

    def matching(self, name: str) -> Rule | None:
        hits = self._set.search(to_re2_text(name.replace("/", "_")))
        return self._rules[hits[0]] if hits else None
