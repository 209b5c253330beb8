"""As much of three model APIs as a script needs: Anthropic's Messages, and OpenAI's Responses and Chat Completions."""

import json
from collections.abc import Callable, Iterable, Iterator
from typing import Any, NamedTuple

from barry.harnesses.adapter import ToolUse

Json = dict[str, Any]
Answer = ToolUse | str


class ToolResult(NamedTuple):
    text: str
    failed: bool
    """Only the Messages API reports this."""


class Turn(NamedTuple):
    """One request to the model."""

    model: str
    tools: set[str]
    prompts: list[str]
    results: list[ToolResult]


class ModelApi(NamedTuple):
    read: Callable[[Json], Turn]
    stream: Callable[[Answer, str, int], Iterator[str]]
    """Takes the answer, the model's name, and a number that no other answer has."""


def _text(content: str | list[Json] | None) -> str:
    return "".join(part.get("text", "") for part in content) if isinstance(content, list) else content or ""


def _prompts(messages: Iterable[Json]) -> list[str]:
    return [_text(message["content"]) for message in messages if message.get("role") == "user"]


def _event(kind: str, **fields: Any) -> str:
    return f"event: {kind}\ndata: {json.dumps({'type': kind} | fields)}\n\n"


def _read_messages(request: Json) -> Turn:
    parts = [part for it in request["messages"] if isinstance(it["content"], list) for part in it["content"]]
    results = [
        ToolResult(_text(it.get("content")), it.get("is_error", False)) for it in parts if it["type"] == "tool_result"
    ]
    tools = {tool["name"] for tool in request.get("tools", ())}
    return Turn(request["model"], tools, _prompts(request["messages"]), results)


def _stream_messages(answer: Answer, model: str, serial: int) -> Iterator[str]:
    part: Json
    if isinstance(answer, ToolUse):
        part = {"type": "tool_use", "id": f"toolu_{serial}", "name": answer.tool, "input": {}}
        delta, reason = {"type": "input_json_delta", "partial_json": json.dumps(answer.input)}, "tool_use"
    else:
        part, delta, reason = {"type": "text", "text": ""}, {"type": "text_delta", "text": answer}, "end_turn"
    usage = {"input_tokens": 1, "output_tokens": 1}
    message = {"id": f"msg_{serial}", "type": "message", "role": "assistant", "model": model, "content": []}
    yield _event("message_start", message=message | {"usage": usage})
    yield _event("content_block_start", index=0, content_block=part)
    yield _event("content_block_delta", index=0, delta=delta)
    yield _event("content_block_stop", index=0)
    yield _event("message_delta", delta={"stop_reason": reason}, usage=usage)
    yield _event("message_stop")


def _read_responses(request: Json) -> Turn:
    items = request["input"]
    results = [ToolResult(_text(it.get("output")), False) for it in items if it.get("type", "").endswith("_output")]
    tools = set(_names([*(request.get("tools") or ()), *(tool for item in items for tool in item.get("tools", ()))]))
    # A request for a title comes with the tools still attached, and is known by the shape that it asks for.
    shape = (request.get("text") or {}).get("format", {}).get("schema", {}).get("properties", {})
    return Turn(request["model"], set() if "title" in shape else tools, _prompts(items), results)


def _names(tools: Iterable[Json], prefix: str = "") -> Iterator[str]:
    for tool in tools:
        name = prefix + (tool.get("name") or tool["type"])
        yield from _names(tool["tools"], f"{name}__") if "tools" in tool else (name,)


def _stream_responses(answer: Answer, model: str, serial: int) -> Iterator[str]:
    item: Json = {"id": f"item_{serial}", "status": "completed"}
    if isinstance(answer, ToolUse):
        item |= {"call_id": f"call_{serial}", "name": answer.tool, "namespace": answer.namespace}
        if isinstance(answer.input, str):
            item |= {"type": "custom_tool_call", "input": answer.input}
        else:
            item |= {"type": "function_call", "arguments": json.dumps(answer.input)}
    else:
        item |= {"type": "message", "role": "assistant", "content": [{"type": "output_text", "text": answer}]}
    response = {"id": f"resp_{serial}", "model": model}
    usage = {"input_tokens": 1, "output_tokens": 1, "total_tokens": 2}
    yield _event("response.created", response=response)
    yield _event("response.output_item.done", output_index=0, item=item)
    yield _event("response.completed", response=response | {"status": "completed", "output": [item], "usage": usage})


def _read_chat(request: Json) -> Turn:
    results = [ToolResult(_text(it["content"]), False) for it in request["messages"] if it["role"] == "tool"]
    tools = {tool["function"]["name"] for tool in request.get("tools", ())}
    return Turn(request["model"], tools, _prompts(request["messages"]), results)


def _stream_chat(answer: Answer, model: str, serial: int) -> Iterator[str]:
    delta: Json = {"content": answer}
    if isinstance(answer, ToolUse):
        function = {"name": answer.tool, "arguments": json.dumps(answer.input)}
        delta = {"tool_calls": [{"index": 0, "id": f"call_{serial}", "type": "function", "function": function}]}
    chunk = {"id": f"chat_{serial}", "object": "chat.completion.chunk", "created": 0, "model": model}
    usage = {"prompt_tokens": 1, "completion_tokens": 1, "total_tokens": 2}
    last_choice = {"index": 0, "delta": {}, "finish_reason": "tool_calls" if isinstance(answer, ToolUse) else "stop"}
    yield f"data: {json.dumps(chunk | {'choices': [{'index': 0, 'delta': {'role': 'assistant'} | delta}]})}\n\n"
    yield f"data: {json.dumps(chunk | {'choices': [last_choice], 'usage': usage})}\n\n"
    yield "data: [DONE]\n\n"


MODEL_APIS = {
    "messages": ModelApi(_read_messages, _stream_messages),
    "responses": ModelApi(_read_responses, _stream_responses),
    "completions": ModelApi(_read_chat, _stream_chat),
}
"""Keyed by the last part of the URL's path."""
