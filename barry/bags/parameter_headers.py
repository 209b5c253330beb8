"""The `Mcp-Param-*` headers, which repeat the arguments that a tool's schema marks with `x-mcp-header`."""

import base64
import re
from collections.abc import Iterator, Mapping
from contextlib import suppress
from typing import Any

PREFIX = "mcp-param-"
_TOKEN = re.compile(r"[\w!#$%&'*+.^`|~-]+", re.ASCII)
_PLAIN = re.compile(r"(?!=\?base64\?.*\?=\Z)([!-~]([ -~]*[!-~])?)?")


def headers_for(schema: Mapping[str, Any], arguments: Mapping[str, Any]) -> dict[str, str]:
    return {name: encoded(text) for name, text in _marked(schema, arguments) if text is not None}


def mismatch(schema: Mapping[str, Any], arguments: Mapping[str, Any], headers: Mapping[str, str]) -> str | None:
    """The name of a header that disagrees with its argument. `headers` have names in lower case."""
    for name, text in _marked(schema, arguments):
        if (name in headers) != (text is not None) or (name in headers and decoded(headers[name]) != text):
            return name
    return None


def encoded(text: str) -> str:
    return text if _PLAIN.fullmatch(text) else f"=?base64?{base64.b64encode(text.encode()).decode()}?="


def decoded(header: str) -> str | None:
    """None if it claims to be base64, and isn't."""
    if not (match := re.fullmatch(r"=\?base64\?(.*)\?=", header.strip())):
        return header.strip()
    with suppress(ValueError):
        return base64.b64decode(match[1], validate=True).decode()
    return None


def _marked(schema: Mapping[str, Any], arguments: object) -> Iterator[tuple[str, str | None]]:
    """Each header's name, with its argument as text if there is one."""
    properties = schema.get("properties")
    for key, inner in properties.items() if isinstance(properties, dict) else ():
        if isinstance(inner, dict):
            value = arguments.get(key) if isinstance(arguments, Mapping) else None
            if isinstance(token := inner.get("x-mcp-header"), str) and _TOKEN.fullmatch(token):
                yield PREFIX + token.lower(), _as_text(value)
            yield from _marked(inner, value)


def _as_text(value: object) -> str | None:
    if isinstance(value, bool):
        return str(value).lower()
    return str(value) if isinstance(value, str | int | float) else None
