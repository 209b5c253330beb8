"""Follows a script's control flow, down every way that it could go."""

from collections.abc import Sequence

from msgspec.structs import replace

from barry.policy.disk import Disk
from barry.policy.shell import syntax
from barry.policy.shell.commands import Commands
from barry.policy.shell.findings import ScriptBuilder
from barry.policy.shell.invocation import Input, Setting
from barry.policy.shell.limits import MAX_BYTES, MAX_DEPTH, CommandTooLarge, check_length, deeper
from barry.policy.shell.scope import Outcome, Scope, either, merged
from barry.policy.shell.script import Script
from barry.policy.shell.unknown import UNKNOWN, UNKNOWN_WORDS

_EXACT_TURNS = 2
"""How many turns of an open-ended loop are followed before what they change is forgotten."""


def analyse(command: str, *, cwd: str, home: str, disk: Disk, barry_home: str | None = None) -> Script:
    """Find what `command` would do. Raises only `OverBudget`, from `disk`."""
    findings = ScriptBuilder(cwd, home, disk)
    variables: dict[str, tuple[str, ...]] = {"HOME": (home,), "PWD": (cwd,)}
    if barry_home:
        variables["BARRY_HOME"] = (barry_home,)
    try:
        if len(command) > MAX_BYTES // 4:
            check_length(len(command[: MAX_BYTES + 1].encode(errors="replace")), "the command")
        if UNKNOWN in command:
            findings.unparsed = "it holds a NUL character"
        _Walker(findings).follow(command.replace(UNKNOWN, ""), Scope(cwd, variables))
    except CommandTooLarge as limit:
        return Script(too_large=str(limit))
    except RecursionError:
        return Script(too_large=f"it has more than {MAX_DEPTH} nested levels")
    except UnicodeError:
        return replace(findings.script(), unparsed="it holds text that no path can")
    return findings.script()


class _Walker(Commands):
    def __init__(self, findings: ScriptBuilder) -> None:
        super().__init__(findings)
        self._uncalled: dict[int, tuple[syntax.Function, Scope, Setting]] = {}
        self._called: dict[int, syntax.Function] = {}
        self._active: list[str] = []

    def follow(self, code: str, scope: Scope) -> None:
        outcome = self.run_code(code, scope, Setting())
        for trap, setting in self.traps[:]:
            self.run_code(trap, merged(either(*outcome) or [scope]), setting)
        # A function that isn't called here may be by a later command, or by a child that inherits it.
        while self._uncalled:
            function, defined_in, setting = self._uncalled.popitem()[1]
            self.call(function, [UNKNOWN_WORDS], defined_in, setting)

    def walk(self, node: syntax.Node, scopes: list[Scope], setting: Setting) -> Outcome:
        self.findings.disk.spend(len(scopes) * (1 + scopes[0].size // 50))
        match node:
            case syntax.Simple():
                succeeded, failed = self.simple(node, scopes[0], setting)
                for scope in scopes[1:]:
                    outcome = self.simple(node, scope, setting)
                    succeeded, failed = either(succeeded, outcome[0]), either(failed, outcome[1])
                return succeeded, failed
            case syntax.Chain():
                return self._chain(node, scopes, setting)
            case syntax.Pipeline():
                self._pipeline(node, scopes, setting)
            case syntax.Block():
                return self._block(node, scopes, setting)
            case syntax.Compound():
                return self._compound(node, scopes, setting)
            case syntax.Subshell():
                self.walk(node.body, scopes, setting)
            case syntax.Negation():
                failed, succeeded = self.walk(node.body, scopes, setting)
                return succeeded, failed
            case syntax.If():
                scopes = self._if(node, scopes, setting)
            case syntax.For():
                scopes = self._for(node, scopes, setting)
            case syntax.While():
                scopes = self._while(node, scopes, setting)
            case syntax.Case():
                scopes = self._case(node, scopes, setting)
            case syntax.Expression():
                scopes = [self._expand(node.words, scope, setting, calculates=True) for scope in scopes]
            case syntax.Function():
                if id(node) not in self._called:
                    self._uncalled[id(node)] = node, scopes[0], setting
                scopes = [replace(scope, functions={**scope.functions, node.name: node}) for scope in scopes]
        return scopes, scopes

    def _branch(self, node: syntax.Node, scopes: list[Scope], otherwise: list[Scope], setting: Setting) -> Outcome:
        """Code that seems out of reach is still reported, since that judgement could be wrong."""
        if scopes:
            return self.walk(node, scopes, setting)
        self.walk(node, otherwise, setting)
        return [], []

    def _block(self, node: syntax.Block, scopes: list[Scope], setting: Setting) -> Outcome:
        outcome = scopes, scopes
        for command in node.commands:
            live = either(*outcome)
            scopes = live or scopes
            outcome = self._branch(command, live, scopes, setting)
        return outcome

    def _chain(self, node: syntax.Chain, scopes: list[Scope], setting: Setting) -> Outcome:
        succeeded, failed = self.walk(node.first, scopes, setting)
        for operator, command in node.rest:
            if operator == "&&":
                succeeded, also = self._branch(command, succeeded, scopes, setting)
                failed = either(failed, also)
            else:
                also, failed = self._branch(command, failed, scopes, setting)
                succeeded = either(succeeded, also)
        return succeeded, failed

    def _pipeline(self, node: syntax.Pipeline, scopes: list[Scope], setting: Setting) -> None:
        for command in node.commands:
            self.walk(command, scopes, setting)
            output = self.output if isinstance(command, syntax.Simple) else None
            setting = replace(setting, stdin=Input("pipe", output))

    def _compound(self, node: syntax.Compound, scopes: list[Scope], setting: Setting) -> Outcome:
        inner = setting = replace(setting, depth=deeper(setting.depth))
        for scope in scopes if node.redirects else ():
            inner = self.redirect(node.redirects, self.expander(scope, setting), setting)
        if len(scopes) > 1 and inner.stdin.source == "text" and inner.stdin is not setting.stdin:
            inner = replace(inner, stdin=Input("pipe", inner.stdin.text))
        return self.walk(node.body, scopes, inner)

    def _if(self, node: syntax.If, scopes: list[Scope], setting: Setting) -> list[Scope]:
        after: list[Scope] = []
        untaken = scopes
        for condition, body in node.branches:
            taken, untaken = self._branch(condition, untaken, scopes, setting)
            after = either(after, either(*self._branch(body, taken, scopes, setting)))
        if node.otherwise:
            untaken = either(*self._branch(node.otherwise, untaken, scopes, setting))
        return either(after, untaken)

    def _case(self, node: syntax.Case, scopes: list[Scope], setting: Setting) -> list[Scope]:
        after = scopes = [self._expand(node.words, scope, setting, calculates=False) for scope in scopes]
        for arm in node.arms:
            after = either(after, either(*self.walk(arm, after if node.falls_through else scopes, setting)))
        return after

    def _expand(self, words: list[syntax.Word], scope: Scope, setting: Setting, *, calculates: bool) -> Scope:
        expander = self.expander(scope, setting)
        compares_numbers = calculates and any(
            word in ("-eq", "-ne", "-lt", "-le", "-gt", "-ge", "-v") for word in words
        )
        for word in words:
            if compares_numbers:
                expander.calculate(word)
            else:
                expander.text(word)
        return expander.scope

    def _for(self, node: syntax.For, scopes: list[Scope], setting: Setting) -> list[Scope]:
        after: list[Scope] = []
        for scope in scopes:
            expander = self.expander(scope, setting)
            values = expander.arguments(node.words)
            current = [expander.scope]
            if not values:
                self.walk(node.body, [scope.forget([node.name])], setting)
            for value in values:
                entered = either(
                    [],
                    [before.set(node.name, (value.replace(UNKNOWN_WORDS, UNKNOWN),)) for before in current],
                )
                if UNKNOWN in value:
                    current = either(current, self._repeat(node.body, entered, setting))
                else:
                    current = self._turn(node.body, entered, setting) or entered
            after = either(after, current)
        return after

    def _while(self, node: syntax.While, scopes: list[Scope], setting: Setting) -> list[Scope]:
        """The body is optional on every turn, which covers both `while` and `until`."""
        turn = syntax.Block([node.condition, syntax.Case([], [node.body], falls_through=False)])
        return self._repeat(turn, scopes, setting)

    def _turn(self, body: syntax.Node, scopes: list[Scope], setting: Setting) -> list[Scope]:
        """The scopes after one pass through a loop or a function, however it is left."""
        outer, self.jumps = self.jumps, []
        after = either(either(*self.walk(body, scopes, setting)), self.jumps)
        # A jump may be meant for something further out, as `break 2` is.
        self.jumps = either(outer, self.jumps)
        return after

    def _repeat(self, body: syntax.Node, scopes: list[Scope], setting: Setting) -> list[Scope]:
        """Follow a loop until another turn would show nothing new."""
        for _ in range(_EXACT_TURNS):
            fresh = [scope for scope in self._turn(body, scopes, setting) if scope not in scopes]
            if not fresh:
                return scopes
            scopes = either(scopes, fresh)
        common = merged(scopes)
        while (wider := merged([common, *self._turn(body, [common], setting)])) != common:
            common = wider
        return either(scopes, [common])

    def call(self, function: syntax.Function, arguments: Sequence[str], scope: Scope, setting: Setting) -> Outcome:
        self._uncalled.pop(id(function), None)
        self._called[id(function)] = function
        inside = scope.set("@", tuple(arguments))
        recursions = self._active.count(function.name)
        if recursions > 1:
            return [scope], [scope]
        if recursions:
            # One pass that assumes nothing stands for all the deeper ones.
            inside = replace(inside, variables={"HOME": (scope.text("HOME"),)}, computed=True)
        self._active.append(function.name)
        outer = self.locals, self.jumps
        self.locals = []
        ends = self._turn(function.body, [inside], setting)
        after = either([], [end.forget(self.locals).set("@", scope.variables.get("@")) for end in ends])
        self.locals, self.jumps = outer
        self._active.pop()
        return after, after
