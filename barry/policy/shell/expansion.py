"""Turns words into the arguments that a program would get, as far as they can be known."""

import re
from collections.abc import Callable, Iterable, Sequence
from itertools import pairwise
from os.path import dirname

from barry.policy.disk import Disk
from barry.policy.shell import globs
from barry.policy.shell.limits import MAX_BRACE_WORDS, CommandTooLarge, check_length, deeper
from barry.policy.shell.scope import Scope
from barry.policy.shell.script import TEMPORARY_FILE, TEMPORARY_FOLDER, top_level
from barry.policy.shell.syntax import Arithmetic, Parameter, Part, Simple, Substitution, Unquoted, Word
from barry.policy.shell.unknown import UNKNOWN, UNKNOWN_WORDS

PROCESS_PIPE = "/dev/fd/63"
"""What `<(...)` expands to."""

_MKTEMP = re.compile(r"mktemp(?P<folder> -d| --directory)?(?: -t [\w.-]+| /tmp/[\w.-]+)?")
_PROCESS_ID = "99999"
"""Stands for `$$` and `$!`, which can be neither code nor an option."""
_SET_BY_BASH = re.compile(r"_|BASH\w*|FUNCNAME|OLDPWD|PWD|DIRSTACK")
_DEFAULT_IFS = " \t\n"
_IDENTIFIER = re.compile(r"[A-Za-z_]\w*")
_ASSIGNS = re.compile(r"(?<![=!<>])=(?!=)|<<=|>>=|\+\+|--")
_ASSIGNED_TILDE = re.compile(r"\w+=(?=~)")
_COMMAND_IN_SUBSCRIPT = re.compile(r"\w\[[^\[\]`$]*+(?:\$\(|`)")
_LONGEST_TRIMMED = 1024
_BRACE_OR_COMMA = re.compile(r"([{,}])")
_RANGE = re.compile(r"(?:(-?[0-9]{1,18})\.\.(-?[0-9]{1,18})|([A-Za-z])\.\.([A-Za-z]))(?:\.\.-?([0-9]{1,18}))?")
_OPEN, _COMMA, _CLOSE = Unquoted("{"), Unquoted(","), Unquoted("}")
_MAX_RANGE = 32

_Piece = tuple[str, bool]
"""Some text of an argument, and whether wildcards are expanded in it."""


def hides_command(text: str) -> bool:
    """Bash runs the substitution in `a[$(cmd)]` when it takes that text for a number or a variable's name."""
    return "[" in text and _COMMAND_IN_SUBSCRIPT.search(text) is not None


class Expander:
    """Expands the words of one command. An assignment in a word, as in `${a:=b}`, updates `scope`."""

    def __init__(
        self,
        scope: Scope,
        disk: Disk,
        substitute: Callable[[Substitution, Scope], None],
        record_unknowable: Callable[[str], None],
    ) -> None:
        """`record_unknowable` is called for an expansion that runs commands held in a value."""
        self.scope = scope
        self.computed = False
        """Some unknown text was made by the script, and is not just the value of a variable."""
        self.defaulted: list[str] = []
        """The unknown variables that were given a default, as in `${name:-default}`."""
        self._record_unknowable = record_unknowable
        self._disk = disk
        self._substitute = substitute

    def arguments(self, words: Iterable[Word]) -> list[str]:
        arguments = []
        for word in words:
            if isinstance(word, str):
                arguments.append(word)
            elif any(isinstance(part, Unquoted) and "{" in part.text for part in word):
                for parts in expand_braces(word, self._disk):
                    arguments += self._split(parts)
            else:
                arguments += self._split(word)
        return arguments

    def text(self, word: Word) -> str:
        """Expand without splitting or globbing, as the value of an assignment is."""
        if isinstance(word, str):
            return word
        texts, length = [], 0
        for part in self._without_tilde(word):
            texts.append(part.text if isinstance(part, Unquoted) else " ".join(self._values(part)))
            length += len(texts[-1])
            check_length(length, "an expanded word")
        return "".join(texts)

    def _split(self, parts: Sequence[Part]) -> list[str]:
        fields: list[list[_Piece]] = [[]]
        for part in self._without_tilde(parts):
            if isinstance(part, Unquoted):
                fields[-1].append((part.text, True))
                continue
            quoted = isinstance(part, str | Arithmetic) or part.quoted
            for index, value in enumerate(self._values(part)):
                if index:
                    fields.append([])
                if quoted:
                    fields[-1].append((value, False))
                    continue
                first, *others = self._separated(value)
                if first:
                    fields[-1].append((first, True))
                fields += [[(other, True)] if other else [] for other in others]
        self._disk.spend(len(fields))
        return [argument for pieces in fields if pieces for argument in self._globbed(pieces)]

    def _separated(self, value: str) -> list[str]:
        separators = "".join(self.scope.variables.get("IFS", _DEFAULT_IFS))
        if value == UNKNOWN or UNKNOWN in separators:
            return [UNKNOWN_WORDS]
        value = value.replace(UNKNOWN, UNKNOWN_WORDS)
        if not separators:
            return [value]
        return value.translate(dict.fromkeys(map(ord, separators), separators[0])).split(separators[0])

    def _globbed(self, pieces: list[_Piece]) -> list[str]:
        check_length(sum(len(text) for text, _ in pieces), "an expanded word")
        literal = "".join([text for text, _ in pieces])
        if UNKNOWN in literal or not globs.WILDCARD.search(literal):
            return [literal]
        if not globs.WILDCARD.search("".join([text if unquoted else "_" for text, unquoted in pieces])):
            return [literal]
        if UNKNOWN in self.scope.cwd and not literal.startswith("/"):
            return [literal]
        pattern = "".join([text if unquoted else globs.escape(text) for text, unquoted in pieces])
        paths = globs.expand_glob(pattern, self.scope.cwd, self._disk, self.scope.options)
        return paths if paths or "nullglob" in self.scope.options else [literal]

    def _without_tilde(self, parts: Sequence[Part]) -> Sequence[Part]:
        self._disk.spend(len(parts))
        first = parts[0] if parts else None
        if not isinstance(first, Unquoted) or "~" not in first.text:
            return parts
        before = match[0] if (match := _ASSIGNED_TILDE.match(first.text)) else ""
        prefix, slash, rest = first.text[len(before) :].partition("/")
        if not prefix.startswith("~"):
            return parts
        home = self.scope.text("HOME")
        folders = {"~": home, "~+": self.scope.cwd, "~-": self.scope.text("OLDPWD")}
        # Another user's home is taken to be in the same folder as this user's.
        other_home = "/root" if prefix == "~root" else f"{dirname(home).rstrip('/')}/{prefix[1:]}"
        return [before + folders.get(prefix, other_home), Unquoted(slash + rest), *parts[1:]]

    def _values(self, part: str | Parameter | Substitution | Arithmetic) -> Sequence[str]:
        if isinstance(part, str):
            return (part,)
        if isinstance(part, Parameter):
            values = self._parameter(part)
            if part.operator or part.operand or part.prefix or part.subscript or _SET_BY_BASH.fullmatch(part.name):
                self.computed |= UNKNOWN in "".join(values)
            self._disk.spend(len(values) + sum(map(len, values)) // 200)
            return values
        if isinstance(part, Arithmetic):
            self.calculate(part.parts)
            return (UNKNOWN,)
        self._substitute(part, self.scope)
        if part.direction:
            return (PROCESS_PIPE,)
        command = part.body.text if isinstance(part.body, Simple) and not self.scope.functions else ""
        if command == "pwd":
            return (self.scope.cwd,)
        if (mktemp := _MKTEMP.fullmatch(command)) and "TMPDIR" not in self.scope.variables:
            return (TEMPORARY_FOLDER if mktemp["folder"] else TEMPORARY_FILE,)
        if command == "git rev-parse --show-toplevel" and (root := top_level(self.scope.cwd, self._disk)):
            return (root,)
        self.computed = True
        return (UNKNOWN,)

    def calculate(self, expression: Word) -> str:
        text = self.text(expression)
        names = set(_IDENTIFIER.findall(text))
        if hides_command(text) or any(hides_command(self.scope.text(name)) for name in names):
            self._record_unknowable(f"$(({text}))")
        if _ASSIGNS.search(text):
            self._disk.spend(len(names) * (1 + len(self.scope.variables) // 50))
            self.scope = self.scope.forget(names)
        return text

    def _parameter(self, part: Parameter) -> Sequence[str]:
        values = self._lookup(part)
        # Even in quotes, a list may be any number of words.
        unknown = (UNKNOWN_WORDS if "@" in (part.name, part.subscript) else UNKNOWN,)
        if not (part.operator or part.operand or part.prefix):
            return unknown if values is None else values
        operand = self.text(part.operand)
        operator = part.operator.lstrip(":")
        if operator == "@P" or (part.prefix == "!" and hides_command(self.scope.text(part.name))):
            self._record_unknowable(f"${{{part.prefix}{part.name}{part.operator}}}")
        if values is None or part.prefix or any(UNKNOWN in value for value in values):
            if operator in ("-", "=") and part.name.isidentifier() and part.name not in self.scope.variables:
                self.defaulted.append(part.name)
            if operator == "=":
                self.scope = self.scope.forget([part.name])
            return unknown
        is_set = any(values) if part.operator.startswith(":") else bool(self.scope.get(part.name) and values)
        if operator in ("-", "=", "?") and is_set:
            return values
        if operator == "=":
            self.scope = self.scope.set(part.name, (operand,))
        if operator in ("-", "=", "+"):
            return ("" if operator == "+" and not is_set else operand,)
        if all(isinstance(piece, Unquoted) for piece in part.operand):
            return [self._edited(value, operator, operand) for value in values]
        return unknown

    def _lookup(self, part: Parameter) -> Sequence[str] | None:
        name = part.name
        if name in ("$", "!"):
            return (_PROCESS_ID,)
        index = "0" if part.subscript is None else self.calculate(part.subscript)
        if name in ("@", "*"):
            name, index = "@", name
        elif name.isdecimal() and len(name) < 9 and int(name):
            name, index = "@", str(int(name) - 1)
        values = self.scope.get(name)
        if values is None or index == "@":
            return values
        if index == "*":
            return None if "IFS" in self.scope.variables else (" ".join(values),)
        if not index.isdecimal() or len(index) > 8:
            return None
        # An unknown element may stand for any number of elements, which shifts the later indexes.
        if any(UNKNOWN_WORDS in value for value in values[: int(index)]):
            return None
        return values[int(index) : int(index) + 1] or ("",)

    def _edited(self, value: str, operator: str, pattern: str) -> str:
        """Apply `${value#pattern}`, `${value%pattern}` or a literal `${value/old/new}`."""
        if len(value) > _LONGEST_TRIMMED or "(" in pattern or "~" in pattern:
            return UNKNOWN
        if operator in ("/", "//"):
            old, _, new = pattern.partition("/")
            if not old or old[0] in "#%" or "&" in new or len(new) > _LONGEST_TRIMMED or globs.WILDCARD.search(old):
                return UNKNOWN
            return value.replace(old, new, 1 if operator == "/" else -1)
        if operator not in ("#", "##", "%", "%%") or len(pattern) > _LONGEST_TRIMMED:
            return UNKNOWN
        self._disk.spend(len(value))
        matches = globs.matcher(pattern, self._disk)
        cuts = range(len(value) + 1)
        for cut in cuts if operator in ("#", "%%") else reversed(cuts):
            removed, kept = (value[:cut], value[cut:]) if operator[0] == "#" else (value[cut:], value[:cut])
            if matches(removed):
                return kept
        return value


def expand_braces(parts: Sequence[Part], disk: Disk) -> list[list[Part]]:
    """Expands `a{b,c}` and `{1..3}`."""
    tokens: list[Part] = []
    for part in parts:
        if isinstance(part, Unquoted):
            tokens += [Unquoted(text) for text in _BRACE_OR_COMMA.split(part.text) if text]
        else:
            tokens.append(part)
    return _expand_groups(tokens, disk, 0)


def _expand_groups(tokens: list[Part], disk: Disk, depth: int) -> list[list[Part]]:
    disk.spend(1 + len(tokens) // 4)
    words: list[list[Part]] = [[]]
    consumed = 0
    for indexes in _brace_groups(tokens):
        if indexes[0] < consumed:
            continue
        pieces = [tokens[start + 1 : end] for start, end in pairwise(indexes)]
        choices: list[list[Part]] = []
        for piece in pieces:
            choices += _expand_groups(piece, disk, deeper(depth)) if len(pieces) > 1 else _brace_range(piece)
            if len(words) * len(choices) > MAX_BRACE_WORDS:
                raise CommandTooLarge(f"its braces expand to more than {MAX_BRACE_WORDS:,} words")
        if choices:
            disk.spend(len(words) * len(choices) * (1 + indexes[-1] // 50))
            words = [word + tokens[consumed : indexes[0]] + choice for word in words for choice in choices]
            consumed = indexes[-1] + 1
    disk.spend(len(words) * (len(tokens) // 50))
    return [word + tokens[consumed:] for word in words]


def _brace_groups(tokens: list[Part]) -> list[list[int]]:
    """For each pair of braces that could expand: the indexes of its `{`, its own commas and its `}`."""
    unclosed: list[list[int]] = []
    groups = []
    for index, token in enumerate(tokens):
        if token == _OPEN:
            unclosed.append([index])
        elif unclosed and token == _COMMA:
            unclosed[-1].append(index)
        elif unclosed and token == _CLOSE:
            indexes = unclosed.pop()
            if len(indexes) > 1 or index == indexes[0] + 2:
                groups.append([*indexes, index])
    return sorted(groups)


def _brace_range(piece: list[Part]) -> list[list[Part]]:
    match = _RANGE.fullmatch(piece[0].text) if isinstance(piece[0], Unquoted) else None
    if not match:
        return []
    first, last = (int(match[1]), int(match[2])) if match[1] else (ord(match[3]), ord(match[4]))
    direction = 1 if first <= last else -1
    values = range(first, last + direction, direction * (int(match[5] or 1) or 1))
    if not match[1]:
        return [[chr(value)] for value in values]
    padded = any(end.startswith("0") and end != "0" for end in match.group(1, 2))
    width = max(len(match[1]), len(match[2])) if padded else 0
    if len(values) > _MAX_RANGE:
        # A long range is common in loops, so it isn't refused. One unknown word stands for all but the first number.
        return [[f"{first:0{width}}"], [UNKNOWN]]
    return [[f"{value:0{width}}"] for value in values]
