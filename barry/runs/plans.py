"""A run's plan, and how the run progresses through it as each task ends. Nothing here does I/O or reads a clock.

The plan is fixed and stored as the run starts, so no later edit to a manifest changes the run. A task's id includes
`Progress.serial`, which every change raises, so the stored state alone says which keeper to look for after a restart.
"""

from typing import Any, Literal, NamedTuple

from msgspec.structs import replace

from barry.protocol.actions import Action, Json
from barry.protocol.policy import Budget, PackedBag, Value
from barry.protocol.resolver import Selection
from barry.protocol.runs import Notify, Source, Status, TaskOutcome, TaskResult
from barry.protocol.sessions import Launch, SessionGrant
from barry.runs.contracts import accepted_inputs, as_json, properties_of

Note = tuple[Source, str]
Phase = Literal["setup", "preflight", "work", "validate"]

_ATTEMPTS_IF_INTERRUPTED = 3
_MOST_STALLS = 10
LONGEST_PAUSE = 60
_LONGEST_RESULT = 100_000
_PROCESS_SECONDS = 600
_AGENT_SECONDS = SETUP_SECONDS = 1800


class Tree(NamedTuple):
    action: Action
    children: tuple["Tree", ...] = ()


class Step(Value):
    action: Action
    inputs: Json
    children: tuple[int, ...] = ()
    """The indexes of the steps whose results its prompt combines."""
    preamble: str = ""
    warnings: tuple[str, ...] = ()
    retries: int | None = None
    agent: Launch | None = None
    """None unless a fresh agent does it."""
    bag: PackedBag | None = None
    dependencies: tuple[str, ...] = ()
    setup: str | None = None
    """On a run's first step, the command that prepares its worktree."""

    @property
    def phases(self) -> list[Phase]:
        present: dict[Phase, object] = {
            "setup": self.setup,
            "preflight": self.action.preflight,
            "work": True,
            "validate": self.action.validate,
        }
        return [phase for phase, part in present.items() if part]

    def seconds_for(self, phase: Phase) -> float:
        if phase == "setup":
            return SETUP_SECONDS
        check = {"preflight": self.action.preflight, "validate": self.action.validate}.get(phase)
        return check.timeout if check else self.action.timeout or (_AGENT_SECONDS if self.agent else _PROCESS_SECONDS)


class Plan(Value, kw_only=True):
    steps: tuple[Step, ...]
    """The steps of a composite action are flattened, with its own prompt last."""
    selection: Selection
    granted: SessionGrant
    sandbox: str
    environment: dict[str, str]
    """Only basic variables, such as PATH."""
    secrets: tuple[str, ...] = ()
    """The names of the identity's secrets."""
    is_inline: bool = False
    """Whether the session that started it carries out its prompts."""
    worktree: str | None = None
    notify: Notify = "failures"

    @property
    def can_run_on_worker(self) -> bool:
        """Whether a worker may run it. A worker has none of this machine's sessions, worktrees or stores."""
        step = self.steps[-1]
        is_tied = self.granted.starter or self.worktree or (step.bag and step.bag.stores)
        return step.action.worker and not is_tied

    def budgets_of_step(self, run: str, index: int) -> list[Budget]:
        """Those of the step's action, and of each composite that it is part of."""
        budgets, parts = [], {index}
        for place, step in enumerate(self.steps):
            if place in parts or parts.intersection(step.children):
                parts.add(place)
                budgets.append(
                    Budget(f"{run}/{place}", f"the budget of the action `{step.action.name}`", step.action.budget)
                )
        return [budget for budget in budgets if budget.limit.is_set]

    @property
    def needs_its_caller(self) -> bool:
        return self.is_inline and any(step.action.prompt for step in self.steps)

    @property
    def seconds(self) -> float | None:
        """The time limit of the whole run: a composite's `timeout` covers its steps too."""
        return self.steps[-1].action.timeout if len(self.steps) > 1 and not self.is_inline else None


def steps_of(tree: Tree, inputs: dict[str, Any]) -> list[Step]:
    """A step gets those of its parent's inputs that it declares, or all if it declares none. Raises `Refusal`."""
    steps: list[Step] = []

    def add(tree: Tree, offered: dict[str, Any]) -> int:
        own = accepted_inputs(tree.action, offered)
        children = tuple(add(child, _inputs_for(child.action, own)) for child in tree.children)
        steps.append(Step(tree.action, as_json(own), children))
        return len(steps) - 1

    add(tree, inputs)
    return steps


def _inputs_for(action: Action, inputs: dict[str, Any]) -> dict[str, Any]:
    if action.input_schema is None:
        return inputs
    declared = properties_of(action)
    return {name: value for name, value in inputs.items() if name in declared}


class Progress(Value, kw_only=True):
    status: Status = "running"
    error: str | None = None
    serial: int = 0
    step: int = 0
    phase: Phase
    attempt: int = 1
    most_attempts: int = 1
    stalls: int = 0
    """Tries at this phase that cost no attempt, since they did none of the work."""
    not_before: float = 0
    deadline: float | None = None
    results: tuple[Json, ...] = ()
    preflight: str | None = None
    """The report of this step's preflight."""
    is_remote: bool = False
    """Whether the task is for a worker, which does the step's checks along with its work."""
    is_waiting: bool = False
    """Whether it is back in the queue, after a try on a worker."""


def initial_progress(plan: Plan, now: float) -> tuple[Progress, list[Note]]:
    progress = Progress(phase=plan.steps[0].phases[0], deadline=plan.seconds and now + plan.seconds)
    return progress, _step_start_notes(plan, progress)


def offered_to_workers(before: Progress) -> Progress:
    return replace(before, serial=before.serial + 1, phase="work", is_remote=True)


def advance(
    plan: Plan, before: Progress, result: TaskResult, now: float, sent: str | None = None
) -> tuple[Progress, list[Note]]:
    """The progress after a task has ended with `result`, and the lines to add to the run's history.

    `sent` is the first thing that the step has sent off the machine.
    """
    progress, step = replace(before, serial=before.serial + 1), plan.steps[before.step]
    match before.phase, result.how:
        case _, "cancelled":
            return replace(progress, status="cancelled"), [("barry", "cancelled")]
        case _, "unstarted" if before.is_remote:
            waiting = replace(progress, phase=step.phases[0], is_remote=False, is_waiting=True, not_before=now + 1)
            return waiting, [("barry", f"it is back in the queue, as {result.detail}")]
        case (_, "unstarted") | ("validate", "interrupted") if before.stalls < _MOST_STALLS:
            stalled = replace(progress, stalls=before.stalls + 1, not_before=now + _pause(before.stalls + 1))
            return stalled, [("barry", f"{before.phase} starts again, as {result.detail}")]
        case "setup", "finished":
            return replace(progress, phase=step.phases[1], stalls=0), [("barry", "its worktree is set up")]
        case "preflight", how if how != "hopeless":
            report = preflight_report(step, result)
            working = replace(progress, phase="work", stalls=0, preflight=report)
            return working, [("barry" if how == "finished" else "warning", report)]
        case "work", "finished":
            return _next(plan, replace(progress, results=(*before.results[: before.step], result.detail)))
        case "validate", "finished":
            return _next(plan, progress)
    return _after_failure(plan, progress, result, now, sent)


def _next(plan: Plan, progress: Progress) -> tuple[Progress, list[Note]]:
    if progress.phase != plan.steps[progress.step].phases[-1] and not progress.is_remote:
        return replace(progress, phase="validate", stalls=0), []
    if progress.step + 1 == len(plan.steps):
        return replace(progress, status="succeeded"), [("barry", "succeeded")]
    index, results = progress.step + 1, (*progress.results[:-1], _shortened(progress.results[-1]))
    first_phase = plan.steps[index].phases[0]
    progress = replace(progress, step=index, phase=first_phase, attempt=1, stalls=0, results=results, preflight=None)
    return progress, _step_start_notes(plan, progress)


def _after_failure(
    plan: Plan, progress: Progress, result: TaskResult, now: float, sent: str | None
) -> tuple[Progress, list[Note]]:
    step, attempt = plan.steps[progress.step], progress.attempt
    cause = {"setup": "its worktree's setup failed: ", "validate": "validation failed: "}.get(progress.phase, "")
    cause += result.detail
    cause = f"step `{step.action.name}`: {cause}" if len(plan.steps) > 1 else cause
    resumes = now + _pause(attempt)
    if attempt >= _attempts_allowed(step, progress.phase, result.how) or resumes > (progress.deadline or resumes):
        error = f"{cause} (attempt {attempt})" if attempt > 1 else cause
        return replace(progress, status="failed", error=error), [("barry", f"failed: {error}")]
    if sent and not step.action.idempotent:
        error = f"{cause}. It is not retried, since `{sent}` may have left the machine. Check that, and start it again"
        return replace(progress, status="failed", error=error), [("barry", f"failed: {error}")]
    phase: Phase = "setup" if progress.phase == "setup" else "work"
    most = max(progress.most_attempts, attempt + 1)
    retry = replace(progress, phase=phase, attempt=attempt + 1, most_attempts=most, stalls=0, not_before=resumes)
    retry = replace(retry, is_remote=False, is_waiting=progress.is_remote)
    what = "was interrupted" if result.how == "interrupted" else "failed"
    return retry, [
        ("barry", f"attempt {attempt} {what}: {cause}. Attempt {attempt + 1} follows in {_pause(attempt)} s")
    ]


def _attempts_allowed(step: Step, phase: Phase, how: TaskOutcome) -> int:
    is_inline_prompt = step.action.prompt and not step.agent
    if is_inline_prompt or how in ("hopeless", "unstarted") or (phase, how) == ("validate", "interrupted"):
        return 1
    if step.retries is not None:
        return step.retries + 1
    return _ATTEMPTS_IF_INTERRUPTED if how == "interrupted" else 1


def _pause(failures: int) -> int:
    return min(1 << (failures - 1), LONGEST_PAUSE)


def _step_start_notes(plan: Plan, progress: Progress) -> list[Note]:
    step = plan.steps[progress.step]
    index = f"step {progress.step + 1} of {len(plan.steps)}: " if len(plan.steps) > 1 else ""
    return [("barry", f"{index}started `{step.action.name}`"), *(("warning", it) for it in step.warnings)]


def preflight_report(step: Step, result: TaskResult) -> str:
    if result.how == "finished":
        return "preflight passed"
    hint = step.action.preflight and step.action.preflight.hint
    outcome = "failed" if result.how == "failed" else "is unknown"
    return f"preflight {outcome}: {result.detail.rstrip('.')}." + (f" {hint}" if hint else "")


def _shortened(result: Json) -> Json:
    """A step's result goes into a later prompt, so its length is limited."""
    if len(result) <= _LONGEST_RESULT:
        return result
    return as_json(f"{result[:_LONGEST_RESULT]} [{len(result) - _LONGEST_RESULT:,} more characters were cut]")
