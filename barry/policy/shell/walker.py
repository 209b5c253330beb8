"""Follows a script as bash would run it, down every branch, and records what each command would do."""

import re
from collections.abc import Sequence

from msgspec.structs import replace

from barry.policy.disk import Disk
from barry.policy.shell import syntax
from barry.policy.shell.arguments import parse_arguments
from barry.policy.shell.builtins import BUILTINS, alias_key
from barry.policy.shell.effects import analyse_command
from barry.policy.shell.expansion import Expander, hides_command
from barry.policy.shell.invocation import Context, NestedCommand, Stdin
from barry.policy.shell.launchers import guessed_commands
from barry.policy.shell.limits import MAX_BYTES, MAX_DEPTH, CommandTooLarge, check_length, deeper
from barry.policy.shell.parser import parse
from barry.policy.shell.scope import Outcome, Scope, any_status, either, merged
from barry.policy.shell.script import CommandRun, Script, ScriptBuilder, absolute, excerpt, is_stream
from barry.policy.shell.table import lookup
from barry.policy.shell.unknown import UNKNOWN, UNKNOWN_WORDS, is_opaque
from barry.protocol.policy import FileUse, NetworkUse, ProgramStart

_SOCKET = re.compile(r"/dev/(?:tcp|udp)/([^/]*)/([0-9]{1,5}\Z)?")
_DESCRIPTOR = re.compile(r"[0-9]*-?")
_TAKE_VARIABLE_NAMES = frozenset({"[", "declare", "let", "local", "printf", "read", "test", "typeset", "unset"})
_JUMPS = ("break", "continue", "return")
_CHARACTERS_PER_STEP = 4
_GUESSES_IN_A_ROW = 5
_EXACT_ITERATIONS = 2
"""How many iterations of an open-ended loop are followed before what they change is forgotten."""


def analyse(command: str, *, cwd: str, home: str, disk: Disk, barry_home: str | None = None) -> Script:
    """Find what `command` would do. Raises only `OverBudget`, from `disk`."""
    builder = ScriptBuilder(cwd, home, disk)
    variables: dict[str, tuple[str, ...]] = {"HOME": (home,), "PWD": (cwd,)}
    if barry_home:
        variables["BARRY_HOME"] = (barry_home,)
    try:
        if len(command) > MAX_BYTES // 4:
            check_length(len(command[: MAX_BYTES + 1].encode(errors="replace")), "the command")
        if UNKNOWN in command:
            builder.unparsed = "it holds a NUL character"
        _Walker(builder).follow(command.replace(UNKNOWN, ""), Scope(cwd, variables))
    except CommandTooLarge as limit:
        return Script(too_large=str(limit))
    except RecursionError:
        return Script(too_large=f"it has more than {MAX_DEPTH} nested levels")
    except UnicodeError:
        return replace(builder.script(), unparsed="it holds text that no path can")
    return builder.script()


def analyse_program(program: ProgramStart, *, cwd: str, home: str, disk: Disk) -> Script:
    """Find what one program that is starting would do. Its local shell code is left alone, since the program watcher
    will see each program in that code as it starts. Raises only `OverBudget`.
    """
    builder = ScriptBuilder(cwd, home, disk)
    variables: dict[str, tuple[str, ...]] = {
        name: (value,) for name, value in (*program.variables, ("HOME", home), ("PWD", cwd))
    }
    command = NestedCommand(program.argv, Scope(cwd, variables), Context(stdin=Stdin("file")))
    try:
        _Walker(builder, only_what_is_certain=True).launch(command)
    except (CommandTooLarge, RecursionError) as limit:
        return Script(too_large=str(limit))
    return replace(builder.script(), unparsed=None)


class _Walker:
    def __init__(
        self, builder: ScriptBuilder, *, only_what_is_certain: bool = False, guesses: int = _GUESSES_IN_A_ROW
    ) -> None:
        self._guesses_left = guesses
        self.builder, self._only_what_is_certain = builder, only_what_is_certain
        self.jumps: list[Scope] = []
        """The scopes in which a `break`, `continue` or `return` was reached."""
        self.locals: list[str] = []
        self.traps: list[tuple[str, Context]] = []
        self.output: str | None = None
        """What the latest command prints, if that is known."""
        self._uncalled: dict[int, tuple[syntax.Function, Scope, Context]] = {}
        self._called: dict[int, syntax.Function] = {}
        self._call_stack: list[str] = []

    def follow(self, code: str, scope: Scope) -> None:
        outcome = self.run_code(code, scope, Context())
        for trap, context in self.traps[:]:
            self.run_code(trap, merged(either(*outcome) or [scope]), context)
        # A function that isn't called here may still be called by a later command, or by a child shell.
        while self._uncalled:
            function, defined_in, context = self._uncalled.popitem()[1]
            self._call_function(function, [UNKNOWN_WORDS], defined_in, context)

    def walk(self, node: syntax.Node, scopes: list[Scope], context: Context) -> Outcome:
        self.builder.disk.spend(len(scopes) * (1 + scopes[0].size // 50))
        match node:
            case syntax.Simple():
                succeeded, failed = self._simple_command(node, scopes[0], context)
                for scope in scopes[1:]:
                    outcome = self._simple_command(node, scope, context)
                    succeeded, failed = either(succeeded, outcome[0]), either(failed, outcome[1])
                return succeeded, failed
            case syntax.Chain():
                return self._chain(node, scopes, context)
            case syntax.Pipeline():
                self._pipeline(node, scopes, context)
            case syntax.Block():
                return self._block(node, scopes, context)
            case syntax.Compound():
                return self._compound(node, scopes, context)
            case syntax.Subshell():
                self.walk(node.body, scopes, context)
            case syntax.Negation():
                failed, succeeded = self.walk(node.body, scopes, context)
                return succeeded, failed
            case syntax.If():
                scopes = self._if(node, scopes, context)
            case syntax.For():
                scopes = self._for(node, scopes, context)
            case syntax.While():
                scopes = self._while(node, scopes, context)
            case syntax.Case():
                scopes = self._case(node, scopes, context)
            case syntax.Expression():
                scopes = [self._expand(node.words, scope, context, calculates=True) for scope in scopes]
            case syntax.Function():
                if id(node) not in self._called:
                    self._uncalled[id(node)] = node, scopes[0], context
                scopes = [replace(scope, functions={**scope.functions, node.name: node}) for scope in scopes]
        return scopes, scopes

    def _branch(self, node: syntax.Node, scopes: list[Scope], otherwise: list[Scope], context: Context) -> Outcome:
        """With no `scopes` the code seems unreachable. That could be wrong, so it is still walked, in `otherwise`."""
        if scopes:
            return self.walk(node, scopes, context)
        self.walk(node, otherwise, context)
        return [], []

    def _block(self, node: syntax.Block, scopes: list[Scope], context: Context) -> Outcome:
        outcome = scopes, scopes
        for command in node.commands:
            live = either(*outcome)
            scopes = live or scopes
            outcome = self._branch(command, live, scopes, context)
        return outcome

    def _chain(self, node: syntax.Chain, scopes: list[Scope], context: Context) -> Outcome:
        succeeded, failed = self.walk(node.first, scopes, context)
        for operator, command in node.rest:
            if operator == "&&":
                succeeded, more = self._branch(command, succeeded, scopes, context)
                failed = either(failed, more)
            else:
                more, failed = self._branch(command, failed, scopes, context)
                succeeded = either(succeeded, more)
        return succeeded, failed

    def _pipeline(self, node: syntax.Pipeline, scopes: list[Scope], context: Context) -> None:
        for command in node.commands:
            self.walk(command, scopes, context)
            output = self.output if isinstance(command, syntax.Simple) else None
            context = replace(context, stdin=Stdin("pipe", output))

    def _compound(self, node: syntax.Compound, scopes: list[Scope], context: Context) -> Outcome:
        inner = context = replace(context, depth=deeper(context.depth))
        for scope in scopes if node.redirects else ():
            inner = self.redirect(node.redirects, self.expander(scope, context), context)
        if len(scopes) > 1 and inner.stdin.source == "text" and inner.stdin is not context.stdin:
            inner = replace(inner, stdin=Stdin("pipe", inner.stdin.text))
        return self.walk(node.body, scopes, inner)

    def _if(self, node: syntax.If, scopes: list[Scope], context: Context) -> list[Scope]:
        after: list[Scope] = []
        untaken = scopes
        for condition, body in node.branches:
            taken, untaken = self._branch(condition, untaken, scopes, context)
            after = either(after, either(*self._branch(body, taken, scopes, context)))
        if node.otherwise:
            untaken = either(*self._branch(node.otherwise, untaken, scopes, context))
        return either(after, untaken)

    def _case(self, node: syntax.Case, scopes: list[Scope], context: Context) -> list[Scope]:
        after = scopes = [self._expand(node.words, scope, context, calculates=False) for scope in scopes]
        for arm in node.arms:
            after = either(after, either(*self.walk(arm, after if node.falls_through else scopes, context)))
        return after

    def _expand(self, words: list[syntax.Word], scope: Scope, context: Context, *, calculates: bool) -> Scope:
        expander = self.expander(scope, context)
        compares_numbers = calculates and any(
            word in ("-eq", "-ne", "-lt", "-le", "-gt", "-ge", "-v") for word in words
        )
        for word in words:
            if compares_numbers:
                expander.calculate(word)
            else:
                expander.text(word)
        return expander.scope

    def _for(self, node: syntax.For, scopes: list[Scope], context: Context) -> list[Scope]:
        after: list[Scope] = []
        for scope in scopes:
            expander = self.expander(scope, context)
            values = expander.arguments(node.words)
            current = [expander.scope]
            if not values:
                self.walk(node.body, [scope.forget([node.name])], context)
            for value in values:
                one_word = value.replace(UNKNOWN_WORDS, UNKNOWN)
                entered = either([], [before.set(node.name, (one_word,)) for before in current])
                if UNKNOWN in value:
                    current = either(current, self._repeat(node.body, entered, context))
                else:
                    current = self._walk_body(node.body, entered, context) or entered
            after = either(after, current)
        return after

    def _while(self, node: syntax.While, scopes: list[Scope], context: Context) -> list[Scope]:
        """A `case` with one arm makes the body optional in each iteration, which covers `while` and `until`."""
        iteration = syntax.Block([node.condition, syntax.Case([], [node.body], falls_through=False)])
        return self._repeat(iteration, scopes, context)

    def _walk_body(self, body: syntax.Node, scopes: list[Scope], context: Context) -> list[Scope]:
        """The scopes after one pass through a loop or a function, however it is left."""
        outer, self.jumps = self.jumps, []
        after = either(either(*self.walk(body, scopes, context)), self.jumps)
        # A jump may be meant for something further out, as `break 2` is.
        self.jumps = either(outer, self.jumps)
        return after

    def _repeat(self, body: syntax.Node, scopes: list[Scope], context: Context) -> list[Scope]:
        """Follow a loop until another iteration would show nothing new."""
        for _ in range(_EXACT_ITERATIONS):
            new_scopes = [scope for scope in self._walk_body(body, scopes, context) if scope not in scopes]
            if not new_scopes:
                return scopes
            scopes = either(scopes, new_scopes)
        common = merged(scopes)
        while (wider := merged([common, *self._walk_body(body, [common], context)])) != common:
            common = wider
        return either(scopes, [common])

    def _call_function(
        self, function: syntax.Function, arguments: Sequence[str], scope: Scope, context: Context
    ) -> Outcome:
        self._uncalled.pop(id(function), None)
        self._called[id(function)] = function
        inside = scope.set("@", tuple(arguments))
        recursions = self._call_stack.count(function.name)
        if recursions > 1:
            return any_status(scope)
        if recursions:
            # One pass with every variable unknown stands for all deeper recursive calls.
            inside = replace(inside, variables={"HOME": (scope.text("HOME"),)}, computed=True)
        self._call_stack.append(function.name)
        outer = self.locals, self.jumps
        self.locals = []
        ends = self._walk_body(function.body, [inside], context)
        after = either([], [end.forget(self.locals).set("@", scope.variables.get("@")) for end in ends])
        self.locals, self.jumps = outer
        self._call_stack.pop()
        return after, after

    # Simple commands

    def run_code(self, code: str, scope: Scope, context: Context) -> Outcome:
        check_length(len(code), "the command")
        self.builder.disk.spend(1 + len(code) // _CHARACTERS_PER_STEP)
        # Unknown text in code may be any commands at all. But a file's name from `find`, or a variable of the
        # environment, is taken to be only an argument.
        if UNKNOWN in code and context.computed and not context.templated and not context.remote:
            self.record_unknowable(context.wrapper.text if context.wrapper else code)
        tree, error = parse(code, context.depth)
        if error and not context.remote:
            self.builder.unparsed = self.builder.unparsed or excerpt(error)
        return self.walk(tree, [scope], replace(context, templated=False) if context.templated else context)

    def record_unknowable(self, text: str) -> None:
        self.builder.runs.append(CommandRun(excerpt(text), unknowable=True))

    def expander(self, scope: Scope, context: Context) -> Expander:
        def substitute(part: syntax.Substitution, scope: Scope) -> None:
            stdin = Stdin("pipe") if part.direction == ">" else context.stdin
            self.walk(part.body, [scope], replace(context, depth=deeper(context.depth), stdin=stdin))

        return Expander(scope, self.builder.disk, substitute, self.record_unknowable)

    def _simple_command(self, node: syntax.Simple, scope: Scope, context: Context) -> Outcome:
        expander = self.expander(scope, context)
        succeeded, failed = self._run_simple(node, expander, context)
        if expander.defaulted and (unset := {name: () for name in expander.defaulted if name not in scope.variables}):
            # `${name:-default}` is followed a second time, as if the variable weren't set.
            without_variables = replace(scope, variables={**scope.variables, **unset})
            more = self._run_simple(node, self.expander(without_variables, context), context)
            return either(succeeded, more[0]), either(failed, more[1])
        return succeeded, failed

    def _run_simple(self, node: syntax.Simple, expander: Expander, context: Context) -> Outcome:
        argv = expander.arguments(node.words)
        if node.redirects:
            context = self.redirect(node.redirects, expander, context)
        for declaration in node.declarations:
            self._assign(declaration, expander, export=argv[0] == "export" or "-x" in argv)
        if argv and argv[0] in ("local", "declare", "typeset"):
            self.locals += [*(declaration.name for declaration in node.declarations), *argv[1:]]
        before = expander.scope
        for assignment in node.assignments:
            self._assign(assignment, expander, export=bool(argv))
        scope = expander.scope
        if not argv:
            return any_status(scope)
        if argv == ["exec"] and context.stdin.source in ("pipe", "text"):
            self.builder.input_replaced = True
        if not context.computed and (expander.computed or scope.computed or scope.indirect):
            context = replace(context, computed=True)
        outcome = self._dispatch(argv, excerpt(node.text), scope, context)
        self.output = _output_of(argv, context.stdin)
        if not node.assignments:
            return outcome
        names = [assignment.name for assignment in node.assignments]
        succeeded, failed = ([_restored(after, before, scope, names) for after in scopes] for scopes in outcome)
        return succeeded, failed

    def redirect(self, redirects: list[syntax.Redirect], expander: Expander, context: Context) -> Context:
        """Record the files, and return the context with its new standard input."""
        for redirect in redirects:
            operator = redirect.operator
            if operator.startswith("<<"):
                stdin = Stdin("text", expander.text(redirect.target))
                context = replace(context, computed=context.computed or expander.computed)
            else:
                targets = expander.arguments([redirect.target])
                for target in targets:
                    self._open(operator, target, expander.scope, context)
                is_pipe = operator == "<&" or any(is_stream(word) or _SOCKET.match(word) for word in targets)
                stdin = Stdin("pipe" if is_pipe and targets != ["/dev/null"] else "file")
            if operator[0] == "<" and redirect.descriptor in ("", "0"):
                context = replace(context, stdin=stdin)
        return context

    def _open(self, operator: str, target: str, scope: Scope, context: Context) -> None:
        if is_stream(target) or (operator in (">&", "<&") and _DESCRIPTOR.fullmatch(target)) or context.remote:
            return
        builder = self.builder
        socket = _SOCKET.match(target)
        writes = ">" in operator
        if writes and (socket or UNKNOWN in target or UNKNOWN in scope.cwd):
            builder.runs.append(CommandRun(excerpt(f"{operator} {target}"), harmless=True))
        if socket:
            host = None if UNKNOWN in socket[1] else socket[1]
            builder.add_network(NetworkUse(host, int(socket[2]) if socket[2] else None, writes, target))
            return
        path = absolute(target, scope.cwd)
        if operator[0] == "<":
            builder.add_file(FileUse(path, "read"))
        if writes:
            builder.add_file(FileUse(path, "write"))
        if writes and not operator.endswith((">>", "<>")):
            builder.overwrites[path] = None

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
        self.builder.disk.spend(1 + (scope.size + len(value) + sum(map(len, value)) // 10) // 50)
        if assignment.subscript is not None:
            expander.calculate(assignment.subscript)
        if assignment.subscript is not None or is_keyed:
            value = None
        expander.scope = expander.scope.set(assignment.name, value, export=export or "allexport" in scope.options)

    def _dispatch(self, argv: Sequence[str], text: str, scope: Scope, context: Context) -> Outcome:
        name = argv[0]
        if alias := scope.variables.get(alias_key(name)):
            # Whether aliases are expanded depends on the shell, so both meanings are followed.
            inner = scope.set(alias_key(name), None).set("@", tuple(argv[1:]))
            self.run_code(alias[0] + ' "$@"', inner, replace(context, depth=deeper(context.depth), computed=True))
        if function := scope.functions.get(name):
            return self._call_function(function, argv[1:], scope, context)
        return self._builtin_or_program(argv, text, scope, context)

    def _builtin_or_program(self, argv: Sequence[str], text: str, scope: Scope, context: Context) -> Outcome:
        name = argv[0]
        run, launches = analyse_command(argv, text, scope, context, self.builder)
        self._record(run, scope, context)
        if name in _TAKE_VARIABLE_NAMES and any(map(hides_command, argv)):
            self.record_unknowable(text)
        if name in BUILTINS and run.parsed:
            self.builder.disk.spend(len(argv) * (1 + scope.size // 50))
            return BUILTINS[name](run.parsed, scope, self.builder)
        if name in _JUMPS:
            self.jumps = either(self.jumps, [scope])
        elif name == "trap" and run.parsed and len(operands := run.parsed.operands) > 1 and operands[0] != "-":
            inner = replace(context, depth=deeper(context.depth), wrapper=run)
            self.run_code(operands[0], scope, inner)
            self.traps.append((operands[0], inner))
        for launch in launches:
            inner = replace(launch.context, depth=deeper(context.depth), wrapper=run)
            # These three run their command in this very shell.
            if name == "eval":
                return self.run_code(str(launch.command), scope, replace(inner, computed=True))
            if name in ("builtin", "command"):
                return self._builtin_or_program(launch.command, text, scope, inner)
            self.launch(replace(launch, context=inner))
        return any_status(scope)

    def launch(self, launch: NestedCommand) -> None:
        command, context = launch.command, launch.context
        if (
            self._only_what_is_certain
            and not context.remote
            and (isinstance(command, str) or UNKNOWN in "".join(command))
        ):
            return
        if isinstance(command, str):
            self.run_code(command, launch.scope, context)
            return
        text = excerpt(" ".join(command))
        run, launches = analyse_command(command, text, launch.scope, context, self.builder)
        self._record(run, launch.scope, context)
        for inner in launches:
            self.launch(replace(inner, context=replace(inner.context, depth=deeper(context.depth), wrapper=run)))

    def _record(self, run: CommandRun, scope: Scope, context: Context) -> None:
        self.builder.runs.append(run)
        for command in guessed_commands(run.parsed) if run.parsed and self._guesses_left else ():
            self._follow_guess(command, run, scope, context)

    def _follow_guess(self, command: Sequence[str] | str, launcher: CommandRun, scope: Scope, context: Context) -> None:
        """With a builder of its own, since only a guess's commands count, and not its files or hosts."""
        builder = self.builder
        remote = context.remote or bool(launcher.parsed and launcher.parsed.rest_role.startswith("remote"))
        cwd = UNKNOWN if remote else launcher.cwd
        builder.disk.spend(4 + len(command))
        if not isinstance(command, str) and not lookup(command[0].rpartition("/")[2]):
            parsed = parse_arguments(command)
            if not guessed_commands(parsed):  # there is nothing to follow, as with most scripts
                run = CommandRun(excerpt(" ".join(command)), parsed=parsed, wrapper=launcher, home=builder.home)
                builder.guessed_runs.append(replace(run, cwd=cwd, remote=remote, input=launcher.input))
                return
        guesses = ScriptBuilder(builder.start, builder.home, builder.disk)
        walker = _Walker(guesses, only_what_is_certain=self._only_what_is_certain, guesses=self._guesses_left - 1)
        walker.launch(NestedCommand(command, scope.moved_to(cwd), replace(context, wrapper=launcher, remote=remote)))
        builder.guessed_runs += (it for it in (*guesses.runs, *guesses.guessed_runs) if not it.unknowable)


def _restored(after: Scope, before: Scope, during: Scope, names: list[str]) -> Scope:
    """Undo the assignments that were made for one command."""
    tampered = before.tampered if during.tampered else after.tampered
    for name in names:
        after = after.set(name, before.variables.get(name))
    exported = after.exported.difference(names) | before.exported.intersection(names)
    return replace(after, exported=exported, tampered=tampered)


def _output_of(argv: Sequence[str], stdin: Stdin) -> str | None:
    if argv[0] in ("echo", "printf"):
        text = " ".join(word for word in argv[1:] if word not in ("-e", "-n", "%s", "%s\\n"))
        return None if is_opaque(text) or "\\" in text.replace("\\n", "") else text.replace("\\n", "\n")
    return stdin.text if len(argv) == 1 and argv[0] == "cat" else None
