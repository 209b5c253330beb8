"""Finds the secrets in an env file, and in a process's variables.

Loaders differ on quotes, escapes and references. So nothing is loaded here: a secret is found as a span of the text,
and all around it stays as the user saved it.
"""

import re
from collections.abc import Iterator, Mapping
from typing import NamedTuple

from barry.policy.secrets.recognition import (
    Found,
    has_secret_name,
    host_in,
    is_loopback,
    secrets_in_comment,
    secrets_in_value,
)

_SPACE = r"[^\S\r\n]*+"
_END = rf"{_SPACE}(?P<comment>#[^\r\n]*)?(?:[\r\n]+|\Z)"
_QUOTED = r"""'(?P<single>(?:[^'\\]|\\.)*)'|"(?P<double>(?:[^"\\]|\\.)*)"|`(?P<backtick>[^`]*+)`|'(?P<raw>[^']*+)'"""
_UNQUOTED = r"""(?P<plain>(?![\s'"`])\S++(?:[^\S\r\n]++(?!#)\S++)*)"""
_LINE = re.compile(
    rf"\ufeff?{_SPACE}(?:(?:export[^\S\r\n]+)?(?P<name>[\w.-]+){_SPACE}(?:=|:(?=\s))"
    rf"(?:{_SPACE}(?:{_QUOTED}|(?!(?<=\s)#){_UNQUOTED}))?"
    r"|(?:export[^\S\r\n]+)?[A-Z][A-Z_]{0,40}\d?"  # a variable that is only passed on
    r"|(?P<direnv>(?:use|layout|dotenv|source_|PATH_add|watch_file|strict_env|unset|set -)[^\r\n#]*+))?" + _END,
    re.DOTALL,
)
_VALUE_GROUPS = ("single", "double", "backtick", "raw", "plain")
_REFERENCE = re.compile(r"(?<!\\)\$(?:\{(?P<braced>[A-Za-z_]\w*)(?:\}|:?[-=?+])|(?P<bare>[A-Z_][A-Z0-9_]*)\b)")
_CREDENTIAL_ENDING = re.compile(
    r"(?i)(?:ROOT_|ADMIN_|API_|SECRET_|ACCESS_|AUTH_)*(?:PASSWORD|PASS|PWD|TOKEN|KEY|SECRET)\Z"
)
_ADDRESS_ENDINGS = ("HOST", "HOSTNAME", "SERVER", "ADDR", "ADDRESS", "ENDPOINT", "URL", "BASE_URL", "API_URL")
_APPLICATIONS = ("", "APP_", "JWT_", "SESSION_", "NEXTAUTH_", "AUTH_", "DJANGO_", "FLASK_", "SITE_", "SERVER_")
"""The host beside such a secret is the project's own address, and not a service that the secret logs in to."""


class _Assignment(NamedTuple):
    name: str
    value: str
    start: int
    expands: bool


def secrets_in_env_file(text: str) -> list[Found]:
    """Raises `ValueError`, with the line."""
    assignments, found, position = [], list[Found](), 0
    while position < len(text):
        if not (line := _LINE.match(text, position)):
            raise ValueError(f"line {len((text[:position] + '.').splitlines())} is not `NAME=value`")
        if group := next((it for it in _VALUE_GROUPS if line[it] is not None), None):
            expands = group not in ("single", "raw")
            assignments.append(_Assignment(line["name"], line[group], line.start(group), expands))
        for remark in filter(line.group, ("comment", "direnv")):
            found += (part.moved(line.start(remark)) for part in secrets_in_comment(line[remark]))
        position = line.end()
    local = credentials_for_loopback({it.name: it.value for it in assignments})
    referenced = {name for it in assignments for name in _referenced_as_password(it.value)}
    for assignment in (it for it in assignments if it.name not in local):
        found += (part.moved(assignment.start) for part in _in_assignment(assignment, assignment.name in referenced))
    return found


def credentials_for_loopback(values: Mapping[str, str]) -> set[str]:
    """The names of the credentials for a service on this machine, going by the address beside each."""

    def is_local(address: str) -> bool:
        expanded = _REFERENCE.sub(lambda it: values.get(it["braced"] or it["bare"], "unknown"), address)
        return is_loopback(host_in(expanded))

    names = set()
    for name, value in values.items():
        if "://" in value and "$" in value and "@" in value and is_local("x://" + value.rpartition("@")[2]):
            names |= {name, *_referenced_as_password(value)}
        if (ending := _CREDENTIAL_ENDING.search(name)) and (prefix := name[: ending.start()]) not in _APPLICATIONS:
            addresses = [values[prefix + it] for it in _ADDRESS_ENDINGS if values.get(prefix + it)]
            names |= {name} if addresses and all(map(is_local, addresses)) else set()
    # A password that a remote service takes too is a secret.
    remote = (value for name, value in values.items() if name not in names and "@" in value)
    return names.difference(*map(_referenced_as_password, remote))


def _referenced_as_password(value: str) -> list[str]:
    login = re.search(r"://[^\s:/@]*:(\S*)@", value)
    return [it["braced"] or it["bare"] for it in _REFERENCE.finditer(login[1])] if login else []


def _in_assignment(assignment: _Assignment, is_a_password: bool) -> Iterator[Found]:
    """A reference to another variable is no secret, and splits one that is around it."""
    name, value = assignment.name, assignment.value
    references = list(_REFERENCE.finditer(value)) if assignment.expands else []
    # Letters of the same length keep the value's shape for `secrets_in_value`.
    plain = _REFERENCE.sub(lambda it: ("ab_" * len(it[0]))[: len(it[0])], value) if references else value
    is_whole = value and (is_a_password or (references and has_secret_name(name) and "://" not in value))
    for part in [Found(0, len(value), name)] if is_whole else secrets_in_value(name, plain):
        start = part.start
        for reference in (it for it in references if it.end() > part.start and it.start() < part.end):
            yield from _unless_punctuation(part._replace(start=start, end=reference.start()), value)
            start = reference.end()
        yield from _unless_punctuation(part._replace(start=start), value)


def _unless_punctuation(part: Found, value: str) -> list[Found]:
    return [part] if value[part.start : part.end].strip("{}:-_./ ") else []
