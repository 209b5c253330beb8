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
    content: str | None = None
    path: str | None = None

    def __post_init__(self) -> None:
        wanted, other = ("content", "path") if self.format == "markdown" else ("path", "content")
        if not getattr(self, wanted) or getattr(self, other):
            raise ValueError(f"needs `{wanted}`, and no `{other}`, with `format: {self.format}`")


class Run(Section):
    entry: str | None = None
    command: str | None = None
    args: list[str] = []
    working_directory: str | None = field(default=None, name="working-directory")

    def __post_init__(self) -> None:
        if bool(self.entry) == bool(self.command):
            raise ValueError("needs exactly one of `entry` and `command`")


class Agent(Section):
    agent: Annotated[str, matching("[a-z0-9-]+", "a harness id")] | None = None
    model: str | None = None


class Step(Section):
    action: ActionName


class Requirements(Section):
    tools: list[str] = []
    secrets: list[SecretName] = []
    bins: list[str] = []

    def __post_init__(self) -> None:
        _each_once(self.secrets)


class Preflight(Section):
    command: str
    timeout: Annotated[int, Meta(ge=1, le=60)] = 15
    hint: Annotated[str, Meta(max_length=500)] | None = None


class Validation(Section):
    files_exist: list[str] = []
    command: str | None = None
    timeout: Annotated[int, Meta(ge=1, le=600)] = 60

    def __post_init__(self) -> None:
        if not (self.files_exist or self.command):
            raise ValueError("needs `files_exist`, `command` or both")


class ActionFile(Section):
    name: Kebab
    description: Annotated[str, Meta(max_length=1024)]
    version: str | int | float | None = None
    prompt: str | Prompt | None = None
    run: str | Run | None = None
    job: str | None = None
    agent: Agent | None = None
    instructions: list[str] = []
    steps: list[Step] = []
    slash_command: bool = False
    command_description: Annotated[str, Meta(max_length=200)] | None = None
    command_hint: Annotated[str, Meta(max_length=120)] | None = None
    requires: Requirements | None = None
    preflight: Preflight | None = None
    validate: Validation | None = None
    input_schema: dict[str, Any] | None = None
    output_schema: dict[str, Any] | None = None
    timeout: Duration | None = None
    context: Literal["session", "none"] | None = None
    env: list[Assignment] = []
    secrets: list[SecretName] = []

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
