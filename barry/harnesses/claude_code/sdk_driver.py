"""Runs one prompt through the Claude Agent SDK. It is a process of its own so that a sandbox can hold it.

Its arguments are Claude Code's path and `--flag=value` words. It prints the SDK's messages in Claude Code's
`stream-json` form.
"""

import dataclasses
import json
import sys
from typing import Any

import claude_agent_sdk as sdk
import trio

_MAX_MESSAGE_BYTES = 1 << 30
_BLOCKS: dict[type, str] = {sdk.TextBlock: "text", sdk.ToolUseBlock: "tool_use", sdk.ToolResultBlock: "tool_result"}


def _event(message: sdk.Message) -> dict[str, Any]:
    match message:
        case sdk.SystemMessage():
            return message.data
        case sdk.ResultMessage():
            return dataclasses.asdict(message) | {"type": "result", "errors": message.errors or []}
        case sdk.AssistantMessage(content=list(blocks)) | sdk.UserMessage(content=list(blocks)):
            content = [_block(block) for block in blocks if type(block) in _BLOCKS]
            speaker = "user" if isinstance(message, sdk.UserMessage) else "assistant"
            return {"type": speaker, "message": {"content": content}}
    return {"type": "other"}


def _block(block: Any) -> dict[str, Any]:
    fields = {name: value for name, value in dataclasses.asdict(block).items() if value is not None}
    return fields | {"type": _BLOCKS[type(block)]}


async def _run(prompt: str, program: str, flags: list[str]) -> None:
    parts = (flag.removeprefix("--").partition("=") for flag in flags)
    options = sdk.ClaudeAgentOptions(
        cli_path=program,
        system_prompt={"type": "preset", "preset": "claude_code"},  # by default the SDK sends almost none
        extra_args={name: value if equals else None for name, equals, value in parts},
        max_buffer_size=_MAX_MESSAGE_BYTES,
    )
    async for message in sdk.query(prompt=prompt, options=options):
        print(json.dumps(_event(message), default=str), flush=True)


if __name__ == "__main__":
    try:
        trio.run(_run, sys.stdin.buffer.read().decode(errors="replace"), sys.argv[1], sys.argv[2:])
    except sdk.ClaudeSDKError as error:
        sys.exit(str(error))
