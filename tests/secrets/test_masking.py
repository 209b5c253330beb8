import base64
import json
from urllib.parse import quote_plus

import msgspec
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from barry.policy.findings import quote
from barry.protocol.policy import Call
from barry.secrets.masking import Mask

VALUE = 'p@ss "wörd"/1\\'


@pytest.mark.parametrize(
    "shown", [str, json.dumps, repr, quote_plus, lambda it: base64.b64encode(it.encode()).decode()]
)
def test_a_value_is_masked_as_programs_print_it(shown):
    assert Mask({"A": VALUE}).text(shown(VALUE)).strip("'\"=") == "[secret:A]"


def test_the_longer_of_two_nested_values_wins():
    assert Mask({"SHORT": "abcdef", "LONG": "abcdef-ghi"}).text("abcdef-ghi abcdef") == "[secret:LONG] [secret:SHORT]"


def test_a_short_value_is_left_alone():
    assert Mask({"DEBUG": "true"}).text("true") == "true"


def test_one_line_of_a_key_is_masked():
    assert Mask({"KEY": f"BEGIN\n{'A' * 64}\n{'B' * 64}\nEND"}).text(f"3: {'B' * 64}") == "3: [secret:KEY]"


@pytest.mark.parametrize("position", range(75, 95))
def test_a_quotation_cut_inside_a_value_gives_none_of_it_away(position):
    command = "x" * position + "abcdefghijklmnopqrstuvwxyz" + "x" * 200
    assert "abcdef" not in Mask({"A": "abcdefghijklmnopqrstuvwxyz"}).text(quote(command))


def test_a_message_keeps_its_type():
    mask, clean = Mask({"A": VALUE}), Call(commands=("ls",))
    assert mask.message(Call(commands=(f"echo {VALUE}",))) == Call(commands=("echo [secret:A]",))
    assert mask.message(clean) is clean


@settings(derandomize=True, max_examples=200, deadline=None)
@given(value=st.text(st.sampled_from('xyzé"\\/\n😀'), min_size=6), only_ascii=st.booleans(), slashes=st.booleans())
def test_json_is_masked_however_it_is_spelled(value, only_ascii, slashes):
    text = json.dumps({"deep": [{"text": f"<{value}>"}], "n": 1}, ensure_ascii=only_ascii)
    raw = msgspec.Raw((text.replace("/", "\\/") if slashes else text).encode())
    assert msgspec.json.decode(Mask({"A": value}).json(raw)) == {"deep": [{"text": "<[secret:A]>"}], "n": 1}


@pytest.mark.parametrize("before", ["", "u:", "me:", "you:"])
@pytest.mark.parametrize("value", ["hunter2-hunter2", "hunter2-hunter2!", "hunter2-hunter2!!"])
def test_a_value_is_masked_inside_a_longer_base64_text(before, value):
    masked = Mask({"A": value}).text(base64.b64encode(f"{before}{value}\n".encode()).decode())
    start, _, end = masked.partition("[secret:A]")
    assert len(start) <= 6
    assert len(end) <= 5


def test_a_long_value_is_masked_in_wrapped_base64():
    value = "".join(map(str, range(55)))
    lines = Mask({"A": value}).text(base64.encodebytes(value.encode()).decode()).splitlines()
    assert [line[:10] for line in lines] == ["[secret:A]"] * 2


def test_json_inside_a_json_string_is_masked():
    value = 'pass"word\\1'
    raw = msgspec.Raw(msgspec.json.encode({"text": json.dumps({"password": value})}))
    assert msgspec.json.decode(Mask({"A": value}).json(raw)) == {"text": '{"password": "[secret:A]"}'}


def test_a_value_is_masked_without_the_spaces_around_it():
    assert Mask({"A": "hunter2 \n"}).text("<hunter2>") == "<[secret:A]>"
