"""`mcp`: a session served to any MCP client. The process that runs it is the session's keeper."""

import os
import signal

import asyncclick as click
import trio

from barry.cli.shared import options
from barry.cli.shared.context import call, chosen_identity, daemon, selection_for
from barry.cli.shared.output import FAILED, aligned, notice, show_json, warn
from barry.home import SESSION_TOKEN, Home
from barry.keeper.processes import run_attached
from barry.keeper.session import Keeper
from barry.launch.request import SessionSpec
from barry.protocol.daemon import GetStatus
from barry.protocol.messages import Refusal
from barry.protocol.sessions import Launch, Outcome, ResolveSession
from barry.sandbox.choice import choose, probe
from barry.sandbox.start import request_for


@click.command()
@click.option("--http", is_flag=True, help="Print a URL and a token instead, and serve there until interrupted.")
@options.sandbox
@options.publish
@options.selection
async def mcp(http: bool, sandbox: str, published: tuple[int, ...]) -> int:
    """Serve a session's tools to any MCP client. It uses standard input and output.

    \b
      barry mcp --name work --bound no-secrets
    """
    chosen = await chosen_identity()
    selection = selection_for(chosen.name)
    granted = await call(ResolveSession(selection))
    choice = choose(granted.resolved.policy, sandbox, probe)
    sandbox_request = request_for(choice, published=published)
    spec = SessionSpec(selection=selection, granted=granted, launch=Launch(harness="mcp", mode="mcp"), why=chosen.why)
    keeper = Keeper(Home.from_environment(), spec, notice)
    async with keeper.open_session(await daemon(), os.environ, sandbox_request):
        warn(keeper.resolved.warnings)
        scope = "the policy covers only Barry's tools, not the client's own"
        notice(aligned(keeper.summary("any MCP client", choice, [scope])))
        if http:
            return await _serve_over_http(keeper)
        status, _ = await run_attached(keeper.mcp_command, keeper.environment, selection.workspace, terminal=False)
        # A client ends its server by closing its input, or with a signal.
        keeper.outcome = Outcome.of_exit(0 if status > 128 else status)
    return 0 if keeper.outcome.status == "succeeded" else FAILED


async def _serve_over_http(keeper: Keeper) -> int:
    if not (base := (await call(GetStatus())).http):
        raise Refusal("`http.api` is not running. `barry service start http.api` starts it.")
    with trio.open_signal_receiver(signal.SIGINT, signal.SIGTERM, signal.SIGHUP) as signals:
        show_json({"url": f"{base}/mcp", "headers": {"Authorization": f"Bearer {keeper.environment[SESSION_TOKEN]}"}})
        is_hung_up = await anext(signals) == signal.SIGHUP
    keeper.outcome = Outcome.of_exit(0, "its terminal was closed" if is_hung_up else None)
    return 0
