"""Follows one simple command: its assignments, its redirections, and whatever its first word names."""

import re
from abc import ABC, abstractmethod
from collections.abc import Sequence

from msgspec.structs import replace

from barry.policy.shell import syntax
from barry.policy.shell.builtins import BUILTINS, alias_key
from barry.policy.shell.effects import examine
from barry.policy.shell.expansion import PROCESS_PIPE, Expander, hides_command
from barry.policy.shell.findings import ScriptBuilder, absolute, is_stream, quotation
from barry.policy.shell.invocation import Input, NestedCommand, Setting
from barry.policy.shell.limits import check_length, deeper
from barry.policy.shell.parser import parse
from barry.policy.shell.scope import Outcome, Scope, either
from barry.policy.shell.script import CommandRun
from barry.policy.shell.unknown import UNKNOWN, UNKNOWN_WORDS, is_opaque
from barry.protocol.policy import FileUse, NetworkUse

_SOCKET = re.compile(r"/dev/(?:tcp|udp)/([^/]*)/([0-9]{1,5}\Z)?")
_DESCRIPTOR = re.compile(r"[0-9]*-?")
_TAKE_VARIABLE_NAMES = frozenset({"[", "declare", "let", "local", "printf", "read", "test", "typeset", "unset"})
_JUMPS = ("break", "continue", "return")
_CHARACTERS_PER_STEP = 4


class Commands(ABC):
    """The half of the walker that deals with single commands. The other half supplies control flow."""

    def __init__(self, findings: ScriptBuilder) -> None:
        self.findings = findings
        self.jumps: list[Scope] = []
        """The scopes in which a `break`, `continue` or `return` was reached."""
        self.locals: list[str] = []
        self.traps: list[tuple[str, Setting]] = []
        self.output: str | None = None
        """What the latest command prints, if that is plain to see."""

    @abstractmethod
    def walk(self, node: syntax.Node, scopes: list[Scope], setting: Setting) -> Outcome: ...

    @abstractmethod
    def call(self, function: syntax.Function, arguments: Sequence[str], scope: Scope, setting: Setting) -> Outcome: ...

    def run_code(self, code: str, scope: Scope, setting: Setting) -> Outcome:
        check_length(len(code), "the command")
        self.findings.disk.spend(1 + len(code) // _CHARACTERS_PER_STEP)
        # Unknown text in code may be any commands at all. A file's name, or a variable of the environment, is
        # given the benefit of the doubt where it is only an argument.
        if UNKNOWN in code and setting.computed and not setting.templated and not setting.remote:
            self.give_up(setting.wrapper.text if setting.wrapper else code)
        tree, error = parse(code, setting.depth)
        if error and not setting.remote:
            self.findings.unparsed = self.findings.unparsed or quotation(error)
        return self.walk(tree, [scope], replace(setting, templated=False) if setting.templated else setting)

    def give_up(self, text: str) -> None:
        self.findings.runs.append(CommandRun(quotation(text), unknowable=True))

    def expander(self, scope: Scope, setting: Setting) -> Expander:
        def substitute(part: syntax.Substitution, scope: Scope) -> None:
            stdin = Input("pipe") if part.direction == ">" else setting.stdin
            self.walk(part.body, [scope], replace(setting, depth=deeper(setting.depth), stdin=stdin))

        return Expander(scope, self.findings.disk, substitute, self.give_up)

    def simple(self, node: syntax.Simple, scope: Scope, setting: Setting) -> Outcome:
        expander = self.expander(scope, setting)
        succeeded, failed = self._simple(node, expander, setting)
        if expander.defaulted and (unset := {name: () for name in expander.defaulted if name not in scope.variables}):
            # `${name:-default}` is followed a second time, as if the variable weren't set.
            without = replace(scope, variables={**scope.variables, **unset})
            also = self._simple(node, self.expander(without, setting), setting)
            return either(succeeded, also[0]), either(failed, also[1])
        return succeeded, failed

    def _simple(self, node: syntax.Simple, expander: Expander, setting: Setting) -> Outcome:
        argv = expander.arguments(node.words)
        if node.redirects:
            setting = self.redirect(node.redirects, expander, setting)
        for declaration in node.declarations:
            self._assign(declaration, expander, export=argv[0] == "export" or "-x" in argv)
        if argv and argv[0] in ("local", "declare", "typeset"):
            self.locals += [*(declaration.name for declaration in node.declarations), *argv[1:]]
        before = expander.scope
        for assignment in node.assignments:
            self._assign(assignment, expander, export=bool(argv))
        scope = expander.scope
        if not argv:
            return [scope], [scope]
        if argv == ["exec"] and setting.stdin.source in ("pipe", "text"):
            self.findings.input_replaced = True
        if not setting.computed and (expander.computed or scope.computed or scope.indirect):
            setting = replace(setting, computed=True)
        outcome = self._dispatch(argv, quotation(node.text), scope, setting)
        self.output = _printed(argv, setting.stdin)
        if not node.assignments:
            return outcome
        names = [assignment.name for assignment in node.assignments]
        succeeded, failed = ([_restored(after, before, scope, names) for after in scopes] for scopes in outcome)
        return succeeded, failed

    def redirect(self, redirects: list[syntax.Redirect], expander: Expander, setting: Setting) -> Setting:
        """Record the files, and return the setting with its new standard input."""
        for redirect in redirects:
            operator = redirect.operator
            if operator.startswith("<<"):
                stdin = Input("text", expander.text(redirect.target))
                setting = replace(setting, computed=setting.computed or expander.computed)
            else:
                targets = expander.arguments([redirect.target])
                for target in targets:
                    self._open(operator, target, expander.scope, setting)
                is_pipe = operator == "<&" or any(
                    t == PROCESS_PIPE or is_stream(t) or _SOCKET.match(t) for t in targets
                )
                stdin = Input("pipe" if is_pipe and targets != ["/dev/null"] else "file")
            if operator[0] == "<" and redirect.descriptor in ("", "0"):
                setting = replace(setting, stdin=stdin)
        return setting

    def _open(self, operator: str, target: str, scope: Scope, setting: Setting) -> None:
        if is_stream(target) or (operator in (">&", "<&") and _DESCRIPTOR.fullmatch(target)) or setting.remote:
            return
        findings = self.findings
        socket = _SOCKET.match(target)
        writes = ">" in operator
        if writes and (socket or UNKNOWN in target or UNKNOWN in scope.cwd):
            findings.runs.append(CommandRun(quotation(f"{operator} {target}"), harmless=True))
        if socket:
            host = None if UNKNOWN in socket[1] else socket[1]
            findings.add_network(NetworkUse(host, int(socket[2]) if socket[2] else None, writes, target))
            return
        path = absolute(target, scope.cwd)
        if operator[0] == "<":
            findings.add_file(FileUse(path, "read"))
        if writes:
            findings.add_file(FileUse(path, "write"))

    def _assign(self, assignment: syntax.Assignment, expander: Expander, *, export: bool) -> None:
        value: tuple[str, ...] | None
        if isinstance(assignment.value, list):
            value = tuple(expander.arguments(assignment.value))
            is_keyed = any(element.startswith("[") for element in value)
        else:
            value = (expander.text(assignment.value),)
            is_keyed = False
        scope = expander.scope
        if assignment.appends and isinstance(assignment.value, list):
            value = (*(scope.variables.get(assignment.name, (UNKNOWN_WORDS,))), *value)
        elif assignment.appends:
            value = (scope.text(assignment.name) + value[0],)
        elif not isinstance(assignment.value, list):
            value += scope.variables.get(assignment.name, ())[1:]
        self.findings.disk.spend(1 + (scope.size + len(value) + sum(map(len, value)) // 10) // 50)
        if assignment.subscript is not None:
            expander.calculate(assignment.subscript)
        if assignment.subscript is not None or is_keyed:
            value = None
        expander.scope = expander.scope.set(assignment.name, value, export=export or "allexport" in scope.options)

    def _dispatch(self, argv: Sequence[str], text: str, scope: Scope, setting: Setting) -> Outcome:
        name = argv[0]
        if alias := scope.variables.get(alias_key(name)):
            # Whether aliases are expanded depends on the shell, so both meanings are followed.
            inner = scope.set(alias_key(name), None).set("@", tuple(argv[1:]))
            self.run_code(alias[0] + ' "$@"', inner, replace(setting, depth=deeper(setting.depth), computed=True))
        if function := scope.functions.get(name):
            return self.call(function, argv[1:], scope, setting)
        return self._builtin_or_program(argv, text, scope, setting)

    def _builtin_or_program(self, argv: Sequence[str], text: str, scope: Scope, setting: Setting) -> Outcome:
        name = argv[0]
        run, launches = examine(argv, text, scope, setting, self.findings)
        self.findings.runs.append(run)
        if name in _TAKE_VARIABLE_NAMES and any(map(hides_command, argv)):
            self.give_up(text)
        if name in BUILTINS and run.reading:
            self.findings.disk.spend(len(argv) * (1 + scope.size // 50))
            return BUILTINS[name](run.reading, scope, self.findings)
        if name in _JUMPS:
            self.jumps = either(self.jumps, [scope])
        elif name == "trap" and run.reading and len(operands := run.reading.operands) > 1 and operands[0] != "-":
            inner = replace(setting, depth=deeper(setting.depth), wrapper=run)
            self.run_code(operands[0], scope, inner)
            self.traps.append((operands[0], inner))
        for launch in launches:
            inner = replace(launch.setting, depth=deeper(setting.depth), wrapper=run)
            # These three run their command in this very shell.
            if name == "eval":
                return self.run_code(str(launch.command), scope, replace(inner, computed=True))
            if name in ("builtin", "command"):
                return self._builtin_or_program(launch.command, text, scope, inner)
            self._launch(replace(launch, setting=inner))
        scopes = [scope]
        return scopes, scopes

    def _launch(self, launch: NestedCommand) -> None:
        command, setting = launch.command, launch.setting
        if isinstance(command, str):
            self.run_code(command, launch.scope, setting)
            return
        text = quotation(" ".join(command))
        run, launches = examine(command, text, launch.scope, setting, self.findings)
        self.findings.runs.append(run)
        for inner in launches:
            self._launch(replace(inner, setting=replace(inner.setting, depth=deeper(setting.depth), wrapper=run)))


def _restored(after: Scope, before: Scope, during: Scope, names: list[str]) -> Scope:
    """Undo the assignments that were made for one command."""
    tampered = before.tampered if during.tampered else after.tampered
    for name in names:
        after = after.set(name, before.variables.get(name))
    exported = after.exported.difference(names) | before.exported.intersection(names)
    return replace(after, exported=exported, tampered=tampered)


def _printed(argv: Sequence[str], stdin: Input) -> str | None:
    if argv[0] in ("echo", "printf"):
        text = " ".join(word for word in argv[1:] if word not in ("-e", "-n", "%s", "%s\\n"))
        return None if is_opaque(text) or "\\" in text.replace("\\n", "") else text.replace("\\n", "\n")
    return stdin.text if len(argv) == 1 and argv[0] == "cat" else None
