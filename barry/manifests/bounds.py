"""Traits and bounds as they are written, in `identity.yaml` and `bag.yaml` alike.

To give bounds a new key, add an attribute to `BoundRules` or to one of its sections, a row to `RULE_KEYS`,
and a member to `Field` in `protocol/policy.py`. Then write the guard that enforces the key: see `policy/decide.py`.
"""

import re
from collections.abc import Callable, Mapping
from operator import attrgetter
from typing import Annotated, Any, Literal, NamedTuple

from msgspec import UNSET, UnsetType

from barry.manifests.convert import Section, matching
from barry.manifests.reader import ManifestError, origin_of
from barry.policy import globs, patterns, requests, shell
from barry.protocol.policy import Bound, Field, Rule

NAME = r"[A-Za-z0-9][A-Za-z0-9_.-]{0,63}"
Name = Annotated[str, matching(NAME, "up to 64 letters, digits, dashes, underscores and dots")]
Reference = Annotated[str, matching(f"({NAME}(/{NAME})?:)?{NAME}", "a name, or `bag:name`")]

# Absent, and not empty, by default: an empty allow-list allows nothing.
Rules = list[str] | UnsetType

_CURLY_QUOTES = tuple("\u2018\u2019\u201c\u201d\u201e")
_TYPOGRAPHIC_DASH = re.compile(r" [\u2013\u2014]\w")


class FileRules(Section, rename="camel"):
    deny: Rules = UNSET
    """Patterns of files that can be neither read nor written. They read like gitignore's."""
    deny_write: Rules = UNSET
    """Patterns of files that can be read, but not written."""
    except_: Rules = UNSET
    """Patterns that this bound's own `deny` and `denyWrite` don't apply to."""
    except_public: bool = False
    """For rules that guess where secrets are: leaves alone dependencies, and files that are committed or empty."""
    except_git_settings: bool = False
    """Lets git change those settings of a protected configuration file that can't start a program."""
    writable: Rules = UNSET
    """If present, the only places that can be written."""


class ShellRules(Section, rename="camel"):
    deny: Rules = UNSET
    """Commands that are refused, such as `git push --force`. A flag matches in any place or spelling."""
    ask: Rules = UNSET
    """Commands that need a person's approval."""
    except_: Rules = UNSET
    """Commands that this bound's own `deny` and `ask` don't apply to."""
    allow: Rules = UNSET
    """If present, the only commands that can run."""


class NetworkRules(Section, rename="camel"):
    deny: Rules = UNSET
    """Hosts that are refused: `host`, `*.host`, `*`, an IP address or a range, with an optional `:port`.

    A named host may have methods before it and a path after it, as in `DELETE api.github.com/repos/**`.
    """
    allow: Rules = UNSET
    """If present, the only hosts that can be reached. `[]` is none."""
    deny_write: bool = False
    """Allows fetching, but no push, upload or post."""


class SecretRules(Section, rename="camel"):
    deny: Rules = UNSET
    """Names or globs of variables that are kept out of the session's environment."""
    stand_in: bool | list[str] = False
    """Puts stand-ins for secrets in this bound's denied env and credential files and, with `true`, in any variable.

    A list has the names or globs of the variables, and patterns of further files.
    """


_USUAL_SECRET_FILES: dict[Field, list[str]] = {
    "files.deny": """
        *.env .env[._-]* .envrc ~/.npmrc ~/.netrc ~/.pypirc ~/.git-credentials ~/.docker/config.json ~/.aws/credentials
        ${xdg-config}/gh/hosts.yml
    """.split(),
    "files.except": [".env*[._-]{example,sample,template,dist}"],
    "files.exceptPublic": ["true"],
}
"""What `standIn: true` covers in a bound that names no files of its own."""


class BoundRules(Section, rename="camel"):
    denied_tools: Rules = UNSET
    """Tools that are hidden and refused: `name` or `bag:name`, with globs. `Bash` is every shell."""
    ask_tools: Rules = UNSET
    """Tools whose calls need a person's approval."""
    denied_access: list[Literal["write"]] | UnsetType = UNSET
    """`[write]` makes the whole session read-only."""
    files: FileRules = FileRules()
    """Rules on paths."""
    shell: ShellRules = ShellRules()
    """Rules on shell commands."""
    network: NetworkRules = NetworkRules()
    """Rules on hosts."""
    secrets: SecretRules = SecretRules()
    """Rules on environment variables."""
    sandbox: Literal["auto", "required", "off"] = "auto"
    """`required` refuses to start a session without a sandbox; `off` leaves this bound to the guards."""
    trust: Literal["auto", "never"] = "auto"
    """With `never`, no repository's hooks, plugins, settings or MCP servers load, even after `barry trust`."""
    mode: Literal["enforce", "warn"] = "enforce"
    """With `warn`, the bound stops nothing, and the audit records what it would have stopped."""
    summary: str = ""
    """What the agent is told of this bound as its session starts. By default, its first rules and its description."""

    def __post_init__(self) -> None:
        check_rules(self.lists())

    def lists(self) -> dict[Field, list[str]]:
        """The rules under each key that is present. A key set to `true` has the one rule `true`."""
        lists = {}
        for field, key in RULE_KEYS.items():
            value = attrgetter(key.attribute)(self)
            if value is not UNSET and (value or key.kept_if_empty):
                lists[field] = ["true"] if value is True else value
        if self.secrets.stand_in is True and not {"files.deny", "files.except"} & lists.keys():
            lists |= _USUAL_SECRET_FILES
        return lists

    def bound(self, name: str, description: str, origin: str) -> Bound:
        rules = {
            field: tuple(Rule(str(text), origin_of(text) or origin) for text in texts)
            for field, texts in self.lists().items()
        }
        return Bound(
            str(name),
            str(description),
            origin,
            rules,
            self.sandbox,
            trust=self.trust,
            summary=str(self.summary),
            mode=self.mode,
        )


def check_rules(lists: Mapping[Field, list[str]]) -> None:
    for field, texts in lists.items():
        for text in texts:
            try:
                _check_typing(text)
                RULE_KEYS[field].check(text)
            except ValueError as error:
                problem = f"`{text}` is not valid in `{field}`: {str(error).rstrip('.')}."
                raise ManifestError(origin_of(text), problem) from None


def _check_typing(text: str) -> None:
    """Refuses typing and pasting mistakes that would leave a valid rule which matches nothing."""
    if hidden := next((char for char in text if not char.isprintable()), None):
        raise ValueError(f"it holds the invisible character U+{ord(hidden):04X}; type it again")
    if text.startswith(_CURLY_QUOTES):
        raise ValueError('YAML takes curly quotes as part of the text; use straight ones, as in "*.pem"')
    if _TYPOGRAPHIC_DASH.search(text):
        raise ValueError("it has a long dash where an option needs `-` or `--`; type it again")
    if ", " in re.sub(r"\{.*\}|'.*'|\".*\"", "", _without_unclosed_braces(text)):
        raise ValueError("a comma doesn't separate rules here; give each its own entry in the list")


def _without_unclosed_braces(text: str) -> str:
    """A regex would search from each unclosed brace to the end of the text, which takes quadratic time."""
    start, closer, rest = text.rpartition("}")
    return start + closer + rest.replace("{", "_")


def _check_name_glob(text: str) -> None:
    if not text or re.search(r"[\s(),]", re.sub(r"\{.*\}", "", _without_unclosed_braces(text))):
        raise ValueError("write one name or glob; rules on a tool's arguments go under `shell` or `files`")
    if "[" in text:
        globs.check_regex(globs.name_regex(text.replace("/", "?")))


def _check_tool(text: str) -> None:
    _check_name_glob(text)
    if text.startswith("mcp__"):
        raise ValueError("name a tool as Barry does, `name` or `bag:name`, without a harness's prefix")


class RuleKey(NamedTuple):
    attribute: str
    """Where `BoundRules` holds the key's value."""
    check: Callable[[str], object] = str
    """Raises `ValueError` for a bad rule. The default accepts any."""
    kept_if_empty: bool = True
    """If false, `[]` or `false` is the same as leaving the key out."""


RULE_KEYS: dict[Field, RuleKey] = {
    "deniedTools": RuleKey("denied_tools", _check_tool),
    "askTools": RuleKey("ask_tools", _check_tool),
    "deniedAccess": RuleKey("denied_access", kept_if_empty=False),
    "files.deny": RuleKey("files.deny", patterns.check_pattern),
    "files.denyWrite": RuleKey("files.deny_write", patterns.check_pattern),
    "files.except": RuleKey("files.except_", patterns.check_pattern),
    "files.exceptPublic": RuleKey("files.except_public", kept_if_empty=False),
    "files.exceptGitSettings": RuleKey("files.except_git_settings", kept_if_empty=False),
    "files.writable": RuleKey("files.writable", patterns.check_pattern),
    "shell.deny": RuleKey("shell.deny", shell.check_rule, kept_if_empty=False),
    "shell.ask": RuleKey("shell.ask", shell.check_rule, kept_if_empty=False),
    "shell.except": RuleKey("shell.except_", shell.check_exception, kept_if_empty=False),
    "shell.allow": RuleKey("shell.allow", shell.check_allowed),
    "network.deny": RuleKey("network.deny", requests.check_rule),
    "network.allow": RuleKey("network.allow", requests.check_rule),
    "network.denyWrite": RuleKey("network.deny_write", kept_if_empty=False),
    "secrets.deny": RuleKey("secrets.deny", _check_name_glob),
    "secrets.standIn": RuleKey("secrets.stand_in", patterns.check_pattern, kept_if_empty=False),
}


class BoundTest(Section):
    """A call and the verdict that the bound alone must give it."""

    expect: Literal["allow", "ask", "deny"]
    """The verdict."""
    shell: str | None = None
    """A command to run."""
    read: str | None = None
    """A path to read."""
    write: str | None = None
    """A path to write."""
    url: str | None = None
    """A URL to fetch."""
    tool: str | None = None
    """A tool to call."""
    args: dict[str, Any] = {}
    """The tool's arguments."""

    def __post_init__(self) -> None:
        if self.args and self.tool is None:
            raise ValueError("takes `args` only with `tool`")
        if [self.shell, self.read, self.write, self.url, self.tool].count(None) != 4:
            raise ValueError("needs exactly one of `shell`, `read`, `write`, `url` and `tool` in each entry")


class TraitFields(Section):
    bags: list[Name] = []
    """The bags whose tools it grants."""
    access: Literal["read", "readwrite", "write"] | UnsetType = UNSET
    """`read`, the default, grants only read tools. `write` means `readwrite`."""
    includes: list[Reference] = []
    """Other traits that come with it."""
    bounds: list[Reference] = []
    """Bounds that a session carries when it has this trait."""
    bound: BoundRules | UnsetType = UNSET
    """Rules that a session carries when it has this trait."""
    skills: list[str] = []
    """The skills that go with it, by name."""
    instructions: list[str] = []
    """The instructions that go with it, by name."""
