"""Sends a notice through an identity's `status_notify` tool, on Barry's own authority."""

from contextlib import suppress
from typing import Protocol

import trio

from barry.bags.offer import OfferedTool
from barry.catalog.definitions import Bag
from barry.catalog.library import Library
from barry.catalog.packing import packed_bag
from barry.home import Home
from barry.manifests.identity import Notifier
from barry.manifests.reader import ManifestError
from barry.protocol.mcp import CallTool, DescribeTools
from barry.protocol.messages import Refusal, Reply, Request
from barry.protocol.policy import PackedBag
from barry.wording import suggest

_TARGET_ARGUMENTS = ("target", "channel", "channel_id", "to", "recipient")
_TEXT_ARGUMENTS = ("text", "message", "body", "content")


class RequestSender(Protocol):
    async def __call__(self, request: Request[Reply], /) -> Reply: ...


def _notifier_of(home: Home, name: str) -> tuple[Notifier | None, list[PackedBag]]:
    """An identity's notifier and its bags with tools. A broken bag is skipped, since the notice may be about it."""
    library = Library(home)
    identity, bags = library.identity(name), dict[str, Bag]()
    for packed, settings in identity.bags.items():
        with suppress(ManifestError):
            bag = library.bag(packed)
            bags |= library.with_composed([bag, *(library.extension(bag, it) for it in settings.extensions)])
    return identity.status_notify, [packed_bag(library, identity, bag) for bag in bags.values() if bag.has_tools]


async def notify(call: RequestSender, home: Home, identity: str, text: str, workspace: str) -> str | None:
    """Returns the tool's output, or None if the identity has no notifier. Raises `Refusal`."""
    notifier, bags = await trio.to_thread.run_sync(_notifier_of, home, identity)
    if not (notifier and notifier.tool):
        return None
    problems: list[str] = []
    tools: dict[str, OfferedTool] = {}
    for bag in bags:
        if notifier.tool not in tools:
            reply = await call(DescribeTools(bag, identity, workspace))
            problems += (f" Note that {problem.cause}." for problem in reply.problems)
            for offered in (OfferedTool.of(bag, spec) for spec in reply.tools):
                tools |= dict.fromkeys((offered.spec.name, offered.qualified_name), offered)
    if not (tool := tools.get(notifier.tool)):
        hint = suggest(notifier.tool, tools)
        raise Refusal(f"no packed bag has a tool named `{notifier.tool}`.{hint}{''.join(problems)}")
    names = list(tool.spec.input_schema.get("properties", {}))
    target_names = [name for name in _TARGET_ARGUMENTS if name in names and notifier.target]
    text_names = [name for name in (*_TEXT_ARGUMENTS, *names) if name in names and name not in _TARGET_ARGUMENTS]
    arguments = dict.fromkeys(target_names[:1], str(notifier.target)) | dict.fromkeys(text_names[:1], text)
    output = await call(CallTool(tool.bag, identity, tool.spec.name, arguments, workspace, tool.spec.server))
    if output.failed:
        raise Refusal(f"`{tool.spec.name}` failed: {output.text}")
    return output.text
