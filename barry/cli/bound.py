"""`barry bound`: lists the bounds."""

from typing import Any

import asyncclick as click
from msgspec.structs import asdict

from barry.cli.shared import options
from barry.cli.shared.context import call, identity_name
from barry.cli.shared.output import show_list, warn
from barry.protocol.policy import SELF_BOUND, Bound
from barry.protocol.resolver import ListDefinitions
from barry.wording import counted


@click.group()
def bound() -> None:
    """List the bounds, which restrict what an agent may do.

    \b
      barry bound list
    """


@bound.command("list")
@options.identity
@options.as_json
async def list_bounds() -> None:
    """List every bound, with its rules. An active bound is in every session.

    \b
      barry bound list --json
    """
    definitions = await call(ListDefinitions(await identity_name()))
    warn(definitions.warnings)
    bounds = definitions.bounds
    rows = [(it.name, status, _rules_summary(it), it.description) for it, status in bounds]
    show_list(
        [bound_json(it) | {"status": status} for it, status in bounds], ("name", "status", "rules", "description"), rows
    )


def bound_json(definition: Bound) -> dict[str, Any]:
    texts = {field: [rule.text for rule in rules] for field, rules in definition.rules.items()}
    return asdict(definition) | {"rules": texts}


def rules_in_words(definition: Bound, limit: int | None = None) -> dict[str, str]:
    """Each list of rules, cut to `limit` entries. The rules of `barry-self` never vary, so they are only counted."""
    words = {}
    for field, rules in definition.rules.items():
        shown = [] if definition.name == SELF_BOUND else [rule.text for rule in rules[:limit]]
        if left_out := len(rules) - len(shown):
            shown.append(f"and {left_out} more" if shown else counted(left_out, "rule"))
        words[str(field)] = ", ".join(shown) or "none"
    switches = {"sandbox": definition.sandbox, "trust": definition.trust}
    return words | {key: value for key, value in switches.items() if value != "auto"}


def _rules_summary(definition: Bound) -> str:
    return "; ".join(f"{field}: {words}" for field, words in rules_in_words(definition, limit=6).items())
