"""The bus, from a client's end of a real Unix socket."""

import os

import msgspec
import pytest
import trio
from trio.testing import wait_all_tasks_blocked

from barry.actors.runtime.bus import serve_bus
from barry.actors.runtime.router import Router
from barry.ipc.wire import listen
from barry.protocol import bus
from barry.protocol.framing import MAX_MESSAGE, FrameReader, encode, frame
from barry.protocol.messages import OWNER, Refusal, Sender
from tests.actors.runtime.toys import VOCABULARY, Add, Elsewhere, News, Pad, Refuse, Toy, Wait, WhoAmI

SESSION = Sender("session", "s1")
HELLO = frame(bus.Hello(bus.VERSION, "secret"))


def raw(value):
    return msgspec.Raw(encode(value))


def framed(body):
    return len(body).to_bytes(4) + body


async def authenticate(credential, sock):
    if credential == "unlucky":
        raise OSError("the secret can't be read")
    if sender := {"secret": OWNER, "token": SESSION}.get(credential):
        return sender
    raise Refusal("its credential is not valid")


class Client:
    def __init__(self, stream):
        self.stream, self._reader = stream, FrameReader()

    async def send(self, *messages):
        await self.stream.send_all(b"".join(map(frame, messages)))

    async def receive(self):
        """The next frame, or None once the bus has closed the connection."""
        while (body := self._reader.take()) is None:
            try:
                data = await self.stream.receive_some(1 << 20)
            except trio.BrokenResourceError:
                return None
            if not data:
                return None
            self._reader.feed(data)
        return bus.decode_frame(body)

    async def call(self, request, **fields):
        await self.send(bus.Ask(7, raw(request), **fields))
        answer = await self.receive()
        return bus.decode_reply(answer, request) if isinstance(answer, bus.Answer) else answer

    async def subscribe(self, topic):
        await self.send(bus.Subscribe(topic))
        await self.call(WhoAmI())  # a subscription takes effect before any later frame

    async def rejection(self):
        rejected = await self.receive()
        assert await self.receive() is None
        return rejected.reason


class Daemon:
    def __init__(self):
        self.router, self.streams = Router(), []

    async def dial(self):
        self.streams.append(await trio.open_unix_socket("bus.sock"))
        return Client(self.streams[-1])

    async def connect(self, credential="secret"):
        client = await self.dial()
        await client.send(bus.Hello(bus.VERSION, credential))
        assert await client.receive() == bus.Welcome(os.getpid())
        return client


@pytest.fixture
async def daemon(tmp_path, monkeypatch):
    """Whatever a test does, a client from before it must still be served, and so must a new one."""
    monkeypatch.chdir(tmp_path)  # a socket's path must be short
    daemon = Daemon()
    with listen(tmp_path / "bus.sock") as listener:
        async with trio.open_nursery() as nursery:
            await nursery.start(Toy(daemon.router).serve)
            await nursery.start(serve_bus, listener, daemon.router, VOCABULARY, authenticate)
            try:
                bystander = await daemon.connect()
                yield daemon
                assert await bystander.call(WhoAmI()) == OWNER
                assert await (await daemon.connect()).call(WhoAmI()) == OWNER
            finally:
                for stream in daemon.streams:
                    stream.socket.close()
            nursery.cancel_scope.cancel()


class TestAuthority:
    @pytest.mark.parametrize(("credential", "sender"), [("secret", OWNER), ("token", SESSION)])
    async def test_the_credential_names_the_sender(self, daemon, credential, sender):
        assert await (await daemon.connect(credential)).call(WhoAmI()) == sender

    async def test_a_client_can_not_speak_for_another(self, daemon):
        assert await (await daemon.connect("token")).call(WhoAmI(), on_behalf_of=OWNER) == SESSION

    async def test_a_session_is_refused_the_owners_requests_and_stays_connected(self, daemon):
        session = await daemon.connect("token")
        refused = bus.Failure(7, "refused", "a session may not do this; it takes the owner, outside any session")
        assert await session.call(Add()) == refused
        assert await session.call(WhoAmI()) == SESSION
        assert await daemon.router.call(Add(0)) == 0

    async def test_a_session_may_not_subscribe(self, daemon):
        session = await daemon.connect("token")
        await session.send(bus.Subscribe("news"))
        assert await session.rejection() == "an unexpected Subscribe frame"


class TestCalls:
    async def test_answers_come_by_id_in_any_order(self, daemon, mock_clock):
        client = await daemon.connect()
        await client.send(bus.Ask(1, raw(Wait(5))), bus.Ask(2, raw(Add())))
        assert await client.receive() == bus.Answer(2, raw(1))
        await wait_all_tasks_blocked()
        mock_clock.jump(5)
        assert await client.receive() == bus.Answer(1, raw("waited"))

    async def test_an_absent_actor_is_a_failure_that_is_safe_to_retry(self, daemon):
        failure = await (await daemon.connect()).call(Elsewhere())
        assert failure == bus.Failure(7, "not-delivered", "elsewhere is not running")

    async def test_a_request_may_follow_the_hello_a_byte_at_a_time(self, daemon):
        client = await daemon.dial()
        for byte in HELLO + frame(bus.Ask(1, raw(Add()))):
            await client.stream.send_all(bytes([byte]))
        assert [await client.receive(), await client.receive()] == [bus.Welcome(os.getpid()), bus.Answer(1, raw(1))]

    async def test_messages_far_larger_than_the_sockets_buffer_cross_both_ways(self, daemon):
        assert await (await daemon.connect()).call(Pad(4 << 20, ballast=bytes(4 << 20))) == bytes(4 << 20)

    async def test_an_oversized_answer_becomes_a_refusal(self, daemon):
        failure = await (await daemon.connect()).call(Pad(MAX_MESSAGE))
        assert failure.reason == "the answer can't be sent: a message is over the limit of 33,554,432 bytes"

    async def test_an_oversized_refusal_is_cut(self, daemon):
        failure = await (await daemon.connect()).call(Refuse(times=MAX_MESSAGE // 2))
        assert failure.reason == "no" * (1 << 15) + "..."

    async def test_a_request_is_carried_out_though_its_client_leaves(self, daemon):
        client = await daemon.connect()
        await client.send(bus.Ask(1, raw(Add(5))))
        await client.stream.aclose()
        await wait_all_tasks_blocked()
        assert await daemon.router.call(Add(0)) == 5


class TestSubscriptions:
    async def test_a_subscriber_gets_its_topic_once_and_in_order(self, daemon):
        reader, other = await daemon.connect(), await daemon.connect()
        await reader.subscribe("news")
        await reader.subscribe("news")
        await other.subscribe("weather")
        daemon.router.publish(News("one"))
        daemon.router.publish(News("two"))
        assert [await reader.receive(), await reader.receive()] == [bus.Publish(raw(News(it))) for it in ("one", "two")]
        assert await reader.call(WhoAmI()) == await other.call(WhoAmI()) == OWNER

    async def test_one_that_stops_reading_delays_nobody_and_is_cut_off(self, daemon):
        stalled, reader = await daemon.connect(), await daemon.connect()
        await stalled.subscribe("news")
        await reader.subscribe("news")
        news = News("x" * (1 << 20))
        for _ in range(70):
            daemon.router.publish(news)
            assert await reader.receive() == bus.Publish(raw(news))
        assert await stalled.receive() is None


BAD_OPENINGS = {
    "a wrong credential": (frame(bus.Hello(bus.VERSION, "guess")), "its credential is not valid"),
    "another version": (
        frame(bus.Hello(bus.VERSION + 1, "secret")),
        f"the daemon speaks protocol {bus.VERSION}, and this client {bus.VERSION + 1}",
    ),
    "no hello": (b"", "the first frame must carry a credential"),
    "not msgpack": (framed(b"\xc1\xc1"), "a garbled frame"),
    "another protocol": (b"GET / HTTP/1.1\r\n\r\n", "a message is over the limit of 4,096 bytes"),
    "a large hello": (frame(bus.Hello(bus.VERSION, "x" * 4096)), "a message is over the limit of 4,096 bytes"),
}
BAD_FRAMES = {
    "not msgpack": (framed(b"\xc1\xc1"), "a garbled frame"),
    "empty": (framed(b""), "a garbled frame"),
    "cut short inside": (framed(encode(bus.Subscribe("news"))[:-1]), "a garbled frame"),
    "not UTF-8": (frame(bus.Subscribe("news")).replace(b"news", b"\xff\xff\xff\xff"), "a garbled frame"),
    "nested too deep": (frame(bus.Ask(1, msgspec.Raw(b"\x91" * 100_000 + b"\xc0"))), "a garbled frame"),
    "an unknown request": (frame(bus.Ask(1, raw({"type": "toy.dance"}))), "a garbled frame"),
    "a mistyped field": (frame(bus.Ask(1, raw({"type": "toy.add", "amount": "1"}))), "a garbled frame"),
    "oversized": ((MAX_MESSAGE + 1).to_bytes(4), "a message is over the limit of 33,554,432 bytes"),
    "a second hello": (HELLO, "an unexpected Hello frame"),
    "an answer to nothing": (frame(bus.Answer(1, raw(1))), "an unexpected Answer frame"),
    "an event": (frame(bus.Publish(raw(News("fake")))), "an unexpected Publish frame"),
    "an isolated actor's frame": (frame(bus.Ready()), "an unexpected Ready frame"),
}


class TestAFaultClosesOnlyItsConnection:
    @pytest.mark.parametrize(("data", "reason"), BAD_OPENINGS.values(), ids=list(BAD_OPENINGS))
    async def test_a_bad_opening(self, daemon, data, reason):
        client = await daemon.dial()
        await client.stream.send_all(data + frame(bus.Ask(1, raw(Add()), OWNER)))
        assert (await client.rejection()).startswith(reason)
        assert await daemon.router.call(Add(0)) == 0

    @pytest.mark.parametrize(("data", "reason"), BAD_FRAMES.values(), ids=list(BAD_FRAMES))
    async def test_a_bad_frame(self, daemon, data, reason):
        client = await daemon.connect()
        await client.stream.send_all(data)
        assert (await client.rejection()).startswith(reason)

    async def test_a_garbled_frame_too_long_to_quote(self, daemon):
        client = await daemon.connect()
        await client.send({"type": "ready", "x" * (MAX_MESSAGE - 20): 1})
        assert len(await client.rejection()) < 1000

    async def test_a_truncated_frame(self, daemon):
        client = await daemon.connect()
        await client.stream.send_all(frame(bus.Ask(1, raw(Add())))[:-1])
        await client.stream.send_eof()
        assert await client.receive() is None
        assert await daemon.router.call(Add(0)) == 0

    @pytest.mark.parametrize("data", [b"", HELLO[:-1]], ids=["silent", "unfinished"])
    async def test_a_slow_hello(self, daemon, mock_clock, data):
        client = await daemon.dial()
        await client.stream.send_all(data)
        await wait_all_tasks_blocked()
        mock_clock.jump(10)
        assert await client.rejection() == "no credential came within 10 s"

    async def test_a_frame_that_trickles(self, daemon, mock_clock):
        client = await daemon.connect()
        for byte in frame(bus.Ask(1, raw(Add())))[:3]:
            await client.stream.send_all(bytes([byte]))
            await wait_all_tasks_blocked()
            mock_clock.jump(10)
        assert await client.rejection() == "a message took more than 30 s to arrive"

    async def test_a_fault_in_checking_a_credential(self, daemon, caplog):
        client = await daemon.dial()
        await client.send(bus.Hello(bus.VERSION, "unlucky"))
        assert await client.receive() is None
        await wait_all_tasks_blocked()
        assert "the secret can't be read" in caplog.text
