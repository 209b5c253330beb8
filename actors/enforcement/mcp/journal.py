"""Writes down a run's calls to write tools, so that a retry doesn't repeat them."""

import uuid
from collections.abc import Awaitable, Callable
from contextlib import suppress
from typing import Any, Literal

import msgspec
import trio

from barry.actors.enforcement.mcp.upstream import NoAnswer, UpstreamError
from barry.actors.runtime.router import Router
from barry.bags.offer import OfferedTool
from barry.protocol.messages import Refusal
from barry.protocol.policy import Policy
from barry.protocol.runs import CloseCall, OpenCall
from barry.runs.contracts import as_json

_LONGEST_KEPT = 1 << 20
_REPLAYED = (
    "Barry did not make this call, since an earlier attempt of this run called this tool. That call's result is "
    "above. If you do mean a further call, make it again."
)


class _Result(msgspec.Struct, rename="camel"):
    is_error: Any = False


def is_journalled(policy: Policy, offered: OfferedTool) -> bool:
    """File and shell tools are left out, since a retry must be free to write its files and run its commands again."""
    is_file_or_shell = offered.tool.kinds or "write" in (offered.spec.roles or {}).values()
    return bool(policy.task) and offered.tool.access == "write" and not is_file_or_shell


class RetryJournal:
    def __init__(self, router: Router, nursery: trio.Nursery) -> None:
        self._router, self._nursery = router, nursery
        self._instance = str(uuid.uuid4())

    async def once(
        self, policy: Policy, tool: str, arguments: dict[str, Any], call: Callable[[], Awaitable[msgspec.Raw]]
    ) -> msgspec.Raw:
        """Raises `Refusal`. The call goes on if the agent is killed, since a retry must know its outcome."""
        outcomes: list[msgspec.Raw | Refusal] = []
        ended = trio.Event()

        async def make() -> None:
            try:
                outcomes.append(await self._once(policy, tool, arguments, call))
            except Refusal as error:
                outcomes.append(error)
            ended.set()

        self._nursery.start_soon(make)
        await ended.wait()
        if isinstance(outcome := outcomes[0], Refusal):
            raise outcome
        return outcome

    async def _once(
        self, policy: Policy, tool: str, arguments: dict[str, Any], call: Callable[[], Awaitable[msgspec.Raw]]
    ) -> msgspec.Raw:
        run = str(policy.run)
        opened = await self._router.call(OpenCall(run, str(policy.task), tool, as_json(arguments), self._instance))
        if opened.recorded:
            recorded = msgspec.json.decode(opened.recorded)
            content = [*(recorded.get("content") or ()), {"type": "text", "text": f"\n{_REPLAYED}"}]
            return msgspec.Raw(msgspec.json.encode(recorded | {"content": content}))

        async def close(outcome: Literal["done", "failed", "unknown"], result: str | None = None) -> None:
            with suppress(Refusal):  # then it stays open, which counts as unknown
                await self._router.call(CloseCall(run, opened.entry, outcome, result))

        try:
            result = await call()
        except UpstreamError as error:
            await close("unknown" if isinstance(error, NoAnswer) else "failed")
            raise
        kept = bytes(result).decode(errors="replace") if memoryview(result).nbytes <= _LONGEST_KEPT else "{}"
        await close("failed" if msgspec.json.decode(result, type=_Result).is_error is True else "done", kept)
        return result
