"""One session's resources and prompts: those of its granted bags' servers, under the same rules as their tools."""

from collections import Counter
from collections.abc import Callable
from contextlib import suppress
from typing import Any

import msgspec
import trio
from msgspec.structs import replace

from barry.actors.enforcement.mcp.processes import ToolProcesses
from barry.actors.enforcement.mcp.questions import Requester, pending_for
from barry.actors.enforcement.mcp.sources import Source
from barry.actors.enforcement.mcp.tools import SessionTools
from barry.actors.enforcement.mcp.upstream import UpstreamError
from barry.actors.enforcement.session import GuardedSession
from barry.bags.arguments import Folders, effects_of, effects_of_uri
from barry.protocol import jsonrpc
from barry.protocol.mcp import ToolSpec
from barry.protocol.policy import Call, Tool

_LISTING_SECONDS = 15

Entry = tuple[Source, dict[str, Any]]


class SessionResources:
    def __init__(self, session: GuardedSession, processes: ToolProcesses, tools: SessionTools) -> None:
        self._session, self._processes, self._tools = session, processes, tools

    async def resources(self) -> list[dict[str, Any]]:
        entries = await self._gather("resources", "resources/list", "resources", "uri")
        return await self._permitted(entries, lambda source, it: _resource_call(source, it["uri"]))

    async def templates(self) -> list[dict[str, Any]]:
        entries = await self._gather("resources", "resources/templates/list", "resourceTemplates", "uriTemplate")
        return await self._permitted(entries, lambda source, _: _resource_call(source, ""))

    async def prompts(self) -> list[dict[str, Any]]:
        entries = [
            (source, prompt | {"name": name}) for name, (source, prompt) in (await self._named_prompts()).items()
        ]
        return await self._permitted(entries, lambda source, _: _prompt_call(source, {}))

    async def request_resource(self, method: str, uri: str, requester: Requester | None = None) -> msgspec.Raw:
        """A link in a tool's result may be in no list, so then each server is tried in turn."""
        last = UpstreamError(f"no granted bag has the resource {uri}", jsonrpc.RESOURCE_NOT_FOUND, {"uri": uri})
        for source in await self._holders_of(uri):
            await self._authorize(method, _resource_call(source, uri), {"uri": uri})
            try:
                return await self._relay(source, method, {"uri": uri}, requester)
            except UpstreamError as error:
                last = error
        raise last

    async def get_prompt(self, name: str, arguments: dict[str, Any], requester: Requester) -> msgspec.Raw:
        source, prompt = await self._prompt(name)
        params = {"name": prompt["name"], "arguments": arguments}
        await self._authorize("prompts/get", _prompt_call(source, arguments), params)
        return await self._relay(source, "prompts/get", params, requester)

    async def complete(self, params: dict[str, Any]) -> msgspec.Raw | dict[str, Any]:
        reference = params["ref"]
        if "name" in reference:
            source, prompt = await self._prompt(reference["name"])
            sources, reference = [source], reference | {"name": prompt["name"]}
        else:
            sources = await self._holders_of(msgspec.convert(reference["uri"], str))
        relayed = {key: params[key] for key in ("argument", "context") if key in params} | {"ref": reference}
        for source in sources:
            with suppress(UpstreamError):
                if (await self._session.judge(_prompt_call(source, {}))).verdict == "allow":
                    return await self._relay(source, "completion/complete", relayed, None)
        return {"completion": {"values": []}}

    async def _prompt(self, name: str) -> Entry:
        if not (found := (await self._named_prompts()).get(name)):
            raise UpstreamError(f"no granted bag has the prompt {name}", jsonrpc.INVALID_PARAMS)
        return found

    async def _named_prompts(self) -> dict[str, Entry]:
        entries = await self._gather("prompts", "prompts/list", "prompts", "name")
        uses = Counter(prompt["name"] for _, prompt in entries)
        return {
            (it["name"] if uses[it["name"]] == 1 else f"{source.label.replace('/', '_')}_{it['name']}"): (source, it)
            for source, it in entries
        }

    async def _holders_of(self, uri: str) -> list[Source]:
        if len(sources := await self._capable_of("resources")) < 2:
            return sources
        listed = await self._gather("resources", "resources/list", "resources", "uri")
        templates = await self._gather("resources", "resources/templates/list", "resourceTemplates", "uriTemplate")
        holders = [source for source, it in listed if it["uri"] == uri]
        holders += [source for source, it in templates if uri.startswith(it["uriTemplate"].partition("{")[0])]
        return list(dict.fromkeys(holders)) or sources

    async def _capable_of(self, capability: str) -> list[Source]:
        return [source for source, it in (await self._tools.listings()).items() if capability in it.capabilities]

    async def _gather(self, capability: str, method: str, key: str, required: str) -> list[Entry]:
        found: dict[Source, list[dict[str, Any]]] = {source: [] for source in await self._capable_of(capability)}

        async def ask(source: Source) -> None:
            with suppress(UpstreamError), trio.move_on_after(_LISTING_SECONDS):
                found[source] = await (await self._processes.running(source)).list_all(method, key)

        async with trio.open_nursery() as nursery:
            for source in found:
                nursery.start_soon(ask, source)
        return [
            (source, it) for source, entries in found.items() for it in entries if isinstance(it.get(required), str)
        ]

    async def _permitted(self, entries: list[Entry], call_of: Callable[[Source, Any], Call]) -> list[dict[str, Any]]:
        decisions = await self._session.judge_many([call_of(*entry) for entry in entries])
        return [it for (_, it), decision in zip(entries, decisions, strict=True) if decision.verdict != "deny"]

    async def _authorize(self, method: str, call: Call, params: dict[str, Any]) -> None:
        decision = await self._session.authorize(call, method, params)
        if decision.verdict != "allow":
            raise UpstreamError(decision.reason, jsonrpc.INVALID_PARAMS)

    async def _relay(
        self, source: Source, method: str, params: dict[str, Any], requester: Requester | None
    ) -> msgspec.Raw:
        mask = self._session.mask
        upstream = await self._processes.running(source, subscribing=method == "resources/subscribe")
        pending = pending_for(self._session, source.bag.namespace, requester) if requester else None
        with trio.move_on_after(source.bag.timeout):
            return mask.json(await upstream.request(method, params, pending))
        raise UpstreamError(f"`{source.label}` gave no answer within {source.bag.timeout} s, its bag's `timeout`")


def _resource_call(source: Source, uri: str) -> Call:
    return replace(effects_of_uri(uri), tool=Tool("resources", source.bag.namespace, "read"))


def _prompt_call(source: Source, arguments: dict[str, Any]) -> Call:
    spec = ToolSpec(source.bag.namespace, "prompts", "", "read", {}, roles=None)
    effects = effects_of(spec, arguments, Folders(source.caller.workspace or source.bag.folder))
    return replace(effects, tool=Tool("prompts", source.bag.namespace, "read"))
