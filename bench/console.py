"""How long the console's decisions page takes to open, with a million rows in the audit. It needs Chromium."""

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

ROWS = 1_000_000
LOADS = 20
SHOWN = """() => new Promise((done) => {
    const look = () => (document.querySelector("tbody tr") ? done(performance.now()) : requestAnimationFrame(look));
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


def times_to_open(base: str, code: str) -> list[float]:
    """From the start of each navigation until the newest row is in the page, in milliseconds."""
    with sync_playwright() as playwright:
        flags = ["--disable-gpu", "--disable-quic", "--disable-background-networking", "--disable-component-update"]
        page = playwright.chromium.launch(executable_path=shutil.which("chromium"), args=flags).new_page()
        page.goto(f"{base}/console/#/decisions?code={code}")
        page.wait_for_selector("tbody tr")
        times = []
        for _ in range(LOADS):
            page.reload(wait_until="commit")
            times.append(page.evaluate(SHOWN))
            if f"echo {ROWS}" not in page.inner_text("tbody tr"):
                raise SystemExit("the newest decision is not the first row")
        return times


async def main(home: Home) -> None:
    try:
        with await connect_or_start(home) as client:
            fill_the_audit(home)
            base, code = await client.call(GetBaseUrl()), await client.call(OfferCode(["read"]))
            times = await trio.to_thread.run_sync(times_to_open, base, code)
    finally:
        await stop_daemon(home)
    print(f"| With {ROWS:,} decisions | p50 ms | worst ms |\n|---|--:|--:|")
    print(f"| Opening the decisions page | {statistics.median(times):.0f} | {max(times):.0f} |")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory(prefix="barry-bench-") as folder:
        trio.run(main, Home(Path(folder).resolve() / "home"))
