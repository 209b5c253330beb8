"""Checks an action's inputs and output against its JSON Schemas. Nothing here reaches the network."""

import functools
import json
from collections.abc import Iterator
from contextlib import suppress
from typing import Any, NoReturn

import msgspec

from barry.manifests.reader import MAX_DEPTH, ManifestError
from barry.protocol.actions import LONGEST_INPUTS, LONGEST_OUTPUT, Action, Json
from barry.protocol.messages import Refusal
from barry.protocol.runs import TaskResult
from barry.runs.paths import expected_file
from barry.secrets.masking import Mask
from barry.wording import in_bytes

CUT = f"[the rest was cut, at the limit of {in_bytes(LONGEST_OUTPUT)}]"

_QUOTED = 300
_LONGEST_AS_JSON = 24 << 20  # so that an output fits in a frame, however much of it must be escaped


def as_json(value: object) -> Json:
    return msgspec.json.encode(value, enc_hook=str).decode()


def parse(text: str) -> Any:
    """Raises `ValueError` for all that isn't JSON, or is nested too deep to pass on."""

    def no_number(word: str) -> NoReturn:
        raise ValueError(f"`{word}` is not a JSON number")

    def finite(word: str) -> float:
        return number if abs(number := float(word)) < float("inf") else no_number(word)

    too_deep = ValueError(f"it is nested deeper than the limit of {MAX_DEPTH} levels")
    try:
        value = json.loads(text.removeprefix("\ufeff"), parse_constant=no_number, parse_float=finite)
    except RecursionError:
        raise too_deep from None
    level = [value]
    for _ in range(MAX_DEPTH):
        nested = (it.values() if isinstance(it, dict) else it for it in level if isinstance(it, dict | list))
        level = [child for children in nested for child in children]
    if level:
        raise too_deep
    as_json(value)  # half a surrogate pair can't be encoded
    return value


def checked_schema(schema: dict[str, Any] | None, key: str, origin: str) -> Json | None:
    if schema is None:
        return None
    if problem := _schema_problem(text := as_json(schema)):
        raise ManifestError(origin, f"`{key}` {problem}.")
    return text


def mismatch(schema: Json | None, value: object) -> str | None:
    """Where a value breaks a schema, in a clause."""
    if schema is None:
        return None
    import jsonschema

    try:
        error = jsonschema.exceptions.best_match(_validator(schema).iter_errors(value))
    except RecursionError:
        return "the schema refers to itself without end"
    except Exception as problem:  # a schema can be valid and still be one that the library can't apply
        return f"the schema can't be applied ({str(problem)[:_QUOTED]})"
    if error is None:
        return None
    message = error.message
    if len(message) > 2 * _QUOTED:
        message = f"{message[:_QUOTED]}…{message[-_QUOTED:]}"
    return f"at {error.json_path}: {message}"


def read_inputs(text: Json, limit: int = LONGEST_INPUTS) -> dict[str, Any]:
    if len(text.encode(errors="replace")) > limit:
        raise Refusal(f"the inputs are over the limit of {limit >> 10:,} KiB. Pass a file's path instead.")
    try:
        inputs = parse(text)
    except ValueError as error:
        raise Refusal(f"the inputs are not valid JSON: {error}.") from None
    if not isinstance(inputs, dict):
        raise Refusal('the inputs must be a JSON object, such as {"since": "v1.0"}.')
    return inputs


def properties_of(action: Action) -> dict[str, dict[str, Any]]:
    declared = json.loads(action.input_schema or "{}").get("properties", {})
    return {name: it if isinstance(it, dict) else {} for name, it in declared.items()}


def accepted_inputs(action: Action, supplied: dict[str, Any]) -> dict[str, Any]:
    """The inputs, with the schema's defaults for those left out. Raises `Refusal` if they don't fit the schema."""
    inputs = supplied | {
        name: it["default"] for name, it in properties_of(action).items() if "default" in it and name not in supplied
    }
    if problem := mismatch(action.input_schema, inputs):
        raise Refusal(f"the inputs don't fit the schema of `{action.name}`, {problem}.")
    return inputs


@functools.lru_cache(maxsize=1024)
def _validator(text: Json) -> Any:
    import jsonschema  # a tenth of the daemon's start-up, if it were at the top
    import referencing

    schema = json.loads(text)
    dialect = jsonschema.validators.validator_for(schema, jsonschema.Draft202012Validator)
    dialect.check_schema(schema)
    # An empty registry, or the validator would fetch any `$ref` that it meets.
    return dialect(schema, registry=referencing.Registry())


@functools.lru_cache(maxsize=1024)
def _schema_problem(text: Json) -> str | None:
    import jsonschema

    try:
        schema = _validator(text).schema
    except jsonschema.SchemaError as error:
        return f"is not a JSON Schema, at {error.json_path}: {error.message[:_QUOTED]}"
    except Exception as error:
        return f"is not a JSON Schema: {str(error)[:_QUOTED]}"
    # The library can't walk some older forms. A remote reference in one of those fails when it is met, unfetched.
    with suppress(AttributeError, TypeError):
        for reference in _dangling_in(schema):
            return f"refers to `{reference}`, which is not in it. Barry fetches no schema, so put it under `$defs`"
    return None


def _dangling_in(schema: dict[str, Any]) -> Iterator[str]:
    import referencing.exceptions
    import referencing.jsonschema

    root = referencing.Resource.from_contents(schema, referencing.jsonschema.DRAFT202012)
    pending = [(root, referencing.Registry[Any]().resolver_with_root(root))]
    for resource, resolver in pending:
        pending += [(inner, resolver.in_subresource(inner)) for inner in resource.subresources()]
        keys = resource.contents if isinstance(resource.contents, dict) else {}
        for reference in filter(None, map(keys.get, ("$ref", "$dynamicRef"))):
            with suppress(referencing.exceptions.Unresolvable, ValueError):
                if isinstance(resolver.lookup(reference).contents, dict | bool):
                    continue
            yield reference


def text_output(text: str) -> TaskResult:
    """A process's standard output, where no schema asks for more."""
    while len((output := as_json(text.removesuffix("\n"))).encode()) > _LONGEST_AS_JSON:
        text = text[: len(text) // 2] + CUT
    return TaskResult("finished", output)


def json_output(schema: Json | None, text: str, mask: Mask) -> TaskResult:
    """Standard output that must be JSON."""
    if text.endswith(CUT):
        return TaskResult("failed", f"its output is over the limit of {in_bytes(LONGEST_OUTPUT)}")
    try:
        return _checked_output(schema, parse(text), mask)
    except ValueError as error:
        return TaskResult("failed", f"it has an `output_schema`, and what it printed is not JSON: {error}")


def agent_output(schema: Json | None, output: Json, mask: Mask) -> TaskResult:
    """The output that an agent reported. Models often send an object as a string of JSON, which is accepted."""
    if len(output.encode()) > LONGEST_OUTPUT:
        return TaskResult("failed", f"the output is over the limit of {in_bytes(LONGEST_OUTPUT)}")
    try:
        value = parse(output)
    except ValueError as error:
        return TaskResult("failed", f"the output is not JSON: {error}")
    if isinstance(value, str) and mismatch(schema, value):
        with suppress(ValueError):
            value = parse(value)
    return _checked_output(schema, value, mask)


def check_expected_files(action: Action, workspace: str) -> TaskResult | None:
    """The result of `validate`, or None if its files exist and its command must still be run."""
    assert action.validate
    for written in action.validate.files:
        if not expected_file(written, action.folder, workspace).exists():
            return TaskResult("failed", f"`{written}` does not exist")
    return None if action.validate.command else TaskResult("finished")


def _checked_output(schema: Json | None, value: Any, mask: Mask) -> TaskResult:
    """Secrets are masked after decoding, since JSON can spell a secret in many ways."""
    if problem := mismatch(schema, value):
        return TaskResult("failed", mask.text(f"the output doesn't fit the action's schema, {problem}"))
    return TaskResult("finished", as_json(mask.value(value)))
