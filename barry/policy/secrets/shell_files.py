"""Finds the secrets in a shell's start-up files, which would otherwise put the real values back in each new shell.

Such a file is a program, so it isn't parsed. A variable with a literal value is judged as it is in the environment, and
elsewhere only a token with a well-known prefix counts.
"""

import re

from barry.policy.secrets.env_files import credentials_for_loopback
from barry.policy.secrets.names import is_never_a_secret, is_the_desktops
from barry.policy.secrets.recognition import TOKEN_PREFIX, Found, looks_random, secrets_in_value

_NAME = r"(?P<name>[A-Z][A-Z0-9_]{0,80})"
_VALUE = r"""(?:'(?P<single>[^'\n]*)'|"(?P<double>[^"$`\\\n]*)"|(?P<plain>[^\s'"$`\\;&|()<>]+))(?![^\s;&|)])"""
_ASSIGNMENTS = (
    re.compile(rf"(?<![\w$/.{{-]){_NAME}={_VALUE}"),
    re.compile(rf"\b(?:set(?: -[\w-]+){{1,4}}|setenv) {_NAME} {_VALUE}"),  # fish and csh
    re.compile(rf"SETUVAR (?:--\w+ ){{0,2}}{_NAME}:{_VALUE}"),  # as fish saves `set -U`
)
_TOKEN = re.compile(rf"(?<![\w-])(?:{TOKEN_PREFIX.pattern})(?P<rest>[\w.-]{{16,}})")
_OF_THE_SHELL = re.compile(
    r"(?:ZSH|ZLE|FZF|POWERLEVEL9K|P9K|HIST|LESS|GREP|PROMPT|RPROMPT|SPACESHIP|[EL]\w+_COLORS)\w*"
)
"""Themes and key bindings, whose values look random."""


def secrets_in_shell_file(text: str) -> list[Found]:
    matches = (match for syntax in _ASSIGNMENTS for match in syntax.finditer(text))
    assignments = [(it["name"], it[it.lastindex or 0], it.start(it.lastindex or 0)) for it in matches]
    local = credentials_for_loopback({name: value for name, value, _ in assignments})
    found = [
        part.moved(start)
        for name, value, start in assignments
        if not (name in local or is_never_a_secret(name) or is_the_desktops(name) or _OF_THE_SHELL.fullmatch(name))
        for part in secrets_in_value(name, value)
    ]
    return found + [Found(*it.span(), "token") for it in _TOKEN.finditer(text) if looks_random(it["rest"])]
