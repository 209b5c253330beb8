"""`amend:` in `identity.yaml`: the owner's exceptions to a shipped bound."""

from msgspec.structs import replace

from barry.manifests.bounds import check_rules
from barry.manifests.convert import Section
from barry.manifests.reader import ManifestError, origin_of
from barry.protocol.policy import Bound, Field, Rule


class FileExceptions(Section, rename="camel"):
    except_: list[str] = []
    """Patterns that the bound's `deny` and `denyWrite` don't apply to."""
    writable: list[str] = []
    """More places that can be written, for a bound that lists such places."""


class ShellExceptions(Section, rename="camel"):
    except_: list[str] = []
    """Commands that the bound's `deny` and `ask` don't apply to."""


class NetworkExceptions(Section):
    allow: list[str] = []
    """More hosts that can be reached, for a bound that lists such hosts."""


class Amendment(Section):
    files: FileExceptions = FileExceptions()
    """Exceptions to its rules on paths."""
    shell: ShellExceptions = ShellExceptions()
    """Exceptions to its rules on shell commands."""
    network: NetworkExceptions = NetworkExceptions()
    """Exceptions to its rules on hosts."""

    def __post_init__(self) -> None:
        check_rules(self.lists())

    def lists(self) -> dict[Field, list[str]]:
        lists: dict[Field, list[str]] = {
            "files.except": self.files.except_,
            "files.writable": self.files.writable,
            "shell.except": self.shell.except_,
            "network.allow": self.network.allow,
        }
        return {field: texts for field, texts in lists.items() if texts}


_LOOSENED: dict[Field, tuple[Field, ...]] = {
    "files.except": ("files.deny", "files.denyWrite"),
    "shell.except": ("shell.deny", "shell.ask"),
}
"""The rules to which each key makes exceptions. An allow-list makes them to itself."""


def amended(bound: Bound, amendment: Amendment) -> Bound:
    rules = dict(bound.rules)
    for field, texts in amendment.lists().items():
        if not any(loosened in rules for loosened in _LOOSENED.get(field, (field,))):
            raise ManifestError(origin_of(texts[0]), f"`{bound.name}` has no rule that `{field}` would lift.")
        rules[field] = (*rules.get(field, ()), *(Rule(str(text), origin_of(text)) for text in texts))
    return replace(bound, rules=rules)
