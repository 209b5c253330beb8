"""Finds the logins in git's own settings, which `git remote -v` and `git config --list` print."""

import base64
import os
import re
from collections import defaultdict
from collections.abc import Iterator
from contextlib import suppress

from barry.policy.git_settings import Setting, parse_config
from barry.policy.secrets.names import has_secret_name
from barry.policy.secrets.recognition import (
    Found,
    is_an_issued_token,
    is_loopback,
    logins_in_urls,
    secrets_in_comment,
    secrets_in_value,
)

GIT = "git"
"""The name of each of these secrets, as `barry allow --secret` takes it."""
PROXY_KEY = re.compile(r"http\.(?:.+\.)?proxy|remote\..+\.proxy")

_HEADER = re.compile(r"(?P<name>[\w-]++):\s*+(?:(?P<scheme>(?i:basic|bearer|token))\s++)?(?P<value>.*)")
_ECHOED = re.compile(r"""\bpassword=["']?([^\s"'$`;\\]+)(?=[\s"';\\]|\Z)""")
_MAY_HOLD_ONE = re.compile(r"(?i)://[^\s/@]*+@|header|pass|token|key|secret|[#;]")
_END = r"""["'\\ \t\r]*+(?:[#;}]|$)"""
_HOST = re.compile(r"(?i)(?:https://|(?P<plain>http://))(?:[^\s/]*@)?(?P<host>[\w.-]+(?::\d+)?)")


def secrets_in_git_setting(key: str, value: str) -> Iterator[str]:
    """For masking, so with the password inside a Basic header too."""
    for secret, _, is_base64 in _secrets_in(key, value):
        if is_base64:
            with suppress(ValueError):
                user, _, password = base64.b64decode(secret, validate=True).decode().partition(":")
                yield password or user
        yield secret


def secrets_in_git_config(text: str) -> list[Found]:
    """Those that a stand-in can replace. Raises `ValueError`."""
    if not _MAY_HOLD_ONE.search(text):  # a launch reads the file of each neighbouring project
        return []
    hosts_of = defaultdict[tuple[str, bool], dict[str, None]](dict)  # one token may serve several remotes
    for setting in parse_config(os.fsencode(text)):
        for secret, hosts, is_base64 in _secrets_in(setting.name, setting.value):
            if _may_be_replaced(setting, secret, hosts):
                hosts_of[secret, is_base64] |= dict.fromkeys(hosts)
    found = [
        Found(*place.span(), GIT, tuple(hosts), is_base64)
        for (secret, is_base64), hosts in hosts_of.items()
        for place in _places_of(secret, text)
    ]
    for comment in re.finditer(r"(?m)^[ \t]*[#;].*", text):
        found += (part.moved(comment.start()) for part in secrets_in_comment(comment[0]))
    return found


def _may_be_replaced(setting: Setting, secret: str, hosts: tuple[str, ...]) -> bool:
    """Only a login. A filter would encrypt the user's files with the stand-in for its password."""
    if PROXY_KEY.fullmatch(setting.name) and not setting.value.startswith("http://"):  # Barry can't log in there
        return False
    is_a_login = not all(map(is_loopback, hosts)) if hosts else setting.key in ("extraheader", "smtppass", "helper")
    return is_a_login or is_an_issued_token(secret)


def _secrets_in(key: str, value: str) -> Iterator[tuple[str, tuple[str, ...], bool]]:
    """Each secret, the host that git sends it to, and whether it is base64. A key may hold a URL too."""
    for text in (key, value):
        for login in logins_in_urls(key, text):
            url = text[text.rfind("http", 0, text.rfind("://", 0, login.start)) :]
            yield text[login.start : login.end], _hosts_of(url), False
    scope, _, name = key.rpartition(".")
    hosts, is_basic = tuple[str, ...](), False
    if name == "extraheader" and (header := _HEADER.match(value)):
        name, value, is_basic = header["name"], header["value"], (header["scheme"] or "").lower() == "basic"
        hosts = _hosts_of(scope.removeprefix("http."))
    elif name == "helper":
        yield from ((it[1], _hosts_of(scope.removeprefix("credential.")), False) for it in _ECHOED.finditer(value))
        return
    elif scope == "alias" or not has_secret_name(name):
        return
    yield from ((value[it.start : it.end], hosts, is_basic) for it in secrets_in_value(name, value))


def _hosts_of(url: str) -> tuple[str, ...]:
    return (f"{match['plain'] or ''}{match['host']}",) if (match := _HOST.match(url)) else ()


def _places_of(secret: str, text: str) -> Iterator[re.Match[str]]:
    """As a URL's login if it is one, since a password may also be a word in other settings, such as a branch's name."""
    word = re.escape(secret)
    if f"{secret}@" in text or f"//{secret}:" in text:
        at_the_end = rf"|{word}(?={_END})" if is_an_issued_token(secret) else ""
        return re.finditer(rf"(?m)(?<=[:/]){word}(?=@)|(?<=//){word}(?=:){at_the_end}", text)
    return re.finditer(rf"""(?m)(?<![^\s:="']){word}(?={_END})""", text)
