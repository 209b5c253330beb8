"""What a command acts on: its home's daemon, an identity, and a selection."""

import os
import sys
from pathlib import Path

import asyncclick as click

from barry.cli.options import given
from barry.client import Client
from barry.home import SESSION_IDENTITY, Home
from barry.lifecycle import connect_or_start
from barry.wording import listed, printable
from protocol.identities import ChooseIdentity, Chosen, ConfirmChoice
from protocol.messages import Refusal, Reply, Request
from protocol.resolver import PLACE_VARIABLES, Selection

_CLIENT = "barry.client"


async def daemon() -> Client:
    """The command's one connection. The daemon is started if need be."""
    root = click.get_current_context().find_root()
    if _CLIENT not in root.meta:
        root.meta[_CLIENT] = root.with_resource(await connect_or_start(Home.from_environment()))
    client: Client = root.meta[_CLIENT]
    return client


async def call(request: Request[Reply]) -> Reply:
    return await (await daemon()).call(request)


def has_terminal() -> bool:
    return os.isatty(0) and sys.stderr.isatty()


def confirm(question: str) -> None:
    if has_terminal() and not given().yes and not click.confirm(printable(question), err=True):
        raise Refusal("nothing was changed.")


def absolute(path: str) -> str:
    return os.path.realpath(os.path.expanduser(path))


async def chosen_identity() -> Chosen:
    workspace = absolute(given().cwd)
    chosen = await call(ChooseIdentity(given().name or os.environ.get(SESSION_IDENTITY), workspace))
    if chosen.unconfirmed:
        risk = f"the identity `{chosen.name}`, {chosen.why}, drops {listed(chosen.unconfirmed)} from your usual one."
        if not has_terminal() and not given().yes:
            raise Refusal(f"{risk}\nConfirm that once with `--yes`, or choose an identity with `--name`.")
        confirm(f"T{risk[1:]} Use it in this repository?")
        await call(ConfirmChoice(workspace, chosen))
    return chosen


async def identity_name() -> str:
    return (await chosen_identity()).name


def selection_for(identity: str, *, edit_bag: str | None = None) -> Selection:
    return Selection(
        identity=identity,
        workspace=absolute(given().cwd),
        user_home=str(Path.home()),
        traits=tuple(given().traits),
        default_traits=not given().no_traits,
        bounds=tuple(given().bounds),
        edit_bag=edit_bag,
        environment={name: os.environ[name] for name in PLACE_VARIABLES if os.environ.get(name)},
    )


async def current_selection() -> Selection:
    return selection_for(await identity_name())
