"""A request through the bus, its credential's check and an actor's mailbox, beside servers that only echo."""

import select
import socket
import time
from collections.abc import Iterator

import msgspec

from barry.protocol import bus, gate
from barry.protocol.framing import encode, frame
from bench.measure import Contender, Row, Target, duel, expect, timed
from bench.rig import Rig, program

_CLIENTS, _TURN_SECONDS = 200, 0.3
_QUESTION = frame(bus.Ask(1, msgspec.Raw(encode(gate.ListWaiting()))))
_ANSWER = frame(bus.Answer(1, msgspec.Raw(encode([]))))


def _dial(rig: Rig, address: str) -> socket.socket:
    sock = rig.stack.enter_context(socket.socket(socket.AF_UNIX))
    sock.connect(address)
    return sock


def _on_the_bus(rig: Rig) -> socket.socket:
    sock = _dial(rig, str(rig.home.bus))
    sock.sendall(frame(bus.Hello(bus.VERSION, rig.home.secret())))
    expect("the bus", "a greeting", type(bus.decode_frame(sock.recv(256)[4:])), bus.Welcome)
    return sock


def _on_an_echo(rig: Rig, kind: str, clients: int) -> list[socket.socket]:
    rig.reply_of(rig.start(*program("echo.py", kind, rig.root / kind)))
    return [_dial(rig, str(rig.root / kind)) for _ in range(clients)]


def _latency(name: str, sock: socket.socket, right: bytes) -> Contender:
    return timed(name, lambda question: sock.send(question) and sock.recv(256), [(_QUESTION, right)] * 2000)


def _rate(name: str, clients: list[socket.socket], right: bytes) -> Contender:
    """Each client asks again as soon as it is answered."""
    by_descriptor = {sock.fileno(): sock for sock in clients}

    def turn() -> list[float]:
        with select.epoll() as poller:
            start, answers, waiting = time.perf_counter(), 0, len(clients)
            for sock in clients:
                poller.register(sock, select.EPOLLIN)
                sock.send(_QUESTION)
            while waiting:
                goes_on = time.perf_counter() < start + _TURN_SECONDS
                for descriptor, _ in poller.poll():
                    if (answer := by_descriptor[descriptor].recv(256)) != right:
                        expect(name, _QUESTION, answer, right)
                    answers += 1
                    if goes_on:
                        by_descriptor[descriptor].send(_QUESTION)
                    else:
                        waiting -= 1
            return [answers / (time.perf_counter() - start)]

    return Contender(name, turn)


def rows(rig: Rig) -> Iterator[Row]:
    ours = _latency("Bus call through an actor", _on_the_bus(rig), _ANSWER)
    floor = _latency("a blocking echo", _on_an_echo(rig, "blocking", 1)[0], _QUESTION)
    yield duel(ours, floor, Target("times as much", 3.5), rounds=15)
    ours = _rate(f"Bus calls from {_CLIENTS} clients", [_on_the_bus(rig) for _ in range(_CLIENTS)], _ANSWER)
    floor = _rate("bare epoll", _on_an_echo(rig, "epoll", _CLIENTS), _QUESTION)
    yield duel(ours, floor, Target("times better", 0.35, enough=30_000), rounds=9, unit="a second")
