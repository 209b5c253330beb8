"""The command and environment of each process that a bag runs, and checks that its scripts are not damaged."""

import ast
import codecs
import os
import re
import shlex
import shutil
import sys
from collections.abc import Mapping, Sequence
from contextlib import suppress
from pathlib import Path

from msgspec.structs import replace

from barry.bags.environment import is_built
from barry.manifests.programs import PLACEHOLDER
from barry.manifests.reader import RESTORE
from barry.protocol.mcp import Login, Remote
from barry.protocol.messages import Refusal
from barry.protocol.policy import HookEvent, PackedBag, UpstreamServer

_INTERPRETERS = {".sh": "bash", ".js": "node", ".mjs": "node"}


def python_of(bag: PackedBag) -> str:
    if not bag.environment:
        return sys.executable
    if not is_built(Path(bag.environment)):
        raise Refusal(f"the dependencies of `{bag.name}` are not built. Run `barry bag update {bag.namespace}`")
    return f"{bag.environment}/bin/python"


def command_of(bag: PackedBag, words: Sequence[str]) -> list[str]:
    """A file in the bag needs no executable bit, which a copy often loses, and Python is the bag's own."""
    script, python = Path(bag.folder, words[0]), python_of(bag)
    if not script.is_file():
        return [python if words[0] in ("python", "python3") and bag.environment else words[0], *words[1:]]
    if script.suffix == ".py":
        return [python, "-B", str(script), *words[1:]]
    return [*interpreter_of(script), str(script), *words[1:]]


def interpreter_of(script: Path) -> list[str]:
    """Raises `Refusal` for a script that would be misread."""
    interpreter = [] if os.access(script, os.X_OK) else [_INTERPRETERS.get(script.suffix, "sh")]
    if interpreter != ["node"] and (problem := windows_format_problem(script, for_a_shell=bool(interpreter))):
        raise Refusal(f"{script} {problem}")
    return interpreter


def windows_format_problem(script: Path, *, for_a_shell: bool) -> str | None:
    """A shell reads a BOM or a CR as part of a word and goes on, so a check such as `grep -qv DROP` always passes."""
    first = b""
    with suppress(OSError), script.open("rb") as file:  # whoever runs it reports that
        first = file.readline(4096)
    if not (for_a_shell or first.removeprefix(codecs.BOM_UTF8).startswith(b"#!")):
        return None
    if first.startswith((codecs.BOM_UTF8, codecs.BOM_UTF16_LE)):
        return "starts with a byte-order mark; save it as UTF-8 without one."
    return "has Windows line endings; save it with LF." if first.endswith(b"\r\n") else None


def words_of(folder: str | Path, run: str) -> list[str]:
    return [run] if Path(folder, run[:255]).is_file() else shlex.split(run)


def script_command(bag: PackedBag, run: str) -> list[str]:
    return command_of(bag, words_of(bag.folder, run))


def variables_of(bag: PackedBag, inherited: Mapping[str, str], secrets: Mapping[str, str]) -> dict[str, str]:
    variables = {**inherited, **{name: secrets[name] for name in bag.secrets if name in secrets}}
    if bag.environment:
        variables["PATH"] = f"{bag.environment}/bin{os.pathsep}{variables.get('PATH', os.defpath)}"
    return variables | {f"BARRY_STORE_{re.sub(r'[.-]', '_', store.name).upper()}": store.path for store in bag.stores}


def uses_workspace(server: UpstreamServer) -> bool:
    settings = (*server.command, server.url or "", server.cwd or "", *server.env.values(), *server.headers.values())
    return any("${workspace}" in text for text in settings)


def fill_placeholders(text: str, bag: PackedBag, workspace: str | None, secrets: Mapping[str, str] = {}) -> str:
    places = {"bag": bag.folder, "workspace": workspace or bag.folder}
    return PLACEHOLDER.sub(lambda match: places[match["place"]] if match["place"] else secrets[match["secret"]], text)


def remote_of(
    bag: PackedBag, server: UpstreamServer, workspace: str | None, secrets: Mapping[str, str], login: Login | None
) -> Remote:
    def filled(text: str | None) -> str:
        return fill_placeholders(text or "", bag, workspace, secrets)

    if client := server.oauth_client:
        client = replace(client, client_id=filled(client.client_id), client_secret=filled(client.client_secret) or None)
    return Remote(filled(server.url), {name: filled(it) for name, it in server.headers.items()}, login, client)


def server_words(bag: PackedBag, server: UpstreamServer, workspace: str | None) -> list[str]:
    """A word that names one of the bag's files becomes its full path, so the server can run in any folder."""
    words = (fill_placeholders(word, bag, workspace) for word in server.command)
    return [path if os.path.isfile(path := os.path.join(bag.folder, word)) else word for word in words]


def server_folder(bag: PackedBag, server: UpstreamServer, workspace: str | None) -> str:
    if server.cwd:
        return os.path.join(bag.folder, os.path.expanduser(fill_placeholders(server.cwd, bag, workspace)))
    return (uses_workspace(server) and workspace) or bag.folder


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
