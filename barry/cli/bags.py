"""`pack`, `unpack` and `bag`."""

import os
from contextlib import suppress
from pathlib import Path

import asyncclick as click

from barry.cli import options
from barry.cli.bag_login import login
from barry.cli.bag_update import update
from barry.cli.context import absolute, call, current_selection, identity_name
from barry.cli.identities import edit_identity
from barry.cli.output import FAILED, aligned, notice, say, show_json, show_table, warn
from barry.cli.registering import build_dependencies
from barry.cli.tools import describe_tools
from barry.home import SESSION_TOKEN, Home
from barry.manifests.bag import FILE_NAME
from barry.manifests.reader import ManifestError
from barry.protocol.identities import AddEntry, BagInfo, ListBags, RemoveEntry
from barry.protocol.messages import Refusal, Unavailable
from barry.protocol.resolver import CheckBag, CheckReport, DefinitionList, ListDefinitions, Resolve
from barry.protocol.schedules import ListSchedules, Schedule
from barry.protocol.secrets import RevealSecrets
from barry.wording import counted, listed, suggest

_SCHEDULES_NAMED = 10


@click.command()
@click.argument("bags", nargs=-1, required=True, shell_complete=options.names("bags"))
@options.identity
async def pack(bags: tuple[str, ...]) -> None:
    """Put bags on an identity. A session gets their tools through a trait.

    \b
      barry --name work pack review-policy
    """
    known = {it.id for it in await _schedules()}
    for name in bags:
        before = await call(ListDefinitions(await identity_name()))
        info = await edit_identity(AddEntry("bags", name))
        after = await call(ListDefinitions(info.name))
        notice(f"Packed `{name}` on `{info.name}`.")
        if bounds := [
            it.name for it, standing in after.bounds if standing == "active" and (it, standing) not in before.bounds
        ]:
            notice(f"Every session now carries {listed(bounds)}.")
        if traits := [
            it.name for it, standing in after.traits if standing == "available" and (it, standing) not in before.traits
        ]:
            notice(f"Available, as in `barry --traits {traits[0]}`: {listed(traits)}.")
        if bounds := [
            it.name for it, standing in after.bounds if standing == "available" and (it, standing) not in before.bounds
        ]:
            notice(f"Available, as in `barry identity bound set {bounds[0]}`: {listed(bounds)}.")
        await _mention_missing_secrets(info.name, name)
        await _mention_schedules(known)


async def _mention_schedules(known: set[str]) -> None:
    """Adds them to `known`."""
    new = [it for it in await _schedules() if it.id not in known]
    for it in new[:_SCHEDULES_NAMED]:
        notice(f"Now live, as `{it.identity}`: the schedule {it.id} ({it.trigger}).")
    if len(new) > _SCHEDULES_NAMED:
        notice(f"`barry schedule list` shows the other {len(new) - _SCHEDULES_NAMED:,}.")
    warn(dict.fromkeys(it.problem for it in new if it.problem))
    known.update(it.id for it in new)


async def _schedules() -> list[Schedule]:
    with suppress(Unavailable):  # the scheduler may be disabled
        return await call(ListSchedules())
    return []


async def _mention_missing_secrets(identity: str, bag: str) -> None:
    every = {info.name: info for info in await call(ListBags())}
    family = [every[bag.partition("/")[0]]]
    for member in family:
        family += [every[name] for name in member.bags if every[name] not in family]
    if needed := tuple(name for member in family for name in member.secrets):
        warn((await call(RevealSecrets(identity, needed))).problems.values())


@click.command()
@click.argument("bags", nargs=-1, required=True, shell_complete=options.names("packed bags"))
@options.identity
async def unpack(bags: tuple[str, ...]) -> None:
    """Take bags off an identity.

    \b
      barry --name work unpack review-policy
    """
    for name in bags:
        notice(f"Unpacked `{name}` from `{(await edit_identity(RemoveEntry('bags', name))).name}`.")


@click.group(commands=[update, login])
def bag() -> None:
    """Look at bags, check them and update them.

    \b
      barry bag check .
    """


@bag.command("list")
@options.as_json
async def list_bags() -> None:
    """List the shipped and the installed bags.

    \b
      barry bag list --json
    """
    every = await call(ListBags())
    warn(info.problem for info in every if info.problem)
    if options.given().json:
        show_json(every)
    else:
        rows = [
            (it.name, it.version, "shipped" if it.shipped else it.source or it.path, it.commit, it.description)
            for it in every
        ]
        show_table(("name", "version", "from", "commit", "description"), rows)


@bag.command()
@click.argument("which", metavar="NAME", shell_complete=options.names("bags"))
@options.identity
@options.as_json
async def show(which: str) -> None:
    """Show a bag, with the traits and bounds that it declares, and its tools once it is packed.

    \b
      barry bag show coding
    """
    [info] = await _sound_bags(which)
    declared = _declared(info, await call(ListDefinitions(await identity_name())))
    tools = await describe_tools((await call(Resolve(await current_selection()))).policy, only=which)
    declared["tools"] = [it.spec.name for it in tools]
    fields = {name: getattr(info, name) for name in info.__struct_fields__} | declared
    if options.given().json:
        show_json(fields)
    else:
        say(aligned(fields | {"shipped": "yes" * info.shipped}))


@bag.command("sync-traits")
@click.argument("which", metavar="[NAME]", required=False, shell_complete=options.names("bags"))
@options.identity
@options.as_json
async def sync_traits(which: str | None) -> None:
    """Read a bag's traits and bounds again, and report them. With no name, every bag's.

    New sessions see edits without this. A live session keeps the policy that it started with.

    \b
      barry bag sync-traits review-policy
    """
    definitions = await call(ListDefinitions(await identity_name()))
    warn(definitions.warnings)
    synced = {info.name: _declared(info, definitions) for info in await _sound_bags(which)}
    if options.given().json:
        show_json([{"name": name} | declared for name, declared in synced.items()])
    else:
        show_table(("bag", "traits", "bounds"), [(name, *declared.values()) for name, declared in synced.items()])


async def _sound_bags(name: str | None) -> list[BagInfo]:
    every = await call(ListBags())
    if not (wanted := [info for info in every if name in (None, info.name)]):
        raise Refusal(f"no bag named `{name}` is installed.{suggest(name or '', (info.name for info in every))}")
    if problems := [info.problem for info in wanted if info.problem]:
        raise Refusal("\n".join(problems))
    return wanted


def _declared(info: BagInfo, definitions: DefinitionList) -> dict[str, list[str]]:
    return {
        "traits": [trait.name for trait, _ in definitions.traits if trait.bag == info.name],
        "bounds": [bound.name for bound, _ in definitions.bounds if bound.name.startswith(f"{info.name}:")],
    }


@bag.command()
@click.argument("which", metavar="[NAME|PATH]", required=False, type=options.PATH)
@options.identity
@options.as_json
async def check(which: str | None) -> int:
    """Check a bag's manifests, references and tools, and run the tests of its bounds.

    Exits with 1 on any problem. With no argument, it checks the bag in this folder, or else each that you installed.

    \b
      barry bag check ~/repos/review-policy
    """
    every = await call(ListBags())
    checks_all = which is None and not os.path.lexists(FILE_NAME)
    if not checks_all:
        subjects = [_prepared("." if which is None else which, every)]
    elif not (subjects := [info.name for info in every if not info.shipped]):
        raise Refusal(f"this folder has no {FILE_NAME}, and you have installed no bag. Name one, or its path.")
    selection = await current_selection()
    reports = [await call(CheckBag(subject, selection)) for subject in subjects]
    for report in reports:
        warn(report.warnings)
        if not options.given().json:
            _show_report(report)
    if options.given().json:
        show_json(reports if checks_all else reports[0])
    return FAILED if any(report.problems for report in reports) else 0


def _prepared(which: str, every: list[BagInfo]) -> str:
    """A bag's name, or the absolute path of one whose dependencies have been built."""
    if any(info.name == which for info in every) or not (os.sep in which or os.path.exists(which)):
        return which
    if SESSION_TOKEN not in os.environ:
        with suppress(ManifestError):  # which the check reports
            build_dependencies(Home.from_environment(), Path(absolute(which)))
    return absolute(which)


def _show_report(report: CheckReport) -> None:
    for problem in report.problems:
        notice(f"barry: {problem}")
    if not report.problems:
        tests = f", and passes {counted(report.tests, 'test')}" if report.tests else ""
        say(f"`{report.subject}` is sound{tests}.", label="ok")
