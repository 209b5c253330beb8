"""Sends a notice through an identity's `status_notify` tool, on Barry's own authority."""

from typing import Protocol

from barry.bags.offer import Offered
from barry.wording import suggest
from protocol.identities import ShowIdentity
from protocol.mcp import CallTool, DescribeTools
from protocol.messages import Refusal, Reply, Request
from protocol.resolver import Resolve, Selection

_TARGET_ARGUMENTS = ("target", "channel", "channel_id", "to", "recipient")
_TEXT_ARGUMENTS = ("text", "message", "body", "content")


class Asker(Protocol):
    async def __call__(self, request: Request[Reply], /) -> Reply: ...


async def notify(call: Asker, selection: Selection, text: str) -> str | None:
    """Returns what the tool said, or None if the identity has no notifier. Raises `Refusal`."""
    if not (wanted := (await call(ShowIdentity(selection.identity))).status_notify):
        return None
    policy, problems = (await call(Resolve(selection))).policy, list[str]()
    tools: dict[str, Offered] = {}
    for bag in (bag for bag in policy.bags if bag.has_tools):
        if wanted["tool"] not in tools:
            described = await call(DescribeTools(bag, policy.identity, policy.workspace))
            problems += (f" Note that {problem.cause}." for problem in described.problems)
            for offered in (Offered.of(bag, spec) for spec in described.tools):
                tools |= dict.fromkeys((offered.spec.name, offered.qualified_name), offered)
    if not (tool := tools.get(wanted["tool"])):
        hint = suggest(wanted["tool"], tools)
        raise Refusal(f"no packed bag has a tool named `{wanted['tool']}`.{hint}{''.join(problems)}")
    names = list(tool.spec.input_schema.get("properties", {}))
    targets = [name for name in _TARGET_ARGUMENTS if name in names and "target" in wanted]
    others = [name for name in (*_TEXT_ARGUMENTS, *names) if name in names and name not in _TARGET_ARGUMENTS]
    arguments = dict.fromkeys(targets[:1], wanted.get("target")) | dict.fromkeys(others[:1], text)
    output = await call(
        CallTool(tool.bag, policy.identity, tool.spec.name, arguments, policy.workspace, tool.spec.server)
    )
    if output.failed:
        raise Refusal(f"`{tool.spec.name}` failed: {output.text}")
    return output.text
