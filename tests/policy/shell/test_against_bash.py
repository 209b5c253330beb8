"""Generated scripts run in real bash, where every program is a stand-in that only records its name."""

import random
import re
import shlex
import shutil
import subprocess

import pytest

from barry.policy.disk import Disk
from barry.policy.shell import analyse

BASH = shutil.which("bash")
STAND_INS = [f"tool{letter}" for letter in "abcdefghijklmnopqrstuvwxyz"]
SCRIPTS_PER_SEED = 40

# P and Q are programs, and V is a variable.
COMMANDS = [
    "P",
    "P a 'b c' >/dev/null",
    "2>&1 V=1 P",
    '"P" x',
    "\\P",
    "{P,x}",
    "V=P; $V",
    "V='P x'; $V",
    'V=(P x); "${V[@]}"',
    "V=P; Q && V=Q; $V",
    "V=P; (V=Q); $V",
    "V=P; V=Q :; $V",
    "V=xP; ${V#x}",
    "V=; ${V:-P}",
    "V=; $V P",
    "V=P; for i in 1 2; do $V; V=Q; done",
    "V=P; for i in 1 2; do V=Q; break; V=P; done; $V",
    "V=P; f() { V=Q; return; V=P; }; f; $V",
    "V=P; f() { local V=Q; $V; }; f",
    "V=P; for ((i = 0; i < 2; i++)); do $V; V=Q; done",
    "V=P; case a in a) V=Q ;& b) $V ;; esac",
    "for V in P Q; do $V; done",
    'set -- P Q; shift; "$@"',
    'f() { "$@"; }; f P',
    "command P",
    "time P",
    "(exec P)",
    "(IFS=:; V=P:x; $V)",
    "export V=P; bash -c '$V'",
    "V=$(echo '; P'); bash -c \": $V\"",
    "V=P; ${unset:-$V}",
    "(V=P; trap '$V' EXIT; V=Q)",
]

# A and B are scripts, and QUOTED is a script as one word.
FORMS = [
    "A\nB",
    "{ A\n} && { B\n}",
    "{ A\n} || { B\n}",
    "! { A\n} | { B\n}",
    "( A\n)",
    "{ A\n} & wait",
    "if A\nthen B\nfi",
    "if ! { A\n}; then :; else B\nfi",
    "while A\ndo B\nbreak; done",
    "case x in (y) A\n;; x | z) B\n;; esac",
    "NAME() { A\n}; NAME",
    "function NAME { A\n}\nNAME",
    ": $( A\n)",
    ': "a $( A\n) b"',
    ": `BACKTICKED\n`",
    ": ${unset:-$( A\n)}",
    ': "${PWD#$( A\n)}"',
    ': "${unset:-`BACKTICKED\n`}"',
    ": $((1 + 0$( A\n)))",
    "[[ -z $( A\n) ]]",
    "list=(a $( A\n))",
    ": <( A\n); wait $!",
    ': <<< "$( A\n)"',
    ": <<NAME\n  $( A\n)\nNAME\nB",
    ": <<'NAME' 2>&1 | :\n' \" ` $(\nNAME\nA",
    ": <<-NAME; : <<'NAME2'\n\ttext\n\tNAME\n)\nNAME2\nA",
    "bash <<'NAME'\nA\nNAME\n:",
    "eval QUOTED",
    "bash -c QUOTED",
    ": a#b '#' # ' $(\nA",
    ": \\\n x; A",
]

pytestmark = pytest.mark.skipif(BASH is None, reason="needs bash")


class Generator:
    def __init__(self, seed):
        self._random = random.Random(seed)
        self._count = 0

    def script(self, depth):
        self._count += 1
        if not depth:
            first, second = self._random.sample(STAND_INS, 2)
            return fill(self._random.choice(COMMANDS), P=first, Q=second, V=f"v{self._count}")
        name = f"n{self._count}"
        a, b = self.script(depth - 1), self.script(self._random.randrange(depth))
        backticked = a.replace("\\", "\\\\").replace("`", "\\`")
        form = self._random.choice(FORMS)
        return fill(form, BACKTICKED=backticked, QUOTED=shlex.quote(a), NAME=name, A=a, B=b)


def fill(template, **values):
    return re.sub("|".join(values), lambda match: values[match[0]], template)


@pytest.fixture
def run_in_bash(tmp_path):
    programs, log = tmp_path / "bin", tmp_path / "log"
    programs.mkdir()
    (programs / "bash").symlink_to(BASH)
    recorder = tmp_path / "recorder"
    recorder.write_text(f'#!/bin/sh\necho "${{0##*/}}" >> {shlex.quote(str(log))}\n')
    recorder.chmod(0o755)
    for name in STAND_INS:
        (programs / name).symlink_to(recorder)

    def run(script):
        log.write_text("")
        result = subprocess.run(
            [BASH, "--norc", "-c", script],
            cwd=tmp_path,
            env={"PATH": str(programs)},
            stdin=subprocess.DEVNULL,
            capture_output=True,
            timeout=20,
        )
        return set(log.read_text().split()), result.stderr

    return run


@pytest.mark.parametrize("seed", range(6))
def test_every_program_that_bash_runs_is_seen_or_unknowable(seed, run_in_bash, tmp_path):
    generator = Generator(seed)
    fully_known = 0
    for index in range(SCRIPTS_PER_SEED):
        source = generator.script(1 + index % 3)
        ran, complaints = run_in_bash(source)
        script = analyse(source, cwd=str(tmp_path), home=str(tmp_path), disk=Disk())
        assert complaints or script.unparsed is None, source
        if not script.unparsed and not any(run.unknowable for run in script.runs):
            fully_known += 1
            assert ran <= {run.parsed.program for run in script.runs if run.parsed}, source
    # Calling everything unknowable would pass the check above.
    assert fully_known > SCRIPTS_PER_SEED * 0.75
