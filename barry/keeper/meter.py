"""Counts what a session's model calls cost, and holds the session to its budgets.

A budget may be shared with other attempts and runs, so the count goes to the daemon, which answers with theirs. The
check itself needs no round trip, so that the harness is stopped before its next call.
"""

import importlib
import math
import uuid
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress

import trio

from barry.harnesses.adapter import Adapter
from barry.home import Home
from barry.ipc.client import Client
from barry.protocol.messages import Refusal
from barry.protocol.policy import Budget, Policy
from barry.protocol.runs import RecordSpending, Spent
from barry.protocol.sessions import Launch
from barry.protocol.transcript import Used
from barry.wording import in_dollars

_LAST_REPORT_SECONDS = 5
_REFRESH_SECONDS = 0.5
_UNPRICED = "the price of `{}` is unknown, so {} can't be held. Use a budget in tokens."


class BudgetReached(Refusal):
    pass


class Meter:
    def __init__(self, home: Home, session: str, policy: Policy, launch: Launch, adapter: Adapter) -> None:
        self._home, self._session, self._run, self._launch, self._adapter = home, session, policy.run, launch, adapter
        self._budgets = () if launch.interactive else policy.budgets
        self.is_on, self.has_limits = bool(self._budgets), any(it.limit.is_set for it in self._budgets)
        self._in_dollars = next((it for it in self._budgets if it.limit.usd is not None), None)
        self._id, self._own, self._others = str(uuid.uuid4()), Spent(), dict[str, Spent]()
        self._unpriced: list[Used] = []
        self._changed = trio.Event()

    @asynccontextmanager
    async def running(self) -> AsyncIterator[None]:
        """Raises `BudgetReached` if a budget is used up already, or can't be held."""
        if not self.is_on:
            yield
            return
        await self._check_can_be_held()
        await self._report()
        self.check()
        try:
            async with trio.open_nursery() as nursery:
                nursery.start_soon(self._report_changes)
                yield
                nursery.cancel_scope.cancel()
        finally:
            with trio.move_on_after(_LAST_REPORT_SECONDS, shield=True), suppress(Refusal, OSError):
                await self._report()

    def add(self, used: Used) -> None:
        """Raises `BudgetReached`."""
        if not self.is_on:
            return
        self._unpriced.append(used)
        self._own = Spent(self._own.tokens + used.input_tokens + used.output_tokens, self._own.usd)
        self._changed.set()
        if self._in_dollars:
            self._add_prices()
            if self._own.usd is None:
                raise BudgetReached(_UNPRICED.format(used.model or self._launch.model, self._in_dollars.name))
        self.check(is_reached_enough=False)

    def check(self, *, is_reached_enough: bool = True) -> None:
        """Raises `BudgetReached`."""
        for budget in self._budgets:
            if reason := self._reason_to_stop(budget, is_reached_enough=is_reached_enough):
                raise BudgetReached(reason)

    def _reason_to_stop(self, budget: Budget, *, is_reached_enough: bool) -> str | None:
        others = self._others.get(budget.account, Spent())
        tokens, usd = others.tokens + self._own.tokens, (others.usd or 0) + (self._own.usd or 0)
        for spent, limit, show in (
            (tokens, budget.limit.tokens, "{:,} tokens".format),
            (usd, budget.limit.usd, in_dollars),
        ):
            if limit is not None and (spent > limit or (is_reached_enough and spent == limit)):
                return f"it was stopped by {budget.name}: {show(spent)} spent, of {show(limit)}"
        return None

    async def _check_can_be_held(self) -> None:
        model, adapter = self._launch.model, self._adapter
        if self.has_limits and not adapter.reports_each_model_call:
            raise BudgetReached(f"{adapter.title} reports its tokens only as a turn ends, so no budget can be held.")
        if self._in_dollars:
            prices = await trio.to_thread.run_sync(importlib.import_module, "barry.launch.prices")
            if model and not adapter.is_model_alias(model) and prices.cost_of(Used(1, 1), model) is None:
                raise BudgetReached(_UNPRICED.format(model, self._in_dollars.name))

    def _add_prices(self) -> None:
        from barry.launch.prices import total_cost

        cost = total_cost(self._unpriced, self._launch.model)
        self._own = Spent(self._own.tokens, None if cost is None or self._own.usd is None else self._own.usd + cost)
        self._unpriced.clear()

    async def _report_changes(self) -> None:
        while True:
            with trio.move_on_after(_REFRESH_SECONDS if self.has_limits else math.inf):
                await self._changed.wait()
            has_news, self._changed = self._changed.is_set(), trio.Event()
            with suppress(Refusal, OSError):  # each report has the total so far
                await self._report(has_news=has_news)

    async def _report(self, *, has_news: bool = True) -> None:
        if self._unpriced:
            await trio.to_thread.run_sync(importlib.import_module, "barry.launch.prices")
            self._add_prices()
        accounts = sorted({budget.account for budget in self._budgets})
        with await Client.connect(self._home) as client:  # anew, since the daemon may have restarted
            self._others = await client.call(
                RecordSpending(self._id, self._session, self._run, accounts, self._own if has_news else None)
            )
