"""Tells a secret from a setting, by a value's name and shape. When unsure, it is a secret."""

import json
import re
from collections.abc import Collection, Iterable, Iterator
from contextlib import suppress
from itertools import pairwise
from typing import NamedTuple

from barry.policy.hosts import parse_host
from barry.policy.secrets.names import (
    has_secret_name,
    is_a_setting,
    names_a_credential,
    names_something_public,
    words_of,
)
from barry.policy.secrets.structures import flag_in, items_in, unescaped

TOKEN_PREFIX = re.compile(
    r"sk-ant-[a-z]+\d\d-|sk-(?:proj|svcacct|admin|or-v1|ant)-|sk-|[sr]k_(?:live|test)_|whsec_|gh[pousr]_|github_pat_"
    r"|gl(?:pat|dt|rt)-|xox[a-z]-|xapp-|npm_|pypi-|hf_|gsk_|xai-|dop_v1_|lin_api_|sntry[su]_|hv[sb]\.|SG\.|AIza|ya29\."
    r"|A[KS]IA|base64:|sbp_|dp\.(?:pt|st|ct|sa)\.|pscale_(?:tkn|pw|oauth)_|shp(?:at|ca|pa|ss)_|pplx-|tskey-|dckr_pat_"
    r"|figd_|PMAK-|glsa_"
)
_TOKEN = re.compile(rf"(?<![\w-])(?:{TOKEN_PREFIX.pattern})[\w+/=.-]{{8}}|-----BEGIN [A-Z ]*PRIVATE KEY")
_PLACEHOLDER = re.compile(
    r"(?i)true|false|yes|no|on|off|null|none|nil|[01]|changeme|todo|x{3,}|\*+|\.{3}|<[^<>]*>|op://[^\n@]*"
)
_PATH = re.compile(r"(?:~|\.{1,2})?/[^+=\n]*")
_URL = re.compile(
    r"(?i)(?:jdbc:|r2dbc:)?[a-z][a-z0-9+.-]{0,30}://(?:(?P<user>[^\s:/@]*(?:@[^\s:/@]+(?=:[^\s/]*@))?)(?::(?P<password>\S*))?@)?"
    r"(?P<host>\[[0-9a-f:]+\]|[^\s:/?#@,;]*)(?::\d+)?(?P<rest>\S*)"
)
_DSN = re.compile(r"[\w.-]+:(?P<password>\S+)@(?:tcp\()?(?P<host>[\w.-]+)[:/)]\S*")
_KEYWORD_DSN = re.compile(r"(?i)\A(?=.*\b(?:host|server|data source)=)(?=.*\b(?:password|pwd|dbname|database)=)")
_PASSWORD_WITH_SPACES = (
    r"(?i:(?<=password=)|(?<=pwd=))(?:'[^'\n]*+'|\{[^{}\n]*+\})|(?i:(?<=;password=)|(?<=; password=)|(?<=;pwd=))[^;\n]+"
)
_PAIR = re.compile(
    r"(?:\A|(?<=[\s;,?&#]))-{0,2}(?P<name>[\w.-]{1,80}(?: [A-Z]\w*)?)="
    rf"(?P<value>{_PASSWORD_WITH_SPACES}|[^\s;&]+)"
)
_JVM_OPTION = re.compile(r"(?<![^\s\"'])-X(?:X:[+-]?\w+=?|[a-z]{2,4}\d+[kKmMgG]?\b)")
_STRUCTURE = re.compile(r"\s*+(?:\{.*\}|\[.*\])\s*", re.DOTALL)
_ESCAPED_JSON = re.compile(r'[\s\[{]++\\"')
_SECRET_IN_A_QUERY = ("sig", "code")
_REGISTRY = re.compile("registry|index_url")
_BEFORE_A_KEY = ("/auth/", "/token/", "/key/")
_LONGEST_PLAIN_SEGMENT = 3
"""In a URL's path, as `api` and `v1` are."""
_SETTING_IN_A_COMMENT = re.compile(
    r"""\W*+(?:export\s+)?(?P<name>[\w./:-]+)\s*+(?:=|:\s)\s*+['"]?(?P<value>.*?)['"]?\Z"""
)
_AUTHORIZATION = re.compile(r"(?i:bearer) [\w.~+/=-]{8,}|Basic (?=\S*[\d=])[A-Za-z0-9+/]{8,}=*")
_RUN = re.compile(r"[A-Za-z0-9]+")
_UUID = re.compile(r"(?i)[0-9a-f]{8}(?:-[0-9a-f]{4}){3}-[0-9a-f]{12}")

IN_A_COMMENT = "a comment"
"""The name of a secret that was found in a comment, which no program reads."""


class Found(NamedTuple):
    """Where a secret is in a text."""

    start: int
    end: int
    name: str
    hosts: tuple[str, ...] = ()
    """Those that the text itself says the secret is for."""
    is_base64: bool = False
    """Whether a program decodes it before use."""

    def moved(self, offset: int) -> "Found":
        return self._replace(start=self.start + offset, end=self.end + offset)


def is_loopback(host: str) -> bool:
    """`host` may have a port."""
    name = host.removeprefix("http://")
    name = name.strip("[]") if name.endswith("]") or name == "::1" else re.sub(r":\d+\Z", "", name).strip("[]")
    return bool((parsed := parse_host(name)) and any(address.is_loopback for address in parsed.addresses))


def host_in(value: str) -> str:
    """The host of a URL, or else the value itself."""
    return match["host"] if (match := _URL.match(value)) else value


def password_in(value: str) -> tuple[str, str]:
    """A URL's password and host. Both are empty if it has no password."""
    match = _URL.match(value) or _DSN.fullmatch(value)
    return (match["password"], match["host"]) if match and match["password"] else ("", "")


def is_an_issued_token(value: str) -> bool:
    """A service on the internet gave it out, so it is a secret even where it is set for one on this machine."""
    return bool(_TOKEN.search(value))


def issued_tokens(found: Iterable[Found], text: str) -> list[Found]:
    return [part for part in found if is_an_issued_token(text[part.start : part.end])]


def secrets_in_value(name: str, value: str) -> list[Found]:
    """The whole value, or the parts of it that are secret, as in a URL with a password."""
    if not value.strip() or _PLACEHOLDER.fullmatch(value.strip()):
        return []
    whole = [Found(0, len(value), name)]
    if _URL.match(value):
        found = _in_urls(name, value)
        is_explained = found or "@" in value or is_loopback(host_in(value))
        return found if is_explained or not names_a_credential(name) else whole
    if _STRUCTURE.fullmatch(value) and (in_structure := _in_structure(name, value)) is not None:
        return in_structure
    if match := _DSN.fullmatch(value):
        found = [Found(*match.span("password"), name)]
        return issued_tokens(found, value) if is_loopback(match["host"]) else found
    if _is_plain(name, value):
        return []
    return (
        whole
        if has_secret_name(name) and not _KEYWORD_DSN.search(value)
        else _by_shape(name, _JVM_OPTION.sub(_blanked, value))
    )


def secrets_in_named_value(name: str, value: str) -> list[Found]:
    """For a value that its owner has called a secret. Of a URL, as little is taken as is sure to hold that secret."""
    found = secrets_in_value(name, value)
    if not found and (match := _URL.match(value) or _DSN.fullmatch(value)) and match["password"]:  # for loopback
        found = [Found(*match.span("password"), name)]
    if not found and (url := _URL.fullmatch(value)):
        path = re.split("[?;#]", url["rest"])[0]
        spans = [it.span() for it in re.finditer(rf"[^/]{{{_LONGEST_PLAIN_SEGMENT + 1},}}", path)]
        spans += [it.span(1) for it in re.compile(r"[?;#&](?:[\w.-]*+=)?([^;#&]+)").finditer(url["rest"], len(path))]
        found = [Found(*span, name).moved(url.start("rest")) for span in spans]
        found += [Found(*url.span("user"), name)] if url["user"] else []
    return found or [Found(0, len(value), name)]


def secrets_in_structure(text: str, name: str = "") -> list[Found]:
    """In JSON and the like. Each is named by its key."""
    return [
        part._replace(name=item.key).moved(item.start)
        for item in items_in(text, name)
        for part in secrets_in_value(item.name, item.value)
    ]


def secrets_in_command(name: str, text: str) -> list[Found]:
    return [*_in_pairs(name, list(_PAIR.finditer(text))), *_in_words(name, _PAIR.sub(_blanked, text))]


def logins_in_urls(name: str, text: str) -> list[Found]:
    return [part for url in _URL.finditer(text) for part in _in_url(name, url) if part.start < url.start("host")]


def secrets_in_comment(text: str, named: Collection[str] = ()) -> list[Found]:
    """People keep their old keys in comments."""
    match = _SETTING_IN_A_COMMENT.match(text.rstrip())
    find = secrets_in_named_value if match and match["name"] in named else secrets_in_value
    if match and (found := find(match["name"], match["value"])):
        return [part.moved(match.start("value"))._replace(name=IN_A_COMMENT, hosts=()) for part in found]
    return [part._replace(hosts=()) for part in _in_words(IN_A_COMMENT, text)]


def looks_random(value: str) -> bool:
    is_like_a_password = re.fullmatch(r"(?=.*\d)(?=.*[a-z])(?=.*[A-Z])(?=.*[!#$%^&*?])\S{8,}", value)
    return bool(is_like_a_password or _UUID.search(value)) or any(map(_is_random_run, _RUN.findall(value)))


def _is_random_run(run: str) -> bool:
    if run.isdigit() or len(run) < 6:
        return len(run) >= 14
    switches = sum(one.isdigit() != other.isdigit() for one, other in pairwise(run))
    humps = sum(one.islower() and other.isupper() for one, other in pairwise(run))
    if len(run) < 8:
        return switches >= 2 and humps >= 1
    has_no_vowel = not re.search("(?i)[aeiouy0-9]", run)
    return switches >= 2 or humps * 4 > len(run) or has_no_vowel or len(run) >= (16 if switches else 20 + 4 * humps)


def _is_plain(name: str, value: str) -> bool:
    """Whether it is a path, an address, an amount or the like."""
    if _PATH.fullmatch(value) and not has_secret_name(name):
        return True
    return is_a_setting(name, value) and not _TOKEN.search(value)


def _by_shape(name: str, value: str) -> list[Found]:
    """Under a name that isn't a secret's."""
    whole = [Found(0, len(value), name)]
    if (pairs := list(_PAIR.finditer(value))) and not value.endswith("="):
        is_local = any(
            re.fullmatch("(?i)host|server|data source", it["name"]) and is_loopback(it["value"]) for it in pairs
        )
        found = secrets_in_command(name, value)
        return issued_tokens(found, value) if is_local else found
    if _AUTHORIZATION.fullmatch(value):
        return whole
    if _TOKEN.search(value):
        return whole if value.count(" ") == 0 or "-----BEGIN" in value else _in_words(name, value)
    if any(map(names_a_credential, re.findall(r"(?<!\S)--([\w-]++) [^\s-]", value))):
        return _in_words(name, value)
    if names_something_public(name) or value.startswith("pk_") or not looks_random(value):
        return _in_urls(name, value)
    return _in_words(name, value) if " " in value and "\n" not in value else whole


def _in_structure(name: str, value: str) -> list[Found] | None:
    """None if its brackets may be only a password's characters."""
    text, starts = unescaped(value) if _ESCAPED_JSON.match(value) else (value, range(len(value) + 1))
    found = [Found(starts[it.start], starts[it.end], name, it.hosts) for it in secrets_in_structure(text, name)]
    with suppress(ValueError, RecursionError):
        json.loads(text, strict=False)
        return found
    return found if found and not has_secret_name(name) else None


def _in_urls(name: str, text: str) -> list[Found]:
    return [part for url in _URL.finditer(text) for part in _in_url(name, url)]


def _in_url(name: str, url: re.Match[str]) -> list[Found]:
    if url[0].lower().startswith(("file:", "sqlite:", "unix:")):
        return []
    if is_loopback(url["host"]):
        return issued_tokens(_parts_of_url(name, url, ()), url.string)
    return list(
        _parts_of_url(name, url, (url["host"],) if url[0].lower().startswith("https://") and url["host"] else ())
    )


def _parts_of_url(name: str, url: re.Match[str], hosts: tuple[str, ...]) -> Iterator[Found]:
    if url["user"] and (looks_random(url["user"]) or _TOKEN.search(url["user"])):
        yield Found(*url.span("user"), name, hosts)
    if url["password"]:
        yield Found(*url.span("password"), name, hosts)
    path = re.split("[?;#]", url["rest"])[0]
    is_a_registry = _REGISTRY.search(words_of(name)) or "/_packaging/" in path
    for segment in re.finditer(r"[^/]+", path):
        # Azure Artifacts names a project and a feed by UUID. MyGet's UUID, after `/auth/`, is a key.
        is_a_feed = is_a_registry and _UUID.match(segment[0]) and not path.endswith(_BEFORE_A_KEY, 0, segment.start())
        if not is_a_feed and (looks_random(segment[0]) or _TOKEN.search(segment[0])):
            yield Found(*segment.span(), name).moved(url.start("rest"))
    for part in _in_pairs(name, list(_PAIR.finditer(url["rest"], len(path))), _SECRET_IN_A_QUERY):
        yield part._replace(hosts=hosts).moved(url.start("rest"))


def _in_pairs(name: str, pairs: list[re.Match[str]], secret_keys: tuple[str, ...] = ("sig",)) -> Iterator[Found]:
    for pair in pairs:
        if pair["name"] in secret_keys or _is_secret(pair["name"], pair["value"]):
            yield Found(*pair.span("value"), name)


def _in_words(name: str, text: str) -> list[Found]:
    found, flag = list[Found](), None
    for word in re.finditer(r"[^\s'\"`()]+", text):
        if url := _URL.search(text, *word.span()):
            found += _in_url(name, url)
        elif _is_secret("" if word[0].startswith(("-", "$")) else flag or "", word[0]):
            found.append(Found(*word.span(), name))
        flag = flag_in(word[0])
    return found


def _is_secret(name: str, word: str) -> bool:
    is_suspect = has_secret_name(name) or looks_random(word) or _TOKEN.search(word)
    return bool(is_suspect) and not _PLACEHOLDER.fullmatch(word) and not _is_plain(name, word)


def _blanked(match: re.Match[str]) -> str:
    return " " * len(match[0])
