"""`audit.log` over a real spool and a real store: each decision is kept once, whatever dies and when."""

import itertools
import sqlite3
import subprocess
import sys
from contextlib import asynccontextmanager, closing

import pytest
import trio

from barry.actors.audit import Audit
from barry.actors.runtime.process import open_process
from barry.actors.runtime.router import Router
from barry.home import Home
from barry.protocol.audit import ReadAudit, Record
from barry.protocol.framing import MAX_MESSAGE, encode
from barry.protocol.messages import Refusal, Sender
from barry.protocol.policy import Call
from barry.stores import spool

MIB = 1 << 20


def record(subject, *, time=1.0, session="s1", verdict="allow", call=None):
    return Record(time, session, "/project", "gate", "Read", subject, verdict, "", [], call)


@pytest.fixture
def home(tmp_path):
    home = Home(tmp_path)
    home.create()
    return home


def write(home, *records, name="gate"):
    """As a writer that has since gone."""
    with closing(spool.SpoolWriter(home.spool, name)) as writer:
        for it in records:
            writer.append(it)


@asynccontextmanager
async def running(home):
    router = Router()
    async with trio.open_nursery() as nursery:
        await nursery.start(Audit(router, home).serve)
        yield router
        nursery.cancel_scope.cancel()


async def pages(router, **options):
    pages = [await router.call(ReadAudit(**options))]
    while pages[-1].more:
        pages.append(await router.call(ReadAudit(cursor=pages[-1].cursor, **options)))
    return pages


async def subjects(router, **options):
    return [it.subject for page in await pages(router, **options) for it in page.records]


async def subjects_after_a_restart(home, **options):
    async with running(home) as router:
        return await subjects(router, **options)


class TestFolding:
    async def test_a_read_covers_all_that_was_appended_before_it_across_restarts(self, home):
        with closing(spool.SpoolWriter(home.spool, "gate")) as writer:
            async with running(home) as router:
                writer.append(record("a"))
                assert await subjects(router) == ["a"]
                writer.append(record("b"))
                assert await subjects(router) == ["a", "b"]
            writer.append(record("c"))
            assert await subjects_after_a_restart(home) == ["a", "b", "c"]
            assert len(spool.segments(home.spool)) == 1
        assert await subjects_after_a_restart(home) == ["a", "b", "c"]
        assert list(home.spool.iterdir()) == []

    async def test_writers_are_merged_by_time(self, home):
        write(home, record("a", time=1), record("c", time=3))
        write(home, record("b", time=2), name="mcp")
        assert await subjects_after_a_restart(home) == ["a", "b", "c"]

    async def test_a_torn_last_line_is_dropped_with_its_segment(self, home):
        write(home, record("whole"), record("torn"))
        [path] = spool.segments(home.spool)
        path.write_bytes(path.read_bytes()[:-10])
        write(home, record("later", time=2))
        assert await subjects_after_a_restart(home) == ["whole", "later"]
        assert spool.segments(home.spool) == []

    async def test_a_missing_spool_is_a_refusal_until_it_is_back(self, home):
        home.spool.rmdir()
        async with running(home) as router:
            with pytest.raises(Refusal, match="the audit's spool can't be used"):
                await router.call(ReadAudit())
            home.create()
            write(home, record("a"))
            assert await subjects(router) == ["a"]


# Kills itself just before or just after the named step of its first fold.
DYING_AUDIT = """
import asyncio, os, pathlib, sys, trio
from barry.actors import audit
from barry.actors.runtime.router import Router
from barry.home import Home

root, when, name = sys.argv[1:]
module = audit if hasattr(audit, name) else audit.spool
step = getattr(module, name)

def die(*arguments):
    if when == "after":
        step(*arguments)
    os.kill(os.getpid(), 9)

async def die_uncommitted(*arguments):
    await step(*arguments)
    os.kill(os.getpid(), 9)

setattr(module, name, die_uncommitted if asyncio.iscoroutinefunction(step) else die)
trio.run(audit.Audit(Router(), Home(pathlib.Path(root))).serve)
"""
ENDLESS_WRITER = """
import itertools, os, pathlib, sys
from barry.stores.spool import SpoolWriter
from barry.protocol.audit import Record

writer = SpoolWriter(pathlib.Path(sys.argv[1]), "gate")
for number in itertools.count():
    writer.append(Record(number, "s1", "/project", "gate", "Read", str(number), "allow", "", [], None))
    os.write(1, b".")
    if number % 50 == 0:
        writer.close()
    if number % 500 == 499:
        os.read(0, 1)
"""


class TestKills:
    @pytest.mark.parametrize("moment", ["after _insert", "before remove_segments", "after remove_segments"])
    async def test_the_actor_killed_at_each_step_of_a_fold_loses_and_repeats_nothing(self, home, moment):
        write(home, record("a"), record("b"))
        killed = await trio.run_process([sys.executable, "-c", DYING_AUDIT, home.root, *moment.split()], check=False)
        write(home, record("c", time=2))
        assert (killed.returncode, await subjects_after_a_restart(home)) == (-9, ["a", "b", "c"])

    async def test_a_writer_killed_while_the_actor_keeps_restarting_loses_nothing_that_it_answered(self, home):
        command = [sys.executable, "-c", ENDLESS_WRITER, home.spool]
        async with open_process(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as writer:
            answered = len(await writer.stdout.receive_some())
            for _ in range(5):
                await writer.stdin.send_all(b".")
                async with running(home) as router:
                    await router.call(ReadAudit())
            await writer.stdin.send_all(b".")
            writer.kill()
            async with writer.stdin, writer.stdout:
                answered += sum([len(dots) async for dots in writer.stdout])
        kept = await subjects_after_a_restart(home)
        assert len(kept) in (answered, answered + 1)
        assert sorted(map(int, kept)) == list(range(len(kept)))


FILTERS = {
    "none": ({}, "abcd"),
    "a session": ({"session": "ab12"}, "ac"),
    "the start of a session's id": ({"session": "ab"}, "abc"),
    "a wildcard is just a character": ({"session": "a%"}, ""),
    "denials": ({"denied": True}, "bc"),
    "since a time, inclusive": ({"since": 3}, "cd"),
    "all at once": ({"session": "ab", "denied": True, "since": 3}, "c"),
}


class TestReading:
    @pytest.mark.parametrize(("filters", "expected"), FILTERS.values(), ids=list(FILTERS))
    async def test_filters(self, home, filters, expected):
        write(
            home,
            record("a", time=1, session="ab12"),
            record("b", time=2, session="ab34", verdict="deny"),
            record("c", time=3, session="ab12", verdict="deny"),
            record("d", time=4, session="ac56", verdict="ask"),
        )
        assert await subjects_after_a_restart(home, **filters) == list(expected)

    @pytest.mark.parametrize(("count", "lengths"), [(0, [0]), (1000, [1000]), (2001, [1000, 1000, 1])])
    async def test_pages_hold_a_thousand_and_the_last_says_so(self, home, count, lengths):
        write(home, *(record(str(number)) for number in range(count)))
        async with running(home) as router:
            found = [page.records for page in await pages(router)]
        assert list(map(len, found)) == lengths
        assert [int(it.subject) for it in itertools.chain(*found)] == list(range(count))

    async def test_a_cursor_follows_what_comes_later(self, home):
        write(home, record("a"))
        async with running(home) as router:
            first = await router.call(ReadAudit())
            empty = await router.call(ReadAudit(cursor=first.cursor))
            write(home, record("b"))
            later = await router.call(ReadAudit(cursor=empty.cursor))
        assert (first.records, empty.records, later.records) == ([record("a")], [], [record("b")])

    async def test_a_cursor_moves_past_what_its_filter_left_out(self, home):
        write(home, record("a", session="ab12"), record("b", session="other"))
        async with running(home) as router:
            first = await router.call(ReadAudit(session="ab"))
            write(home, record("c", session="ab34"))
            later = await router.call(ReadAudit(first.cursor, session="ab"))
        assert (first.cursor, [it.subject for it in first.records + later.records]) == (2, ["a", "c"])

    async def test_every_page_fits_a_frame_however_large_the_records(self, home):
        sizes = {"a": 5 * MIB, "b": 5 * MIB, "huge": MAX_MESSAGE, "c": 1}
        write(home, *(record(subject, call=Call(urls=("x" * size,))) for subject, size in sizes.items()))
        async with running(home) as router:
            found = await pages(router, with_calls=True)
        assert max(len(encode(page)) for page in found) < 8 * MIB
        has_call = {it.subject: it.call is not None for page in found for it in page.records}
        assert has_call == {"a": True, "b": True, "huge": False, "c": True}

    async def test_calls_come_only_on_request(self, home):
        call = Call(commands=("ls",))
        write(home, record("ls", call=call))
        async with running(home) as router:
            assert (await router.call(ReadAudit())).records == [record("ls")]
            assert (await router.call(ReadAudit(with_calls=True))).records == [record("ls", call=call)]

    async def test_a_session_may_not_read(self, home):
        async with running(home) as router:
            with pytest.raises(Refusal, match="a session may not do this"):
                await router.call(ReadAudit(), sender=Sender("session", "s1"))


async def test_a_damaged_row_is_shown_as_that_and_hides_no_other(home):
    write(home, record("a"), record("b"), record("c"))
    await subjects_after_a_restart(home)
    with closing(sqlite3.connect(home.stores / "audit.db")) as database, database:
        database.execute("UPDATE decisions SET record = '{' WHERE id = 2")
    assert await subjects_after_a_restart(home) == ["a", "decision 2 is damaged; see `barry audit --verify`", "c"]
