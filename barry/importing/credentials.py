"""Tells a credential from a setting, by its name and its shape."""

import re
from collections.abc import Sequence
from itertools import pairwise

_SECRET_NAME = re.compile(
    r"token(?!s|iz)|key|secret|pass(w|phrase|($|_))|pwd|auth(?!or(?!iz))|credential|cookie|session|dsn|(^|_)pat($|_)",
    re.IGNORECASE,
)
_SETTING_NAME = re.compile(r"[_-](mode|type|method|file|path|dir|timeout|ttl|limit|port|enabled)\Z", re.IGNORECASE)
_SECRET_VALUE = re.compile(
    r"://[^/\s:]*:[^/\s]+@"  # a URL with a password
    r"|(?i:[?&][\w-]*(token|key|secret)[\w-]*=|bearer \S)"
    r"|(?<![\w-])(sk-|gh[pousr]_|github_pat_|xox[a-z]-|glpat-|AKIA)"
)
_RANDOM = re.compile(r"(?=.*\d)(?=.*[A-Za-z])[\w+=-]{24,}")
_WORDS = re.compile(r"-*([a-z]{1,12}\d{0,4}[a-z]?[-_=])+[a-z]{0,12}\d{0,5}")  # as long and mixed, in `mcp-server-k8s`


def is_secret_name(name: str) -> bool:
    return bool(_SECRET_NAME.search(name)) and not _SETTING_NAME.search(name)


def is_secret_value(text: str) -> bool:
    return bool(_SECRET_VALUE.search(text) or (_RANDOM.fullmatch(text) and not _WORDS.fullmatch(text)))


def is_secret(name: str, value: str) -> bool:
    is_setting = value.lower() in ("", "true", "false") or value.startswith(("/", "./", "~", "${workspace}"))
    return is_secret_value(value) or (is_secret_name(name) and not is_setting)


def is_in_url(url: str) -> bool:
    return any(map(is_secret_value, (url, *url.split("/")[3:])))


def is_on_command_line(arguments: Sequence[str]) -> bool:
    """As `--token VALUE`, `--token=VALUE`, `TOKEN=VALUE`, or by its shape alone."""
    options = [(flag, value) for flag, value in pairwise(arguments) if re.fullmatch(r"-[\w-]+", flag)]
    assignments = [word.partition("=")[::2] for word in arguments if re.match(r"[\w-]+=", word)]
    for name, value in (*options, *assignments):
        is_name = value.startswith("-") or re.fullmatch(r"[A-Z_]+", value)  # another option, or a variable's name
        if not is_name and is_secret(name, value):
            return True
    return any(is_in_url(word) for word in arguments if "://" in word) or any(
        is_secret_value(word) for word in arguments if not re.fullmatch(r"[A-Z0-9]+(_[A-Z0-9]+)+", word)
    )
