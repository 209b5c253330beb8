"""One session's tools. Every transport ends in `Toolbox.call`."""

import logging
from collections.abc import Callable
from typing import Any

import jsonschema
import msgspec
import referencing
import trio

from actors.enforcement import GuardedSession
from actors.mcp.hosts import Caller, Hosts
from actors.mcp.upstream import Pending, UpstreamError
from barry.bags import offer
from barry.bags.functions import failure
from barry.bags.offer import Offered
from barry.policy.calls import plain_call
from barry.policy.findings import quote, refusal
from protocol.mcp import ToolSpec
from protocol.policy import Call, Decision, PackedBag
from protocol.resolver import Probe

CALL_SECONDS = 1800
Progress = Callable[[dict[str, Any]], None]


class Toolbox:
    def __init__(self, session: GuardedSession, hosts: Hosts) -> None:
        live = session.live
        self._session, self._hosts = session, hosts
        self._caller = Caller(
            live.policy.identity, session.secrets, live.id, live.policy.workspace, session.lifeline.environment
        )
        self._bags = offer.granted_bags(session.compiled, native_tools=live.mode != "mcp")
        self._named: dict[str, Offered] = {}
        self._problems: dict[str, str] = {}
        self._validators: dict[int, tuple[ToolSpec, Any]] = {}

    async def listed(self) -> dict[str, Offered]:
        """The tool filter. A bag that can't start is left out, and the rest still work."""
        described: dict[str, list[Offered]] = {}

        async def describe(bag: PackedBag) -> None:
            try:
                described[bag.name] = [Offered.of(bag, spec) for spec in await self._hosts.describe(bag, self._caller)]
                self._problems.pop(bag.name, None)
            except UpstreamError as error:
                if self._problems.get(bag.name) != str(error):
                    self._problems[bag.name] = str(error)
                    logging.getLogger("mcp.server").warning("%s", error)
                    await self._session.lifeline.tell(str(error))

        async with trio.open_nursery() as nursery:
            for bag in self._bags:
                nursery.start_soon(describe, bag)
        self._named = offer.by_public_name(tool for name in sorted(described) for tool in described[name])
        return offer.listed(self._session.compiled, self._named)

    async def call(self, name: str, arguments: dict[str, Any], progress: Progress) -> msgspec.Raw | dict[str, Any]:
        """A tool's result. A denial is a failed result too, since that is what a model gets to read."""
        session = self._session
        if not (offered := await self._find(name)):
            problems = "".join(f" Note that {problem}." for problem in self._problems.values())
            unknown = refusal(f"no trait grants a tool named {quote(name)}.{problems}")
            return failure(session.record(name, None, unknown).reason)
        label = offered.spec.name
        call, judged = offer.prepare(offered, arguments, session.live.policy)
        decision = await session.judge(call)
        if decision.verdict != "deny" and (mistake := self._mistake(offered.spec, arguments)):
            return failure(session.record(label, call, refusal(mistake), replayable=False).reason)
        decision = session.record(label, call, decision)
        if decision.verdict == "ask":
            decision = await session.await_approval(
                label, call, decision, lambda text: progress({"progress": 0, "message": text})
            )
        if decision.verdict != "allow":
            return failure(decision.reason)
        return await self._run(offered, judged, progress)

    async def _find(self, name: str) -> Offered | None:
        """Looks again if the bag's code has changed, so that new code never runs under an old description."""
        if offered := self._named.get(name):
            try:
                if any(spec is offered.spec for spec in await self._hosts.describe(offered.bag, self._caller)):
                    return offered
            except UpstreamError:
                pass
        await self.listed()
        return self._named.get(name)

    def _mistake(self, spec: ToolSpec, arguments: dict[str, Any]) -> str | None:
        if id(spec) not in self._validators:
            # An empty registry, or the validator would fetch any `$ref` that it meets.
            validator = jsonschema.Draft202012Validator(spec.input_schema, registry=referencing.Registry())
            self._validators[id(spec)] = spec, validator
        for error in self._validators[id(spec)][1].iter_errors(arguments):
            return f"the arguments don't fit the tool's schema, at {error.json_path}: {error.message[:300]}."
        return None

    async def _run(
        self, offered: Offered, arguments: dict[str, Any], progress: Progress
    ) -> msgspec.Raw | dict[str, Any]:
        async def check(probes: list[Probe]) -> list[tuple[bool, str]]:
            # Without a tool: the call that is running has been judged as one already.
            calls = [msgspec.structs.replace(plain_call(probe), tool=None) for probe in probes]
            return list(map(ruling, calls, await self._session.judge_many(calls)))

        def ruling(call: Call, decision: Decision) -> tuple[bool, str]:
            if decision.verdict != "allow":
                self._session.record(offered.spec.name, call, decision)
            return decision.verdict == "allow", decision.reason

        mask = self._session.mask
        params = call_parameters(offered.spec.name, arguments, self._caller)
        try:
            with trio.fail_after(CALL_SECONDS):
                self._caller.check_secrets(offered.bag)
                upstream = await self._hosts.running(offered.bag, self._caller)
                pending = Pending(lambda update: progress(mask.value(update)), check)
                return mask.json(await upstream.request("tools/call", params, pending))
        except UpstreamError as error:
            return failure(mask.text(f"The call failed: {error}."))
        except trio.TooSlowError:
            return failure(f"The call was stopped after {CALL_SECONDS // 60} minutes.")


def call_parameters(name: str, arguments: dict[str, Any], caller: Caller) -> dict[str, Any]:
    meta = {"barry/session": caller.session, "barry/workspace": caller.workspace}
    return {"name": name, "arguments": arguments, "_meta": meta}
