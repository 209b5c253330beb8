"""`secret`: the values that an identity declares, and the instance secret."""

import os

import asyncclick as click

from barry.cli import options
from barry.cli.context import call, identity_name
from barry.cli.output import notice, show_json, show_table, warn
from barry.cli.secret_values import TAKES_STRAY_WORDS, read_value, refuse_a_value_in_arguments, reveal
from barry.home import Home
from barry.protocol import secrets as messages


@click.group()
def secret() -> None:
    """An identity's secrets, and Barry's own.

    \b
      barry secret list
    """


@secret.command("list")
@options.identity
@options.as_json
async def list_secrets() -> None:
    """List the identity's secrets, and whether each can be read. No value is shown.

    \b
      barry --name work secret list
    """
    every = await call(messages.ListSecrets(await identity_name()))
    warn(it.problem for it in every if it.problem)
    if options.given().json:
        show_json(every)
    else:
        rows = [(it.name, "problem" if it.problem else "ok", it.place) for it in every]
        show_table(("name", "status", "from"), rows, if_empty="This identity declares no `secrets`.")


@secret.command("set", context_settings=TAKES_STRAY_WORDS)
@click.argument("which", metavar="NAME")
@options.identity
async def set_secret(which: str) -> None:
    """Store a declared secret's value in its source.

    \b
      barry secret set GITHUB_TOKEN < token.txt
    """
    refuse_a_value_in_arguments(which)
    stored = await call(messages.SetSecret(await identity_name(), which, await read_value()))
    notice(f"Stored {stored.place}. New sessions get it.")


@secret.command()
@options.as_json
async def show() -> None:
    """Print the instance secret, which carries the owner's full authority.

    \b
      barry secret show
    """
    await call(messages.ListTokens())  # which only the owner may ask
    reveal(Home.from_environment().secret())


@secret.command()
@options.yes
async def rotate() -> None:
    """Replace the instance secret. The old one fails from the next request; live sessions go on.

    \b
      barry secret rotate
    """
    await call(messages.RotateSecret())
    notice("The instance secret is new." + " Update BARRY_SECRET." * ("BARRY_SECRET" in os.environ))
