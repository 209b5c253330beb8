"""The files that an action names, none of which may be outside its folder, and the command that runs one."""

import os
from collections.abc import Callable
from pathlib import Path

from msgspec.structs import replace

from barry.bags.programs import damage_of, windows_format_problem
from barry.manifests.action import RunEntry
from barry.manifests.reader import Located, ManifestError, origin_of
from barry.protocol.actions import Program

WORKSPACE = "${workspace}"
_TYPESCRIPT = (".ts", ".mts", ".cts", ".tsx")
_INTERPRETERS = {".sh": "bash", ".js": "node", ".mjs": "node", ".cjs": "node"}
_TSX_LOADER = "tsx/dist/loader.mjs"


def inside(folder: str, written: str) -> Path:
    """The path `written` in `folder`, with links resolved. It need not exist, but must not lead out of `folder`."""
    top = os.path.realpath(folder)
    path = Path(os.path.realpath(os.path.join(top, written))) if "\0" not in written else None
    if not (path and path.is_relative_to(top)):
        raise ManifestError(origin_of(written), f"`{written}` leads out of {folder}; keep it inside, links included.")
    return path


def file_in(folder: str, written: str, hint: str = "") -> Path:
    if os.path.isabs(written) or written.split("/")[0] == "..":
        raise ManifestError(origin_of(written), f"`{written}` must be a relative path inside {folder}.{hint}")
    if not os.path.isfile(path := inside(folder, written)):
        raise ManifestError(origin_of(written), f"there is no file `{written}` in {folder}.{hint}")
    return path


def expected_file(written: str, folder: str, workspace: str) -> Path:
    """The path that an entry of `validate.files_exist` names."""
    if not written.startswith(WORKSPACE):
        return inside(folder, written)
    return inside(workspace, Located(written.removeprefix(WORKSPACE).lstrip("/"), origin_of(written)))


def program_of(run: str | RunEntry, folder: str, python: Callable[[], str]) -> Program:
    if isinstance(run, str):
        script = file_in(folder, run, " For a program, write `run: {command: NAME, args: [...]}`.")
        return _script(script, run, folder, python, otherwise=())
    start = inside(folder, run.working_directory or ".")
    if not os.path.isdir(start):
        raise ManifestError(origin_of(run.working_directory or ""), f"there is no folder {start}.")
    if run.entry:
        program = _script(file_in(folder, run.entry), run.entry, folder, python, otherwise=("node",))
    else:
        program = _command(run.command or "", folder, python)
    return replace(program, words=(*program.words, *map(str, run.args)), folder=str(start))


def _command(command: str, folder: str, python: Callable[[], str]) -> Program:
    if "/" not in command or os.path.isabs(command):
        return Program((str(command),), folder)
    return _script(file_in(folder, command), command, folder, python, otherwise=())


def _script(path: Path, written: str, folder: str, python: Callable[[], str], *, otherwise: tuple[str, ...]) -> Program:
    if problem := damage_of(path):
        raise ManifestError(origin_of(written), f"`{written}` {problem}")
    suffix = Path(written).suffix
    if suffix in _TYPESCRIPT:
        packages = _packages_with_tsx(path, written)
        return Program(("node", "--import", (packages / _TSX_LOADER).as_uri(), str(path)), folder, (str(packages),))
    if suffix == ".py":
        return Program((python(), "-B", "-u", str(path)), folder, is_python=True)
    interpreter = (_INTERPRETERS[suffix],) if suffix in _INTERPRETERS else otherwise
    if not (interpreter or os.access(path, os.X_OK)):
        raise ManifestError(origin_of(written), f"`{written}` is not executable. `chmod +x` makes it so.")
    if "node" not in interpreter and (problem := windows_format_problem(path, for_a_shell=bool(interpreter))):
        raise ManifestError(origin_of(written), f"`{written}` {problem}")
    return Program((*interpreter, str(path)), folder)


def _packages_with_tsx(script: Path, written: str) -> Path:
    for packages in (folder / "node_modules" for folder in script.parents):
        if (packages / _TSX_LOADER).is_file():
            return packages
    fix = "List `tsx` in the bag's package.json, and run `barry install` or `npm install` there."
    raise ManifestError(origin_of(written), f"`{written}` is TypeScript, and no node_modules above it has tsx. {fix}")
