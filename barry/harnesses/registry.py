"""The harnesses that Barry can launch."""

from barry.harnesses import claude_code
from barry.harnesses.adapter import Adapter
from barry.wording import listed
from protocol.messages import Refusal

ADAPTERS: dict[str, Adapter] = {"claude-code": claude_code}


def adapter_for(harness: str) -> Adapter:
    if harness not in ADAPTERS:
        raise Refusal(
            f"this version of Barry launches {listed(ADAPTERS)}, and not `{harness}`. "
            "`barry mcp` serves Barry's tools to any MCP client."
        )
    return ADAPTERS[harness]
