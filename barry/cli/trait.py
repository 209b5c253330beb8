"""`barry trait`: lists the traits."""

import asyncclick as click
from msgspec.structs import asdict

from barry.cli.shared import options
from barry.cli.shared.context import call, identity_name
from barry.cli.shared.output import show_list, warn
from barry.protocol.resolver import ListDefinitions


@click.group()
def trait() -> None:
    """List the traits, which grant tools to an agent.

    \b
      barry trait list
    """


@trait.command("list")
@options.identity
@options.as_json
async def list_traits() -> None:
    """List every trait, with what it grants. An active trait is in every session.

    \b
      barry trait list --json
    """
    definitions = await call(ListDefinitions(await identity_name()))
    warn(definitions.warnings)
    headings = ("name", "status", "namespaces", "access", "includes", "bounds", "description")
    rows = [
        (it.name, status, it.namespaces, it.namespaces and it.access, it.includes, it.bounds, it.description)
        for it, status in definitions.traits
    ]
    show_list([asdict(it) | {"status": status} for it, status in definitions.traits], headings, rows)
