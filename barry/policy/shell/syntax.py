"""The tree that the parser builds. It keeps only what bears on which commands run, and with what words."""

from __future__ import annotations

from typing import TypeAlias

from msgspec import Struct


class Unquoted(Struct):
    """Text in which braces, globs and a leading tilde are expanded."""

    text: str


class Parameter(Struct):
    """`$name`, or `${<prefix>name[subscript]<operator>operand}`."""

    name: str
    quoted: bool
    prefix: str = ""
    subscript: Word | None = None
    operator: str = ""
    operand: Word = ""


class Substitution(Struct):
    """`$(...)` or backticks; with a `direction`, `<(...)` or `>(...)`."""

    body: Node
    quoted: bool
    direction: str = ""


class Arithmetic(Struct):
    parts: tuple[Part, ...]


Part: TypeAlias = str | Unquoted | Parameter | Substitution | Arithmetic
"""A plain string is text that stands for itself."""

Word: TypeAlias = str | tuple[Part, ...]
"""Most words need no expansion, and are kept as the string that they come to."""


class Assignment(Struct):
    name: str
    value: Word | list[Word]
    """A list for an array."""
    appends: bool
    subscript: Word | None


class Redirect(Struct):
    descriptor: str
    operator: str
    target: Word
    """For a heredoc, its body, filled in when the parser reaches the end of the line."""


class Simple(Struct):
    text: str
    assignments: list[Assignment]
    words: list[Word]
    declarations: list[Assignment]
    """The assignments among the arguments of `export`, `local` and their kin."""
    redirects: list[Redirect]


class Pipeline(Struct):
    commands: list[Node]


class Negation(Struct):
    body: Node


class Chain(Struct):
    """Commands joined by `&&` and `||`. It is flat, so that a long one costs no recursion."""

    first: Node
    rest: list[tuple[str, Node]]


class Block(Struct):
    commands: list[Node]


class Subshell(Struct):
    """Also a command sent to the background."""

    body: Node


class Compound(Struct):
    """One level of nesting, with the redirections that follow it."""

    body: Node
    redirects: list[Redirect]


class If(Struct):
    branches: list[tuple[Node, Node]]
    otherwise: Node | None


class While(Struct):
    """Also `until` and `for ((...))`."""

    condition: Node
    body: Node


class For(Struct):
    name: str
    words: list[Word]
    body: Node


class Case(Struct):
    words: list[Word]
    """The subject and every pattern."""
    arms: list[Node]
    falls_through: bool


class Function(Struct):
    name: str
    body: Node


class Expression(Struct):
    """`[[ ... ]]` or `(( ... ))`: words that are expanded and not run."""

    words: list[Word]


Node: TypeAlias = (
    Simple | Pipeline | Negation | Chain | Block | Subshell | Compound | If | While | For | Case | Function | Expression
)
