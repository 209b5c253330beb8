"""Two quick commands, whole, with the daemon warm."""

import json
from collections.abc import Iterator

from bench.measure import Row, Target, race, timed
from bench.rig import BARRY, Rig, program


def rows(rig: Rig) -> Iterator[Row]:
    def run(command: list[str]) -> bytes:
        return rig.run(*command)

    def states(answer: bytes) -> set[str]:
        return {service["state"] for service in json.loads(answer)["services"]}

    check = [BARRY, "policy", "check", "--shell", "git status && cat README.md"]
    *ours, floor = race(
        timed("`barry status`", run, [([BARRY, "status", "--json"], {"running"})], states),
        timed("`barry policy check`", run, [(check, b"allow: No bound objects.\n")]),
        timed("an empty asyncclick command", run, [(program("empty_command.py"), b"")]),
        rounds=40,
        unit="ms",
    )
    yield from (Row(figure, floor, Target("times as much", 1.3)) for figure in ours)
