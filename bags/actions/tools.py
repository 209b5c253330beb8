"""Barry judges each of these by what it does: a prompt is a read, and a program or a job is a write."""

import json
import time
from typing import Any

from barry import Context, ToolError, tool

PATIENCE_SECONDS = 90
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
    launch_request = {"inputs": json.dumps(inputs or {}), "detached": detached, "harness": harness, "model": model}
    run = context.call({"type": "runs.begin", "action": name} | launch_request)
    if run["session"] != context.session:
        return _brief(run) | {"note": REPLAYED}
    return _brief(run) if detached else _standing(run["id"], context)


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
    return _standing(completed["run"], context)


@tool(access="read")
def get_action_run(run_id: str, context: Context) -> dict[str, Any]:
    """Wait a while for a run that this session started, and say how it stands."""
    return _standing(run_id, context)


def _standing(id: str, context: Context) -> dict[str, Any]:
    give_up = time.monotonic() + PATIENCE_SECONDS
    while True:
        standing = context.call({"type": "runs.await", "run": id})
        run, instructions = standing["run"], standing["assignment"]
        if instructions:
            return {"run_id": run["id"], "status": run["status"], "instructions": instructions}
        brief = _brief(run) | ({"warnings": standing["warnings"]} if standing["warnings"] else {})
        if run["status"] == "failed":
            raise ToolError(json.dumps(brief, ensure_ascii=False))
        if run["status"] not in UNFINISHED or time.monotonic() > give_up:
            return brief
        context.progress(0, message=f"`{run['action']}` is {run['status']}")


def _brief(run: dict[str, Any]) -> dict[str, Any]:
    brief = {"run_id": run["id"], "action": run["action"], "status": run["status"]}
    if run["status"] in UNFINISHED:
        return brief | {"next": "get_action_run waits for it."}
    output = run["output"] or "null"
    shown = json.loads(output) if len(output) <= LONGEST_OUTPUT else f"{output[:LONGEST_OUTPUT]} [the rest was cut]"
    return brief | {"output": shown, "error": run["error"]}
