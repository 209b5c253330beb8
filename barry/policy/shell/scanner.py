"""Reads words: quotes, escapes and every form of `$`. The grammar around them is in `parser`."""

import re
from abc import ABC, abstractmethod

from barry.policy.shell.limits import deeper
from barry.policy.shell.syntax import Arithmetic, Node, Parameter, Part, Substitution, Unquoted, Word
from barry.policy.shell.unknown import UNKNOWN

_UNQUOTED = re.compile(r"""[^ \t\n;&|()<>'"\\$`]+""")
_EXPANDABLE = re.compile(r"[*?\[{~(]")
_QUOTED = re.compile(r'[^"\\$`]+')
_ENCLOSED = re.compile(r"""[^'"\\$`(){}\[\]<>]+""")
_CONTINUATIONS = re.compile(r"(?:\\\n)*")
_NAME = re.compile(r"[A-Za-z_](?:(?:\\\n)*\w)*|[0-9@*#?$!-]", re.ASCII)
_BRACED_NAME = re.compile(r"([#!](?=[\w@*]))?(\w+|[@*#?$!-])?", re.ASCII)
_OPERATOR = re.compile(r":?[-=+?]|##?|%%?|//?|@P|")
_BACKTICKS = re.compile(r"((?>(?:[^`\\]++|\\.)*))`", re.DOTALL)
_BACKTICK_ESCAPE = {False: re.compile(r"\\([$`\\])"), True: re.compile(r'\\([$`\\"])')}
_PARENTHESES = re.compile(r"""[()]|\\.|'[^']*+'|"(?>(?:[^"\\]++|\\.)*)\"""", re.DOTALL)
_ANSI_STRING = re.compile(r"((?>(?:[^'\\]++|\\.)*))'", re.DOTALL)
_ANSI_ESCAPE = re.compile(
    r"\\(?:([0-7]{1,3})|(x[0-9a-fA-F]{1,2}|u[0-9a-fA-F]{1,4}|U[0-9a-fA-F]{1,8})|c(.)|(.))", re.DOTALL
)
_ANSI_LETTERS = dict(zip("abeEfnrtv\\'\"?", "\a\b\x1b\x1b\f\n\r\t\v\\'\"?", strict=True))
_OPENERS = {")": "(", "]": "[", "}": None}  # bash doesn't pair the braces inside `${...}`


class ShellSyntaxError(Exception):
    """Bash would refuse the text."""


class Scanner(ABC):
    """A position in the source. Each method starts just past the opening character that it is named for."""

    def __init__(self, source: str, depth: int) -> None:
        self.source = source
        self.pos = 0
        self.depth = depth
        self._lookahead_left = 4 * len(source) + 1000

    @abstractmethod
    def substitution(self) -> Node:
        """Read commands, and the `)` that ends them."""

    @abstractmethod
    def embedded(self, source: str) -> Node:
        """Read other text as commands, one level down."""

    def error(self, problem: str) -> ShellSyntaxError:
        line = self.source.count("\n", 0, self.pos) + 1
        return ShellSyntaxError(f"{problem} on line {line}")

    def word(self) -> Word | None:
        source = self.source
        parts: list[Part] = []
        while True:
            if match := _UNQUOTED.match(source, self.pos):
                self.pos = match.end()
                parts.append(Unquoted(match[0]))
            char = source[self.pos : self.pos + 1]
            if char == "(" and match and match[0][-1] in "?*+@!":
                self.pos += 1
                parts += [Unquoted("("), *self.enclosed(")", quoted=False), Unquoted(")")]
            elif not self._special(char, parts, quoted=False):
                return _simplified(parts) if parts else None

    def interpolated(self, closer: str) -> list[Part]:
        """Read the inside of double quotes or, with no `closer`, a whole heredoc."""
        source = self.source
        parts: list[Part] = []
        while True:
            if match := _QUOTED.match(source, self.pos):
                self.pos = match.end()
                parts.append(match[0])
            char = source[self.pos : self.pos + 1]
            self.pos += 1
            if char == closer:
                return parts or [""]
            if char == "$":
                parts += self._dollar(quoted=True)
            elif char == "`":
                parts.append(self._backticks(quoted=True, in_double_quotes=bool(closer)))
            elif char == "\\" and (escaped := source[self.pos : self.pos + 1]) in ("$", "`", "\\", "\n", closer):
                self.pos += len(escaped)
                parts.append(escaped.strip("\n"))
            elif char:
                parts.append(char)
            else:
                raise self.error('a `"` is never closed')

    def enclosed(self, closer: str, *, quoted: bool) -> list[Part]:
        """Read up to the matching bracket, in a place where blanks and operators are only text."""
        outer, self.depth = self.depth, deeper(self.depth)
        parts: list[Part] = []
        unclosed = 1
        while True:
            if match := _ENCLOSED.match(self.source, self.pos):
                self.pos = match.end()
                parts.append(match[0] if quoted else Unquoted(match[0]))
            char = self.source[self.pos : self.pos + 1]
            if not char:
                raise self.error(f"a `{closer}` is missing")
            if self._special(char, parts, quoted=quoted):
                continue
            self.pos += 1
            unclosed += (char == _OPENERS[closer]) - (char == closer)
            if not unclosed:
                self.depth = outer
                return parts
            parts.append(char if quoted else Unquoted(char))

    def arithmetic(self) -> Arithmetic | None:
        """Read `((...))` from its first bracket, unless it turns out to be two nested subshells."""
        if not self.source.startswith("((", self.pos):
            return None
        unclosed = 1
        for match in _PARENTHESES.finditer(self.source, self.pos + 2):
            unclosed += (match[0] == "(") - (match[0] == ")")
            if not unclosed:
                break
        if unclosed:
            raise self.error("a `))` is missing")
        if not self.source.startswith(")", match.end()):
            # Looking ahead in vain, again and again, would take quadratic time.
            self._lookahead_left -= match.end() - self.pos
            if self._lookahead_left < 0:
                raise self.error("too many subshells start with `((`")
            return None
        self.pos += 2
        parts = self.enclosed(")", quoted=True)
        if not self.source.startswith(")", self.pos):
            raise self.error("a `))` is missing")
        self.pos += 1
        return Arithmetic(tuple(parts))

    def _special(self, char: str, parts: list[Part], *, quoted: bool) -> bool:
        """Read the quote, escape or expansion that starts with `char`, if one does."""
        start = self.pos
        self.pos += 1
        if char == '"':
            parts += self.interpolated('"')
        elif char == "'":
            parts += self._single_quotes(quoted=quoted)
        elif char == "$":
            parts += self._dollar(quoted=quoted, quotes_allowed=True)
        elif char == "`":
            parts.append(self._backticks(quoted=quoted, in_double_quotes=False))
        elif char == "\\":
            escaped = self.source[self.pos : self.pos + 1]
            self.pos += len(escaped)
            if escaped != "\n":
                parts.append(escaped or "\\")
        elif not quoted and self.source.startswith(("<(", ">("), start):
            self.pos += 1
            parts.append(Substitution(self.substitution(), True, char))
        else:
            self.pos = start
            return False
        return True

    def _single_quotes(self, *, quoted: bool) -> list[Part]:
        end = self.source.find("'", self.pos)
        if end < 0:
            raise self.error("a `'` is never closed")
        text, self.pos = self.source[self.pos : end], end + 1
        if not quoted:
            return [text]
        # In `"${x:-'$(cmd)'}"` and in arithmetic the quotes pair up, yet protect nothing.
        return ["'", *type(self)(text, self.depth).interpolated(""), "'"]

    def _dollar(self, *, quoted: bool, quotes_allowed: bool = False) -> list[Part]:
        source = self.source
        self.pos = skip(_CONTINUATIONS, source, self.pos)
        if match := _NAME.match(source, self.pos):
            self.pos = match.end()
            return [Parameter(match[0].replace("\\\n", ""), quoted)]
        if arithmetic := self.arithmetic():
            return [arithmetic]
        char = source[self.pos : self.pos + 1]
        self.pos += 1
        if char == "(":
            return [Substitution(self.substitution(), quoted)]
        if char == "{":
            return [self._braced(quoted=quoted)]
        if char == "[":
            return [Arithmetic(tuple(self.enclosed("]", quoted=True)))]
        if char == '"' and quotes_allowed:
            return self.interpolated('"')
        if char == "'" and quotes_allowed:
            return [self._ansi_string()]
        self.pos -= 1
        return ["$"]

    def _braced(self, *, quoted: bool) -> Parameter:
        head = _BRACED_NAME.match(self.source, self.pos)
        assert head, "every part of the pattern is optional"
        self.pos = head.end()
        subscript = None
        if self.source.startswith("[", self.pos):
            self.pos += 1
            subscript = _simplified(self.enclosed("]", quoted=True))
        start, self.pos = self.pos, skip(_OPERATOR, self.source, self.pos)
        operator = self.source[start : self.pos]
        is_pattern = operator.startswith(("#", "%", "/"))
        operand = tuple(self.enclosed("}", quoted=quoted and not is_pattern))
        return Parameter(head[2] or "", quoted, head[1] or "", subscript, operator, operand)

    def _backticks(self, *, quoted: bool, in_double_quotes: bool) -> Substitution:
        match = _BACKTICKS.match(self.source, self.pos)
        if not match:
            raise self.error("a backtick is never closed")
        self.pos = match.end()
        return Substitution(self.embedded(_BACKTICK_ESCAPE[in_double_quotes].sub(r"\1", match[1])), quoted)

    def _ansi_string(self) -> str:
        match = _ANSI_STRING.match(self.source, self.pos)
        if not match:
            raise self.error("a `$'` is never closed")
        self.pos = match.end()
        # An escaped NUL ends the string, while a NUL that was already there marks unknown text.
        pieces = match[1].split(UNKNOWN)
        return UNKNOWN.join(_ANSI_ESCAPE.sub(_unescaped, piece).partition("\0")[0] for piece in pieces)


def skip(pattern: re.Pattern[str], source: str, pos: int) -> int:
    match = pattern.match(source, pos)
    return match.end() if match else pos


def _simplified(parts: list[Part]) -> Word:
    texts = []
    for part in parts:
        if isinstance(part, str):
            texts.append(part)
        elif isinstance(part, Unquoted) and (part.text in ("[", "{}") or not _EXPANDABLE.search(part.text)):
            if part.text in ("[", "{}") and len(parts) > 1:
                return tuple(parts)
            texts.append(part.text)
        else:
            return tuple(parts)
    return "".join(texts)


def _unescaped(match: re.Match[str]) -> str:
    octal, hexadecimal, control, letter = match.groups()
    if octal:
        return chr(int(octal, 8) & 0xFF)
    if hexadecimal:
        code = int(hexadecimal[1:], 16)
        return chr(code) if code < 0xD800 or 0xDFFF < code <= 0x10FFFF else "\ufffd"
    if control:
        return chr(ord(control) & 0x1F)
    return _ANSI_LETTERS.get(letter, match[0])
