"""Exchanges stand-ins for secrets in a request, and secrets for stand-ins in the answer. Nothing here does I/O."""

import base64
import json
import os
import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import suppress
from functools import partial
from urllib.parse import quote_from_bytes, quote_plus, unquote_to_bytes

from barry.policy.hosts import Host, HostRules
from barry.protocol.keeper import Swap
from barry.protocol.policy import Rule
from barry.secrets.masking import PLAIN_WORD, SHORTEST

PLAIN = "http://"
"""Before a secret's host, it lets the secret go there without TLS."""
Headers = list[tuple[bytes, bytes]]


def _within_base64(offset: int, data: bytes) -> bytes:
    """The characters that don't depend on the neighbouring bytes, as of `user:password` in a header that is echoed."""
    return base64.b64encode(bytes(offset) + data)[(0, 2, 3)[offset] : (offset + len(data)) * 8 // 6]


def _in_a_query(data: bytes) -> bytes:
    return quote_from_bytes(data, safe="").encode()


def _however_encoded(data: bytes) -> bytes:
    """A regex. Clients differ on which characters of a query they encode, and on the case of the digits."""
    return b"".join(b"(?:%b|(?i:%%%02x))" % (b"[ +]" if it == ord(" ") else re.escape(bytes([it])), it) for it in data)


def _readings_of(data: bytes) -> bytes:
    """It, and what a server may decode it to."""
    return b"\n".join({data, unquote_to_bytes(data), unquote_to_bytes(data.replace(b"+", b" "))})


_IN_AN_ANSWER: tuple[Callable[[bytes], bytes], ...] = (
    _in_a_query,
    lambda it: re.sub(rb"%..", lambda code: code[0].lower(), _in_a_query(it)),
    lambda it: quote_from_bytes(it).encode(),
    lambda it: quote_plus(it).encode(),
    bytes,
    lambda it: json.dumps(os.fsdecode(it))[1:-1].encode(),
    lambda it: json.dumps(os.fsdecode(it))[1:-1].encode().replace(b"/", b"\\/"),
    *(partial(_within_base64, offset) for offset in range(3)),
)
_WORD = re.compile(PLAIN_WORD.encode())
_A_WORD_IN_AN_ANSWER: tuple[Callable[[bytes], bytes], ...] = (
    *(partial(bytes.__add__, scheme) for scheme in (b"Bearer ", b"token ")),
    *(partial(_within_base64, offset) for offset in range(3)),
)
"""A password such as `jenkins` also names branches and files, so it is swapped back only as an echoed header has it."""


def is_for(swap: Swap, host: Host, port: int | None, *, is_secure: bool) -> bool:
    """Without TLS a secret goes only to loopback, or to a host that is written with `http://`."""
    is_private = is_secure or any(address.is_loopback for address in host.addresses)
    hosts = [Rule(it.removeprefix(PLAIN)) for it in swap.hosts if is_private or it.startswith(PLAIN)]
    return HostRules(hosts).matching(host, port) is not None


class HostSwaps:
    """What happens to each of a session's stand-ins at one host."""

    def __init__(self, swaps: Iterable[Swap], host: Host, port: int, *, is_secure: bool) -> None:
        hidden = sorted((it for it in swaps if it.stand_in != it.real), key=lambda it: -len(it.stand_in))
        self.own = [swap for swap in hidden if is_for(swap, host, port, is_secure=is_secure)]
        # Names with one value share a stand-in, which works at the hosts of each.
        working = {swap.stand_in for swap in self.own}
        others = {swap.stand_in: swap for swap in reversed(hidden) if swap.stand_in not in working}
        self._pairs = [(it, os.fsencode(it.stand_in), os.fsencode(it.real)) for it in (*self.own, *others.values())]
        self.answer_pairs = {
            encode(real): encode(stand_in).ljust(size := len(encode(real)), b"x")[:size]
            for swap, stand_in, real in self._pairs
            if swap in self.own and len(real) >= SHORTEST
            for encode in (_A_WORD_IN_AN_ANSWER if _WORD.fullmatch(real) else _IN_AN_ANSWER)
        }
        """Each pair has one length, so that `Content-Length` and a WebSocket's frames stay true."""

    def in_request(self, target: bytes, headers: Headers) -> tuple[bytes, Headers, list[Swap]]:
        """The target and the headers to send on, and each stand-in that was swapped or is another host's."""
        path, mark, query = target.partition(b"?")
        logins = {value: login for _, value in headers if (login := basic_login(value))}
        swappable = b"\n".join([_readings_of(query), *(value for _, value in headers), *logins.values()])
        in_path, seen, swapped_logins = _readings_of(path), [], dict(logins)
        for swap, stand_in, real in self._pairs:
            if not (stand_in in swappable or (stand_in in in_path and swap not in self.own)):
                continue
            seen.append(swap)
            if swap in self.own:
                query = re.sub(_however_encoded(stand_in), _in_a_query(real), query) if query else query
                swapped_logins = {value: login.replace(stand_in, real) for value, login in swapped_logins.items()}
                if swap.real.isprintable():
                    headers = [
                        (name, it if it in logins and stand_in not in it else it.replace(stand_in, real))
                        for name, it in headers
                    ]
        changed = {
            it: b"Basic " + base64.b64encode(login) for it, login in swapped_logins.items() if login != logins[it]
        }
        return path + mark + query, [(name, changed.get(value, value)) for name, value in headers], seen

    def own_in(self, data: bytes) -> list[Swap]:
        """This host's stand-ins in a path or a body, where none is swapped."""
        readings = _readings_of(data)
        return [swap for swap, stand_in, _ in self._pairs[: len(self.own)] if stand_in in readings]

    def in_answer_headers(self, headers: Headers) -> Headers:
        return [(name, self.in_answer(value)) for name, value in headers]

    def in_answer(self, data: bytes) -> bytes:
        for real, stand_in in self.answer_pairs.items():
            data = data.replace(real, stand_in)
        return data


def basic_login(value: bytes) -> bytes | None:
    with suppress(ValueError):
        return base64.b64decode(value[6:].strip(), validate=True) if value[:6].lower() == b"basic " else None
    return None


class AnswerFilter:
    """Swaps secrets back in a stream. It holds back only an end that could be the start of one."""

    def __init__(self, swaps: HostSwaps) -> None:
        self._swaps, self._held = swaps, b""

    @property
    def is_holding(self) -> bool:
        return bool(self._held)

    def feed(self, data: bytes) -> bytes:
        data = self._swaps.in_answer(self._held + data)
        cut = min(_possible_starts(data, list(self._swaps.answer_pairs)), default=len(data))
        self._held = data[cut:]
        return data[:cut]

    def finish(self) -> bytes:
        held, self._held = self._held, b""
        return held


def _possible_starts(data: bytes, secrets: Sequence[bytes]) -> Iterator[int]:
    for secret in secrets:
        position = data.find(secret[0], max(len(data) - len(secret) + 1, 0))
        while position >= 0 and not secret.startswith(data[position:]):
            position = data.find(secret[0], position + 1)
        if position >= 0:
            yield position
