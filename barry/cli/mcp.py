"""`mcp`: a session served to any MCP client. The process that runs it is the session's keeper."""

import os
import signal
from contextlib import suppress

import asyncclick as click
import trio

from barry.cli.shared import options
from barry.cli.shared.context import call, chosen_identity, daemon, selection_for
from barry.cli.shared.output import aligned, notice, show_json, warn
from barry.clients.mcp_relay import relay_standard_streams
from barry.home import SESSION_TOKEN, Home, socket_address
from barry.ipc import commands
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
    if os.isatty(0):
        commands.need_own_process()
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
        await _serve_standard_streams(keeper)
        keeper.outcome = Outcome("succeeded")
    return 0


async def _serve_standard_streams(keeper: Keeper) -> None:
    """A client ends its server by closing its input, or with a signal."""

    async def relay() -> None:
        with socket_address(keeper.mcp_command[-1]) as address, suppress(BrokenPipeError):
            token = keeper.environment[SESSION_TOKEN].encode()
            await trio.to_thread.run_sync(relay_standard_streams, address, token, abandon_on_cancel=True)
        nursery.cancel_scope.cancel()

    with trio.open_signal_receiver(signal.SIGINT, signal.SIGQUIT, signal.SIGTERM, signal.SIGHUP) as signals:
        async with trio.open_nursery() as nursery:
            nursery.start_soon(relay)
            await anext(signals)
            nursery.cancel_scope.cancel()


async def _serve_over_http(keeper: Keeper) -> int:
    if not (base := (await call(GetStatus())).http):
        raise Refusal("`http.api` is not running. `barry service start http.api` starts it.")
    with trio.open_signal_receiver(signal.SIGINT, signal.SIGTERM, signal.SIGHUP) as signals:
        show_json({"url": f"{base}/mcp", "headers": {"Authorization": f"Bearer {keeper.environment[SESSION_TOKEN]}"}})
        is_hung_up = await anext(signals) == signal.SIGHUP
    keeper.outcome = Outcome.of_exit(0, "its terminal was closed" if is_hung_up else None)
    return 0
