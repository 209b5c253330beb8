"""Finds the secrets in an env file, and in a process's variables.

Loaders differ on quotes, escapes and references. So nothing is loaded here: a secret is found as a span of the text,
and all around it stays as the user saved it.
"""

import re
from collections.abc import Collection, Iterator, Mapping
from typing import NamedTuple
from urllib.parse import unquote

from barry.policy.secrets.names import has_secret_name
from barry.policy.secrets.recognition import (
    Found,
    host_in,
    is_an_issued_token,
    is_loopback,
    password_in,
    secrets_in_command,
    secrets_in_comment,
    secrets_in_named_value,
    secrets_in_value,
)
from barry.policy.secrets.well_known import names_a_hosted_service

_COMMAND = r"\$\((?!echo\b|printf\b)(?P<command>[a-z<](?>(?:arn:[\w:-]*+|://|[^():\r\n])*))\)"
"""One that fetches a value. What `echo` is given is the value itself, and a colon may be a login's or a header's."""
_SPACE = r"[^\S\r\n]*+"
_END = rf"{_SPACE}(?P<comment>#[^\r\n]*)?(?:[\r\n]+|\Z)"
_QUOTED = (
    r"""'(?P<single>(?:[^'\\]|\\.)*)'|"(?P<double>(?>(?:\$\([^()\r\n]*+\)|[^"\\]|\\.)*))"|`(?P<backtick>[^`]*+)`"""
    r"""|'(?P<raw>[^']*+)'"""
)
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
_EXPANSION = re.compile(rf"{_REFERENCE.pattern}|(?<!\\){_COMMAND}")
_CREDENTIAL_ENDING = re.compile(
    r"(?i)(?:ROOT_|ADMIN_|API_|SECRET_|ACCESS_|AUTH_)*(?:PASSWORD|PASS|PWD|TOKEN|KEY|SECRET)\Z"
)
_ADDRESS_ENDINGS = ("HOST", "HOSTNAME", "SERVER", "ADDR", "ADDRESS", "ENDPOINT", "URL", "BASE_URL", "API_URL")
_APPLICATION = re.compile(
    r"(?i)(?:|APP_|JWT_|SESSION_|NEXTAUTH_|AUTH_|DJANGO_|FLASK_|SITE_|SERVER_)"
    r"|\w*(?:CLIENT|CONSUMER|HOOKS?|CALLBACK|REDIRECT|OAUTH2?|SIGNING|FRONTEND|_APP)_"
)
"""The host beside such a secret is the project's own address, and not a service that the secret logs in to."""


class _Assignment(NamedTuple):
    name: str
    value: str
    start: int
    expands: bool


def secrets_in_env_file(text: str, named: Collection[str] = ()) -> list[Found]:
    """`named` are the variables that their owner has called secrets. Raises `ValueError`, with the line."""
    assignments, found, position = [], list[Found](), 0
    while position < len(text):
        if not (line := _LINE.match(text, position)):
            raise ValueError(f"line {len((text[:position] + '.').splitlines())} is not `NAME=value`")
        if group := next((it for it in _VALUE_GROUPS if line[it] is not None), None):
            expands = group not in ("single", "raw")
            assignments.append(_Assignment(line["name"], line[group], line.start(group), expands))
        for remark in filter(line.group, ("comment", "direnv")):
            found += (part.moved(line.start(remark)) for part in secrets_in_comment(line[remark], named))
        position = line.end()
    values = {it.name: it.value for it in assignments}
    named = with_their_copies(named, values)
    local = credentials_for_loopback(values) - named
    referenced = {name for it in assignments for name in _referenced_as_password(it.value)}
    # Of several lines that set a name, the last one alone was judged to be for loopback.
    for it in (it for it in assignments if it.name not in local or it.value != values[it.name]):
        parts = _in_assignment(it, values, is_a_password=it.name in referenced, is_named=it.name in named)
        found += (part.moved(it.start) for part in parts)
    return found


def with_their_copies(named: Collection[str], values: Mapping[str, str]) -> set[str]:
    """The named secrets, and each credential that would give one of them away by staying real."""
    secrets = {values[name] for name in named if values.get(name)}
    copies = (name for name, value in values.items() if value in secrets and has_secret_name(name))
    return {*named, *copies, *(name for name, value in values.items() if unquote(password_in(value)[0]) in secrets)}


def credentials_for_loopback(values: Mapping[str, str]) -> set[str]:
    """The names of the credentials for a service on this machine, going by the address beside each."""

    def is_local(address: str) -> bool:
        expanded = _REFERENCE.sub(lambda it: values.get(it["braced"] or it["bare"], "unknown"), address)
        return is_loopback(host_in(expanded))

    names, without_address = set(), set()
    for name, value in values.items():
        if "://" in value and "$" in value and "@" in value and is_local("x://" + value.rpartition("@")[2]):
            names |= {name, *_referenced_as_password(value)}
        ending = _CREDENTIAL_ENDING.search(name)
        if ending and not _APPLICATION.fullmatch(prefix := name[: ending.start()]):
            beside = [prefix + it for it in _ADDRESS_ENDINGS]
            beside += [prefix.rstrip("_")] if prefix.endswith("_HOST_") else []  # as for `EMAIL_HOST_PASSWORD`
            addresses = [values[it] for it in beside if values.get(it)]
            names |= {name} if addresses and all(map(is_local, addresses)) else set()
            without_address |= set() if addresses else {name}
    # A password that a remote service takes too is a secret.
    remote = [value for name, value in values.items() if name not in names and "@" in value]
    # A database's container is given the same password as the project logs in with.
    passwords = {unquote(password) for password, host in map(password_in, values.values()) if is_loopback(host)}
    passwords |= {values[name] for name in names if name in values}
    names |= {name for name in without_address if values[name] in passwords}
    hosted = {name for name in names if names_a_hosted_service(name) or is_an_issued_token(values.get(name, ""))}
    return names.difference(hosted, *map(_referenced_as_password, remote))


def _referenced_as_password(value: str) -> list[str]:
    login = re.search(r"://[^\s:/]*+:(\S{0,1000})@", value)
    return [it["braced"] or it["bare"] for it in _REFERENCE.finditer(login[1])] if login else []


def _in_assignment(
    assignment: _Assignment, defined: Collection[str], *, is_a_password: bool, is_named: bool
) -> Iterator[Found]:
    """A reference to another variable or to a command's output is no secret, and splits one that is around it."""
    name, value = assignment.name, assignment.value
    expansions = _EXPANSION.finditer(value) if assignment.expands else ()
    references = [it for it in expansions if not (has_secret_name(name) and _is_part_of_a_word(it, defined))]
    for command in (it for it in references if it["command"]):
        yield from (part.moved(command.start("command")) for part in secrets_in_command(name, command["command"]))
    # Letters of the same length keep the value's shape for `secrets_in_value`.
    starts = {it.start() for it in references}
    plain = _EXPANSION.sub(lambda it: ("ab_" * len(it[0]))[: len(it[0])] if it.start() in starts else it[0], value)
    is_whole = value and (is_a_password or (references and has_secret_name(name) and "://" not in plain))
    find = secrets_in_named_value if is_named else secrets_in_value
    for part in [Found(0, len(value), name)] if is_whole else find(name, plain):
        start = part.start
        for reference in (it for it in references if it.end() > part.start and it.start() < part.end):
            yield from _unless_punctuation(part._replace(start=start, end=reference.start()), value)
            start = reference.end()
        yield from _unless_punctuation(part._replace(start=start), value)


def _is_part_of_a_word(reference: re.Match[str], defined: Collection[str]) -> bool:
    """As in `Xk29$FLQ8`, which many loaders take as it is."""
    before = reference.string[reference.start() - 1 : reference.start()]
    return bool(reference["bare"]) and reference["bare"] not in defined and before.isalnum()


def _unless_punctuation(part: Found, value: str) -> list[Found]:
    return [part] if value[part.start : part.end].strip("{}:-_./ ") else []
