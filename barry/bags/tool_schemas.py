"""Checks a tool's arguments against its JSON Schema, and finds the schemas that can't be used for that."""

import functools
import re
from collections.abc import Callable, Iterator
from typing import Any

import jsonschema
import referencing
import referencing.jsonschema
import regress

_USUAL_DIALECTS: tuple[Any, ...] = (
    jsonschema.Draft202012Validator,
    jsonschema.Draft7Validator,
    jsonschema.Draft4Validator,
)
_ANNOTATIONS = ("title", "description", "default", "examples", "deprecated", "format", "$comment")
_QUOTED = 300

Check = Callable[[dict[str, Any]], str | None]
"""Takes a call's arguments, and says how they don't fit."""


def problem_with(schema: dict[str, Any]) -> str | None:
    """Why no arguments could be checked against it, in a clause."""
    if schema.get("type", "object") != "object":
        return "its schema's root is not an object"
    if not isinstance(schema.get("required", []), list):  # draft 3 allows it, but MCP's TypeScript SDK doesn't
        return "its schema's `required` is not a list"
    try:
        dialect = _dialect_of(schema)
        specification = referencing.jsonschema.specification_with(dialect.ID_OF(dialect.META_SCHEMA) or "")
        root = specification.create_resource(schema)
        _check_parts(root, referencing.Registry().resolver_with_root(root))
    except Exception as error:  # the libraries have no one type for a bad schema
        return f"its schema can't be applied ({_shortened(str(error))})"
    return None


def check_for(schema: dict[str, Any]) -> Check:
    """For a schema with no problem. If it can't be applied all the same, no arguments fit."""
    # An empty registry, or the validator would fetch any `$ref` that it meets.
    validator = _with_javascript_patterns(_dialect_of(schema))(schema, registry=referencing.Registry())

    def mismatch(arguments: dict[str, Any]) -> str | None:
        try:
            for error in validator.iter_errors(arguments):
                return f"the arguments don't fit the tool's schema, at {error.json_path}: {error.message[:_QUOTED]}."
        except Exception as error:
            return f"the tool's schema can't be applied to these arguments ({_shortened(str(error))})."
        return None

    return mismatch


def _dialect_of(schema: dict[str, Any]) -> Any:
    """Raises `ValueError`. Many servers write an older dialect without saying so."""
    declared: Any = jsonschema.validators.validator_for(schema, _USUAL_DIALECTS[0])
    causes = []
    for dialect in dict.fromkeys((declared, *_USUAL_DIALECTS)):
        errors = dialect(dialect.META_SCHEMA).iter_errors(schema)
        if not (error := next((it for it in errors if not _is_about_an_annotation(list(it.path))), None)):
            return dialect
        causes.append(f"at {error.json_path}: {error.message}")
    raise ValueError(causes[0])


def _is_about_an_annotation(path: list[Any]) -> bool:
    return bool(path) and path[-1] in _ANNOTATIONS and path[-2:-1] != ["properties"]


def _check_parts(part: Any, resolver: Any) -> None:
    if isinstance(contents := part.contents, dict):
        if "$ref" in contents:
            resolver.lookup(contents["$ref"])
        if "pattern" in contents:
            _searcher(contents["pattern"])
        for pattern in contents.get("patternProperties", ()):
            re.compile(pattern)  # jsonschema applies these itself
        for inner in part.subresources():
            _check_parts(inner, resolver.in_subresource(inner) if isinstance(inner.contents, dict) else resolver)


@functools.lru_cache(maxsize=1024)
def _searcher(pattern: str) -> Callable[[str], object]:
    """A schema's patterns are JavaScript's. Servers that are written in Python often give Python's."""
    try:
        return regress.Regex(pattern, "u").find
    except regress.RegressError:
        try:
            return re.compile(pattern).search
        except re.error:
            return regress.Regex(pattern).find


@functools.cache
def _with_javascript_patterns(dialect: Any) -> Any:
    def pattern(validator: Any, regex: str, value: object, schema: object) -> Iterator[jsonschema.ValidationError]:
        if isinstance(value, str) and not _searcher(regex)(value):
            yield jsonschema.ValidationError(f"{value!r} does not match {regex!r}")

    return jsonschema.validators.extend(dialect, {"pattern": pattern})  # type: ignore[no-untyped-call]


def _shortened(text: str) -> str:
    return text.partition("\n")[0][:_QUOTED]
