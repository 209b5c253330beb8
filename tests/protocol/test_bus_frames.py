"""The frames of a bus connection, without the connection."""

from contextlib import suppress

import msgspec
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from barry.protocol import bus
from barry.protocol.framing import ProtocolError, encode
from barry.protocol.messages import NotDelivered, Refusal, Sender, Unavailable
from barry.protocol.sessions import ListLiveSessions

seeded = settings(derandomize=True, database=None, deadline=None, max_examples=100)
ids = st.integers(0, 2**63)
payloads = (st.none() | st.text() | st.lists(ids)).map(encode).map(msgspec.Raw)
frames = st.one_of(
    st.builds(bus.Hello, ids, st.text()),
    st.builds(bus.Welcome, ids),
    st.builds(bus.Ask, ids, payloads, st.none() | st.builds(Sender, st.text(), st.text())),
    st.builds(bus.Answer, ids, payloads),
    st.builds(bus.Failure, ids, st.just("refused"), st.text()),
    st.builds(bus.Publish, payloads),
    *(st.builds(kind, st.text()) for kind in (bus.Rejected, bus.Subscribe, bus.Crashed)),
    st.just(bus.Ready()),
)


@seeded
@given(frames)
def test_every_frame_round_trips(message):
    assert bus.decode_frame(encode(message)) == message


@seeded
@given(frames, st.integers(0, 60), st.binary(min_size=1, max_size=3))
def test_damage_gives_a_frame_or_a_protocol_error_and_nothing_else(message, position, damage):
    body = encode(message)
    position %= len(body)
    with suppress(ProtocolError):
        assert isinstance(bus.decode_frame(body[:position] + damage + body[position + 1 :]), bus.Frame)


def test_the_hello_never_changes():
    assert encode(bus.Hello(1, "s")) == b"\x83\xa4type\xa5hello\xa7version\x01\xaacredential\xa1s"


@pytest.mark.parametrize("kind", [Refusal, Unavailable, NotDelivered])
def test_a_failure_keeps_its_kind_and_survives_any_text(kind):
    error = bus.decode_frame(encode(bus.Failure.of(1, kind("no \ud800")))).error()
    assert (type(error), str(error)) == (kind, r"no \ud800")


def test_a_reply_must_have_the_type_that_its_request_names():
    assert bus.decode_reply(bus.Answer(1, msgspec.Raw(encode(["a"]))), ListLiveSessions()) == ["a"]
    with pytest.raises(ProtocolError, match="Expected `str`, got `int`"):
        bus.decode_reply(bus.Answer(1, msgspec.Raw(encode([1]))), ListLiveSessions())
