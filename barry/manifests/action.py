"""`action.yaml`, and a bag's jobs: their shape, and the rules that one file can break by itself."""

from typing import Annotated, Any, Literal

from msgspec import Meta, field

from barry.manifests.bounds import NAME
from barry.manifests.convert import Section, matching
from barry.manifests.identity import SecretName
from barry.manifests.instruction import KEBAB_CASE
from barry.manifests.reader import ManifestError, origin_of
from barry.manifests.runs import BudgetEntry, WorktreeEntry
from barry.wording import listed

_LONGEST_DURATION = 10**9
Kebab = Annotated[str, matching(KEBAB_CASE, "lower-case letters and digits, joined by single dashes")]
ActionName = Annotated[str, matching(f"({NAME}:)?{KEBAB_CASE}", "an action's name, or `bag:name`")]
Assignment = Annotated[str, matching(r"[A-Z][A-Z0-9_]*=[\s\S]*", "`KEY=VALUE`, with the key in capitals")]
Duration = (
    Annotated[int, Meta(ge=1, le=_LONGEST_DURATION)]
    | Annotated[str, matching(r"[0-9]+((\.[0-9]+)?[smhd])?", "whole seconds, or a number with `s`, `m`, `h` or `d`")]
)
Retries = Annotated[int, Meta(ge=0, le=100)]

_SECONDS_IN = {"s": 1, "m": 60, "h": 3600, "d": 86400}
_KEYS_NOT_ALLOWED_WITH = {
    "prompt": "env secrets",
    "run": "steps instructions agent",
    "job": "steps instructions agent env secrets requires input_schema output_schema timeout preflight validate",
    "action": "env secrets requires input_schema output_schema preflight validate",
    "message": "env secrets requires preflight validate",
}


def seconds_in(duration: int | str) -> float:
    if isinstance(duration, int):
        return duration
    seconds = float(duration.rstrip("smhd")) * _SECONDS_IN.get(duration[-1], 1)
    if not 1 <= seconds <= _LONGEST_DURATION:
        raise ManifestError(origin_of(duration), f"`{duration}` must be from one second to 30 years.")
    return seconds


def _check_unique(names: list[str]) -> None:
    seen = set()
    for name in names:
        if (key := name.partition("=")[0]) in seen:
            raise ManifestError(origin_of(name), f"`{key}` is listed twice; keep one.")
        seen.add(key)


class PromptEntry(Section):
    format: Literal["markdown", "file"]
    """`markdown` takes `content`, and `file` takes `path`."""
    content: str | None = None
    """The prompt itself."""
    path: str | None = None
    """The file, in the action's folder, that holds the prompt."""

    def __post_init__(self) -> None:
        required, other = ("content", "path") if self.format == "markdown" else ("path", "content")
        if not getattr(self, required) or getattr(self, other):
            raise ValueError(f"needs `{required}`, and no `{other}`, with `format: {self.format}`")


class RunEntry(Section):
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


class AgentEntry(Section):
    agent: Annotated[str, matching("[a-z0-9-]+", "a harness id")] | None = None
    """A harness's id."""
    model: str | None = None
    """A model's id."""


class StepEntry(Section):
    action: ActionName
    """The action to run, as `name` or `bag:name`."""


class RequirementsEntry(Section):
    tools: list[str] = []
    """Tools that the prompt calls for."""
    secrets: list[SecretName] = []
    """Variables that its scripts read."""
    bins: list[str] = []
    """Programs that its scripts run."""

    def __post_init__(self) -> None:
        _check_unique(self.secrets)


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


class Contract(Section, kw_only=True):
    """What actions and jobs have in common."""

    version: str | None = None
    """Any text or number."""
    run: str | RunEntry | None = None
    """What Barry runs itself: a script in the action's folder, or a program with arguments."""
    requires: RequirementsEntry | None = None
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
    env: list[Assignment] = []
    """`KEY=VALUE` settings for the process of `run`. Not for secrets."""
    secrets: list[SecretName] = []
    """The secrets that the process of `run` gets."""
    idempotent: bool = False
    """Whether it is safe to retry after a push, a publish or a writing request."""

    def _check_kind(self, *kinds: str) -> None:
        present = [kind for kind in kinds if getattr(self, kind)]
        if len(present) != 1:
            raise ValueError(f"needs exactly one of {listed(kinds[:-1])} and `{kinds[-1]}`")
        not_allowed = _KEYS_NOT_ALLOWED_WITH[present[0]].split()
        if extra := [key for key in not_allowed if getattr(self, key, None) not in (None, [])]:
            raise ValueError(f"has `{present[0]}`, so it takes no {listed(extra)}")
        if self.input_schema is not None and self.input_schema.get("type") != "object":
            raise ValueError("needs `type: object` at the root of `input_schema`")
        if self.timeout:
            seconds_in(self.timeout)
        _check_unique(self.env)
        _check_unique(self.secrets)


class JobEntry(Contract, kw_only=True):
    """A bag's own work, which agents see only if an action offers it. Its paths start from the bag's folder."""

    description: Annotated[str, Meta(max_length=1024)] = ""
    """What it does."""
    action: ActionName | None = None
    """An action to run, in place of `run`."""
    message: dict[str, Any] | None = None
    """A request to Barry, in place of `run`. The inputs fill the fields that it leaves out."""
    retries: Retries | None = None
    """How many more attempts it gets after a failure or an interruption."""
    worker: bool = False
    """Whether it may go to a linked worker, when this machine is busy."""

    def __post_init__(self) -> None:
        self._check_kind("run", "action", "message")
        if self.worker and not self.run:
            raise ValueError("has `worker: true`, which needs `run`: a worker runs only programs")
        if self.worker and "BARRY_SECRET" in self.secrets:
            raise ValueError("has `worker: true`, and a worker is never given BARRY_SECRET")


class InlineAction(Contract, kw_only=True):
    """An action that is written under a schedule. Its paths start from the bag's folder."""

    name: Kebab | None = None
    """The schedule's, by default."""
    description: Annotated[str, Meta(max_length=1024)] = ""
    """What it does."""
    prompt: str | PromptEntry | None = None
    """What an agent is to do: Markdown, or where to find it."""
    job: str | None = None
    """The job that it offers: `name`, or `bag:name` with an optional `@version`."""
    agent: AgentEntry | None = None
    """The harness and model that a detached run prefers."""
    instructions: list[str] = []
    """Shared instructions to put before the prompt, by name."""
    steps: list[StepEntry] = []
    """The actions that it is made of, in order."""
    slash_command: bool = False
    """Offer it as `/name` in a harness's menu."""
    command_description: Annotated[str, Meta(max_length=200)] | None = None
    """A shorter description for that menu."""
    command_hint: Annotated[str, Meta(max_length=120)] | None = None
    """The arguments to show in that menu."""
    context: Literal["session", "none"] | None = None
    """`session` if the prompt needs the caller's conversation, or else `none`."""
    worktree: bool | WorktreeEntry = False
    """Work in a fresh git worktree of the workspace."""
    budget: BudgetEntry | None = None
    """The most that a run may spend, with its retries and the runs that it starts."""

    def __post_init__(self) -> None:
        self._check_kind("prompt", "run", "job")
        if self.context == "session" and not self.prompt:
            raise ManifestError(origin_of(self.context), "only a `prompt` action can have `context: session`.")
        for step in self.steps:
            if step.action == self.name:
                raise ManifestError(origin_of(step.action), "an action can't be its own step.")
        _check_unique([step.action for step in self.steps])


class ActionFile(InlineAction, kw_only=True):
    """One procedure: a `prompt` for an agent, a program to `run`, or a bag's `job`."""

    name: Kebab
    """What other actions and schedules call it."""
    description: Annotated[str, Meta(max_length=1024)]
    """What it does, and which requests it answers."""
