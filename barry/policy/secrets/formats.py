"""The files that can be shown with stand-ins, by name, and where the secrets are in each."""

import json
import re
from bisect import bisect
from collections.abc import Callable, Collection, Iterator
from functools import cache, partial
from typing import NamedTuple

from barry.policy.globs import RegexSet, to_re2_text
from barry.policy.secrets.env_files import secrets_in_env_file
from barry.policy.secrets.names import has_secret_name, names_a_credential
from barry.policy.secrets.recognition import (
    IN_A_COMMENT,
    Found,
    host_in,
    is_an_issued_token,
    is_loopback,
    secrets_in_comment,
    secrets_in_structure,
    secrets_in_value,
)
from barry.policy.secrets.settings_files import (
    SETTING_AFTER_A_SPACE,
    lines_of,
    secrets_in_database_settings,
    secrets_in_settings,
)
from barry.policy.secrets.shell_files import secrets_in_shell_file

LARGEST_FILE = 1 << 20
ENV_FILE = (
    r"[^/]*\.env(?:~|\.(?:bak|backup|old|orig|save|local|production|prod|staging|development|dev))?"
    r"|\.env[._-][^/]*|env\.local|\.envs/[^/]+/\.(?:django|postgres)"
    r"|\.(?:envrc|flaskenv)(?:[._~-][^/]*)?|\.dev\.vars(?:[.~][^/]*)?"
)

_NETRC_WORD = re.compile(r'#[^\n]*|"(?P<quoted>(?:[^"\\]|\\.)*)"|\S+')
_XML_SECRET = re.compile(r"<(?P<name>[\w.-]+)>(?P<value>[^<]*)</(?P=name)>|<!--(?P<comment>.*?)(?:-->|\Z)", re.DOTALL)
_XML_TAG = re.compile(r"""<(?P<name>/?[\w.-]++)(?P<attributes>(?>(?:[^<>"']|"[^"<]*+"|'[^'<]*+')*))>""")
_XML_ATTRIBUTE = re.compile(r"""(?<=\s)(?P<name>[\w.-]++)\s*+=\s*+(?P<quote>["'])(?P<value>.*?)(?P=quote)""", re.DOTALL)
_NAMED_SETTING = re.compile(
    r"""(?m)^[\ufeff \t#;-]*+(?P<name>[\w.-]++)[ \t]*+[=:][ \t]*+(?P<quote>["']?)(?P<value>[^\r\n]*)(?P=quote)"""
)
_COMPOSER_LOGINS = (
    r'"(?:http-basic|bearer|custom-headers|(?:github|gitlab|bitbucket|forgejo)-(?:oauth|token))"\s*:\s*\{'
)


class Format(NamedTuple):
    path: str
    """A regex for the end of a file's path."""
    find: Callable[[str], list[Found]]
    """Raises `ValueError` if the text can't be parsed."""
    login: str | None = None
    """The entry of an identity's `logins` that lets these secrets be used."""
    mark: str = ""
    """A regex that finds this format in a text, where files of other kinds have the same name."""


def format_of(path: str) -> Format | None:
    matches = _format_paths().search(to_re2_text(path))
    return _FORMATS[min(matches)] if matches else None


@cache
def _format_paths() -> RegexSet:
    return RegexSet([f"/(?:{it.path})$" for it in _FORMATS])


def secrets_in_file(format: Format, text: str, named: Collection[str] = ()) -> list[Found]:
    """In order, and without those for loopback. `named` are secrets in an env file, whatever they look like.

    Raises `ValueError`.
    """
    if "\0" in text:
        raise ValueError("it is not UTF-8 text")
    if not re.search(format.mark, text):
        raise ValueError("it is not of a kind that Barry reads")
    parts = secrets_in_env_file(text, named) if format.path == ENV_FILE else format.find(text)
    found, end = [], 0
    for part in sorted(parts, key=lambda it: (it.start, -it.end)):
        is_local = part.hosts and all(map(is_loopback, part.hosts))
        if end <= part.start < part.end and (not is_local or is_an_issued_token(text[part.start : part.end])):
            found.append(part)
            end = part.end
    return found


def may_hold_a_secret(path: str, text: str | None) -> bool:
    """`text` is None for a file that exists and can't be read as a small text."""
    if text is None or not (format := format_of(path)):
        return True
    try:
        return bool(re.search(format.mark, text) and secrets_in_file(format, text))
    except ValueError:
        return True


def variables_in_npmrc(text: str) -> Iterator[tuple[str, str]]:
    """Each variable that holds a registry's token, with that registry's host."""
    for match in re.finditer(r"(?m)^[ \t]*//(?P<host>[^/\s]+)/\S*:_authToken[ \t]*=[ \t]*\"?\$\{(?P<name>\w+)", text):
        yield match["name"], match["host"]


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
    passwords = [Found(*it.span(1), IN_A_COMMENT) for it in re.finditer(r"password\s+(\S+)", text)]
    return passwords or secrets_in_comment(text)


def _in_urls(text: str) -> list[Found]:
    found: list[Found] = []
    for number, start, line in lines_of(text):
        if line.strip() and not re.match(r"\w+://\S+\s*\Z", line):
            raise ValueError(f"line {number} is not a URL")
        host = re.sub("(?i)%3a", ":", line.rpartition("@")[2].partition("/")[0].strip())
        hosts = (f"http://{host}" if line.startswith("http:") else host,)
        found += (part.moved(start)._replace(hosts=hosts) for part in secrets_in_value("password", line) if "@" in line)
    return found


def _in_pgpass(text: str) -> list[Found]:
    found: list[Found] = []
    for number, start, line in lines_of(text):
        if entry := re.fullmatch(r"#?(?P<host>[^:]*):(?:(?:[^:\\]|\\.)*:){3}(?P<password>.*)", line):
            is_local = is_loopback(entry["host"]) or entry["host"].startswith("/")
            found += [] if is_local else [Found(*entry.span("password"), "password").moved(start)]
        elif line.startswith("#"):
            found += (part.moved(start) for part in secrets_in_comment(line))
        elif line.strip():
            raise ValueError(f"line {number} doesn't have five fields")
    return found


def _in_json(text: str, name: str = "") -> list[Found]:
    """Docker's and Terraform's files name a host just before its secret. `name` is as the whole text's."""
    try:
        json.loads(text.removeprefix("\ufeff"))
    except (ValueError, RecursionError):
        raise ValueError("it is not JSON") from None
    keys = re.finditer(r'"([^"\s]*+)"\s*:\s*\{', text)
    tables = [(it.start(), host_in(it[1])) for it in keys if re.search(r"[.:]|\Alocalhost\Z", it[1])]
    found = []
    for part in secrets_in_structure(text, name):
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


def _in_nuget(text: str) -> list[Found]:
    """Its settings are attributes, as in `<add key="ClearTextPassword" value="…" />`."""
    found, is_among_keys, tags = list[Found](), False, list(_XML_TAG.finditer(text))
    for tag in tags:
        is_among_keys = {"apikeys": "/" not in tag["attributes"], "/apikeys": False}.get(
            tag["name"].lower(), is_among_keys
        )
        attributes = {it["name"].lower(): it for it in _XML_ATTRIBUTE.finditer(text, *tag.span("attributes"))}
        key = attributes.pop("key")["value"] if "key" in attributes else ""
        for name, attribute in attributes.items():
            if (name == "value" or has_secret_name(name)) and not re.fullmatch(r"%\w+%", attribute["value"]):
                parts = secrets_in_value(
                    "apikey" if is_among_keys else key if name == "value" else name, attribute["value"]
                )
                found += (part.moved(attribute.start("value")) for part in parts)
    if len(re.findall(r"<add\s", text)) > sum(tag["name"] == "add" for tag in tags):
        raise ValueError("it has a setting in a form that Barry doesn't read")
    return found


def _under_credentials_names(text: str) -> list[Found]:
    """For a file that is mostly settings, whose random-looking ids a program needs."""
    settings = (it for it in _NAMED_SETTING.finditer(text) if names_a_credential(it["name"]))
    return [part.moved(it.start("value")) for it in settings for part in secrets_in_value(it["name"], it["value"])]


def _in_env_or_shell_file(text: str) -> list[Found]:
    try:
        return secrets_in_env_file(text)
    except ValueError:
        return secrets_in_shell_file(text)


def _one_token(hosts: tuple[str, ...], text: str) -> list[Found]:
    return [Found(*word.span(), "token", hosts) for word in re.finditer(r"[^\s\ufeff]+", text)]


_FORMATS = (
    Format(ENV_FILE, secrets_in_env_file),
    Format(r"\.npmrc|pnpm/(?:rc|auth\.ini)", partial(secrets_in_settings, _npm_hosts), "npm"),
    Format(r"\.yarnrc", partial(secrets_in_settings, _npm_hosts, syntax=SETTING_AFTER_A_SPACE), "npm"),
    Format(r"gh(?:[._-][^/]*)?/hosts\.yml", partial(secrets_in_settings, _gh_hosts), "gh"),
    Format(r"\.netrc", _in_netrc, "git"),
    Format(r"\.git-credentials|git/credentials", _in_urls, "git"),
    Format(r"\.pypirc", partial(secrets_in_settings, _pypi_hosts), "pypi"),
    Format(r"\.cargo/credentials(?:\.toml)?", partial(secrets_in_settings, _cargo_hosts), "cargo"),
    Format(r"\.docker/config\.json|containers/auth\.json|helm/registry/config\.json", _in_json, "docker"),
    Format(r"credentials\.tfrc\.json", _in_json, "terraform"),
    Format(r"huggingface/token", partial(_one_token, ("huggingface.co",)), "huggingface"),
    Format(r"\.vault-token|\.supabase/access-token|\.kaggle/access_token", partial(_one_token, ())),
    Format(r"\.pgpass", _in_pgpass),
    Format(r"\.m2/settings\.xml", _in_xml),
    Format(r"(?i:nuget\.config)", _in_nuget),
    Format(r"\.my\.cnf|\.pg_service\.conf|\.dbt/profiles\.yml", secrets_in_database_settings),
    Format(
        r"\.pulumi/credentials\.json|com\.vercel\.cli/auth\.json|netlify/config\.json|\.?kaggle/kaggle\.json"
        r"|\.gemini/oauth_creds\.json|\.railway/config\.json|\.expo/state\.json|configstore/snyk\.json",
        _in_json,
    ),
    # Composer keeps a token under its host's name. A project's `auth.json` may as well be a page's translations.
    Format(r"composer/auth\.json", partial(_in_json, name="credentials")),
    Format(r"auth\.json", partial(_in_json, name="credentials"), mark=_COMPOSER_LOGINS),
    Format(
        r"\.aws/credentials|\.kube/config|\.gem/credentials|\.bundle/config|gradle\.properties|\.yarnrc\.yml"
        r"|\.?bunfig\.toml|pypoetry/auth\.toml|glab-cli/config\.yml|doctl/config\.yaml|\.fly/config\.yml|\.s3cfg"
        r"|\.sentryclirc|stripe/config\.toml|\.databrickscfg|\.terraformrc|\.wrangler/config/default\.toml"
        r"|\.?pip/pip\.conf|uv/uv\.toml",
        partial(secrets_in_settings, _no_hosts),
    ),
    Format(r"\.kube/.+", partial(secrets_in_settings, _no_hosts), mark=r'(?m)^[^\w\n]*+users"?:'),
    Format(r"\.secrets", _in_env_or_shell_file),
    Format(
        r"\.aws/config|\.boto|\.modal\.toml|\.doppler/\.doppler\.yaml|\.?snowflake/(?:connections|config)\.toml"
        r"|helm/repositories\.yaml|argocd/config|ngrok/ngrok\.yml|hcloud/cli\.toml|\.config/hub",
        _under_credentials_names,
    ),
    Format(
        r"\.(?:bashrc|bash_[a-z]+|z?profile|zshrc|zshenv|zlogin|aliases|exports|extra)(?:[._]local)?"
        r"|fish/(?:config\.fish|conf\.d/[^/]+\.fish|fish_variables)",
        secrets_in_shell_file,
    ),
)
LOGINS = tuple(dict.fromkeys(it.login for it in _FORMATS if it.login))
