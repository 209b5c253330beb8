"""Traits and bounds as they are written, in `identity.yaml` and `bag.yaml` alike."""

import re
from collections.abc import Callable
from typing import Annotated, Any, Literal

from msgspec import UNSET, UnsetType

from barry.manifests.convert import Section, matching
from barry.manifests.reader import ManifestError, origin_of
from barry.policy import globs, hosts, patterns, shell
from protocol.policy import Bound, Field, Rule

NAME = r"[A-Za-z0-9][A-Za-z0-9_.-]{0,63}"
Name = Annotated[str, matching(NAME, "up to 64 letters, digits, dashes, underscores and dots")]
Reference = Annotated[str, matching(f"({NAME}(/{NAME})?:)?{NAME}", "a name, or `bag:name`")]

# Absent, and not empty, by default: an empty allow-list allows nothing.
Rules = list[str] | UnsetType


class FileRules(Section, rename={"deny_write": "denyWrite", "except_": "except"}):
    deny: Rules = UNSET
    deny_write: Rules = UNSET
    except_: Rules = UNSET
    writable: Rules = UNSET


class ShellRules(Section):
    deny: Rules = UNSET
    ask: Rules = UNSET
    allow: Rules = UNSET


class NetworkRules(Section, rename="camel"):
    deny: Rules = UNSET
    allow: Rules = UNSET
    deny_write: bool = False


class SecretRules(Section):
    deny: Rules = UNSET


class BoundRules(Section, rename="camel"):
    denied_tools: Rules = UNSET
    ask_tools: Rules = UNSET
    denied_access: list[Literal["write"]] | UnsetType = UNSET
    files: FileRules = FileRules()
    shell: ShellRules = ShellRules()
    network: NetworkRules = NetworkRules()
    secrets: SecretRules = SecretRules()
    sandbox: Literal["auto", "required", "off"] = "auto"

    def __post_init__(self) -> None:
        for field, texts in self.lists().items():
            for text in texts:
                try:
                    _CHECKS[field.partition(".")[0]](text)
                except ValueError as error:
                    problem = f"`{text}` is not valid in `{field}`: {str(error).rstrip('.')}."
                    raise ManifestError(origin_of(text), problem) from None

    def lists(self) -> dict[Field, list[str]]:
        every: dict[Field, Any] = {
            "deniedTools": self.denied_tools,
            "askTools": self.ask_tools,
            "deniedAccess": self.denied_access or UNSET,
            "files.deny": self.files.deny,
            "files.denyWrite": self.files.deny_write,
            "files.except": self.files.except_,
            "files.writable": self.files.writable,
            "shell.deny": self.shell.deny or UNSET,
            "shell.ask": self.shell.ask or UNSET,
            "shell.allow": self.shell.allow,
            "network.deny": self.network.deny,
            "network.allow": self.network.allow,
            "network.denyWrite": ["true"] if self.network.deny_write else UNSET,
            "secrets.deny": self.secrets.deny,
        }
        return {field: texts for field, texts in every.items() if texts is not UNSET}

    def bound(self, name: str, description: str, origin: str) -> Bound:
        rules = {
            field: tuple(Rule(str(text), origin_of(text) or origin) for text in texts)
            for field, texts in self.lists().items()
        }
        return Bound(str(name), str(description), origin, rules, self.sandbox)


def _check_name_glob(text: str) -> None:
    if not text or re.search(r"[\s(),]", re.sub(r"\{.*\}", "", text)):
        raise ValueError("write one name or glob; rules on a tool's arguments go under `shell` or `files`")
    if "[" in text:
        globs.check_regex(globs.name_regex(text))


def _check_tool(text: str) -> None:
    _check_name_glob(text)
    if text.startswith("mcp__"):
        raise ValueError("name a tool as Barry does, `name` or `bag:name`, without a harness's prefix")


_CHECKS: dict[str, Callable[[str], object]] = {
    "deniedTools": _check_tool,
    "askTools": _check_tool,
    "deniedAccess": str,
    "files": patterns.check_pattern,
    "shell": shell.check_rule,
    "network": hosts.parse_rule,
    "secrets": _check_name_glob,
}


class BoundTest(Section):
    """A call and the verdict that the bound alone must give it."""

    expect: Literal["allow", "ask", "deny"]
    shell: str | None = None
    read: str | None = None
    write: str | None = None
    url: str | None = None
    tool: str | None = None
    args: dict[str, Any] = {}

    def __post_init__(self) -> None:
        if [self.shell, self.read, self.write, self.url, self.tool].count(None) != 4:
            raise ValueError("needs exactly one of `shell`, `read`, `write`, `url` and `tool` in each entry")


class TraitFields(Section):
    bags: list[Name] = []
    access: Literal["read", "readwrite", "write"] = "read"
    includes: list[Reference] = []
    bounds: list[Reference] = []
    bound: BoundRules | UnsetType = UNSET
    skills: list[str] = []
    instructions: list[str] = []
