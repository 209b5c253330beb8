"""Converts a parsed YAML tree to a manifest's Struct.

msgspec's own conversion hides the keys of mappings in its errors, so this walks the types itself.
"""

import functools
import operator
import re
from collections.abc import Callable, Mapping
from typing import Any, ClassVar, TypeVar, dataclass_transform

import msgspec
from msgspec import inspect as types

from barry.manifests.reader import Located, ManifestError, Node
from barry.wording import listed, suggest

T = TypeVar("T")

_TYPE_NAMES: dict[type, str] = {
    types.StrType: "text",
    types.IntType: "a whole number",
    types.FloatType: "a number",
    types.BoolType: "`true` or `false`",
    types.ListType: "a list (`[a, b]`, or `- a` lines)",
    types.DictType: "a mapping of `key: value` lines",
    types.StructType: "a mapping of `key: value` lines",
}
_LIMITS = {"ge": ("at least", operator.ge), "gt": ("over", operator.gt), "le": ("at most", operator.le)}
_COLLECTION_NAMES: dict[type, str] = {dict: "a mapping", list: "a list"}
_ACCEPTS: dict[type, tuple[type, ...]] = {  # by the type of a node's value, the best fit first
    dict: (types.StructType, types.DictType),
    list: (types.ListType,),
    str: (types.StrType, types.LiteralType),
    int: (types.IntType, types.FloatType, types.StrType),
    float: (types.FloatType, types.StrType),
    bool: (types.BoolType, types.StrType),
    type(None): (types.NoneType, types.StructType),
}


@dataclass_transform(frozen_default=True, field_specifiers=(msgspec.field,))
class Section(msgspec.Struct, frozen=True, kw_only=True, forbid_unknown_fields=True):
    """A mapping in a manifest. A `ValueError` from `__post_init__` is reported at its line."""

    key_errors: ClassVar[Mapping[str, str]] = {}
    """The error messages for particular unknown keys."""


def matching(pattern: str, rule: str) -> msgspec.Meta:
    """Constrains text, with the rule in words for errors and editors."""
    return msgspec.Meta(pattern=f"^(?:{pattern})$", description=rule)


def if_wrong_shape(fix: str) -> msgspec.Meta:
    """The error for a value of the wrong shape. The usual error quotes the value, which here may be a credential."""
    return msgspec.Meta(extra={"misuse": fix})


def convert(node: Node, kind: type[T]) -> T:
    value: T = _convert(node, _type_info(kind), "")
    return value


def plain(node: Node) -> Any:
    if isinstance(node.value, dict):
        return {str(key): plain(value) for key, value in node.value.items()}
    return [plain(item) for item in node.value] if isinstance(node.value, list) else node.value


_type_info: Callable[[type], types.Type] = functools.cache(types.type_info)


def _convert(node: Node, kind: types.Type, key: str) -> Any:
    choices = {type(choice): (choice, rule) for choice, rule in _choices(kind, "")}
    if types.AnyType in choices:
        return plain(node)
    best = next((choices[accepted] for accepted in _ACCEPTS[type(node.value)] if accepted in choices), None)
    if best is None:
        if fix := _wrong_shape_fix(kind):
            raise ManifestError(node.origin, f"{_quoted_key(key)} {fix}.")
        raise _mismatch(node, [choice for choice, _ in choices.values()], key)
    chosen, rule = best
    match chosen, node.value:
        case types.StructType(), dict() | None:
            return _struct(node, chosen, key)
        case types.DictType(key_type=key_type, value_type=value_type, max_length=max_length), dict(entries):
            if max_length is not None and len(entries) != max_length:
                raise ManifestError(node.origin, f"{_quoted_key(key)} takes one name; indent its settings beneath it.")
            mapping = {}
            for name, value in entries.items():
                checked_name = _convert(Node(str(name), name.origin, name), key_type, key)
                mapping[checked_name] = _convert(value, value_type, _join(key, name))
            return mapping
        case types.ListType(item_type=item_type), list(items):
            return [_convert(item, item_type, key) for item in items]
        case types.StrType() | types.LiteralType(), _:
            return _text(node, chosen, rule, key)
        case types.IntType() | types.FloatType(), int(number) | float(number):
            _check_range(number, chosen, node.origin, key)
    return node.value


def _check_range(number: float, kind: types.IntType | types.FloatType, origin: str, key: str) -> None:
    limits = [(words, holds, it) for name, (words, holds) in _LIMITS.items() if (it := getattr(kind, name)) is not None]
    if not all(holds(number, limit) for _, holds, limit in limits):
        allowed = " and ".join(f"{words} {int(limit):,}" for words, _, limit in limits)
        raise ManifestError(origin, f"{_quoted_key(key)} must be {allowed}, not {number}.")


def _choices(kind: types.Type, rule: str) -> list[tuple[types.Type, str]]:
    """Each member of a union, with the words that `matching` gave for its pattern."""
    if isinstance(kind, types.Metadata):
        return _choices(kind.type, (kind.extra_json_schema or {}).get("description", rule))
    if isinstance(kind, types.UnionType):
        return [choice for member in kind.types for choice in _choices(member, rule)]
    return [(kind, rule)]


def _wrong_shape_fix(kind: types.Type) -> str | None:
    if isinstance(kind, types.UnionType):
        return next(filter(None, map(_wrong_shape_fix, kind.types)), None)
    return (kind.extra or {}).get("misuse") if isinstance(kind, types.Metadata) else None


def _struct(node: Node, kind: types.StructType, key: str) -> Any:
    entries = node.value if isinstance(node.value, dict) else {}
    fields = {field.encode_name: field for field in kind.fields}
    values = {}
    for name, value in entries.items():
        if not (field := fields.get(name)):
            assert issubclass(kind.cls, Section)
            problem = kind.cls.key_errors.get(name) or f"unknown key `{_join(key, name)}`.{suggest(name, fields)}"
            raise ManifestError(name.origin, problem)
        # A key with no value takes its default if that is an empty collection. `shell.allow`, for one, has none.
        if value.value is not None or field.default_factory is msgspec.NODEFAULT:
            values[field.name] = _convert(value, field.type, _join(key, name))
    if missing := [name for name, field in fields.items() if field.required and field.name not in values]:
        raise ManifestError(node.origin, f"{_quoted_key(key)} needs {listed(missing)}.")
    try:
        return kind.cls(**values)
    except ValueError as error:
        raise ManifestError(node.origin, f"{_quoted_key(key)} {error}.") from None


def _text(node: Node, kind: types.Type, rule: str, key: str) -> Located:
    text = node.spelled
    if isinstance(kind, types.LiteralType) and text not in kind.values:
        raise ManifestError(node.origin, f"{_quoted_key(key)} can't be `{text}`.{suggest(text, map(str, kind.values))}")
    if isinstance(kind, types.StrType):
        if kind.pattern and not re.fullmatch(kind.pattern, text):
            raise ManifestError(node.origin, f"`{text}` is not valid in {_quoted_key(key)}: use {rule}.")
        if kind.max_length is not None and len(text) > kind.max_length:
            raise ManifestError(node.origin, f"{_quoted_key(key)} is over the limit of {kind.max_length} characters.")
    return Located(text, node.origin)


def _mismatch(node: Node, choices: list[types.Type], key: str) -> ManifestError:
    expected = " or ".join(
        f"one of {listed(map(str, kind.values))}" if isinstance(kind, types.LiteralType) else _TYPE_NAMES[type(kind)]
        for kind in choices
        if not isinstance(kind, types.NoneType)
    )
    if node.value is None:
        advice = " Text that starts with `#` needs quotes." if "text" in expected else ""
        return ManifestError(node.origin, f"{_quoted_key(key)} has no value; give it {expected}, or remove it.{advice}")
    if isinstance(node.value, dict) and "constant" in node.value:
        return ManifestError(node.origin, f"only a bag.yaml has constants; write the value of {_quoted_key(key)} out.")
    actual = _COLLECTION_NAMES.get(type(node.value), f"`{node.spelled}`")
    if isinstance(node.value, str) and re.fullmatch("true|false|[1-9][0-9]{0,15}", node.value):
        actual += " in quotes"
    advice = " Text that holds `: ` needs quotes." if isinstance(node.value, dict) and "text" in expected else ""
    return ManifestError(node.origin, f"{_quoted_key(key)} takes {expected}, not {actual}.{advice}")


def _join(key: str, name: str) -> str:
    return f"{key}.{name}" if key else name


def _quoted_key(key: str) -> str:
    return f"`{key}`" if key else "the file"
