"""The command and environment of each process that a bag runs, and checks that its scripts are not damaged."""

import codecs
import os
import re
import shlex
import sys
from collections.abc import Mapping, Sequence
from contextlib import suppress
from pathlib import Path

from barry.bags.environment import is_built
from barry.manifests.programs import PLACEHOLDER
from barry.protocol.messages import Refusal
from barry.protocol.policy import PackedBag, UpstreamServer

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
    settings = (*server.command, server.url or "", *server.env.values(), *server.headers.values())
    return any("${workspace}" in text for text in settings)


def filled(text: str, bag: PackedBag, workspace: str | None, secrets: Mapping[str, str] = {}) -> str:
    places = {"bag": bag.folder, "workspace": workspace or bag.folder}
    return PLACEHOLDER.sub(lambda match: places[match["place"]] if match["place"] else secrets[match["secret"]], text)


def server_words(bag: PackedBag, server: UpstreamServer, workspace: str | None) -> list[str]:
    """A word that names one of the bag's files becomes its full path, so the server can run in any folder."""
    words = (filled(word, bag, workspace) for word in server.command)
    return [path if os.path.isfile(path := os.path.join(bag.folder, word)) else word for word in words]


def server_folder(bag: PackedBag, server: UpstreamServer, workspace: str | None) -> str:
    return (uses_workspace(server) and workspace) or bag.folder
