"""Budgets on real harnesses. Each of the scripted model's answers counts as two tokens."""

import json

import pytest

from tests.support.harnesses import REAL_ROWS, Harness
from tests.support.runs import add_action
from tests.support.world import write

PRICED = "claude-sonnet-4-5"
ONE_CALL = 18e-6


def looping(harness):
    return [harness.shell(f"sleep 0.2; echo {number} >> work.txt") for number in range(30)]


def agent_action(world, manifest="", identity=""):
    bag = world.bag("ops", "jobs: {retried: {action: work, retries: 2}}")
    add_action(bag, "work", f"context: none\nprompt: Work.\n{manifest}")
    world.identity(f"bags: [ops]\n{identity}")
    return bag


@pytest.mark.parametrize("id", REAL_ROWS)
def test_a_looping_model_is_stopped_keeps_its_work_and_is_not_retried(world, model, id):
    harness = Harness(id, world, model)
    write(world.user_home / ".codex/config.toml", "sandbox_mode = 'danger-full-access'")
    agent_action(world, "budget: {tokens: 5}")
    model.script = looping(harness)

    run = world.json("action", "run", "retried", *harness.options, status=1)

    # Codex and opencode report a call only after its tools have run, as the next call begins.
    assert len(model.turns) in ((3, 4) if id in ("codex", "opencode") else (3,))
    assert run["error"] == "it was stopped by the budget of the action `work`: 6 tokens spent, of 5 tokens"
    assert (run["attempts"], run["tokens"], run["changes"]) == (1, 6, [{"path": "work.txt", "change": "added"}])
    assert (run["cost_usd"] is None) == (id != "claude-code")
    assert world.json("session", "show", run["session"])["run"] == run["id"]


def test_dollars_add_up_over_attempts_and_over_the_day(world, model):
    harness = Harness("claude-code", world, model)
    agent_action(world, identity=f"usd_per_day: {ONE_CALL * 2.5:.6f}")
    command = ("action", "run", "retried", *harness.options, "-m", PRICED)
    model.script = ["I give up."]

    first = world.json(*command, "--budget-usd", f"{ONE_CALL * 1.5:f}", status=1)
    assert (first["attempts"], first["cost_usd"]) == (2, pytest.approx(ONE_CALL * 2))
    assert "the budget that it was started with: $0.000036 spent, of $0.000027" in first["error"]
    for calls in (3, 3):
        assert "`usd_per_day`" in world.json(*command, status=1)["error"]
        assert len(model.turns) == calls
    assert world.json("report")["cost_usd"] == pytest.approx(ONE_CALL * 3)


@pytest.mark.thorough
def test_a_nested_run_spends_its_starters_budget(world, model):
    harness = Harness("claude-code", world, model)
    add_action(agent_action(world, "budget: {tokens: 7}"), "inner", "context: none\nprompt: SUBAGENT")
    model.subagent_script = looping(harness)
    model.script = [
        harness.barry_tool("begin_action", {"name": "inner", "detached": True}),
        lambda: harness.barry_tool("get_action_run", {"run_id": json.loads(model.results[0].text)["run_id"]}),
        harness.shell("sleep 30"),
    ]
    world.run("action", "run", "work", *harness.options, status=1)
    inner, outer = world.json("action", "runs")
    assert all("the budget of the action `work`" in run["error"] for run in (inner, outer))
    assert inner["tokens"] < outer["tokens"] <= 12
    assert inner["started_by"] == outer["session"]


def test_a_session_has_a_budget_and_one_in_dollars_needs_a_known_price(world, model):
    harness = Harness("pi", world, model)
    assert "price of `scripted` is unknown" in harness.turn("--budget-usd", "5", script=[], status=1).stderr
    assert model.turns == []
    done = harness.turn("--budget-tokens", "3", "--json", script=looping(harness), status=1)
    assert "4 tokens spent, of 3 tokens" in json.loads(done.stdout)["result"]
