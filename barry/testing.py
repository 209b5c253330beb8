"""Calling a bag's Python tools from a test, with the real guards and no daemon."""

import inspect
import tempfile
import weakref
from collections.abc import Iterable, Mapping, Sequence
from functools import partial
from pathlib import Path
from typing import Any

import anyio
import msgspec

from barry.bags import offer
from barry.bags.api import CheckResult, ToolError
from barry.bags.database import Database
from barry.bags.functions import ROLES_KEY, tools_in
from barry.bags.host import backend_of, load_tools
from barry.catalog.definitions import Definitions
from barry.catalog.library import Library
from barry.catalog.packing import packed_bag
from barry.catalog.registry import Registry
from barry.home import Home
from barry.policy.calls import call_from_probe
from barry.policy.decide import CompiledPolicy, decide_with_full_budget
from barry.protocol.mcp import ToolSpec
from barry.protocol.policy import Grant, Policy
from barry.protocol.resolver import Probe


class BagTester:
    """A bag with fresh stores, under the bounds that it enforces and any more that are named."""

    def __init__(
        self, folder: str | Path, *, workspace: str | Path, secrets: Mapping[str, str] = {}, bounds: Sequence[str] = ()
    ) -> None:
        scratch = tempfile.TemporaryDirectory(prefix="barry-test-")
        weakref.finalize(self, scratch.cleanup)
        library = Library(Home(Path(scratch.name)), Registry())
        bag = library.bag_at(Path(folder).resolve())
        definitions = Definitions(library.base, {bag.name: bag})
        names = [*definitions.enforced, *(bag.qualified(name, bag.file.bounds) for name in bounds)]
        self._bag = packed_bag(library, library.base, bag)
        self._policy = Policy(
            workspace=str(Path(workspace).resolve()),
            user_home=str(Path.home()),
            grants=(Grant(bag.namespace, "readwrite", bag.name),),
            bounds=tuple(map(definitions.bound, names)),
        )
        self._module = load_tools(tools_file := bag.folder / (bag.file.tools or "tools.py"))
        self._backend = backend_of(tools_file)
        self._context = _Context(
            CompiledPolicy(self._policy), secrets, {it.name: Database.migrated(it) for it in self._bag.stores}
        )

    def call(self, tool: str, /, **arguments: Any) -> Any:
        """What the function returns. Raises `ToolError` if the guards don't allow the call."""
        python_tool = tools_in(self._module)[tool]
        described = python_tool.describe()
        access: Any = "read" if described["annotations"]["readOnlyHint"] else "write"
        spec = ToolSpec(self._bag.namespace, tool, "", access, described["inputSchema"], described["_meta"][ROLES_KEY])
        plain_arguments = msgspec.to_builtins(arguments, enc_hook=str)
        call, judged = offer.prepare(offer.OfferedTool.of(self._bag, spec), plain_arguments, self._policy)
        if (decision := decide_with_full_budget(self._context.compiled, call)).verdict != "allow":
            raise ToolError(decision.reason)
        run = partial(python_tool.function, **python_tool.keywords(judged, self._context))
        return anyio.run(run, backend=self._backend) if inspect.iscoroutinefunction(python_tool.function) else run()


class _Context:
    session = "test"
    identity = "base"

    def __init__(self, compiled: CompiledPolicy, secrets: Mapping[str, str], stores: Mapping[str, Database]) -> None:
        self.compiled, self.secrets, self.stores = compiled, secrets, stores
        self.workspace = Path(compiled.policy.workspace)

    def check(self, call: Mapping[str, str | Path]) -> CheckResult:
        probe = msgspec.convert({kind: str(text) for kind, text in call.items()}, Probe)
        decision = decide_with_full_budget(self.compiled, msgspec.structs.replace(call_from_probe(probe), tool=None))
        return CheckResult(decision.verdict == "allow", decision.reason)

    def check_all(self, calls: Iterable[Mapping[str, str | Path]]) -> list[CheckResult]:
        return list(map(self.check, calls))

    def call(self, message: Mapping[str, Any]) -> Any:
        raise ToolError("there is no daemon to call in a test")

    def progress(self, done: float, total: float | None = None, message: str | None = None) -> None:
        pass
