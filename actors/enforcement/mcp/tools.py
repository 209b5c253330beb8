"""One session's tools: the list that its policy lets it see, and `SessionTools.call`, which every call goes through."""

from collections.abc import Callable
from contextlib import suppress
from functools import partial
from typing import Any

import msgspec
import trio

from barry.actors.enforcement.mcp import discovery
from barry.actors.enforcement.mcp.journal import RetryJournal, is_journalled
from barry.actors.enforcement.mcp.processes import SourceListing, ToolProcesses
from barry.actors.enforcement.mcp.questions import Requester, Result, pending_for
from barry.actors.enforcement.mcp.sources import Caller, Source
from barry.actors.enforcement.mcp.upstream import NoAnswer, PendingRequest, UpstreamError
from barry.actors.enforcement.session import GuardedSession
from barry.bags import offer
from barry.bags.functions import failure, result_of
from barry.bags.offer import OfferedTool
from barry.bags.parameter_headers import mismatch
from barry.policy.calls import call_from_probe
from barry.policy.findings import ALLOWED, quote, refusal
from barry.protocol import jsonrpc
from barry.protocol.mcp import ToolSpec
from barry.protocol.messages import Refusal, Sender
from barry.protocol.policy import SANDBOXED_BAGS, Call, Tool
from barry.protocol.resolver import Probe
from barry.protocol.vocabulary import REQUESTS
from barry.sandbox.control import enter_command

_LISTING_SECONDS = 15  # less than a harness waits for its first list
_LOST_IN_TRANSIT = (-32000, -32001, jsonrpc.INTERNAL_ERROR)
"""What the SDK's HTTP client reports for a dropped connection, a time-out and a gateway's error."""


class SessionTools:
    def __init__(
        self,
        session: GuardedSession,
        processes: ToolProcesses,
        journal: RetryJournal,
        client_capabilities: Callable[[], bytes],
    ) -> None:
        live = session.live
        self._session, self._processes, self._journal = session, processes, journal
        has_init = live.policy.is_confined or live.policy.watched
        caller = Caller(
            live.policy.identity,
            session.secrets,
            live.id,
            live.policy.workspace,
            session.keeper.environment,
            enter_command(session.home, live.id) if has_init else (),
            client_capabilities,
        )
        bags = offer.granted_bags(session.compiled, native_tools=live.mode not in ("mcp", "hosted"))
        self.sources = [source for bag in bags for source in Source.all_of(bag, caller)]
        self._listings: dict[Source, SourceListing] = {}
        self._named: dict[str, OfferedTool] = {}
        self._source_of: dict[int, Source] = {}
        self._problems: dict[Source, str] = {}
        self._checks: dict[int, tuple[ToolSpec, Callable[[dict[str, Any]], str | None]]] = {}
        self._left_out: list[str] = []

    async def listings(self) -> dict[Source, SourceListing]:
        """A source that can't start, or is slow to, is left out, and the rest still work."""
        found: dict[Source, SourceListing] = {}

        async def ask(source: Source) -> None:
            try:
                found[source] = await self._processes.listing(source)
                self._problems.pop(source, None)
                for cause in (cause for cause in found[source].left_out if cause not in self._left_out):
                    self._left_out.append(cause)
                    await self._session.keeper.show_notice(f"warning: {cause}.")
            except UpstreamError as error:
                if self._problems.get(source) != str(error):
                    self._problems[source] = str(error)
                    await self._session.keeper.show_notice(f"warning: {error}")

        with trio.move_on_after(_LISTING_SECONDS):
            async with trio.open_nursery() as nursery:
                for source in self.sources:
                    nursery.start_soon(ask, source)
        return {source: found[source] for source in self.sources if source in found}

    async def listed(self) -> dict[str, OfferedTool]:
        """The tool filter: only the tools that a trait grants and no bound denies."""
        self._listings = listings = await self.listings()
        self._source_of = {id(spec): source for source, listing in listings.items() for spec in listing.tools}
        self._named = offer.by_public_name(
            OfferedTool.of(it.bag, spec) for it in listings for spec in listings[it].tools
        )
        return offer.listed(self._session.compiled, self._named)

    def last_listed_as(self, name: str) -> Tool | None:
        return self._named[name].tool if name in self._named else None

    async def call(self, name: str, arguments: dict[str, Any], requester: Requester) -> Result:
        """A tool's result. A denial is a failed result too, since that is what a model gets to read."""
        session = self._session
        if name in (discovery.SEARCH.name, discovery.CALL.name):
            return await self._discover(name, arguments, requester)
        if not (found := await self._find(name)):
            problems = "".join(f" Note that {problem}." for problem in (*self._problems.values(), *self._left_out))
            unknown = refusal(f"no trait grants a tool named {quote(name)}.{problems}")
            return failure(session.record(None, name, unknown).reason)
        offered, source = found
        if requester.headers is not None and (
            header := mismatch(offered.spec.input_schema, arguments, requester.headers)
        ):
            raise UpstreamError(f"the {header} header doesn't match the body", jsonrpc.HEADER_MISMATCH)
        call, arguments_to_run = offer.prepare(offered, arguments, session.live.policy)
        decision = await session.authorize(
            call,
            offered.spec.name,
            arguments_to_run,
            checks=[
                partial(self._schema_mismatch, offered.spec, arguments),
                partial(session.bag_hooks.before_tool, offered.tool, arguments_to_run),
            ],
            on_wait=lambda text: requester.notify("notifications/progress", {"progress": 0, "message": text}),
        )
        if decision.verdict != "allow":
            return failure(decision.reason)
        result = await self._run(source, offered, arguments_to_run, requester)
        await session.bag_hooks.after_tool(offered.tool, arguments_to_run, result)
        if offered.bag.name in SANDBOXED_BAGS and (note := await session.explain_failure(call, result)) != ALLOWED:
            explained = msgspec.json.decode(result, type=dict[str, Any]) if isinstance(result, msgspec.Raw) else result
            return explained | {"content": [*explained.get("content", ()), {"type": "text", "text": note.reason}]}
        return result

    async def _discover(self, name: str, arguments: dict[str, Any], requester: Requester) -> Result:
        """`call_tool` is judged as the call that it makes."""
        spec = discovery.CALL if name == discovery.CALL.name else discovery.SEARCH
        if problem := await self._schema_mismatch(spec, arguments):
            return failure(self._session.record(None, name, refusal(problem)).reason)
        if name == discovery.CALL.name:
            return await self.call(arguments["name"], arguments.get("arguments", {}), requester._replace(headers=None))
        decision = await self._session.authorize(Call(tool=Tool(name, access="read")), name, arguments)
        if decision.verdict != "allow":
            return failure(decision.reason)
        return result_of(await trio.to_thread.run_sync(discovery.search, await self.listed(), arguments))

    async def _find(self, name: str) -> tuple[OfferedTool, Source] | None:
        """Looks again if the tools have changed, so that new code never runs under an old description."""
        if offered := self._named.get(name):
            source = self._source_of[id(offered.spec)]
            known = self._listings[source]
            with suppress(UpstreamError):
                if await self._processes.listing(source) is known:
                    return offered, source
        await self.listed()
        offered = self._named.get(name)
        return (offered, self._source_of[id(offered.spec)]) if offered else None

    async def _schema_mismatch(self, spec: ToolSpec, arguments: dict[str, Any]) -> str | None:
        if id(spec) not in self._checks:
            from barry.bags import tool_schemas  # a tenth of the daemon's start-up, if it were at the top

            self._checks[id(spec)] = spec, tool_schemas.check_for(spec.input_schema)
        return self._checks[id(spec)][1](arguments)

    async def _run(
        self, source: Source, offered: OfferedTool, arguments: dict[str, Any], requester: Requester
    ) -> Result:
        mask, policy, spec = self._session.mask, self._session.live.policy, offered.spec

        async def serve(method: str, params: dict[str, Any]) -> Any:
            if method == "barry/check":
                return await self._check(spec, msgspec.convert(params["probes"], list[Probe]))
            sender = Sender("session", self._session.live.id, by_a_tool=True)
            reply = await self._session.router.call(msgspec.convert(params["message"], REQUESTS), sender=sender)
            return msgspec.to_builtins(reply, enc_hook=str)

        pending = pending_for(self._session, spec.namespace, requester)
        pending.serve = serve

        async def call() -> msgspec.Raw:
            return mask.json(await run_tool(self._processes, source, spec.name, arguments, pending))

        try:
            if is_journalled(policy, offered):
                return await self._journal.once(policy, f"{source.label}:{spec.name}", mask.value(arguments), call)
            return await call()
        except Refusal as error:
            return failure(mask.text(f"The call failed: {str(error).rstrip('.')}."))

    async def _check(self, spec: ToolSpec, probes: list[Probe]) -> list[tuple[bool, str]]:
        """Answers a running tool's `context.check`. The tool itself is authorized, so only the effects are judged."""
        calls = [msgspec.structs.replace(call_from_probe(probe), tool=None) for probe in probes]
        decisions = await self._session.judge_many(calls)
        for call, decision in zip(calls, decisions, strict=True):
            if decision.verdict != "allow":
                self._session.record(call, spec.name, decision, by_policy=True)
        return [(decision.verdict == "allow", decision.reason) for decision in decisions]


async def run_tool(
    processes: ToolProcesses, source: Source, name: str, arguments: dict[str, Any], pending: PendingRequest
) -> msgspec.Raw:
    """Raises `UpstreamError`."""
    source.check_secrets()
    upstream, caller = await processes.running(source), source.caller
    meta = {
        "barry/identity": str(caller.identity),
        "barry/session": caller.session,
        "barry/workspace": caller.workspace,
    }
    params = {"name": name, "arguments": arguments, **({} if source.server else {"_meta": meta})}
    with trio.move_on_after(source.bag.timeout):
        try:
            return await upstream.request("tools/call", params, pending)
        except UpstreamError as error:
            if source.server and source.server.url and error.code in _LOST_IN_TRANSIT:
                raise NoAnswer(str(error), error.code, error.data) from None
            raise
    if not upstream.busy:
        upstream.stop("hung")  # the process may be stuck for good, and no other call is using it
    raise NoAnswer(f"`{name}` gave no answer within {source.bag.timeout} s, its bag's `timeout`")
