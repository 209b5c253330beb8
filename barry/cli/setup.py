"""`init` and `doctor`."""

import shutil
from collections.abc import AsyncIterator, Iterator
from typing import Literal, NamedTuple

import asyncclick as click
from msgspec.structs import replace

from barry import shims
from barry.catalog.changes import name_for
from barry.cli import options
from barry.cli.context import call, selection_for
from barry.cli.identity import commands_of, write_shims
from barry.cli.output import FAILED, notice, say, show_json
from barry.harnesses.names import PROGRAMS
from barry.harnesses.registry import ADAPTERS
from barry.wording import counted, listed
from protocol import identities
from protocol.daemon import GetStatus
from protocol.identities import IdentityInfo
from protocol.messages import Refusal
from protocol.resolver import CheckBag, CheckCalls, CheckIdentity, Probe, Report

_FIRST_NAME = "personal"
_FIRST_BOUNDS = ("no-secrets", "safe-git")
_SAMPLES = ("git status", "cat .env", "git push --force")


@click.command()
@options.identity
@options.bounds
async def init() -> None:
    """Create and select a first identity, and show three verdicts under it.

    It is called `personal` unless --name says otherwise, and carries `no-secrets` and `safe-git` unless --bound names
    others. If it exists already, it only gains the bounds that you name.

    \b
      barry init --bound no-secrets --bound ask-push
    """
    title, bounds = options.given().name or _FIRST_NAME, tuple(options.given().bounds)
    for finding in _harnesses():
        notice(finding.text)
    name = name_for(title)
    if any(info.name == name for info in await call(identities.ListIdentities())):
        for bound in bounds:
            await call(identities.EditIdentity(name, identities.AddEntry("bounds", bound)))
    else:
        await call(identities.CreateIdentity(title, bounds=bounds or _FIRST_BOUNDS))
    info = await call(identities.UseIdentity(name))
    write_shims(info)
    notice(f"Your usual identity is `{name}`, with {listed(info.bounds)}. Its file is {info.path}.\n")
    probes = [Probe(shell=command) for command in _SAMPLES]
    for command, decision in zip(_SAMPLES, await call(CheckCalls(selection_for(name), probes)), strict=True):
        say(command + (f"  ({', '.join(decision.bounds)})" if decision.bounds else ""), label=decision.verdict)
    notice("\nRun `barry` in a project to start a session. `barry bound list` shows what else you can add.")


class Finding(NamedTuple):
    status: Literal["ok", "warning", "problem"]
    text: str


@click.command()
@click.option("--fix", is_flag=True, help="Rewrite retired keys, keeping comments, and restore identities' commands.")
@options.as_json
async def doctor(fix: bool) -> int:
    """Check the daemon, the harnesses, and every identity and bag. Exits with 1 on any problem.

    \b
      barry doctor --fix
    """
    if fix:
        await _fix()
    findings = list(dict.fromkeys([finding async for finding in _examine()]))
    if options.given().json:
        show_json([finding._asdict() for finding in findings])
    else:
        for finding in findings:
            say(finding.text, label=finding.status)
    return FAILED if any(finding.status == "problem" for finding in findings) else 0


async def _fix() -> None:
    for info in await call(identities.ListIdentities()):
        if info.outdated:
            try:
                await call(identities.EditIdentity(info.name, identities.Modernise()))
                notice(f"Rewrote the retired keys in {info.path}.")
            except Refusal as error:
                notice(f"Left {info.path} as it is: {error}")
        write_shims(info)


async def _examine() -> AsyncIterator[Finding]:
    status = await call(GetStatus())
    yield Finding("ok", f"The daemon is up, as process {status.pid}.")
    for service in (service for service in status.services if service.state != "running"):
        yield Finding("problem", f"The service {service.name} is {service.state}: {service.last_failure}")
    for finding in _harnesses():
        yield finding
    for info in await call(identities.ListIdentities()):
        report = await call(CheckIdentity(replace(selection_for(info.name), traits=(), bounds=())))
        for finding in (*_from_report("identity", report), *_missing_commands(info)):
            yield finding
    for bag in (bag for bag in await call(identities.ListBags()) if not bag.shipped):
        for finding in _from_report("bag", await call(CheckBag(bag.name, selection_for("base")))):
            yield finding


def _harnesses() -> Iterator[Finding]:
    for harness, program in PROGRAMS.items():
        path, adapter = shutil.which(program), ADAPTERS.get(harness)
        if path and adapter:
            yield Finding("ok", f"Found {harness}: {path}")
        elif path:
            yield Finding("warning", f"Found {harness}, which Barry can't launch. `barry mcp` can serve it tools.")
        elif adapter:
            yield Finding("warning", f"{harness} is not on your PATH. Install it with: {adapter.INSTALL_HINT}")


def _from_report(kind: str, report: Report) -> Iterator[Finding]:
    yield from (Finding("problem", text) for text in report.problems)
    yield from (Finding("warning", text) for text in report.warnings)
    if not report.problems:
        tests = f", and passes {counted(report.tests, 'test')}" if report.tests else ""
        yield Finding("ok", f"The {kind} `{report.subject}` is sound{tests}.")


def _missing_commands(info: IdentityInfo) -> Iterator[Finding]:
    for command in (command for command in commands_of(info) if not shims.is_current(command, info.name)):
        try:
            shims.check_free(command)
            advice = "`barry doctor --fix` makes it."
        except Refusal as error:
            advice = str(error)
        yield Finding("warning", f"The identity `{info.name}` has no `{command}` command. {advice}")
