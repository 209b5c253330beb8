"""What each session has spent against each budget's account."""

import time
from datetime import datetime
from functools import partial

import aiosqlite

from barry.protocol.policy import DAILY_ACCOUNT
from barry.protocol.runs import RecordSpending, Spent
from barry.stores.store import Store

_SAVE = """INSERT INTO spending VALUES (?, ?, ?, ?, ?) ON CONFLICT DO UPDATE
SET tokens = excluded.tokens, usd = excluded.usd WHERE excluded.tokens > tokens"""
_TOTAL = """UPDATE runs SET (tokens, cost_usd) = (
    SELECT sum(tokens), iif(count(usd) = count(*), total(usd), NULL) FROM spending WHERE account = ?1
) WHERE id = ?1"""
_OF_OTHERS = "SELECT total(tokens), total(usd) FROM spending WHERE account = ? AND spender != ? AND began >= ?"


async def record_spending(store: Store, request: RecordSpending) -> dict[str, Spent]:
    """Returns what all others have spent. An attempt counts towards the day on which it began."""

    async def save(spent: Spent, database: aiosqlite.Connection) -> None:
        for account in request.accounts:
            await database.execute(_SAVE, (account, request.spender, time.time(), spent.tokens, spent.usd))
            await database.execute(_TOTAL, (account,))
        await database.execute("UPDATE runs SET worked_in = ? WHERE id = ?", (request.session, request.run))

    if request.spent:
        await store.transaction(partial(save, request.spent))
    midnight, others = datetime.now().astimezone().replace(hour=0, minute=0, second=0, microsecond=0), {}
    for account in request.accounts:
        since = midnight.timestamp() if account.startswith(DAILY_ACCOUNT) else 0
        [[tokens, usd]] = await store.query(_OF_OTHERS, account, request.spender, since)
        others[account] = Spent(int(tokens), usd)
    return others
