"""`find` and `fd`: which files they pick, and what they do with them."""

import re
from collections.abc import Iterator, Sequence
from itertools import pairwise

from msgspec import Struct
from msgspec.structs import replace

from barry.policy.shell.found import FindResults
from barry.policy.shell.invocation import Invocation
from barry.policy.shell.limits import deeper
from barry.policy.shell.unknown import UNKNOWN
from barry.protocol.policy import NameFilter

_RUNNERS = ("-exec", "-execdir", "-ok", "-okdir")
_WRITERS = ("-fprint", "-fprint0", "-fprintf", "-fls")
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
    """Follows an expression from left to right. A test that it can't follow narrows nothing."""

    def __init__(self, call: Invocation, roots: list[str], words: Sequence[str]) -> None:
        self._call = call
        self._roots = tuple(call.path(root) for root in roots or ["."])
        self._words: Iterator[str] = iter(words)
        self._is_flat = ("-maxdepth", "1") in pairwise(words)
        self._includes_roots = "-mindepth" not in words
        self._prunes = "-delete" not in words and "-depth" not in words
        self._follows = "-L" in call.reading.argv or "-follow" in words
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
        call = self._call
        call.findings.disk.spend(1 + (len(selection.skip) + len(selection.skip_folders)) // 50)
        if _TAKES_VALUE.fullmatch(word):
            return _narrowed(selection, word, next(self._words, ""), negated=negated)
        if word in _RUNNERS:
            self._run(selection)
        elif word in _WRITERS:
            call.touch(next(self._words, ""), "write")
        elif word == "-delete":
            call.marks.add("changes")
            if not call.setting.remote:
                call.touch_found(self._found(selection), "write", whole=False)
        elif UNKNOWN in word:
            call.marks.add("changes")
        call.options.setdefault(word, [])
        return selection

    def _run(self, selection: _Selection) -> None:
        command: list[str] = []
        for word in self._words:
            if word == ";" or (word == "+" and command and "{}" in command[-1]):
                break
            command.append(word)
        self._call.launch(
            [word.replace("{}", UNKNOWN) for word in command],
            found=self._found(selection),
            templated=not any(UNKNOWN in word for word in command),
        )

    def _found(self, selection: _Selection) -> FindResults:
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


def find(call: Invocation) -> None:
    words = call.reading.argv[1:]
    start = next((i for i, word in enumerate(words) if not _GLOBAL_OPTION.fullmatch(word)), len(words))
    end = next((i for i in range(start, len(words)) if words[i][:1] in ("-", "(", "!")), len(words))
    _Expression(call, list(words[start:end]), words[end:]).alternatives(_Selection(), call.setting.depth)


def fd(call: Invocation) -> None:
    call.marks.add("rest-handled")
    words = call.reading.rest
    words = words[: words.index(";")] if ";" in words else words
    if words:
        command = [_FD_PLACEHOLDER.sub(UNKNOWN, word) for word in words]
        roots = tuple(call.path(root) for root in call.reading.operands[1:] or ["."])
        extensions = tuple(f"*.{extension}" for extension in call.options.get("-e", ()))
        # Its pattern is a regular expression, which no `NameFilter` can stand for.
        is_known = extensions or call.reading.operands[:1] in ([], ["."])
        found = FindResults(roots, replace(call.names, only=extensions), "follows" in call.marks)
        call.launch(
            command if command != list(words) else [*command, UNKNOWN],
            found=found if is_known else None,
            templated=not any(UNKNOWN in word for word in words),
        )
