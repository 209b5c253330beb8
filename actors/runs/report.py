"""Gathers the report of a period from the store of runs and from the other actors."""

import json
import time
from collections import Counter
from collections.abc import Awaitable, Collection
from typing import Any, TypeVar

import msgspec
from msgspec.structs import replace

from barry.actors.runtime.router import Router
from barry.policy.sends import REHEARSAL
from barry.protocol.audit import ReadLatest, timestamp
from barry.protocol.gate import ListWaiting
from barry.protocol.messages import Refusal
from barry.protocol.report import Denials, Mark, Report, ReportedRun
from barry.protocol.schedules import ListMissedSlots
from barry.stores.store import Store

_Row = TypeVar("_Row")
_FIELDS = ReportedRun.__struct_fields__
_MOST_MARKS, _MARKS_IN_A_LANE = 1000, 200
_MOST_ROWS, _MOST_DENIALS = 50, 1000


async def report_on_runs(store: Store, since: float, only: Collection[str] | None = None) -> Report:
    """With `only`, it covers just those runs, as a notice does."""

    async def select(columns: str, rest: str = "") -> list[Any]:
        period = (
            "ifnull(ended, ?1) >= ?1 AND NOT rehearsal AND (?2 = 'null' OR id IN (SELECT value FROM json_each(?2)))"
        )
        return await store.query(f"SELECT {columns} FROM runs WHERE {period} {rest}", since, json.dumps(only))

    async def latest(condition: str) -> list[ReportedRun]:
        columns = "id, action, schedule, status, error, branch, pull_requests, json_array_length(changes), cost_usd"
        rows = await select(columns, f"AND {condition} ORDER BY rowid DESC LIMIT {_MOST_ROWS}")
        return [
            msgspec.convert(dict(zip(_FIELDS, (*it[:6], json.loads(it[6]), *it[7:]), strict=True)), ReportedRun)
            for it in rows
        ]

    has_work = "(?2 != 'null' OR changes != '[]' OR pull_requests != '[]' OR cost_usd > 0 OR tokens > 0)"
    # A run's figures cover the runs that it started.
    [[tokens, usd, unknown]] = await select(
        "total(tokens), total(cost_usd), count(*) - count(cost_usd)", "AND parent IS NULL"
    )
    return Report(
        since=timestamp(since),
        counts=dict(await select("status, count(*)", "GROUP BY status ORDER BY status != 'failed', status")),
        failed=await latest("status = 'failed'"),
        done=await latest(f"status IN ('succeeded', 'cancelled') AND {has_work}"),
        tokens=int(tokens),
        cost_usd=usd,
        runs_of_unknown_cost=unknown,
    )


async def gather_report(router: Router, store: Store, since: float) -> Report:
    report = await report_on_runs(store, since)
    problems: list[str] = []

    async def rows(what: str, answer: Awaitable[list[_Row]]) -> list[_Row]:
        try:
            return await answer
        except Refusal as error:
            problems.append(f"{what} can't be shown: {error}")
            return []

    latest = await rows("Denials", router.call(ReadLatest(denied=True, limit=_MOST_DENIALS)))
    denied = [it for it in latest if it.time >= timestamp(since) and it.bounds != [REHEARSAL.name]]
    if len(latest) == _MOST_DENIALS and latest[-1].time >= timestamp(since):
        problems.append(f"Only the latest {_MOST_DENIALS:,} denials are counted.")
    counts, examples = Counter(tuple(it.bounds) for it in denied), {tuple(it.bounds): it for it in reversed(denied)}
    return replace(
        report,
        missed=await rows("Missed slots", router.call(ListMissedSlots(since))),
        waiting=await rows("Calls that wait", router.call(ListWaiting())),
        denials=[
            Denials(list(it), count, examples[it].subject or examples[it].tool) for it, count in counts.most_common()
        ],
        problems=problems,
    )


async def timeline_of(store: Store, since: float) -> list[Mark]:
    """Many lanes get fewer and wider marks, so that the page stays quick and no run is left out."""
    period = "FROM runs WHERE ifnull(ended, ?1) >= ?1 AND NOT rehearsal"
    [[lanes]] = await store.query(f"SELECT count(DISTINCT ifnull(schedule, action)) {period}", since)
    seconds_each = max(time.time() - since, 1) / min(max(_MOST_MARKS // max(lanes, 1), 1), _MARKS_IN_A_LANE)
    query = f"""SELECT ifnull(schedule, action), status, count(*), id, max(created), ended {period}
    GROUP BY 1, 2, CAST((created - ?1) / ?2 AS INTEGER)"""
    rows = await store.query(query, since, seconds_each)
    return [
        Mark(lane, status, count, id, timestamp(created), ended and timestamp(ended))
        for lane, status, count, id, created, ended in rows
    ]
