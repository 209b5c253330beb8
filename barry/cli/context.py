"""What a command acts on: its home's daemon, an identity, and a selection."""

import os
import sys
from pathlib import Path

import asyncclick as click
import trio

from barry.cli.options import given
from barry.cli.output import notice
from barry.home import SESSION_IDENTITY, Home
from barry.ipc.client import Client
from barry.lifecycle.daemon import connect_or_start
from barry.protocol.identities import ChooseIdentity, ChosenIdentity, ConfirmChoice
from barry.protocol.messages import Refusal, Reply, Request, Unavailable
from barry.protocol.resolver import PLACE_VARIABLES, Selection
from barry.wording import listed, printable

_CLIENT = "barry.ipc.client"
_RETRY_SECONDS = 0.5


async def daemon() -> Client:
    """The command's one connection. The daemon is started if need be."""
    root = click.get_current_context().find_root()
    if _CLIENT not in root.meta:
        root.meta[_CLIENT] = root.with_resource(await connect_or_start(Home.from_environment()))
    client: Client = root.meta[_CLIENT]
    return client


async def call(request: Request[Reply]) -> Reply:
    return await (await daemon()).call(request)


async def call_apart(request: Request[Reply]) -> Reply:
    """On a connection of its own, and without starting the daemon."""
    with await Client.connect(Home.from_environment()) as client:
        return await client.call(request)


async def call_patiently(request: Request[Reply]) -> Reply:
    """For following something that outlasts the daemon: it waits until that is back."""
    has_said_so = False
    while True:
        try:
            return await call_apart(request)
        except Unavailable as error:
            if not has_said_so:
                notice(f"Waiting: {error}")
            has_said_so = True
        await trio.sleep(_RETRY_SECONDS)


def has_terminal() -> bool:
    return os.isatty(0) and sys.stderr.isatty()


def confirm(question: str) -> None:
    if has_terminal() and not given().yes and not click.confirm(printable(question), err=True):
        raise Refusal("nothing was changed.")


def absolute(path: str) -> str:
    return os.path.realpath(os.path.expanduser(path))


async def chosen_identity() -> ChosenIdentity:
    workspace = absolute(given().cwd)
    chosen = await call(ChooseIdentity(given().name or os.environ.get(SESSION_IDENTITY), workspace))
    risks = [f"drops {listed(chosen.unconfirmed)} from your usual one"] if chosen.unconfirmed else []
    if chosen.unconfirmed_secrets:
        risks.append(f"has secrets that your usual one lacks: {listed(chosen.unconfirmed_secrets)}")
    if risks:
        risk = f"the identity `{chosen.name}`, {chosen.why}, {', and '.join(risks)}."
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
