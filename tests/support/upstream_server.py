"""An upstream server on the MCP SDK, with what the conformance suite asks of one, and a few ways to misbehave.

`python upstream_server.py` serves stdio. With a listening descriptor it serves streamable HTTP.
"""

import asyncio
import base64
import json
import os
import sys
import warnings
from pathlib import Path

import mcp_types as types
from mcp import MCPError
from mcp.server import NotificationOptions, Server
from mcp.server.sse import SseServerTransport
from mcp.server.stdio import stdio_server
from starlette.responses import Response

warnings.simplefilter("ignore")
BYTES = base64.b64encode(b"\x89PNG\r\n\x1a\n").decode()
IMAGE = {"type": "image", "data": BYTES, "mimeType": "image/png"}
SCHEMA_2020 = {
    "$schema": "https://json-schema.org/draft/2020-12/schema",
    "type": "object",
    "$defs": {
        "address": {
            "$anchor": "addressDef",
            "type": "object",
            "properties": {"street": {"type": "string"}, "city": {"type": "string"}},
        }
    },
    "properties": {
        "name": {"type": "string"},
        "address": {"$ref": "#/$defs/address"},
        "contactMethod": {"enum": ["phone", "email"]},
    },
    "allOf": [{"anyOf": [{"required": ["phone"]}, {"required": ["email"]}]}],
    "if": {"properties": {"contactMethod": {"const": "phone"}}, "required": ["contactMethod"]},
    "then": {"required": ["phone"]},
    "else": {"required": ["email"]},
    "additionalProperties": False,
}
SCHEMA_WITH_HEADER = {"type": "object", "properties": {"region": {"type": "string", "x-mcp-header": "Region"}}}


def text(words):
    return {"type": "text", "text": words}


def embedded(uri):
    return {"type": "resource", "resource": {"uri": uri, "mimeType": "text/plain", "text": "Embedded."}}


CONTENT = {
    "test_simple_text": [text("Simple.")],
    "test_image_content": [IMAGE],
    "test_audio_content": [{"type": "audio", "data": BYTES, "mimeType": "audio/wav"}],
    "test_embedded_resource": [embedded("test://embedded")],
    "test_multiple_content_types": [text("Mixed."), IMAGE, embedded("test://mixed")],
    "json_schema_2020_12_tool": [text("Valid.")],
    "a_name_that_is_far_too_long_for_the_model_apis_that_harnesses_call_70c": [text("Long.")],
}
ACTIONS = {}
PROMPTS = {
    "test_simple_prompt": lambda given: [text("A prompt.")],
    "test_prompt_with_arguments": lambda given: [text(f"With {given['arg1']} and {given['arg2']}.")],
    "test_prompt_with_embedded_resource": lambda given: [embedded(given["resourceUri"])],
    "test_prompt_with_image": lambda given: [IMAGE, text("Describe it.")],
}
RESOURCES = ["test://static-text", "test://static-binary", "test://watched-resource"]
RESOURCES += [path.as_uri() for path in sorted(Path(os.environ.get("SHARED_FOLDER", "/nowhere")).glob("*"))]


def action(function):
    ACTIONS[function.__name__] = function


@action
async def test_error_handling(context, given):
    return {"content": [text("It failed.")], "isError": True}


@action
async def test_tool_with_progress(context, given):
    for done in (0, 50, 100):
        await context.session.report_progress(done, 100)
        await asyncio.sleep(0.02)


@action
async def test_tool_with_logging(context, given):
    for line in ("Starting", "Working", "Done"):
        await context.session.send_log_message("info", line, related_request_id=context.request_id)
        await asyncio.sleep(0.02)


@action
async def about(context, given):
    headers = dict(context.request.headers) if context.request else {}
    facts = {"pid": os.getpid(), "variables": dict(os.environ), "headers": headers, "given": given}
    return {"content": [text(json.dumps(facts))], "structuredContent": facts}


@action
async def test_sampling(context, given):
    message = types.SamplingMessage(role="user", content=types.TextContent(text=given["prompt"]))
    reply = await context.session.create_message([message], max_tokens=100, related_request_id=context.request_id)
    return {"content": [text(f"LLM response: {reply.content.text}")]}


@action
async def test_elicitation(context, given):
    fields = {name: {"type": "string"} for name in ("username", "email")}
    schema = {"type": "object", "properties": fields, "required": list(fields)}
    reply = await context.session.elicit_form(given["message"], schema, related_request_id=context.request_id)
    return {"content": [text(f"User response: {reply.action}, {json.dumps(reply.content)}")]}


@action
async def sign_in(context, given):
    await context.session.elicit_url("Sign in", "https://login.example/a", "one", related_request_id=context.request_id)
    await context.session.send_elicit_complete("one")
    return {"content": [text("Signed in.")]}


@action
async def hang(context, given):
    try:
        Path(given["note"]).write_text("started")
        await asyncio.Event().wait()
    finally:
        Path(given["note"]).write_text("cancelled")


@action
async def crash(context, given):
    print("Error: out of widgets", file=sys.stderr, flush=True)
    os._exit(3)


@action
async def junk(context, given):
    os.write(OUTPUT, b'not json\n[1]\n{"id": [], "method": 3}\n{"method": "notifications/progress", "params": 1}\n')
    os.write(OUTPUT, b"Loading...\n")


@action
async def grow(context, given):
    CONTENT["newcomer"] = [text("New.")]
    await context.session.send_tool_list_changed()
    await context.session.send_resource_updated("test://watched-resource")


async def list_tools(context, params):
    """A page at a time."""
    names, start = [*CONTENT, *ACTIONS], int((params and params.cursor) or 0)
    schemas = {"json_schema_2020_12_tool": SCHEMA_2020, "about": SCHEMA_WITH_HEADER}
    tools = [
        types.Tool(name=name, description=name, input_schema=schemas.get(name, {"type": "object"})) for name in names
    ]
    return types.ListToolsResult(
        tools=tools[start : start + 5], next_cursor=str(start + 5) if names[start + 5 :] else None
    )


async def call_tool(context, params):
    result = await ACTIONS[params.name](context, params.arguments) if params.name in ACTIONS else None
    return types.CallToolResult.model_validate(result or {"content": CONTENT.get(params.name, [text("Done.")])})


async def list_resources(context, params):
    return types.ListResourcesResult(
        resources=[types.Resource(uri=uri, name=uri, description=uri) for uri in RESOURCES]
    )


async def list_templates(context, params):
    template = types.ResourceTemplate(uri_template="test://template/{id}/data", name="data")
    return types.ListResourceTemplatesResult(resource_templates=[template])


async def read_resource(context, params):
    uri = str(params.uri)
    if uri not in RESOURCES and not uri.startswith("test://template/"):
        raise MCPError(-32002, "No such resource", {"uri": uri})
    body = (
        {"blob": BYTES} if "binary" in uri else {"text": Path(uri[7:]).read_text() if uri.startswith("file:") else uri}
    )
    return types.ReadResourceResult.model_validate({"contents": [{"uri": uri, "mimeType": "text/plain"} | body]})


async def list_prompts(context, params):
    return types.ListPromptsResult(prompts=[types.Prompt(name=name, description=name) for name in PROMPTS])


async def get_prompt(context, params):
    messages = [{"role": "user", "content": part} for part in PROMPTS[params.name](params.arguments)]
    return types.GetPromptResult.model_validate({"messages": messages})


async def complete(context, params):
    return types.CompleteResult(completion=types.Completion(values=["paris"]))


async def accept(context, params):
    return types.EmptyResult()


server = Server(
    "upstream",
    on_list_tools=list_tools,
    on_call_tool=call_tool,
    on_list_resources=list_resources,
    on_list_resource_templates=list_templates,
    on_read_resource=read_resource,
    on_subscribe_resource=accept,
    on_set_logging_level=accept,
    on_list_prompts=list_prompts,
    on_get_prompt=get_prompt,
    on_completion=complete,
)


async def serve_stdio():
    async with stdio_server() as streams:
        await server.run(*streams, server.create_initialization_options(NotificationOptions(tools_changed=True)))


async def over_sse(scope, receive, send, transport=SseServerTransport("/messages")):  # noqa: B008
    match scope.get("method"), scope.get("path"):
        case "GET", "/sse":
            async with transport.connect_sse(scope, receive, send) as streams:
                await server.run(*streams, server.create_initialization_options())
        case "POST", "/messages":
            await transport.handle_post_message(scope, receive, send)
        case str(), _:
            await Response("Method Not Allowed", 405)(scope, receive, send)


if __name__ == "__main__":
    OUTPUT = os.dup(1)
    if sys.argv[1:]:
        import uvicorn
        from oauth_server import protect

        uvicorn.run(
            protect(over_sse if "SSE" in os.environ else server.streamable_http_app()),
            fd=int(sys.argv[1]),
            log_level="error",
        )
    else:
        asyncio.run(serve_stdio())
