"""The builtins that change the shell's own state."""

from collections.abc import Callable, Sequence
from posixpath import normpath

from msgspec.structs import replace

from barry.policy.shell.arguments import ParsedArguments
from barry.policy.shell.findings import ScriptBuilder, absolute
from barry.policy.shell.scope import Outcome, Scope
from barry.policy.shell.unknown import UNKNOWN, UNKNOWN_WORDS

_FOLDER_STACK = "DIRSTACK"


def _always(scope: Scope) -> Outcome:
    scopes = [scope]
    return scopes, scopes


def _enter(word: str, scope: Scope, findings: ScriptBuilder, *, physical: bool = False) -> Outcome:
    folder = absolute(scope.text("OLDPWD") if word == "-" else word, scope.cwd)
    if UNKNOWN not in folder:
        folder = findings.disk.resolve(folder) if physical else normpath(folder)
    is_sure = not findings.removes_folders and findings.is_folder(folder)
    if "CDPATH" in scope.variables and not word.startswith(("/", ".")):
        return [scope.moved_to(folder), scope.moved_to(absolute(word, scope.text("CDPATH")))], [scope]
    return [scope.moved_to(folder)], [] if is_sure else [scope]


def _cd(reading: ParsedArguments, scope: Scope, findings: ScriptBuilder) -> Outcome:
    word = reading.operands[0] if reading.operands else scope.text("HOME")
    return _enter(word, scope, findings, physical="-P" in reading.options)


def _pushd(reading: ParsedArguments, scope: Scope, findings: ScriptBuilder) -> Outcome:
    if len(reading.argv) != 2 or reading.argv[1].startswith(("+", "-")):
        return [scope.forget([_FOLDER_STACK]).moved_to(UNKNOWN)], [scope]
    entered, failed = _enter(reading.argv[1], scope, findings)
    stack = (scope.cwd, *(scope.get(_FOLDER_STACK) or ())[:32])
    return [inside.set(_FOLDER_STACK, stack) for inside in entered], failed


def _popd(reading: ParsedArguments, scope: Scope, findings: ScriptBuilder) -> Outcome:
    stack = scope.get(_FOLDER_STACK)
    if not stack or len(reading.argv) > 1:
        return [scope.forget([_FOLDER_STACK]).moved_to(UNKNOWN)], [scope]
    return [scope.set(_FOLDER_STACK, stack[1:]).moved_to(stack[0])], []


def _declare(reading: ParsedArguments, scope: Scope, findings: ScriptBuilder) -> Outcome:
    """The walker has made the assignments that were written as such. These are names, or quoted ones."""
    options = reading.options
    if reading.program != "export" and not options.keys().isdisjoint(("-n", "-l", "-u", "-c")):
        scope = replace(scope, indirect=True)
    exports = ("-x" in options or reading.program == "export") and "-n" not in options
    for operand in reading.operands:
        findings.disk.spend(scope.size // 50)
        name, equals, value = operand.partition("=")
        if equals or UNKNOWN in name or reading.program == "local":
            is_plain = equals and name.isidentifier() and not value.startswith("(")
            scope = scope.set(name, (value,)) if is_plain else _overwritten(scope, [name.rstrip("+")])
        scope = replace(scope, exported=scope.exported | {name} if exports else scope.exported - {name})
    return _always(scope)


def _overwritten(scope: Scope, names: Sequence[str]) -> Scope:
    if any(UNKNOWN in name for name in names):
        # As in `export $(cat settings)`. To suspect `PATH` or `HOME` there would deny too much.
        return scope.forget(scope.variables.keys() - {"HOME", "PWD", "PATH"})
    return scope.forget(name.partition("[")[0] for name in names)


def _read(reading: ParsedArguments, scope: Scope, findings: ScriptBuilder) -> Outcome:
    names = [*reading.operands, *reading.options.get("-a", ()), "REPLY", "MAPFILE"]
    return _always(_overwritten(scope, names))


def _getopts(reading: ParsedArguments, scope: Scope, findings: ScriptBuilder) -> Outcome:
    return _always(_overwritten(scope, [*reading.argv[2:3], "OPTARG", "OPTIND"]))


def _printf(reading: ParsedArguments, scope: Scope, findings: ScriptBuilder) -> Outcome:
    first, *others = reading.argv[1:3] or [""]
    return _always(_overwritten(scope, [first[2:]] if first[2:] else others) if first[:2] == "-v" else scope)


def _let(reading: ParsedArguments, scope: Scope, findings: ScriptBuilder) -> Outcome:
    text = " ".join(reading.argv[1:])
    findings.disk.spend(len(scope.variables) * len(text) // 1000)
    return _always(scope.forget([name for name in scope.variables if name in text]))


def _unset(reading: ParsedArguments, scope: Scope, findings: ScriptBuilder) -> Outcome:
    names = reading.operands
    functions = {name: body for name, body in scope.functions.items() if name not in names}
    scope = replace(scope, functions={} if UNKNOWN in "".join(names) else functions)
    if "-f" in reading.options:
        return _always(scope)
    # Removing a variable such as `PAGER` makes nothing new run.
    emptied = _overwritten(scope, names)
    return _always(replace(emptied.set("IFS", None) if "IFS" in names else emptied, tampered=scope.tampered))


def _set(reading: ParsedArguments, scope: Scope, findings: ScriptBuilder) -> Outcome:
    if "-a" in reading.options or "allexport" in reading.options.get("-o", ()):
        scope = replace(scope, options=scope.options | {"allexport"})
    if reading.operands or "--" in reading.argv:
        scope = scope.set("@", tuple(reading.operands))
    return _always(scope)


def _shift(reading: ParsedArguments, scope: Scope, findings: ScriptBuilder) -> Outcome:
    arguments = scope.get("@")
    count = reading.operands[0] if reading.operands else "1"
    if arguments is None or not count.isdecimal() or len(count) > 8 or UNKNOWN_WORDS in "".join(arguments):
        return _always(scope.set("@", None))
    return _always(scope.set("@", arguments[int(count) :]) if int(count) <= len(arguments) else scope)


def _shopt(reading: ParsedArguments, scope: Scope, findings: ScriptBuilder) -> Outcome:
    names = frozenset(reading.operands)
    options = scope.options | names if "-s" in reading.options else scope.options
    return _always(replace(scope, options=options - names if "-u" in reading.options else options))


def _alias(reading: ParsedArguments, scope: Scope, findings: ScriptBuilder) -> Outcome:
    for operand in reading.operands:
        findings.disk.spend(scope.size // 50)
        name, equals, code = operand.partition("=")
        if equals:
            scope = scope.set(alias_key(name), (code,))
    return _always(scope)


def alias_key(name: str) -> str:
    """Aliases are kept among the variables, under names that no variable can have."""
    return "alias " + name


def _exit(reading: ParsedArguments, scope: Scope, findings: ScriptBuilder) -> Outcome:
    return [], []


BUILTINS: dict[str, Callable[[ParsedArguments, Scope, ScriptBuilder], Outcome]] = {
    "alias": _alias,
    "cd": _cd,
    "declare": _declare,
    "exit": _exit,
    "export": _declare,
    "getopts": _getopts,
    "let": _let,
    "local": _declare,
    "mapfile": _read,
    "popd": _popd,
    "printf": _printf,
    "pushd": _pushd,
    "read": _read,
    "readarray": _read,
    "readonly": _declare,
    "set": _set,
    "shift": _shift,
    "shopt": _shopt,
    "typeset": _declare,
    "unset": _unset,
}
