"""`barry doctor`: checks the home and the machine. Each problem that it reports comes with its fix."""

import shutil
import stat
from collections.abc import AsyncIterator, Iterator
from pathlib import Path
from typing import Literal, NamedTuple

import asyncclick as click

from barry.catalog import shims
from barry.cli.shared import options
from barry.cli.shared.context import call, selection_for
from barry.cli.shared.identities import commands_of, write_shims
from barry.cli.shared.output import FAILED, echo, notice, show_json
from barry.harnesses import registry
from barry.harnesses.registry import adapter_for
from barry.home import Home
from barry.launch.versions import kept_result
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
from barry.protocol.policy import DEFAULT_BOUNDS
from barry.protocol.resolver import CheckBag, CheckIdentity, CheckReport
from barry.protocol.secrets import ListSecrets, ListVaults
from barry.sandbox import choice, landlock
from barry.sandbox.watcher.start import probe_watcher
from barry.wording import counted, in_bytes, listed

_LOW_FREE_SPACE = 20 << 20


class Diagnosis(NamedTuple):
    status: Literal["ok", "warning", "problem"]
    text: str


@click.command()
@click.option("--fix", is_flag=True, help="Rewrite retired keys, restore identities' commands and fix file modes.")
@click.option("--harnesses", is_flag=True, help="Instead, test that bounds hold in each installed harness.")
@click.option("--project", is_flag=True, help="Instead, list what differs from bare here, trying TEST_COMMAND too.")
@options.selection
@options.as_json
@click.argument("test_command", nargs=-1, type=click.UNPROCESSED)
async def doctor(fix: bool, harnesses: bool, project: bool, test_command: tuple[str, ...]) -> int:
    """Look for problems, and say how to fix each one.

    It checks the home, stores, services, audit, vault, sandbox, harnesses, identities, secrets and bags. Exits with 1
    on any problem.

    \b
      barry doctor --fix
      barry doctor --harnesses
      barry doctor --project -- npm test
    """
    refuse_in_a_session("examine Barry")
    if fix + harnesses + project > 1:
        raise click.UsageError("give only one of --fix, --harnesses and --project.")
    if test_command and not project:
        raise click.UsageError("a test command goes with --project.")
    if project:
        from barry.cli.doctor_project import compare_with_bare

        return await compare_with_bare(test_command)
    if harnesses:
        from barry.cli.doctor_harnesses import self_test_harnesses

        return await self_test_harnesses()
    home = Home.from_environment()
    home.create()
    damage = [Diagnosis("problem", problem) for problem in find_damage(home, Path.cwd())]
    diagnoses = [*_check_home(home, fix), *damage, check_sandbox(), _check_watcher(), *check_harnesses()]
    try:
        diagnoses += _check_stores(home)
        if fix:
            await _fix()
        for check in (_check_services, _check_audit, _check_vault, _check_identities_and_bags):
            diagnoses += [diagnosis async for diagnosis in check()]
    except Refusal as error:  # the diagnoses so far are still shown, since one may be the cause
        diagnoses.append(Diagnosis("problem", str(error)))
    diagnoses = list(dict.fromkeys(diagnoses))
    if options.current().json:
        show_json([diagnosis._asdict() for diagnosis in diagnoses])
    else:
        for diagnosis in diagnoses:
            echo(diagnosis.text, label=diagnosis.status)
    return FAILED if any(diagnosis.status == "problem" for diagnosis in diagnoses) else 0


async def _fix() -> None:
    for info in await call(identities.ListIdentities()):
        if info.outdated:
            try:
                await call(identities.EditIdentity(info.name, identities.Modernise()))
                notice(f"Rewrote the retired keys in {info.path}.")
            except Refusal as error:
                notice(f"Left {info.path} as it is: {error}")
        write_shims(info)


def _check_home(home: Home, fix: bool) -> Iterator[Diagnosis]:
    for path in filter(Path.exists, (home.secret_file, home.vault_key, *home.identities.glob("*/.env"))):
        if stat.S_IMODE(path.stat().st_mode) & 0o077:
            if fix:
                path.chmod(0o600)
            else:
                yield Diagnosis("warning", f"{path} is not private. `barry doctor --fix` makes it so.")
    if (free := shutil.disk_usage(home.root).free) < _LOW_FREE_SPACE:
        yield Diagnosis("problem", f"Only {in_bytes(free)} is free for {home.root}. With none, every call is denied.")
    job = autostart.daemon_unit(home)
    if not (unit := autostart.file_of(job)).exists():
        yield Diagnosis("ok", "Barry starts on demand. `barry up --install` starts it at login.")
    elif autostart.runs_the_same_program(job):
        yield Diagnosis("ok", f"Barry starts at login, by {unit}.")
    else:
        yield Diagnosis("warning", f"{unit} starts another installation of Barry. Run `barry up --install`.")


def _check_stores(home: Home) -> Iterator[Diagnosis]:
    stores = inspect_stores(home, thoroughly=True)
    yield from (Diagnosis("problem", store.problem) for store in stores if store.problem)
    if healthy := [store for store in stores if not store.problem]:
        yield Diagnosis(
            "ok", f"Checked {counted(len(healthy), 'store')}, of {in_bytes(sum(it.size for it in healthy))}."
        )


def check_sandbox() -> Diagnosis:
    if why_not := choice.probe():
        held = "only in part, by Landlock" if landlock.can_hold_files() else "not at all"
        lines = (f"There is no sandbox, so bounds hold a script {held}: {why_not}", choice.commands_to_enable(why_not))
        return Diagnosis("warning", "\n".join(filter(None, lines)))
    return Diagnosis("ok", f"The sandbox works: {choice.NAME}.")


def _check_watcher() -> Diagnosis:
    if why_not := probe_watcher(sandboxed=not choice.probe()):
        return Diagnosis(
            "warning", f"There is no program watcher, so shell rules don't hold inside a script: {why_not}"
        )
    return Diagnosis("ok", "The program watcher works.")


async def _check_services() -> AsyncIterator[Diagnosis]:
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


async def _check_audit() -> AsyncIterator[Diagnosis]:
    chain = await call(VerifyAudit())
    if chain.problem:
        yield Diagnosis("problem", f"The audit's chain is broken: {chain.problem} A snapshot may hold the original.")
    else:
        yield Diagnosis("ok", f"The audit's chain is whole, with {counted(chain.decisions, 'decision')}.")


async def _check_vault() -> AsyncIterator[Diagnosis]:
    try:
        items = sum(len(vault.items) for vault in await call(ListVaults()))
        yield Diagnosis("ok", f"The vault opens, with {counted(items, 'item')}.")
    except Refusal as error:
        yield Diagnosis("problem", str(error))


async def _check_identities_and_bags() -> AsyncIterator[Diagnosis]:
    for info in await call(identities.ListIdentities()):
        report = await call(CheckIdentity(selection_for(info.name)))
        secrets = await call(ListSecrets(info.name)) if info.secrets else []
        report.problems.extend(secret.problem for secret in secrets if secret.problem)
        for diagnosis in (*_from_report("identity", report), *_missing_commands(info), *_suggested_bounds(info)):
            yield diagnosis
    for bag in (bag for bag in await call(identities.ListBags()) if not bag.shipped):
        for diagnosis in _from_report("bag", await call(CheckBag(bag.name, selection_for("base")))):
            yield diagnosis


def check_harnesses() -> list[Diagnosis]:
    hint = adapter_for(DEFAULT_HARNESS).install_hint
    no_harness = Diagnosis("warning", f"No harness is on your PATH. Install one, as with: {hint}")
    return list(filter(None, map(_check_harness, installed()))) or [no_harness]


def _check_harness(harness: str) -> Diagnosis | None:
    try:
        if not shutil.which((adapter := adapter_for(harness)).program):
            return None
        program = registry.find_harness(adapter)
    except Refusal as error:
        return Diagnosis("warning", str(error))
    if program.warning:
        return Diagnosis("warning", f"Found {harness}: {program.path} ({program.warning})")
    found, result = f"Found {harness}: {program.path}", kept_result(Home.from_environment(), harness, program)
    if program.version != adapter.tested and result and result.failed:
        return Diagnosis("warning", f"{found} (version {program.version} failed the self-test, so it is refused)")
    standing = "tested" if result or program.version == adapter.tested else "its first launch will test it"
    return Diagnosis("ok", f"{found} (version {program.version or 'unknown'}; {standing})")


def _from_report(kind: str, report: CheckReport) -> Iterator[Diagnosis]:
    yield from (Diagnosis("problem", text) for text in report.problems)
    yield from (Diagnosis("warning", text) for text in report.warnings)
    if report.is_sound:
        tests = f", and passes {counted(report.tests, 'test')}" if report.tests else ""
        yield Diagnosis("ok", f"The {kind} `{report.subject}` is sound{tests}.")


def _suggested_bounds(info: IdentityInfo) -> Iterator[Diagnosis]:
    """An identity with none of the default bounds has gone its own way, and one with some may predate the rest."""
    missing = [name for name in DEFAULT_BOUNDS if name not in info.bounds]
    if 0 < len(missing) < len(DEFAULT_BOUNDS):
        command = f"barry --name {info.name} identity bound set {' '.join(missing)}"
        yield Diagnosis("ok", f"A new identity has {listed(missing)}, which `{info.name}` lacks. To add: `{command}`.")


def _missing_commands(info: IdentityInfo) -> Iterator[Diagnosis]:
    for command in (command for command in commands_of(info) if not shims.is_current(command, info.name)):
        try:
            shims.check_free(command)
            advice = "`barry doctor --fix` makes it."
        except Refusal as error:
            advice = str(error)
        yield Diagnosis("warning", f"The identity `{info.name}` has no `{command}` command. {advice}")
