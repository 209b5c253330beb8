"""`python -m barry.bags.host BAG_AS_JSON`: serves one bag's Python tools, as an MCP server on stdio.

The daemon treats it like any other server, except that during a call it may send `barry/check` and `barry/call`.
"""

import ast
import inspect
import itertools
import os
import signal
import sys
import threading
import traceback
from collections.abc import Iterable, Mapping
from concurrent.futures import Future
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from types import ModuleType
from typing import Any, BinaryIO

import anyio
import anyio.from_thread
import anyio.to_thread
import msgspec

from barry.bags.api import CheckResult, ToolError
from barry.bags.database import Database
from barry.bags.functions import PythonTool, failure, load, result_of, tools_in
from barry.protocol import jsonrpc
from barry.protocol.policy import PackedBag

_CHECKS_AT_ONCE = 2000


class ToolServer:
    def __init__(
        self, bag: PackedBag, module: ModuleType, output: BinaryIO, portal: anyio.from_thread.BlockingPortal
    ) -> None:
        self.secrets = {name: os.environ[name] for name in bag.secrets if name in os.environ}
        self.stores = {store.name: Database.migrated(store) for store in bag.stores}
        self._tools = tools_in(module)
        self._listing = {"tools": [tool.describe() for tool in self._tools.values()]}
        self._output, self._portal = output, portal
        self._writing = threading.Lock()
        self._ids = itertools.count()
        self._calls: dict[jsonrpc.Id, Future[None]] = {}
        self._requests: dict[jsonrpc.Id, Future[Any]] = {}

    def handle(self, message: jsonrpc.RpcMessage) -> None:
        params = message.parameters()
        match message.method, message.id:
            case "initialize", id if id is not None:
                info = {"name": "barry-tool-host", "version": "1"}
                answer = {"protocolVersion": params["protocolVersion"], "capabilities": {"tools": {}}}
                self.send(jsonrpc.result(id, answer | {"serverInfo": info}))
            case "tools/list", id if id is not None:
                self.send(jsonrpc.result(id, self._listing))
            case "tools/call", id if id is not None:
                self._calls[id] = self._portal.start_task_soon(self._answer, id, params)
                self._calls[id].add_done_callback(partial(self._calls.pop, id))
            case "notifications/cancelled", _ if call := self._calls.get(params["requestId"]):
                call.cancel()
            case None, id if id in self._requests:
                self._requests.pop(id).set_result(message)

    def cancel_all(self) -> None:
        for call in list(self._calls.values()):
            call.cancel()

    def send(self, line: bytes) -> None:
        with self._writing:
            self._output.write(line)
            self._output.flush()

    def ask(self, method: str, params: dict[str, Any]) -> Any:
        id = next(self._ids)
        self._requests[id] = reply = Future[Any]()
        self.send(jsonrpc.request(id, method, params))
        answer = reply.result()
        if answer.error:
            raise ToolError(answer.error.message)
        return msgspec.json.decode(answer.result)

    async def _answer(self, id: jsonrpc.Id, params: dict[str, Any]) -> None:
        meta = params["_meta"]
        context = CallContext(self, id, meta["barry/session"], meta["barry/identity"], Path(meta["barry/workspace"]))
        try:
            line = jsonrpc.result(id, await _run(self._tools[params["name"]], params["arguments"], context))
        except ToolError as error:
            line = jsonrpc.result(id, failure(str(error)))
        except BaseException as error:  # even a cancellation, which may be the tool's own; a late answer is dropped
            if not isinstance(error, anyio.get_cancelled_exc_class()):
                traceback.print_exc()
            line = jsonrpc.result(id, failure(f"{type(error).__name__}: {error}"))
        too_large = len(line) > jsonrpc.MAX_RESULT
        self.send(jsonrpc.result(id, failure("the result is over Barry's limit of 32 MiB")) if too_large else line)


async def _run(tool: PythonTool, arguments: dict[str, Any], context: "CallContext") -> dict[str, Any]:
    call = partial(tool.function, **tool.keywords(arguments, context))
    if inspect.iscoroutinefunction(tool.function):
        return result_of(await call())
    return result_of(await anyio.to_thread.run_sync(call, abandon_on_cancel=True))


@dataclass
class CallContext:
    _host: ToolServer
    _call: jsonrpc.Id
    session: str | None
    identity: str
    workspace: Path

    def __post_init__(self) -> None:
        self.secrets, self.stores = self._host.secrets, self._host.stores

    def check(self, call: Mapping[str, str | Path]) -> CheckResult:
        return self.check_all([call])[0]

    def check_all(self, calls: Iterable[Mapping[str, str | Path]]) -> list[CheckResult]:
        probes = ({kind: str(text).encode(errors="replace").decode() for kind, text in call.items()} for call in calls)
        results: list[CheckResult] = []
        while batch := list(itertools.islice(probes, _CHECKS_AT_ONCE)):
            results += map(CheckResult._make, self._host.ask("barry/check", {"call": self._call, "probes": batch}))
        return results

    def call(self, message: Mapping[str, Any]) -> Any:
        return self._host.ask("barry/call", {"call": self._call, "message": message})

    def progress(self, done: float, total: float | None = None, message: str | None = None) -> None:
        fields = {"progressToken": self._call, "progress": done, "total": total, "message": message}
        self._host.send(
            jsonrpc.notification("notifications/progress", {k: v for k, v in fields.items() if v is not None})
        )


def load_tools(path: Path) -> ModuleType:
    """The tools file can import the modules beside it."""
    sys.path.append(str(path.parent))
    return load(path, "bag_tools")


def backend_of(tools_file: Path) -> str:
    """Async tools run on asyncio, or on trio if their file imports it."""
    for node in ast.walk(ast.parse(tools_file.read_bytes())):
        modules = [it.name for it in node.names] if isinstance(node, ast.Import) else []
        modules += [node.module or ""] if isinstance(node, ast.ImportFrom) else []
        if any(name.partition(".")[0] == "trio" for name in modules):
            return "trio"
    return "asyncio"


def main() -> None:
    # The tools get harmless standard streams, so that a stray `print` or `input` can't reach the wire.
    requests, output = open(os.dup(0), "rb"), open(os.dup(1), "wb")  # noqa: SIM115 (held until exit)
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
    os.dup2(2, 1)
    bag = msgspec.json.decode(sys.argv[1], type=PackedBag)
    sys.dont_write_bytecode = True  # the bag's folder is the user's
    module = load_tools(tools_file := Path(bag.folder, bag.tools_file or ""))
    with anyio.from_thread.start_blocking_portal(backend_of(tools_file)) as portal:
        host = ToolServer(bag, module, output, portal)
        with suppress(KeyboardInterrupt, ConnectionError):  # a daemon that is killed may reset the connection
            # Only after the portal has started: one that is interrupted while it starts waits for its thread for ever.
            signal.signal(signal.SIGTERM, signal.default_int_handler)
            for line in requests:
                host.handle(jsonrpc.decode(line))
        # Async tools get a moment to clean up. A sync one can't be interrupted, and isn't waited for.
        threading.Timer(1, os._exit, [0]).start()
        host.cancel_all()
    os._exit(0)


if __name__ == "__main__":
    main()
