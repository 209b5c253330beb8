"""`trait list` and `bound list`."""

from typing import Any

import asyncclick as click
from msgspec.structs import asdict

from barry.cli import options
from barry.cli.context import call, identity_name
from barry.cli.output import show_json, show_table, warn
from barry.protocol.policy import SELF_BOUND, Bound
from barry.protocol.resolver import DefinitionList, ListDefinitions
from barry.wording import counted


async def _definitions() -> DefinitionList:
    definitions = await call(ListDefinitions(await identity_name()))
    warn(definitions.warnings)
    return definitions


@click.group()
def trait() -> None:
    """Traits grant tools.

    \b
      barry trait list
    """


@trait.command("list")
@options.identity
@options.as_json
async def list_traits() -> None:
    """List every trait, with what it grants. An active one is in every session.

    \b
      barry trait list --json
    """
    traits = (await _definitions()).traits
    if options.given().json:
        show_json([asdict(it) | {"status": standing} for it, standing in traits])
    else:
        rows = [
            (it.name, standing, it.namespaces, it.namespaces and it.access, it.includes, it.bounds, it.description)
            for it, standing in traits
        ]
        show_table(("name", "status", "namespaces", "access", "includes", "bounds", "description"), rows)


@click.group()
def bound() -> None:
    """Bounds take away.

    \b
      barry bound list
    """


@bound.command("list")
@options.identity
@options.as_json
async def list_bounds() -> None:
    """List every bound, with its rules. An active one is in every session.

    \b
      barry bound list --json
    """
    bounds = (await _definitions()).bounds
    if options.given().json:
        show_json([bound_json(it) | {"status": standing} for it, standing in bounds])
    else:
        rows = [(it.name, standing, _in_brief(it), it.description) for it, standing in bounds]
        show_table(("name", "status", "rules", "description"), rows)


def bound_json(it: Bound) -> dict[str, Any]:
    return asdict(it) | {"rules": {field: [rule.text for rule in rules] for field, rules in it.rules.items()}}


def rules_in_words(it: Bound, most: int | None = None) -> dict[str, str]:
    """Each list of rules, cut to `most` entries. `barry-self` is the same everywhere, so it is only counted."""
    words = {}
    for field, rules in it.rules.items():
        shown = [] if it.name == SELF_BOUND else [rule.text for rule in rules[:most]]
        if left_out := len(rules) - len(shown):
            shown.append(f"and {left_out} more" if shown else counted(left_out, "rule"))
        words[str(field)] = ", ".join(shown) or "none"
    return words | ({} if it.sandbox == "auto" else {"sandbox": it.sandbox})


def _in_brief(it: Bound) -> str:
    return "; ".join(f"{field}: {words}" for field, words in rules_in_words(it, most=6).items())
