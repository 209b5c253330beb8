"""JSON Schemas for editors, made from the manifests' types: `python -m barry.manifests.schemas DIR`.

A schema is widened to all that `convert` takes. Rules that span keys or files are left to Barry.
"""

import ast
import inspect
import json
import sys
from collections.abc import Iterator
from itertools import pairwise
from pathlib import Path
from typing import Any

import msgspec

from barry.manifests.action import ActionFile
from barry.manifests.bag import BagFile
from barry.manifests.convert import Section
from barry.manifests.identity import IdentityFile
from barry.manifests.legacy import RETIRED

Schema = dict[str, Any]

MANIFESTS: dict[str, type[Section]] = {"identity": IdentityFile, "bag": BagFile, "action": ActionFile}
_CONSTANT = {
    "type": "object",
    "properties": {"constant": {"type": "string", "description": "A name under `constants`, or `bag:name`."}},
    "required": ["constant"],
    "additionalProperties": False,
}


def schema_for(manifest: str) -> Schema:
    root = MANIFESTS[manifest]
    sections = {section.__name__: section for section in _subclasses(Section)}
    definitions = {
        name: _section(schema, sections[name], constants=root is BagFile)
        for name, schema in msgspec.json.schema(root)["$defs"].items()
    }
    return {
        "$schema": "https://json-schema.org/draft/2020-12/schema",
        **definitions.pop(root.__name__),
        "title": f"{manifest}.yaml",
        "$defs": definitions | ({"Constant": _CONSTANT} if root is BagFile else {}),
    }


def _subclasses(kind: type[Section]) -> Iterator[type[Section]]:
    for subclass in kind.__subclasses__():
        yield subclass
        yield from _subclasses(subclass)


def _section(schema: Schema, kind: type[Section], *, constants: bool) -> Schema:
    docstrings, properties = _field_docstrings(kind), {}
    for field in msgspec.structs.fields(kind):
        value = {key: part for key, part in schema["properties"][field.encode_name].items() if key != "default"}
        value = _widened(value, constants=constants, may_be_empty=field.default_factory is not msgspec.NODEFAULT)
        if kind is IdentityFile and field.name in RETIRED:
            value |= {"description": f"Retired: {RETIRED[field.name]}.", "deprecated": True}
        else:
            value |= {"description": docstrings[field.name]}
        properties[field.encode_name] = value
    return schema | {"type": "object" if schema.get("required") else ["object", "null"], "properties": properties}


def _widened(schema: Schema, *, constants: bool, may_be_empty: bool = False) -> Schema:
    choices = [_widened_choice(choice, constants=constants) for choice in schema.get("anyOf", [schema])]
    choices += [{"type": "null"}] if may_be_empty else []
    choices += [{"$ref": "#/$defs/Constant"}] if constants else []
    return {"anyOf": choices} if len(choices) > 1 else choices[0]


def _widened_choice(schema: Schema, *, constants: bool) -> Schema:
    inner = {
        key: _widened(schema[key], constants=constants) for key in ("items", "additionalProperties") if schema.get(key)
    }
    # Where text is wanted, `1.10` and `true` are read as they are spelled.
    text = {"type": ["string", "number", "boolean"]} if schema.get("type") == "string" else {}
    return schema | inner | text


def _field_docstrings(kind: type[Section]) -> dict[str, str]:
    """Python drops the string beneath an attribute, so it is read from the source."""
    docstrings = {}
    for owner in reversed(kind.__mro__[: kind.__mro__.index(Section)]):
        [definition] = ast.parse(inspect.getsource(owner)).body
        assert isinstance(definition, ast.ClassDef)
        for pair in pairwise(definition.body):
            match pair:
                case ast.AnnAssign(target=ast.Name(name)), ast.Expr(ast.Constant(str(text))):
                    docstrings[name] = text
    return docstrings


def write_schemas(folder: Path) -> None:
    folder.mkdir(parents=True, exist_ok=True)
    for manifest in MANIFESTS:
        (folder / f"{manifest}.schema.json").write_text(json.dumps(schema_for(manifest), indent=2) + "\n")


if __name__ == "__main__":
    if len(sys.argv) != 2:
        sys.exit("usage: python -m barry.manifests.schemas DIR")
    write_schemas(Path(sys.argv[1]))
