"""Finds the secrets in a shell's start-up files, which would otherwise put the real values back in each new shell.

Such a file is a program, full of themes and key bindings that look random. So it isn't parsed, and a value's look alone
doesn't count. A secret is a literal under a secret's name, a password in a URL, or a token with a well-known prefix.
"""

import re

from barry.policy.secrets.env_files import credentials_for_loopback
from barry.policy.secrets.names import has_secret_name, is_never_a_secret
from barry.policy.secrets.recognition import TOKEN_PREFIX, Found, logins_in_urls, looks_random, secrets_in_value

_NAME = r"(?P<name>[A-Za-z]\w{0,80})"
_VALUE = (
    r"""(?:'(?P<single>[^'\n]*+)'|"(?P<double>(?>(?:[^"$`\\\n]|\\.)*))"|(?P<plain>(?>(?:[^\s'"$`\\;&|()<>]|\\.)+)))"""
    r"(?![^\s;&|)])"
)
_ASSIGNMENTS = (
    re.compile(rf"(?<![\w$/.{{-]){_NAME}={_VALUE}"),
    re.compile(rf"\b(?:set(?: -[\w-]+){{1,4}}|setenv) {_NAME} {_VALUE}"),  # fish and csh
    re.compile(rf"SETUVAR (?:--\w+ ){{0,2}}{_NAME}:{_VALUE}"),  # as fish saves `set -U`
)
_TOKEN = re.compile(rf"(?<![\w-])(?:{TOKEN_PREFIX.pattern})(?P<rest>[\w.-]{{16,}})")
_OF_THE_SHELL = re.compile(r"(?:ZSH|ZLE|ZVM|FZF|POWERLEVEL9K|P9K|SPACESHIP|fish|__fish)_\w*")
_SHORTEST = 6


def secrets_in_shell_file(text: str) -> list[Found]:
    matches = (match for syntax in _ASSIGNMENTS for match in syntax.finditer(text))
    assignments = [(it["name"], it[it.lastindex or 0], it.start(it.lastindex or 0)) for it in matches]
    local = credentials_for_loopback({name: value for name, value, _ in assignments})
    found = [
        part.moved(start)
        for name, value, start in assignments
        if not (name in local or is_never_a_secret(name) or _OF_THE_SHELL.fullmatch(name))
        for part in _in_assignment(name, value)
    ]
    return found + [Found(*it.span(), "token") for it in _TOKEN.finditer(text) if looks_random(it["rest"])]


def _in_assignment(name: str, value: str) -> list[Found]:
    """A name in lower case is more often a function's own, as in `local key=name`."""
    is_secret = has_secret_name(name) and len(value) >= _SHORTEST and (not name.islower() or looks_random(value))
    return secrets_in_value(name, value) if is_secret else logins_in_urls(name, value)
