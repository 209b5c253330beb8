"""`policy.resolver`: turns a selection into one immutable policy, and answers "what if" about it.

It keeps nothing between requests. Each reads the manifests as they are now, so a new session never gets stale rules.
"""

import os
from collections.abc import Sequence
from pathlib import Path

import msgspec
import trio
from msgspec.structs import replace

from barry.actors.base import HomeActor, with_library
from barry.actors.runtime.actor import handles
from barry.bags.offer import OfferedTool
from barry.catalog import inspection as inspections
from barry.catalog.inspection import Inspection
from barry.catalog.library import Library
from barry.catalog.outlines import outline_bag
from barry.catalog.policies import list_definitions, resolve_selection
from barry.catalog.probes import answer_probes
from barry.manifests.bounds import BoundTest
from barry.manifests.identity import BASE
from barry.manifests.reader import origin_of
from barry.policy.decide import CompiledPolicy, decide_patiently
from barry.policy.files import absolute
from barry.policy.findings import quote
from barry.protocol import resolver
from barry.protocol.audit import ReadAudit, Record, timestamp
from barry.protocol.mcp import Described, DescribeTools, ToolSpec
from barry.protocol.messages import Refusal, Sender
from barry.protocol.policy import Decision, PackedBag, Policy
from barry.protocol.resolver import Probe, Selection


class Resolver(HomeActor):
    address = resolver.ADDRESS

    @handles(resolver.Resolve, concurrently=True)
    async def resolve(self, request: resolver.Resolve, sender: Sender) -> resolver.ResolvedPolicy:
        return await self._resolve(request.selection)

    @handles(resolver.ListDefinitions, concurrently=True)
    async def definitions(self, request: resolver.ListDefinitions, sender: Sender) -> resolver.DefinitionList:
        return await with_library(self.home, lambda library: list_definitions(library, request.identity))

    @handles(resolver.CheckCalls, concurrently=True)
    async def check_calls(self, request: resolver.CheckCalls, sender: Sender) -> list[Decision]:
        policy = (await self._resolve(request.selection)).policy
        return await self._decide(replace(policy, sandboxed=request.sandboxed), request.probes)

    @handles(resolver.ShowPolicy, concurrently=True)
    async def show_policy(self, request: resolver.ShowPolicy, sender: Sender) -> resolver.Overview:
        def read(library: Library) -> resolver.Overview:
            resolved = resolve_selection(library, _plain_selection(library, request.identity))
            policy, names = resolved.policy, [BASE, *(found.name for found in library.identities)]
            bounds = [resolver.BoundInForce(bound, resolved.bound_sources[bound.name]) for bound in policy.bounds]
            about = (resolved.harness, resolved.traits, policy.grants, bounds, resolved.warnings)
            return resolver.Overview(policy.identity, names, *about)

        return await with_library(self.home, read)

    @handles(resolver.TryCall, concurrently=True)
    async def try_call(self, request: resolver.TryCall, sender: Sender) -> resolver.TryResult:
        selection = await with_library(self.home, lambda it: _plain_selection(it, request.identity, request.workspace))
        probe = msgspec.convert({request.kind: request.text}, Probe)
        [decision] = await self._decide((await self._resolve(selection)).policy, [probe])
        return resolver.TryResult(decision.verdict, decision.reason, decision.bounds)

    @handles(resolver.Replay, concurrently=True)
    async def replay(self, request: resolver.Replay, sender: Sender) -> resolver.Replayed:
        await self._resolve(request.selection)  # a mistake in it is an error even with nothing to replay
        query = ReadAudit(request.cursor, request.session, since=request.since, with_calls=True)
        page = await self.router.call(query)
        records = [record for record in page.records if record.call]
        policies = {
            workspace: (await self._resolve(replace(request.selection, workspace=workspace))).policy
            for workspace in {record.workspace for record in records}
        }
        changes = await trio.to_thread.run_sync(_changed_verdicts, records, policies, abandon_on_cancel=True)
        return resolver.Replayed(len(records), changes, page.cursor if page.more else None)

    @handles(resolver.CheckBag, concurrently=True)
    async def check_bag(self, request: resolver.CheckBag, sender: Sender) -> resolver.CheckReport:
        found = await with_library(self.home, lambda it: inspections.inspect_bag(it, request.bag, request.selection))
        return await self._report(found)

    @handles(resolver.CheckIdentity, concurrently=True)
    async def check_identity(self, request: resolver.CheckIdentity, sender: Sender) -> resolver.CheckReport:
        found = await with_library(self.home, lambda it: inspections.inspect_identity(it, request.selection))
        return await self._report(found)

    async def _resolve(self, selection: Selection) -> resolver.ResolvedPolicy:
        return await with_library(self.home, lambda library: resolve_selection(library, selection))

    @handles(resolver.OutlineBag, concurrently=True)
    async def outline_bag(self, request: resolver.OutlineBag, sender: Sender) -> resolver.Outline:
        outline, found = await with_library(self.home, lambda it: outline_bag(it, request))
        tools = [spec for bag in found.code for spec in (await self._describe(bag, "", found.blank)).tools]
        outline.parts["tool"] = {spec.name: _in_words(spec) for spec in tools}
        outline.problems.extend((await self._report(found)).problems)
        return outline

    async def _describe(self, bag: PackedBag, identity: str, policy: Policy) -> Described:
        return await self.router.call(DescribeTools(bag, identity, policy.workspace))

    async def _decide(self, policy: Policy, probes: Sequence[Probe], *, assume_tools: bool = False) -> list[Decision]:
        tools: list[OfferedTool] = []
        if any(probe.tool for probe in probes):
            for bag in (bag for bag in policy.bags if bag.has_tools):
                described = await self._describe(bag, "" if assume_tools else policy.identity, policy)
                tools += [OfferedTool.of(bag, spec) for spec in described.tools]
        return await trio.to_thread.run_sync(answer_probes, policy, tools, probes, assume_tools, abandon_on_cancel=True)

    async def _report(self, found: Inspection) -> resolver.CheckReport:
        for bag in found.code:
            servers = {server.name: server for server in bag.servers}
            for problem in (await self._describe(bag, "", found.blank)).problems:
                server = servers.get(problem.server or "")
                # Such a server may be sound, and only out of reach or waiting for an identity's credentials.
                is_excused = server and (server.url or server.secrets)
                where = f"{bag.folder}/{'bag.yaml' if server else bag.tools_file}"
                (found.warnings if is_excused else found.problems).append(f"{where}: {problem.cause}")
        for bound, tests in found.tests:
            probes = [Probe(test.shell, test.read, test.write, test.url, test.tool, test.args) for test in tests]
            decisions = await self._decide(replace(found.blank, bounds=(bound,)), probes, assume_tools=True)
            found.problems += [
                _failed_test(bound.name, test, decision)
                for test, decision in zip(tests, decisions, strict=True)
                if decision.verdict != test.expect
            ]
        return resolver.CheckReport(found.subject, found.problems, found.warnings, sum(len(t) for _, t in found.tests))


def _plain_selection(library: Library, identity: str | None, workspace: str | None = None) -> Selection:
    home = str(Path.home())
    if not os.path.isdir(place := absolute(workspace or "~", cwd=home, home=home)):
        raise Refusal(f"`{place[:200]}` is not a folder.")
    return Selection(
        identity=identity or library.registry.selected or BASE, workspace=os.path.realpath(place), user_home=home
    )


def _in_words(spec: ToolSpec) -> str:
    arguments = ", ".join(
        f"{name}: {role}" if (role := (spec.roles or {}).get(name)) else name
        for name in spec.input_schema.get("properties", {})
    )
    return f"{spec.access} ({arguments}) {spec.description}"


def _failed_test(bound: str, test: BoundTest, decision: Decision) -> str:
    call = quote(test.shell or test.read or test.write or test.url or test.tool or "")
    failure = f"`{bound}` must {test.expect} {call}, but gives {decision.verdict}."
    return f"{origin_of(test.expect)}: {failure} {decision.reason}"


def _changed_verdicts(records: list[Record], policies: dict[str, Policy]) -> list[resolver.ChangedVerdict]:
    compiled = {workspace: CompiledPolicy(policy) for workspace, policy in policies.items()}
    now = ((it, decide_patiently(compiled[it.workspace], it.call)) for it in records if it.call)
    return [
        resolver.ChangedVerdict(
            timestamp(was.time), was.session, was.tool, was.subject, was.verdict, new.verdict, new.reason, new.bounds
        )
        for was, new in now
        if new.verdict != was.verdict
    ]
