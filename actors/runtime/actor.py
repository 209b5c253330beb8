"""The generic actor loop. It owns concurrency and failure, so that handlers are plain sequential code."""

from collections.abc import Awaitable, Callable
from contextlib import AsyncExitStack, closing
from functools import partial
from typing import Any, ClassVar, NamedTuple, TypeVar

import trio

from barry.actors.runtime.children import sole_cause
from barry.actors.runtime.router import Envelope, Mailbox, Router, timeout_error
from barry.protocol.messages import Event, NotDelivered, Refusal, Reply, Request, Sender, Unavailable

RequestHandler = Callable[[Any, Any, Sender], Awaitable[Reply]]
EventHandler = TypeVar("EventHandler", bound=Callable[[Any, Any], Awaitable[None]])

_MOST_CONCURRENT = 256


class _Handling(NamedTuple):
    kind: type
    concurrently: bool


def handles(
    kind: type[Request[Reply]], *, concurrently: bool = False
) -> Callable[[RequestHandler[Reply]], RequestHandler[Reply]]:
    """Mark the method that answers `kind`. A `Refusal` is its answer; any other exception is a crash.

    A handler that waits on something slow runs `concurrently`, in its own task, under the request's deadline.
    """

    def mark(method: RequestHandler[Reply]) -> RequestHandler[Reply]:
        method.__dict__["handling"] = _Handling(kind, concurrently)
        return method

    return mark


def subscribes_to(kind: type[Event]) -> Callable[[EventHandler], EventHandler]:
    """Mark the method that receives the event `kind`. The actor is subscribed before its `start` runs."""

    def mark(method: EventHandler) -> EventHandler:
        method.__dict__["handling"] = _Handling(kind, concurrently=False)
        return method

    return mark


class Actor:
    """One incarnation of an actor: a restart makes a new object, so no state survives a crash."""

    address: ClassVar[str]
    tasks: trio.Nursery
    """For background work. An exception there crashes the actor."""
    resources: AsyncExitStack
    """Closed after `tasks` have ended."""

    def __init__(self, router: Router) -> None:
        self.router = router
        self._concurrent_handlers = 0
        self._handlers = {
            member.handling.kind: (getattr(self, name), member.handling.concurrently)
            for ancestor in reversed(type(self).__mro__)
            for name, member in vars(ancestor).items()
            if hasattr(member, "handling")
        }

    async def start(self) -> None:
        """Rebuild the actor's state. Messages queue until this returns."""

    async def serve(self, *, task_status: trio.TaskStatus[None] = trio.TASK_STATUS_IGNORED) -> None:
        async with AsyncExitStack() as self.resources:
            mailbox = Mailbox(self.address)
            self.resources.enter_context(self.router.registered(self.address, mailbox))
            for topic in {kind.topic for kind in self._handlers if issubclass(kind, Event)}:
                self.resources.enter_context(self.router.subscribed(topic, mailbox))
            async with trio.open_nursery() as self.tasks:
                # Closed before the clean-up, which may be slow, so that new calls wait for the next incarnation.
                with closing(mailbox):
                    await self.start()
                    task_status.started()
                    while True:
                        message = await mailbox.take()
                        if isinstance(message, Envelope):
                            await self._dispatch(message)
                        elif handling := self._handlers.get(type(message)):
                            await handling[0](message)

    async def _dispatch(self, envelope: Envelope) -> None:
        handler, concurrently = self._handlers.get(kind := type(envelope.request), (None, False))
        if not handler:
            envelope.reply(Refusal(f"{self.address} does not handle {kind.__name__}"))
        elif not concurrently:
            await self._answer(handler, envelope)
        elif self._concurrent_handlers >= _MOST_CONCURRENT:
            envelope.reply(NotDelivered(f"{self.address} is overloaded; try again"))
        else:
            self._concurrent_handlers += 1
            self.tasks.start_soon(self._answer, partial(self._with_deadline, handler), envelope)

    async def _with_deadline(
        self, handler: Callable[..., Awaitable[Any]], request: Request[Any], sender: Sender
    ) -> Any:
        try:
            with trio.move_on_after(request.timeout):
                return await handler(request, sender)
            raise timeout_error(request)
        finally:
            self._concurrent_handlers -= 1

    async def _answer(self, handler: Callable[..., Awaitable[Any]], envelope: Envelope) -> None:
        try:
            outcome = await handler(envelope.request, envelope.sender)
        except BaseException as error:
            outcome = sole_cause(error)
            if isinstance(outcome, NotDelivered):
                outcome = Unavailable(str(outcome))  # a nested call was never delivered, but this one was
            elif not isinstance(outcome, Refusal):
                envelope.reply(Unavailable(f"{self.address} stopped before it answered"))
                # The note has only the request's type, since its fields may hold a credential.
                outcome.add_note(f"while {self.address} handled {type(envelope.request).__name__}")
                raise
        envelope.reply(outcome)
