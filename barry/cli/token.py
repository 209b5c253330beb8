"""`barry token`: scoped credentials for Barry's HTTP API."""

from typing import get_args

import asyncclick as click

from barry.cli.shared import options
from barry.cli.shared.context import call
from barry.cli.shared.output import notice, show_list
from barry.cli.shared.secret_values import reveal
from barry.protocol import secrets as messages
from barry.protocol.messages import Scope


@click.group()
def token() -> None:
    """Issue and revoke scoped tokens for the HTTP API.

    \b
      barry token create dashboard --scope read
    """


@token.command("create")
@click.argument("token_name", metavar="NAME")
@click.option(
    "--scope",
    "scopes",
    type=click.Choice(get_args(Scope)),
    multiple=True,
    required=True,
    help="What the token allows. May be repeated.",
)
@options.as_json
async def create_token(token_name: str, scopes: tuple[Scope, ...]) -> None:
    """Print a new token, once. `read` sees all; `approve` answers waiting calls; `steer` prompts and stops agents.

    \b
      barry token create dashboard --scope read
    """
    reveal(await call(messages.IssueToken(token_name, list(scopes))))


@token.command("list")
@options.as_json
async def list_tokens() -> None:
    """List the tokens and their scopes.

    \b
      barry token list
    """
    tokens = await call(messages.ListTokens())
    rows = [(it.name, it.scopes, it.created) for it in tokens]
    show_list(tokens, ("name", "scopes", "created"), rows, if_empty="No tokens. `barry token create` makes one.")


@token.command()
@click.argument("token_name", metavar="NAME")
async def revoke(token_name: str) -> None:
    """Revoke a token. Its next request is refused.

    \b
      barry token revoke dashboard
    """
    await call(messages.RevokeToken(token_name))
    notice(f"Revoked `{token_name}`.")
