"""How long the console's pages and searches take, with 5,000 runs and a million decisions. It needs Chromium."""

import shutil
import sqlite3
import statistics
import tempfile
import time
from contextlib import closing
from pathlib import Path

import msgspec
import trio
from playwright.sync_api import sync_playwright

from barry.home import Home
from barry.lifecycle.daemon import connect_or_start, stop_daemon
from barry.protocol.audit import Record
from barry.protocol.http import GetBaseUrl
from barry.protocol.secrets import OfferCode

ROWS, RUNS, LOADS = 1_000_000, 5000, 9
PAGES = {
    "Runs": ("runs", "action-19"),
    "Runs that failed": ("runs?status=failed", "the disk is full"),
    "Sessions": ("sessions", "No sessions yet"),
    "Approvals": ("approvals", "No call is waiting"),
    "Policy": ("policy", "barry-self"),
    "Services": ("services", "workflows.runtime"),
    "Decisions": ("decisions", f"echo {ROWS}"),
    "Decisions of a session": ("decisions?session=session-1234", "echo 617499"),
    "A search for a common text": ("decisions?text=echo", f"echo {ROWS}"),
    "A search for one old decision": ("decisions?text=echo+123456", "echo 123456"),
    "A bound that no decision has": ("decisions?bound=unused", "No decision matches"),
    "An identity that no decision has": ("decisions?identity=unused", "No decision matches"),
}
"""Each page's address, and a text that shows that it has its answer."""
SHOWN = """(text) => new Promise((done) => {
    const isShown = () => document.querySelector("main").textContent.includes(text);
    const look = () => (isShown() ? done(performance.now()) : requestAnimationFrame(look));
    look();
})"""


def fill_the_audit(home: Home) -> None:
    """Without their hashes, which only `audit --verify` reads."""

    def row(id: int) -> tuple[object, ...]:
        about = (f"session-{id // 500}", "/work", "gate", "Bash", f"echo {id}")
        record = Record(time.time(), *about, "allow" if id % 1000 else "deny", "No bound objects.", [], None, "base")
        return id, record.time, record.session, record.identity, record.verdict, msgspec.json.encode(record), ""

    with closing(sqlite3.connect(home.stores / "audit.db")) as database, database:
        database.executemany("INSERT INTO decisions VALUES (?, ?, ?, ?, ?, ?, ?)", map(row, range(1, ROWS + 1)))


def fill_the_runs(home: Home) -> None:
    def row(number: int) -> tuple[object, ...]:
        status, error = ("succeeded", None) if number % 500 else ("failed", "the disk is full")
        began = time.time() - 80_000 + 15 * number
        return f"run-{number}", f"action-{number % 20}", status, error, began, began, began + 5

    columns = "id, action, bag, identity, status, error, notifies, created, started, ended, tokens, cost_usd"
    with closing(sqlite3.connect(home.stores / "runs.db")) as database, database:
        insert = f"INSERT INTO runs ({columns}) VALUES (?, ?, 'ops', 'base', ?, ?, 0, ?, ?, ?, 0, 0)"
        database.executemany(insert, map(row, range(RUNS)))


def print_times(base: str, code: str) -> None:
    """In milliseconds, from the change of address in an open console until the answer is in the page."""
    print(f"| With {RUNS:,} runs and {ROWS:,} decisions | p50 ms | worst ms |\n|---|--:|--:|")
    with sync_playwright() as playwright:
        flags = ["--disable-gpu", "--disable-quic", "--disable-background-networking", "--disable-component-update"]
        page = playwright.chromium.launch(executable_path=shutil.which("chromium"), args=flags).new_page()
        page.goto(f"{base}/console/#/decisions?code={code}")
        page.wait_for_selector("tbody tr")
        for name, (address, text) in PAGES.items():
            times = []
            for _ in range(LOADS):
                page.evaluate("location.hash = '#/nowhere'")
                page.evaluate(SHOWN, "No such page")
                began = page.evaluate("(address) => (location.hash = address, performance.now())", f"#/{address}")
                times.append(page.evaluate(SHOWN, text) - began)
            print(f"| {name} | {statistics.median(times):.0f} | {max(times):.0f} |", flush=True)


async def main(home: Home) -> None:
    try:
        with await connect_or_start(home) as client:
            fill_the_audit(home)
            fill_the_runs(home)
            base, code = await client.call(GetBaseUrl()), await client.call(OfferCode(["read"]))
            await trio.to_thread.run_sync(print_times, base, code)
    finally:
        await stop_daemon(home)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory(prefix="barry-bench-") as folder:
        trio.run(main, Home(Path(folder).resolve() / "home"))
