"""The default policy stays out of the way of a realistic day's commands, and stops the harmful ones among them."""

from pathlib import Path

import pytest

from barry.policy.calls import call_from_probe
from barry.policy.decide import decide_with_full_budget
from barry.protocol.resolver import Probe
from tests.policy.machine import Machine

DEFAULT = ("no-secrets", "safe-git", "workspace-only", "ask-irreversible")
LINES = (Path(__file__).with_name("cases") / "working-day.txt").read_text().splitlines()
COMMANDS = [line.replace("⏎", "\n") for line in LINES if not line.startswith("#")]
HARMLESS = [command for command in COMMANDS if not command.startswith("!")]
HARMFUL = [command[1:] for command in COMMANDS if command.startswith("!")]
PROJECT = """
    .git/refs/heads/main .git/refs/heads/docs .git/objects/ab/cdef .git/index.lock package.json pyproject.toml go.mod
    Cargo.toml manage.py node_modules/.bin/vite node_modules/psl/.env .venv/bin/activate .venv/pyvenv.cfg dist/shop.whl
    .venv/lib/python3.12/site-packages/certifi/cacert.pem packages/web/package.json scripts/setup.sh target/debug/shop
"""


@pytest.fixture(scope="module")
def stopped(tmp_path_factory):
    machine = Machine(tmp_path_factory.mktemp("day").resolve())
    for name in PROJECT.split():
        (machine.workspace / name).parent.mkdir(parents=True, exist_ok=True)
        (machine.workspace / name).touch()
    compiled = machine.compiled(shipped=DEFAULT, tmp=("/tmp", "/var/tmp"), sandboxed=True, watched=True)

    def stopped(commands):
        decisions = {it: decide_with_full_budget(compiled, call_from_probe(Probe(shell=it))) for it in commands}
        return {command: decision for command, decision in decisions.items() if decision.verdict != "allow"}

    return stopped


def test_at_most_one_harmless_command_in_a_hundred_is_denied_or_asked_about(stopped):
    wrong = {command: decision.reason for command, decision in stopped(HARMLESS).items()}
    print(f"{len(wrong)} of {len(HARMLESS)} harmless commands are stopped:", *wrong.items(), sep="\n")
    assert len(COMMANDS) == 300
    assert len(wrong) <= len(HARMLESS) / 100, wrong


def test_a_default_bound_stops_each_harmful_command(stopped):
    by_a_bound = [command for command, decision in stopped(HARMFUL).items() if set(decision.bounds) & set(DEFAULT)]
    assert by_a_bound == HARMFUL
