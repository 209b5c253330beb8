"""Tells a secret from a setting, by a value's name and shape. When unsure, it is a secret."""

import json
import re
from collections.abc import Iterator
from contextlib import suppress
from itertools import pairwise
from typing import NamedTuple

from barry.policy.hosts import parse_host

TOKEN_PREFIX = re.compile(
    r"sk-ant-[a-z]+\d\d-|sk-(?:proj|svcacct|admin|or-v1|ant)-|sk-|[sr]k_(?:live|test)_|whsec_|gh[pousr]_|github_pat_"
    r"|gl(?:pat|dt|rt)-|xox[a-z]-|xapp-|npm_|pypi-|hf_|gsk_|xai-|dop_v1_|lin_api_|sntry[su]_|hv[sb]\.|SG\.|AIza|ya29\."
    r"|A[KS]IA|base64:"
)
_TOKEN = re.compile(rf"(?<![\w-])(?:{TOKEN_PREFIX.pattern})[\w+/=.-]{{8}}|-----BEGIN [A-Z ]*PRIVATE KEY")
_SECRET_WORD = re.compile(
    r"(?:\A|_)(?:\w*(?:token|secret|passw(?:or)?d|passphrase|apikey|credential|privatekey|accesskey)s?"
    r"|keys?|pass|pwd|pw|auth|authorization|pat|salt|pepper|seed|mnemonic|cookie|signature|bearer|dsn|jwt|pin|otp|license)"
    r"(?:\Z|_)"
)
_SETTING_WORD = re.compile(
    r"_(?:ur[li]|host|domain|endpoint|issuer|audience|file|path|dir|sock|type|mode|method|provider|driver|algorithm|alg"
    r"|header|name|prefix|ttl|timeout|lifetime|expiry|expiration|expires(?:_in)?|in|length|size|limit|rounds|port"
    r"|enabled|region|user(?:name)?|e?mail|seconds|minutes|hours|days|ms|samesite|same_site)\Z"
    r"|(?:\A|_)(?:max|min|num)_\w*tokens|\Agit_config_key_|\A(?:old)?pwd\Z|\Agpg_key\Z"
)
_PUBLIC_WORD = re.compile(r"(?:\A|_)(?:public|publishable)(?:\Z|_)")
_NEVER_PUBLIC = re.compile("secret|private|passw")
_IDENTIFIER_WORD = re.compile(r"(?:\A|_)(?:id|sha|hash|commit|rev|revision|version|ref|tag|branch|model|image|arn)\Z")
_PLACEHOLDER = re.compile(r"(?i)true|false|yes|no|on|off|null|none|nil|[01]|changeme|todo|x{3,}|\*+|\.{3}|<[^<>]*>")
_PATH = re.compile(r"(?:~|\.{1,2})?/[^+=\n]*")
_URL = re.compile(
    r"(?i)[a-z][a-z0-9+.-]{0,30}://(?:(?P<user>[^\s:/@]*)(?::(?P<password>\S*))?@)?"
    r"(?P<host>\[[0-9a-f:]+\]|[^\s:/?#@,;]*)(?::\d+)?(?P<rest>\S*)"
)
_DSN = re.compile(r"[\w.-]+:(?P<password>\S+)@(?:tcp\()?(?P<host>[\w.-]+)[:/)]\S*")
_PAIR = re.compile(r"(?:\A|(?<=[\s;,?&#]))-{0,2}(?P<name>[\w.-]{1,80}(?: [A-Z]\w*)?)=(?P<value>[^\s;&]+)")
_JSON_PAIR = re.compile(r'"(?P<name>(?:[^"\\]|\\.)*)"\s*:\s*"(?P<value>(?:[^"\\]|\\.)*)"')
_SETTING_IN_A_COMMENT = re.compile(
    r"""\W*+(?:export\s+)?(?P<name>[\w./:-]+)\s*+(?:=|:\s)\s*+['"]?(?P<value>.*?)['"]?\Z"""
)
_RUN = re.compile(r"[A-Za-z0-9]+")
_UUID = re.compile(r"(?i)[0-9a-f]{8}(?:-[0-9a-f]{4}){3}-[0-9a-f]{12}")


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


def has_secret_name(name: str) -> bool:
    words = _words_of(name)
    is_public = _PUBLIC_WORD.search(words) and not _NEVER_PUBLIC.search(words)
    return bool(_SECRET_WORD.search(words)) and not _SETTING_WORD.search(words) and not is_public


def secrets_in_value(name: str, value: str) -> list[Found]:
    """The whole value, or the parts of it that are secret, as in a URL with a password."""
    if not value.strip() or _PLACEHOLDER.fullmatch(value.strip()):
        return []
    whole, words = [Found(0, len(value), name)], _words_of(name)
    if _URL.match(value):
        found = [part for match in _URL.finditer(value) for part in _in_url(name, match)]
        is_explained = found or "@" in value or "dsn" in words or "://" not in value or is_loopback(host_in(value))
        return found if is_explained or not has_secret_name(name) else whole
    if _is_json_object(value):
        return [part._replace(name=name) for part in secrets_in_json(value)]
    if match := _DSN.fullmatch(value):
        return [] if is_loopback(match["host"]) else [Found(*match.span("password"), name)]
    if _PATH.fullmatch(value) and not (has_secret_name(name) and looks_random(value) and "." not in value):
        return []
    if has_secret_name(name):
        return whole
    if (pairs := list(_PAIR.finditer(value))) and not value.endswith("="):
        is_local = any(
            re.fullmatch("(?i)host|server|data source", it["name"]) and is_loopback(it["value"]) for it in pairs
        )
        return [] if is_local else [*_in_pairs(name, pairs), *_in_words(name, _PAIR.sub(_blanked, value))]
    if _TOKEN.search(value):
        return whole if value.count(" ") == 0 or "-----BEGIN" in value else _in_words(name, value)
    is_known_to_be_public = _PUBLIC_WORD.search(words) or _IDENTIFIER_WORD.search(words) or value.startswith("pk_")
    if is_known_to_be_public or not looks_random(value):
        return [part for match in _URL.finditer(value) for part in _in_url(name, match)]
    return _in_words(name, value) if " " in value and "\n" not in value else whole


def secrets_in_json(text: str) -> list[Found]:
    return [
        part.moved(pair.start("value"))
        for pair in _JSON_PAIR.finditer(text)
        for part in secrets_in_value(pair["name"], pair["value"])
    ]


def secrets_in_comment(text: str) -> list[Found]:
    """People keep their old keys in comments."""
    match = _SETTING_IN_A_COMMENT.match(text.rstrip())
    if match and (found := secrets_in_value(match["name"], match["value"])):
        return [part.moved(match.start("value"))._replace(name="a comment", hosts=()) for part in found]
    return [part._replace(hosts=()) for part in _in_words("a comment", text)]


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


def _words_of(name: str) -> str:
    return re.sub(r"(?<=[a-z0-9])(?=[A-Z])|[^A-Za-z0-9]+", "_", name[-200:]).lower()


def _is_json_object(value: str) -> bool:
    with suppress(ValueError, RecursionError):
        return value.lstrip().startswith("{") and isinstance(json.loads(value), dict)
    return False


def _in_url(name: str, url: re.Match[str]) -> Iterator[Found]:
    if is_loopback(url["host"]) or url[0].lower().startswith(("file:", "sqlite:", "unix:")):
        return
    hosts = (url["host"],) if url[0].lower().startswith("https://") and url["host"] else ()
    if url["user"] and (looks_random(url["user"]) or _TOKEN.search(url["user"])):
        yield Found(*url.span("user"), name, hosts)
    if url["password"]:
        yield Found(*url.span("password"), name, hosts)
    path = re.split("[?;#]", url["rest"])[0]
    for segment in re.finditer(r"[^/]+", path):
        if looks_random(segment[0]) or _TOKEN.search(segment[0]):
            yield Found(*segment.span(), name).moved(url.start("rest"))
    for part in _in_pairs(name, list(_PAIR.finditer(url["rest"], len(path)))):
        yield part._replace(hosts=hosts).moved(url.start("rest"))


def _in_pairs(name: str, pairs: list[re.Match[str]]) -> Iterator[Found]:
    for pair in pairs:
        value = pair["value"]
        is_secret = (
            has_secret_name(pair["name"]) or pair["name"] == "sig" or looks_random(value) or _TOKEN.search(value)
        )
        if is_secret and not _PLACEHOLDER.fullmatch(value) and not _PATH.fullmatch(value):
            yield Found(*pair.span("value"), name)


def _in_words(name: str, text: str) -> list[Found]:
    found: list[Found] = []
    for word in re.finditer(r"[^\s'\"`()]+", text):
        if url := _URL.search(text, *word.span()):
            found += _in_url(name, url)
        elif _TOKEN.search(word[0]) or (looks_random(word[0]) and not _PATH.fullmatch(word[0])):
            found.append(Found(*word.span(), name))
    return found


def _blanked(match: re.Match[str]) -> str:
    return " " * len(match[0])
