"""Tools that find and run actions. Barry judges a prompt as a read, and a program or a job as a write."""

import json
import time
from typing import Any

from barry import Context, ToolError, tool

WAIT_SECONDS = 90
LONGEST_OUTPUT = 100_000
UNFINISHED = ("queued", "running")
REPLAYED = (
    "Barry started nothing, since an earlier attempt began this action, perhaps with other inputs. This is that run. "
    "If you do mean a further one, call begin_action again."
)


@tool(access="read")
def find_actions(context: Context, query: str = "") -> list[dict[str, Any]]:
    """Find recorded procedures for a request, the best match first, with their inputs. With no query, list them all."""
    return [
        {
            "name": f"{action['bag']}:{action['name']}",
            "description": action["description"],
            "input_schema": json.loads(action["input_schema"] or "null"),
            "can_detach": action["context"] == "none",
        }
        for action in context.call({"type": "runs.list_actions", "query": query})
        if not action["problem"]
    ]


@tool(access="write")
def begin_action(
    name: str,
    context: Context,
    inputs: dict[str, Any] | None = None,
    detached: bool = False,
    harness: str | None = None,
    model: str | None = None,
) -> dict[str, Any]:
    """Start an action. If the answer has `instructions`, carry them out and then call complete_action.

    With `detached`, it runs by itself in the background, on a fresh agent that `harness` and `model` may choose.
    """
    options = {"inputs": json.dumps(inputs or {}), "detached": detached, "harness": harness, "model": model}
    run = context.call({"type": "runs.begin", "action": name} | options)
    if run["started_by"] != context.session:
        return _summary(run) | {"note": REPLAYED}
    return _summary(run) if detached else _wait_for(run["id"], context)


@tool(access="write")
def complete_action(
    context: Context, output: Any = None, error: str | None = None, run_id: str | None = None
) -> dict[str, Any]:
    """Finish an action with its `output`, or report with `error` why it can't be done.

    If the answer has further `instructions`, carry those out too. `run_id` is needed only if several runs are open.
    """
    report = {"run": run_id, "output": json.dumps(output), "error": error}
    completed = context.call({"type": "runs.complete"} | report)
    if not completed["is_inline"]:
        return {"run_id": completed["run"], "next": "Barry has your report. End your turn now."}
    return _wait_for(completed["run"], context)


@tool(access="read")
def get_action_run(run_id: str, context: Context) -> dict[str, Any]:
    """Wait a while for a run that this session started, and say how it stands."""
    return _wait_for(run_id, context)


def _wait_for(id: str, context: Context) -> dict[str, Any]:
    deadline = time.monotonic() + WAIT_SECONDS
    while True:
        status = context.call({"type": "runs.await", "run": id})
        run, instructions = status["run"], status["assignment"]
        if instructions:
            return {"run_id": run["id"], "status": run["status"], "instructions": instructions}
        summary = _summary(run) | ({"warnings": status["warnings"]} if status["warnings"] else {})
        if run["status"] == "failed":
            raise ToolError(json.dumps(summary, ensure_ascii=False))
        if run["status"] not in UNFINISHED or time.monotonic() > deadline:
            return summary
        context.progress(0, message=f"`{run['action']}` is {run['status']}")


def _summary(run: dict[str, Any]) -> dict[str, Any]:
    summary = {"run_id": run["id"], "action": run["action"], "status": run["status"]}
    if run["status"] in UNFINISHED:
        return summary | {"next": "get_action_run waits for it."}
    output = run["output"] or "null"
    shown = json.loads(output) if len(output) <= LONGEST_OUTPUT else f"{output[:LONGEST_OUTPUT]} [the rest was cut]"
    return summary | {"output": shown, "error": run["error"]}
