"""The builtins that change the shell's own state."""

from collections.abc import Callable, Sequence
from posixpath import normpath

from msgspec.structs import replace

from barry.policy.shell.arguments import ParsedArguments
from barry.policy.shell.scope import Outcome, Scope, any_status
from barry.policy.shell.script import ScriptBuilder, absolute
from barry.policy.shell.unknown import UNKNOWN, UNKNOWN_WORDS

_FOLDER_STACK = "DIRSTACK"
SHELL_BUILTINS = frozenset(
    """. : [ alias bg bind break builtin caller cd command compgen complete compopt continue coproc declare dirs disown
    echo enable eval exec exit export false fc fg getopts hash help history jobs kill let local logout mapfile popd
    printf pushd pwd read readarray readonly return set shift shopt source suspend test time times trap true type
    typeset ulimit umask unalias unset wait""".split()
)
"""The commands that bash runs without starting a program."""


def _enter_folder(word: str, scope: Scope, builder: ScriptBuilder, *, physical: bool = False) -> Outcome:
    folder = absolute(scope.text("OLDPWD") if word == "-" else word, scope.cwd)
    if UNKNOWN not in folder:
        folder = builder.disk.resolve(folder) if physical else normpath(folder)
    surely_succeeds = not builder.removes_folders and builder.is_folder(folder)
    if "CDPATH" in scope.variables and not word.startswith(("/", ".")):
        return [scope.moved_to(folder), scope.moved_to(absolute(word, scope.text("CDPATH")))], [scope]
    return [scope.moved_to(folder)], [] if surely_succeeds else [scope]


def _cd(parsed: ParsedArguments, scope: Scope, builder: ScriptBuilder) -> Outcome:
    word = parsed.operands[0] if parsed.operands else scope.text("HOME")
    return _enter_folder(word, scope, builder, physical="-P" in parsed.options)


def _pushd(parsed: ParsedArguments, scope: Scope, builder: ScriptBuilder) -> Outcome:
    if len(parsed.argv) != 2 or parsed.argv[1].startswith(("+", "-")):
        return [scope.forget([_FOLDER_STACK]).moved_to(UNKNOWN)], [scope]
    entered, failed = _enter_folder(parsed.argv[1], scope, builder)
    stack = (scope.cwd, *(scope.get(_FOLDER_STACK) or ())[:32])
    return [inside.set(_FOLDER_STACK, stack) for inside in entered], failed


def _popd(parsed: ParsedArguments, scope: Scope, builder: ScriptBuilder) -> Outcome:
    stack = scope.get(_FOLDER_STACK)
    if not stack or len(parsed.argv) > 1:
        return [scope.forget([_FOLDER_STACK]).moved_to(UNKNOWN)], [scope]
    return [scope.set(_FOLDER_STACK, stack[1:]).moved_to(stack[0])], []


def _declare(parsed: ParsedArguments, scope: Scope, builder: ScriptBuilder) -> Outcome:
    """The walker has already made the plain assignments. The operands left are bare names, or quoted assignments."""
    options = parsed.options
    if parsed.program != "export" and not options.keys().isdisjoint(("-n", "-l", "-u", "-c")):
        scope = replace(scope, indirect=True)
    exports = ("-x" in options or parsed.program == "export") and "-n" not in options
    for operand in parsed.operands:
        builder.disk.spend(scope.size // 50)
        name, equals, value = operand.partition("=")
        if equals or UNKNOWN in name or parsed.program == "local":
            is_plain = equals and name.isidentifier() and not value.startswith("(")
            scope = scope.set(name, (value,)) if is_plain else _overwritten(scope, [name.rstrip("+")])
        scope = replace(scope, exported=scope.exported | {name} if exports else scope.exported - {name})
    return any_status(scope)


def _overwritten(scope: Scope, names: Sequence[str]) -> Scope:
    if any(UNKNOWN in name for name in names):
        # As in `export $(cat settings)`. To suspect `PATH` or `HOME` there would deny too much.
        return scope.forget(scope.variables.keys() - {"HOME", "PWD", "PATH"})
    return scope.forget(name.partition("[")[0] for name in names)


def _read(parsed: ParsedArguments, scope: Scope, builder: ScriptBuilder) -> Outcome:
    names = [*parsed.operands, *parsed.options.get("-a", ()), "REPLY", "MAPFILE"]
    return any_status(_overwritten(scope, names))


def _getopts(parsed: ParsedArguments, scope: Scope, builder: ScriptBuilder) -> Outcome:
    return any_status(_overwritten(scope, [*parsed.argv[2:3], "OPTARG", "OPTIND"]))


def _printf(parsed: ParsedArguments, scope: Scope, builder: ScriptBuilder) -> Outcome:
    first, *others = parsed.argv[1:3] or [""]
    return any_status(_overwritten(scope, [first[2:]] if first[2:] else others) if first[:2] == "-v" else scope)


def _let(parsed: ParsedArguments, scope: Scope, builder: ScriptBuilder) -> Outcome:
    text = " ".join(parsed.argv[1:])
    builder.disk.spend(len(scope.variables) * len(text) // 1000)
    return any_status(scope.forget([name for name in scope.variables if name in text]))


def _unset(parsed: ParsedArguments, scope: Scope, builder: ScriptBuilder) -> Outcome:
    names = parsed.operands
    functions = {name: body for name, body in scope.functions.items() if name not in names}
    scope = replace(scope, functions={} if UNKNOWN in "".join(names) else functions)
    if "-f" in parsed.options:
        return any_status(scope)
    # Removing a variable such as `PAGER` makes nothing new run.
    emptied = _overwritten(scope, names)
    return any_status(replace(emptied.set("IFS", None) if "IFS" in names else emptied, tampered=scope.tampered))


def _set(parsed: ParsedArguments, scope: Scope, builder: ScriptBuilder) -> Outcome:
    if "-a" in parsed.options or "allexport" in parsed.options.get("-o", ()):
        scope = replace(scope, options=scope.options | {"allexport"})
    if parsed.operands or "--" in parsed.argv:
        scope = scope.set("@", tuple(parsed.operands))
    return any_status(scope)


def _shift(parsed: ParsedArguments, scope: Scope, builder: ScriptBuilder) -> Outcome:
    arguments = scope.get("@")
    count = parsed.operands[0] if parsed.operands else "1"
    if arguments is None or not count.isdecimal() or len(count) > 8 or UNKNOWN_WORDS in "".join(arguments):
        return any_status(scope.set("@", None))
    return any_status(scope.set("@", arguments[int(count) :]) if int(count) <= len(arguments) else scope)


def _shopt(parsed: ParsedArguments, scope: Scope, builder: ScriptBuilder) -> Outcome:
    names = frozenset(parsed.operands)
    options = scope.options | names if "-s" in parsed.options else scope.options
    return any_status(replace(scope, options=options - names if "-u" in parsed.options else options))


def _alias(parsed: ParsedArguments, scope: Scope, builder: ScriptBuilder) -> Outcome:
    for operand in parsed.operands:
        builder.disk.spend(scope.size // 50)
        name, equals, code = operand.partition("=")
        if equals:
            scope = scope.set(alias_key(name), (code,))
    return any_status(scope)


def alias_key(name: str) -> str:
    """Aliases are kept among the variables, under names that no variable can have."""
    return "alias " + name


BUILTINS: dict[str, Callable[[ParsedArguments, Scope, ScriptBuilder], Outcome]] = {
    "alias": _alias,
    "cd": _cd,
    "declare": _declare,
    "exit": lambda *_: ([], []),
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
