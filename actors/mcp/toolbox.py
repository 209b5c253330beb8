"""One session's tools. Every transport ends in `Toolbox.call`."""

from contextlib import suppress
from typing import Any

import msgspec
import trio

from actors.enforcement import GuardedSession
from actors.mcp import discovery
from actors.mcp.hosts import Hosts, Offering
from actors.mcp.journal import Journal, is_journalled
from actors.mcp.sources import Caller, Source
from actors.mcp.upstream import NoAnswer, Notify, Pending, UpstreamError
from barry.bags import offer
from barry.bags.functions import failure, result_of
from barry.bags.offer import Offered
from barry.policy.calls import plain_call
from barry.policy.findings import quote, refusal
from protocol import jsonrpc
from protocol.mcp import ToolSpec
from protocol.messages import Refusal
from protocol.policy import Call, Tool
from protocol.resolver import Probe
from protocol.vocabulary import REQUESTS

_LISTING_SECONDS = 15  # less than a harness waits for its first list
_LOST_IN_TRANSIT = (-32000, -32001, jsonrpc.INTERNAL_ERROR)
"""What the SDK's HTTP client reports for a dropped connection, a time-out and a gateway's error."""

Result = msgspec.Raw | dict[str, Any]


class Toolbox:
    def __init__(self, session: GuardedSession, hosts: Hosts, journal: Journal) -> None:
        live = session.live
        self._session, self._hosts, self._journal = session, hosts, journal
        caller = Caller(
            live.policy.identity,
            session.secrets,
            live.id,
            live.policy.workspace,
            session.lifeline.environment,
            session.entrance,
        )
        bags = offer.granted_bags(session.compiled, native_tools=live.mode not in ("mcp", "hosted"))
        self.sources = [source for bag in bags for source in Source.all_of(bag, caller)]
        self._offerings: dict[Source, Offering] = {}
        self._named: dict[str, Offered] = {}
        self._source_of: dict[int, Source] = {}
        self._problems: dict[Source, str] = {}
        self._validators: dict[int, tuple[ToolSpec, Any]] = {}

    async def offerings(self) -> dict[Source, Offering]:
        """A source that can't start, or is slow to, is left out, and the rest still work."""
        found: dict[Source, Offering] = {}

        async def ask(source: Source) -> None:
            try:
                found[source] = await self._hosts.offering(source)
                self._problems.pop(source, None)
            except UpstreamError as error:
                if self._problems.get(source) != str(error):
                    self._problems[source] = str(error)
                    await self._session.lifeline.tell(f"warning: {error}")

        with trio.move_on_after(_LISTING_SECONDS):
            async with trio.open_nursery() as nursery:
                for source in self.sources:
                    nursery.start_soon(ask, source)
        return {source: found[source] for source in self.sources if source in found}

    async def listed(self) -> dict[str, Offered]:
        """The tool filter."""
        self._offerings = offerings = await self.offerings()
        self._source_of = {id(spec): source for source, offering in offerings.items() for spec in offering.tools}
        self._named = offer.by_public_name(Offered.of(it.bag, spec) for it in offerings for spec in offerings[it].tools)
        return offer.listed(self._session.compiled, self._named)

    async def call(self, name: str, arguments: dict[str, Any], notify: Notify) -> Result:
        """A tool's result. A denial is a failed result too, since that is what a model gets to read."""
        session = self._session
        if name in (discovery.SEARCH.name, discovery.CALL.name):
            return await self._discover(name, arguments, notify)
        if not (found := await self._find(name)):
            problems = "".join(f" Note that {problem}." for problem in self._problems.values())
            unknown = refusal(f"no trait grants a tool named {quote(name)}.{problems}")
            return failure(session.record(name, None, unknown).reason)
        offered, source = found
        label = offered.spec.name
        call, judged = offer.prepare(offered, arguments, session.live.policy)
        decision = await session.judge(call)
        if decision.verdict != "deny" and (mistake := self._mistake(offered.spec, arguments)):
            return failure(session.record(label, call, refusal(mistake), replayable=False).reason)
        decision = await session.settle(label, call, decision, judged)
        if decision.verdict == "ask":
            decision = await session.await_approval(
                label,
                call,
                judged,
                decision,
                lambda text: notify("notifications/progress", {"progress": 0, "message": text}),
            )
        if decision.verdict != "allow":
            return failure(decision.reason)
        result = await self._run(source, offered, judged, notify)
        await session.hooks.after_tool(offered.tool, judged, result)
        return result

    async def _discover(self, name: str, arguments: dict[str, Any], notify: Notify) -> Result:
        """`call_tool` is judged as the call that it makes."""
        if mistake := self._mistake(discovery.CALL if name == discovery.CALL.name else discovery.SEARCH, arguments):
            return failure(self._session.record(name, None, refusal(mistake)).reason)
        if name == discovery.CALL.name:
            return await self.call(arguments["name"], arguments.get("arguments", {}), notify)
        call = Call(tool=Tool(name, access="read"))
        if (decision := self._session.record(name, call, await self._session.judge(call))).verdict != "allow":
            return failure(decision.reason)
        return result_of(await trio.to_thread.run_sync(discovery.search, await self.listed(), arguments))

    async def _find(self, name: str) -> tuple[Offered, Source] | None:
        """Looks again if the tools have changed, so that new code never runs under an old description."""
        if offered := self._named.get(name):
            source = self._source_of[id(offered.spec)]
            known = self._offerings[source]
            with suppress(UpstreamError):
                if await self._hosts.offering(source) is known:
                    return offered, source
        await self.listed()
        offered = self._named.get(name)
        return (offered, self._source_of[id(offered.spec)]) if offered else None

    def _mistake(self, spec: ToolSpec, arguments: dict[str, Any]) -> str | None:
        import jsonschema  # a tenth of the daemon's start-up, if it were at the top
        import referencing

        try:
            if id(spec) not in self._validators:
                dialect = jsonschema.validators.validator_for(spec.input_schema, jsonschema.Draft202012Validator)
                # An empty registry, or the validator would fetch any `$ref` that it meets.
                self._validators[id(spec)] = spec, dialect(spec.input_schema, registry=referencing.Registry())
            for error in self._validators[id(spec)][1].iter_errors(arguments):
                return f"the arguments don't fit the tool's schema, at {error.json_path}: {error.message[:300]}."
        except Exception:  # a server's schema that Python can't apply; the guards have judged the call without it
            return None
        return None

    async def _run(self, source: Source, offered: Offered, arguments: dict[str, Any], notify: Notify) -> Result:
        mask, policy, spec = self._session.mask, self._session.live.policy, offered.spec

        async def serve(method: str, params: dict[str, Any]) -> Any:
            if method == "barry/check":
                return await self._check(spec, msgspec.convert(params["probes"], list[Probe]))
            return await self._session.ask_barry(msgspec.convert(params["message"], REQUESTS))

        pending = Pending(self._session.live.id, lambda method, params: notify(method, mask.value(params)), serve)

        async def call() -> msgspec.Raw:
            return mask.json(await run_tool(self._hosts, source, spec.name, arguments, pending))

        try:
            if is_journalled(policy, offered):
                return await self._journal.once(policy, f"{source.label}:{spec.name}", mask.value(arguments), call)
            return await call()
        except Refusal as error:
            return failure(mask.text(f"The call failed: {str(error).rstrip('.')}."))

    async def _check(self, spec: ToolSpec, probes: list[Probe]) -> list[tuple[bool, str]]:
        """Without a tool: the call that is running has been judged as one already."""
        calls = [msgspec.structs.replace(plain_call(probe), tool=None) for probe in probes]
        decisions = await self._session.judge_many(calls)
        for call, decision in zip(calls, decisions, strict=True):
            if decision.verdict != "allow":
                self._session.record(spec.name, call, decision)
        return [(decision.verdict == "allow", decision.reason) for decision in decisions]


async def run_tool(hosts: Hosts, source: Source, name: str, arguments: dict[str, Any], pending: Pending) -> msgspec.Raw:
    """Raises `UpstreamError`."""
    source.check_secrets()
    upstream, caller = await hosts.running(source), source.caller
    about = {
        "barry/identity": str(caller.identity),
        "barry/session": caller.session,
        "barry/workspace": caller.workspace,
    }
    params = {"name": name, "arguments": arguments, **({} if source.server else {"_meta": about})}
    with trio.move_on_after(source.bag.timeout):
        try:
            return await upstream.request("tools/call", params, pending)
        except UpstreamError as error:
            if source.server and source.server.url and error.code in _LOST_IN_TRANSIT:
                raise NoAnswer(str(error), error.code, error.data) from None
            raise
    if not upstream.busy:
        upstream.stop("hung")  # it may be stuck for good, and no other call is lost
    raise NoAnswer(f"`{name}` gave no answer within {source.bag.timeout} s, its bag's `timeout`")
