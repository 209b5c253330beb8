"""What a command acts on: the daemon of its home, an identity, and a selection."""

import os
import sys
from pathlib import Path

import asyncclick as click
import trio

from barry.cli.shared import options
from barry.cli.shared.output import notice
from barry.home import REPOSITORY_POLICY, SESSION_IDENTITY, SESSION_TOKEN, Home
from barry.ipc import commands
from barry.ipc.client import Client
from barry.lifecycle.daemon import connect_or_start
from barry.protocol.identities import ChooseIdentity, ChosenIdentity, ConfirmChoice
from barry.protocol.messages import Refusal, Reply, Request, Unavailable
from barry.protocol.resolver import Selection
from barry.system.place_variables import place_variables
from barry.wording import listed, printable

_CLIENT = "barry.ipc.client"
_RETRY_SECONDS = 0.5


async def daemon() -> Client:
    """The command's shared connection to the daemon, which is started if it isn't running."""
    root = click.get_current_context().find_root()
    if _CLIENT not in root.meta:
        root.meta[_CLIENT] = root.with_resource(await connect_or_start(Home.from_environment()))
    client: Client = root.meta[_CLIENT]
    return client


async def call(request: Request[Reply]) -> Reply:
    return await (await daemon()).call(request)


async def call_directly(request: Request[Reply]) -> Reply:
    """Calls on a new connection, and never starts the daemon."""
    with await Client.connect(Home.from_environment()) as client:
        return await client.call(request)


async def call_retrying(request: Request[Reply]) -> Reply:
    """Retries until the daemon is back, for a command that follows a run or a session across a restart."""
    has_warned = False
    while True:
        try:
            return await call_directly(request)
        except Unavailable as error:
            if not has_warned:
                notice(f"Waiting: {error}")
            has_warned = True
        await trio.sleep(_RETRY_SECONDS)


def has_terminal() -> bool:
    return os.isatty(0) and sys.stderr.isatty()


def confirm(question: str) -> None:
    if has_terminal() and not options.current().yes:
        commands.need_own_process()
        if not click.confirm(printable(question), err=True):
            raise Refusal("nothing was changed.")


def absolute_path(path: str) -> str:
    return os.path.realpath(os.path.expanduser(path))


async def chosen_identity() -> ChosenIdentity:
    """The identity to act as. If a repository names a looser one than the usual identity, the user must confirm."""
    workspace = absolute_path(options.current().cwd)
    chosen = await call(ChooseIdentity(options.current().name or os.environ.get(SESSION_IDENTITY), workspace))
    risks = [f"drops {listed(chosen.unconfirmed)} from your usual one"] if chosen.unconfirmed else []
    if chosen.unconfirmed_secrets:
        risks.append(f"has secrets that your usual one lacks: {listed(chosen.unconfirmed_secrets)}")
    if risks:
        risk = f"identity `{chosen.name}`, {chosen.why}, {', and '.join(risks)}."
        if not has_terminal() and not options.current().yes:
            raise Refusal(f"the {risk}\nConfirm that once with `--yes`, or choose an identity with `--name`.")
        confirm(f"The {risk} Use it in this repository?")
        await call(ConfirmChoice(workspace, chosen))
    return chosen


def _fetch_shared_bounds(folder: str) -> None:
    """Fetches what a `.barry-policy.yaml` takes `from` git, unless this command runs in a session."""
    folders = (workspace := Path(folder), *workspace.parents)
    if SESSION_TOKEN not in os.environ and any((it / REPOSITORY_POLICY).exists() for it in folders):
        from barry.catalog.library import Library  # few repositories need the manifest readers
        from barry.catalog.repository_policy import fetch_shared_bounds

        fetch_shared_bounds(Library(Home.from_environment()), folder)


async def identity_name() -> str:
    return (await chosen_identity()).name


def selection_for(identity: str, *, edit_bag: str | None = None) -> Selection:
    _fetch_shared_bounds(workspace := absolute_path(options.current().cwd))
    return Selection(
        identity=identity,
        workspace=workspace,
        user_home=str(Path.home()),
        traits=tuple(options.current().traits),
        default_traits=not options.current().no_traits,
        bounds=tuple(options.current().bounds),
        edit_bag=edit_bag,
        environment=place_variables(),
    )


async def current_selection() -> Selection:
    return selection_for(await identity_name())
