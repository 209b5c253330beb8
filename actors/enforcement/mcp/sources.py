"""Where tools come from: a bag's Python file, or one of its upstream servers. Says how each is started."""

import os
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any, NamedTuple

import msgspec

from barry.actors.enforcement.mcp.upstream import ServerCommand, UpstreamError
from barry.bags import programs
from barry.bags.functions import ROLES_KEY
from barry.home import SHIPPED_BAGS
from barry.lifecycle import PYTHON
from barry.protocol.mcp import REMOTE_VARIABLE, Login, ToolSpec
from barry.protocol.policy import SANDBOXED_BAGS, PackedBag, ToolHints, UpstreamServer
from barry.protocol.secrets import RevealedSecrets
from barry.secrets.sources import undeclared

_RELAYED_KEYS = ("title", "outputSchema", "annotations", "icons")


class Caller(NamedTuple):
    """The identity, and the session if any, that a tool process works for."""

    identity: str
    secrets: RevealedSecrets
    session: str | None = None
    workspace: str | None = None
    environment: Mapping[str, str] | None = None
    enter_command: tuple[str, ...] = ()
    """Goes before a command that is to run in the session's sandbox."""
    client_capabilities: Callable[[], bytes] = lambda: b"{}"


class ProcessKey(NamedTuple):
    """Calls share a process only if all this is equal. An edit to a tools file makes a new key."""

    label: str
    identity: str
    workspace: str | None
    settings: bytes
    secrets: tuple[str | None, ...]
    file_versions: tuple[int, ...]
    session: str | None
    client_capabilities: bytes
    """A server's tools may depend on what it may ask of its client."""


class Source:
    def __init__(self, bag: PackedBag, server: UpstreamServer | None, caller: Caller) -> None:
        self.bag, self.server, self.caller = bag, server, caller
        self.name = server.name if server else None
        self.label = f"{bag.name}/{server.name}" if server and len(bag.servers) > 1 else str(bag.name)
        self.is_shipped = not server and Path(bag.folder).is_relative_to(SHIPPED_BAGS)
        self._secret_names = server.secrets if server else bag.secrets
        self._secrets = {name: value for name, value in caller.secrets.values.items() if name in self._secret_names}
        self._session = caller.session if ((server and server.host) or bag.host) == "session" else None
        self._workspace = caller.workspace if server and programs.uses_workspace(server) else None
        self._settings = msgspec.msgpack.encode([bag.folder, bag.environment, bag.stores, server], enc_hook=str)

    @classmethod
    def all_of(cls, bag: PackedBag, caller: Caller) -> list["Source"]:
        return [cls(bag, server, caller) for server in (*([None] if bag.tools_file else []), *bag.servers)]

    def key(self) -> ProcessKey:
        bag, secrets = self.bag, tuple(map(self._secrets.get, self._secret_names))
        watched = (
            []
            if self.server
            else [f"{bag.folder}/{bag.tools_file}", *filter(None, (it.migrations for it in bag.stores))]
        )
        try:
            file_versions = tuple(number for it in map(os.stat, watched) for number in (it.st_mtime_ns, it.st_size))
        except OSError as error:
            raise UpstreamError(f"the tools of `{bag.name}` can't be read: {error}") from None
        identity, capabilities = self.caller.identity, self.caller.client_capabilities() if self.server else b"{}"
        return ProcessKey(
            self.label, identity, self._workspace, self._settings, secrets, file_versions, self._session, capabilities
        )

    def listing_key(self, key: ProcessKey) -> ProcessKey:
        """A Python bag has the same tools in each of its processes. A server's may change with its state."""
        return key if self.server else key._replace(session=None)

    def check_secrets(self) -> None:
        for name in (name for name in self._secret_names if name not in (*self._secrets, *self.bag.optional_secrets)):
            problem = self.caller.secrets.problems.get(name) or undeclared(self.caller.identity, name)
            raise UpstreamError(f"`{self.label}` needs a secret: {str(problem).rstrip('.')}")

    def command(self, login: Login | None) -> ServerCommand:
        """A Python bag can list its tools without its secrets. A server can't be started without them."""
        bag, server = self.bag, self.server
        if not server:
            command = [
                *(self.caller.enter_command if bag.name in SANDBOXED_BAGS else ()),
                programs.python_of(bag),
                *PYTHON[1:],
                "-m",
                "barry.bags.host",
                msgspec.json.encode(bag, enc_hook=str).decode(),
            ]
            variables = programs.variables_of(bag, self._inherited(), self._secrets)
            return ServerCommand(command, (self._session and self.caller.workspace) or bag.folder, variables)
        self.check_secrets()
        if server.url:
            remote = programs.remote_of(bag, server, self._workspace, self._secrets, login)
            variables = {**os.environ, REMOTE_VARIABLE: msgspec.json.encode(remote, enc_hook=str).decode()}
            return ServerCommand(
                [*PYTHON, "-m", "barry.bags.remote"], "/", variables, self.caller.client_capabilities()
            )
        variables = programs.variables_of(bag, os.environ, self._secrets)
        return ServerCommand(
            programs.command_of(bag, programs.server_words(bag, server, self._workspace)),
            programs.server_folder(bag, server, self._workspace),
            variables | {name: self._filled(value) for name, value in server.env.items()},
            self.caller.client_capabilities(),
        )

    def _filled(self, text: str) -> str:
        return programs.fill_placeholders(text, self.bag, self._workspace, self._secrets)

    def _inherited(self) -> Mapping[str, str]:
        """Barry's own shell and file tools are part of the session. Any other bag gets only the secrets it declares."""
        if not self._session or self.caller.environment is None:
            return os.environ
        hidden = () if self.is_shipped else self.caller.secrets.values
        return {name: value for name, value in self.caller.environment.items() if name not in hidden}

    def specs(self, listing: list[dict[str, Any]]) -> list[ToolSpec]:
        return [self._spec(tool) for tool in listing]

    def _spec(self, tool: dict[str, Any]) -> ToolSpec:
        name, annotations = tool["name"], tool.get("annotations") or {}
        hints = self.server.tools.get(name, ToolHints()) if self.server else ToolHints(roles=tool["_meta"][ROLES_KEY])
        return ToolSpec(
            namespace=str(self.bag.namespace),
            name=name,
            description=tool.get("description") or "",
            access=hints.access or ("read" if annotations.get("readOnlyHint") is True else "write"),
            input_schema={"type": "object"} | (tool.get("inputSchema") or {}),
            roles=hints.roles,
            server=self.name,
            relayed={key: tool[key] for key in _RELAYED_KEYS if tool.get(key)},
        )
