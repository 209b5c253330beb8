"""`barry pack`: puts bags on an identity, and reports what each one brings."""

from collections.abc import Sequence
from contextlib import suppress

import asyncclick as click

from barry.cli.shared import options
from barry.cli.shared.context import call, identity_name
from barry.cli.shared.identities import edit_identity
from barry.cli.shared.output import notice, warn
from barry.protocol.identities import AddEntry, ListBags
from barry.protocol.messages import Unavailable
from barry.protocol.policy import Bound
from barry.protocol.resolver import Availability, ListDefinitions, Trait
from barry.protocol.schedules import ListSchedules, Schedule
from barry.protocol.secrets import RevealSecrets
from barry.wording import listed

_SCHEDULES_NAMED = 10
_Listing = Sequence[tuple[Trait | Bound, Availability]]


@click.command()
@click.argument("bags", nargs=-1, required=True, shell_complete=options.names("bags"))
@options.identity
async def pack(bags: tuple[str, ...]) -> None:
    """Put bags on an identity. A session gets their tools through a trait.

    \b
      barry --name work pack review-policy
    """
    known_ids = {it.id for it in await _schedules()}
    for name in bags:
        before = await call(ListDefinitions(await identity_name()))
        info = await edit_identity(AddEntry("bags", name))
        after = await call(ListDefinitions(info.name))
        notice(f"Packed `{name}` on `{info.name}`.")
        if bounds := _newly("active", before.bounds, after.bounds):
            notice(f"Every session now carries {listed(bounds)}.")
        if traits := _newly("available", before.traits, after.traits):
            notice(f"Available, as in `barry --traits {traits[0]}`: {listed(traits)}.")
        if bounds := _newly("available", before.bounds, after.bounds):
            notice(f"Available, as in `barry identity bound set {bounds[0]}`: {listed(bounds)}.")
        await _mention_missing_secrets(info.name, name)
        await _mention_schedules(known_ids)


def _newly(status: Availability, before: _Listing, after: _Listing) -> list[str]:
    """The names of the traits or bounds that have `status` after packing, and didn't have it before."""
    return [it.name for it, current in after if current == status and (it, status) not in before]


async def _mention_schedules(known_ids: set[str]) -> None:
    """Names the schedules that are not in `known_ids`, and adds them to it."""
    new = [it for it in await _schedules() if it.id not in known_ids]
    for it in new[:_SCHEDULES_NAMED]:
        notice(f"Now live, as `{it.identity}`: the schedule {it.id} ({it.trigger}).")
    if len(new) > _SCHEDULES_NAMED:
        notice(f"`barry schedule list` shows the other {len(new) - _SCHEDULES_NAMED:,}.")
    warn(dict.fromkeys(it.problem for it in new if it.problem))
    known_ids.update(it.id for it in new)


async def _schedules() -> list[Schedule]:
    with suppress(Unavailable):  # the scheduler may be disabled
        return await call(ListSchedules())
    return []


async def _mention_missing_secrets(identity: str, bag: str) -> None:
    bags = {info.name: info for info in await call(ListBags())}
    family = [bags[bag.partition("/")[0]]]
    for member in family:
        family += [bags[name] for name in member.bags if bags[name] not in family]
    if secrets := tuple(name for member in family for name in member.secrets):
        warn((await call(RevealSecrets(identity, secrets))).problems.values())
