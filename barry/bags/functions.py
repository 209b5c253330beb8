"""A Python function as an MCP tool: its description, its arguments and its result."""

import importlib.util
import inspect
import sys
import types
import typing
from collections.abc import Callable, Iterator, Mapping
from pathlib import Path, PurePath
from typing import Annotated, Any

import msgspec

from barry.bags.api import ACCESS_ATTRIBUTE, Context, JudgedArgument, ToolError

ROLES_KEY = "barry/roles"
_TRANSPARENT = (Annotated, typing.Union, types.UnionType, list, set, frozenset, tuple)


class PythonTool:
    def __init__(self, function: Callable[..., Any]) -> None:
        """Raises `TypeError` for a signature that Barry couldn't guard."""
        self.function = function
        self.name = function.__name__
        self._parameters = dict(inspect.signature(function).parameters)
        hints = typing.get_type_hints(function, include_extras=True)
        self._contexts = [name for name in self._parameters if hints.get(name) in (Context, Context | None)]
        self._types = {name: hints.get(name, Any) for name in self._parameters if name not in self._contexts}
        self._roles = {}
        for name, parameter in self._parameters.items():
            if parameter.kind not in (parameter.POSITIONAL_OR_KEYWORD, parameter.KEYWORD_ONLY):
                raise TypeError(f"{self.name}: `{name}` must be a plain named parameter")
            roles = set(_roles_in(self._types.get(name), guarded=True, seen=[]))
            if len(roles) > 1 or None in roles:
                raise TypeError(f"{self.name}: `{name}` must be one kind of path, command or URL, or a list of them")
            if roles:
                self._roles[name] = roles.pop()

    def describe(self) -> dict[str, Any]:
        schemas, definitions = msgspec.json.schema_components(self._types.values(), schema_hook=_path_schema)
        properties = dict(zip(self._types, schemas, strict=True))
        required = []
        for name, schema in properties.items():
            if (default := self._parameters[name].default) is inspect.Parameter.empty:
                required.append(name)
            else:
                schema["default"] = msgspec.to_builtins(default, enc_hook=_plain)
        schema = {"type": "object", "properties": properties, "required": required, "additionalProperties": False}
        return {
            "name": self.name,
            "description": inspect.getdoc(self.function) or "",
            "inputSchema": schema | ({"$defs": definitions} if definitions else {}),
            "annotations": {"readOnlyHint": getattr(self.function, ACCESS_ATTRIBUTE) == "read"},
            "_meta": {ROLES_KEY: self._roles},
        }

    def keywords(self, arguments: Mapping[str, Any], context: Context) -> dict[str, Any]:
        keywords: dict[str, Any] = dict.fromkeys(self._contexts, context)
        for name, value in arguments.items():
            try:
                # Not strictly, since to JSON Schema `2.0` is an integer.
                keywords[name] = msgspec.convert(
                    value, self._types[name], strict=False, dec_hook=lambda kind, text: kind(text)
                )
            except msgspec.ValidationError as error:
                raise ToolError(f"`{name}` is not valid: {error}") from None
        return keywords


def _roles_in(hint: Any, *, guarded: bool, seen: list[Any]) -> Iterator[str | None]:
    """Yields None for a role inside a mapping or a class, where the guards wouldn't look for it."""
    if isinstance(hint, JudgedArgument):
        yield hint.role if guarded else None
    origin = typing.get_origin(hint)
    for part in typing.get_args(hint):
        yield from _roles_in(part, guarded=guarded and origin in _TRANSPARENT, seen=seen)
    if isinstance(hint, type) and hint not in seen and not issubclass(hint, PurePath):
        seen.append(hint)
        for part in typing.get_type_hints(hint, include_extras=True).values():
            yield from _roles_in(part, guarded=False, seen=seen)


def tools_in(module: types.ModuleType) -> dict[str, PythonTool]:
    marked = (member for member in vars(module).values() if inspect.isfunction(member))
    return {function.__name__: PythonTool(function) for function in marked if hasattr(function, ACCESS_ATTRIBUTE)}


def load(path: Path, name: str) -> types.ModuleType:
    spec = importlib.util.spec_from_file_location(name, path)
    if not (spec and spec.loader):
        raise ImportError(f"{path} is not a Python file")
    sys.modules[name] = module = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)
    return module


def describe_file(path: Path) -> list[dict[str, Any]]:
    """The file's tools, as the host would list them. This runs the file."""
    tools = tools_in(load(path, f"bag_tools:{path}")).values()
    return msgspec.json.decode(msgspec.json.encode([tool.describe() for tool in tools]), type=list[dict[str, Any]])


def result_of(value: object) -> dict[str, Any]:
    """Text stays text, and anything else becomes JSON."""
    plain = msgspec.to_builtins(value, enc_hook=_plain)
    text = "" if plain is None else plain if isinstance(plain, str) else msgspec.json.encode(plain).decode()
    structured = {"structuredContent": plain} if isinstance(plain, dict) else {}
    return {
        "content": [{"type": "text", "text": text.encode(errors="replace").decode()}],
        "isError": False,
        **structured,
    }


def failure(message: str) -> dict[str, Any]:
    return result_of(message) | {"isError": True}


def _plain(value: object) -> str:
    if isinstance(value, PurePath):
        return str(value)
    raise TypeError(f"{type(value).__name__} can't be turned into JSON")


def _path_schema(kind: type) -> dict[str, Any]:
    if issubclass(kind, Path):
        return {"type": "string"}
    raise TypeError(f"a tool can't take a `{kind.__name__}`; use plain values, a dataclass or a TypedDict")
