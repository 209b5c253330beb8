"""The files that can be shown with stand-ins, by name, and where the secrets are in each."""

import json
import re
from bisect import bisect
from collections.abc import Callable, Iterator
from functools import cache, partial
from typing import NamedTuple

from barry.policy.globs import RegexSet, to_re2_text
from barry.policy.secrets.env_files import secrets_in_env_file
from barry.policy.secrets.recognition import (
    Found,
    host_in,
    is_loopback,
    secrets_in_comment,
    secrets_in_json,
    secrets_in_value,
)

LARGEST_FILE = 1 << 20
ENV_FILE = r"[^/]*\.env|\.env[._-][^/]*|\.envrc|\.dev\.vars(?:\.[^/]*)?"

_SETTING = re.compile(
    r"""[ \t-]*+(?P<name>(?:"[^"]*"|[^\s="])+?)[ \t]*+(?:=|:(?=\s|\Z))[ \t]*+"""
    r"""(?P<quote>["']?)(?P<value>.*)(?P=quote)"""
)
_STRUCTURE = re.compile(r"\s*+(?:\[[^=]*\]|---|[\w-]+ \"[^\"]*\" \{|[{}\]]|(?:- )?[a-z][a-z-]{0,20})?\s*")
_REFERENCE = re.compile(r"\$\{(?P<name>\w+)\??\}")
_NETRC_WORD = re.compile(r'#[^\n]*|"(?P<quoted>(?:[^"\\]|\\.)*)"|\S+')
_XML_SECRET = re.compile(r"<(?P<name>[\w.-]+)>(?P<value>[^<]*)</(?P=name)>|<!--(?P<comment>.*?)(?:-->|\Z)", re.DOTALL)


class Format(NamedTuple):
    path: str
    """A regex for the end of a file's path."""
    find: Callable[[str], list[Found]]
    """Raises `ValueError` if the text can't be parsed."""
    login: str | None = None
    """The entry of an identity's `logins` that lets these secrets be used."""


def format_of(path: str) -> Format | None:
    matches = _format_paths().search(to_re2_text(path))
    return _FORMATS[matches[0]] if matches else None


@cache
def _format_paths() -> RegexSet:
    return RegexSet([f"/(?:{it.path})$" for it in _FORMATS])


def secrets_in_file(format: Format, text: str) -> list[Found]:
    """In order, and without those for loopback. Raises `ValueError`."""
    if "\0" in text:
        raise ValueError("it is not UTF-8 text")
    found, end = [], 0
    for part in sorted(format.find(text), key=lambda it: (it.start, -it.end)):
        if part.start >= end and part.end > part.start and not (part.hosts and all(map(is_loopback, part.hosts))):
            found.append(part)
            end = part.end
    return found


def may_hold_a_secret(path: str, text: str | None) -> bool:
    """`text` is None for a file that exists and can't be read as a small text."""
    try:
        return text is None or not (format := format_of(path)) or bool(secrets_in_file(format, text))
    except ValueError:
        return True


def variables_in_npmrc(text: str) -> Iterator[tuple[str, str]]:
    """Each variable that holds a registry's token, with that registry's host."""
    for match in re.finditer(r"(?m)^[ \t]*//(?P<host>[^/\s]+)/\S*:_authToken[ \t]*=[ \t]*\"?\$\{(?P<name>\w+)", text):
        yield match["name"], match["host"]


def _lines(text: str) -> Iterator[tuple[int, int, str]]:
    """Each line's number, start and text."""
    for number, line in enumerate(re.finditer(r"(?m)^\ufeff?(?P<text>[^\r\n]*)\r*$", text), 1):
        yield number, line.start("text"), line["text"]
    if re.search(r"\r[^\r\n]", text):
        raise ValueError("its lines end in a carriage return alone")


def _in_settings(hosts_of: Callable[[str, str], tuple[str, ...]], text: str) -> list[Found]:
    """Lines of `name = value` or `name: value`, as INI, TOML and plain YAML have.

    `hosts_of` takes a secret's name, and the last section heading or address before it.
    """
    found, section = list[Found](), ""
    for number, start, line in _lines(text):
        if line.lstrip().startswith(("#", ";")):
            found += (part.moved(start) for part in secrets_in_comment(line))
        elif line.lstrip().startswith("[") and _STRUCTURE.fullmatch(line):
            section = line.strip(" []\t")
        elif setting := _SETTING.fullmatch(line.rstrip(" \t,")):
            name, value = setting["name"].strip('"'), setting["value"]
            if value in ("|", ">", "|-", ">-") or (value.startswith(('""', "''", "{", "[")) and len(value) > 2):
                raise ValueError(f"the value on line {number} has several parts")
            is_heading = not value and not line[:1].isspace()
            section = name if is_heading else value if name in ("repository", "registry", "server") else section
            key = name.rpartition(":")[2] if name.startswith("//") else name
            for part in [] if _REFERENCE.fullmatch(value) else secrets_in_value(key.removesuffix("-data"), value):
                part = part._replace(
                    hosts=part.hosts or hosts_of(name, section), is_base64=key in ("_auth", "_password")
                )
                found.append(part.moved(start + setting.start("value")))
        elif not _STRUCTURE.fullmatch(line):
            raise ValueError(f"line {number} is not a setting")
    return found


def _no_hosts(name: str, section: str) -> tuple[str, ...]:
    return ()


def _npm_hosts(name: str, section: str) -> tuple[str, ...]:
    host = name.split("/")[2] if name.startswith("//") else host_in(section) or "registry.npmjs.org"
    return (host,)


def _gh_hosts(name: str, host: str) -> tuple[str, ...]:
    return (host, f"api.{host}", f"uploads.{host}") if host == "github.com" or host.endswith(".ghe.com") else (host,)


def _pypi_hosts(name: str, section: str) -> tuple[str, ...]:
    usual = {"pypi": "upload.pypi.org", "testpypi": "test.pypi.org"}
    return tuple(filter(None, [host_in(section) if "://" in section else usual.get(section)]))


def _cargo_hosts(name: str, section: str) -> tuple[str, ...]:
    return ("crates.io",) if section == "registry" else ()


def _in_netrc(text: str) -> list[Found]:
    found, host = list[Found](), ""
    words = _NETRC_WORD.finditer(text, text.startswith("\ufeff"))
    for word in words:
        if word[0].startswith("#"):
            found += (part.moved(word.start()) for part in _in_netrc_comment(word[0]))
        elif word[0] == "default":
            host = ""
        elif word[0] not in ("machine", "login", "password", "account", "port", "protocol") or not (
            value := next(words, None)
        ):
            raise ValueError("it has a word that is not one of netrc's")
        elif word[0] == "machine":
            host = value[0]
        elif word[0] in ("password", "account") or secrets_in_value(word[0], value[0]):
            span = value.span("quoted" if value["quoted"] is not None else 0)
            found.append(Found(*span, "password", (host,) if host else ()))
    return found


def _in_netrc_comment(text: str) -> list[Found]:
    passwords = [Found(*it.span(1), "a comment") for it in re.finditer(r"password\s+(\S+)", text)]
    return passwords or secrets_in_comment(text)


def _in_urls(text: str) -> list[Found]:
    found: list[Found] = []
    for number, start, line in _lines(text):
        if line.strip() and not re.match(r"\w+://\S+\s*\Z", line):
            raise ValueError(f"line {number} is not a URL")
        host = re.sub("(?i)%3a", ":", line.rpartition("@")[2].partition("/")[0].strip())
        hosts = (f"http://{host}" if line.startswith("http:") else host,)
        found += (part.moved(start)._replace(hosts=hosts) for part in secrets_in_value("password", line) if "@" in line)
    return found


def _in_pgpass(text: str) -> list[Found]:
    found: list[Found] = []
    for number, start, line in _lines(text):
        if entry := re.fullmatch(r"#?(?P<host>[^:]*):(?:(?:[^:\\]|\\.)*:){3}(?P<password>.*)", line):
            is_local = is_loopback(entry["host"]) or entry["host"].startswith("/")
            found += [] if is_local else [Found(*entry.span("password"), "password").moved(start)]
        elif line.startswith("#"):
            found += (part.moved(start) for part in secrets_in_comment(line))
        elif line.strip():
            raise ValueError(f"line {number} doesn't have five fields")
    return found


def _in_json(text: str) -> list[Found]:
    """Docker's and Terraform's files name a host just before its secret."""
    try:
        json.loads(text.removeprefix("\ufeff"))
    except (ValueError, RecursionError):
        raise ValueError("it is not JSON") from None
    keys = re.finditer(r'"([^"\s]*+)"\s*:\s*\{', text)
    tables = [(it.start(), host_in(it[1])) for it in keys if re.search(r"[.:]|\Alocalhost\Z", it[1])]
    found = []
    for part in secrets_in_json(text):
        host = tables[before - 1][1] if (before := bisect(tables, (part.start, ""))) else None
        hosts = ("auth.docker.io", "registry-1.docker.io") if host == "index.docker.io" else (host,) if host else ()
        found.append(part._replace(hosts=hosts, is_base64=part.name == "auth"))
    return found


def _in_xml(text: str) -> list[Found]:
    found: list[Found] = []
    for element in _XML_SECRET.finditer(text):
        if element["comment"]:
            found += (
                part.moved(element.start("comment")) for part in _in_xml(element["comment"].replace("<!--", "    "))
            )
        elif element["name"] and not element["value"].startswith("${"):
            name = "token" if element["name"] == "value" else element["name"]  # of a header
            found += (part.moved(element.start("value")) for part in secrets_in_value(name, element["value"]))
    if "<![CDATA[" in text or text.count("<password") != len(re.findall("<password>[^<]*</", text)):
        raise ValueError("it has a password in a form that Barry doesn't read")
    return found


def _one_token(hosts: tuple[str, ...], text: str) -> list[Found]:
    return [Found(*word.span(), "token", hosts) for word in re.finditer(r"[^\s\ufeff]+", text)]


_FORMATS = (
    Format(ENV_FILE, secrets_in_env_file),
    Format(r"\.npmrc", partial(_in_settings, _npm_hosts), "npm"),
    Format(r"gh/hosts\.yml", partial(_in_settings, _gh_hosts), "gh"),
    Format(r"\.netrc", _in_netrc, "git"),
    Format(r"\.git-credentials|git/credentials", _in_urls, "git"),
    Format(r"\.pypirc", partial(_in_settings, _pypi_hosts), "pypi"),
    Format(r"\.cargo/credentials(?:\.toml)?", partial(_in_settings, _cargo_hosts), "cargo"),
    Format(r"\.docker/config\.json|containers/auth\.json", _in_json, "docker"),
    Format(r"credentials\.tfrc\.json", _in_json, "terraform"),
    Format(r"huggingface/token", partial(_one_token, ("huggingface.co",)), "huggingface"),
    Format(r"\.vault-token", partial(_one_token, ())),
    Format(r"\.pgpass", _in_pgpass),
    Format(r"\.m2/settings\.xml", _in_xml),
    Format(
        r"composer/auth\.json|\.pulumi/credentials\.json|com\.vercel\.cli/auth\.json|netlify/config\.json", _in_json
    ),
    Format(
        r"\.aws/credentials|\.kube/config|\.gem/credentials|\.bundle/config|gradle\.properties|\.yarnrc\.yml|\.my\.cnf"
        r"|\.?bunfig\.toml|pypoetry/auth\.toml|glab-cli/config\.yml|doctl/config\.yaml|\.fly/config\.yml|\.s3cfg"
        r"|\.sentryclirc|stripe/config\.toml|\.databrickscfg|\.terraformrc|\.wrangler/config/default\.toml",
        partial(_in_settings, _no_hosts),
    ),
)
LOGINS = tuple(dict.fromkeys(it.login for it in _FORMATS if it.login))
