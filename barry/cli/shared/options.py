"""The options that several commands take. Those that may also come before a command's name go to `GlobalOptions`."""

import math
import time
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any, Literal, TypeVar

import asyncclick as click

from barry.protocol.sessions import LONGEST_TITLE

F = TypeVar("F", bound=Callable[..., Any])
Names = Literal[
    "identities", "bags", "installed bags", "packed bags", "traits", "bounds", "actions", "schedules", "harnesses",
    "services", "snapshots",
]  # fmt: skip

PATH = click.Path(readable=False)
"""The type of an argument that the shell completes as a path, and that click doesn't check."""


@dataclass
class GlobalOptions:
    name: str | None = None
    yes: bool = False
    json: bool = False
    cwd: str = "."
    no_traits: bool = False
    traits: list[str] = field(default_factory=list)
    bounds: list[str] = field(default_factory=list)
    began: float = field(default_factory=time.time)
    """When the command did, which in a forked keeper is long after its imports."""


def current() -> GlobalOptions:
    return click.get_current_context().ensure_object(GlobalOptions)


def names(kind: Names) -> Callable[[click.Context, click.Parameter, str], list[str]]:
    """A `shell_complete` callback that offers the names of one kind."""

    def complete(context: click.Context, parameter: click.Parameter, typed: str) -> list[str]:
        from barry.cli.shared.completion import matching  # few commands need the manifest readers that it imports

        return matching(kind, context.ensure_object(GlobalOptions), typed)

    return complete


def _store(context: click.Context, option: click.Parameter, value: Any) -> None:
    stored = context.ensure_object(GlobalOptions)
    assert option.name
    entries = value if option.multiple else [value]
    # A script's unset variable gives an empty name. Ignoring that would use another identity, or drop the bound.
    if option.name in ("name", "bounds") and any(it is not None and not it.strip(", ") for it in entries):
        raise click.UsageError(f"{option.opts[0]} needs a name, and was given an empty one.", context)
    if option.multiple:
        parts = (name.strip() for entry in entries for name in entry.split(","))
        getattr(stored, option.name).extend(filter(None, parts))
    elif value:
        setattr(stored, option.name, value)


def _shared(*flags: str, **settings: Any) -> Callable[[F], F]:
    return click.option(*flags, expose_value=False, callback=_store, **settings)


def as_json(command: F) -> F:
    return _shared("--json", is_flag=True, help="Print JSON.")(command)


def yes(command: F) -> F:
    return _shared("-y", "--yes", is_flag=True, help="Don't ask for confirmation.")(command)


def identity(command: F) -> F:
    text = "Act as this identity."
    return _shared("--name", metavar="IDENTITY", help=text, shell_complete=names("identities"))(yes(command))


def bounds(command: F) -> F:
    text, complete = "Add a bound. May be repeated.", names("bounds")
    return _shared("--bound", "bounds", metavar="NAME", multiple=True, help=text, shell_complete=complete)(command)


def folder(command: F) -> F:
    existing = click.Path(exists=True, file_okay=False)
    return _shared("--cwd", type=existing, help="The workspace, if not this folder.")(command)


def selection(command: F) -> F:
    command = bounds(folder(command))
    command = _shared("--no-traits", is_flag=True, help="Drop the identity's default traits.")(command)
    text = "Add traits to the defaults."
    command = _shared("--traits", metavar="A,B", multiple=True, help=text, shell_complete=names("traits"))(command)
    return identity(command)


def sandbox(command: F) -> F:
    text = "Whether to use a sandbox. `auto` does if a bound needs one and this machine can make one."
    return click.option("--sandbox", type=click.Choice(["auto", "require", "off"]), default="auto", help=text)(command)


def publish(command: F) -> F:
    text = "Let the host reach this port of a sandbox that has its own network. May be repeated."
    ports = click.IntRange(1, 65535)
    return click.option("--publish", "published", metavar="PORT", type=ports, multiple=True, help=text)(command)


def model(command: F) -> F:
    text = "A model server, without /v1. Its key goes in BARRY_ENDPOINT_KEY."
    command = click.option("--endpoint", metavar="URL", help=text)(command)
    return click.option("-m", "--model", help="The model, if not the identity's.")(command)


def at_most(characters: int) -> Callable[[click.Context, click.Parameter, str | None], str | None]:
    def check(context: click.Context, parameter: click.Parameter, text: str | None) -> str | None:
        if len(text or "") > characters:
            raise click.BadParameter(f"it is over the limit of {characters} characters.")
        return text

    return check


def title(command: F) -> F:
    text = "A name by which to find the session again."
    return click.option("--title", callback=at_most(LONGEST_TITLE), help=text)(command)


class _Dollars(click.FloatRange):
    def convert(self, value: Any, param: click.Parameter | None, ctx: click.Context | None) -> Any:
        if math.isnan(number := super().convert(value, param, ctx)):  # which is outside no range
            self.fail(f"{value} is not a number.", param, ctx)
        return number


def budget(command: Callable[..., Any]) -> Callable[..., Any]:
    """Gives the command `budget_usd` and `budget_tokens`."""
    dollars, tokens = _Dollars(0, 10**9, min_open=True), click.IntRange(1, 2**53)
    command = click.option("--budget-tokens", type=tokens, metavar="N", help="Stop the agent past this many tokens.")(
        command
    )
    return click.option("--budget-usd", type=dollars, metavar="USD", help="Stop the agent past this cost.")(command)
