"""Finds what an inline `sed` or `awk` program does beyond printing."""

import re

from msgspec import Struct

from barry.policy.shell.scanner import skip
from barry.policy.shell.unknown import UNKNOWN

_SED_ADDRESS = re.compile(r"[\s;{}0-9$,~+!IM]*+")
_SED_LABEL = re.compile(r"[^;\n}]*+")
_SED_TEXT = re.compile(r"(?>(?:[^\n\\]++|\\.?)*)", re.DOTALL)
_SED_FLAGS = re.compile(r"[gpiImMe0-9 \t]*+")
_SED_BRACKET = re.compile(r"\[\^?\]?(?>(?:\[:\w+:\]|[^\]\n]){0,100})\]")
_SED_PLAIN_COMMANDS = frozenset("=dDFgGhHlnNpPqQxz")

_AWK_TOKEN = re.compile(r'"(?>(?:[^"\\\n]++|\\.)*)"|#[^\n]*+|\\\n|\|\||>>|>=|\+\+|--|@?\w++|[^ \t]', re.DOTALL)
_AWK_REGEX = re.compile(r"(?>(?:\[\^?\]?(?>(?:\[:\w+:\]|[^\]\n]){0,100})\]|[^/\\\n]|\\.)*)/")
_AWK_BEFORE_REGEX = frozenset([*"(,{};~!&=?:<>*%^+-\n", "||", ">=", "print", "printf", "return", "case", "else"])
_AWK_STATEMENT_ENDS = frozenset(";}\n")


class InlineEffects(Struct):
    changes: bool = False
    """The program writes, pipes or runs a command, or can't be understood."""
    reads: list[str] = []
    writes: list[str] = []
    commands: list[str] = []


def sed_effects(program: str) -> InlineEffects:
    effects = InlineEffects()
    pos = 0
    while (pos := _past(_SED_ADDRESS, program, pos)) < len(program):
        command = program[pos]
        pos += 1
        if command == "/":
            pos = _past_delimiter(program, pos, "/", is_regex=True)
        elif command == "\\":
            pos = _past_delimiter(program, pos + 1, program[pos : pos + 1], is_regex=True)
        elif command in "sy":
            delimiter = program[pos : pos + 1]
            pos = _past_delimiter(program, pos + 1, delimiter, is_regex=command == "s")
            flags = _past_delimiter(program, pos, delimiter, is_regex=False)
            pos = _past(_SED_FLAGS, program, flags)
            effects.changes |= "e" in program[flags:pos]
        elif command in ":btTv":
            pos = _past(_SED_LABEL, program, pos)
        elif command in "aic":
            pos = _past(_SED_TEXT, program, pos)
        elif command in "#rRwWe":
            end = program.find("\n", pos) % (len(program) + 1)
            uses = {"r": effects.reads, "w": effects.writes, "e": effects.commands}
            uses.get(command.lower(), []).append(program[pos:end].strip())
            effects.changes |= command == "e"
            pos = end
        elif command not in _SED_PLAIN_COMMANDS:
            effects.changes = True
    return effects


def _past(pattern: re.Pattern[str], text: str, pos: int) -> int:
    return max(pos, skip(pattern, text, pos))  # `at` may be past the end of the text


def _past_delimiter(program: str, pos: int, delimiter: str, *, is_regex: bool) -> int:
    while pos < len(program) and program[pos] != delimiter:
        bracket = _SED_BRACKET.match(program, pos) if is_regex and program[pos] == "[" else None
        pos = bracket.end() if bracket else pos + 1 + (program[pos] == "\\")
    return pos + 1


def awk_effects(program: str) -> InlineEffects:
    tokens = ["\n", *_awk_tokens(program), "\n", "\n", "\n"]
    effects = InlineEffects(changes=UNKNOWN in tokens)
    statement, depth = "", 0
    for index, token in enumerate(tokens[:-3]):
        following = tokens[index + 1]
        depth += (token == "(") - (token == ")")
        if token in ("print", "printf") or (token == "getline" and not statement):
            statement, depth = token, 0
        elif token in _AWK_STATEMENT_ENDS and tokens[index - 1] not in (",", "&", "||", "?", ":"):
            statement = ""
        elif token in (">", ">>") and statement.startswith("print") and depth <= 0:
            effects.writes.append(_literal(following) if tokens[index + 2] in _AWK_STATEMENT_ENDS else UNKNOWN)
        elif token == "<" and statement:
            effects.reads.append(_literal(following))
        elif token in ("|", "system", "@load", "@include", "@"):
            effects.changes = True
            command = _literal(_awk_command(tokens, index))
            effects.commands += [command] if UNKNOWN not in command else []
    return effects


def _awk_command(tokens: list[str], index: int) -> str:
    """The token that is the whole command of `system(...)` or of a pipe, if one is."""
    if tokens[index] == "system":
        return tokens[index + 2] if tokens[index + 3] == ")" else ""
    if tokens[index + 1] == "getline":
        return tokens[index - 1] if tokens[index - 2] in ("(", "{", ";", "\n") else ""
    return tokens[index + 1] if tokens[index] == "|" and tokens[index + 2] in _AWK_STATEMENT_ENDS else ""


def _awk_tokens(program: str) -> list[str]:
    tokens = ["\n"]
    pos, has_regexes = 0, True
    while match := _AWK_TOKEN.search(program, pos):
        token, pos = match[0], match.end()
        if token == "/" and has_regexes and tokens[-1] in _AWK_BEFORE_REGEX:
            regex = _AWK_REGEX.match(program, pos)
            # After a regex that never ends, looking again at each slash would take quadratic time.
            token, pos, has_regexes = ("regex", regex.end(), True) if regex else (UNKNOWN, pos, False)
        if token == '"':
            return [*tokens, UNKNOWN]
        if token[0] != "#" and token != "\\\n":
            tokens.append(token)
    return tokens


def _literal(token: str) -> str:
    return token[1:-1].replace('\\"', '"') if token.startswith('"') else UNKNOWN
