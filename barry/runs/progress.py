"""How a run goes on when one of its tasks ends. Nothing here does I/O or reads a clock.

A task is one try at one phase of a step. Its name holds `serial`, which every change raises, so the stored state
alone says which keeper a restarted runtime must look for.
"""

from typing import Literal

from msgspec.structs import replace

from barry.protocol.actions import Json
from barry.protocol.policy import Value
from barry.protocol.runs import Source, Status
from barry.runs.contracts import as_json
from barry.runs.plans import Phase, Plan, Step

How = Literal["finished", "failed", "overdue", "interrupted", "unstarted", "hopeless", "cancelled"]
"""`unstarted`: the daemon was away, and nothing ran. `hopeless`: no retry may follow."""
Note = tuple[Source, str]

_ATTEMPTS_IF_INTERRUPTED = 3
_MOST_STALLS = 10
LONGEST_PAUSE = 60
_LONGEST_RESULT = 100_000


class TaskResult(Value):
    how: How
    detail: str = ""
    """The output if the work finished, and otherwise the cause."""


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
    """What this step's said."""
    is_remote: bool = False
    """Whether the task is for a worker, which does the step's checks along with its work."""
    is_waiting: bool = False
    """Whether it is back in the queue, after a try on a worker."""


def beginning(plan: Plan, now: float) -> tuple[Progress, list[Note]]:
    progress = Progress(phase=plan.steps[0].phases[0], deadline=plan.seconds and now + plan.seconds)
    return progress, _opening(plan, progress)


def sent_away(before: Progress) -> Progress:
    return replace(before, serial=before.serial + 1, phase="work", is_remote=True)


def advance(plan: Plan, before: Progress, ending: TaskResult, now: float) -> tuple[Progress, list[Note]]:
    """With the lines for the run's history."""
    progress, step = replace(before, serial=before.serial + 1), plan.steps[before.step]
    match before.phase, ending.how:
        case _, "cancelled":
            return replace(progress, status="cancelled"), [("barry", "cancelled")]
        case _, "unstarted" if before.is_remote:
            waiting = replace(progress, phase=step.phases[0], is_remote=False, is_waiting=True, not_before=now + 1)
            return waiting, [("barry", f"it is back in the queue, as {ending.detail}")]
        case (_, "unstarted") | ("validate", "interrupted") if before.stalls < _MOST_STALLS:
            stalled = replace(progress, stalls=before.stalls + 1, not_before=now + _pause(before.stalls + 1))
            return stalled, [("barry", f"{before.phase} starts again, as {ending.detail}")]
        case "preflight", how if how != "hopeless":
            said = preflight_report(step, ending)
            working = replace(progress, phase="work", stalls=0, preflight=said)
            return working, [("barry" if how == "finished" else "warning", said)]
        case "work", "finished":
            return _next(plan, replace(progress, results=(*before.results[: before.step], ending.detail)))
        case "validate", "finished":
            return _next(plan, progress)
    return _after_failure(plan, progress, ending, now)


def _next(plan: Plan, progress: Progress) -> tuple[Progress, list[Note]]:
    if progress.phase != plan.steps[progress.step].phases[-1] and not progress.is_remote:
        return replace(progress, phase="validate", stalls=0), []
    if progress.step + 1 == len(plan.steps):
        return replace(progress, status="succeeded"), [("barry", "succeeded")]
    place, results = progress.step + 1, (*progress.results[:-1], shortened(progress.results[-1]))
    following = plan.steps[place].phases[0]
    progress = replace(progress, step=place, phase=following, attempt=1, stalls=0, results=results, preflight=None)
    return progress, _opening(plan, progress)


def _after_failure(plan: Plan, progress: Progress, ending: TaskResult, now: float) -> tuple[Progress, list[Note]]:
    step, attempt = plan.steps[progress.step], progress.attempt
    cause = f"validation failed: {ending.detail}" if progress.phase == "validate" else ending.detail
    cause = f"step `{step.action.name}`: {cause}" if len(plan.steps) > 1 else cause
    resumes = now + _pause(attempt)
    if attempt >= _attempts_allowed(step, progress.phase, ending.how) or resumes > (progress.deadline or resumes):
        error = f"{cause} (attempt {attempt})" if attempt > 1 else cause
        return replace(progress, status="failed", error=error), [("barry", f"failed: {error}")]
    most = max(progress.most_attempts, attempt + 1)
    again = replace(progress, phase="work", attempt=attempt + 1, most_attempts=most, stalls=0, not_before=resumes)
    again = replace(again, is_remote=False, is_waiting=progress.is_remote)
    what = "was interrupted" if ending.how == "interrupted" else "failed"
    return again, [
        ("barry", f"attempt {attempt} {what}: {cause}. Attempt {attempt + 1} follows in {_pause(attempt)} s")
    ]


def _attempts_allowed(step: Step, phase: Phase, how: How) -> int:
    is_callers = step.action.prompt and not step.agent
    if is_callers or how in ("hopeless", "unstarted") or (phase, how) == ("validate", "interrupted"):
        return 1
    if step.retries is not None:
        return step.retries + 1
    return _ATTEMPTS_IF_INTERRUPTED if how == "interrupted" else 1


def _pause(failures: int) -> int:
    return min(1 << (failures - 1), LONGEST_PAUSE)


def _opening(plan: Plan, progress: Progress) -> list[Note]:
    step = plan.steps[progress.step]
    place = f"step {progress.step + 1} of {len(plan.steps)}: " if len(plan.steps) > 1 else ""
    return [("barry", f"{place}started `{step.action.name}`"), *(("warning", it) for it in step.warnings)]


def preflight_report(step: Step, ending: TaskResult) -> str:
    if ending.how == "finished":
        return "preflight passed"
    hint = step.action.preflight and step.action.preflight.hint
    verdict = "failed" if ending.how == "failed" else "is unknown"
    return f"preflight {verdict}: {ending.detail.rstrip('.')}." + (f" {hint}" if hint else "")


def shortened(result: Json) -> Json:
    """For a model to read."""
    if len(result) <= _LONGEST_RESULT:
        return result
    return as_json(f"{result[:_LONGEST_RESULT]} [{len(result) - _LONGEST_RESULT:,} more characters were cut]")
