"""`session` and `mcp`. The process that runs either one is the session's keeper."""

import os
import signal
import sys
from typing import Any

import asyncclick as click
import trio

from barry.cli import options
from barry.cli.context import call, chosen_identity, daemon, selection_for
from barry.cli.output import FAILED, aligned, notice, say, show_json, show_table, warn
from barry.harnesses.adapter import LaunchPlan, LaunchRequest
from barry.home import SESSION_TOKEN, Home
from barry.policy.decide import Compiled
from barry.sandbox.choice import Choice, choose, probe
from barry.sandbox.opening import Confinement
from barry.sessions.coverage import describe_sandbox
from barry.sessions.keeper import Keeper
from barry.sessions.preparation import Settled, Wishes, settle
from barry.sessions.running import run_attached, run_turn
from protocol.daemon import GetStatus
from protocol.identities import Chosen
from protocol.messages import Refusal
from protocol.resolver import Resolve
from protocol.sessions import ListSessions, Outcome

_HARNESS_ARGUMENTS = "barry.harness_arguments"


@click.group()
def session() -> None:
    """Run an agent under a policy.

    \b
      barry session start --bound readonly
    """


class _TakesHarnessArguments(click.Command):
    """Only what follows `--` is the harness's, so a mistyped word is an error and not a prompt."""

    async def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        end = args.index("--") if "--" in args else len(args)
        ctx.meta[_HARNESS_ARGUMENTS] = tuple(args[end + 1 :])
        return await super().parse_args(ctx, args[:end])


@session.command(cls=_TakesHarnessArguments, options_metavar="[OPTIONS] [-- HARNESS ARGUMENTS]")
@click.option("--harness", help="The agent to run, if not the identity's.")
@click.option("-m", "--model", help="The model, if not the identity's.")
@click.option("--endpoint", metavar="URL", help="A model server, without /v1. Its key goes in BARRY_ENDPOINT_KEY.")
@click.option("--mode", type=click.Choice(["instrumented", "hosted", "guest"]))
@options.sandbox
@options.publish
@click.option("--edit-bag", metavar="NAME", help="Let the session change this installed bag.")
@click.option("--title", help="A name for `barry session list`.")
@click.option("--prompt", help="The first thing to ask.")
@click.option("--ui", metavar="RENDERER", help="`none` is --no-ui; any other shows the harness's own interface.")
@click.option("--no-ui", is_flag=True, help="Run the prompt, print the final answer, and exit.")
@options.selection
@options.as_json
async def start(edit_bag: str | None, title: str | None, no_ui: bool, ui: str | None, **wished: Any) -> int:
    """Start a harness in this folder, with Barry's tools and under its gate.

    \b
      barry session start --bound no-secrets
      barry session start --bound readonly --prompt 'Review the last commit' --no-ui
    """
    if no_ui and ui:
        raise click.UsageError("give --ui or --no-ui, not both.")
    arguments = click.get_current_context().meta[_HARNESS_ARGUMENTS]
    wishes = Wishes(**wished, ui="none" if no_ui else ui, arguments=arguments)
    chosen = await chosen_identity()
    selection = selection_for(chosen.name, edit_bag=edit_bag)
    settled = settle(wishes, await call(Resolve(selection)), has_terminal=os.isatty(0) and os.isatty(1))
    keeper = Keeper(Home.from_environment(), notice)
    about: dict[str, Any] = {
        "harness": settled.harness,
        "mode": settled.mode,
        "title": title,
        "endpoint": settled.endpoint,
        "confinement": settled.confinement,
    }
    async with keeper.keeping(await daemon(), selection, os.environ, interactive=settled.interactive, **about):
        plan = _prepare(keeper, settled, wishes)
        _summarise(keeper, chosen, f"{settled.harness}, {settled.mode}", settled.sandbox, plan.notices)
        if settled.interactive:
            status = await run_attached(plan.command, plan.environment, selection.workspace, terminal=True)
            keeper.outcome = Outcome.of_exit(status)
            return FAILED if status else 0
        turn = await run_turn(plan, selection.workspace, settled.adapter.event_reader())
        turn = turn._replace(text=keeper.mask.text(turn.text))
        keeper.outcome = Outcome("succeeded") if turn.succeeded else Outcome("failed", turn.text)
    if options.given().json:
        show_json({"id": keeper.id, "harness": settled.harness, "status": keeper.outcome.status, "result": turn.text})
    elif not turn.succeeded:
        notice(f"barry: the turn failed: {turn.text}")
    elif sys.stdout.isatty():
        say(turn.text)
    else:
        print(turn.text)
    return 0 if turn.succeeded else FAILED


def _prepare(keeper: Keeper, settled: Settled, wishes: Wishes) -> LaunchPlan:
    plan = settled.adapter.plan(
        LaunchRequest(
            session=keeper.id,
            compiled=Compiled(keeper.resolved.policy),
            program=settled.program,
            folder=keeper.folder,
            gate_command=keeper.gate_command,
            mcp_command=keeper.mcp_command,
            environment=keeper.environment,
            interactive=settled.interactive,
            prompt=wishes.prompt,
            model=settled.model,
            endpoint=keeper.endpoint,
            arguments=wishes.arguments,
        )
    )
    for path, content in plan.files.items():
        path.parent.mkdir(parents=True, exist_ok=True)
        if isinstance(content, str):
            path.write_text(content, encoding="utf-8")
        else:
            path.symlink_to(content)
    return plan._replace(command=keeper.confined(plan.command))


def _summarise(keeper: Keeper, chosen: Chosen, harness: str, sandbox: Choice, notices: list[str]) -> None:
    policy = keeper.resolved.policy
    warn(keeper.resolved.warnings)
    if any("deniedAccess" in bound.rules for bound in policy.bounds):
        notices = ["the whole session is read-only", *notices]
    summary = {
        "session": keeper.id,
        "identity": f"{chosen.name} ({chosen.why})",
        "harness": harness,
        "traits": policy.traits or "none",
        "bounds": [bound.name for bound in policy.bounds],
        **describe_sandbox(policy, sandbox, keeper.sandbox),
        "note": "; ".join(notices),
    }
    notice(aligned(summary))


@session.command("list")
@click.option("--limit", type=click.IntRange(1, 100_000), default=1000, help="At most this many.")
@options.identity
@options.as_json
async def list_sessions(limit: int) -> None:
    """List sessions, the newest first. With --name, only that identity's.

    \b
      barry session list --limit 10
    """
    every = await call(ListSessions(options.given().name, limit))
    if options.given().json:
        show_json(every)
    else:
        rows = [(it.id, it.started, it.identity, it.harness, it.status, it.title or it.workspace) for it in every]
        show_table(("id", "started", "identity", "harness", "status", "about"), rows, if_empty="No sessions yet.")


@click.command()
@click.option("--http", is_flag=True, help="Print a URL and a token instead, and serve there until interrupted.")
@options.sandbox
@options.publish
@options.selection
async def mcp(http: bool, sandbox: str, published: tuple[int, ...]) -> int:
    """Serve a session's tools on standard input and output, for any MCP client.

    \b
      barry mcp --name work --bound no-secrets
    """
    chosen = await chosen_identity()
    selection = selection_for(chosen.name)
    choice = choose((await call(Resolve(selection))).policy, sandbox, probe)
    confinement = Confinement(published=published) if choice.sandboxed else None
    keeper = Keeper(Home.from_environment(), notice)
    async with keeper.keeping(
        await daemon(), selection, os.environ, harness="mcp", mode="mcp", confinement=confinement
    ):
        scope = "the policy covers only Barry's tools, not the client's own"
        _summarise(keeper, chosen, "any MCP client", choice, [scope])
        if http:
            return await _serve_over_http(keeper)
        status = await run_attached(keeper.mcp_command, keeper.environment, selection.workspace, terminal=False)
        # A client ends its server by closing its input, or with a signal.
        keeper.outcome = Outcome.of_exit(0 if status > 128 else status)
    return 0 if keeper.outcome.status == "succeeded" else FAILED


async def _serve_over_http(keeper: Keeper) -> int:
    if not (base := (await call(GetStatus())).http):
        raise Refusal("`http.api` is not running. `barry service start http.api` starts it.")
    with trio.open_signal_receiver(signal.SIGINT, signal.SIGTERM, signal.SIGHUP) as signals:
        show_json({"url": f"{base}/mcp", "headers": {"Authorization": f"Bearer {keeper.environment[SESSION_TOKEN]}"}})
        await anext(signals)
    keeper.outcome = Outcome("succeeded")
    return 0
