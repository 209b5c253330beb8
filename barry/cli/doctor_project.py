"""`barry doctor --project`: runs the same commands in a session and bare, and says how to remove each difference."""

import os
import re
import shlex
import subprocess
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import Literal, NamedTuple

import httpx
import trio

from barry.cli.shared import options
from barry.cli.shared.context import call, current_selection
from barry.cli.shared.output import EXIT_STATUS, FAILED, echo, show_json
from barry.harnesses.adapter import SandboxNeeds
from barry.harnesses.registry import adapter_for
from barry.keeper.identity_variables import identity_variables
from barry.keeper.relays import run_login_relay
from barry.keeper.secrets import SessionSecrets
from barry.launch.left_out import left_out, remedy_for
from barry.lifecycle import PYTHON
from barry.logins import CHECK
from barry.policy.decide import CompiledPolicy
from barry.policy.disk import Disk
from barry.protocol.policy import Policy
from barry.protocol.resolver import HarnessSettings, Resolve, ResolvedPolicy, Selection
from barry.protocol.secrets import ListSecrets
from barry.sandbox.rights import Right, Rights
from barry.sandbox.search import candidates
from barry.selftest.project import Trial, trials_for
from barry.wording import first_few

_TRIAL_SECONDS, _TEST_SECONDS, _NAMED = 60, 3600, 12
_TEST_FIX = "Run it with `barry exec` to see its output. `barry audit --denied` lists what was stopped."
_STAND_IN_FIX = (
    "A session has stand-ins for {}. If a test needs a real value, `barry allow --secret NAME` gives it to programs."
)
_DENIAL = re.compile(r"(?m)^.*?((?:Denied|Approval is required) by .*)\n?(.*)")
_WITHOUT_PROMPTS = {"GIT_TERMINAL_PROMPT": "0", "GH_PROMPT_DISABLED": "1"}


class Comparison(NamedTuple):
    status: Literal["ok", "warning", "problem"]
    check: str
    text: str
    fix: str | None = None


async def compare_with_bare(test_command: tuple[str, ...]) -> int:
    selection = await current_selection()
    resolved, rows = await call(Resolve(selection)), list[Comparison]()

    def report(row: Comparison) -> None:
        rows.append(row)
        if not options.current().json:
            echo(f"{row.check}: {row.text}" + (f"\n  {row.fix}" if row.fix else ""), label=row.status)

    for row in _harness_rows(resolved):
        report(row)
    for trial in trials_for(Path(selection.workspace), os.environ | identity_variables(resolved.policy, os.environ)):
        report(await _compare(trial, selection, _TRIAL_SECONDS))
    if test_command:
        line = test_command[0] if len(test_command) == 1 else shlex.join(test_command)
        row = await _compare(Trial("the test command", line, _TEST_FIX), selection, _TEST_SECONDS)
        if row.fix == _TEST_FIX and (names := await _names_with_stand_ins(resolved.policy)):  # no denial explains it
            row = row._replace(fix=f"{_TEST_FIX} {_STAND_IN_FIX.format(first_few(names, _NAMED))}")
        report(row)
    if options.current().json:
        show_json([row._asdict() for row in rows])
    return FAILED if any(row.status == "problem" for row in rows) else 0


def _harness_rows(resolved: ResolvedPolicy) -> Iterator[Comparison]:
    policy, adapter = resolved.policy, adapter_for(resolved.harness)
    if names := left_out(CompiledPolicy(policy), resolved.harness):
        yield Comparison(
            "warning", adapter.title, f"it won't load {first_few(names, _NAMED)}.", f"{remedy_for(policy.trust)}."
        )
    else:
        yield Comparison("ok", adapter.title, "Barry leaves none of its files or servers out.")
    endpoint = resolved.adapters.get(resolved.harness, HarnessSettings()).endpoint
    if login := adapter.outside_login(policy, os.environ, endpoint):
        with run_login_relay(login) as relay:
            answer = httpx.get(relay + CHECK, trust_env=False, timeout=None)
        if answer.is_success:
            yield Comparison(
                "ok", "the model's login", f"Barry gets its credential ({login.kind}) outside the sandbox."
            )
        else:
            yield Comparison("problem", "the model's login", "it gives no credential.", answer.json()["message"])


async def _names_with_stand_ins(policy: Policy) -> list[str]:
    declared = [it.name for it in await call(ListSecrets(policy.identity)) if it.name not in policy.bag_secrets]
    rights = Rights(policy, SandboxNeeds(), Disk(sys.maxsize))
    denied = sorted(path for path in candidates(policy).paths if rights.to(path) == Right.NONE)
    return SessionSecrets(policy, os.environ, Path(policy.workspace)).names_with_stand_ins(declared, denied)


async def _compare(trial: Trial, selection: Selection, seconds: float) -> Comparison:
    """The session goes first, so that what a rule forbids never runs bare."""
    flags = [f"--name={selection.identity}", *(f"--bound={name}" for name in selection.bounds)]
    flags += [*(f"--traits={name}" for name in selection.traits), *["--no-traits"] * (not selection.default_traits)]
    shell = ["sh", "-c", trial.command]
    inside = await _run([*PYTHON, "-m", "barry", "exec", *flags, "--", *shell], selection.workspace, seconds)
    denial = _DENIAL.search(inside.stderr.decode(errors="replace"))
    is_a_rule = denial and (inside.returncode == EXIT_STATUS["deny"] or "(shell." in denial[1])
    if denial and is_a_rule:
        return Comparison("problem", trial.name, denial[1], denial[2] or trial.fix)
    if not inside.returncode and not trial.compares_output:
        return Comparison("ok", trial.name, "it works in a session.")
    bare = await _run(shell, selection.workspace, seconds)
    if bare.returncode:
        return Comparison("warning", trial.name, f"`{trial.command}` fails without Barry too.", trial.fix_if_bare_fails)
    if not inside.returncode and inside.stdout == bare.stdout:
        return Comparison("ok", trial.name, "it works in a session as it does bare.")
    difference = f"ends with status {inside.returncode}" if inside.returncode else "prints something else"
    text = f"`{trial.command}` {difference} in a session, and works bare." + (f" {denial[1]}" if denial else "")
    return Comparison("problem", trial.name, text, (denial and denial[2]) or trial.fix)


async def _run(command: list[str], folder: str, seconds: float) -> subprocess.CompletedProcess[bytes]:
    with trio.move_on_after(seconds):
        return await trio.run_process(
            command,
            cwd=folder,
            env=os.environ | _WITHOUT_PROMPTS,
            capture_stdout=True,
            capture_stderr=True,
            check=False,
            start_new_session=True,  # so that ssh can't ask on the terminal
        )
    return subprocess.CompletedProcess(command, 124, b"", b"")
