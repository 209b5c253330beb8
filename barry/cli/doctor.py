"""`doctor`: each finding comes with its fix."""

import shutil
import stat
from collections.abc import AsyncIterator, Iterator
from pathlib import Path
from typing import Literal, NamedTuple

import asyncclick as click

from barry.catalog import shims
from barry.cli import options
from barry.cli.context import call, selection_for
from barry.cli.identities import commands_of, write_shims
from barry.cli.output import FAILED, notice, say, show_json
from barry.harnesses import versions
from barry.harnesses.registry import adapter_for
from barry.home import Home
from barry.lifecycle import autostart
from barry.lifecycle.daemon import refuse_in_a_session
from barry.maintenance.damage import find_damage
from barry.maintenance.inventory import inspect_stores
from barry.manifests.harnesses import DEFAULT_HARNESS, installed
from barry.protocol import identities
from barry.protocol.audit import VerifyAudit
from barry.protocol.daemon import GetStatus
from barry.protocol.identities import IdentityInfo
from barry.protocol.messages import Refusal
from barry.protocol.resolver import CheckBag, CheckIdentity, CheckReport
from barry.protocol.secrets import ListSecrets, ListVaults
from barry.sandbox import choice
from barry.wording import counted, in_bytes

_LITTLE_SPACE = 20 << 20


class Diagnosis(NamedTuple):
    status: Literal["ok", "warning", "problem"]
    text: str


@click.command()
@click.option(
    "--fix", is_flag=True, help="Rewrite retired keys, restore identities' commands, and make private files private."
)
@click.option(
    "--harnesses",
    is_flag=True,
    help="Instead, run each installed harness against a scripted model, and see what holds.",
)
@options.as_json
async def doctor(fix: bool, harnesses: bool) -> int:
    """Check the home, stores, services, audit, vault, sandbox, harnesses, identities, secrets and bags.

    Exits with 1 on any problem.

    \b
      barry doctor --fix
      barry doctor --harnesses
    """
    refuse_in_a_session("examine Barry")
    if harnesses and fix:
        raise click.UsageError("give --fix or --harnesses, not both.")
    if harnesses:
        from barry.cli.selftest import drill_harnesses

        return await drill_harnesses()
    home = Home.from_environment()
    home.create()
    damage = [Diagnosis("problem", problem) for problem in find_damage(home, Path.cwd())]
    findings = [*_home(home, fix), *damage, find_sandbox(), *find_harnesses()]
    try:
        findings += _stores(home)
        if fix:
            await _fix()
        for examine in (_services, _audit, _vault, _identities_and_bags):
            findings += [finding async for finding in examine()]
    except Refusal as error:  # what has been found so far may be the cause
        findings.append(Diagnosis("problem", str(error)))
    findings = list(dict.fromkeys(findings))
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


def _home(home: Home, fix: bool) -> Iterator[Diagnosis]:
    for path in filter(Path.exists, (home.secret_file, home.vault_key, *home.identities.glob("*/.env"))):
        if stat.S_IMODE(path.stat().st_mode) & 0o077:
            if fix:
                path.chmod(0o600)
            else:
                yield Diagnosis("warning", f"{path} is not private. `barry doctor --fix` makes it so.")
    if (free := shutil.disk_usage(home.root).free) < _LITTLE_SPACE:
        yield Diagnosis("problem", f"Only {in_bytes(free)} is free for {home.root}. With none, every call is denied.")
    job = autostart.daemon_job(home)
    if not (unit := autostart.file_of(job)).exists():
        yield Diagnosis("ok", "Barry starts on demand. `barry up --install` starts it at login.")
    elif autostart.runs_the_same_program(job):
        yield Diagnosis("ok", f"Barry starts at login, by {unit}.")
    else:
        yield Diagnosis("warning", f"{unit} starts another installation of Barry. Run `barry up --install`.")


def _stores(home: Home) -> Iterator[Diagnosis]:
    stores = inspect_stores(home, thoroughly=True)
    yield from (Diagnosis("problem", store.problem) for store in stores if store.problem)
    if sound := [store for store in stores if not store.problem]:
        yield Diagnosis("ok", f"Checked {counted(len(sound), 'store')}, of {in_bytes(sum(it.size for it in sound))}.")


def find_sandbox() -> Diagnosis:
    if obstacle := choice.probe():
        return Diagnosis("warning", f"There is no sandbox, so bounds don't hold a script: {obstacle}")
    return Diagnosis("ok", f"The sandbox works: {choice.NAME}.")


async def _services() -> AsyncIterator[Diagnosis]:
    status = await call(GetStatus())
    yield Diagnosis("ok", f"The daemon is up, as process {status.pid}.")
    for it in (it for it in status.services if it.health != "ok"):
        if not it.enabled:
            yield Diagnosis("warning", f"{it.name} is disabled. `barry service enable {it.name}` starts it.")
        elif it.health == "stopped":
            yield Diagnosis("problem", f"{it.name} is stopped. `barry service start {it.name}` starts it.")
        else:
            yield Diagnosis("problem", f"{it.name}: {it.health.rstrip('.')}. See `barry service logs {it.name}`.")
    for note in status.notes:
        yield Diagnosis("warning", note)


async def _audit() -> AsyncIterator[Diagnosis]:
    verified = await call(VerifyAudit())
    if verified.problem:
        yield Diagnosis("problem", f"The audit's chain is broken: {verified.problem} A snapshot may hold the original.")
    else:
        yield Diagnosis("ok", f"The audit's chain is whole, with {counted(verified.decisions, 'decision')}.")


async def _vault() -> AsyncIterator[Diagnosis]:
    try:
        yield Diagnosis(
            "ok", f"The vault opens, with {counted(sum(len(it.items) for it in await call(ListVaults())), 'item')}."
        )
    except Refusal as error:
        yield Diagnosis("problem", str(error))


async def _identities_and_bags() -> AsyncIterator[Diagnosis]:
    for info in await call(identities.ListIdentities()):
        report = await call(CheckIdentity(selection_for(info.name)))
        secrets = await call(ListSecrets(info.name)) if info.secrets else []
        report.problems.extend(secret.problem for secret in secrets if secret.problem)
        for finding in (*_from_report("identity", report), *_missing_commands(info)):
            yield finding
    for bag in (bag for bag in await call(identities.ListBags()) if not bag.shipped):
        for finding in _from_report("bag", await call(CheckBag(bag.name, selection_for("base")))):
            yield finding


def find_harnesses() -> list[Diagnosis]:
    hint = adapter_for(DEFAULT_HARNESS).install_hint
    none = Diagnosis("warning", f"No harness is on your PATH. Install one, as with: {hint}")
    return list(filter(None, map(_harness, installed()))) or [none]


def _harness(harness: str) -> Diagnosis | None:
    try:
        if not shutil.which((adapter := adapter_for(harness)).program):
            return None
        found = versions.find(adapter)
    except Refusal as error:
        return Diagnosis("warning", str(error))
    if found.warning:
        return Diagnosis("warning", f"Found {harness}: {found.path} ({found.warning})")
    return Diagnosis("ok", f"Found {harness}: {found.path} (version {found.version}; tested with {adapter.tested})")


def _from_report(kind: str, report: CheckReport) -> Iterator[Diagnosis]:
    yield from (Diagnosis("problem", text) for text in report.problems)
    yield from (Diagnosis("warning", text) for text in report.warnings)
    if not report.problems:
        tests = f", and passes {counted(report.tests, 'test')}" if report.tests else ""
        yield Diagnosis("ok", f"The {kind} `{report.subject}` is sound{tests}.")


def _missing_commands(info: IdentityInfo) -> Iterator[Diagnosis]:
    for command in (command for command in commands_of(info) if not shims.is_current(command, info.name)):
        try:
            shims.check_free(command)
            advice = "`barry doctor --fix` makes it."
        except Refusal as error:
            advice = str(error)
        yield Diagnosis("warning", f"The identity `{info.name}` has no `{command}` command. {advice}")
