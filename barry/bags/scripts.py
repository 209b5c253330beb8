"""Recognises a script that lost its text. It would exit with 0, which a hook or a check takes for consent."""

import ast
import re
import shutil
from contextlib import suppress
from pathlib import Path

from barry.bags.programs import words_of
from barry.manifests.reader import RESTORE
from barry.protocol.messages import Refusal
from barry.protocol.policy import HookEvent

_LARGEST_SCRIPT = 1 << 20
_INTERPRETER = re.compile(r"(ba|da|z|k)?sh|python[\d.]*|node|ruby|perl")
_SCRIPT_SUFFIXES = (".sh", ".py", ".js", ".mjs", ".cjs", ".ts", ".rb", ".pl")
_PREPARING_LINE = re.compile(
    rb"""|\#.*|//.*
    | set(\ [-+\w\ ]*)?
    | (export\ )?\w+=(\$\([^()]*\) | "[^"]*" | '[^']*' | [\w$/.-]*)""",
    re.VERBOSE,
)
_SHELL_FUNCTION_START = re.compile(rb"\w+ ?\(\) ?\{")
_DECLARATIONS = (ast.Import, ast.ImportFrom, ast.FunctionDef, ast.AsyncFunctionDef, ast.ClassDef, ast.Assign)


def damage_of(script: Path) -> str | None:
    """Says how a script is damaged, if it is blank or ends in NUL bytes, in words that follow its name.

    Such a script would exit with 0, which a hook or a check takes for consent.
    """
    if (data := _content(script)) is None:
        return None
    text = data.rstrip(b"\0")
    if text != data and b"\0" not in text:  # a binary has NUL bytes all through it
        return f"is damaged: NUL bytes have replaced its text. {RESTORE}."
    return None if text.strip() else f"is empty. {RESTORE}."


def check_hook_scripts(folder: str | Path, event: HookEvent, run: str) -> None:
    """Raises `Refusal` if a hook that is there to deny runs a script that could never do so."""
    if event not in ("before-tool", "session-start"):
        return
    words = words_of(folder, run)
    program = Path(folder, words[0])
    scripts = [program if program.is_file() else Path(shutil.which(words[0]) or program)]
    if _INTERPRETER.fullmatch(program.name):
        scripts += [Path(folder, word[:255]) for word in words[1:] if not word.startswith("-")][:1]
    scripts += [Path(folder, word[-255:]) for word in words[1:] if word.endswith(_SCRIPT_SUFFIXES)][:1]
    for script in scripts:
        if problem := damage_of(script):
            raise Refusal(f"{script} {problem}")
        if (data := _content(script)) and _ends_before_any_check(script, data):
            raise Refusal(f"{script} ends before it checks anything, as if it was cut off. {RESTORE}.")


def _content(script: Path) -> bytes | None:
    """None if it is too large to be a script or can't be read, which whoever runs it reports."""
    with suppress(OSError):
        if script.is_file() and script.stat().st_size <= _LARGEST_SCRIPT:
            return script.read_bytes()
    return None


def _ends_before_any_check(script: Path, data: bytes) -> bool:
    if script.suffix == ".py" or re.match(rb"#!.*python", data):
        with suppress(SyntaxError, ValueError, RecursionError):  # Python then fails by itself, which denies
            return all(map(_only_prepares, ast.parse(data).body))
        return False
    in_function = False
    for line in map(bytes.rstrip, data.splitlines()):
        if in_function:
            in_function = line.lstrip() != b"}"
        elif _SHELL_FUNCTION_START.fullmatch(line):
            in_function = True
        elif not _PREPARING_LINE.fullmatch(line.lstrip()):
            return False
    return not in_function  # a function that is never closed is a syntax error, which denies


def _only_prepares(statement: ast.stmt) -> bool:
    """A declaration, a docstring, or the first letters of a line."""
    if isinstance(statement, ast.Expr):
        return isinstance(statement.value, ast.Constant | ast.Name | ast.Attribute)
    return isinstance(statement, (*_DECLARATIONS, ast.AnnAssign))
