"""Calls and events within one process, on a virtual clock."""

import pytest
import trio
from trio.testing import wait_all_tasks_blocked

from barry.actors.runtime.children import Backoff, Child, Intensity
from barry.actors.runtime.router import Envelope, Router
from barry.actors.runtime.supervisor import Supervisor
from barry.protocol.messages import OWNER, NotDelivered, Request, Sender
from tests.actors.runtime.toys import (
    Add,
    Crash,
    ListReceived,
    Nap,
    News,
    Refuse,
    Relay,
    Toy,
    Wait,
    WhoAmI,
    outcome_of,
    outcomes_of,
)

CAPACITY = 1024
STOPPED = ("Unavailable", "toy stopped before it answered")
TOO_LATE = ("Unavailable", "toy did not answer within 10 s")


async def supervised(nursery, kind=Toy, *, router=None, backoff=None):
    router = router or Router()

    async def start(*, task_status):
        await kind(router).serve(task_status=task_status)

    supervisor = Supervisor([Child("toy", start, backoff=backoff)], intensity=Intensity(100))
    await nursery.start(supervisor.run)
    return router, supervisor


@pytest.fixture
async def router(nursery):
    router, _ = await supervised(nursery)
    return router


def post(router, *requests):
    """Deliver at once and with no retry. The list fills as the outcomes come."""
    outcomes = []
    for request in requests:
        router.deliver(Envelope(request, OWNER, outcomes.append))
    return outcomes


class TestCalls:
    async def test_requests_are_handled_one_at_a_time_in_order(self, router, autojump_clock):
        assert await outcomes_of(router, Nap(2), Add(1), Nap(3), Add(10)) == ["rested", 1, "rested", 11]
        assert trio.current_time() == 5

    async def test_a_concurrent_handler_holds_nobody_up(self, router, autojump_clock):
        outcomes = post(router, Wait(3), Wait(3), Add())
        await trio.sleep(4)
        assert outcomes == [1, "waited", "waited"]

    @pytest.mark.parametrize("in_a_nursery", [False, True])
    async def test_a_refusal_is_an_answer_and_no_crash(self, router, in_a_nursery, autojump_clock):
        assert await outcomes_of(router, Add(), Refuse(in_a_nursery=in_a_nursery), Add()) == [1, ("Refusal", "no"), 2]

    async def test_a_request_without_a_handler_is_refused(self, router, autojump_clock):
        class Dance(Request[None]):
            to = "toy"

        assert await outcome_of(router.call(Dance())) == ("Refusal", "toy does not handle Dance")

    async def test_a_subclass_may_override_a_handler(self, nursery, autojump_clock):
        class Generous(Toy):
            async def add(self, request, sender):
                return 100

        router, _ = await supervised(nursery, Generous)
        assert await router.call(Add()) == 100

    async def test_a_request_is_the_owners_alone_unless_it_says_otherwise(self, router, autojump_clock):
        session = Sender("session", "s1")
        assert await router.call(WhoAmI(), sender=session) == session
        assert await outcome_of(router.call(Add(), sender=session)) == (
            "Refusal",
            "a session may not do this; it takes the owner, outside any session",
        )
        assert await router.call(Add(0)) == 0

    async def test_an_address_has_one_actor(self, router, autojump_clock):
        with pytest.raises(ValueError, match="toy is taken"):
            await Toy(router).serve()
        assert await router.call(Add()) == 1


class TestDeadlines:
    async def test_a_time_out_does_not_withdraw_the_request_and_its_late_reply_is_dropped(self, router, autojump_clock):
        assert await outcomes_of(router, Nap(12), Add(5)) == [TOO_LATE, TOO_LATE]
        assert trio.current_time() == 10
        assert await router.call(Add(1)) == 6

    async def test_a_concurrent_handler_is_cancelled_at_the_deadline(self, router, autojump_clock):
        outcomes = post(router, Wait(11))
        await trio.sleep(20)
        assert [(type(it).__name__, str(it)) for it in outcomes] == [TOO_LATE]

    async def test_a_call_that_never_arrived_says_so(self, autojump_clock):
        assert await outcome_of(Router().call(Add())) == ("NotDelivered", "toy is not running")
        assert trio.current_time() == 10

    async def test_a_call_that_arrived_late_is_not_said_to_be_safe_to_repeat(self, nursery, autojump_clock):
        router = Router()

        async def start_late():
            await trio.sleep(1)
            await supervised(nursery, router=router)

        nursery.start_soon(start_late)
        assert await outcome_of(router.call(Nap(60))) == TOO_LATE

    async def test_nor_is_one_whose_handler_could_not_deliver_its_own(self, router, autojump_clock):
        assert await outcome_of(router.call(Relay())) == ("Unavailable", "elsewhere is not running")


class TestCrashes:
    async def test_pending_and_queued_callers_all_hear_at_once(self, router, autojump_clock):
        assert await outcomes_of(router, Wait(5), Nap(1), Crash(), Add()) == [STOPPED, "rested", STOPPED, STOPPED]
        assert trio.current_time() == 1

    async def test_state_dies_with_the_actor(self, router, autojump_clock):
        assert await outcomes_of(router, Add(5), Crash(), Add(1)) == [5, STOPPED, 1]

    async def test_the_report_names_the_request(self, router, caplog, autojump_clock):
        await outcomes_of(router, Crash())
        assert "while toy handled Crash" in caplog.text

    async def test_a_call_waits_out_a_backoff(self, nursery, autojump_clock):
        router, _ = await supervised(nursery, backoff=Backoff(first=3))
        assert await outcomes_of(router, Crash(), Crash(), Add()) == [STOPPED, STOPPED, 1]

    async def test_a_call_during_a_slow_clean_up_reaches_the_next_incarnation(self, nursery, autojump_clock):
        class Tidy(Toy):
            async def start(self):
                await super().start()
                self.resources.push_async_callback(trio.sleep, 2)

        router, _ = await supervised(nursery, Tidy)
        assert await outcomes_of(router, Crash(), Add()) == [STOPPED, 1]

    async def test_a_killed_actor_handles_nothing_more(self, nursery, autojump_clock):
        router, supervisor = await supervised(nursery)
        outcomes = post(router, Add())
        supervisor.kill("toy")
        await wait_all_tasks_blocked()
        assert [(type(it).__name__, str(it)) for it in outcomes] == [STOPPED]

    async def test_a_failed_background_task_crashes_its_actor(self, nursery, autojump_clock):
        class Haunted(Toy):
            async def start(self):
                self.tasks.start_soon(self.haunt)

            async def haunt(self):
                await trio.sleep(2)
                raise RuntimeError("boo")

        _, supervisor = await supervised(nursery, Haunted)
        await trio.sleep(3)
        assert [(it.restarts, it.last_failure) for it in supervisor.which_children()] == [(1, "boo")]


class TestBounds:
    async def test_a_full_mailbox_turns_requests_away_and_keeps_those_it_has(self, router, autojump_clock):
        outcomes = post(router, *[Add()] * (CAPACITY + 1))
        assert [(type(it), str(it)) for it in outcomes] == [(NotDelivered, "toy is overloaded; try again")]
        assert await router.call(Add(0)) == CAPACITY

    async def test_concurrent_handlers_are_bounded_and_their_places_come_back(self, router, autojump_clock):
        outcomes = post(router, *[Wait(60)] * 257)
        await wait_all_tasks_blocked()
        assert [type(it) for it in outcomes] == [NotDelivered]
        await trio.sleep(11)
        assert await router.call(Wait(1)) == "waited"


class TestEvents:
    async def test_events_from_before_an_actor_is_ready_reach_it_in_order(self, nursery, autojump_clock):
        class Early(Toy):
            async def start(self):
                self.router.publish(News("first"))
                await super().start()

        router, _ = await supervised(nursery, Early)
        router.publish(News("second"))
        assert await router.call(ListReceived()) == ["first", "second"]

    async def test_a_flood_of_requests_costs_no_event(self, router, autojump_clock):
        post(router, *[Add()] * CAPACITY)
        router.publish(News("still here"))
        assert await router.call(ListReceived()) == ["still here"]

    async def test_an_actor_that_misses_an_event_is_restarted(self, nursery, autojump_clock):
        router, supervisor = await supervised(nursery)
        for _ in range(CAPACITY + 1):
            router.publish(News("more"))
        await wait_all_tasks_blocked()
        assert supervisor.which_children()[0].last_failure == "toy fell more than 1024 events behind"
        assert await router.call(ListReceived()) == []
