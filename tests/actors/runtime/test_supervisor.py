"""OTP's rules for a supervisor, each as the whole sequence of starts and stops, on a virtual clock."""

from itertools import pairwise

import pytest
import trio

from barry.actors.runtime.children import NEVER_GIVE_UP, Backoff, Child, Ignore, Intensity, Shutdown, StartFailed
from barry.actors.runtime.supervisor import ChildStatus, Supervisor
from tests.actors.runtime.toys import Stage

EXITS = {"normal": None, "shutdown": Shutdown("done"), "crash": RuntimeError("broke")}
RESTARTED_AFTER = {"permanent": {"normal", "shutdown", "crash"}, "transient": {"crash"}, "temporary": set()}


@pytest.fixture
def stage():
    return Stage()


class Tree(Supervisor):
    """A supervisor that keeps its reason for giving up."""

    gave_up = None

    async def run_to_its_end(self, *, task_status):
        try:
            await self.run(task_status=task_status)
        except Shutdown as reason:
            self.gave_up = str(reason)

    def states(self):
        return {child.id: child.state for child in self.which_children()}


@pytest.fixture
def supervise(nursery, stage):
    async def supervise(*children, intensity=NEVER_GIVE_UP):
        tree = Tree(children, intensity=intensity)
        await nursery.start(tree.run_to_its_end)
        await stage.changes()
        return tree

    return supervise


class TestStart:
    async def test_each_child_is_ready_before_the_next_begins(self, stage, nursery, autojump_clock):
        await nursery.start(Supervisor([stage.child("a", takes=3), stage.child("b", takes=2), stage.child("c")]).run)
        assert await stage.changes() == ["start a", "start b", "start c"]
        assert stage.start_times == [0, 3, 5]

    @pytest.mark.parametrize("restart", RESTARTED_AFTER)
    @pytest.mark.parametrize(
        ("failure", "cause"), [(RuntimeError("no store"), "no store"), (None, "it ended before it was ready")]
    )
    async def test_a_failure_stops_the_others_in_reverse_with_no_retry(
        self, stage, restart, failure, cause, autojump_clock
    ):
        stage.next_starts["c"] = [failure]
        children = [stage.child("a"), stage.child("b"), stage.child("c", restart), stage.child("d")]
        with pytest.raises(StartFailed, match=f"^c could not start: {cause}$"):
            await Supervisor(children, intensity=NEVER_GIVE_UP).run()
        assert await stage.changes() == ["start a", "start b", "fail c", "stop b", "stop a"]

    async def test_a_nested_failure_names_the_path_to_its_cause(self, stage, autojump_clock):
        stage.next_starts["a"] = [RuntimeError("no store")]
        with pytest.raises(StartFailed, match=r"^inner could not start: a could not start: no store$"):
            await Supervisor([Child("inner", Supervisor([stage.child("a")]).run)]).run()

    async def test_a_child_may_decline_and_keeps_its_place_unless_temporary(self, stage, supervise, autojump_clock):
        stage.next_starts = {"a": [Ignore()], "b": [Ignore()]}
        tree = await supervise(stage.child("a"), stage.child("b", "temporary"), stage.child("c"))
        assert tree.states() == {"a": "stopped", "c": "running"}

    async def test_children_may_not_share_an_id(self, stage, autojump_clock):
        with pytest.raises(ValueError, match="share an id"):
            Supervisor([stage.child("a"), stage.child("a")])


class TestRestart:
    @pytest.mark.parametrize("exit", EXITS)
    @pytest.mark.parametrize("restart", RESTARTED_AFTER)
    async def test_the_type_says_whether_a_child_restarts(self, stage, supervise, restart, exit, autojump_clock):
        children = [stage.child(id, restart if id == "b" else "permanent") for id in "abcd"]
        tree = await supervise(*children)
        restarted = exit in RESTARTED_AFTER[restart]

        assert await stage.end("b", EXITS[exit]) == (["start b"] if restarted else [])
        b = {} if restart == "temporary" else {"b": "running" if restarted else "stopped"}
        assert tree.states() == dict.fromkeys("acd", "running") | b

    async def test_an_added_temporary_child_that_fails_to_start_is_dropped(self, stage, supervise, autojump_clock):
        tree = await supervise(stage.child("a"))
        stage.next_starts["b"] = [RuntimeError()]
        tree.start_child(stage.child("b", "temporary"))
        assert await stage.changes() == ["fail b"]
        assert tree.states() == {"a": "running"}

    async def test_a_transient_child_that_ends_before_it_is_ready_is_tried_again(
        self, stage, supervise, autojump_clock
    ):
        await supervise(stage.child("a", "transient"))
        stage.next_starts["a"] = [None]
        assert await stage.crash("a") == ["fail a", "start a"]

    async def test_a_child_does_not_wait_for_a_slow_sibling(self, stage, supervise, autojump_clock):
        tree = await supervise(stage.child("slow", takes=10), stage.child("quick"))
        await stage.crash("slow")
        assert await stage.crash("quick") == ["start quick"]
        assert tree.states() == {"slow": "restarting", "quick": "running"}

    async def test_a_kill_counts_as_a_crash_and_shows_in_the_status(self, stage, supervise, autojump_clock):
        tree = await supervise(stage.child("a", "transient"))
        assert (tree.kill("nobody"), tree.kill("a")) == (False, True)
        assert await stage.changes() == ["stop a", "start a"]
        assert tree.which_children() == [ChildStatus("a", "running", None, 1, "killed on request")]

    async def test_a_crash_is_logged_with_its_traceback(self, stage, supervise, caplog, autojump_clock):
        await supervise(stage.child("a"))
        await stage.crash("a")
        assert [(it.message, it.exc_info[0]) for it in caplog.records] == [("a crashed: a broke", RuntimeError)]


class TestIntensity:
    @pytest.mark.parametrize("allowed", [0, 1, 3])
    async def test_it_gives_up_when_restarts_exceed_the_maximum(self, stage, supervise, allowed, autojump_clock):
        tree = await supervise(*map(stage.child, "abc"), intensity=Intensity(allowed))
        for _ in range(allowed):
            assert await stage.crash("b") == ["start b"]
        assert await stage.crash("b") == ["stop c", "stop a"]
        assert tree.gave_up == "b keeps failing: b broke"

    @pytest.mark.parametrize(("gap", "changes"), [(4, ["stop a"]), (5, ["stop a"]), (5.5, ["start b"])])
    async def test_one_window_serves_all_children_and_includes_its_far_edge(
        self, stage, supervise, gap, changes, autojump_clock
    ):
        await supervise(*map(stage.child, "ab"), intensity=Intensity(max_restarts=1, period=5))
        await stage.crash("a")
        await trio.sleep(gap)
        assert await stage.crash("b") == changes

    async def test_an_exit_that_needs_no_restart_does_not_count(self, stage, supervise, autojump_clock):
        tree = await supervise(stage.child("a", "temporary"), stage.child("b"), intensity=Intensity(0))
        assert await stage.crash("a") == []
        assert tree.states() == {"b": "running"}

    async def test_each_failed_restart_counts(self, stage, supervise, autojump_clock):
        tree = await supervise(stage.child("a"), intensity=Intensity(3))
        stage.next_starts["a"] = [RuntimeError("still broken")] * 10
        assert await stage.crash("a") == ["fail a"] * 3
        assert tree.gave_up == "a keeps failing: still broken"


class TestEscalation:
    def subtree(self, stage, restart):
        return Child("inner", Supervisor([stage.child("x"), stage.child("y")], intensity=Intensity(1)).run, restart)

    async def test_a_permanent_subtree_restarts_with_an_empty_window_until_its_parent_gives_up(
        self, stage, supervise, autojump_clock
    ):
        root = await supervise(stage.child("a"), self.subtree(stage, "permanent"), intensity=Intensity(1))
        assert await stage.crash("x") == ["start x"]
        assert await stage.crash("x") == ["stop y", "start x", "start y"]
        assert await stage.crash("x") == ["start x"]
        assert await stage.crash("x") == ["stop y", "stop a"]
        assert root.gave_up == "inner keeps failing: x keeps failing: x broke"

    async def test_a_transient_subtree_stays_down(self, stage, supervise, autojump_clock):
        root = await supervise(stage.child("a"), self.subtree(stage, "transient"))
        await stage.crash("x")
        assert await stage.crash("x") == ["stop y"]
        assert root.states() == {"a": "running", "inner": "stopped"}


class TestShutdown:
    async def test_children_stop_one_at_a_time_in_reverse_through_subtrees(self, stage, autojump_clock):
        inner = Supervisor([stage.child("b", takes=1), stage.child("c", takes=2)])
        root = Supervisor([stage.child("a"), Child("inner", inner.run), stage.child("d", takes=3)])
        async with trio.open_nursery() as nursery:
            await nursery.start(root.run)
            await stage.changes()
            nursery.cancel_scope.cancel()
        assert await stage.changes() == ["stop d", "stop c", "stop b", "stop a"]

    async def test_a_bad_exit_is_reported_and_the_shutdown_goes_on(self, stage, caplog, autojump_clock):
        async def messy(*, task_status):
            task_status.started()
            try:
                await trio.sleep_forever()
            finally:
                raise RuntimeError("left a mess")

        with trio.move_on_after(1):
            await Supervisor([stage.child("a"), Child("messy", messy)]).run()
        assert await stage.changes() == ["start a", "stop a"]
        assert caplog.messages == ["messy crashed: left a mess"]

    async def test_a_stop_during_the_start_starts_nobody_else(self, stage, autojump_clock):
        with trio.move_on_after(1):
            await Supervisor([stage.child("a"), stage.child("b", takes=5), stage.child("c")]).run()
        assert await stage.changes() == ["start a", "stop a"]

    async def test_a_stop_gets_in_during_a_backoff(self, stage, autojump_clock):
        tree = Tree([stage.child("a"), stage.child("b", backoff=Backoff(first=20))], intensity=NEVER_GIVE_UP)
        async with trio.open_nursery() as nursery:
            await nursery.start(tree.run)
            await stage.crash("b")
            await stage.crash("b")
            nursery.cancel_scope.cancel()
        assert (await stage.changes(), trio.current_time()) == (["stop a"], 0)
        assert tree.states() == {"a": "stopped", "b": "stopped"}


class TestBackoff:
    BACKOFF = Backoff(first=1, longest=4, healthy_after=10)

    @pytest.mark.parametrize("takes", [0, 15], ids=["failing at once", "slow to fail"])
    async def test_delays_double_from_nothing_up_to_the_longest(self, stage, supervise, takes, autojump_clock):
        await supervise(stage.child("a", backoff=self.BACKOFF, takes=takes))
        stage.next_starts["a"] = [RuntimeError()] * 4
        await stage.crash("a")
        await trio.sleep(1000)
        assert [later - earlier - takes for earlier, later in pairwise(stage.start_times)] == [0, 1, 2, 4, 4]

    @pytest.mark.parametrize(("lifetime", "changes"), [(9, []), (10, ["start a"])])
    async def test_a_healthy_run_is_forgiven_the_past(self, stage, supervise, lifetime, changes, autojump_clock):
        await supervise(stage.child("a", backoff=self.BACKOFF))
        await stage.crash("a")
        await trio.sleep(lifetime)
        assert await stage.crash("a") == changes
