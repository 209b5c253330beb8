"""An action, with all that it refers to looked up. A run stores these, so fields may only be added."""

from typing import Literal

from barry.protocol.policy import Limit, SlashCommand, Value, WorktreeRecipe

Json = str
"""Inputs, outputs and schemas travel as JSON text, which can hold numbers that the bus's format can't."""

LONGEST_INPUTS = 120 << 10  # bytes; they go in a variable, and the kernel passes none of more than 128 KiB
LONGEST_EVENT = 25 << 20  # GitHub's own limit. Inputs that an event takes past `LONGEST_INPUTS` go in no variable
LONGEST_OUTPUT = 10 << 20


class Program(Value):
    words: tuple[str, ...]
    folder: str
    needs: tuple[str, ...] = ()
    """The paths that a sandbox must show for the program to run."""
    is_python: bool = False
    """Whether its first word is the bag's Python."""


class Check(Value):
    command: str | None
    timeout: int
    hint: str | None = None
    files: tuple[str, ...] = ()


class Requirements(Value):
    tools: tuple[str, ...] = ()
    secrets: tuple[str, ...] = ()
    bins: tuple[str, ...] = ()


class Action(Value, kw_only=True):
    """It has exactly one of `prompt`, `program` and `message`, unless it has a `problem`."""

    name: str
    bag: str
    folder: str
    owner: str | None = None
    """For an action that runs a job: the job's bag, whose environment it runs in."""
    description: str = ""
    kind: Literal["prompt", "run", "job"] | None = None
    version: str | None = None
    context: Literal["session", "none"] = "none"
    prompt: str | None = None
    program: Program | None = None
    message: Json | None = None
    harness: str | None = None
    model: str | None = None
    instructions: tuple[str, ...] = ()
    steps: tuple[str, ...] = ()
    slash_command: SlashCommand | None = None
    requires: Requirements = Requirements()
    preflight: Check | None = None
    validate: Check | None = None
    input_schema: Json | None = None
    output_schema: Json | None = None
    timeout: float | None = None
    retries: int | None = None
    worker: bool = False
    env: dict[str, str] = {}
    secrets: tuple[str, ...] = ()
    problem: str | None = None
    worktree: WorktreeRecipe | None = None
    budget: Limit = Limit()
    idempotent: bool = False

    @property
    def id(self) -> str:
        return f"{self.bag}:{self.name}"
