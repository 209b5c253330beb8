"""How a run goes on after each outcome of a task, and what its agent is told."""

import pytest
from msgspec.structs import replace

from barry.protocol.actions import Action, Check, Program
from barry.protocol.runs import TaskResult
from barry.runs.plans import Plan, Step, advance, initial_progress
from barry.runs.prompts import EarlierWrite, assignment

SCRIPT = Action(name="script", bag="ops", folder="/ops", program=Program(("true",), "/"))
CHECKED = replace(SCRIPT, preflight=Check("true", 1, "Sign in."), validate=Check("true", 1))


def plan_of(*steps):
    return Plan(steps=steps, selection=None, granted=None, sandbox="auto", environment={})


def after(plan, outcomes):
    progress, tasks = initial_progress(plan, now=0)[0], []
    for how in outcomes.split():
        tasks.append(f"{progress.phase}{progress.attempt}")
        progress, _ = advance(plan, progress, TaskResult(how, "1"), now=0)
    return progress, " ".join(tasks)


CASES = {
    "a failure is final": (SCRIPT, None, "failed", "work1", "failed"),
    "a time-out is a failure": (SCRIPT, None, "overdue", "work1", "failed"),
    "an interruption gets three attempts": (SCRIPT, None, "interrupted " * 3, "work1 work2 work3", "failed"),
    "retries cover failures": (SCRIPT, 1, "failed finished", "work1 work2", "succeeded"),
    "retries cap both kinds": (SCRIPT, 1, "interrupted failed", "work1 work2", "failed"),
    "no retries means one attempt": (SCRIPT, 0, "interrupted", "work1", "failed"),
    "a lost call is never retried": (SCRIPT, 5, "hopeless", "work1", "failed"),
    "what never started costs nothing": (SCRIPT, 0, "unstarted finished", "work1 work1", "succeeded"),
    "but not for ever": (SCRIPT, 5, "unstarted " * 11, " ".join(["work1"] * 11), "failed"),
    "preflight only advises": (CHECKED, None, "failed finished finished", "preflight1 work1 validate1", "succeeded"),
    "finished work outlasts its check": (
        CHECKED,
        None,
        "finished finished interrupted finished",
        "preflight1 work1 validate1 validate1",
        "succeeded",
    ),
    "a failed check retries the work": (
        CHECKED,
        1,
        "finished finished failed finished failed",
        "preflight1 work1 validate1 work2 validate2",
        "failed",
    ),
    "a cancellation is final": (SCRIPT, 5, "cancelled", "work1", "cancelled"),
}


@pytest.mark.parametrize(("action", "retries", "outcomes", "tasks", "status"), CASES.values(), ids=list(CASES))
def test_the_tasks_that_follow_from_each_outcome(action, retries, outcomes, tasks, status):
    progress, taken = after(plan_of(Step(action, "{}", retries=retries)), outcomes)
    assert (taken, progress.status) == (tasks, status)


def test_pauses_double_up_to_a_minute():
    plan = plan_of(Step(SCRIPT, "{}", retries=20))
    assert [after(plan, "failed " * count)[0].not_before for count in (1, 2, 3, 6, 7, 12)] == [1, 2, 4, 32, 60, 60]


def test_a_retry_never_goes_back_to_a_finished_step():
    progress, _ = after(plan_of(*[Step(SCRIPT, "{}")] * 2), "interrupted finished interrupted")
    assert (progress.step, progress.attempt, progress.results) == (1, 2, ("1",))


def test_an_assignment_has_its_inputs_as_text_and_all_that_went_before():
    schema = '{"properties": {"since": {"x-barry-infer": "The last tag."}}}'
    prompt = "See ${INPUT.topic} in ${ACTION_DIR} since ${INPUT.since}."
    action = replace(CHECKED, name="notes", program=None, prompt=prompt, input_schema=schema, output_schema='{"a":1}')
    step = Step(action, '{"topic": "${ACTION_DIR} \\\\1", "more": [1]}', (0,), "Be brief.", agent="fresh")
    plan = plan_of(Step(SCRIPT, "{}"), step)
    text = assignment("r", plan, after(plan, "finished failed interrupted")[0], [EarlierWrite("open_pr", "{}", "#7")])
    for part in (
        "Be brief.\n\nSee ${ACTION_DIR} \\1 in /ops since [`since`, which was not given].",
        '{"more": [1]}',
        "- since: The last tag.",
        "### script\n1",
        "preflight failed: 1. Sign in.",
        "This is attempt 2",
        "- open_pr {} → #7",
        'JSON Schema: {"a":1}',
    ):
        assert part in text
