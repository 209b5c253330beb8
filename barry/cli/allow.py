"""`barry allow`: the owner's way to open more than the workspace to sessions."""

import os

import asyncclick as click

from barry.cli.shared import options
from barry.cli.shared.context import absolute_path, call, confirm
from barry.cli.shared.output import notice, show_json, show_list, warn
from barry.lifecycle.daemon import refuse_in_a_session
from barry.protocol.identities import Allowance, ChangeAllowances, ListAllowances
from barry.protocol.messages import Refusal
from barry.system.docker import docker_socket, is_a_container_engines

_DOCKER = "docker"
_ENGINE_WARNING = (
    "a container runs outside the sandbox, and can mount any folder. So through {} a session can read your secrets, "
    "write anywhere and reach any host, often as root."
)


@click.command()
@click.option("--write", "folders", metavar="DIR", multiple=True, help="A folder that sessions may write in.")
@click.option("--socket", "sockets", metavar="PATH", multiple=True, help="A socket that they may use, or `docker`.")
@click.option("--secret", "secrets", metavar="NAME", multiple=True, help="A secret that their programs get for real.")
@click.option("--host", "hosts", metavar="HOST", multiple=True, help="Instead, a host at which its stand-in works.")
@click.option("--everywhere", is_flag=True, help="For every repository, and not only this one.")
@click.option("--remove", is_flag=True, help="Take back what the other options name.")
@options.folder
@options.yes
@options.as_json
async def allow(
    folders: tuple[str, ...],
    sockets: tuple[str, ...],
    secrets: tuple[str, ...],
    hosts: tuple[str, ...],
    everywhere: bool,
    remove: bool,
) -> None:
    """Open a folder, a socket or a secret to this repository's sessions.

    A folder is as writable as the workspace from the next session on, and is created if it is missing. Every deny rule
    still holds. With no such option, it lists what applies here, or with --everywhere all that is allowed.

    \b
      barry allow --write ../design-library
      barry allow --socket docker
      barry allow --secret PAYMENTS_KEY --host api.payments.example
      barry allow --remove --write ../design-library
    """
    refuse_in_a_session("change or list what is allowed")
    workspace = absolute_path(options.current().cwd)
    named = (*folders, *sockets, *secrets)
    if "" in named or (remove and not named):
        raise click.UsageError("name a folder, a socket or a secret, as in `--write ../design-library`.")
    if hosts and not secrets:
        raise click.UsageError("--host goes with --secret.")
    if not named:
        given = await call(ListAllowances(None if everywhere else workspace))
        rows = [
            (it.kind, " at ".join(filter(None, (it.value, ", ".join(it.hosts)))), it.repository or "everywhere")
            for it in given
        ]
        hint = "Nothing is allowed beyond the policy. `barry allow --write DIR` adds a folder."
        show_list(given, ("kind", "what", "repository"), rows, if_empty=hint)
        return
    paths = {name: _socket_path(name) for name in sockets}
    for name, path in () if remove else paths.items():
        if (name == _DOCKER or is_a_container_engines(path)) and os.path.exists(path):
            warn([_ENGINE_WARNING.format(path)])
            confirm("Allow it?")
    request = ChangeAllowances(
        workspace, [*map(absolute_path, folders)], [*paths.values()], [*secrets], [*hosts], everywhere, remove
    )
    changed = await call(request)
    if options.current().json:
        show_json(changed)
    for allowance in changed:
        notice(_outcome(allowance, remove=remove))


def _socket_path(name: str) -> str:
    """The socket's own name is kept even if it is a link, since clients dial it by that name."""
    path = docker_socket(os.environ) if name == _DOCKER else name.removeprefix("unix://")
    if path is None:
        raise Refusal("your Docker engine is reached over the network, so there is no socket to allow.")
    return os.path.abspath(os.path.expanduser(path))


def _outcome(allowance: Allowance, *, remove: bool) -> str:
    what, caveat = {
        "write": (f"write in {allowance.value}", "`barry undo` doesn't cover that folder"),
        "socket": (f"connect to {allowance.value}", "No rule holds its server"),
        "secret": (f"have the real {allowance.value}", "A program can send it anywhere"),
    }[allowance.kind]
    if allowance.hosts:
        what, caveat = f"use {allowance.value} at {', '.join(allowance.hosts)}", "They see only a stand-in"
    if remove:
        return f"New sessions {allowance.where} may no longer {what}."
    return f"New sessions {allowance.where} may {what}. {caveat}."
