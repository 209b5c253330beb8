"""Finds the secrets in lines of `name = value` or `name: value`, as INI, TOML and plain YAML have."""

import re
from collections import defaultdict
from collections.abc import Callable, Iterator
from typing import NamedTuple

from barry.policy.secrets.recognition import (
    Found,
    is_loopback,
    issued_tokens,
    secrets_in_comment,
    secrets_in_structure,
    secrets_in_value,
)
from barry.policy.secrets.structures import flag_in

HostsOf = Callable[[str, str], tuple[str, ...]]
"""Takes a secret's name, and the last section heading or address before it."""

_NO_NAME = r"""[\[{]|["']?[\w+]{1,30}://\S*[@?]|(?<=\s)[A-Za-z0-9+/]{16,}+==?\Z"""
"""A table, a URL or base64, whose `=` would be taken for a setting's."""
_NAME = rf"""(?!{_NO_NAME})(?P<name>(?:"[^"]*"|[^\s="])+?)"""
_VALUE = r"""(?P<quote>["']?)(?P<value>.*)(?P=quote)"""
_SETTING = re.compile(rf"(?P<indent>[ \t-]*+){_NAME}[ \t]*+(?:=|:(?=\s|\Z))[ \t]*+{_VALUE}")
SETTING_AFTER_A_SPACE = re.compile(rf"(?P<indent>[ \t-]*+){_NAME}:?[ \t]++{_VALUE}")
"""As Yarn 1 writes it."""
_ITEM = re.compile(
    r"""(?:[ \t]*+- |[ \t]++(?=\S++\Z|["'\[{-])|(?=["'{]))[ \t]*+"""
    r"""(?P<quote>["'])?(?P<value>(?(quote)[^"']*|(?!["']).*))(?(quote)(?P=quote))"""
)
_QUOTED_ITEMS = re.compile(r"""[ \t]*+(?:- )?(?P<quote>)(?P<value>["'].*)""")
_HEADING = re.compile(r"""\s*+\[(?!["'])(?P<section>[^=#]*)\]\s*+(?P<comment>#.*)?""")
_STRUCTURE = re.compile(r"\s*+(?:---|[\w-]+ \"[^\"]*\" \{|[{}\]],?|!include(?:dir)? \S+)?\s*")
_SWITCH = re.compile(r"[a-z][a-z_-]{0,30}\s*")
_REFERENCE = re.compile(r"\$\{\w+\??\}|\{\{ *env_var\( *(['\"])\w+\1 *\)[\w |]*\}\}")
_LIST_OR_TABLE = re.compile(r"""(?:\[.*\]|\{.*\})(?:\s++#.*)?|\[\s*(?:["'{].*)?""")
_SEVERAL_LINES = re.compile(r"""[|>][+-]?\Z|(?:""|''|[{\[]).""")
_ADDRESS_NAMES = ("host", "hostaddr", "socket")


class _Setting(NamedTuple):
    name: str
    found: list[Found]
    value: str = ""
    section: str = ""
    block: int = 0
    """The same for the settings of one section, or of one table in YAML."""


def lines_of(text: str) -> Iterator[tuple[int, int, str]]:
    """Each line's number, start and text."""
    for number, line in enumerate(re.finditer(r"(?m)^\ufeff?(?P<text>[^\r\n]*)\r*$", text), 1):
        yield number, line.start("text"), line["text"]
    if re.search(r"\r[^\r\n]", text):
        raise ValueError("its lines end in a carriage return alone")


def secrets_in_settings(hosts_of: HostsOf, text: str, syntax: re.Pattern[str] = _SETTING) -> list[Found]:
    """Raises `ValueError`."""
    settings = list(_settings_in(text, syntax))
    # npm finds a login by its registry's path, so that path is no secret, and must stay as the login's name has it.
    logins = (it.name for it in settings if it.name.startswith("//") and it.found)
    paths = {segment for name in logins for segment in name.split("/")[3:-1]}
    return [
        part._replace(hosts=part.hosts or hosts_of(it.name, it.section)) if it.name else part
        for it in settings
        for part in it.found
        if not (it.name.endswith("registry") and text[part.start : part.end] in paths)
    ]


def secrets_in_database_settings(text: str) -> list[Found]:
    """A password beside a `host` on this machine is none. Raises `ValueError`."""
    settings, addresses = list(_settings_in(text, _SETTING)), defaultdict[int, list[bool]](list)
    for setting in (it for it in settings if it.name in _ADDRESS_NAMES):
        addresses[setting.block].append(is_loopback(setting.value) or setting.value.startswith("/"))
    local = {block for block, are_local in addresses.items() if all(are_local)}
    # A remote host with no password of its own may inherit any other.
    if addresses.keys() - local - {it.block for it in settings if it.found}:
        local.clear()
    return [part for it in settings for part in (issued_tokens(it.found, text) if it.block in local else it.found)]


def _settings_in(text: str, syntax: re.Pattern[str]) -> Iterator[_Setting]:
    """An item of a list, or a value's further line, counts as a setting with the name before it."""
    section, last, flag, blocks = "", _Setting("", []), None, list[tuple[int, int]]()
    for number, start, line in lines_of(text):
        trimmed = line.rstrip(" \t,")
        if line.lstrip().startswith(("#", ";")):
            yield _Setting("", [part.moved(start) for part in secrets_in_comment(line)])
        elif heading := _HEADING.fullmatch(line):
            section, last, blocks = heading["section"].strip(" []\t"), _Setting("", []), []
            comment = secrets_in_comment(heading["comment"] or "")
            yield _Setting("", [part.moved(start + heading.start("comment")) for part in comment])
        elif setting := syntax.fullmatch(trimmed):
            name, value = setting["name"].strip('"'), setting["value"]
            is_heading = not value and not line[:1].isspace()
            section = name if is_heading else value if name in ("repository", "registry", "server") else section
            name = last.value if (last.name, name) == ("name", "value") else name  # a variable in a kubeconfig
            found = [part.moved(start) for part in _in_setting(name, setting, number)]
            last, flag = _Setting(name, found, value, section, _block_at(setting["indent"], number, blocks)), None
            yield last
        elif _STRUCTURE.fullmatch(line) or _SWITCH.fullmatch(line):
            continue
        elif last.name and (item := _ITEM.fullmatch(trimmed) or _QUOTED_ITEMS.fullmatch(trimmed)):
            found = [part.moved(start) for part in _in_setting(flag or last.name, item, number)]
            flag = flag_in(item["value"])
            yield last._replace(found=found, value=item["value"])
        elif not _SWITCH.fullmatch(line.lstrip()):
            raise ValueError(f"line {number} is not a setting")


def _block_at(indent: str, number: int, blocks: list[tuple[int, int]]) -> int:
    """`blocks` has the depth and the first line of each that is open. A dash begins a new one."""
    while blocks and blocks[-1][0] > len(indent) - ("-" in indent):
        blocks.pop()
    if not blocks or blocks[-1][0] < len(indent):
        blocks.append((len(indent), number))
    return blocks[-1][1]


def _in_setting(name: str, line: re.Match[str], number: int) -> list[Found]:
    key, value = name.rpartition(":")[2] if name.startswith("//") else name, line["value"]
    if _REFERENCE.fullmatch(value):
        return []
    if line.re is _QUOTED_ITEMS or (not line["quote"] and _LIST_OR_TABLE.fullmatch(value)):
        found = secrets_in_structure(value, key)
    elif _SEVERAL_LINES.match(line.string[line.start("value") - len(line["quote"] or "") :]):
        raise ValueError(f"the value on line {number} has several parts")
    else:
        found = secrets_in_value(key.removesuffix("-data"), value)
    return [part._replace(is_base64=key in ("_auth", "_password")).moved(line.start("value")) for part in found]
