"""`policy.resolver`: turns a selection into one immutable policy, judges calls without running them, and checks bags.

It keeps nothing between requests. Each request reads the manifests afresh, so a new session never gets stale rules.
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
from barry.catalog.choice import choose_identity
from barry.catalog.descriptions import list_definitions
from barry.catalog.inspection import Inspection, inspect_bag, inspect_identity, inspect_repository
from barry.catalog.library import Library
from barry.catalog.outlines import outline_bag
from barry.catalog.policies import resolve_selection
from barry.catalog.probes import answer_probes
from barry.manifests.bounds import BoundTest
from barry.manifests.identity import BASE
from barry.manifests.reader import ManifestError, origin_of
from barry.policy.decide import CompiledPolicy, decide_with_full_budget
from barry.policy.files import absolute
from barry.policy.findings import as_a_warning, quote
from barry.protocol import resolver
from barry.protocol.audit import ReadAudit, Record, timestamp
from barry.protocol.mcp import DescribeTools, ToolDescriptions, ToolSpec
from barry.protocol.messages import Refusal, Sender
from barry.protocol.policy import Decision, PackedBag, Policy
from barry.protocol.resolver import Probe, Selection
from barry.system.place_variables import place_variables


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
        policy = replace(policy, sandboxed=request.sandboxed, watched=request.sandboxed and policy.allows_watcher)
        return await self._decide(policy, request.probes)

    @handles(resolver.ShowPolicy, concurrently=True)
    async def show_policy(self, request: resolver.ShowPolicy, sender: Sender) -> resolver.PolicyOverview:
        def read(library: Library) -> resolver.PolicyOverview:
            selection = _default_selection(library, request.identity)
            try:
                resolved = resolve_selection(library, selection)
            except ManifestError as error:
                if (name := selection.identity) not in library.identity_names and request.identity:
                    raise
                return resolver.PolicyOverview(
                    identity=name,
                    identities=library.identity_names,
                    harness="",
                    traits=[],
                    grants=(),
                    bounds=[],
                    warnings=[],
                    problem=str(error),
                )
            policy = resolved.policy
            bounds = [
                resolver.BoundInForce(bound, resolved.bound_sources[bound.name])
                for bound in (*policy.bounds, *policy.warning_bounds)
            ]
            return resolver.PolicyOverview(
                identity=policy.identity,
                identities=library.identity_names,
                harness=resolved.harness,
                traits=resolved.traits,
                grants=policy.grants,
                bounds=bounds,
                warnings=resolved.warnings,
            )

        return await with_library(self.home, read)

    @handles(resolver.TryCall, concurrently=True)
    async def try_call(self, request: resolver.TryCall, sender: Sender) -> resolver.TryResult:
        selection = await with_library(self.home, lambda it: _default_selection(it, None, request.workspace))
        chosen = await with_library(
            self.home, lambda it: choose_identity(it, request.identity, Path(selection.workspace))
        )
        if chosen.unconfirmed or chosen.unconfirmed_secrets:
            raise Refusal(f"`{chosen.name}` is {chosen.why}, which you haven't confirmed. Run `barry whoami` there.")
        variables = place_variables() if request.environment is None else request.environment
        selection = replace(selection, identity=chosen.name, environment=variables)
        probe = msgspec.convert({request.kind: request.text}, Probe)
        [decision] = await self._decide((await self._resolve(selection)).policy, [probe])
        why, warnings = "chosen here" if request.identity else chosen.why, [*map(as_a_warning, decision.warnings)]
        return resolver.TryResult(
            decision.verdict, decision.reason, decision.bounds, warnings, chosen.name, why, selection.workspace
        )

    @handles(resolver.Replay, concurrently=True)
    async def replay(self, request: resolver.Replay, sender: Sender) -> resolver.ReplayPage:
        await self._resolve(request.selection)  # a bad selection is an error even with nothing to replay
        query = ReadAudit(request.cursor, request.session, since=request.since, with_calls=True)
        page = await self.router.call(query)
        records = [record for record in page.records if record.call]
        policies = {
            workspace: (await self._resolve(replace(request.selection, workspace=workspace))).policy
            for workspace in {record.workspace for record in records}
        }
        changes = await trio.to_thread.run_sync(_changed_verdicts, records, policies, abandon_on_cancel=True)
        return resolver.ReplayPage(len(records), changes, page.cursor if page.more else None)

    @handles(resolver.CheckBag, concurrently=True)
    async def check_bag(self, request: resolver.CheckBag, sender: Sender) -> resolver.CheckReport:
        inspection = await with_library(self.home, lambda it: inspect_bag(it, request.bag, request.selection))
        return await self._report(inspection)

    @handles(resolver.CheckRepositoryPolicy, concurrently=True)
    async def check_repository(self, request: resolver.CheckRepositoryPolicy, sender: Sender) -> resolver.CheckReport:
        return await self._report(await with_library(self.home, lambda it: inspect_repository(it, request.selection)))

    @handles(resolver.CheckIdentity, concurrently=True)
    async def check_identity(self, request: resolver.CheckIdentity, sender: Sender) -> resolver.CheckReport:
        inspection = await with_library(self.home, lambda it: inspect_identity(it, request.selection))
        return await self._report(inspection)

    @handles(resolver.OutlineBag, concurrently=True)
    async def outline_bag(self, request: resolver.OutlineBag, sender: Sender) -> resolver.Outline:
        outline, inspection = await with_library(self.home, lambda it: outline_bag(it, request))
        replies = [await self._describe(bag, "", inspection.policy) for bag in inspection.bags_with_tools]
        outline.parts["tool"] = {spec.name: _tool_summary(spec) for reply in replies for spec in reply.tools}
        outline.problems.extend((await self._report(inspection)).problems)
        return outline

    async def _resolve(self, selection: Selection) -> resolver.ResolvedPolicy:
        return await with_library(self.home, lambda library: resolve_selection(library, selection))

    async def _describe(self, bag: PackedBag, identity: str, policy: Policy) -> ToolDescriptions:
        return await self.router.call(DescribeTools(bag, identity, policy.workspace))

    async def _decide(self, policy: Policy, probes: Sequence[Probe], *, assume_tools: bool = False) -> list[Decision]:
        tools: list[OfferedTool] = []
        if any(probe.tool for probe in probes):
            for bag in (bag for bag in policy.bags if bag.has_tools):
                reply = await self._describe(bag, "" if assume_tools else policy.identity, policy)
                tools += [OfferedTool.of(bag, spec) for spec in reply.tools]
        return await trio.to_thread.run_sync(answer_probes, policy, tools, probes, assume_tools, abandon_on_cancel=True)

    async def _report(self, inspection: Inspection) -> resolver.CheckReport:
        left_out = not_reached = 0
        for bag in inspection.bags_with_tools:
            servers = {server.name: server for server in bag.servers}
            for problem in (await self._describe(bag, "", inspection.policy)).problems:
                server = servers.get(problem.server or "")
                # Such a server may be correct, and only out of reach or waiting for an identity's credentials.
                is_excused = not problem.is_fatal or (server and (server.url or server.secrets))
                left_out += not problem.is_fatal
                not_reached += bool(problem.is_fatal and is_excused)
                where = f"{bag.folder}/{'bag.yaml' if server else bag.tools_file}"
                (inspection.warnings if is_excused else inspection.problems).append(f"{where}: {problem.cause}")
        for bound, tests in inspection.tests:
            probes = [Probe(test.shell, test.read, test.write, test.url, test.tool, test.args) for test in tests]
            decisions = await self._decide(replace(inspection.policy, bounds=(bound,)), probes, assume_tools=True)
            inspection.problems += [
                _failed_test(bound.name, test, decision)
                for test, decision in zip(tests, decisions, strict=True)
                if decision.verdict != test.expect
            ]
        test_count = sum(len(tests) for _, tests in inspection.tests)
        return resolver.CheckReport(
            inspection.subject, inspection.problems, inspection.warnings, test_count, left_out, not_reached
        )


def _default_selection(library: Library, identity: str | None, workspace: str | None = None) -> Selection:
    home = str(Path.home())
    if not os.path.isdir(folder := absolute(workspace or "~", cwd=home, home=home)):
        raise Refusal(f"`{folder[:200]}` is not a folder.")
    return Selection(
        identity=identity or library.registry.selected or BASE, workspace=os.path.realpath(folder), user_home=home
    )


def _tool_summary(spec: ToolSpec) -> str:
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
    decisions = ((it, decide_with_full_budget(compiled[it.workspace], it.call)) for it in records if it.call)
    return [
        resolver.ChangedVerdict(
            timestamp(old.time), old.session, old.tool, old.subject, old.verdict, new.verdict, new.reason, new.bounds
        )
        for old, new in decisions
        if old.verdict != "warn" and new.verdict != old.verdict
    ]
