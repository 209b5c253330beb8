"""`action.yaml`: its shape, and the rules that one file can break by itself."""

from typing import Annotated, Any, Literal

from msgspec import Meta, field

from barry.manifests.bounds import NAME
from barry.manifests.convert import Section, matching
from barry.manifests.identity import SecretName
from barry.manifests.reader import ManifestError, origin_of
from barry.wording import listed

_KEBAB = "[a-z0-9]+(-[a-z0-9]+)*"
Kebab = Annotated[str, matching(_KEBAB, "lower-case letters and digits, joined by single dashes")]
ActionName = Annotated[str, matching(f"({NAME}:)?{_KEBAB}", "an action's name, or `bag:name`")]
Assignment = Annotated[str, matching(r"[A-Z][A-Z0-9_]*=[\s\S]*", "`KEY=VALUE`, with the key in capitals")]
Duration = (
    Annotated[int, Meta(ge=1, le=10**9)]
    | Annotated[str, matching(r"[0-9]+(\.[0-9]+)?[smhd]", "whole seconds, or a number with `s`, `m`, `h` or `d`")]
)

_EXCLUDES = {
    "prompt": ("env", "secrets"),
    "run": ("steps", "instructions", "agent"),
    "job": (
        *("steps", "instructions", "agent", "env", "secrets", "requires"),
        *("input_schema", "output_schema", "timeout", "preflight", "validate"),
    ),
}


def _each_once(names: list[str]) -> None:
    seen = set()
    for name in names:
        if (key := name.partition("=")[0]) in seen:
            raise ManifestError(origin_of(name), f"`{key}` is listed twice; keep one.")
        seen.add(key)


class Prompt(Section):
    format: Literal["markdown", "file"]
    """`markdown` takes `content`, and `file` takes `path`."""
    content: str | None = None
    """The prompt itself."""
    path: str | None = None
    """The file, in the action's folder, that holds the prompt."""

    def __post_init__(self) -> None:
        wanted, other = ("content", "path") if self.format == "markdown" else ("path", "content")
        if not getattr(self, wanted) or getattr(self, other):
            raise ValueError(f"needs `{wanted}`, and no `{other}`, with `format: {self.format}`")


class Run(Section):
    entry: str | None = None
    """A JavaScript or TypeScript file in the action's folder. Not with `command`."""
    command: str | None = None
    """A program. Not with `entry`."""
    args: list[str] = []
    """Its arguments."""
    working_directory: str | None = field(default=None, name="working-directory")
    """Where it runs, relative to the action's folder."""

    def __post_init__(self) -> None:
        if bool(self.entry) == bool(self.command):
            raise ValueError("needs exactly one of `entry` and `command`")


class Agent(Section):
    agent: Annotated[str, matching("[a-z0-9-]+", "a harness id")] | None = None
    """A harness's id."""
    model: str | None = None
    """A model's id."""


class Step(Section):
    action: ActionName
    """The action to run, as `name` or `bag:name`."""


class Requirements(Section):
    tools: list[str] = []
    """Tools that the prompt calls for."""
    secrets: list[SecretName] = []
    """Variables that its scripts read."""
    bins: list[str] = []
    """Programs that its scripts run."""

    def __post_init__(self) -> None:
        _each_once(self.secrets)


class Preflight(Section):
    command: str
    """A shell command that exits with 0 when all is ready."""
    timeout: Annotated[int, Meta(ge=1, le=60)] = 15
    """Its time limit, in seconds."""
    hint: Annotated[str, Meta(max_length=500)] | None = None
    """What to do if it fails."""


class Validation(Section):
    files_exist: list[str] = []
    """Paths that the run must leave behind."""
    command: str | None = None
    """A shell command that must exit with 0."""
    timeout: Annotated[int, Meta(ge=1, le=600)] = 60
    """The command's time limit, in seconds."""

    def __post_init__(self) -> None:
        if not (self.files_exist or self.command):
            raise ValueError("needs `files_exist`, `command` or both")


class ActionFile(Section):
    """One procedure: a `prompt` for an agent, a program to `run`, or a bag's `job`."""

    name: Kebab
    """What other actions and schedules call it."""
    description: Annotated[str, Meta(max_length=1024)]
    """What it does, and which requests it answers."""
    version: str | int | float | None = None
    """Any text or number."""
    prompt: str | Prompt | None = None
    """What an agent is to do: Markdown, or where to find it."""
    run: str | Run | None = None
    """What Barry runs itself: a script in the action's folder, or a program with arguments."""
    job: str | None = None
    """The job that it offers: `name`, or `bag:name` with an optional `@version`."""
    agent: Agent | None = None
    """The harness and model that a detached run prefers."""
    instructions: list[str] = []
    """Shared instructions to put before the prompt, by name."""
    steps: list[Step] = []
    """The actions that it is made of, in order."""
    slash_command: bool = False
    """Offer it as `/name` in a harness's menu."""
    command_description: Annotated[str, Meta(max_length=200)] | None = None
    """A shorter description for that menu."""
    command_hint: Annotated[str, Meta(max_length=120)] | None = None
    """The arguments to show in that menu."""
    requires: Requirements | None = None
    """What it expects to find. Anything missing is a warning."""
    preflight: Preflight | None = None
    """An advisory check before the work starts."""
    validate: Validation | None = None
    """Checks that a finished run must pass."""
    input_schema: dict[str, Any] | None = None
    """A JSON Schema for its inputs, with `type: object`."""
    output_schema: dict[str, Any] | None = None
    """A JSON Schema for its result."""
    timeout: Duration | None = None
    """How long a run may take: seconds, or a number with `s`, `m`, `h` or `d`."""
    context: Literal["session", "none"] | None = None
    """`session` if the prompt needs the caller's conversation, or else `none`."""
    env: list[Assignment] = []
    """`KEY=VALUE` settings for a `run` action's process. Not for secrets."""
    secrets: list[SecretName] = []
    """The secrets that a `run` action's process gets."""

    def __post_init__(self) -> None:
        kinds = [kind for kind in _EXCLUDES if getattr(self, kind)]
        if len(kinds) != 1:
            raise ValueError("needs exactly one of `prompt`, `run` and `job`")
        if extra := [key for key in _EXCLUDES[kinds[0]] if getattr(self, key)]:
            raise ValueError(f"is a `{kinds[0]}` action, which takes no {listed(extra)}")
        if self.context == "session" and not self.prompt:
            raise ManifestError(origin_of(self.context), f"the context of a `{kinds[0]}` action is always `none`.")
        if self.input_schema is not None and self.input_schema.get("type") != "object":
            raise ValueError("needs `type: object` at the root of `input_schema`")
        children = [step.action for step in self.steps]
        if self.name in children:
            raise ManifestError(origin_of(children[children.index(self.name)]), "an action can't be its own step.")
        for names in (children, self.env, self.secrets):
            _each_once(names)
