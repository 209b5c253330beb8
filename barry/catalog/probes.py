"""Answers `policy check`: each probe becomes the `Call` that a session would make, which is then judged."""

from collections.abc import Sequence

from msgspec.structs import replace

from barry.bags import offer
from barry.bags.offer import OfferedTool
from barry.harnesses.registry import all_adapters
from barry.policy.calls import call_from_probe
from barry.policy.decide import CompiledPolicy, decide_with_full_budget
from barry.policy.findings import quote, refusal
from barry.protocol.policy import Call, Decision, Grant, Policy, Tool
from barry.protocol.resolver import Probe


def answer_probes(
    policy: Policy, tools: Sequence[OfferedTool], probes: Sequence[Probe], assume_tools: bool
) -> list[Decision]:
    """`tools` are those of every packed bag, granted or not.

    With `assume_tools`, every tool named is taken to exist and be granted, as a bound's own tests need.
    """
    if assume_tools:
        names = {bag.namespace for bag in policy.bags} | {(probe.tool or "").rpartition(":")[0] for probe in probes}
        policy = replace(policy, grants=tuple(Grant(name, "readwrite", "test") for name in names))
    compiled = CompiledPolicy(policy)
    granted = offer.by_public_name(tool for tool in tools if tool.bag.namespace in compiled.grants)
    ungranted = [tool for tool in tools if tool.bag.namespace not in compiled.grants]
    by_name = {tool.spec.name: tool for tool in ungranted} | {tool.qualified_name: tool for tool in tools} | granted

    def answer(probe: Probe) -> Decision:
        if probe.tool is None:
            return decide_with_full_budget(compiled, call_from_probe(probe))
        if offered := by_name.get(probe.tool):
            if offered.disabled:
                return refusal(f"{quote(probe.tool)} is disabled by the identity.")
            return decide_with_full_budget(compiled, offer.prepare(offered, probe.args, policy)[0])
        if call := _native_call(probe.tool, probe):
            return decide_with_full_budget(compiled, call)
        if assume_tools:
            namespace, _, name = probe.tool.rpartition(":")
            return decide_with_full_budget(compiled, Call(tool=Tool(name, namespace or None)))
        return refusal(f"no trait grants a tool named {quote(probe.tool)}.")

    return [answer(probe) for probe in probes]


def _native_call(name: str, probe: Probe) -> Call | None:
    for adapter in all_adapters():
        if tool := adapter.tools.get(name):
            try:
                return adapter.tools.call(name, probe.args)
            except ValueError:  # the probe names the tool without its arguments
                return Call(tool=tool)
    return None
