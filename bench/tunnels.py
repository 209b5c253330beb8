"""From inside a sandbox with an allow-list, beside sandbox-runtime's: a tunnel's speed and its set-up."""

import json
from collections.abc import Iterator

from bench.measure import Contender, Row, Target, duel
from bench.rig import BARRY, ORIGIN, Rig, peer, program

FENCED = (BARRY, "exec", "--bound", "fenced", "--sandbox", "require", "--")
_ROUNDS, _SET_UPS = 9, 300


def start_origin(rig: Rig) -> list[str]:
    """Returns the command of a client for it."""
    return program("tunneller.py", f"{ORIGIN}:{int(rig.reply_of(rig.start(*program('origin.py', ORIGIN))))}")


def srt_command(rig: Rig) -> tuple[str, ...]:
    network = {"allowedDomains": [ORIGIN], "deniedDomains": []}
    files = {"denyRead": ["~/.ssh", ".env"], "allowWrite": ["."], "denyWrite": []}
    settings = rig.write(rig.root / "srt.json", json.dumps({"network": network, "filesystem": files}))
    return peer("node_modules/.bin/srt"), "--settings", str(settings)


def rows(rig: Rig) -> Iterator[Row]:
    srt = srt_command(rig)
    client = start_origin(rig)
    ours, theirs = rig.start(*FENCED, *client), rig.start(*srt, "--", *client)

    def doing(job: bytes, name: str) -> tuple[Contender, Contender]:
        return (
            Contender(name, lambda: [float(rig.reply_of(ours, job))]),
            Contender("srt", lambda: [float(rig.reply_of(theirs, job))]),
        )

    five = Target("times better", 5)
    yield duel(*doing(b"download 500", "One tunnel"), five, rounds=_ROUNDS, unit="MB/s")
    yield duel(*doing(b"set-up %d" % _SET_UPS, "Tunnels set up"), five, rounds=_ROUNDS, unit="a second")
    rig.expect_audited("proxy", (_ROUNDS + 1) * (1 + _SET_UPS))
