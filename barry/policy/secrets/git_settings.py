"""Finds the logins in git's own settings, which `git remote -v` and `git config --list` print."""

import base64
import re
from collections.abc import Iterator
from contextlib import suppress

from barry.policy.secrets.names import has_secret_name
from barry.policy.secrets.recognition import logins_in_urls, secrets_in_value

_HEADER = re.compile(r"(?P<name>[\w-]++):\s*+(?:(?P<scheme>(?i:basic|bearer|token))\s++)?(?P<value>.*)")


def secrets_in_git_setting(key: str, value: str) -> Iterator[str]:
    """A key may hold a URL too, as that of `url.<base>.insteadOf` does."""
    for text in (key, value):
        yield from (text[it.start : it.end] for it in logins_in_urls(key, text))
    name = key.rpartition(".")[2]
    if name == "extraheader" and (header := _HEADER.match(value)):
        name, value = header["name"], header["value"]
        if (header["scheme"] or "").lower() == "basic":
            with suppress(ValueError):
                user, _, password = base64.b64decode(value, validate=True).decode().partition(":")
                yield password or user
    elif not has_secret_name(name):
        return
    yield from (value[it.start : it.end] for it in secrets_in_value(name, value))
