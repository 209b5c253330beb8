"""What must hold of the code that finds secrets, replaces them, and swaps them back. See `targets.py`."""

import os
from contextlib import suppress
from itertools import pairwise

from barry.policy.hosts import parse_host
from barry.policy.secrets.formats import format_of, secrets_in_file, variables_in_npmrc
from barry.policy.secrets.git_settings import secrets_in_git_config
from barry.policy.secrets.recognition import secrets_in_value
from barry.protocol.keeper import Swap
from barry.protocol.policy import Policy
from barry.sandbox.git.real_logins import with_real_logins
from barry.secrets.masking import Mask
from barry.secrets.stand_ins import StandIns
from barry.secrets.swapping import AnswerFilter, HostSwaps
from tests.fuzz.inputs import bytewise

REAL, STAND_IN = "sk_live_51Hq/8z+Yt4KpW2mXc", "sk_live_07Rd/3v+Bn9QsE6jLa"
SWAP = Swap("KEY", STAND_IN, REAL, ("own.example",))


def secret_files(machine, data):
    """A file's name, and from the second line on its content."""
    name, _, text = os.fsdecode(data).partition("\n")
    list(variables_in_npmrc(text))
    if not (format := format_of(f"/{name}")):
        return
    try:
        found = secrets_in_file(format, text)
    except ValueError:
        return
    edges = [0, *(edge for it in found for edge in (it.start, it.end)), len(text)]
    assert edges == sorted(edges)
    shown, position = StandIns(Policy(workspace="/w", user_home="/h")).in_text(text, found, may_be_used=False), 0
    for start, end in list(pairwise(edges))[::2]:  # all that is no secret stays, in its order
        position = shown.index(text[start:end], position) + end - start


def git_logins(machine, data):
    """A copy that the session saves unchanged leaves the real file as it was."""
    text = os.fsdecode(data)
    try:
        found = secrets_in_git_config(text)
    except ValueError:
        return
    shown = os.fsencode(StandIns(Policy(workspace="/w", user_home="/h")).in_text(text, found, may_be_used=True))
    with suppress(ValueError):
        assert with_real_logins(shown, shown, data) == data


def secret_values(machine, data):
    name, _, value = os.fsdecode(data).partition("\n")
    assert all(0 <= it.start <= it.end <= len(value) for it in secrets_in_value(name, value))
    assert REAL not in Mask({"KEY": REAL}).text(f"{name}{REAL}{value}")


def swaps(machine, data):
    """A request's target, and from the second line on a header's value, which is the answer too."""
    target, _, rest = data.replace(REAL.encode(), b"").partition(b"\n")
    own, other = (HostSwaps([SWAP], parse_host(it), 443, is_secure=True) for it in ("own.example", "other.example"))
    assert other.in_request(target, [(b"authorization", rest)])[:2] == (target, [(b"authorization", rest)])
    assert own.in_request(target, [(b"authorization", rest)])[0].partition(b"?")[0] == target.partition(b"?")[0]
    answer, stream = target + REAL.encode() + rest, AnswerFilter(own)
    passed_on = b"".join(map(stream.feed, bytewise(answer))) + stream.finish()
    assert len(passed_on) == len(answer)
    assert REAL.encode() not in passed_on


TARGETS = (secret_files, git_logins, secret_values, swaps)
