"""`barry policy`: shows what a selection grants and restricts, and judges calls without running them."""

import codecs
import os
import textwrap
import time
from collections.abc import Iterator
from pathlib import Path
from typing import Any, get_args

import asyncclick as click
import msgspec
from msgspec.structs import asdict, replace

from barry.cli.bound import bound_json, rules_in_words
from barry.cli.policy_suggest import suggest
from barry.cli.shared import options
from barry.cli.shared.context import call, chosen_identity, current_selection, selection_for
from barry.cli.shared.output import (
    EXIT_STATUS,
    FAILED,
    aligned,
    echo,
    notice,
    show_json,
    show_list,
    show_table,
    warn,
)
from barry.policy.findings import as_a_warning
from barry.protocol.framing import LineReader, ProtocolError
from barry.protocol.messages import Refusal
from barry.protocol.policy import Decision, Policy
from barry.protocol.resolver import (
    ChangedVerdict,
    CheckCalls,
    CheckRepositoryPolicy,
    HarnessSettings,
    Mode,
    Probe,
    Replay,
    Resolve,
    Selection,
)
from barry.system.repositories import repository_root
from barry.wording import counted

_decode_probe = msgspec.json.Decoder(Probe).decode


@click.group(commands=[suggest])
def policy() -> None:
    """Show a policy, or check its verdict on a call.

    \b
      barry policy check --bound safe-git --shell 'git push -f'
    """


@policy.command()
@click.option("--shell", metavar="COMMAND", help="A shell command.")
@click.option("--read", metavar="PATH", help="A file to read.", type=options.PATH)
@click.option("--write", metavar="PATH", help="A file to write.", type=options.PATH)
@click.option("--url", metavar="URL", help="A page to fetch.")
@click.option("--tool", metavar="NAME", help="A tool: Barry's, or a harness's own.")
@click.option("--args", "arguments", metavar="JSON", help="The tool's arguments.")
@click.option("--batch", is_flag=True, help='Read lines such as {"shell": "ls"}, and answer each in JSON.')
@click.option("--sandboxed", is_flag=True, help="Answer as for a session with a sandbox and a program watcher.")
@options.selection
@options.as_json
async def check(arguments: str | None, batch: bool, sandboxed: bool, **subjects: str | None) -> int:
    """Judge a call, without running or recording it.

    Exits with 0 if it is allowed, 3 if it is denied, and 4 if Barry would ask.

    \b
      barry policy check --bound no-secrets --shell 'cat .env'
    """
    if batch + sum(subject is not None for subject in subjects.values()) != 1:
        raise click.UsageError("give exactly one of --shell, --read, --write, --url, --tool and --batch.")
    if arguments is not None and subjects["tool"] is None:
        raise click.UsageError("--args goes with --tool.")
    try:
        tool_arguments = msgspec.json.decode(arguments or "{}", type=dict[str, Any])
    except (ValueError, RecursionError) as error:
        raise click.UsageError(f"--args takes a JSON object: {error}.") from None
    selection = await current_selection()
    warn((await call(Resolve(selection))).warnings)
    if batch:
        await _check_batch(selection, sandboxed)
        return 0
    probe = msgspec.convert(subjects | {"args": tool_arguments}, Probe)
    [decision] = await call(CheckCalls(selection, [probe], sandboxed))
    if options.current().json:
        show_json(_decision_json(decision))
    else:
        echo(decision.reason, label=decision.verdict)
        warn(map(as_a_warning, decision.warnings))
    return EXIT_STATUS[decision.verdict]


def _decision_json(decision: Decision) -> dict[str, Any]:
    warnings = {"warnings": [*map(as_a_warning, decision.warnings)]} if decision.warnings else {}
    return {"verdict": decision.verdict, "reason": decision.reason, "bounds": decision.bounds} | warnings


async def _check_batch(selection: Selection, sandboxed: bool) -> None:
    """Prints one decision for each line. An unreadable line is denied, so that the output stays in step."""
    for lines in _stdin_batches():
        questions = [_read_probe(line) for line in lines if line.strip()]
        probes = [question for question in questions if isinstance(question, Probe)]
        decisions = iter(await call(CheckCalls(selection, probes, sandboxed)) if probes else ())
        for question in questions:
            show_json(_decision_json(next(decisions) if isinstance(question, Probe) else question), one_line=True)


def _stdin_batches() -> Iterator[list[bytes]]:
    """Yields the lines that have arrived so far: a file goes quickly, and a program can wait for each answer."""
    reader = LineReader()
    try:
        while chunk := os.read(0, 1 << 16):
            reader.feed(chunk)
            yield list(iter(reader.take, None))
        reader.feed(b"\n")
        yield list(iter(reader.take, None))
    except ProtocolError as error:
        raise Refusal(f"the batch holds {error}.") from None


def _read_probe(line: bytes) -> Probe | Decision:
    try:
        return _decode_probe(line.removeprefix(codecs.BOM_UTF8))
    except (ValueError, RecursionError) as error:
        return Decision("deny", f"Denied by Barry: this line can't be read: {error}.")


@policy.command()
@click.option("--session", metavar="ID", help="Only this session's calls.")
@click.option("--days", type=click.FloatRange(0, min_open=True), help="Only the calls of this many past days.")
@options.selection
@options.as_json
async def replay(session: str | None, days: float | None) -> None:
    """List the recorded calls that would get another verdict under this selection.

    Each is judged in its own workspace, against the files as they are now.

    \b
      barry policy replay --bound workspace-only --days 7
    """
    selection, since = await current_selection(), time.time() - days * 86400 if days else 0
    changes: list[ChangedVerdict] = []
    calls = 0
    cursor: int | None = 0
    while cursor is not None:
        page = await call(Replay(selection, session, since, cursor))
        changes += page.changes
        calls, cursor = calls + page.calls, page.cursor
    rows = [(it.time, it.session[:8], it.tool, it.subject, it.was, it.verdict, it.bounds) for it in changes]
    show_list(changes, ("time", "session", "tool", "call", "was", "would be", "bounds"), rows)
    notice(f"{len(changes)} of {counted(calls, 'recorded call')} would change.")


@policy.command()
@click.option(
    "--harness", help="Answer for this harness, and not the identity's.", shell_complete=options.names("harnesses")
)
@click.option("--mode", type=click.Choice(get_args(Mode)), help="Answer for this mode.")
@options.sandbox
@options.selection
@options.as_json
async def show(harness: str | None, mode: str | None, sandbox: str) -> None:
    """Show the grants and bounds of a selection, and what enforces each.

    \b
      barry policy show --traits review-policy:reviewer
    """
    # Imported here so that `policy check` doesn't wait for the guards to load.
    from barry.harnesses.registry import adapter_for
    from barry.launch.coverage import (
        coverage_of,
        describe_allowed,
        describe_sandbox,
        describe_warning_bounds,
        describe_watcher,
        unenforced,
    )
    from barry.launch.left_out import describe_given_trust
    from barry.manifests.harnesses import harness_id
    from barry.sandbox.choice import SandboxChoice, choose, probe
    from barry.sandbox.watcher.start import choose_watcher

    chosen = await chosen_identity()
    resolved = await call(Resolve(selection_for(chosen.name)))
    warn(resolved.warnings)
    policy, harness = resolved.policy, harness_id(harness) if harness else resolved.harness
    mode = mode or resolved.adapters.get(harness, HarnessSettings()).mode or "instrumented"
    adapter = adapter_for(harness)
    gated, verified = mode != "guest", adapter.tested is not None
    gate_gaps = adapter.gaps if gated else ()
    try:
        choice = choose(policy, sandbox, probe)
    except Refusal as error:
        warn([f"no session would start: {error}"])
        choice = SandboxChoice(False, str(error))
    if rules := unenforced(policy, gated=gated, sandboxed=choice.sandboxed):
        warn([f"a session would need `--allow-unenforced`: nothing holds the harness's own tools to {rules}."])
    watcher = choose_watcher(policy, sandboxed=choice.sandboxed)
    coverage = {
        bound.name: coverage_of(
            bound, gated=gated, sandboxed=choice.sandboxed, watched=watcher.watched, landlocked=choice.landlocked
        )
        for bound in policy.bounds
    }
    tools = await _listed_tools(policy)
    if options.current().json:
        bounds = [
            bound_json(bound)
            | {"source": resolved.bound_sources.get(bound.name)}
            | {"enforcement": {kind: points._asdict() for kind, points in coverage[bound.name].items()}}
            for bound in policy.bounds
        ]
        bounds += [
            bound_json(bound) | {"source": resolved.bound_sources.get(bound.name), "enforcement": {}, "mode": "warn"}
            for bound in policy.warning_bounds
        ]
        fields = {
            "identity": policy.identity,
            "workspace": policy.workspace,
            "harness": harness,
            "mode": mode,
            "traits": policy.traits,
            "grants": [asdict(grant) for grant in policy.grants],
            "verified": verified,
            "gaps": gate_gaps,
            "tools": tools,
            "bounds": bounds,
            "sandboxed": choice.sandboxed,
            "landlocked": choice.landlocked,
            "watched": watcher.watched,
            "trusted": policy.trust.is_given,
        }
        show_json(fields)
        return
    launch = f"{harness}, {mode}" + ("" if verified else " (unverified: the adapter follows its documentation alone)")
    summary = {"identity": f"{chosen.name} ({chosen.why})", "workspace": policy.workspace, "harness": launch}
    summary |= describe_warning_bounds(policy) | describe_given_trust(policy) | describe_allowed(policy)
    summary |= describe_sandbox(policy, choice) | describe_watcher(watcher)
    grants = [f"{grant.namespace} ({grant.access}, by {grant.trait})" for grant in policy.grants]
    echo(aligned(summary | {"traits": policy.traits or "none", "grants": grants or "none", "tools": tools or "none"}))
    for bound in (*policy.bounds, *policy.warning_bounds):
        echo(f"\n{bound.name}{' (mode: warn)' * (bound.mode == 'warn')}: {bound.description}")
        origins = {"in force by": resolved.bound_sources.get(bound.name), "written at": bound.origin}
        echo(textwrap.indent(aligned(origins | rules_in_words(bound)), "  "))
    echo("\nWhat enforces each rule, for Barry's tools, the harness's own, and the programs that they start:")
    rows = [
        (name, kind, *(point or "nothing" for point in points))
        for name, kinds in coverage.items()
        for kind, points in kinds.items()
    ]
    show_table(("bound", "rules", "Barry's tools", "native tools", "child processes"), rows)
    if gate_gaps:
        echo("\n  ".join([f"\nIn {adapter.title}, the gate doesn't see:", *gate_gaps]))
    if choice.sandboxed:
        echo("\nOf Barry's tools, only `bash` and `files` run in the sandbox. Other bags' tools, upstream servers and")
        echo("hooks run outside it, and only their arguments are judged.")


@policy.command("test")
@options.folder
@options.as_json
async def test_repository() -> int:
    """Run the tests in this repository's .barry-policy.yaml. Exits with 1 if one fails.

    \b
      barry policy test
    """
    selection = selection_for("base")
    root = str(repository_root(Path(selection.workspace)) or selection.workspace)
    report = await call(CheckRepositoryPolicy(replace(selection, workspace=root)))
    warn(report.warnings)
    if options.current().json:
        show_json(report)
    for problem in report.problems:
        notice(f"barry: {problem}")
    if not (report.problems or options.current().json):
        echo(f"{report.subject} is sound, and passes {counted(report.tests, 'test')}.", label="ok")
    return FAILED if report.problems else 0


async def _listed_tools(policy: Policy) -> list[str]:
    from barry.cli.shared.tools import describe_tools
    from barry.policy.decide import CompiledPolicy, is_listed

    compiled = CompiledPolicy(policy)
    tools = await describe_tools(policy)
    return [it.qualified_name for it in tools if not it.disabled and is_listed(compiled, it.tool)]
