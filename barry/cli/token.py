"""`token`: scoped credentials for Barry's HTTP API."""

from typing import get_args

import asyncclick as click

from barry.cli import options
from barry.cli.context import call
from barry.cli.output import notice, show_json, show_table
from barry.cli.secret_values import reveal
from barry.protocol import secrets as messages
from barry.protocol.messages import Scope


@click.group()
def token() -> None:
    """Credentials that open less than the instance secret.

    \b
      barry token create dashboard --scope read
    """


@token.command("create")
@click.argument("which", metavar="NAME")
@click.option(
    "--scope",
    "scopes",
    type=click.Choice(get_args(Scope)),
    multiple=True,
    required=True,
    help="What it opens. May be repeated.",
)
@options.as_json
async def create_token(which: str, scopes: tuple[Scope, ...]) -> None:
    """Print a new token, once. `read` sees all; `approve` answers waiting calls; `steer` prompts and stops agents.

    \b
      barry token create dashboard --scope read
    """
    reveal(await call(messages.IssueToken(which, list(scopes))))


@token.command("list")
@options.as_json
async def list_tokens() -> None:
    """List the tokens and their scopes.

    \b
      barry token list
    """
    every = await call(messages.ListTokens())
    if options.given().json:
        show_json(every)
    else:
        rows = [(it.name, it.scopes, it.created) for it in every]
        show_table(("name", "scopes", "created"), rows, if_empty="No tokens. `barry token create` makes one.")


@token.command()
@click.argument("which", metavar="NAME")
async def revoke(which: str) -> None:
    """End a token, from its next request.

    \b
      barry token revoke dashboard
    """
    await call(messages.RevokeToken(which))
    notice(f"Revoked `{which}`.")
