"""Reads Codex's `.rules` files. They are Starlark, of which Barry follows lists, variables and `for`."""

import ast
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import msgspec

from barry.policy import globs
from barry.protocol.messages import Refusal
from barry.protocol.policy import HarnessRule, Verdict

_VERDICTS: dict[str, Verdict] = {"prompt": "ask", "forbidden": "deny"}
_MAX_STEPS = 100_000


class _PrefixRule(msgspec.Struct):
    pattern: list[str | list[str]]
    decision: str = "allow"


def read_rules(path: Path) -> list[HarnessRule]:
    """The rules that ask, and then those that forbid, since the strictest wins. Raises `Refusal`."""
    try:
        rules = list(_Reader().run(ast.parse(path.read_text(encoding="utf-8-sig")).body))
    except (OSError, SyntaxError, ValueError, TypeError, RecursionError) as error:
        raise Refusal(f"{path} can't be read ({error}), so Barry can't hold Codex to its rules.") from None
    return [_translated(rule) for decision in _VERDICTS for rule in rules if rule.decision == decision]


def _translated(rule: _PrefixRule) -> HarnessRule:
    words = [[word] if isinstance(word, str) else word for word in rule.pattern]
    regex = " ".join(f"(?:{'|'.join(map(globs.literal_regex, choices))})" for choices in words)
    as_written = f"{rule.decision}: {' '.join(map('|'.join, words))}"
    return HarnessRule(_VERDICTS[rule.decision], "command", ("Bash",), f"{regex}(?: .*)?", as_written)


class _Reader:
    def __init__(self) -> None:
        self._variables: dict[str, Any] = {}
        self._steps = 0

    def run(self, statements: list[ast.stmt]) -> Iterator[_PrefixRule]:
        for statement in statements:
            match statement:
                case ast.Assign([ast.Name(name)], value):
                    self._variables[name] = self._value(value)
                case ast.For(ast.Name(name), items, body):
                    for item in self._value(items):
                        self._variables[name] = item
                        yield from self.run(body)
                case ast.Expr(ast.Call(ast.Name("prefix_rule"), arguments, keywords)):
                    named = dict(zip(_PrefixRule.__struct_fields__, arguments, strict=False))
                    named |= {it.arg: it.value for it in keywords if it.arg in _PrefixRule.__struct_fields__}
                    yield msgspec.convert({name: self._value(node) for name, node in named.items()}, _PrefixRule)
                case ast.Expr(ast.Constant() | ast.Call(ast.Name("host_executable" | "network_rule"))):
                    self._spend(statement)
                case _:
                    raise ValueError(f"line {statement.lineno} is more than a rule, a variable or a `for`")

    def _value(self, node: ast.expr) -> Any:
        value: Any
        match node:
            case ast.Constant():
                value = node.value
            case ast.Name(name) if name in self._variables:
                value = self._variables[name]
            case ast.List(items) | ast.Tuple(items):
                value = [self._value(item) for item in items]
            case ast.BinOp(left, ast.Add(), right):
                value = self._value(left) + self._value(right)
            case _:
                raise ValueError(f"line {node.lineno} has a value that is not text, a list or a variable")
        self._spend(node, len(value) if isinstance(value, list | str) else 0)
        return value

    def _spend(self, node: ast.expr | ast.stmt, size: int = 0) -> None:
        self._steps += 1 + size // 100
        if self._steps > _MAX_STEPS:
            raise ValueError(f"it takes over {_MAX_STEPS:,} steps, by line {node.lineno}")
