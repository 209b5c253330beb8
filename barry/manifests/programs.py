"""The parts of `bag.yaml` that name something to run or reach: MCP servers, hooks and services."""

import re
import shlex
from collections.abc import Iterable
from typing import Annotated, Literal

from msgspec import Meta

from barry.manifests.convert import Section, matching
from barry.manifests.reader import ManifestError, origin_of
from barry.protocol.policy import HookEvent

PLACEHOLDER = re.compile(r"\$\{(?:secret:(?P<secret>[^}]*)|(?P<place>workspace|bag))\}")
_LOOPBACK_URL = r"http://(127\.0\.0\.1|localhost|\[::1\]):\d+/\S*"
_ANY_PLACEHOLDER = re.compile(r"\$\{[^}]*\}")


def secrets_in(texts: Iterable[str | None]) -> dict[str, str]:
    """Each `${secret:NAME}`, with where it is written."""
    secrets = ((match["secret"], text) for text in texts if text for match in PLACEHOLDER.finditer(text))
    return {name: origin_of(text) for name, text in secrets if name is not None}


def _check_command(text: str) -> None:
    try:
        words = shlex.split(text)
    except ValueError as error:
        raise ManifestError(origin_of(text), f"`run` can't be read as a command: {str(error).lower()}.") from None
    if not words:
        raise ManifestError(origin_of(text), "`run` is empty; name a script in the bag, or a program.")


class ToolEntry(Section):
    access: Literal["read", "write"] | None = None
    """In place of the server's own `readOnlyHint`."""
    reads: list[str] | None = None
    """The arguments that are files which the tool reads. With any of these four lists, no argument is guessed at."""
    writes: list[str] | None = None
    """The arguments that are files which it creates, changes or removes."""
    shell: list[str] | None = None
    """The arguments that are shell commands."""
    urls: list[str] | None = None
    """The arguments that are URLs which it connects to."""


class OAuthEntry(Section):
    client_id: str
    """Of the client that you registered with the service."""
    client_secret: Annotated[str, matching(r"\$\{secret:[^}]+\}", "`${secret:NAME}`")] | None = None
    """As `${secret:NAME}`, if the client has one."""
    issuer: Annotated[str, matching(r"https?://\S+", "a URL")] | None = None
    """The only authorization server that is given these. By default, the first that the MCP server names."""
    scopes: list[str] | None = None
    """In place of those that the MCP server suggests."""
    redirect_uri: Annotated[str, matching(_LOOPBACK_URL, "a URL such as http://127.0.0.1:8765/callback")] | None = None
    """As you registered it. By default http://127.0.0.1/callback, on any free port."""


class ServerEntry(Section):
    command: str | None = None
    """A program that speaks MCP on its standard streams. Not with `url`."""
    args: list[str] = []
    """Its arguments. `${workspace}` and `${bag}` stand for those folders."""
    env: dict[str, str] = {}
    """Its variables. `${secret:NAME}` stands for a secret that the bag declares."""
    cwd: str | None = None
    """The folder that it runs in. By default the bag's, or the workspace if any other value names `${workspace}`."""
    url: str | None = None
    """A server that speaks streamable HTTP, or the older SSE. Not with `command`."""
    headers: dict[str, str] = {}
    """Sent with each request. `${secret:NAME}` works here too."""
    oauth: bool | OAuthEntry = False
    """Whether each identity signs in, with `barry bag login`. Give a client if the service registers none itself."""
    host: Literal["identity", "session"] | None = None
    """Whether an identity's sessions share the server, or each has its own. By default, as the bag's `host` says."""
    tools: dict[str, ToolEntry] = {}
    """Corrections, by tool, where the server's hints and its arguments' names fall short."""
    aliases: list[str] = []
    """Its other names in harnesses' settings, so that their rules on its tools hold here too."""
    disabled_tools: list[str] = []
    """Tools that are hidden and refused, by name or glob."""
    enabled_tools: list[str] | None = None
    """If present, the only tools that are offered, by name or glob."""

    def __post_init__(self) -> None:
        if bool(self.command) == bool(self.url):
            raise ValueError("needs either `command` or `url`")
        if self.command and (self.headers or self.oauth):
            raise ValueError("has a `command`, so it takes `env` and not `headers` or `oauth`")
        if self.url and (self.args or self.env):
            raise ValueError("has a `url`, so it takes `headers` and not `args` or `env`")
        if self.url and self.cwd:
            raise ValueError("has a `url`, so it takes no `cwd`")
        if self.url and not self.url.startswith(("http://", "https://", "${secret:")):
            raise ManifestError(origin_of(self.url), "`url` must start with http:// or https://.")
        for origin in secrets_in([self.command, *self.args, self.cwd]).values():
            raise ManifestError(origin, "every user can read a command line, so pass the secret in `env`.")
        runs_script = any(re.fullmatch(r"-[a-z]*[ce]", word) for word in self.args)  # a script has its own `${…}`
        for text in (*self.settings(), self.cwd or "", *([] if runs_script else [self.command or "", *self.args])):
            for placeholder in filter(lambda it: not PLACEHOLDER.fullmatch(it), _ANY_PLACEHOLDER.findall(text)):
                problem = f"`{placeholder}` stands for nothing; use `${{secret:NAME}}`, `${{workspace}}` or `${{bag}}`."
                raise ManifestError(origin_of(text), problem)

    def settings(self) -> list[str]:
        """The values that may hold a secret."""
        client = () if isinstance(self.oauth, bool) else (self.oauth.client_id, self.oauth.client_secret)
        return [*self.env.values(), *self.headers.values(), *filter(None, [self.url, *client])]


class HookEntry(Section):
    event: HookEvent
    """When it runs. A non-zero exit from `before-tool` or `session-start` denies."""
    run: str
    """A script in the bag, or a program, with any arguments. It gets JSON on its standard input."""
    tools: list[str] = []
    """Only for these tools: names, kinds such as `Bash`, or globs."""
    timeout: Annotated[int, Meta(ge=1, le=60)] = 10
    """In seconds. Running out of time counts as a non-zero exit."""

    def __post_init__(self) -> None:
        _check_command(self.run)
        if self.tools and not self.event.endswith("-tool"):
            raise ValueError(f"runs at `{self.event}`, so it takes no `tools`")


class ServiceEntry(Section):
    run: str
    """A script in the bag, or a program, with any arguments. It is restarted whenever it ends."""

    def __post_init__(self) -> None:
        _check_command(self.run)
