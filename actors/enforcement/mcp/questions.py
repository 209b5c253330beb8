"""What a server may ask of a session's client during a call: an answer from the user, or a reply from the model.

MCP calls these elicitation and sampling. A handshake client is sent a request. A stateless client is told that input is
required, and repeats its call with the answer; meanwhile the call is held here.
"""

import secrets
from collections.abc import Awaitable, Callable
from typing import Any, NamedTuple

import msgspec
import trio

from barry.actors.enforcement.mcp.upstream import QUESTIONS, Ask, Notify, PendingRequest, UpstreamError
from barry.actors.enforcement.session import GuardedSession
from barry.protocol import jsonrpc
from barry.protocol.policy import Call, Tool

Params = dict[str, Any]
Result = msgspec.Raw | Params
_MOST_HELD = 256
_HELD_SECONDS = 3600


class Requester(NamedTuple):
    """The ways back to the client that made one request."""

    notify: Notify
    ask: Ask
    headers: dict[str, str] | None = None
    """The `Mcp-Param-*` headers of a stateless request over HTTP."""


def pending_for(session: GuardedSession, namespace: str, requester: Requester) -> PendingRequest:
    """A question is judged and audited as a call to the server's tool `elicitation` or `sampling`."""

    async def judged(method: str, params: Params) -> Params:
        name, url = QUESTIONS[method], params.get("url")
        params = session.mask.value(params)
        params.pop("includeContext", None)  # it would show the server what other servers have returned
        call = Call(tool=Tool(name, namespace, "read"), urls=(url,) if isinstance(url, str) else ())
        if (decision := await session.authorize(call, name, params)).verdict != "allow":
            raise UpstreamError(decision.reason, jsonrpc.INVALID_PARAMS)
        return await requester.ask(method, params)

    def masked(method: str, params: Params) -> None:
        requester.notify(method, session.mask.value(params))

    return PendingRequest(session.live.id, masked, ask=judged)


class ClientQuestions:
    """One session's. Over HTTP each message has a connection of its own, so an answer may arrive on any."""

    def __init__(self, nursery: trio.Nursery) -> None:
        self.capabilities = b"{}"
        """As JSON: the kinds of question that the client last said it takes."""
        self._nursery = nursery
        self._waiting: dict[jsonrpc.Id, trio.MemorySendChannel[jsonrpc.RpcMessage]] = {}
        self._held: dict[str, _HeldCall] = {}

    def note_capabilities(self, declared: object) -> None:
        taken = {name: declared[name] for name in QUESTIONS.values() if isinstance(declared, dict) and name in declared}
        self.capabilities = msgspec.json.encode(taken, order="sorted")

    def by_request(self, send: Callable[[bytes], object]) -> Ask:
        async def ask(method: str, params: Params) -> Params:
            id = f"barry-{secrets.token_hex(8)}"
            self._waiting[id], answers = trio.open_memory_channel[jsonrpc.RpcMessage](1)
            send(jsonrpc.request(id, method, params))
            try:
                answer = await answers.receive()
            finally:
                if self._waiting.pop(id, None):
                    send(jsonrpc.notification("notifications/cancelled", {"requestId": id}))
            if answer.error:
                raise UpstreamError(answer.error.message, answer.error.code, answer.error.data)
            return msgspec.json.decode(answer.result, type=Params)

        return ask

    def take_answer(self, message: jsonrpc.RpcMessage) -> None:
        if message.id is not None and (waiting := self._waiting.pop(message.id, None)):
            waiting.send_nowait(message)

    async def holding(
        self, method: Callable[[Params, Requester], Awaitable[Result]], params: Params, requester: Requester
    ) -> Result:
        """Runs a stateless request, or goes on with the one that it repeats, as far as its result or next question."""
        if (state := params.get("requestState")) is None:
            if len(self._held) >= _MOST_HELD:
                raise UpstreamError(f"{_MOST_HELD} calls wait for this client's answers already")
            call = _HeldCall(requester)
            self._nursery.start_soon(self._run, call, method, params)
        elif held := self._held.pop(msgspec.convert(state, str), None):
            call = held
            call.resume(requester, msgspec.convert(params.get("inputResponses") or {}, dict[str, Params]))
        else:
            raise UpstreamError("the call that this continues has ended. Make it again", jsonrpc.INVALID_PARAMS)
        try:
            while call.outcome is None and not call.questions:
                await call.changed.park()
        except trio.Cancelled:
            call.scope.cancel()
            raise
        if isinstance(call.outcome, Exception):
            raise call.outcome
        if call.outcome is not None:
            return call.outcome
        self._held[call.state] = call
        return {"resultType": "input_required", "inputRequests": call.questions, "requestState": call.state}

    async def _run(
        self, call: "_HeldCall", method: Callable[[Params, Requester], Awaitable[Result]], params: Params
    ) -> None:
        with call.scope:
            try:
                call.outcome = await method(params, Requester(call.notify, call.ask, call.requester.headers))
            except (UpstreamError, ValueError, LookupError, TypeError, RecursionError) as error:
                call.outcome = error
            call.changed.unpark_all()
            if call.state in self._held:  # it ended while its client was answering, who is still owed the result
                await trio.sleep(_HELD_SECONDS)
        self._held.pop(call.state, None)

    def end(self) -> None:
        for call in self._held.values():
            call.scope.cancel()


class _HeldCall:
    def __init__(self, requester: Requester) -> None:
        self.requester, self.state = requester, secrets.token_hex(16)
        self.questions: dict[str, Params] = {}
        self.outcome: Result | Exception | None = None
        self.scope, self.changed = trio.CancelScope(), trio.lowlevel.ParkingLot()
        self._answers: dict[str, Params] = {}

    def notify(self, method: str, params: Params) -> None:
        self.requester.notify(method, params)

    async def ask(self, method: str, params: Params) -> Params:
        self.questions[key := secrets.token_hex(4)] = {"method": method, "params": params}
        self.changed.unpark_all()
        try:
            while key not in self._answers:
                await self.changed.park()
        finally:
            self.questions.pop(key, None)
        return self._answers.pop(key)

    def resume(self, requester: Requester, answers: dict[str, Params]) -> None:
        self.requester = requester
        self._answers |= {key: answer for key, answer in answers.items() if self.questions.pop(key, None)}
        self.changed.unpark_all()
        if self.outcome is not None:
            self.scope.cancel()
