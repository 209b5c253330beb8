"""`barry secret`: the secrets that an identity declares, and Barry's instance secret."""

import os

import asyncclick as click

from barry.cli.shared import options
from barry.cli.shared.context import call, identity_name
from barry.cli.shared.output import notice, show_list, warn
from barry.cli.shared.secret_values import TAKES_STRAY_WORDS, read_value, refuse_a_value_in_arguments, reveal
from barry.home import Home
from barry.protocol import secrets as messages


@click.group()
def secret() -> None:
    """Set an identity's secrets, or rotate Barry's own.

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
    secrets = await call(messages.ListSecrets(await identity_name()))
    warn(it.problem for it in secrets if it.problem)
    rows = [(it.name, "problem" if it.problem else "ok", it.place) for it in secrets]
    show_list(secrets, ("name", "status", "from"), rows, if_empty="This identity declares no `secrets`.")


@secret.command("set", context_settings=TAKES_STRAY_WORDS)
@click.argument("secret_name", metavar="NAME")
@options.identity
async def set_secret(secret_name: str) -> None:
    """Store a declared secret's value in its source.

    \b
      barry secret set GITHUB_TOKEN < token.txt
    """
    refuse_a_value_in_arguments(secret_name)
    stored = await call(messages.SetSecret(await identity_name(), secret_name, await read_value()))
    notice(f"Stored {stored.place}. New sessions get it.")


@secret.command()
@options.as_json
async def show() -> None:
    """Print the instance secret, which carries the owner's full authority.

    \b
      barry secret show
    """
    await call(messages.ListTokens())  # refused unless the caller is the owner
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
