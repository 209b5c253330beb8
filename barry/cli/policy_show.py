"""`policy show`: what a selection grants, what it takes away, and what enforces that."""

import textwrap
from typing import Any, get_args

import asyncclick as click
from msgspec.structs import asdict

from barry.cli import options
from barry.cli.context import call, chosen_identity, selection_for
from barry.cli.definitions import bound_json, rules_in_words
from barry.cli.output import aligned, say, show_json, show_table, warn
from barry.protocol.messages import Refusal
from barry.protocol.policy import Policy
from barry.protocol.resolver import HarnessSettings, Mode, Resolve


@click.command()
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
    from barry.launch.coverage import coverage_of, describe_sandbox, unenforced
    from barry.manifests.harnesses import harness_id
    from barry.sandbox.choice import SandboxChoice, choose, probe

    chosen = await chosen_identity()
    resolved = await call(Resolve(selection_for(chosen.name)))
    warn(resolved.warnings)
    policy, harness = resolved.policy, harness_id(harness) if harness else resolved.harness
    mode = mode or resolved.adapters.get(harness, HarnessSettings()).mode or "instrumented"
    adapter = adapter_for(harness)
    gated, verified = mode != "guest", adapter.tested is not None
    past_the_gate = adapter.gaps if gated else ()
    try:
        choice = choose(policy, sandbox, probe)
    except Refusal as error:
        warn([f"no session would start: {error}"])
        choice = SandboxChoice(False, str(error))
    if gaps := unenforced(policy, gated=gated, sandboxed=choice.sandboxed):
        warn([f"a session would need `--allow-unenforced`: nothing holds the harness's own tools to {gaps}."])
    coverage = {bound.name: coverage_of(bound, gated=gated, sandboxed=choice.sandboxed) for bound in policy.bounds}
    tools = await _tools(policy)
    if options.given().json:
        bounds = [
            bound_json(bound)
            | {"source": resolved.bound_sources.get(bound.name)}
            | {"enforcement": {kind: points._asdict() for kind, points in coverage[bound.name].items()}}
            for bound in policy.bounds
        ]
        about: dict[str, Any] = {"identity": policy.identity, "workspace": policy.workspace, "harness": harness}
        about |= {"mode": mode, "traits": policy.traits, "grants": [asdict(grant) for grant in policy.grants]}
        about |= {"verified": verified, "gaps": past_the_gate}
        show_json(about | {"tools": tools, "bounds": bounds, "sandboxed": choice.sandboxed})
        return
    launch = f"{harness}, {mode}" + ("" if verified else " (unverified: the adapter follows its documentation alone)")
    heading = {"identity": f"{chosen.name} ({chosen.why})", "workspace": policy.workspace, "harness": launch}
    heading |= describe_sandbox(policy, choice)
    grants = [f"{grant.namespace} ({grant.access}, by {grant.trait})" for grant in policy.grants]
    say(aligned(heading | {"traits": policy.traits or "none", "grants": grants or "none", "tools": tools or "none"}))
    for bound in policy.bounds:
        say(f"\n{bound.name}: {bound.description}")
        origins = {"in force by": resolved.bound_sources.get(bound.name), "written at": bound.origin}
        say(textwrap.indent(aligned(origins | rules_in_words(bound)), "  "))
    say("\nWhat enforces each rule, for Barry's tools, the harness's own, and the programs that they start:")
    rows = [
        (name, kind, *(point or "nothing" for point in points))
        for name, kinds in coverage.items()
        for kind, points in kinds.items()
    ]
    show_table(("bound", "rules", "Barry's tools", "native tools", "child processes"), rows)
    if past_the_gate:
        say("\n  ".join([f"\nIn {adapter.title}, the gate doesn't see:", *past_the_gate]))
    if choice.sandboxed:
        say("\nOf Barry's tools, only `bash` and `files` run in the sandbox. Other bags' tools, upstream servers and")
        say("hooks run outside it, and only their arguments are judged.")


async def _tools(policy: Policy) -> list[str]:
    from barry.cli.tools import describe_tools
    from barry.policy.decide import CompiledPolicy, is_listed

    compiled = CompiledPolicy(policy)
    every = await describe_tools(policy)
    return [it.qualified_name for it in every if not it.disabled and is_listed(compiled, it.tool)]
