"""`find` and `fd`: which files they pick, and what they do with them."""

import re
from collections.abc import Iterator, Sequence
from itertools import pairwise

from msgspec import Struct
from msgspec.structs import replace

from barry.policy.shell.invocation import FindResults, Invocation
from barry.policy.shell.limits import deeper
from barry.policy.shell.unknown import UNKNOWN
from barry.protocol.policy import NameFilter

_EXEC_ACTIONS = ("-exec", "-execdir", "-ok", "-okdir")
_WRITE_ACTIONS = ("-fprint", "-fprint0", "-fprintf", "-fls")
_TAKES_VALUE = re.compile(
    r"-(?:i?(?:l?name|path|regex|wholename)|[acmB](?:min|time|newer)|newer\w{0,2}|x?type|(?:max|min)depth|perm"
    r"|size|user|group|[ug]id|inum|links|samefile|fstype|used|printf|regextype|context|files0-from|D)"
)
_UNFOLLOWED_TEST = re.compile(
    r"-(?:i?(?:lname|regex)|[acmB](?:min|time|newer)|newer\w{0,2}|xtype|maxdepth|perm|size|(?:no)?(?:user|group)"
    r"|[ug]id|inum|links|samefile|fstype|used|empty|executable)"
)
_GLOBAL_OPTION = re.compile(r"-[HLPEXdsx]+|-O[0-9]|--")
_FOLDER_IN_PATH = re.compile(r"(?:\*/|\./)([^/*]+)(?:/\*|\*)?")
_FD_PLACEHOLDER = re.compile(r"\{(?:/|//|\.|/\.)?\}")


class _Selection(Struct, frozen=True):
    """What is known of the files that get as far as some point of the expression."""

    only: tuple[str, ...] = ()
    skip: tuple[str, ...] = ()
    skip_folders: tuple[str, ...] = ()
    kind: str = ""


class _Expression:
    """Follows an expression from left to right. A test that can't be followed, such as `-mtime`, narrows nothing."""

    def __init__(self, invocation: Invocation, roots: list[str], words: Sequence[str]) -> None:
        self._call = invocation
        self._roots = tuple(invocation.path(root) for root in roots or ["."])
        self._words: Iterator[str] = iter(words)
        self._is_flat = ("-maxdepth", "1") in pairwise(words)
        self._includes_roots = "-mindepth" not in words
        self._prunes = "-delete" not in words and "-depth" not in words
        self._follows = "-L" in invocation.parsed.argv or "-follow" in words
        self._is_guess = any(
            _UNFOLLOWED_TEST.fullmatch(word) and (word, value) != ("-maxdepth", "1") for word, value in pairwise(words)
        )

    def alternatives(self, start: _Selection, depth: int) -> _Selection:
        """Read up to the closing bracket."""
        branches, current, negated = [], start, False
        for word in self._words:
            if word == ")":
                break
            if word in ("-o", "-or", ","):
                branches.append(current)
                current = start
            elif word == "(":
                inner = self.alternatives(replace(current, only=()) if negated else current, deeper(depth))
                current = current if negated else inner
            elif word == "-prune" and self._prunes and current.kind in ("", "d"):
                pruned = tuple(name for name in current.only if name != "*")
                start = replace(start, skip_folders=start.skip_folders + pruned)
            elif word not in ("!", "-not"):
                current = self._primary(word, current, negated=negated)
            negated = word in ("!", "-not") and not negated
        if not branches:
            return current
        branches.append(current)
        is_named = all(branch.only for branch in branches)
        return replace(start, only=tuple({n: 0 for b in branches for n in b.only})) if is_named else start

    def _primary(self, word: str, selection: _Selection, *, negated: bool) -> _Selection:
        invocation = self._call
        invocation.builder.disk.spend(1 + (len(selection.skip) + len(selection.skip_folders)) // 50)
        if _TAKES_VALUE.fullmatch(word):
            return _narrowed(selection, word, next(self._words, ""), negated=negated)
        if word in _EXEC_ACTIONS:
            self._run(selection)
        elif word in _WRITE_ACTIONS:
            invocation.touch(next(self._words, ""), "write")
        elif word == "-delete":
            invocation.marks.update(("changes", "discards"))
            if not invocation.context.remote:
                invocation.touch_find_results(self._results(selection), "write", whole=False)
        elif UNKNOWN in word:
            invocation.marks.add("changes")
        invocation.options.setdefault(word, [])
        return selection

    def _run(self, selection: _Selection) -> None:
        command: list[str] = []
        for word in self._words:
            if word == ";" or (word == "+" and command and "{}" in command[-1]):
                break
            command.append(word)
        self._call.launch(
            [word.replace("{}", UNKNOWN) for word in command],
            find_results=self._results(selection),
            templated=not any(UNKNOWN in word for word in command),
        )

    def _results(self, selection: _Selection) -> FindResults:
        names = NameFilter(selection.only, selection.skip, ("*",) if self._is_flat else selection.skip_folders)
        return FindResults(self._roots, names, self._follows, selection.kind, self._includes_roots, self._is_guess)


def _narrowed(selection: _Selection, test: str, value: str, *, negated: bool) -> _Selection:
    if UNKNOWN in value or "\\" in value or "[:" in value or "[^" in value:
        return selection
    if test == "-type" and not negated:
        return replace(selection, kind="" if "," in value else value)
    if test == "-iname" and "[" not in value:
        test, value = "-name", "".join(f"[{c.lower()}{c.upper()}]" if c.isalpha() else c for c in value)
    if test == "-name":
        return replace(selection, skip=(*selection.skip, value)) if negated else replace(selection, only=(value,))
    if test in ("-path", "-wholename"):
        if negated and value.endswith("*") and (folder := _FOLDER_IN_PATH.fullmatch(value)):
            return replace(selection, skip_folders=(*selection.skip_folders, folder[1]))
        name = value.rpartition("/")[2]
        # A wildcard here also matches slashes, so only what follows the last one is surely in the name.
        if not negated and not selection.only and not re.search(r"[?\[]", name):
            return replace(selection, only=("*" + name.rpartition("*")[2] if "*" in name else name,))
    return selection


def find(invocation: Invocation) -> None:
    words = invocation.parsed.argv[1:]
    start = next((i for i, word in enumerate(words) if not _GLOBAL_OPTION.fullmatch(word)), len(words))
    end = next((i for i in range(start, len(words)) if words[i][:1] in ("-", "(", "!")), len(words))
    _Expression(invocation, list(words[start:end]), words[end:]).alternatives(_Selection(), invocation.context.depth)


def fd(invocation: Invocation) -> None:
    invocation.marks.add("rest-handled")
    words = invocation.parsed.rest
    words = words[: words.index(";")] if ";" in words else words
    if words:
        command = [_FD_PLACEHOLDER.sub(UNKNOWN, word) for word in words]
        roots = tuple(invocation.path(root) for root in invocation.operands[1:] or ["."])
        extensions = tuple(f"*.{extension}" for extension in invocation.options.get("-e", ()))
        # Its pattern is a regular expression, which no `NameFilter` can stand for.
        is_known = extensions or invocation.operands[:1] in ([], ["."])
        find_results = FindResults(roots, replace(invocation.names, only=extensions), "follows" in invocation.marks)
        invocation.launch(
            command if command != list(words) else [*command, UNKNOWN],
            find_results=find_results if is_known else None,
            templated=not any(UNKNOWN in word for word in words),
        )
