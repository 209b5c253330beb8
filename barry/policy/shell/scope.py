"""The state of the shell at one point of a script.

Which way a branch goes is seldom known, so the walker carries a list of scopes, one for each way that
things may have gone. The list is kept short by merging scopes and forgetting where they differ.
"""

from __future__ import annotations

import re
from collections.abc import Iterable
from typing import TypeAlias

from msgspec import Struct
from msgspec.structs import replace

from barry.policy.shell.limits import LONGEST_PATH
from barry.policy.shell.syntax import Function
from barry.policy.shell.unknown import UNKNOWN

_MAX_SCOPES = 8

INHERITED = frozenset({"HOME", "BARRY_HOME"})
"""The variables of the environment whose values are known."""

_CHANGES_WHAT_RUNS = re.compile(
    r"PATH|SHELL|SHELLOPTS|BASHOPTS|BASH_\w+|PS4|PROMPT_COMMAND|ZDOTDIR|HOME|XDG_CONFIG_HOME|(LD|DYLD)_\w+"
    r"|\w*(PAGER|EDITOR|ASKPASS|BROWSER)|VISUAL|LESS(OPEN|CLOSE)?|GCONV_PATH|RSYNC_RSH|TAR_OPTIONS"
    r"|GIT_(SSH\w*|CONFIG\w*|EXEC_PATH|EXTERNAL_DIFF|PROXY_COMMAND|TEMPLATE_DIR|TRACE\w*)"
    r"|RIPGREP_CONFIG_PATH|CURL_HOME|WGETRC|NODE_OPTIONS|PYTHON(HOME|STARTUP)|PERL5(OPT|LIB)|RUBYOPT"
    r"|JAVA_TOOL_OPTIONS|RUSTC_WRAPPER|(?i:npm_config_(script_shell|node_options))"
)


class Scope(Struct, frozen=True):
    cwd: str
    variables: dict[str, tuple[str, ...]]
    """Every value is an array, and `@` holds the arguments. A variable that is absent is unknown."""
    exported: frozenset[str] = INHERITED
    functions: dict[str, Function] = {}
    options: frozenset[str] = frozenset()
    """The options that `shopt` has set."""
    tampered: bool = False
    """A variable that changes what programs run has been set."""
    indirect: bool = False
    """An assignment may no longer do as it says (`declare -n`), so no variable is known."""
    computed: bool = False
    """The script has set a variable to an unknown value, so an unknown variable may not be the environment's."""

    @property
    def size(self) -> int:
        """A measure of the work of copying or comparing the scope."""
        return len(self.variables) + len(self.exported) + len(self.functions)

    def get(self, name: str) -> tuple[str, ...] | None:
        return None if self.indirect else self.variables.get(name)

    def text(self, name: str) -> str:
        value = self.get(name)
        return UNKNOWN if value is None else value[0] if value else ""

    def set(self, name: str, value: tuple[str, ...] | None, *, export: bool = False) -> Scope:
        variables = self.variables.copy()
        if value is None:
            variables.pop(name, None)
        else:
            variables[name] = value
        return replace(
            self,
            variables=variables,
            exported=self.exported | {name} if export else self.exported,
            options=self.options | {"dotglob"} if name == "GLOBIGNORE" else self.options,
            tampered=self.tampered or _CHANGES_WHAT_RUNS.fullmatch(name) is not None,
            computed=self.computed or (name != "0" if value is None else UNKNOWN in "".join(value)),
        )

    def forget(self, names: Iterable[str]) -> Scope:
        scope = self
        for name in names:
            # An absent `IFS` is the default one, so an unknown `IFS` has to be spelled out.
            scope = scope.set(name, (UNKNOWN,) if name == "IFS" else None)
        return scope

    def moved_to(self, folder: str) -> Scope:
        folder = folder if len(folder) <= LONGEST_PATH else UNKNOWN
        return replace(self, cwd=folder, variables={**self.variables, "PWD": (folder,), "OLDPWD": (self.cwd,)})

    def child(self) -> Scope:
        """What a new shell inherits."""
        inherited = {name: value for name, value in self.variables.items() if name in self.exported}
        inherited.pop("IFS", None)
        inherited["PWD"] = (self.cwd,)
        return replace(self, variables=inherited, functions={}, options=frozenset())


Outcome: TypeAlias = tuple[list[Scope], list[Scope]]
"""The scopes in which a command may have succeeded, and those in which it may have failed."""


def any_status(scope: Scope) -> Outcome:
    """The outcome of a command that leaves this scope whether it succeeds or fails."""
    scopes = [scope]
    return scopes, scopes


def either(first: list[Scope], second: list[Scope]) -> list[Scope]:
    """The union of two lists. If that is too long, it is merged into one scope for each working directory."""
    if first is second or not second:
        return first
    scopes = first.copy()
    for scope in second:
        if scope not in scopes:
            scopes.append(scope)
    if len(scopes) <= _MAX_SCOPES:
        return scopes
    folders = list(dict.fromkeys(scope.cwd for scope in scopes))
    if len(folders) > _MAX_SCOPES:
        folders[_MAX_SCOPES - 1 :] = [UNKNOWN]
    common = merged(scopes)
    return [replace(common, cwd=folder) for folder in folders]


def merged(scopes: list[Scope]) -> Scope:
    """One scope that knows only what all of them agree on."""
    first = scopes[0]
    variables = {
        name: value
        for name, value in first.variables.items()
        if all(scope.variables.get(name) == value for scope in scopes)
    }
    if any("IFS" in scope.variables for scope in scopes):
        variables.setdefault("IFS", (UNKNOWN,))
    return Scope(
        first.cwd if all(scope.cwd == first.cwd for scope in scopes) else UNKNOWN,
        variables,
        frozenset.intersection(*(scope.exported for scope in scopes)),
        {
            name: function
            for name, function in first.functions.items()
            if all(scope.functions.get(name) is function for scope in scopes)
        },
        frozenset().union(*(scope.options for scope in scopes)),
        any(scope.tampered for scope in scopes),
        any(scope.indirect for scope in scopes),
        any(scope.computed or scope.variables != variables for scope in scopes),
    )
