"""Bytes in, messages out, however the bytes are cut."""

from contextlib import suppress
from itertools import pairwise

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from barry.protocol.framing import MAX_MESSAGE, FrameReader, LineReader, ProtocolError, TooLarge, encode, frame

seeded = settings(derandomize=True, database=None, deadline=None, max_examples=60)
cuts = st.lists(st.integers(0, 600))
lines = st.binary(max_size=100).map(lambda line: line.replace(b"\n", b""))


def read(reader, stream, cuts):
    messages = []
    for start, end in pairwise([0, *sorted(cuts), None]):
        reader.feed(stream[start:end])
        messages += iter(reader.take, None)
    return messages


@seeded
@given(st.lists(st.binary(max_size=300) | st.text() | st.none()), cuts)
def test_frames_survive_any_chunking(values, cuts):
    assert read(FrameReader(), b"".join(map(frame, values)), cuts) == list(map(encode, values))


@seeded
@given(st.lists(lines), lines, cuts)
def test_lines_survive_any_chunking_and_an_unfinished_one_waits(whole, unfinished, cuts):
    reader = LineReader()
    assert read(reader, b"".join(line + b"\n" for line in whole) + unfinished, cuts) == whole
    assert reader.buffered == len(unfinished)


@seeded
@given(st.sampled_from([FrameReader, LineReader]), st.lists(st.sampled_from(b"\0\0\0\1\n\xff")).map(bytes), cuts)
def test_noise_is_read_or_refused_the_same_under_any_chunking(kind, noise, cuts):
    def outcome(cuts):
        with suppress(ProtocolError):
            return read(kind(limit=10), noise, cuts)
        return "refused"

    assert outcome(cuts) == outcome([]) == outcome(range(len(noise)))


def test_a_frame_comes_with_its_last_byte_and_not_before():
    reader, data = FrameReader(), frame("hello")
    assert read(reader, data[:-1], range(len(data))) == []
    assert read(reader, data[-1:] + data[:5], []) == [encode("hello")]


def test_a_frame_may_hold_32_mib_and_no_more():
    largest = bytes((32 << 20) - 5)  # msgpack's own header takes the rest
    assert [len(body) for body in read(FrameReader(), frame(largest), [])] == [32 << 20]
    with pytest.raises(TooLarge, match="over the limit of 33,554,432 bytes"):
        frame(largest + b"x")


def test_an_oversized_frame_is_refused_by_its_header_alone():
    with pytest.raises(TooLarge):
        read(FrameReader(), (MAX_MESSAGE + 1).to_bytes(4), [])


@pytest.mark.parametrize("ending", [b"", b"\n"], ids=["unfinished", "finished"])
def test_a_line_may_hold_32_mib_and_no_more(ending):
    assert [len(line) for line in read(LineReader(), bytes(32 << 20) + b"\n", [])] == [32 << 20]
    with pytest.raises(TooLarge):
        read(LineReader(), bytes((32 << 20) + 1) + ending, [])


def test_a_subclass_of_str_is_sent_as_plain_text():
    class Located(str):
        pass

    assert frame({Located("key"): [Located("value")]}) == frame({"key": ["value"]})
