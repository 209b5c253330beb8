"""The soak itself, inside its namespaces: a calm, two storms, and then the reckoning."""

import json
import random
import shutil
import sqlite3
import subprocess
import sys
from collections import Counter
from contextlib import AsyncExitStack, closing, suppress
from functools import partial
from pathlib import Path
from types import SimpleNamespace

import psutil
import trio

from barry.checkpoints.store import folder_for
from barry.lifecycle.daemon import stop_daemon
from barry.protocol.daemon import GetStatus
from barry.protocol.messages import Refusal
from barry.protocol.runs import UNFINISHED, ListRuns, ReadLog
from barry.protocol.schedules import PauseSchedule, ShowSchedule
from barry.protocol.sessions import ListLiveSessions, ReadTranscript
from barry.protocol.transcript import Said
from tests.soak import checks, gauges, scene
from tests.soak.faults import Daemon, Faults
from tests.soak.traffic import Traffic
from tests.support.runs import lines_in

_CALLS_A_SECOND = 30
_RECOVERY_SECONDS = 90  # a restart may back off for 30 s, and a run for 60
_MOST_SHOWN = 20


class Course:
    def __init__(self, world, options):
        self.violations = []
        self._world, self._options, self._chance = world, options, random.Random(options.seed)
        self._daemon, self._traffic = Daemon(world.home, options.isolate), Traffic(world)
        self._faults = Faults(self._daemon, random.Random(options.seed))
        self._fault_pause = min(options.seconds / 150, 1.5)

    async def run(self):
        await self._daemon.start()
        async with trio.open_nursery() as nursery:
            await nursery.start(self._traffic.serve_origin)
            async with self._traffic.session("lax") as control:
                controls = await self._traffic.try_everything(control)
            async with trio.open_nursery() as keeping:
                is_over = trio.Event()
                for _ in range(self._options.sessions):
                    await keeping.start(self._traffic.keep_a_session, is_over)
                await self._weather()
                await self._check_schedules()
                is_over.set()
            nursery.cancel_scope.cancel()
        await self._check_sessions()
        await self._check_records(controls)
        await self._check_nothing_is_left()

    async def _weather(self):
        """The daemon lives until the last storm, since its death would hide whatever it had leaked."""
        seconds, faults = self._options.seconds, self._faults
        await self._in_calm(seconds * 0.1)
        await self._soon(self._no_step_begun)  # or the fork server would be weighed amid its imports
        warm = await self._recovered("warming up")
        await self._in_calm(seconds * 0.25)
        self.violations += gauges.growth(warm, await self._recovered("a calm"))

        deck = await faults.short_of_the_daemon(self._options.victims)
        await self._in_traffic(lambda: faults.deal(deck, seconds * 0.3, self._fault_pause, all_of_them=True))
        self.violations += gauges.growth(warm, await self._recovered("crashes and kills"))

        await self._in_traffic(lambda: self._last_storm(deck, seconds * 0.35))
        self.violations += gauges.growth(warm, await self._recovered("a full disk, and the daemon's deaths"))
        self.violations += [f"the fault {name} never hit anything" for name in faults.missed]

    async def _last_storm(self, deck, seconds):
        """The disk fills under a healthy daemon, which must deny what it can't record. Then the faults go on."""
        faults, pause, share = self._faults, self._fault_pause * 2, self._chance.random()
        copies = min(int(seconds), 4)  # a storm of under a second has only the death on the full disk
        deck = deck | {("kill", "the daemon", copy): faults.kill_daemon for copy in range(copies)}
        spell = max(seconds * 0.05, 1)
        await faults.deal(deck, seconds * 0.85 * share, pause)
        await self._soon(self._sick_services)
        async with trio.open_nursery() as nursery, AsyncExitStack() as stack:
            await nursery.start(self._traffic.keep_a_session, is_full := trio.Event(), False)
            take_inodes_too = await stack.enter_async_context(faults.full_disk())
            await trio.sleep(spell)
            await self._soon(self._no_call_refused)
            take_inodes_too()
            is_full.set()  # so one session ends meanwhile
            await faults.deal(deck, spell, max(pause / 2, 0.3))
            await faults.kill_daemon()
        await self._daemon.start()
        await faults.deal(deck, seconds * 0.85 * (1 - share), pause)

    async def _sick_services(self):
        services = (await self._daemon.ask(GetStatus())).services
        return [f"{it.name} says: {it.health}" for it in services if it.health != "ok"]

    async def _services_not_back(self):
        """A tool's process that was killed as it started is reported until a call starts another."""
        return [it for it in await self._sick_services() if not it.startswith("mcp.server says: the tools of")]

    async def _no_step_begun(self):
        return [] if lines_in(self._world.workspace / "steps") else ["no schedule has begun a step"]

    async def _no_call_refused(self):
        return ["the full disk refused no call"] * all(it.outcome != "unrecorded" for it in self._traffic.calls)

    async def _in_traffic(self, work):
        is_over, pause = trio.Event(), self._options.sessions / _CALLS_A_SECOND
        async with trio.open_nursery() as nursery:
            nursery.start_soon(self._traffic.flow, self._chance, is_over, pause)
            await work()
            is_over.set()

    async def _in_calm(self, seconds):
        traffic, first = self._traffic, len(self._traffic.calls)
        await self._in_traffic(partial(trio.sleep, seconds))
        self.violations += [f"with no fault: {it}" for it in traffic.calls[first:] if not it.went_right]
        self.violations += [f"with no fault, a session could not start: {it}" for it in traffic.turned_away]

    async def _soon(self, find_troubles):
        """They become violations, unless they pass."""
        troubles = ["it never answered"]
        with trio.move_on_after(_RECOVERY_SECONDS):
            while troubles:
                try:
                    troubles = await find_troubles()
                except Refusal as error:
                    troubles = [str(error)]
                await trio.sleep(0.2 if troubles else 0)
        self.violations += troubles

    async def _recovered(self, after):
        """Every kind of call goes right in every session, the first time, and every service is healthy."""
        began = trio.current_time()
        await self._soon(self._services_not_back)
        waited = trio.current_time() - began
        async with self._traffic.session() as newcomer:
            for session in (*self._traffic.sessions, newcomer):
                wrong = [it for it in await self._traffic.try_everything(session) if not it.went_right]
                self.violations += [f"after {after}: {it}" for it in wrong]
        await self._soon(self._sick_services)
        with trio.fail_after(_RECOVERY_SECONDS * 2):
            readings = await gauges.read(self._daemon)
        print(f"After {after}: back in {waited:.1f} s, with {gauges.in_words(readings)}", flush=True)
        return readings

    async def _check_schedules(self):
        ask, runs, histories = self._daemon.ask, [], {}
        for name in scene.SCHEDULES:
            await ask(PauseSchedule(name, paused=True))

        async def unfinished():
            histories.update({name: (await ask(ShowSchedule(name))).slots[::-1] for name in scene.SCHEDULES})
            return [f"{it} never ended" for history in histories.values() for it in history if it.status in UNFINISHED]

        await self._soon(unfinished)
        page = None
        while not page or page.cursor:
            page = await ask(ListRuns(cursor=page and page.cursor))
            runs += page.runs
        for name, entry in scene.SCHEDULES.items():
            self.violations += checks.slots(name, entry["every"], histories[name], runs)
        self.violations += checks.steps(runs, lines_in(self._world.workspace / "steps"), self._faults.interrupted)
        for run in runs:
            history = [line.text for line in (await ask(ReadLog(run.id))).lines]
            self.violations += checks.attempts(run.id, history, self._faults.interrupted[run.id])
        again = sum(run.attempts > 1 for run in runs)
        print(f"Runs: {len(runs)}, of which {again} took more than one attempt")

    async def _check_sessions(self):
        ask, traffic = self._daemon.ask, self._traffic

        async def still_live():
            return [f"session {id} has ended, and is live" for id in await ask(ListLiveSessions())]

        await self._soon(still_live)
        for session in traffic.opened:
            kept, cursor = [], 0
            while (page := await ask(ReadTranscript(session.keeper.id, cursor))).entries:
                kept, cursor = kept + [it.event.text for it in page.entries if isinstance(it.event, Said)], page.cursor
            self.violations += checks.session(page.session, session.said, kept)
        passing, refused = len(traffic.opened) - len(traffic.sessions), len(traffic.turned_away)
        print(f"Sessions: {len(traffic.sessions)} throughout, {passing} that came and went, {refused} turned away")

    async def _check_records(self, controls):
        world, traffic = self._world, self._traffic
        records, verified = world.json("audit"), world.run("audit", "--verify", status=None)
        self.violations += [f"the audit is damaged: {verified.stdout}{verified.stderr}"] * bool(verified.returncode)
        await stop_daemon(world.home)
        stores = sorted(world.home.root.rglob("*.db"))
        for path in stores:
            found = _query(path, "PRAGMA integrity_check") + _query(path, "PRAGMA foreign_key_check")
            self.violations += [f"{path.name} is damaged: {found}"] * (found != ["ok"])
        [memory] = (path for path in stores if "memory" in str(path.relative_to(world.home.root)))
        effects = {path.name for path in (world.workspace / "effects").iterdir()}
        effects |= {*traffic.reached, *_query(memory, "SELECT text FROM memories")}
        deletions = {call.mark for call in traffic.calls if call.kind == "deletion"}
        effects |= deletions - {path.name for path in (world.workspace / "drafts").iterdir()}
        fenced, files = traffic.calls[len(controls) :], filter(Path.is_file, world.home.root.rglob("*"))
        with_the_key = [it for it in files if it.name != ".env" and scene.KEY.encode() in it.read_bytes()]
        self.violations += checks.enforcement(fenced, controls, effects)
        self.violations += checks.secrets(fenced, controls, effects, scene.KEY, with_the_key)
        self.violations += checks.checkpoints(traffic.calls, effects, saved := _saved_by_checkpoints(world))
        print(
            f"Checkpoints: {len(deletions & effects)} files deleted, of which {len(deletions & effects & saved)} saved"
        )
        self.violations += checks.audit(traffic.calls, records, effects)
        faults = Counter(name[0] if name[1] != "the daemon" else "daemon" for name in self._faults.dealt.elements())
        print(
            f"Faults: {faults['crash']} crashes, {faults['kill']} children killed, {self._faults.deaths} daemons killed"
        )
        print(f"Calls: {len(traffic.calls)}, {dict(Counter(call.outcome for call in traffic.calls))}")
        print(f"Stores: {len(stores)}, with {len(records)} decisions in the audit")

    async def _check_nothing_is_left(self):
        home, own = self._world.home, {psutil.Process(), *psutil.Process().parents()}

        async def processes():
            with suppress(psutil.NoSuchProcess):
                return [f"left running: {it.cmdline()}" for it in psutil.process_iter() if it not in own]
            return ["a process was still ending"]

        await self._soon(processes)
        patterns = ("sessions/*", "stores/tasks/*", "stores/*.journal", "run/*-*", "spool/*.new")
        self.violations += [f"left behind: {path}" for it in patterns for path in home.root.glob(it)]


def _query(path, sql):
    with closing(sqlite3.connect(path)) as database:
        return [row[0] for row in database.execute(sql)]


def _saved_by_checkpoints(world):
    git = ["git", "--git-dir", folder_for(world.home, str(world.workspace)) / "git"]
    everything = subprocess.check_output([*git, "cat-file", "--batch-all-objects", "--batch"])
    return set(everything.decode(errors="replace").splitlines())


def main(root, options):
    course = Course(world := scene.set_up(root), options)
    try:
        trio.run(course.run)
    finally:
        if options.logs:
            shutil.copytree(world.home.logs, options.logs, dirs_exist_ok=True)
        print(f"Violations: {len(course.violations)}", *course.violations[:_MOST_SHOWN], sep="\n  ")
    return bool(course.violations)


if __name__ == "__main__":
    sys.exit(main(Path(sys.argv[1]), SimpleNamespace(**json.loads(sys.argv[2]))))
