"""The limits in a harness's own settings, as rules and bounds that Barry can enforce, and helpers to translate them."""

import os
import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

from barry.policy import globs
from barry.policy.harness_rules import ADVICE
from barry.protocol.policy import Bound, Field, HarnessRule, HarnessRules, Policy, Rule
from barry.protocol.resolver import Mode
from barry.system.repositories import repository_root
from barry.system.settings_changes import value_at

READERS = ("Read", "Grep")
WRITERS = ("Edit", "Write")
_SESSION_VARIABLES = "HOME|PATH|TERM|BARRY_.*|SSL_CERT_.*|NODE_EXTRA_CA_CERTS|(?i:.*_proxy)"


class LimitsRequest(NamedTuple):
    harness: str
    policy: Policy
    environment: Mapping[str, str]
    mode: Mode
    interactive: bool
    arguments: Sequence[str]
    sealed: bool
    """Whether the harness will be kept from loading the repository's settings."""

    def rules(self, origin: Path | str, rules: Iterable[HarnessRule], *, is_loaded: bool) -> Iterator[HarnessRules]:
        """`rules` as one list, unless they forbid nothing. `is_loaded`: the harness applies them to its own tools."""
        kept, can_ask = tuple(rules), self.interactive or self.mode == "hosted"
        if any(rule.verdict != "allow" for rule in kept):
            yield HarnessRules(f"{self.harness}-settings", str(origin), kept, not is_loaded, can_ask)

    def sandbox_bound(self, origin: Path | str, lists: Mapping[Field, Iterable[str]], *, is_required: bool) -> Bound:
        """The harness's own sandbox, as a bound."""
        return Bound(
            f"{self.harness}-sandbox",
            "This limit comes from the harness's own sandbox settings, where the user can change it",
            str(origin),
            {field: tuple(Rule(text, str(origin)) for text in texts) for field, texts in lists.items()},
            "required" if is_required else "auto",
            spares_other_bags=True,
        )

    def withhold(self, origin: Path | str, variables: Iterable[str], *, needed: str) -> "Limits":
        """Keeps variables from a hosted session's shell, which has the same environment as the harness.

        So the variables that the harness needs, which match the regex `needed`, must stay, and a notice names them.
        """
        names = sorted(self.environment.keys() & variables)
        kept = [name for name in names if re.fullmatch(f"{needed}|{_SESSION_VARIABLES}", name)]
        rules = tuple(Rule(name, str(origin)) for name in names if name not in kept and name.isidentifier())
        bound = Bound(f"{self.harness}-variables", ADVICE, str(origin), {"secrets.deny": rules})
        notice = f"{origin} keeps {', '.join(kept)} from commands, which a hosted session can't do, as it needs them"
        return Limits(bounds=(bound,) if rules else (), notices=(notice,) if kept else ())


class Limits(NamedTuple):
    rules: tuple[HarnessRules, ...] = ()
    bounds: tuple[Bound, ...] = ()
    own_sandbox: Bound | None = None
    """The limits of the harness's own sandbox, which Barry enforces if that sandbox can't run inside Barry's."""
    notices: tuple[str, ...] = ()


def flag_value(arguments: Sequence[str], *flags: str) -> str | None:
    """The last value that the user's arguments give to any of `flags`."""
    words = [part for word in arguments for part in (word.split("=", 1) if word[:1] == "-" else [word])]
    return next((words[index + 1] for index in reversed(range(len(words) - 1)) if words[index] in flags), None)


def flag_values(arguments: Sequence[str], *flags: str) -> Iterator[str]:
    """For flags that take all the words up to the next flag, and that may be repeated."""
    is_in_list = False
    for word in arguments:
        flag, _, value = word.partition("=") if word[:1] == "-" else (None, "", word)
        is_in_list = flag in flags if flag else is_in_list
        if is_in_list and value:
            yield value


def switches_in(document: Any, switches: Mapping[str, Any]) -> dict[str, Any]:
    """Those of `switches`, by dotted key, that a settings file sets to exactly that value."""
    values = {key: value_at(document, key) for key in switches}
    return {key: value for key, value in switches.items() if type(values[key]) is type(value) and values[key] == value}


def project_folders(policy: Policy) -> list[Path]:
    """From the top of the repository down to the workspace."""
    workspace = Path(policy.workspace)
    top = repository_root(workspace) or workspace
    return [folder for folder in (*reversed(workspace.parents), workspace) if folder.is_relative_to(top)]


def wildcard_regex(pattern: str, *, any_one: str = "") -> str:
    """`*` is any text, and a final ` *` may be left out, so that `ls *` matches `ls`. `any_one` is `?`, or none."""
    end = len(pattern)
    while pattern.endswith(" *", 0, end):
        end -= 2
    parts = ({"*": ".*", any_one: "."}.get(char) or globs.literal_regex(char) for char in globs.to_nfc(pattern[:end]))
    return "".join(parts) + "(?: .*)?" * (end < len(pattern))


def name_regex(pattern: str, *, spans_server: bool = False) -> str:
    """For an MCP server's or tool's name, in which each harness, and `barry import`, replaces punctuation its own way.

    A guard sees `server/tool`. With `spans_server`, punctuation in the pattern may stand for that `/`.
    """
    punctuation = "[^A-Za-z0-9]" if spans_server else "[^A-Za-z0-9/]"
    return "".join(
        ".*" if char == "*" else char if char.isascii() and char.isalnum() else punctuation for char in pattern
    )


def folder_regex(folder: Path | str) -> str:
    """Matches the folder without a final slash, both as it is named and with its links followed."""
    forms = dict.fromkeys((str(folder), os.path.realpath(folder)))
    return f"(?:{'|'.join(globs.literal_regex(form.rstrip('/')) for form in forms)})"


def gitignore_regex(folder: Path | str, pattern: str, *, at_any_depth: bool) -> str:
    parts = ["**"] * at_any_depth + [part for part in pattern.split("/") if part not in ("", ".")]
    while parts[:1] == [".."]:
        folder, parts = Path(folder).parent, parts[1:]
    regex = folder_regex(folder) + "".join("(?:/.*)?" if it == "**" else f"/{globs.name_regex(it)}" for it in parts)
    try:
        globs.check_regex(regex)
    except ValueError:  # such as `[z-a]`, which is then taken as text
        regex = f"{folder_regex(folder)}/{globs.literal_regex(pattern)}"
    return f"{regex}(?:/.*)?"


def host_regex(host: str) -> str:
    """Matches any URL at `host`."""
    name = "[^/?#]*".join(map(globs.literal_regex, host.rstrip(".").split("*")))
    return rf"(?i:(?:[a-z]+://)?(?:[^/?#]*@)?{name}\.?(?::\d*)?(?:[/?#].*)?)"
