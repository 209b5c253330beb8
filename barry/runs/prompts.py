"""What an agent is told to do for one step of a run."""

import json
import re
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

from barry.runs.contracts import properties_of
from barry.runs.plans import Plan, Progress, Step

_LONGEST_SHOWN = 250_000
_PLACEHOLDER = re.compile(r"\$\{(?:ACTION_DIR|CLAUDE_SKILL_ROOT|INPUT\.(?P<input>[^}\n]+))\}")
_LONGEST_QUOTED = 2000


class EarlierWrite(NamedTuple):
    """A write that an earlier attempt made."""

    tool: str
    arguments: str
    result: str


def assignment(run: str, plan: Plan, progress: Progress, done: Sequence[EarlierWrite] = ()) -> str:
    step = plan.steps[progress.step]
    position = f", step {progress.step + 1} of {len(plan.steps)}" if len(plan.steps) > 1 else ""
    unattended = "" if plan.is_inline else " Nobody is watching, so nobody can answer a question or approve a call."
    results = (f"### {plan.steps[child].action.name}\n{progress.results[child]}" for child in step.children)
    parts = [
        f"Carry out the action `{step.action.name}` (run {run}{position}).{unattended}",
        step.preamble,
        *_prompt_and_inputs(step),
        _section("Results of its steps, as JSON", "\n\n".join(results)),
        _section("Before you start", "\n".join(f"- {it}" for it in (*step.warnings, progress.preflight) if it)),
        _section("An earlier attempt", _earlier_attempt(progress, done)),
        _section("When you finish", _how_to_finish(step)),
    ]
    return "\n\n".join(filter(None, parts))


def _section(heading: str, text: str) -> str:
    return f"## {heading}\n\n{text}" if text else ""


def _shortened(inputs: dict[str, Any]) -> str:
    """An event may be larger than a model's context. Its longest fields are left out until the rest fit."""
    texts = {name: json.dumps(value, ensure_ascii=False) for name, value in inputs.items()}
    size, kept = sum(map(len, texts.values())), dict(inputs)
    for name in sorted(texts, key=lambda name: -len(texts[name])):
        if size > _LONGEST_SHOWN:
            size, kept[name] = size - len(texts[name]), f"[left out, since it has {len(texts[name]):,} characters]"
    return json.dumps(kept, ensure_ascii=False)


def _prompt_and_inputs(step: Step) -> Iterator[str]:
    """In one pass, so that a placeholder inside an input stays text."""
    inputs: dict[str, Any] = json.loads(step.inputs)
    placed = set()

    def fill(match: re.Match[str]) -> str:
        if not (name := match["input"]):
            return step.action.folder
        placed.add(name)
        value = inputs.get(name, f"[`{name}`, which was not given]")
        return value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)

    yield _PLACEHOLDER.sub(fill, step.action.prompt or "").strip()
    rest = {name: value for name, value in inputs.items() if name not in placed}
    yield _section("Inputs, as JSON", _shortened(rest) if rest else "")
    unset = ((name, it.get("x-barry-infer")) for name, it in properties_of(step.action).items() if name not in inputs)
    yield _section("Inputs to infer", "\n".join(f"- {name}: {how}" for name, how in unset if how))


def _earlier_attempt(progress: Progress, done: Sequence[EarlierWrite]) -> str:
    if progress.attempt == 1:
        return ""
    lines = [
        f"This is attempt {progress.attempt}. Look for what an earlier one left in the workspace, and build on it."
    ]
    if done:
        lines.append("These calls are already done. Don't make them again, even in other words:")
    return "\n".join(
        [*lines, *(f"- {it.tool} {it.arguments[:_LONGEST_QUOTED]} → {it.result[:_LONGEST_QUOTED]}" for it in done)]
    )


def _how_to_finish(step: Step) -> str:
    schema = step.action.output_schema
    result = f"an `output` that fits this JSON Schema: {schema}" if schema else "any result as `output`"
    return (
        f"Last of all, call Barry's `complete_action` tool, with {result}\n"
        "If you couldn't do the work, call it with the reason as `error`. Without that call, the run fails."
    )
